package cluster

import (
	"cmp"
	"fmt"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/timespec"
)

// maxAutomaticRequeues keeps a job that brings nodes down from doing so for ever.
const maxAutomaticRequeues = 5

func (c *Cluster) newJobID() job.ID {
	id := max(c.counters.Job, c.settings.Jobs.FirstID, 1)
	c.counters.Job = id + 1
	return id
}

// settle works out what a waiting job waits for, and puts it. A job that can
// never run, and has asked to be dropped then, ends instead.
func (c *Cluster) settle(j *job.Job) {
	doomed := neverSatisfied(j.Dependencies)
	if doomed && j.Spec.Details.KillOnInvalidDependency {
		j.Reason = job.Reason_DependencyNeverSatisfied
		c.stop(j, &job.Stop{State: job.State_CANCELLED, Message: "its dependency can never be met: " + j.Dependencies.Text()})
		return
	}
	if last := lastStart(j); last != 0 && c.now > last {
		j.Reason = job.Reason_DeadLine
		c.stop(j, &job.Stop{State: job.State_DEADLINE, Message: "it could no longer end by its deadline"})
		return
	}
	switch {
	case j.Hold == job.Hold_HELD_BY_ADMIN:
		j.Reason = job.Reason_JobHeldAdmin
	case j.Hold == job.Hold_HELD_BY_USER:
		j.Reason = job.Reason_JobHeldUser
	case doomed:
		j.Reason = job.Reason_DependencyNeverSatisfied
	case j.Dependencies != nil:
		j.Reason = job.Reason_Dependency
	case j.BeginAt > c.now:
		j.Reason = job.Reason_BeginTime
	case c.throttled(j):
		j.Reason = job.Reason_JobArrayTaskLimit
	default:
		j.Reason = job.Reason_None
	}
	switch j.Reason {
	case job.Reason_None, job.Reason_JobArrayTaskLimit:
		j.EligibleAt = min(cmp.Or(j.EligibleAt, c.now), c.now)
	case job.Reason_BeginTime:
		j.EligibleAt = j.BeginAt
	default:
		j.EligibleAt = 0
	}
	c.put(j)
	if j.Spec.Array.GetThrottle() > 0 && !eligible(j) {
		c.later(func() { c.offerNext(j.ArrayId) })
	}
}

// lastStart is the last instant at which j can start and still meet its
// deadline, or zero if it has none.
func lastStart(j *job.Job) int64 {
	deadline := j.Spec.Details.Deadline
	need := cmp.Or(j.Spec.Shape.TimeMin, j.Spec.TimeLimit)
	if deadline == 0 || need == timespec.Unlimited {
		return deadline
	}
	return max(deadline-need, 1)
}

// wake attends to a job whose alarm has rung.
func (c *Cluster) wake(j *job.Job) {
	if j.State == job.State_PENDING {
		c.settle(edit(j))
	} else if !c.responding(j.Allocation.Head()) {
		c.finish(edit(j))
	}
}

// start runs a waiting job, or the first of an array's waiting tasks.
func (c *Cluster) start(waiting *job.Job, allocation *job.Allocation) {
	var j *job.Job
	if waiting.WaitingTasks != nil {
		j = c.detach(waiting, job.Index(waiting.WaitingTasks.First()))
	} else {
		j = edit(waiting)
	}
	if deadline := j.Spec.Details.Deadline; deadline != 0 {
		allocation.TimeLimit = min(allocation.TimeLimit, max(deadline-c.now, 1))
	}
	j.State, j.StartedAt, j.Allocation = job.State_RUNNING, c.now, allocation
	c.put(j)
	c.launch(j)
	if j.Spec.Array.GetThrottle() > 0 {
		if j.Id != waiting.Id {
			c.settle(edit(c.jobs[waiting.Id]))
		}
		c.offerNext(j.ArrayId)
	}
	c.announce(j)
}

func (c *Cluster) launch(j *job.Job) {
	orders := c.outbox.orders(j.Allocation.Head())
	orders.Launches = append(orders.Launches, j)
}

// steer tells a job's node what state its run should be in.
func (c *Cluster) steer(j *job.Job) {
	orders := c.outbox.orders(j.Allocation.Head())
	orders.Controls = append(orders.Controls, &api.Control{
		Run: j.Run(), TimeLimit: j.TimeLimit(), Suspended: j.State == job.State_SUSPENDED, Stop: j.Stop,
	})
}

