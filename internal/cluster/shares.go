package cluster

import (
	"slices"

	"quad/internal/api"
	"quad/internal/job"
)

// A job has a run on each of its nodes. Whatever ends one ends them all, and the
// job is COMPLETING, and keeps its resources, until each share is closed: until
// its node says that nothing of the job is left, or can be taken to have nothing.

func shareOn(j *job.Job, node string) int {
	return slices.IndexFunc(j.Allocation.Shares, func(s *job.Share) bool { return s.Node == node })
}

func closed(j *job.Job, share int) bool {
	_, found := slices.BinarySearch(j.ClosedShares, uint32(share))
	return found
}

func runsScript(j *job.Job, share int) bool { return share == 0 && j.Spec.Kind == job.Kind_BATCH }

func (c *Cluster) launch(j *job.Job, share int) {
	if orders := c.outbox.orders(j.Allocation.Shares[share].Node); runsScript(j, share) {
		orders.Launches = append(orders.Launches, j)
	} else {
		orders.Holds = append(orders.Holds, j)
	}
}

// steer tells each of a job's nodes what state its run should be in.
func (c *Cluster) steer(j *job.Job) {
	for share := range j.Allocation.Shares {
		if !closed(j, share) {
			c.steerShare(j, share)
		}
	}
}

// workIsDone stops the runs of a job that ended by itself.
var workIsDone = &job.Stop{State: job.State_COMPLETED}

func (c *Cluster) steerShare(j *job.Job, share int) {
	control := &api.Control{Run: j.Run(), TimeLimit: j.TimeLimit(), Suspended: j.State == job.State_SUSPENDED, Stop: j.Stop}
	if j.State == job.State_COMPLETING && j.Stop == nil {
		control.Stop = workIsDone
	}
	orders := c.outbox.orders(j.Allocation.Shares[share].Node)
	orders.Controls = append(orders.Controls, control)
}

// stop ends a waiting job now, and a running one once its processes are gone.
// The caller owns j.
func (c *Cluster) stop(j *job.Job, stop *job.Stop) {
	if j.Stop = stop; j.State == job.State_PENDING {
		c.finish(j)
	} else {
		c.wrapUp(j)
	}
}

// wrapUp takes a started job that has a Stop or a Result as far toward its end
// as it can go. The caller owns j.
func (c *Cluster) wrapUp(j *job.Job) {
	for share, s := range j.Allocation.Shares {
		// A job that will not run again need not wait for a node that was given up
		// on. Should the node return, it is told to end the run.
		if m := c.machines[s.Node]; m == nil || (c.lost(m) && !j.Stop.GetRequeue()) {
			c.closeShare(j, share)
		}
	}
	if len(j.ClosedShares) == len(j.Allocation.Shares) {
		c.finish(j)
		return
	}
	told := j.State == job.State_COMPLETING
	c.endSuspension(j)
	j.State = job.State_COMPLETING
	c.put(j)
	if !told {
		c.steer(j)
	}
}

// closeShare notes that nothing of a job is left on one node. The caller owns j.
func (c *Cluster) closeShare(j *job.Job, share int) {
	at, found := slices.BinarySearch(j.ClosedShares, uint32(share))
	if found {
		return
	}
	j.ClosedShares = slices.Insert(slices.Clone(j.ClosedShares), at, uint32(share))
	for _, s := range slices.Clone(c.steps[j.Id]) {
		c.closeStepShare(j, s, j.Allocation.Shares[share].Node, &job.Result{Cause: job.Result_STOPPED})
	}
}

// writeOffSilentNodes takes a stopped job's runs on silent nodes to be over. The caller owns j.
func (c *Cluster) writeOffSilentNodes(j *job.Job) {
	for share, s := range j.Allocation.Shares {
		if !c.responding(s.Node) {
			c.closeShare(j, share)
		}
	}
	c.wrapUp(j)
}

// report takes a node's word of how its run of a job ended. The caller owns j.
func (c *Cluster) report(j *job.Job, share int, result *job.Result) {
	decided := j.State == job.State_COMPLETING
	faulty := result.Cause == job.Result_LOST || result.Cause == job.Result_PROLOG_FAILED
	switch {
	case decided:
		if !faulty && result.Cause != job.Result_STOPPED && j.Stop.GetState() == job.State_NODE_FAIL && len(j.Allocation.Shares) == 1 && runsScript(j, share) {
			j.Stop = nil // the node was only out of touch, and the job ran to its own end
		}
	case faulty:
		j.Stop = nodeFailure(j, "%s", result.Message)
	case !runsScript(j, share):
		state, reason := result.Outcome()
		j.Stop, j.Reason = &job.Stop{State: state, Message: result.Message}, reason
	}
	if runsScript(j, share) {
		j.Result = result
	}
	c.closeShare(j, share)
	c.wrapUp(j)
}
