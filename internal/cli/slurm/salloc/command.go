package salloc

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// use runs the command, and ends the job with its outcome.
func (s *settings) use(c *launch.Caller, a *launch.Allocation, command []string) error {
	result, err := s.watch(c, a, command)
	if err != nil {
		result = &job.Result{ExitCode: 1}
	}
	if a.Job.State.Active() && a.Job.Stop == nil {
		c.Say("Relinquishing job allocation %d", a.Job.Id)
		if err := a.Finish(result); err != nil {
			c.Warn("job %d was not given back, and is cancelled when the controller finds salloc gone: %v", a.Job.Id, err)
		}
	}
	if status := launch.ShellStatus(result); err == nil && status != 0 {
		return cli.Exit(status)
	}
	return err
}

// watch starts the command and waits for it. It shares salloc's process group,
// so the terminal's signals reach it by themselves.
func (s *settings) watch(c *launch.Caller, a *launch.Allocation, command []string) (*job.Result, error) {
	stored, err := submit.Environment(c.Env, s.Variables...)
	if err != nil {
		return nil, err
	}
	child := &exec.Cmd{
		Path: s.Launch.Command, Args: command, Dir: s.Launch.WorkDir, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr,
		Env: launch.JobVariables(a.Job, a.Cluster, stored),
	}
	if err := child.Start(); err != nil {
		return nil, fmt.Errorf("Unable to run %.200q: %w", strings.Join(command, " "), err)
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for changes := a.Changes; ; {
		select {
		case err := <-ended:
			if child.ProcessState == nil {
				return nil, err
			}
			status := child.ProcessState.Sys().(syscall.WaitStatus)
			if status.Signaled() {
				return &job.Result{Signal: uint32(status.Signal())}, nil
			}
			return &job.Result{ExitCode: uint32(status.ExitStatus())}, nil
		case signal := <-c.Signals:
			if signal == syscall.SIGINT || signal == syscall.SIGQUIT {
				continue
			}
			_ = child.Process.Signal(signal) // it may just have ended
			if signal == syscall.SIGHUP {
				return &job.Result{Signal: uint32(syscall.SIGHUP)}, nil
			}
		case j, open := <-changes:
			if !open {
				changes = nil
			} else if a.Job = j; j.Stop != nil || j.State.Ended() {
				changes = nil
				c.Say("Job allocation %d has been revoked: %s", j.Id, launch.Ending(j))
				s.killCommand(c, child)
			}
		}
	}
}

func (s *settings) killCommand(c *launch.Caller, child *exec.Cmd) {
	if !s.kill {
		return
	}
	usual := syscall.SIGTERM
	if launch.IsTerminal(c.Stdin) {
		usual = syscall.SIGHUP // an interactive shell ignores SIGTERM
	}
	_ = child.Process.Signal(cmp.Or(s.killSignal, usual)) // it may just have ended
}
