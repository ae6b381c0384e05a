// Package admin is the commands that run a cluster, as quad offers them.
//
// Some, such as up, down and join, need code that would slow the start of every command.
// They are declared here, so that quad has their help and completion, and are
// carried out by quadd.
package admin

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/daemon"
	"quad/internal/version"
)

// Commands returns quad's subcommands in the group "cluster".
func Commands(p *cli.Process) []*cobra.Command {
	handOver := func() error {
		quadd, err := daemon.Program("quadd")
		if err != nil {
			return err
		}
		return fmt.Errorf("cannot run %s: %w", quadd, syscall.Exec(quadd, append([]string{quadd}, p.Args...), p.Env))
	}
	all := []*cobra.Command{
		Up(handOver),
		Down(func(DownOptions) error { return handOver() }),
		statusCommand(p),
		Doctor(func(DoctorOptions) error { return handOver() }),
		nodeCommand(p),
		Join(func(JoinOptions) error { return handOver() }),
		CapUsers(func(CapOptions) error { return handOver() }),
		PAM(func(PAMOptions) error { return handOver() }),
		Import(func(ImportOptions) error { return handOver() }),
		Simulate(func(SimulateOptions) error { return handOver() }),
		Version(p),
	}
	for _, command := range all {
		command.GroupID = "cluster"
	}
	return all
}

// Up declares "quad up".
func Up(run func() error) *cobra.Command {
	return &cobra.Command{
		Use:   "up",
		Short: "Start a cluster on this machine",
		Long: `Start whichever of the controller and the agents is not running, put the settings
into effect, and wait until every node responds. No settings are needed.

Started by root, the cluster serves every account and lives in /var/lib/quad. Started
by anyone else, it serves that user and lives in ~/.local/state/quad. QUAD_HOME names
another folder. The settings are the file quad.toml there.

On a machine that has joined a cluster, start its gateway, and its agent if it has one.`,
		Example:           "  quad up\n  QUAD_HOME=/srv/quad quad up",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return run() },
	}
}

// DownOptions is the command line of "quad down". At most one is set.
type DownOptions struct{ Cancel, KeepJobs bool }

// Down declares "quad down".
func Down(run func(DownOptions) error) *cobra.Command {
	var options DownOptions
	command := &cobra.Command{
		Use:   "down",
		Short: "Stop the cluster",
		Long: `Stop the controller and the agents. While jobs run this is refused, unless you say
what becomes of them. Waiting jobs and the history stay stored for the next "quad up".

On a machine that has joined a cluster, stop only that machine's daemons.`,
		Example:           "  quad down\n  quad down --cancel\n  quad down --keep-jobs && quad up    # restart, as after an upgrade",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if options.Cancel && options.KeepJobs {
				return errors.New("--cancel and --keep-jobs contradict each other; give one")
			}
			return run(options)
		},
	}
	command.Flags().BoolVar(&options.Cancel, "cancel", false, "cancel running jobs, and wait until they have ended")
	command.Flags().BoolVar(&options.KeepJobs, "keep-jobs", false, `let running jobs carry on; the next "quad up" finds them`)
	return command
}

// ImportOptions is the command line of "quad import".
type ImportOptions struct{ Conf, Output string }

// Import declares "quad import".
func Import(run func(ImportOptions) error) *cobra.Command {
	var options ImportOptions
	command := &cobra.Command{
		Use:   "import SLURM_CONF",
		Short: "Convert a slurm.conf into Quad's settings",
		Long: `Convert the nodes, partitions, limits and priorities of a slurm.conf, and print the
settings. Whatever is not carried over is listed on standard error.`,
		Example: "  quad import /etc/slurm/slurm.conf\n  quad import /etc/slurm/slurm.conf -o /var/lib/quad/quad.toml",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New(`name one file, as in "quad import /etc/slurm/slurm.conf"`)
			}
			options.Conf = args[0]
			return run(options)
		},
	}
	command.Flags().StringVarP(&options.Output, "output", "o", "", "write the settings to `FILE`, which must not exist")
	return command
}

// Version declares "quad version".
func Version(p *cli.Process) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:               "version",
		Short:             "Show the version",
		Example:           "  quad version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			format := "quad %s, which answers as Slurm %s\n"
			if asJSON {
				format = `{"version": %q, "slurm_version": %q}` + "\n"
			}
			_, err := fmt.Fprintf(p.Stdout, format, version.Quad, version.Slurm)
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// ShellWord quotes text for a shell, if it needs that.
func ShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n'\"\\$`&|;<>()*?[]{}!#~") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
