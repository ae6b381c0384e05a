// Package srun is the command that runs tasks: as a step of the job that it is
// in, or else of a job that it makes for them.
package srun

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/cli/submit"
	"quad/internal/job"
	"quad/internal/mpi/mpikind"
	"quad/internal/stepio"
)

// Command is srun.
var Command = cli.Command{
	Name:      "srun",
	Summary:   "Run a command as parallel tasks",
	Run:       func(p *cli.Process) error { return launch.Status(p, run(p)) },
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: options().Docs()}} },
}

const usage = `Usage: srun [OPTION...] COMMAND [ARGUMENT...]

Runs a command on the cluster, once for each task, and shows its output here.
Inside a job it uses that job's nodes; elsewhere it waits for a job of its own.

Examples:
  srun --nodes=2 --ntasks-per-node=8 ./solver
  srun --cpus-per-task=4 --mem=8G --time=1:00:00 --pty bash
  srun --jobid=12 --overlap nvidia-smi`

// invocation is one run of srun.
type invocation struct {
	settings
	*launch.Caller
	command []string
	// within is the job that the step joins; nil if srun makes one.
	within *job.Job
	// given is the options that were read, the command line's last.
	given []option.Use[settings]

	programs    []program
	environment []byte
	gpuBinding  gpuBinding
	display     *launch.Display
}

func run(p *cli.Process) error {
	in := &invocation{Caller: &launch.Caller{Process: p}}
	caught := in.Catch()
	if err := in.read(); err != nil {
		return err
	}
	if in.listMPI {
		_, err := io.WriteString(p.Stdout, mpikind.List)
		return err
	}
	if err := in.prepare(); err != nil {
		return err
	}
	if in.Submit.TestOnly {
		return in.Estimate(p)
	}
	step, err := in.obtain()
	if err != nil {
		return err
	}
	plan, err := in.plan(step)
	if err == nil {
		err = in.runHook("--prolog", in.prolog, step)
	}
	if err != nil {
		step.Cancel()
		return err
	}
	caught()
	err = step.Launch(plan)
	if err := in.runHook("--epilog", in.epilog, step); err != nil {
		p.Warn("%v", err)
	}
	return err
}

// read takes in the command line, the job that it names or is in, and the variables.
func (in *invocation) read() error {
	syntax := slurm.Syntax[settings]{Usage: usage, Options: options(), Order: option.OptionsFirst}
	uses, command, err := syntax.Scan(in.Process)
	if err != nil {
		return err
	}
	if err := in.findJob(uses); err != nil {
		return err
	}
	fromEnvironment := syntax.Options.FromEnv(in.variables())
	in.Request, in.command, in.given = request.New(), command, slices.Concat(fromEnvironment, uses)
	if err := request.Read(in.Process, &in.settings, &in.Interactive, fromEnvironment, uses); err != nil {
		return err
	}
	in.Quiet, in.Verbose, in.Immediate = in.Interactive.Quiet, in.Interactive.Verbose, in.Interactive.Immediate
	if in.within != nil {
		in.noteJobOptions(uses)
	}
	return nil
}

// prepare does all that can fail before any wait in the queue.
func (in *invocation) prepare() (err error) {
	switch {
	case len(in.command) == 0:
		return errors.New(`No command given to execute; name one, as in "srun hostname" or "srun --pty bash"`)
	case slices.Contains(in.command, ":") && !in.multiProg && in.looksHeterogeneous():
		return errors.New("heterogeneous steps are not supported; give each rank its program with --multi-prog")
	case in.relative != nil && (in.within == nil || in.Shape.RequiredNodes != "" || in.Shape.ExcludedNodes != ""):
		return errors.New("--relative counts the nodes of an existing job; use it inside one, and without --nodelist or --exclude")
	case in.pty && cmp.Or(in.Launch.Stdin, in.Launch.Stdout, in.Launch.Stderr) != "":
		return errors.New("--pty joins the task to this terminal; leave out --input, --output and --error")
	}
	if in.multiProg {
		if in.programs, err = readPrograms(in.command[0]); err != nil {
			return fmt.Errorf("--multi-prog %s: %w", in.command[0], err)
		}
		if in.within == nil && in.Shape.Tasks == 0 && in.Shape.TasksPerNode == 0 && in.Shape.MinNodes == 0 {
			in.Shape.Tasks = namedTasks(in.programs)
		}
	}
	if in.gpuBinding, err = parseGPUBinding(cmp.Or(in.Variable("SLURM_GPU_BIND"), strings.TrimPrefix(in.Variable("SLURM_TRES_BIND"), "gres/gpu:"))); err != nil {
		return fmt.Errorf("--gpu-bind: %w", err)
	}
	if in.X11 != "" {
		if in.display, err = launch.FindDisplay(in.Process); err != nil {
			return fmt.Errorf("--x11: %w", err)
		}
		in.display.Nodes = in.X11
	}
	if err := submit.Capture(in.Process, in.Launch, in.Limits); err != nil {
		return err
	}
	in.Spec.Kind, in.Spec.Name = job.Kind_TETHERED, cmp.Or(in.Spec.Name, filepath.Base(in.command[0]))
	in.Launch.Command, in.Spec.SubmitLine = in.command[0], submit.Line(in.Process)
	inherited, overrides := in.export.Select(in.Process)
	pack := submit.Environment
	if in.within != nil {
		pack = submit.Pack
	}
	if in.environment, err = pack(inherited, append(overrides, in.Variables...)...); err != nil {
		return err
	}
	return request.CheckClusters(in.Process, in.Clusters)
}

