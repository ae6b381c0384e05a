package option

// Embed appends to a command's table the options of a part of its settings,
// which other commands share.
func Embed[T, Part any](table Table[T], shared Table[Part], part func(*T) *Part) Table[T] {
	for i := range shared {
		o := &shared[i]
		embedded := Option[T]{
			Long: o.Long, Short: o.Short, Aliases: o.Aliases, Arg: o.Arg, Optional: o.Optional,
			Env: o.Env, Help: o.Help, Refuse: o.Refuse, Note: o.Note,
		}
		if o.Set != nil {
			embedded.Set = func(settings *T, value string) error { return o.Set(part(settings), value) }
		}
		table = append(table, embedded)
	}
	return table
}
