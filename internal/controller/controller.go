// Package controller runs the core: one goroutine feeds it requests, node
// reports and the time, commits what changed, and only then answers callers and
// sends orders. Whatever arrives during a commit forms the next batch, so there
// is no timer to wait for, and a slow disk makes batches larger, not calls fewer.
//
// Its exported methods are the service, and may be called from any goroutine.
// The caller has established who is asking.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/store"
)

const (
	// maxBatch bounds how long the first request of a batch waits for the last.
	maxBatch = 1024
	// probeEvery is how often a store that failed is tried again.
	probeEvery = time.Second
	// maxSimulations bounds the memory that explanations take.
	maxSimulations = 2
)

// Config is what a Controller works with.
type Config struct {
	Home     home.Dir
	Store    *store.Store
	Accounts *account.Directory
	Log      *slog.Logger
	// LoadSettings reads the settings as they now stand.
	LoadSettings func() (*site.Settings, error)
}

// Controller serves one cluster.
type Controller struct {
	Config
	startedAt int64
	tasks     chan *task
	stopped   chan struct{}
	published atomic.Pointer[snapshot]
	blobs     *blobCache
	// requeues lets one request at a time revive ended jobs, so that what it has
	// read of them stays true.
	requeues sync.Mutex
	// simulations has a token for each explanation that is playing the queue through.
	simulations chan struct{}

	// The rest belongs to the loop.
	core       *cluster.Cluster
	pending    store.Batch
	receipts   *receipts
	statistics *api.Statistics
	agents     map[string]*agentLink
	watchers   map[job.ID]map[chan struct{}]struct{}
	// tethers has the latest holder of each job and step.
	tethers   map[tether]*holder
	observers []func([]cluster.Event)
	// trouble is why writes are refused, or nil.
	trouble error
}

// snapshot is the committed state, for readers.
type snapshot struct {
	*cluster.View
	sequence int64
	trouble  error
}

// task is work for the loop.
type task struct {
	writes bool
	work   func() error
	err    error
	// done is closed once the work is committed. It is nil if nobody waits.
	done chan struct{}
}

// New loads the cluster from the store.
func New(ctx context.Context, config Config) (*Controller, error) {
	PaceCollector()
	settings, err := config.LoadSettings()
	if err != nil {
		return nil, err
	}
	c := &Controller{
		Config:      config,
		startedAt:   now(),
		statistics:  newStatistics(),
		simulations: make(chan struct{}, maxSimulations),
		tasks:       make(chan *task, maxBatch),
		stopped:     make(chan struct{}),
		blobs:       newBlobCache(config.Store),
		agents:      map[string]*agentLink{},
		tethers:     map[tether]*holder{},
		watchers:    map[job.ID]map[chan struct{}]struct{}{},
	}
	if err := c.load(ctx, settings); err != nil {
		return nil, err
	}
	if err := c.checkSettings(); err != nil {
		return nil, err
	}
	c.awaitTethers()
	return c, nil
}

func now() int64 { return time.Now().Unix() }

// load replaces the core by what the store holds. Every agent must say hello again.
func (c *Controller) load(ctx context.Context, settings *site.Settings) error {
	core, err := c.loadCore(ctx, settings)
	if err != nil {
		return err
	}
	stored, err := c.Store.Receipts(ctx)
	if err != nil {
		return err
	}
	for name, link := range c.agents {
		link.close()
		delete(c.agents, name)
	}
	c.core, c.receipts = core, newReceipts(stored, now())
	c.publish()
	return nil
}

func (c *Controller) publish() {
	c.published.Store(&snapshot{c.core.View(), c.Store.Sequence(), c.trouble})
}

// Settings returns the settings in force.
func (c *Controller) Settings() *site.Settings { return c.published.Load().Settings }

// View returns the committed state.
func (c *Controller) View() *cluster.View { return c.published.Load().View }

// Observe has each batch of events handed to observe once it is committed. Call
// it before Run. The loop waits for observe, which must not block.
func (c *Controller) Observe(observe func([]cluster.Event)) {
	c.observers = append(c.observers, observe)
}

// Save stores records that the core knows nothing of.
func (c *Controller) Save(records ...store.Record) error {
	return c.write(func() error {
		c.pending.Records = append(c.pending.Records, records...)
		return nil
	})
}

