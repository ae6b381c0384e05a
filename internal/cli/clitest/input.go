package clitest

import (
	"strings"

	"quad/internal/cli"
)

// WithInput returns the command with that text on its standard input.
func WithInput(command cli.Command, text string) cli.Command {
	run := command.Run
	command.Run = func(p *cli.Process) error {
		p.Stdin = strings.NewReader(text)
		return run(p)
	}
	return command
}
