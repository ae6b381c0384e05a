package commands

import (
	"quad/internal/cli"
	"quad/internal/cli/slurm/sstat"
)

// usageCommands report what running jobs use.
func usageCommands() []cli.Command { return []cli.Command{sstat.Command} }
