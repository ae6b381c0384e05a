package cluster

import (
	"cmp"
	"fmt"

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
		if j.Reason != job.Reason_DependencyNeverSatisfied {
			c.note(Event{Kind: JobDoomed, Job: j})
		}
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
	} else {
		c.writeOffSilentNodes(edit(j))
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
	for share := range allocation.Shares {
		c.launch(j, share)
	}
	c.note(Event{Kind: JobStarted, Job: j})
	if j.Spec.Array.GetThrottle() > 0 {
		if j.Id != waiting.Id {
			c.settle(edit(c.jobs[waiting.Id]))
		}
		c.offerNext(j.ArrayId)
	}
	c.announce(j)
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
		Requeue: mayRequeue(j) && j.NodeFailures < maxAutomaticRequeues,
	}
}

// finish moves an attempt to the history, and queues the next if one is due.
// The caller owns j.
func (c *Cluster) finish(j *job.Job) {
	c.endSuspension(j)
	j.State, j.Reason = j.Outcome()
	j.EndedAt = c.now
	if at := j.Result.GetEndedAt(); at >= j.StartedAt+j.SuspendedFor && at < c.now && at != 0 {
		j.EndedAt = at // it ended while the controller or the agent was away
	}
	j.Superseded, j.ClosedShares = j.Stop.GetRequeue(), nil
	delete(c.samples, j.Id)
	c.note(Event{Kind: JobEnded, Job: j})
	c.outbox.History = append(c.outbox.History, j)
	if j.Allocation != nil && j.EndedAt < c.now {
		c.scheduler().ReleaseAsOf(j.Id, j.EndedAt)
		c.usageIsDue = c.usageIsDue || j.EndedAt < c.usageStoredAt // what is stored has too much
	}
	if j.Superseded {
		c.settle(c.nextAttempt(j, cmp.Or(j.Stop.Hold, j.Hold)))
	} else if c.jobs[j.Id] != nil { // tasks just detached were never put
		c.drop(j.Id)
	}
	if j.Allocation != nil {
		c.sched.Learn(j)
	}
	if j.Superseded {
		c.later(func() { c.offerNext(j.ArrayId) })
		return
	}
	if a := c.arrays[j.ArrayId]; a != nil {
		a.ended.Add(j)
		c.later(func() { c.offerNext(j.ArrayId) })
	}
	c.announce(j)
}

func (c *Cluster) nextAttempt(j *job.Job, hold job.Hold) *job.Job {
	next := &job.Job{
		Id: j.Id, Attempt: j.Attempt + 1, Spec: j.Spec, Hold: hold, NodeFailures: j.NodeFailures,
		ArrayId: j.ArrayId, ArrayTask: j.ArrayTask, SubmittedAt: c.now,
	}
	if j.State == job.State_NODE_FAIL {
		next.NodeFailures++
	}
	return next
}
