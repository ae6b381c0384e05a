package cluster

import (
	"cmp"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/step"
	"quad/internal/timespec"
)

// MaxSteps is the most steps that one attempt of a job may have.
const MaxSteps = 40_000

// Job returns the record with that very ID, if it is in the queue.
func (c *Cluster) Job(id job.ID) *job.Job { return c.jobs[id] }

// Step returns a step that has not ended, or nil.
func (c *Cluster) Step(id job.ID, number uint32) *job.Step {
	if at, found := c.findStep(id, number); found {
		return c.steps[id][at]
	}
	return nil
}

// Steps returns the steps of a job that have not ended. The caller must not keep the slice.
func (c *Cluster) Steps(id job.ID) []*job.Step { return c.steps[id] }

func (c *Cluster) findStep(id job.ID, number uint32) (int, bool) {
	return slices.BinarySearchFunc(c.steps[id], number, func(s *job.Step, n uint32) int { return cmp.Compare(s.Number(), n) })
}

func (c *Cluster) liveStep(j *job.Job, number uint32) (*job.Step, error) {
	switch s := c.Step(j.Id, number); {
	case s != nil:
		return s, nil
	case number < j.StepCount:
		return nil, refusal.New(refusal.Code_JobEnded, "Job/step already completing or completed: step %s.%d has ended", j.Label(), number)
	}
	return nil, refusal.New(refusal.Code_UnknownStep, "Invalid job id specified: job %s has no step %d", j.Label(), number).WithHint("see squeue --steps")
}

// StartStep gives a new step its part of a job. The refusal Busy means that it
// may succeed once something about the job has changed.
func (c *Cluster) StartStep(caller Caller, request *api.RunStepRequest) (*job.Step, error) {
	j := c.jobs[request.Job]
	if err := c.checkStep(caller, j, request); err != nil {
		return nil, err
	}
	s := &job.Step{
		Run: &job.Run{Job: j.Id, Attempt: j.Attempt, Step: new(j.StepCount)}, Name: request.Name, State: job.State_RUNNING,
		TimeLimit: min(request.TimeLimit, timespec.Unlimited), StartedAt: c.now, SubmitLine: request.SubmitLine, SubmitHost: request.SubmitHost,
	}
	var err error
	gpuType := func(node string, index uint32) string {
		if gpus := c.machines[node].Hardware.Gpus; int(index) < len(gpus) {
			return gpus[index].Type
		}
		return ""
	}
	if s.Shape, s.Shares, err = step.Place(j, c.steps[j.Id], request.Shape, gpuType); err != nil {
		return nil, err
	}
	j = edit(j)
	if j.StepCount++; request.Main {
		j.MainStep = s.Run.Step
	}
	c.put(j)
	c.steps[j.Id] = append(c.steps[j.Id], s)
	c.outbox.Steps = append(c.outbox.Steps, s)
	for _, share := range s.Shares {
		orders := c.outbox.orders(share.Node)
		orders.Steps = append(orders.Steps, s)
	}
	return s, nil
}

func (c *Cluster) checkStep(caller Caller, j *job.Job, request *api.RunStepRequest) error {
	switch {
	case j == nil:
		return c.whyAbsent(&job.Ref{Id: request.Job})
	case j.Spec.Uid != caller.UID:
		return NotYours(j)
	case j.State == job.State_COMPLETING:
		return refusal.New(refusal.Code_JobEnded, "Job/step already completing or completed: job %s is ending", j.Label())
	case j.State == job.State_PENDING:
		return refusal.New(refusal.Code_WrongState, "Job is pending execution: job %s has no nodes yet", j.Label())
	case j.State == job.State_SUSPENDED:
		return refusal.New(refusal.Code_Busy, "job %s is suspended", j.Label())
	case j.StepCount >= MaxSteps:
		return refusal.New(refusal.Code_TooLarge, "Step limit reached for this job: it has had %d", MaxSteps).WithHint("give each step more of the work, or use an array")
	case max(len(request.Name), len(request.SubmitLine), len(request.SubmitHost)) > job.MaxTextBytes || request.Shape.SizeVT() > job.MaxSpecBytes:
		return refusal.New(refusal.Code_TooLarge, "a step's name and command line may have at most %d bytes each", job.MaxTextBytes)
	case request.TimeLimit < 0 || hasZero(request.Name) || (request.Main && (j.Spec.Kind == job.Kind_BATCH || j.MainStep != nil)):
		return refusal.New(refusal.Code_Invalid, "the request for a step is malformed")
	}
	return nil
}

// repeatSteps tells a node again of a job's steps that are open there.
func (c *Cluster) repeatSteps(j *job.Job, node string) {
	for _, s := range c.steps[j.Id] {
		if openShare(s, node) < 0 {
			continue
		}
		orders := c.outbox.orders(node)
		if orders.Steps = append(orders.Steps, s); s.Stop != nil {
			orders.Controls = append(orders.Controls, &api.Control{Run: s.Run, Stop: s.Stop})
		}
	}
}

func openShare(s *job.Step, node string) int {
	return slices.IndexFunc(s.Shares, func(share *job.StepShare) bool { return share.Node == node && !share.Closed })
}

