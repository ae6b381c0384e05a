// Package option parses command lines as getopt_long does, from a table. One
// entry gives an option its parsing, its environment variable, its help and its
// line in the compatibility table. An option is honoured, or refused by name.
package option

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Option is one option of a command whose settings are a T.
type Option[T any] struct {
	Long    string
	Short   byte
	Aliases []string
	// Arg names the value in help. Without it the option takes none.
	Arg string
	// Optional means that the value counts only when attached: --nice=5, -I5.
	Optional bool
	// Env is the variable that stands for the option, if one does.
	Env  string
	Help string

	// Exactly one of the last three is given.

	// Set records the value. Its error says what is wrong with the value, and
	// need not name the option.
	Set func(settings *T, value string) error
	// Refuse says why the option is not supported, and what to do instead.
	Refuse string
	// Note says why the option changes nothing here. Only a hint that cannot
	// change a job's result may be accepted in this way.
	Note string
}

// Table is all the options of a command.
type Table[T any] []Option[T]

// Use is one appearance of an option.
type Use[T any] struct {
	*Option[T]
	Value string
	// Written is how the option was named, for messages.
	Written string
}

// Order says where operands may stand.
type Order int

const (
	// Mixed lets options follow operands.
	Mixed Order = iota
	// OptionsFirst leaves everything from the first operand on untouched.
	OptionsFirst
)

// Scan splits a command line into options and operands, and applies nothing.
func (t Table[T]) Scan(args []string, order Order) (uses []Use[T], operands []string, err error) {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if err := checkDashes(arg); err != nil {
			return nil, nil, err
		}
		var found []Use[T]
		switch {
		case arg == "--":
			return uses, append(operands, args...), nil
		case strings.HasPrefix(arg, "--"):
			found, args, err = t.scanLong(arg[2:], args)
		case len(arg) > 1 && arg[0] == '-':
			found, args, err = t.scanShort(arg[1:], args)
		case order == OptionsFirst:
			return uses, append([]string{arg}, args...), nil
		default:
			operands = append(operands, arg)
		}
		if err != nil {
			return nil, nil, err
		}
		uses = append(uses, found...)
	}
	return uses, operands, nil
}

// checkDashes refuses an option whose hyphens a word processor has replaced.
func checkDashes(arg string) error {
	name := strings.TrimLeftFunc(arg, func(r rune) bool {
		return r == '-' || r == '−' || (r > unicode.MaxASCII && unicode.Is(unicode.Pd, r))
	})
	if strings.Trim(arg[:len(arg)-len(name)], "-") == "" {
		return nil
	}
	fixed := "--" + name
	if len(name) == 1 || (len(name) > 1 && unicode.IsDigit(rune(name[1]))) {
		fixed = "-" + name
	}
	return fmt.Errorf("%.80q begins with a pasted dash, not a hyphen; type it as %.80s", arg, fixed)
}

func (t Table[T]) scanLong(text string, rest []string) ([]Use[T], []string, error) {
	name, value, attached := strings.Cut(text, "=")
	o, err := t.lookup(name)
	if err != nil {
		return nil, nil, err
	}
	use := Use[T]{o, value, "--" + o.Long}
	if attached && o.Arg == "" {
		return nil, nil, fmt.Errorf("%s takes no value", use.Written)
	}
	if !attached {
		rest, err = use.takeValue(rest)
	}
	return []Use[T]{use}, rest, err
}

func (t Table[T]) scanShort(letters string, rest []string) (uses []Use[T], _ []string, err error) {
	for i, letter := range letters {
		at := slices.IndexFunc(t, func(o Option[T]) bool { return o.Short != 0 && rune(o.Short) == letter })
		if at < 0 {
			return nil, nil, fmt.Errorf("unrecognized option %q; see --help", "-"+string(letter))
		}
		use := Use[T]{Option: &t[at], Written: "-" + string(letter)}
		if use.Arg == "" {
			uses = append(uses, use)
			continue
		}
		if use.Value = letters[i+1:]; use.Value == "" {
			rest, err = use.takeValue(rest)
		}
		return append(uses, use), rest, err
	}
	return uses, rest, nil
}

// takeValue takes the next argument as the value, if the option needs one.
func (u *Use[T]) takeValue(rest []string) ([]string, error) {
	if u.Arg == "" || u.Optional {
		return rest, nil
	}
	if len(rest) == 0 {
		return nil, fmt.Errorf("%s needs a value: %s", u.Written, u.Arg)
	}
	u.Value = rest[0]
	return rest[1:], nil
}

// lookup finds an option by its whole name, or by a prefix that only it has.
func (t Table[T]) lookup(name string) (*Option[T], error) {
	var candidates []*Option[T]
	begins := func(long string) bool { return name != "" && strings.HasPrefix(long, name) }
	for i := range t {
		o := &t[i]
		if name != "" && (o.Long == name || slices.Contains(o.Aliases, name)) {
			return o, nil
		}
		if begins(o.Long) || slices.ContainsFunc(o.Aliases, begins) {
			candidates = append(candidates, o)
		}
	}
	switch len(candidates) {
	case 0:
		return nil, fmt.Errorf("unrecognized option %.80q; see --help", "--"+name)
	case 1:
		return candidates[0], nil
	}
	names := make([]string, len(candidates))
	for i, o := range candidates {
		names[i] = "--" + o.Long
	}
	return nil, fmt.Errorf("option --%s is ambiguous; it could be %s", name, strings.Join(names, ", "))
}

// FromEnv returns the options that environment variables stand for. For an
// option with no value, "0", "no" and "false" mean that it is not given.
func (t Table[T]) FromEnv(lookup func(string) (string, bool)) []Use[T] {
	var uses []Use[T]
	for i := range t {
		o := &t[i]
		if o.Env == "" {
			continue
		}
		value, set := lookup(o.Env)
		if o.Arg == "" {
			set, value = set && !slices.Contains([]string{"0", "no", "false"}, strings.ToLower(value)), ""
		} else if value == "" && !o.Optional {
			set = false
		}
		if set {
			uses = append(uses, Use[T]{o, value, o.Env})
		}
	}
	return uses
}

// Apply records each use in turn, so that the last wins. It returns the notes
// of the options that change nothing.
func Apply[T any](settings *T, uses []Use[T]) (notes []string, err error) {
	for _, u := range uses {
		switch {
		case u.Refuse != "":
			return nil, fmt.Errorf("%s is not supported: %s", u.Written, u.Refuse)
		case u.Note != "":
			notes = append(notes, fmt.Sprintf("%s has no effect: %s", u.Written, u.Note))
		default:
			if err := u.Set(settings, u.Value); err != nil {
				return nil, fmt.Errorf("%s: %w", u.Written, err)
			}
		}
	}
	return notes, nil
}
