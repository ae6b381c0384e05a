// Package shell is "quad shell", which enters a running job: for a person, for a
// command, or for an SSH client.
package shell

import (
	"cmp"
	_ "embed" // for the SSH server's script
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/quad"
	"quad/internal/job"
)

//go:embed sshd.sh
var sshServer string

// Command is quad's shell subcommand.
func Command(p *cli.Process) *cobra.Command {
	var node string
	var ssh bool
	command := &cobra.Command{
		Use:     "shell [flags] JOB [-- COMMAND [ARGUMENT...]]",
		Short:   "Open a shell inside a running job",
		GroupID: quad.GroupJobs,
		Long: `Run your shell, or a command, on a node of one of your running jobs. It has the
job's CPUs, memory and GPUs, holds none of them against the job's steps, and ends
with the job. JOB is an ID or a name.

With --ssh it is a ProxyCommand, so that an editor runs in the job. In ~/.ssh/config:

  Host myjob
    ProxyCommand quad shell --ssh myjob`,
		Example: `  quad shell 12
  quad shell -w n3 12 -- nvidia-smi
  ssh -o ProxyCommand='quad shell --ssh train' train`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || args[0] == "":
				return errors.New(`no job is named; give its ID or name, as in "quad shell 12" ("quad jobs" lists them)`)
			case ssh && len(args) > 1:
				return errors.New("--ssh runs no command of its own; give the command to ssh")
			case ssh && launch.IsTerminal(p.Stdin):
				return errors.New(`--ssh speaks to an SSH client, not to a terminal; use it as a ProxyCommand (see "quad shell --help")`)
			}
			return enter(&launch.Caller{Process: p}, args[0], node, args[1:], ssh)
		},
	}
	command.Flags().StringVarP(&node, "node", "w", "", "enter this `node` of the job, not its first")
	command.Flags().BoolVar(&ssh, "ssh", false, "serve SSH on standard input and output")
	return command
}

func enter(c *launch.Caller, name, node string, command []string, ssh bool) error {
	j, err := findJob(c, name)
	if err != nil {
		return err
	}
	if j.State != job.State_RUNNING {
		return fmt.Errorf("job %s is %s; only a running job can be entered", j.Label(), strings.ToLower(j.State.String()))
	}
	if node = cmp.Or(node, j.Allocation.Head()); !slices.Contains(j.Allocation.Nodes(), node) {
		return fmt.Errorf("job %s is not on %.80s; choose one of %s", j.Label(), node, j.Allocation.NodeList())
	}
	if ssh {
		command = []string{"/bin/sh", "-c", sshServer}
	} else if len(command) == 0 {
		command = []string{cmp.Or(c.Getenv("SHELL"), "/bin/sh")}
	}
	c.Catch()()
	shape := &job.StepShape{MinNodes: 1, Tasks: 1, RequiredNodes: node}
	step, tasks, err := c.Enter(j, "shell", shape, launch.KeepCounts(launch.JobVariables(j, "", nil), command))
	if err != nil {
		return err
	}
	if tasks.Unbuffered = true; ssh {
		tasks.WorkDir = "/" // the client's own folder may not be on the node
	}
	plan := &launch.Plan{
		Launch: tasks, Stdin: c.Stdin, Stdout: launch.Sink{Writer: c.Stdout}, Stderr: launch.Sink{Writer: c.Stderr},
		Interrupt: launch.Quit, SilentExits: true,
	}
	if c.Quiet = true; launch.IsTerminal(c.Stdin) && launch.IsTerminal(c.Stdout) {
		plan.UseTerminal()
	}
	return step.Launch(plan)
}

// findJob takes an ID, or else the name of exactly one of the user's running jobs.
func findJob(c *launch.Caller, name string) (*job.Job, error) {
	if ref, err := job.ParseRef(name); err == nil {
		return c.FindJob(ref)
	}
	page, err := c.Client().ListJobs(&api.ListJobsRequest{Filter: &api.Filter{Names: []string{name}, Mine: true}})
	if err != nil {
		return nil, err
	}
	running := slices.DeleteFunc(slices.Clone(page.Jobs), func(j *job.Job) bool { return j.State != job.State_RUNNING })
	switch {
	case len(page.Jobs) == 0:
		return nil, fmt.Errorf(`you have no job named %.80q; "quad jobs" lists yours`, name)
	case len(running) == 0:
		return page.Jobs[0], nil
	case len(running) > 1:
		return nil, fmt.Errorf("%d of your running jobs are named %.80q; give an ID, such as %s", len(running), name, running[0].Label())
	}
	return c.FindJob(&job.Ref{Id: running[0].Id})
}
