package controller

import (
	"context"
	"math"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/store"
)

// FollowJob sends its owner a job whenever its state or reason changes, until it has ended.
func (c *Controller) FollowJob(ctx context.Context, caller cluster.Caller, request *api.FollowJobRequest, send func(*job.Job) error) error {
	changed := make(chan struct{}, 1)
	defer c.post(&task{work: func() error { c.unwatch(request.Job, changed); return nil }})
	for last := (*job.Job)(nil); ; {
		j, err := c.findJob(ctx, caller, request.Job, changed)
		if err != nil {
			return err
		}
		if last == nil && request.Tether && j.Spec.Kind == job.Kind_TETHERED {
			defer c.tie(ctx, tether{job: j.Id, step: wholeJob})()
		}
		if last == nil || j.State != last.State || j.Reason != last.Reason || j.TimeLimit() != last.TimeLimit() {
			if err := send(j); err != nil || j.State.Ended() {
				return err
			}
		}
		last = j
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
}

func await(ctx context.Context, changed chan struct{}) error {
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var everyPart = &api.Parts{Shape: true, Launch: true, Details: true}

// findJob returns the last attempt of the caller's job, as it is shown, and has
// changed signalled when that may change.
func (c *Controller) findJob(ctx context.Context, caller cluster.Caller, id job.ID, changed chan struct{}) (*job.Job, error) {
	var j *job.Job
	if err := c.read(func() error {
		j = c.core.Job(id)
		c.watch(id, changed)
		return nil
	}); err != nil {
		return nil, err
	}
	if j == nil && id <= math.MaxInt64 {
		for ended, err := range c.Store.History(ctx, store.Query{Sequence: math.MaxInt64, Refs: []*job.Ref{{Id: id}}}) {
			if err != nil {
				return nil, err
			} else if ended.Id == id {
				j = ended
			}
		}
	}
	if j == nil {
		return nil, cluster.UnknownJob(&job.Ref{Id: id})
	}
	if j.Spec.Uid != caller.UID {
		return nil, cluster.NotYours(j)
	}
	return c.whole(j), nil
}

func (c *Controller) whole(j *job.Job) *job.Job {
	shown := &shownJob{}
	shown.set(c.View(), j, everyPart)
	return &shown.job
}

// RunStep makes a step once its job has room, and follows it to its end.
func (c *Controller) RunStep(ctx context.Context, caller cluster.Caller, request *api.RunStepRequest, send func(*api.StepNews) error) error {
	changed := make(chan struct{}, 1)
	defer c.post(&task{work: func() error { c.unwatch(request.Job, changed); return nil }})
	news, err := c.obtainStep(ctx, caller, request, changed, send)
	if err != nil {
		return err
	}
	run := news.Step.Run
	defer c.tie(ctx, tether{run.Job, int64(run.GetStep())})()
	for news.Cluster = c.Settings().Cluster; ; {
		last := news.Step
		if err := send(news); err != nil || last.State.Ended() {
			return err
		}
		for news = (&api.StepNews{Step: last}); !news.Step.State.Ended() && news.Step.Stop.EqualVT(last.Stop); {
			if err := await(ctx, changed); err != nil {
				return err
			}
			if news.Step, err = c.findStep(ctx, run); err != nil {
				return err
			}
		}
	}
}

// obtainStep returns the step that a request makes or resumes, with its job.
func (c *Controller) obtainStep(ctx context.Context, caller cluster.Caller, request *api.RunStepRequest, changed chan struct{}, send func(*api.StepNews) error) (*api.StepNews, error) {
	number := request.Resume
	for told := false; number == nil; told = true {
		var news *api.StepNews
		run, err := once(c, caller, request.Key, func() (*job.Run, error) {
			c.watch(request.Job, changed)
			step, err := c.core.StartStep(caller, request)
			news = &api.StepNews{Step: step, Job: c.core.Job(request.Job)}
			return step.GetRun(), err
		})
		switch {
		case err == nil && news != nil:
			news.Job = c.whole(news.Job)
			return news, nil
		case err == nil: // the request was a repeat
			number = run.Step
			continue
		case !refusal.Is(err, refusal.Code_Busy):
			return nil, err
		case !told:
			if err := send(&api.StepNews{Waiting: err.Error()}); err != nil {
				return nil, err
			}
		}
		if err := await(ctx, changed); err != nil {
			return nil, err
		}
	}
	j, err := c.findJob(ctx, caller, request.Job, changed)
	if err != nil {
		return nil, err
	}
	step, err := c.findStep(ctx, &job.Run{Job: j.Id, Attempt: j.Attempt, Step: number})
	return &api.StepNews{Step: step, Job: j}, err
}

func (c *Controller) findStep(ctx context.Context, run *job.Run) (step *job.Step, _ error) {
	if err := c.read(func() error { step = c.core.Step(run.Job, run.GetStep()); return nil }); err != nil || step.GetRun().EqualVT(run) {
		return step, err
	}
	steps, err := c.Store.Steps(ctx, run, 1)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		return nil, refusal.New(refusal.Code_UnknownStep, "job %d has no step %d", run.Job, run.GetStep())
	}
	return steps[0], nil
}

// addSteps fills in the steps on the caller's own copy of a job. With samples it
// also asks the loop what the running ones have used so far.
func (c *Controller) addSteps(ctx context.Context, j *job.Job, samples bool) (err error) {
	if j.StepCount > 0 {
		if j.Steps, err = c.Store.Steps(ctx, j.Run(), j.StepCount); err != nil {
			return err
		}
	}
	if !samples || !j.State.Active() {
		return nil
	}
	return c.read(func() error { c.core.AddSamples(j); return nil })
}
