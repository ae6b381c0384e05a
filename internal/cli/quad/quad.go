// Package quad is the quad command, and its subcommands for people who never
// learnt Slurm: run, jobs, why, logs, wait, cancel and nodes, and the reports
// usage, share, speedup and condo.
//
// Standard output carries only what was asked for: a table, JSON, or a job's
// own output. Everything that quad has to say goes to standard error.
package quad

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/job"
	"quad/internal/version"
)

// The groups that help sorts subcommands into.
const (
	GroupJobs    = "jobs"
	groupReports = "reports"
	GroupCluster = "cluster"
	GroupSlurm   = "slurm"
)

const summary = "Run jobs on the cluster, and see what became of them"

// Command is quad, with the subcommands that extra returns beside its own.
func Command(extra func(*cli.Process) []*cobra.Command) cli.Command {
	return cli.Command{Name: "quad", Summary: summary, Run: func(p *cli.Process) error {
		root := newRoot(p)
		if extra != nil {
			root.AddCommand(extra(p)...)
		}
		return root.Execute()
	}}
}

func newRoot(p *cli.Process) *cobra.Command {
	root := &cobra.Command{
		Use:     "quad",
		Short:   summary,
		Version: version.Quad,
		Example: `  quad up                            start a cluster on this machine
  quad run -c 4 -- python train.py   run a job, and see its output
  quad jobs                          see what your jobs are doing
  quad why 12                        see why one waits, and what would start it sooner`,
		// The caller reports errors, as it does for every other command.
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetArgs(append([]string{}, p.Args...)) // given nil, cobra reads os.Args
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, c.CommandPath())
	})
	root.AddGroup(
		&cobra.Group{ID: GroupJobs, Title: "Jobs:"},
		&cobra.Group{ID: groupReports, Title: "Reports:"},
		&cobra.Group{ID: GroupCluster, Title: "The cluster:"},
		&cobra.Group{ID: GroupSlurm, Title: "Slurm's commands:"},
	)
	for _, build := range []func(*console) *cobra.Command{
		runCommand, jobsCommand, whyCommand, logsCommand, waitCommand, cancelCommand, nodesCommand,
		usageCommand, shareCommand, speedupCommand, condoCommand,
	} {
		c := &console{Process: p}
		command := build(c)
		command.GroupID = cmp.Or(command.GroupID, GroupJobs)
		command.Flags().BoolVar(&c.json, "json", false, "answer in JSON")
		if command.Flags().Lookup("csv") != nil {
			command.MarkFlagsMutuallyExclusive("json", "csv")
		}
		root.AddCommand(command)
	}
	return root
}

// parseRefs reads arguments that name jobs.
func parseRefs(args []string) ([]*job.Ref, error) { return job.ParseRefs(strings.Join(args, " ")) }

// needRefs is parseRefs for a command that cannot do without one.
func needRefs(command *cobra.Command, args []string) ([]*job.Ref, error) {
	refs, err := parseRefs(args)
	if err == nil && len(refs) == 0 {
		err = fmt.Errorf("no job is named; give its ID, as in \"%s 12\" (\"quad jobs\" lists them)", command.CommandPath())
	}
	return refs, err
}
