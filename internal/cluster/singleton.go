package cluster

import (
	"cmp"

	"quad/internal/job"
)

// namesake places a job among its owner's jobs of the same name: those that run
// come first, and then the rest as they were submitted.
type namesake struct {
	uid        uint32
	waiting    bool
	name       string
	family, id job.ID
}

func namesakeOf(j *job.Job) namesake {
	if j == nil {
		return namesake{}
	}
	return namesake{j.Spec.Uid, j.State == job.State_PENDING, j.Spec.Name, j.Family(), j.Id}
}

func (a namesake) less(b namesake) bool {
	switch {
	case a.uid != b.uid:
		return a.uid < b.uid
	case a.name != b.name:
		return a.name < b.name
	case a.waiting != b.waiting:
		return b.waiting
	}
	return cmp.Or(cmp.Compare(a.family, b.family), cmp.Compare(a.id, b.id)) < 0
}

// indexName keeps no index until a job first has a singleton condition, which on
// most sites none ever does.
func (c *Cluster) indexName(old, j *job.Job) {
	if c.namesakes == nil {
		if c.singletons == 0 {
			return
		}
		c.namesakes = newTree(namesake.less)
		for other := range c.queue.All() {
			c.namesakes.Set(namesakeOf(other))
		}
	}
	before, after := namesakeOf(old), namesakeOf(j)
	if before == after {
		return
	}
	if j != nil {
		c.namesakes.Set(after)
	}
	if old != nil {
		c.namesakes.Delete(before)
	}
	if c.singletons > 0 {
		c.later(func() {
			c.admitSingleton(before)
			c.admitSingleton(after)
		})
	}
}

func isSingleton(cond *job.Condition) bool { return cond.Kind == job.Condition_SINGLETON }

// admitSingleton meets the singleton condition of the first job of that owner
// and name, if it has one.
func (c *Cluster) admitSingleton(of namesake) {
	if c.singletons == 0 {
		return
	}
	var first namesake
	c.namesakes.Ascend(namesake{uid: of.uid, name: of.name}, func(n namesake) bool {
		first = n
		return false
	})
	if first.uid == of.uid && first.name == of.name && first.waiting {
		c.inform(first.id, func(cond *job.Condition) (standing, bool) { return standing{ended: true}, isSingleton(cond) })
	}
}
