package controller

import (
	"context"
	"fmt"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/hindsight"
	"quad/internal/job"
	"quad/internal/store"
)

// Why explains a job, whether it waits, runs or has ended.
func (c *Controller) Why(ctx context.Context, caller cluster.Caller, request *api.JobRequest) (*api.Explanation, error) {
	view := c.published.Load()
	j, progress, err := c.mostTelling(ctx, view, caller, request.Job)
	if err != nil {
		return nil, err
	}
	shown := &shownJob{}
	shown.set(view.View, j, &api.Parts{Shape: true, Details: true, Launch: true})
	reply := &api.Explanation{Job: &shown.job, Now: now(), Array: progress}
	if j.State == job.State_PENDING {
		if reply.Findings, err = c.lastAttempt(ctx, view, j); err != nil {
			return nil, err
		}
		select {
		case c.simulations <- struct{}{}:
			defer func() { <-c.simulations }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		reply.Waiting = view.Why(j, reply.Now)
		return reply, nil
	}
	if j.State.Active() {
		if err := c.read(func() error { c.core.AddSamples(reply.Job); return nil }); err != nil {
			return nil, err
		}
	}
	reply.Findings = hindsight.Findings(reply.Job, reply.Now)
	reply.NextTime = hindsight.NextTime(j, view.Layout.Partitions, view.Layout.Nodes)
	return reply, nil
}

// mostTelling returns the job that a reference names. Of several tasks it is the
// first that waits, or else that failed, and comes with their progress.
func (c *Controller) mostTelling(ctx context.Context, view *snapshot, caller cluster.Caller, ref *job.Ref) (best *job.Job, _ *job.Progress, _ error) {
	interest := func(j *job.Job) int {
		switch {
		case j.State == job.State_PENDING:
			return 3
		case j.State.Ended() && j.State != job.State_COMPLETED:
			return 2
		case j.State.Active():
			return 1
		}
		return 0
	}
	progress := &job.Progress{}
	for j, err := range c.jobs(ctx, view, caller, &api.ListJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{ref}}, Scope: api.ListJobsRequest_RECENT}) {
		if err != nil {
			return nil, nil, err
		}
		if best == nil || interest(j) > interest(best) {
			best = j
		}
		count := uint32(j.Count())
		if progress.Total += count; j.State.Active() {
			progress.Running++
		} else if j.State.Ended() {
			progress.Ended, progress.ExitStatus = progress.Ended+count, max(progress.ExitStatus, j.ExitStatus())
			progress.Failed += count * min(j.ExitStatus(), 1)
		}
	}
	switch {
	case best == nil:
		return nil, nil, cluster.UnknownJob(ref)
	case progress.Total == 1:
		return best, nil, nil
	}
	return best, progress, nil
}

// lastAttempt says what ended the attempt before j, if there was one.
func (c *Controller) lastAttempt(ctx context.Context, view *snapshot, j *job.Job) (findings []string, _ error) {
	if j.Attempt == 0 {
		return nil, nil
	}
	ref := &job.Ref{Id: j.Family()}
	if j.IsTask() {
		ref.Tasks = job.Index(j.ArrayTask)
	}
	for before, err := range c.Store.History(ctx, store.Query{Sequence: view.sequence, Refs: []*job.Ref{ref}, AllAttempts: true}) {
		if err != nil {
			return nil, err
		}
		if before.Id == j.Id && before.Attempt == j.Attempt-1 {
			findings = []string{fmt.Sprintf("this is attempt %d; last time %s", j.Attempt+1, hindsight.Fate(before, before.EndedAt))}
		}
	}
	return findings, nil
}
