package quad

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// notFound is a shell's status for a command that does not exist.
const notFound = 127

func runCommand(c *console) *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a command as a job, and show its output",
		Long: `Run a command as a job, in this folder and with this environment. Its output is
shown as it is written, and its exit status becomes quad's. Ctrl-C cancels the job.

No shell reads the command; for pipes and variables, run sh -c '...'. The job has no
standard input. No log is kept unless you give --output or --detach.`,
		Example: `  quad run -- hostname
  quad run --cpus 8 --memory 16G --time 2h -- python train.py --epochs 10
  quad run --gpus 1 --partition gpu --detach -- ./fit.sh
  quad run --array 1-100 --at-once 10 -- sh -c './simulate $SLURM_ARRAY_TASK_ID'`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New(`no command is given; put it after "--", as in: quad run -- hostname`)
			}
			submission, err := newSubmission(c.Process, command, &f, args)
			if err != nil {
				return err
			}
			if f.detach {
				return c.runDetached(submission)
			}
			return c.runAttached(submission)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // what follows the command is the command's
	flags.SortFlags = false
	flags.SetNormalizeFunc(plainName)
	for _, plain := range plainFlags {
		flags.StringP(plain.name, plain.short, "", plain.help)
	}
	flags.StringVarP(&f.array, "array", "a", "", "run a task for each of these `indexes`, such as 1-100; each finds its own in SLURM_ARRAY_TASK_ID")
	flags.Uint32Var(&f.atOnce, "at-once", 0, "run at most this `number` of an array's tasks at a time")
	flags.StringVarP(&f.output, "output", "o", "", "keep the log in this `file`; %j is the job's number, and %a a task's index")
	flags.StringVarP(&f.errors, "error", "e", "", "keep standard error apart, in this `file`")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the job's ID and return at once; the log is quad-ID.out")
	completeFlag(command, "partition", c.completePartitions)
	return command
}

// logName is the file name pattern that gives each job or task a log of its own.
func logName(submission *api.SubmitRequest) string {
	if submission.Tasks != nil {
		return "quad-%A_%a"
	}
	return "quad-%j"
}

func (c *console) submit(submission *api.SubmitRequest) (*job.Ref, error) {
	reply, err := c.Client().Submit(submission)
	if err != nil {
		return nil, err
	}
	for _, warning := range reply.Warnings {
		c.Warn("%s", warning)
	}
	return &job.Ref{Id: reply.Id}, nil
}

func (c *console) runDetached(submission *api.SubmitRequest) error {
	if launch := submission.Spec.Launch; launch.Stdout == "" {
		launch.Stdout = logName(submission) + ".out"
	}
	ref, err := c.submit(submission)
	if err != nil {
		return err
	}
	if c.json {
		page, err := c.listNamed(ref)
		if err != nil {
			return fmt.Errorf("job %d was submitted, but could not be described: %w", ref.Id, err)
		}
		return c.writeJobs(page.Jobs, page.Now)
	}
	if _, err := fmt.Fprintln(c.Stdout, ref.Id); err != nil {
		return fmt.Errorf("job %d was submitted, but its ID could not be printed: %w", ref.Id, err)
	}
	if c.isTerminal(c.Stdout) {
		c.say(faint, "see its output with \"quad logs -f %d\"", ref.Id)
	}
	return nil
}

func (c *console) runAttached(submission *api.SubmitRequest) error {
	launch := submission.Spec.Launch
	stale := lastChanges(launch.WorkDir, launch.Stdout, launch.Stderr)
	if launch.Stdout == "" {
		scratch, err := c.scratchFolder(launch.WorkDir)
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		pattern := filepath.Join(strings.ReplaceAll(scratch, "%", "%%"), logName(submission))
		if launch.Stdout = pattern + ".out"; launch.Stderr == "" {
			launch.Stderr = pattern + ".err"
		}
	}

	guard := newGuard(c)
	defer guard.release()
	ref, err := c.submit(submission)
	if err != nil {
		return err
	}
	guard.submitted <- ref

	output := c.Stdout
	if c.json {
		output = c.Stderr
	}
	f := c.newFollower(ref, passOn(output, c.Stderr))
	f.stale = stale
	page, err := f.follow()
	if err != nil {
		// Nobody would see the output now, so the job must not run on.
		guard.cancel(ref)
		if errors.Is(err, syscall.EPIPE) {
			return killedBy(syscall.SIGPIPE)
		}
		return fmt.Errorf("cancelled job %d, since its output could not be followed: %w", ref.Id, err)
	}
	interrupt := guard.release()
	if interrupt != 0 {
		c.say(faint, "cancelled job %d", ref.Id)
	} else {
		c.explainRun(page.Jobs)
	}
	if err := c.conclude(page); interrupt == 0 {
		return err
	}
	return killedBy(interrupt)
}

// killedBy is the status that a shell gives a command that a signal ended.
func killedBy(s syscall.Signal) cli.Exit { return cli.Exit(signalled + int(s)) }

// lastChanges returns when each of the files that exist was last changed.
func lastChanges(dir string, names ...string) map[string]time.Time {
	changes := map[string]time.Time{}
	for _, name := range names {
		path := submit.Absolute(dir, name)
		if info, err := os.Stat(path); err == nil {
			changes[path] = info.ModTime()
		}
	}
	return changes
}

// scratchFolder makes a private folder for logs that are shown and not kept. The
// job's node must see it too, so it is not in /tmp: it is in the home folder,
// or else in the job's working folder.
func (c *console) scratchFolder(workDir string) (folder string, err error) {
	for _, parent := range []string{c.Getenv("HOME"), workDir} {
		// A backslash would turn off the "%" fields of the logs' names.
		if !filepath.IsAbs(parent) || strings.Contains(parent, `\`) {
			continue
		}
		if folder, err = os.MkdirTemp(parent, ".quad-run-"); err == nil {
			return folder, nil
		}
	}
	return "", errors.New("neither your home folder nor this one can hold the job's output; name a file with --output")
}

// explainRun says how a run went wrong, unless it is one command that ended by
// itself, whose status and output say all that there is to say.
func (c *console) explainRun(jobs []*job.Job) {
	j := jobs[0]
	if j.ArrayId != 0 || j.Result.GetExitCode() == 0 || j.Explanation() != "" {
		c.explainFailures(jobs)
	}
	if command := j.Spec.Arguments[0]; j.Result.GetExitCode() == notFound && strings.Contains(command, " ") {
		c.say(faint, "no shell reads the command; for one that needs a shell, use: quad run -- sh -c '...'")
	}
}
