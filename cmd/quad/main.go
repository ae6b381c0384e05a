// Quad is every command that users type. It acts as sbatch, squeue and the rest
// when it is called by their names, or as in "quad sbatch".
package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/cli/commands"
	"quad/internal/cli/quad"
	"quad/internal/cli/shell"
)

func main() {
	command, args := choose(os.Args)
	p := cli.NewProcess(command.Name, args)
	os.Exit(p.Status(command.Run(p)))
}

// choose finds the command that a command line asks for, and its arguments. A
// Slurm command pays nothing for quad's own.
func choose(argv []string) (cli.Command, []string) {
	if command, ok := commands.Find(filepath.Base(argv[0])); ok {
		return command, argv[1:]
	}
	if len(argv) > 1 {
		if command, ok := commands.Find(argv[1]); ok {
			return command, argv[2:]
		}
	}
	return quad.Command(subcommands), argv[1:]
}

// subcommands is what quad offers besides its commands for jobs.
func subcommands(p *cli.Process) []*cobra.Command {
	all := append(admin.Commands(p), shell.Command(p))
	for _, command := range commands.Slurm() {
		all = append(all, &cobra.Command{
			Use:                command.Name,
			Short:              command.Summary,
			GroupID:            "slurm",
			DisableFlagParsing: true,
			RunE: func(_ *cobra.Command, args []string) error {
				p.Name, p.Args = command.Name, args
				return command.Run(p)
			},
		})
		all[len(all)-1].SetHelpFunc(func(c *cobra.Command, _ []string) { p.Status(c.RunE(c, []string{"--help"})) })
	}
	return all
}
