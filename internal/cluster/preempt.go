package cluster

import (
	"fmt"
	"slices"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
)

// preempt stops a job whose room another needs. It keeps that room until its
// processes are gone, and then waits again if its partition and its owner allow.
func (c *Cluster) preempt(decision sched.Preemption) {
	j := c.jobs[decision.Victim]
	if !active(j) || j.State == job.State_COMPLETING {
		return
	}
	stop := &job.Stop{State: job.State_PREEMPTED, Message: fmt.Sprintf("preempted to make room for job %d", decision.For)}
	if at := slices.IndexFunc(c.layout.Partitions, func(p *node.Partition) bool { return p.Name == j.Allocation.Partition }); at >= 0 {
		p := c.layout.Partitions[at]
		stop.Grace = p.GraceTime
		stop.Requeue = p.PreemptMode == node.Partition_REQUEUE && mayRequeue(j)
	}
	j = edit(j)
	j.Reason = job.Reason_Preempted
	c.stop(j, stop)
}

func mayRequeue(j *job.Job) bool { return j.Spec.Kind == job.Kind_BATCH && j.Spec.Details.GetRequeue() }