// stop ends a waiting job now, and a running one once its node reports that its
// processes are gone. The caller owns j.
func (c *Cluster) stop(j *job.Job, stop *job.Stop) {
	j.Stop = stop
	if j.State == job.State_PENDING {
		c.finish(j)
		return
	}
	c.endSuspension(j)
	j.State = job.State_COMPLETING
	c.put(j)
	if head := c.machines[j.Allocation.Head()]; head == nil || (c.lost(head) && !stop.Requeue) {
		c.finish(edit(j)) // should the node return, it is told to end the run
	} else {
		c.steer(j)
	}
}

func (c *Cluster) endSuspension(j *job.Job) {
	if j.SuspendedAt != 0 {
		j.SuspendedFor += c.now - j.SuspendedAt
		j.SuspendedAt = 0
	}
}

// nodeFailure is the decision to end a job because one of its nodes failed.
func nodeFailure(j *job.Job, format string, args ...any) *job.Stop {
	return &job.Stop{
		State:   job.State_NODE_FAIL,
		Message: fmt.Sprintf(format, args...),
		Requeue: j.Spec.Details.GetRequeue() && j.Attempt < maxAutomaticRequeues,
	}
}

// report takes a node's word of how a run ended.
func (c *Cluster) report(j *job.Job, result *job.Result) {
	j = edit(j)
	j.Result = result
	switch {
	case result.Cause == job.Result_LOST && j.Stop == nil:
		j.Stop = nodeFailure(j, "%s", result.Message)
	case result.Cause != job.Result_LOST && result.Cause != job.Result_STOPPED &&
		j.Stop.GetState() == job.State_NODE_FAIL && len(j.Allocation.Shares) == 1:
		j.Stop = nil // the node was only out of touch, and the job ran to its own end
	}
	c.finish(j)
}

// finish moves an attempt to the history, and queues the next if one is due.
// The caller owns j.
func (c *Cluster) finish(j *job.Job) {
	c.endSuspension(j)
	j.State, j.Reason = outcome(j)
	j.EndedAt = c.now
	if at := j.Result.GetEndedAt(); at >= j.StartedAt+j.SuspendedFor && at < c.now && at != 0 {
		j.EndedAt = at // it ended while the controller or the agent was away
	}
	j.Superseded = j.Stop.GetRequeue()
	c.outbox.History = append(c.outbox.History, j)
	if j.Superseded {
		c.settle(c.nextAttempt(j, cmp.Or(j.Stop.Hold, j.Hold)))
		c.later(func() { c.offerNext(j.ArrayId) })
		return
	}
	if c.jobs[j.Id] != nil { // tasks just detached were never put
		c.drop(j.Id)
	}
	if a := c.arrays[j.ArrayId]; a != nil {
		a.ended.Add(j)
		c.later(func() { c.offerNext(j.ArrayId) })
	}
	c.announce(j)
}

// outcome is the state and reason that an attempt ends with.
func outcome(j *job.Job) (job.State, job.Reason) {
	switch stop := j.Stop; {
	case stop.GetState() == job.State_NODE_FAIL:
		return stop.State, job.Reason_NodeDown
	case stop != nil && stop.Uid == nil:
		return stop.State, j.Reason
	case stop != nil:
		return stop.State, job.Reason_None
	}
	switch result := j.Result; {
	case result.Cause == job.Result_TIME_LIMIT:
		return job.State_TIMEOUT, job.Reason_TimeLimit
	case result.Cause == job.Result_MEMORY_LIMIT:
		return job.State_OUT_OF_MEMORY, job.Reason_OutOfMemory
	case result.Cause == job.Result_LAUNCH_FAILED:
		return job.State_FAILED, job.Reason_JobLaunchFailure
	case result.Cause == job.Result_STOPPED:
		return job.State_CANCELLED, job.Reason_None
	case result.Signal != 0:
		return job.State_FAILED, job.Reason_RaisedSignal
	case result.ExitCode != 0:
		return job.State_FAILED, job.Reason_NonZeroExitCode
	}
	return job.State_COMPLETED, job.Reason_None
}

func (c *Cluster) nextAttempt(j *job.Job, hold job.Hold) *job.Job {
	return &job.Job{
		Id: j.Id, Attempt: j.Attempt + 1, Spec: j.Spec, Hold: hold,
		ArrayId: j.ArrayId, ArrayTask: j.ArrayTask, SubmittedAt: c.now,
	}
}
