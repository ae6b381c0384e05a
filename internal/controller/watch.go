package controller

import (
	"context"
	"slices"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/refusal"
)

// progressEvery is how often, at most, an array's progress is sent.
const progressEvery = 20 * time.Millisecond

// WatchJob sends the progress of a job or array until all of it has ended.
func (c *Controller) WatchJob(ctx context.Context, _ cluster.Caller, request *api.JobRequest, send func(*job.Progress) error) error {
	ref := request.Job
	if ref == nil || (ref.Tasks != nil && !ref.Tasks.Valid()) {
		return refusal.New(refusal.Code_Invalid, "the request names no job")
	}
	changed := make(chan struct{}, 1)
	defer c.post(&task{work: func() error { c.unwatch(ref.Id, changed); return nil }})
	for last := (*job.Progress)(nil); ; {
		p, err := c.progress(ctx, ref, changed)
		if err != nil {
			return err
		}
		if !p.EqualVT(last) {
			if err := send(p); err != nil || p.Done() {
				return err
			}
		}
		if last = p; p.Total > 1 {
			time.Sleep(progressEvery)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// progress returns how a job stands, and has changed signalled when that may change.
func (c *Controller) progress(ctx context.Context, ref *job.Ref, changed chan struct{}) (*job.Progress, error) {
	for {
		var p *job.Progress
		var live bool
		if err := c.read(func() error {
			p, live = c.core.Progress(ref)
			c.watch(ref.Id, changed)
			return nil
		}); err != nil {
			return nil, err
		}
		if !live {
			tally, err := c.Store.Tally(ctx, ref.Id)
			if err != nil {
				return nil, err
			}
			if len(changed) > 0 && tally == nil {
				<-changed // it was requeued meanwhile
				continue
			}
			if tally != nil {
				p = tally.Progress(ref.Tasks)
			}
		}
		if p.GetTotal() == 0 {
			return nil, cluster.UnknownJob(ref)
		}
		return p, nil
	}
}

// watch has changed signalled after each commit that touches a job or array.
func (c *Controller) watch(id job.ID, changed chan struct{}) {
	if c.watchers[id] == nil {
		c.watchers[id] = map[chan struct{}]struct{}{}
	}
	c.watchers[id][changed] = struct{}{}
}

func (c *Controller) unwatch(id job.ID, changed chan struct{}) {
	if delete(c.watchers[id], changed); len(c.watchers[id]) == 0 {
		delete(c.watchers, id)
	}
}

func (c *Controller) wakeWatchers(changes *cluster.Changes) {
	if len(c.watchers) == 0 {
		return
	}
	for _, step := range changes.Steps {
		for changed := range c.watchers[step.Run.Job] {
			signal(changed)
		}
	}
	for _, j := range slices.Concat(changes.Queued, changes.History) {
		for _, id := range [...]job.ID{j.Id, j.ArrayId} {
			for changed := range c.watchers[id] {
				signal(changed)
			}
		}
	}
}

// signal leaves a token in a channel of capacity one, unless one is there.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
