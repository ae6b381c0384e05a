package simtest

import (
	"context"

	"quad/internal/api"
	"quad/internal/job"
)

// Step starts a step of a job as its owner, and returns it or the refusal.
func (c *Cluster) Step(id job.ID, request *api.RunStepRequest) (*job.Step, error) {
	defer c.Settle()
	request.Job = id
	return c.Core.StartStep(Caller(c.Jobs(id)[0].Spec.User), request)
}

// EndOn has a node report how its tasks of a step ended, or its run of a job.
func (c *Cluster) EndOn(node string, run *job.Run, result *job.Result) {
	if m := c.nodes[node]; run.Step == nil {
		m.end(runOf(run), result)
	} else {
		m.ended = append(m.ended, &api.Ended{Run: run, Result: result})
	}
	c.Settle()
}

// Steps returns every step of a job's last attempt, as stored.
func (c *Cluster) Steps(id job.ID) []*job.Step {
	c.t.Helper()
	j := c.Jobs(id)[0]
	steps, err := c.Store.Steps(context.Background(), j.Run(), j.StepCount)
	c.must(err)
	return steps
}
