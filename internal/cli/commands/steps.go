package commands

import (
	"quad/internal/cli"
	"quad/internal/cli/slurm/salloc"
	"quad/internal/cli/slurm/sattach"
	"quad/internal/cli/slurm/sbcast"
	"quad/internal/cli/slurm/srun"
)

// stepCommands start and reach job steps.
func stepCommands() []cli.Command {
	return []cli.Command{srun.Command, salloc.Command, sattach.Command, sbcast.Command}
}
