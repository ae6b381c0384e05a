package commands

import "quad/internal/cli"

// usageCommands report what running jobs use.
func usageCommands() []cli.Command { return nil }
