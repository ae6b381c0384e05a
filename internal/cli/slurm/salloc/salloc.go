// Package salloc is the command that obtains an allocation, runs a command on
// this machine while it lasts, and then gives it back.
package salloc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// Command is salloc.
var Command = cli.Command{
	Name:      "salloc",
	Summary:   "Hold nodes while a shell or a command runs",
	Run:       func(p *cli.Process) error { return launch.Status(p, run(p)) },
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: options().Docs()}} },
}

const usage = `Usage: salloc [OPTION...] [COMMAND [ARGUMENT...]]

Obtains nodes, and holds them until the command, or your shell, has ended. That
runs on this machine, and starts tasks on the nodes with srun.

Examples:
  salloc --nodes=2 --time=30
  salloc --ntasks=16 mpirun ./solver
  salloc --no-shell --gpus=1 --time=4:00:00`

// bellAfter is the wait after which the user has probably looked away.
const bellAfter = 10 * time.Second

// settings is what the options say.
type settings struct {
	request.Interactive
	noShell bool
	// bell is nil unless an option decides.
	bell *bool
	// kill sends the command killSignal, or a usual one, when the job is ended.
	kill       bool
	killSignal syscall.Signal
}

func options() option.Table[settings] {
	return request.Extend(ownOptions, func(s *settings) *request.Interactive { return &s.Interactive }, "SALLOC_", nil)
}

var ownOptions = option.Table[settings]{
	{Long: "no-shell", Help: "return at once, and hold the nodes until scancel or the time limit",
		Set: func(s *settings, _ string) error { return request.Switch(&s.noShell) }},
	{Long: "kill-command", Short: 'K', Arg: "SIGNAL", Optional: true, Env: "SALLOC_KILL_CMD", Help: "signal the command when the job is ended under it",
		Set: func(s *settings, v string) error {
			if s.kill, s.killSignal = true, 0; v == "" {
				return nil
			}
			number, err := job.ParseSignal(v)
			s.killSignal = syscall.Signal(number)
			return err
		}},
	{Long: "bell", Env: "SALLOC_BELL", Help: "ring the terminal's bell when the job starts, however short the wait",
		Set: func(s *settings, _ string) error { s.bell = new(true); return nil }},
	{Long: "no-bell", Env: "SALLOC_NO_BELL", Help: "never ring it",
		Set: func(s *settings, _ string) error { s.bell = new(false); return nil }},
	{Long: "propagate", Arg: "LIMITS", Optional: true, Refuse: "each step takes its limits from srun; give the option to that"},
	{Long: "get-user-env", Arg: "L", Optional: true, Refuse: "the command has your present environment; make it a login shell, as in \"salloc bash -l\""},
}

func run(p *cli.Process) error {
	s, command, err := prepare(p)
	if err != nil {
		return err
	}
	if s.Submit.TestOnly {
		return s.Estimate(p)
	}
	caller := &launch.Caller{Process: p, Quiet: s.Quiet, Verbose: s.Verbose, Immediate: s.Immediate}
	caller.Catch()()
	a, err := caller.Allocate(s.Submit)
	if err != nil {
		return fmt.Errorf("Job submit/allocate failed: %w", err)
	}
	caller.Say("Granted job allocation %d", a.Job.Id)
	if ring := cmp.Or(s.bell, new(a.Queued > bellAfter)); *ring && launch.IsTerminal(p.Stdout) {
		fmt.Fprint(p.Stdout, "\a")
	}
	if s.noShell {
		return nil
	}
	return s.use(caller, a, command)
}

// prepare builds the request, and returns the command to run.
func prepare(p *cli.Process) (*settings, []string, error) {
	syntax := slurm.Syntax[settings]{Usage: usage, Options: options(), Order: option.OptionsFirst}
	uses, command, err := syntax.Scan(p)
	if err != nil {
		return nil, nil, err
	}
	s := &settings{Interactive: request.Interactive{Request: request.New()}}
	if err := request.Read(p, s, &s.Interactive, syntax.Options.FromEnv(request.Variables(p, "SALLOC_")), uses); err != nil {
		return nil, nil, err
	}
	name := "interactive"
	switch s.Spec.Kind = job.Kind_TETHERED; {
	case len(command) > 0 && command[0] == ":":
		return nil, nil, errors.New(request.NoHeterogeneousJobs)
	case len(command) > 0 && s.noShell:
		return nil, nil, fmt.Errorf("--no-shell runs no command, but %.40q follows; leave one of them out", command[0])
	case len(command) > 0:
		name = filepath.Base(command[0])
	case s.noShell:
		s.Spec.Kind, name = job.Kind_PARKED, "no-shell"
	default:
		command = []string{cmp.Or(p.Getenv("SHELL"), "/bin/sh")}
	}
	s.Spec.Name, s.Spec.SubmitLine = cmp.Or(s.Spec.Name, name), submit.Line(p)
	if err := submit.Capture(p, s.Launch, 0); err != nil {
		return nil, nil, err
	}
	if info, err := os.Stat(s.Launch.WorkDir); err != nil || !info.IsDir() {
		return nil, nil, fmt.Errorf("--chdir: %.200q is not a folder that you can enter", s.Launch.WorkDir)
	}
	if len(command) > 0 {
		if s.Launch.Command, err = findProgram(p, s.Launch.WorkDir, command[0]); err != nil {
			return nil, nil, err
		}
	}
	if s.X11 != "" {
		if _, err := launch.FindDisplay(p); err != nil {
			return nil, nil, fmt.Errorf("--x11: %w", err)
		}
		s.Variables = append(s.Variables, request.X11Variable+"="+s.X11)
	}
	return s, command, request.CheckClusters(p, s.Clusters)
}

// findProgram looks in PATH and then in the folder, before any wait in the queue.
func findProgram(p *cli.Process, dir, name string) (string, error) {
	places := []string{""}
	if !strings.Contains(name, "/") {
		places = append(filepath.SplitList(p.Getenv("PATH")), "")
	}
	for _, place := range places {
		path := submit.Absolute(submit.Absolute(dir, place), name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && syscall.Access(path, 1) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("Unable to find command %.200q, or it may not be run; check its name, its mode and PATH", name)
}
