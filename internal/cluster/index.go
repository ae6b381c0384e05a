package cluster

import (
	"slices"

	"quad/internal/job"
)

// edit returns a copy of j to change and then put.
func edit(j *job.Job) *job.Job {
	changed := *j
	return &changed
}

// put makes j the job's record. It and drop are the only ways in which jobs
// change, and every index follows from the records alone, which is why a
// reloaded cluster carries on as the old one would have.
func (c *Cluster) put(j *job.Job) {
	old := c.jobs[j.Id]
	c.outbox.touch(j.Id, old != nil)
	c.index(old, j)
}

// drop takes a job out of the queue.
func (c *Cluster) drop(id job.ID) {
	c.outbox.touch(id, true)
	c.index(c.jobs[id], nil)
}

// index replaces the record old by j. Either may be nil.
func (c *Cluster) index(old, j *job.Job) {
	if old != nil {
		c.count(old, -1)
		c.alarms.Delete(c.alarmFor(old))
	}
	if j != nil {
		c.jobs[j.Id] = j
		c.count(j, +1)
		if a := c.alarmFor(j); a.at != 0 {
			c.alarms.Set(a)
		}
	} else {
		delete(c.jobs, old.Id)
	}
	c.queue.replace(old, j)
	c.indexName(old, j)
	c.indexShares(old, j)
	c.tellScheduler(old, j)
}

// count adds a record to the totals of the cluster and its array, or with a
// sign of -1 takes it away.
func (c *Cluster) count(j *job.Job, sign int) {
	if j.State == job.State_PENDING {
		c.waiting += uint64(sign * j.Count())
	} else {
		c.active += uint64(sign)
	}
	if slices.ContainsFunc(j.Dependencies.GetList(), isSingleton) {
		c.singletons += sign
	}
	if j.ArrayId != 0 {
		c.arrays[j.ArrayId].count(j, sign)
	}
}

// eligible reports whether nothing but the scheduler stands in j's way.
func eligible(j *job.Job) bool {
	return j != nil && j.State == job.State_PENDING && j.Reason == job.Reason_None
}

func active(j *job.Job) bool { return j != nil && j.State.Active() }

func (c *Cluster) tellScheduler(old, j *job.Job) {
	if c.stale {
		return // the next one is built from the records
	}
	c.sched.Track(old, j)
	if eligible(j) {
		c.sched.Enqueue(j)
	} else if eligible(old) {
		c.sched.Dequeue(old.Id)
	}
	if active(j) {
		c.sched.Occupy(j, c.now)
	} else if active(old) {
		c.sched.Release(old.Id)
	}
}

func (c *Cluster) indexShares(old, j *job.Job) {
	if active(old) == active(j) {
		return
	}
	holder := j
	if active(old) {
		holder = old
	}
	for _, share := range holder.Allocation.Shares {
		if m := c.machines[share.Node]; m == nil {
			continue
		} else if active(j) {
			m.jobs[holder.Id] = struct{}{}
		} else {
			delete(m.jobs, holder.Id)
		}
	}
}

// lostMargin is how long past its limit a run on a silent node is presumed to
// have been killed by its shepherd.
const lostMargin = 60

// alarmFor is when the job next needs attention without any event. The instant
// is zero when it never does.
func (c *Cluster) alarmFor(j *job.Job) alarm {
	a := alarm{job: j.Id}
	switch {
	case j.State == job.State_PENDING:
		if a.at = lastStart(j); a.at != 0 {
			a.at++
		}
		if j.Reason == job.Reason_BeginTime && (a.at == 0 || j.BeginAt < a.at) {
			a.at = j.BeginAt
		}
	case j.Stop.GetState() == job.State_NODE_FAIL && j.SuspendedAt == 0:
		if due := j.DueAt(c.now); due != 0 {
			a.at = due + lostMargin
		}
	}
	return a
}
