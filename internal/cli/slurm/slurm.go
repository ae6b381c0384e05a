// Package slurm holds what the Slurm commands share. Each command is a package
// beneath it.
package slurm

import (
	"fmt"
	"slices"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/version"
)

// Syntax is the command line of a command whose settings are a T.
type Syntax[T any] struct {
	// Usage is the head of the help: a "Usage:" line, and perhaps examples.
	Usage   string
	Options option.Table[T]
	Order   option.Order
}

// table adds the options that every command has. A command's own come first,
// and so win where a letter is taken.
func (s *Syntax[T]) table() option.Table[T] {
	return slices.Concat(s.Options, option.Table[T]{
		{Long: "help", Short: 'h', Aliases: []string{"usage"}, Help: "show this help"},
		{Long: "version", Short: 'V', Help: "show the version of Slurm that Quad answers as"},
	})
}

// Scan splits the process's command line. When it asks for help or the version,
// Scan prints that and returns cli.Exit(0).
func (s *Syntax[T]) Scan(p *cli.Process) (uses []option.Use[T], operands []string, err error) {
	uses, operands, err = s.table().Scan(p.Args, s.Order)
	for _, use := range uses {
		switch use.Long {
		case "help":
			fmt.Fprintf(p.Stdout, "%s\n\nOptions:\n", s.Usage)
			option.WriteHelp(p.Stdout, s.Options.Docs())
			return nil, nil, cli.Exit(0)
		case "version":
			fmt.Fprintln(p.Stdout, "slurm", version.Slurm)
			return nil, nil, cli.Exit(0)
		}
	}
	return uses, operands, err
}

// Parse applies the process's environment and then its command line to
// settings, and returns the operands.
func (s *Syntax[T]) Parse(p *cli.Process, settings *T) (operands []string, err error) {
	uses, operands, err := s.Scan(p)
	if err != nil {
		return nil, err
	}
	notes, err := option.Apply(settings, append(s.Options.FromEnv(p.LookupEnv), uses...))
	for _, note := range notes {
		p.Warn("%s", note)
	}
	return operands, err
}
