package cluster

import (
	"cmp"
	"slices"

	"quad/internal/job"
)

// announce tells the jobs that wait on j that it has started, or ended.
func (c *Cluster) announce(j *job.Job) {
	if j.ArrayId == 0 && c.dependents[target{j.Id, whole}] == nil {
		return
	}
	c.later(func() {
		s := standingOf(j)
		if j.Id != j.ArrayId {
			c.tell(target{j.Id, whole}, s)
		}
		if j.ArrayId == 0 {
			return
		}
		for index := range j.Tasks().All() {
			c.tell(target{j.ArrayId, int64(index)}, s)
		}
		if a := c.arrays[j.ArrayId]; a != nil && s.ended {
			for _, id := range c.dependents[target{j.ArrayId, eachTask}] {
				c.correspond(id, j.ArrayId, a.ended, j.Tasks(), Past{})
			}
		}
		c.later(func() { c.announceArray(j) }) // after the news of its other tasks
	})
}

// announceArray tells the jobs that wait on a whole array how it stands, and
// forgets the array once all of it has ended.
func (c *Cluster) announceArray(task *job.Job) {
	id := task.ArrayId
	switch a := c.arrays[id]; {
	case a == nil || a.waiting > 0:
	case a.active > 0:
		if !a.allStarted {
			a.allStarted = true
			c.tell(target{id, whole}, standing{startedAt: c.now})
		}
	default:
		for _, dependent := range c.dependents[target{id, eachTask}] {
			c.correspond(dependent, id, a.ended, nil, Past{})
		}
		delete(c.arrays, id)
		c.note(Event{Kind: ArrayEnded, Job: task, Progress: a.ended.Progress(nil)})
		c.tell(target{id, whole}, standingOfAll(a.ended))
		c.tell(target{id, eachTask}, standingOfAll(a.ended))
	}
}

// tell passes a target's standing to the jobs that wait on it. The index may
// name jobs that no longer do; it is cleared when the target ends.
func (c *Cluster) tell(t target, s standing) {
	ids := c.dependents[t]
	if s.ended {
		delete(c.dependents, t)
	}
	for _, id := range ids {
		c.inform(id, func(cond *job.Condition) (standing, bool) {
			return s, cond.Kind != job.Condition_SINGLETON && targetOf(cond) == t
		})
	}
}

func (c *Cluster) inform(id job.ID, news func(*job.Condition) (standing, bool)) {
	if j := c.jobs[id]; j.GetDependencies() != nil {
		if j = edit(j); c.judge(j, news) {
			c.settle(j)
		}
	}
}

// correspond frees the waiting tasks of one array whose counterparts in another
// have ended. Each gets a record of its own. Only the indexes in among are
// considered, unless that is nil.
func (c *Cluster) correspond(dependent, other job.ID, ended *job.Tally, among *job.Indexes, past Past) {
	j := c.jobs[dependent]
	follows := func(cond *job.Condition) bool { return targetOf(cond) == target{other, eachTask} }
	if !slices.ContainsFunc(j.GetDependencies().GetList(), follows) {
		return
	}
	tasks := cmp.Or(among, j.Tasks()).Where(func(index uint32) bool {
		_, done := ended.Status(index)
		return done && j.WaitingTasks.Has(index)
	})
	if tasks == nil {
		return
	}
	for _, task := range c.separate(j, tasks) {
		c.adopt(task, past)
	}
}

// adopt settles a task that has just been given a record of its own, and still
// has its array's dependencies.
func (c *Cluster) adopt(task *job.Job, past Past) {
	task.Dependencies = task.Dependencies.CloneVT()
	for _, cond := range task.Dependencies.GetList() {
		if cond.Kind == job.Condition_AFTER_CORRESPONDING && !cond.Failed {
			c.narrow(cond, task, past)
		}
	}
	c.judgeNow(task, past)
	c.watchTargets(task)
	c.settle(task)
}

// narrow turns aftercorr, for a single job, into afterok on its counterpart, or
// where it has none, on the whole.
func (c *Cluster) narrow(cond *job.Condition, j *job.Job, past Past) {
	cond.Kind, cond.Task = job.Condition_AFTER_OK, nil
	if _, known := c.lookUp(target{cond.Job, int64(j.ArrayTask)}, past); known && j.IsTask() {
		cond.Task = new(j.ArrayTask)
	}
}
