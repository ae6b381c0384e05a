package commands

import "quad/internal/cli"

// stepCommands start and reach job steps.
func stepCommands() []cli.Command { return nil }
