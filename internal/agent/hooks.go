package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/jobenv"
	"quad/internal/shepherd"
)

const (
	// These apply where the settings give none.
	defaultHookTimeout    = 300
	defaultHealthInterval = 300
	// hookTail is how much of the end of a hook's output is searched for its last line.
	hookTail = 256
)

// health is the state of the site's health check.
type health struct {
	// hooksChanged has the check run now.
	hooksChanged chan struct{}
	// unsaid is an outcome that the controller was not there to hear.
	unsaid *api.Health
	// hookFailures counts failed prologs and epilogs.
	hookFailures int
}

func (a *agent) place() jobenv.Place { return jobenv.Place{Cluster: a.site.GetCluster(), Home: a.Home} }

// prologue has a job's run queued, once the site's prolog has passed.
func (a *agent) prologue(r *run) {
	hooks, j := a.site.GetHooks(), r.launch.Job
	environment := func(context string) []string { return jobenv.Hook(j, shepherd.ShareOn(j, a.Node), a.place(), context) }
	if hooks.GetEpilog() != "" {
		r.epilog = &shepherd.Epilog{Run: r.id, Program: hooks.Epilog, Timeout: hooks.Timeout, Environment: environment("epilog_slurmd")}
	}
	if hooks.GetProlog() == "" {
		a.enqueue(r)
		return
	}
	a.hook(r, "prolog", hooks.Prolog, hooks.Timeout, environment("prolog_slurmd"), func() {
		switch {
		case r.ended != nil:
		case r.fault != "":
			a.conclude(r, job.Result_PROLOG_FAILED, fmt.Sprintf("on node %s, %s", a.Node, r.fault))
		default:
			a.enqueue(r)
			a.dispatch()
		}
	})
}

func (a *agent) epilogue(r *run) {
	epilog := r.epilog
	r.epilog = nil
	a.hook(r, "epilog", epilog.Program, epilog.Timeout, epilog.Environment, func() {})
}

// hook runs a job's prolog or epilog, drains the node if that fails, and calls then under the lock.
func (a *agent) hook(r *run, role, program string, timeout int64, environment []string, then func()) {
	r.hooked = true
	go func() {
		err := runHook(a.life, program, timeout, environment)
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.life.Err() != nil {
			return // the next agent runs it again
		}
		if r.hooked = false; err != nil {
			r.fault = cmp.Or(r.fault, fmt.Sprintf("the %s failed for job %d: %v", role, r.id.Job, err))
			a.hookFailures++
			a.Log.Error("a hook failed", "hook", role, "job", r.id.Job, "cause", err)
			a.sayHealth(r.fault)
		}
		then()
		a.settle(r)
	}()
}

func (a *agent) sayHealth(fault string) {
	if a.unsaid = (&api.Health{Fault: fault}); a.reports != nil {
		a.reports.draft().Health, a.unsaid = a.unsaid, nil
		a.reports.flush()
	}
}

// noteHooks has the health check run if it is new.
func (a *agent) noteHooks(hooks *api.Hooks) {
	if !hooks.EqualVT(a.site.GetHooks()) {
		select {
		case a.hooksChanged <- struct{}{}:
		default:
		}
	}
}

// checkHealth runs the site's health check, if it has one, until ctx is cancelled.
func (a *agent) checkHealth(ctx context.Context) {
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.hooksChanged:
		case <-next:
		}
		a.mu.Lock()
		hooks, environment, failures := a.site.GetHooks(), jobenv.Site(a.Node, a.place()), a.hookFailures
		a.mu.Unlock()
		if next = nil; hooks.GetHealthCheck() == "" {
			continue
		}
		err := runHook(ctx, hooks.HealthCheck, hooks.Timeout, environment)
		next = time.After(time.Duration(cmp.Or(hooks.HealthInterval, defaultHealthInterval)) * time.Second)
		a.mu.Lock()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			a.sayHealth("the health check failed: " + err.Error())
		case a.hookFailures == failures: // or else it passed on what was true before
			a.sayHealth("")
		}
		a.mu.Unlock()
	}
}

// runHook runs one of the site's programs. Its error ends with the last line that the program printed.
func runHook(ctx context.Context, program string, seconds int64, environment []string) error {
	timeout := time.Duration(cmp.Or(seconds, defaultHookTimeout)) * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Not a pipe, which a daemon that the program starts would hold open.
	fd, err := unix.MemfdCreate("hook", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	output := os.NewFile(uintptr(fd), "hook")
	defer output.Close()
	cmd := exec.CommandContext(ctx, program)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", environment, output, output, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	if err = cmd.Run(); err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("still running after %v", timeout)
	}
	size, _ := output.Seek(0, io.SeekEnd) // it is in memory
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(size-hookTail, 0), hookTail))
	tail = bytes.TrimSpace(tail)
	if line := tail[bytes.LastIndexByte(tail, '\n')+1:]; len(line) > 0 {
		return fmt.Errorf("%s: %w: %s", program, err, strings.ToValidUTF8(string(line), "?"))
	}
	return fmt.Errorf("%s: %w", program, err)
}
