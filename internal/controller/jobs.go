package controller

import (
	"bytes"
	"context"
	"errors"
	"math"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/store"
)

// Submit queues a job, and returns once it is on the disk.
func (c *Controller) Submit(ctx context.Context, caller cluster.Caller, request *api.SubmitRequest) (*api.SubmitReply, error) {
	if err := checkSubmission(request); err != nil {
		return nil, err
	}
	if request.TestOnly {
		return c.rehearse(ctx, caller, request)
	}
	var fresh []*api.Blob
	keep := func(data []byte) (digest []byte) {
		blob := newBlob(data)
		if known := c.blobs.cached(blob.Digest); known != nil {
			return known.Digest
		}
		fresh = append(fresh, blob)
		return blob.Digest
	}
	request.Spec.Launch.Script, request.Spec.Launch.Environment = keep(request.Script), keep(request.Environment)

	return withPast(ctx, c, cluster.Past{}, func(past cluster.Past) (*api.SubmitReply, error) {
		return once(c, caller, request.Key, func() (*api.SubmitReply, error) {
			reply, err := c.core.Submit(caller, request, past)
			if err == nil {
				c.pending.Blobs = append(c.pending.Blobs, fresh...)
			}
			if err == nil && request.Spec.Kind == job.Kind_TETHERED {
				c.awaitTether(tether{reply.Id, wholeJob})
			}
			return reply, err
		})
	})
}

func checkSubmission(request *api.SubmitRequest) error {
	switch {
	case request.Spec.GetLaunch() == nil:
		return refusal.New(refusal.Code_Invalid, "the request does not say how to launch the job").WithHint("give spec.launch.work_dir")
	case request.Spec.Kind != job.Kind_BATCH:
		if len(request.Script)+len(request.Environment) > 0 {
			return refusal.New(refusal.Code_Invalid, "only a batch job takes a script or an environment")
		}
	case !bytes.HasPrefix(request.Script, []byte("#!")):
		return refusal.New(refusal.Code_Invalid, "the script does not name its interpreter").WithHint("begin it with a line such as #!/bin/bash")
	case len(request.Script) > job.MaxScriptBytes:
		return refusal.New(refusal.Code_TooLarge, "the script has %d bytes, over the limit of %d", len(request.Script), job.MaxScriptBytes).
			WithHint("keep data in files of its own")
	case len(request.Environment) > job.MaxEnvironmentBytes:
		return refusal.New(refusal.Code_TooLarge, "the environment has %d bytes, over the limit of %d", len(request.Environment), job.MaxEnvironmentBytes).
			WithHint("unset the large variables, or use --export")
	}
	return nil
}

// rehearse answers when and where a job would start, and submits nothing.
func (c *Controller) rehearse(ctx context.Context, caller cluster.Caller, request *api.SubmitRequest) (*api.SubmitReply, error) {
	return withPast(ctx, c, cluster.Past{}, func(past cluster.Past) (*api.SubmitReply, error) {
		var j *job.Job
		reply := &api.SubmitReply{}
		if err := c.read(func() (err error) {
			j, reply.Warnings, err = c.core.Consider(caller, request, past)
			return err
		}); err != nil {
			return nil, err
		}
		view := c.published.Load()
		j.Id, j.WaitingTasks = max(view.Counters.Job, view.Settings.Jobs.FirstID, 1), nil
		estimate := view.Forecast(now(), j)[j.Id]
		reply.Id, reply.Cluster = j.Id, view.Settings.Cluster
		reply.ExpectedStart, reply.ExpectedAllocation = estimate.At, estimate.Allocation
		return reply, nil
	})
}

// withPast makes a request of the core, looking up in the store whichever ended
// jobs the core turns out to need.
func withPast[A any](ctx context.Context, c *Controller, past cluster.Past, ask func(cluster.Past) (*A, error)) (*A, error) {
	for {
		reply, err := ask(past)
		need, needed := errors.AsType[*cluster.NeedPastError](err)
		if !needed {
			return reply, err
		}
		if err := c.recall(ctx, &past, need.IDs); err != nil {
			return nil, err
		}
	}
}

func (c *Controller) recall(ctx context.Context, past *cluster.Past, ids []job.ID) (err error) {
	if past.Tallies == nil {
		past.Tallies = map[job.ID]*job.Tally{}
	}
	for _, id := range ids {
		if _, known := past.Tallies[id]; !known {
			if past.Tallies[id], err = c.Store.Tally(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// ControlJobs does one thing to every selected job that the caller may change.
func (c *Controller) ControlJobs(ctx context.Context, caller cluster.Caller, request *api.ControlJobsRequest) (*api.ControlJobsReply, error) {
	if request.Filter.SizeVT() == 0 {
		return nil, refusal.New(refusal.Code_Invalid, "the request selects no jobs").WithHint("name some, or give a filter")
	}
	selector, err := c.selector(caller, request.Filter, nil)
	if err != nil {
		return nil, err
	}
	var past cluster.Past
	if request.Action == api.ControlJobsRequest_REQUEUE || request.Action == api.ControlJobsRequest_REQUEUE_HOLD {
		c.requeues.Lock()
		defer c.requeues.Unlock()
		if past, err = c.endedJobs(ctx, selector); err != nil {
			return nil, err
		}
	}
	return withPast(ctx, c, past, func(past cluster.Past) (*api.ControlJobsReply, error) {
		return once(c, caller, request.Key, func() (*api.ControlJobsReply, error) {
			return c.core.Control(caller, request, selector, past)
		})
	})
}

// endedJobs returns what the core needs to requeue the ended jobs that a selector names.
func (c *Controller) endedJobs(ctx context.Context, selector *cluster.Selector) (past cluster.Past, _ error) {
	refs := selector.Refs()
	if len(refs) == 0 {
		return past, nil
	}
	for j, err := range c.Store.History(ctx, store.Query{Sequence: math.MaxInt64, Refs: refs}) {
		if err != nil {
			return past, err
		}
		if selector.Match(j) != nil {
			past.Jobs = append(past.Jobs, j)
		}
	}
	return past, nil
}

// GetScript returns a job's script to its owner or an administrator.
func (c *Controller) GetScript(ctx context.Context, caller cluster.Caller, request *api.JobRequest) (*api.Script, error) {
	list := &api.ListJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{request.Job}}, Scope: api.ListJobsRequest_RECENT}
	for j, err := range c.jobs(ctx, c.published.Load(), caller, list) {
		if err != nil {
			return nil, err
		}
		if j.Spec.Uid != caller.UID && !caller.Admin {
			return nil, cluster.NotYours(j)
		}
		blob, err := c.blobs.get(ctx, j.Spec.Launch.Script)
		return &api.Script{Text: blob.GetData()}, err
	}
	return nil, cluster.UnknownJob(request.Job)
}
