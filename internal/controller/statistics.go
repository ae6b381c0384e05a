package controller

import (
	"context"
	"runtime"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
)

func newStatistics() *api.Statistics {
	return &api.Statistics{Since: now(), Apply: &api.Timing{}, Schedule: &api.Timing{}, Commit: &api.Timing{}}
}

// lap adds the time since began to a timing, and returns the present.
func lap(t *api.Timing, began time.Time) time.Time {
	took := time.Since(began)
	t.Count++
	t.LastMicros = uint64(took.Microseconds())
	t.MaxMicros, t.TotalMicros = max(t.MaxMicros, t.LastMicros), t.TotalMicros+t.LastMicros
	return began.Add(took)
}

func countEvents(s *api.Statistics, events []cluster.Event) {
	for _, e := range events {
		var counter *uint64
		switch {
		case e.Kind == cluster.JobSubmitted:
			counter = &s.JobsSubmitted
		case e.Kind == cluster.JobStarted:
			counter = &s.JobsStarted
		case e.Kind != cluster.JobEnded || e.Job.State == job.State_REQUEUED:
			continue
		case e.Job.State == job.State_COMPLETED:
			counter = &s.JobsCompleted
		case e.Job.State == job.State_CANCELLED:
			counter = &s.JobsCancelled
		case e.Job.State == job.State_PREEMPTED:
			counter = &s.JobsPreempted
		default:
			counter = &s.JobsFailed
		}
		*counter += uint64(e.Job.Count())
	}
}

// GetStatistics says how the controller has fared.
func (c *Controller) GetStatistics(context.Context, cluster.Caller, *api.GetStatisticsRequest) (*api.Statistics, error) {
	var reply *api.Statistics
	if err := c.read(func() error {
		reply = c.statistics.CloneVT()
		reply.Agents, reply.Backlog = uint32(len(c.agents)), uint32(len(c.tasks))
		return nil
	}); err != nil {
		return nil, err
	}
	view := c.View()
	reply.Now, reply.JobsWaiting, reply.JobsRunning, reply.Goroutines = now(), view.Waiting, view.Active, uint32(runtime.NumGoroutine())
	return reply, nil
}

// ResetStatistics starts the statistics afresh.
func (c *Controller) ResetStatistics(_ context.Context, caller cluster.Caller, _ *api.GetStatisticsRequest) (*api.Done, error) {
	if err := cluster.CheckOperator(caller, c.View().Layout.Tree); err != nil {
		return nil, err
	}
	return &api.Done{}, c.read(func() error { c.statistics = newStatistics(); return nil })
}
