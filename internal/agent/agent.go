// Package agent is the daemon on a node. It passes the controller's orders to a
// pool of shepherds, and their results back. It lets commands through its door to
// the shepherds of their steps, and runs the site's hooks.
//
// It never forks user code, and keeps nothing that must survive it: a run that
// has started is in a shepherd's ledger, and the controller launches again one
// that has not. So it may be killed at any moment. Only one agent may run for a
// node at a time, which is the caller's to ensure.
package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cgroup"
	"quad/internal/hardware"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/node"
)

// Config says which node to serve.
type Config struct {
	Home home.Dir
	Node string
	// Shepherd is the path of quad-shepherd.
	Shepherd string
	Log      *slog.Logger
	// NoCgroups watches jobs by sampling even where cgroups could be had.
	NoCgroups bool
}

type agent struct {
	Config
	spool       spool
	description *node.Agent
	cgroups     cgroup.Parent // empty if there are none
	accounts    *account.Directory
	machine     *hardware.Machine
	// life ends when the agent is told to stop.
	life        context.Context
	shepherdLog *os.File
	// watchers counts the goroutines that attend to shepherds.
	watchers sync.WaitGroup

	mu      sync.Mutex // guards all below, and every run and member
	stopped bool
	site    *api.Site
	// runs holds each run from its launch until its result is acknowledged.
	runs map[runKey]*run
	// steps holds those that have not ended, by the run of their job.
	steps map[runKey]map[*run]struct{}
	// stepsChanged wakes the callers that wait at the door.
	stepsChanged sync.Cond
	// adopted is set once all the runs of an earlier agent are known.
	adopted bool
	pool
	health
	// reports is nil while the controller is out of reach.
	reports *outbox[api.Report]
}

// runKey is a job.Run that can be compared.
type runKey struct {
	job     job.ID
	attempt uint32
	// step is one more than a step's number, and zero for the job's own run.
	step uint64
}

func keyOf(r *job.Run) runKey {
	key := jobOf(r)
	if r != nil && r.Step != nil {
		key.step = uint64(*r.Step) + 1
	}
	return key
}

// jobOf is the key of the run that a step belongs to.
func jobOf(r *job.Run) runKey { return runKey{job: r.GetJob(), attempt: r.GetAttempt()} }

// Run serves a node until ctx is cancelled. Its jobs go on running after that.
func Run(ctx context.Context, config Config) error {
	a := &agent{
		Config: config, spool: spool(config.Home.Spool(config.Node)),
		accounts: account.NewDirectory(), runs: map[runKey]*run{}, steps: map[runKey]map[*run]struct{}{}, life: ctx,
	}
	a.stepsChanged.L, a.hooksChanged = &a.mu, make(chan struct{}, 1)
	if a.Log == nil {
		a.Log = slog.Default()
	}
	if err := a.setUp(); err != nil {
		return fmt.Errorf("node %s: %w", a.Node, err)
	}
	defer a.shepherdLog.Close()
	defer a.machine.Close()
	defer a.stop()
	if err := a.adopt(ctx); err != nil {
		return fmt.Errorf("node %s: %w", a.Node, err)
	}
	door, err := a.openDoor()
	if err != nil {
		return fmt.Errorf("node %s: %w", a.Node, err)
	}
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { a.reportLoad(ctx) })
	chores.Go(func() { a.machine.Watch(ctx) })
	chores.Go(func() { a.checkHealth(ctx) })
	chores.Go(func() { a.keepDoor(ctx, door) })
	a.attend(ctx, a.dialLocal)
	return nil
}

func (a *agent) setUp() error {
	if _, err := os.Stat(a.Shepherd); err != nil {
		return fmt.Errorf("find quad-shepherd: %w", err)
	}
	incarnation, err := a.spool.prepare()
	if err != nil {
		return err
	}
	isolation := "sampling"
	if !a.NoCgroups {
		if a.cgroups, err = cgroup.Delegate(); err != nil {
			a.Log.Warn("no cgroups, so memory limits are enforced by sampling", "cause", err)
		} else {
			isolation = fmt.Sprintf("cgroup v%d", a.cgroups.Version())
			a.cgroups.RemoveStale()
		}
	}
	a.machine = hardware.Open(string(a.spool), a.cgroups, a.Log)
	if a.description, err = describe(incarnation, isolation, a.machine.Hardware); err != nil {
		return err
	}
	a.shepherdLog, err = os.OpenFile(a.spool.log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// after calls a function later, under the lock, unless the agent has stopped.
func (a *agent) after(delay time.Duration, call func()) {
	time.AfterFunc(delay, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !a.stopped {
			call()
		}
	})
}

// pause sleeps, and reports whether ctx is still alive.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}
