package cluster

import (
	"github.com/tidwall/btree"

	"quad/internal/job"
)

// array is what the records of one array have in common.
type array struct {
	waiting, active int
	ended           *job.Tally
	// allStarted is set once dependents have been told that no task waits.
	allStarted bool

	// Under a throttle the scheduler is offered one record at a time, and the
	// others that could run are held back.
	offered  int
	heldBack *btree.BTreeG[entry]
}

func newArray(ended *job.Tally) *array {
	if ended == nil {
		ended = &job.Tally{}
	}
	return &array{ended: ended, heldBack: newTree(entry.less)}
}

func (a *array) count(j *job.Job, sign int) {
	switch {
	case j.State != job.State_PENDING:
		a.active += sign
		return
	case eligible(j):
		a.offered += sign
	case j.Reason == job.Reason_JobArrayTaskLimit && sign > 0:
		a.heldBack.Set(entryOf(j))
	case j.Reason == job.Reason_JobArrayTaskLimit:
		a.heldBack.Delete(entryOf(j))
	}
	a.waiting += sign * j.Count()
	a.allStarted = false
}

// throttled reports whether its array's throttle holds j back.
func (c *Cluster) throttled(j *job.Job) bool {
	limit := int(j.Spec.Array.GetThrottle())
	if limit == 0 {
		return false
	}
	a := c.arrays[j.ArrayId]
	others := a.offered
	if eligible(c.jobs[j.Id]) {
		others--
	}
	return a.active >= limit || others > 0
}

// offerNext lets the first record that an array's throttle held back go, if it may.
func (c *Cluster) offerNext(id job.ID) {
	if a := c.arrays[id]; a != nil {
		if first, ok := a.heldBack.Min(); ok && !c.throttled(first.job) {
			c.settle(edit(first.job))
		}
	}
}

// detach takes some of an array's waiting tasks out of their record, and
// returns a record for them, which the caller must put or end. Tasks that are
// all that remain keep the array's ID.
func (c *Cluster) detach(from *job.Job, tasks *job.Indexes) *job.Job {
	part, rest := edit(from), edit(from)
	if tasks.Len() == 1 {
		part.WaitingTasks, part.ArrayTask = nil, tasks.First()
		rest.WaitingTasks = from.WaitingTasks.Without(tasks.First())
	} else if part.WaitingTasks = tasks; tasks.Len() == from.Count() {
		rest.WaitingTasks = nil
	} else {
		rest.WaitingTasks = from.WaitingTasks.Where(func(i uint32) bool { return !tasks.Has(i) })
	}
	if rest.WaitingTasks != nil {
		part.Id = c.newJobID()
		c.put(rest)
	}
	return part
}

// separate gives each of some waiting tasks a record of its own, and returns
// those records, which the caller must put.
func (c *Cluster) separate(from *job.Job, tasks *job.Indexes) []*job.Job {
	whole := c.detach(from, tasks)
	records := make([]*job.Job, 0, tasks.Len())
	for index := range tasks.All() {
		task := edit(whole)
		task.WaitingTasks, task.ArrayTask = nil, index
		if index != tasks.Last() {
			task.Id = c.newJobID()
		}
		records = append(records, task)
	}
	return records
}

// Progress sums up what a reference names. It reports false when none of that
// job or array is in the queue, so that the answer lies in the store.
func (c *Cluster) Progress(ref *job.Ref) (*job.Progress, bool) {
	a := c.arrays[ref.Id]
	if a == nil {
		j := c.jobs[ref.Id]
		if j == nil {
			return nil, false
		}
		p := &job.Progress{}
		if ref.Tasks == nil {
			addLive(p, j)
		}
		return p, true
	}
	p := a.ended.Progress(ref.Tasks)
	if ref.Tasks == nil {
		p.Total += uint32(a.waiting + a.active)
		p.Running = uint32(a.active)
	}
	for index := range ref.Tasks.All() {
		if j := c.queue.task(ref.Id, index); j != nil {
			addLive(p, j)
		}
	}
	return p, true
}

func addLive(p *job.Progress, j *job.Job) {
	p.Total++
	if active(j) {
		p.Running++
	}
}