func (c *Cluster) cancelStep(caller Caller, number uint32) action {
	return func(j *job.Job) (func(*job.Job), error) {
		s, err := c.liveStep(j, number)
		return func(*job.Job) { c.stopStep(s, cancellation(caller)) }, err
	}
}

// Abandon stops a step, or with no step in the run a job, because the command
// that held it has gone away. A job with a main step is left to that step.
func (c *Cluster) Abandon(id job.ID, number *uint32) {
	stop := &job.Stop{State: job.State_CANCELLED, Message: "the command that started it has gone"}
	switch j := c.jobs[id]; {
	case j == nil || j.State == job.State_COMPLETING:
	case number != nil:
		if s := c.Step(id, *number); s != nil {
			c.stopStep(s, stop)
		}
	case j.MainStep == nil:
		j = edit(j)
		j.Reason = job.Reason_None
		c.stop(j, stop)
		c.followUp()
	}
}

func (c *Cluster) stopStep(old *job.Step, stop *job.Stop) {
	if old.Stop != nil {
		return
	}
	s := *old
	s.Stop = stop
	c.putStep(&s)
	for _, share := range s.Shares {
		if !share.Closed {
			orders := c.outbox.orders(share.Node)
			orders.Controls = append(orders.Controls, &api.Control{Run: s.Run, Stop: stop})
		}
	}
}

// putStep replaces the record of a live step.
func (c *Cluster) putStep(s *job.Step) {
	id := s.Run.Job
	at, _ := c.findStep(id, s.Number())
	if c.steps[id][at] = s; s.State.Ended() {
		c.steps[id] = slices.Delete(c.steps[id], at, at+1)
	}
	if len(c.steps[id]) == 0 {
		delete(c.steps, id)
	}
	// The nodes of a wide step report together, and only the last record need be written.
	if n := len(c.outbox.Steps); n > 0 && c.outbox.Steps[n-1].Run == s.Run {
		c.outbox.Steps[n-1] = s
	} else {
		c.outbox.Steps = append(c.outbox.Steps, s)
	}
}

// reportStep takes a node's word of how its tasks of a step ended. The caller owns j.
func (c *Cluster) reportStep(j *job.Job, number uint32, node string, result *job.Result) {
	s := c.Step(j.Id, number)
	if s == nil {
		return
	}
	if s = c.closeStepShare(j, s, node, result); !s.State.Ended() {
		return
	}
	if j.MainStep == nil || *j.MainStep != number || j.State == job.State_COMPLETING {
		c.put(j)
		return
	}
	ended := *s.Result
	ended.Usage = nil // it is among the step results
	if j.Result = &ended; s.State == job.State_CANCELLED {
		j.Stop = s.Stop
	} else if s.State == job.State_NODE_FAIL {
		j.Stop = nodeFailure(j, "%s", ended.Message)
	}
	c.wrapUp(j)
}

// closeStepShare notes that a step has no task left on a node, and returns its
// new record. The caller owns j, and must put it if the step has ended.
func (c *Cluster) closeStepShare(j *job.Job, old *job.Step, node string, result *job.Result) *job.Step {
	at := openShare(old, node)
	if at < 0 {
		return old
	}
	s, share := *old, *old.Shares[at]
	s.Shares, share.Closed = slices.Clone(old.Shares), true
	s.Shares[at], s.Result = &share, old.Result.Worse(result)
	delete(c.samples[j.Id], sampleKey{int64(s.Number()), node})
	if !slices.ContainsFunc(s.Shares, func(share *job.StepShare) bool { return !share.Closed }) {
		s.EndedAt = c.now
		if s.State, _ = s.Result.Outcome(); s.Result.Cause == job.Result_LOST {
			s.State = job.State_NODE_FAIL
		}
		forJob := &job.Result{ExitCode: s.Result.ExitCode, Signal: s.Result.Signal, Usage: s.Result.Usage}
		if s.Result.Cause == job.Result_MEMORY_LIMIT {
			forJob.Cause, forJob.Message = s.Result.Cause, s.Result.Message
		}
		j.StepResults = j.StepResults.Worse(forJob)
	}
	c.putStep(&s)
	return &s
}

type sampleKey struct {
	// step is -1 for the script.
	step int64
	node string
}

func stepKey(number *uint32) int64 {
	if number == nil {
		return -1
	}
	return int64(*number)
}

func (c *Cluster) takeSample(node string, sample *api.Sample) {
	id, number := sample.Run.Job, sample.Run.Step
	if number != nil && c.Step(id, *number) == nil {
		return
	}
	if c.samples[id] == nil {
		c.samples[id] = map[sampleKey]*job.Usage{}
	}
	c.samples[id][sampleKey{stepKey(number), node}] = sample.Usage
}

// AddSamples fills in what the script and the running steps have used so far, on
// the caller's own copies of a job and its steps.
func (c *Cluster) AddSamples(j *job.Job) {
	samples := c.samples[j.Id]
	j.Sample = samples[sampleKey{stepKey(nil), j.Allocation.Head()}]
	for _, s := range j.Steps {
		if s.State.Ended() {
			continue
		}
		s.Sample = s.Result.GetUsage()
		for _, share := range s.Shares {
			s.Sample = s.Sample.Plus(samples[sampleKey{int64(s.Number()), share.Node}])
		}
	}
}