// Run is the loop. It returns when ctx ends, or the store can no longer be read.
func (c *Controller) Run(ctx context.Context) error {
	defer close(c.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	var batch []*task
	var wakeAt int64
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			wakeAt = 0
			if err := c.tend(ctx); err != nil {
				return err
			}
		case r := <-c.tasks:
			batch = append(batch, r)
		}
		for len(c.tasks) > 0 && len(batch) < maxBatch {
			batch = append(batch, <-c.tasks)
		}
		err := c.process(ctx, batch)
		for _, r := range batch {
			if r.done != nil {
				close(r.done)
			}
		}
		if err != nil {
			return err
		}
		clear(batch)
		batch = batch[:0]
		if at := c.nextWake(); at != wakeAt {
			wakeAt = at
			timer.Reset(time.Until(time.Unix(at, 0)))
		}
	}
}

func (c *Controller) nextWake() int64 {
	if c.trouble != nil {
		return time.Now().Add(probeEvery).Unix()
	}
	if at := c.core.NextAlarm(); at != 0 {
		return min(at, c.receipts.nextSweep)
	}
	return c.receipts.nextSweep
}

// tend does the housekeeping that no request asks for.
func (c *Controller) tend(ctx context.Context) error {
	if c.trouble != nil {
		if c.Store.Probe() != nil {
			return nil //nolint:nilerr // the trouble stands, and is tried again
		}
		c.Log.Info("the store can be written again")
		c.trouble = nil
		return c.load(ctx, c.Settings()) // so that the outage counts against no node
	}
	if before, due := c.receipts.sweep(now()); due {
		if err := c.Store.ForgetReceipts(before); err != nil {
			c.Log.Warn("old receipts were not deleted", "error", err)
		}
	}
	return nil
}

// process runs a batch through the core, and commits it.
func (c *Controller) process(ctx context.Context, batch []*task) error {
	if c.trouble != nil {
		c.refuseWrites(batch)
		return nil //nolint:nilerr // each request is told of the trouble
	}
	began := time.Now()
	c.core.Advance(began.Unix())
	for _, r := range batch {
		r.err = r.work()
	}
	c.statistics.Requests += uint64(len(batch))
	began = lap(c.statistics.Apply, began)
	c.core.Schedule()
	began = lap(c.statistics.Schedule, began)

	commit := c.pending
	commit.Changes, c.pending = c.core.TakeChanges(), store.Batch{}
	if !commit.Empty() {
		if err := c.Store.Commit(commit); err != nil {
			return c.fail(ctx, batch, err)
		}
		c.blobs.add(commit.Blobs...)
		lap(c.statistics.Commit, began)
		countEvents(c.statistics, commit.Events)
	}
	c.publish()
	c.sendOrders(commit.Orders)
	c.wakeWatchers(commit.Changes)
	if len(commit.Events) > 0 {
		for _, observe := range c.observers {
			observe(commit.Events)
		}
	}
	return nil
}

// fail discards a batch that could not be stored, and with it the core that had
// taken it in.
func (c *Controller) fail(ctx context.Context, batch []*task, cause error) error {
	c.Log.Error("changes are refused until the store can be written", "error", cause)
	c.trouble = refusal.New(refusal.Code_StoreFailed, "the controller cannot save changes, and made none (%v)", cause).
		WithHint("an administrator must free space in %s; running jobs carry on, and Quad resumes by itself", c.Home)
	if err := c.load(ctx, c.Settings()); err != nil {
		for _, r := range batch {
			r.err = c.trouble
		}
		return err
	}
	c.refuseWrites(batch)
	return nil
}

func (c *Controller) refuseWrites(batch []*task) {
	for _, r := range batch {
		if r.writes {
			r.err = c.trouble
		} else {
			r.err = r.work()
		}
	}
}

// write runs work in the loop, and returns once what it changed is on the disk.
func (c *Controller) write(work func() error) error { return c.do(&task{writes: true, work: work}) }

// read runs work that changes nothing stored in the loop, and returns once what
// it saw is on the disk. If that fails, the work is run again.
func (c *Controller) read(work func() error) error { return c.do(&task{work: work}) }

// ErrStopped means that the controller is shutting down, and that a request may
// or may not have been carried out. It is no refusal, so callers ask again.
var ErrStopped = errors.New("the controller is stopping")

func (c *Controller) do(r *task) error {
	r.done = make(chan struct{})
	c.post(r)
	select {
	case <-r.done:
		return r.err
	case <-c.stopped:
		return ErrStopped
	}
}

// post hands a request to the loop, and does not wait for it to be done.
func (c *Controller) post(r *task) {
	select {
	case c.tasks <- r:
	case <-c.stopped:
	}
}
