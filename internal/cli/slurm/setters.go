package slurm

// Flag is the Set of an option that turns something on.
func Flag[T any](field func(*T) *bool) func(*T, string) error {
	return func(settings *T, _ string) error { *field(settings) = true; return nil }
}

// Text is the Set of an option whose value is kept as it is.
func Text[T any](field func(*T) *string) func(*T, string) error {
	return func(settings *T, value string) error { *field(settings) = value; return nil }
}

// Names is the Set of an option that adds to a list, and so may be repeated.
func Names[T any](field func(*T) *[]string) func(*T, string) error {
	return func(settings *T, value string) error {
		*field(settings) = append(*field(settings), List(value)...)
		return nil
	}
}
