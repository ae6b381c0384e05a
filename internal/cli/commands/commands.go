// Package commands is the one list of the programs that quad acts as. Dispatch,
// the links and the compatibility table all follow it.
package commands

import (
	"slices"

	"quad/internal/cli"
	"quad/internal/cli/slurm/sacct"
	"quad/internal/cli/slurm/sbatch"
	"quad/internal/cli/slurm/scancel"
	"quad/internal/cli/slurm/scontrol"
	"quad/internal/cli/slurm/seff"
	"quad/internal/cli/slurm/sinfo"
	"quad/internal/cli/slurm/squeue"
)

// Slurm returns the Slurm commands.
func Slurm() []cli.Command {
	return slices.Concat([]cli.Command{
		sbatch.Command, squeue.Command, sacct.Command, scancel.Command, sinfo.Command, scontrol.Command, seff.Command,
	}, stepCommands(), usageCommands(), policyCommands())
}

// Find returns the command of that name.
func Find(name string) (cli.Command, bool) {
	for _, command := range Slurm() {
		if command.Name == name {
			return command, true
		}
	}
	return cli.Command{}, false
}

// Names returns the names that are links to quad.
func Names() []string {
	var names []string
	for _, command := range Slurm() {
		names = append(names, command.Name)
	}
	return names
}