// looksHeterogeneous tells "a : -n2 b" from a command that has ":" for an argument.
func (in *invocation) looksHeterogeneous() bool {
	at := slices.Index(in.command, ":")
	if at == 0 || at == len(in.command)-1 {
		return at == 0 && len(in.command) > 1
	}
	uses, rest, err := options().Scan(in.command[at+1:], option.OptionsFirst)
	return err == nil && len(uses) > 0 && len(rest) > 0
}

// obtain waits for the step, and first for a job if there is none.
func (in *invocation) obtain() (*launch.Step, error) {
	if in.within != nil {
		asked := launch.StepRequest(in.Process, in.within.Id, in.Spec.Name, in.arrange(in.stepShape(), in.within), in.Launch)
		asked.TimeLimit = in.Spec.TimeLimit
		return in.StartStep(asked)
	}
	a, err := in.Allocate(in.Submit)
	if err != nil {
		return nil, fmt.Errorf("Unable to allocate resources: %w", err)
	}
	asked := launch.StepRequest(in.Process, a.Job.Id, in.Spec.Name, in.arrange(&job.StepShape{}, a.Job), in.Launch)
	asked.Main = true
	step, err := in.StartStep(asked)
	if err != nil {
		a.Cancel()
	}
	return step, err
}

// plan says how the tasks start, now that the step has its number and its size.
func (in *invocation) plan(step *launch.Step) (*launch.Plan, error) {
	tasks := launch.Tasks(in.Process, in.Launch, in.environment, in.command)
	tasks.Mpi, tasks.CpuBind = string(in.mpi), in.Variable("SLURM_CPU_BIND")
	tasks.TaskProlog, tasks.TaskEpilog = in.taskProlog, in.taskEpilog
	if in.multiProg {
		commands, err := assign(in.programs, step.Shape.Tasks, in.command[1:])
		if err != nil {
			return nil, fmt.Errorf("--multi-prog %s: %w", in.command[0], err)
		}
		tasks.Commands = nil
		for _, command := range commands {
			tasks.Commands = append(tasks.Commands, &stepio.Command{Argv: command})
		}
	}
	if in.preserveEnv || in.interactive {
		for _, command := range tasks.Commands {
			command.Argv = launch.KeepCounts(in.Env, command.Argv)
		}
	}
	plan := &launch.Plan{Launch: tasks, Display: in.display, KillOnBadExit: in.killOnBadExit, Wait: in.wait, Interrupt: in.interrupt}
	return plan, in.route(plan, step)
}

// runHook runs --prolog or --epilog on this machine.
func (in *invocation) runHook(name, program string, step *launch.Step) error {
	if program == "" {
		return nil
	}
	hook := exec.Command(program, in.command...)
	hook.Stdout, hook.Stderr = in.Stdout, in.Stderr
	hook.Env = append(launch.JobVariables(step.Job, step.Cluster, in.environment), fmt.Sprint("SLURM_STEP_ID=", step.Number()))
	if err := hook.Run(); err != nil {
		return fmt.Errorf("%s %.200s: %w", name, program, err)
	}
	return nil
}
