// Package agent is the daemon on a node. It passes the controller's orders to a
// pool of shepherds, and their results back.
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
	shepherdLog *os.File
	// watchers counts the goroutines that attend to shepherds.
	watchers sync.WaitGroup

	mu      sync.Mutex // guards all below, and every run and member
	stopped bool
	site    *api.Site
	// runs holds each run from its launch until its result is acknowledged.
	runs map[runKey]*run
	pool
	// reports is nil while the controller is out of reach.
	reports *outbox[api.Report]
}

// runKey is a job.Run that can be compared.
type runKey struct {
	job     job.ID
	attempt uint32
}

func keyOf(r *job.Run) runKey { return runKey{r.GetJob(), r.GetAttempt()} }

// Run serves a node until ctx is cancelled. Its jobs go on running after that.
func Run(ctx context.Context, config Config) error {
	a := &agent{
		Config: config, spool: spool(config.Home.Spool(config.Node)),
		accounts: account.NewDirectory(), runs: map[runKey]*run{},
	}
	if a.Log == nil {
		a.Log = slog.Default()
	}
	if err := a.setUp(); err != nil {
		return fmt.Errorf("node %s: %w", a.Node, err)
	}
	defer a.shepherdLog.Close()
	defer a.stop()
	if err := a.adopt(ctx); err != nil {
		return fmt.Errorf("node %s: %w", a.Node, err)
	}
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { a.reportLoad(ctx) })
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
	if a.description, err = describe(incarnation, isolation); err != nil {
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
