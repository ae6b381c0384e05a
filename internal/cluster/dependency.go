package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"quad/internal/job"
	"quad/internal/refusal"
)

// Past is what the store knows of ended jobs that a request concerns.
type Past struct {
	// Tallies has an entry for each ID that was looked up: nil if it is unknown.
	Tallies map[job.ID]*job.Tally
	// Jobs are the last attempts of the jobs to requeue.
	Jobs []*job.Job
}

// NeedPastError asks the caller to look these IDs up, and make the request again.
type NeedPastError struct{ IDs []job.ID }

func (e *NeedPastError) Error() string { return fmt.Sprintf("jobs %v are not in the queue", e.IDs) }

// target is what a condition waits on: a job or a whole array, one task of an
// array, or each task of an array in turn.
type target struct {
	id   job.ID
	task int64
}

const (
	whole    = -1
	eachTask = -2
)

func targetOf(cond *job.Condition) target {
	switch {
	case cond.Kind == job.Condition_AFTER_CORRESPONDING:
		return target{cond.Job, eachTask}
	case cond.Task != nil:
		return target{cond.Job, int64(*cond.Task)}
	}
	return target{cond.Job, whole}
}

// standing is how far a target has come.
type standing struct {
	// startedAt is zero until all of it has started, or ended.
	startedAt     int64
	ended, failed bool
}

func standingOf(j *job.Job) standing {
	ended := j.State.Ended()
	return standing{cmp.Or(j.StartedAt, j.EndedAt), ended, ended && j.State != job.State_COMPLETED}
}

func standingOfAll(t *job.Tally) standing {
	return standing{t.LastStart, true, t.Progress(nil).Failed > 0}
}

// lookUp returns a target's standing, and false if there is no such target.
func (c *Cluster) lookUp(t target, past Past) (standing, bool) {
	tally := past.Tallies[t.id]
	a := c.arrays[t.id]
	switch {
	case a != nil && t.task < 0 && a.waiting > 0:
		return standing{}, true
	case a != nil && t.task < 0:
		return standing{startedAt: c.now}, true
	case a != nil:
		if j := c.queue.task(t.id, uint32(t.task)); j != nil {
			return standingOf(j), true
		}
		tally = a.ended
	case c.jobs[t.id] != nil:
		return standingOf(c.jobs[t.id]), t.task < 0
	case tally == nil:
		return standing{}, false
	case t.task < 0:
		return standingOfAll(tally), true
	}
	status, ended := tally.Status(uint32(t.task))
	return standing{tally.LastStart, true, status != 0}, ended && tally.IsArray
}

// checkDependencies refuses a list that names an unknown job, or that would make
// the job self wait for itself.
func (c *Cluster) checkDependencies(deps *job.Dependencies, self *job.Job, past Past) error {
	if len(deps.GetList()) > job.MaxDependencies {
		return refusal.New(refusal.Code_TooLarge, "%d dependencies are over the limit of %d", len(deps.List), job.MaxDependencies).
			WithHint("make the jobs one array, and depend on that")
	}
	var missing []job.ID
	for _, cond := range deps.GetList() {
		if cond == nil || cond.Kind < 0 || cond.Kind > job.Condition_SINGLETON || cond.Delay < 0 || cond.Delay > maxDelay {
			return refusal.New(refusal.Code_Invalid, "a dependency is malformed")
		}
		if cond.Kind == job.Condition_SINGLETON {
			continue
		}
		_, lookedUp := past.Tallies[cond.Job]
		if c.arrays[cond.Job] == nil && c.jobs[cond.Job] == nil && !lookedUp {
			missing = append(missing, cond.Job)
		} else if _, known := c.lookUp(targetOf(cond), past); !known {
			return refusal.New(refusal.Code_BadDependency, "Job dependency problem: %s names no job that was ever submitted", cond.Text()).
				WithHint("use the ID that sbatch --parsable printed")
		}
	}
	if missing != nil {
		return &NeedPastError{IDs: slices.Compact(slices.Sorted(slices.Values(missing)))}
	}
	if self != nil && c.leadsTo(deps, self) {
		return refusal.New(refusal.Code_BadDependency, "Circular job dependency: job %s would wait for itself", self.Label())
	}
	return nil
}

const maxDelay = 1 << 31

// leadsTo reports whether deps wait on j, directly or through other jobs.
func (c *Cluster) leadsTo(deps *job.Dependencies, j *job.Job) bool {
	seen := map[target]bool{}
	for todo := slices.Clone(deps.GetList()); len(todo) > 0; todo = todo[1:] {
		t := targetOf(todo[0])
		if seen[t] {
			continue
		}
		seen[t] = true
		for other := range c.queue.Named(t.id) {
			if t.task >= 0 && !other.Tasks().Has(uint32(t.task)) {
				continue
			}
			if other.Id == j.Id {
				return true
			}
			todo = append(todo, other.Dependencies.GetList()...)
		}
	}
	return false
}

// await gives a waiting job these checked dependencies, less those already met,
// and settles it. The caller owns j.
func (c *Cluster) await(j *job.Job, deps *job.Dependencies, past Past) {
	if j.Dependencies = deps.CloneVT(); len(deps.GetList()) == 0 {
		j.Dependencies = nil
		c.settle(j)
		return
	}
	var corresponding []job.ID
	for _, cond := range j.Dependencies.List {
		cond.Failed = false
		if cond.Kind != job.Condition_AFTER_CORRESPONDING {
			continue
		}
		tally := past.Tallies[cond.Job]
		if j.WaitingTasks != nil && (c.arrays[cond.Job] != nil || (tally != nil && tally.IsArray)) {
			corresponding = append(corresponding, cond.Job)
		} else {
			c.narrow(cond, j, past)
		}
	}
	c.judgeNow(j, past)
	c.watchTargets(j)
	c.settle(j)
	for _, id := range corresponding {
		if a := c.arrays[id]; a != nil {
			c.correspond(j.Id, id, a.ended, nil, past)
		} else {
			c.correspond(j.Id, id, past.Tallies[id], nil, past)
			c.tell(target{id, eachTask}, standingOfAll(past.Tallies[id]))
		}
	}
	c.later(func() { c.admitSingleton(namesakeOf(j)) })
}

func (c *Cluster) watchTargets(j *job.Job) {
	for _, cond := range j.Dependencies.GetList() {
		if cond.Kind != job.Condition_SINGLETON && !cond.Failed {
			c.dependents[targetOf(cond)] = append(c.dependents[targetOf(cond)], j.Id)
		}
	}
}

// judge removes those of j's conditions that the news meets, marks those that
// it rules out, and reports whether there were any. The caller owns j.
func (c *Cluster) judge(j *job.Job, news func(*job.Condition) (standing, bool)) (changed bool) {
	remaining := make([]*job.Condition, 0, len(j.Dependencies.GetList()))
	anyMet := false
	for _, cond := range j.Dependencies.GetList() {
		s, concerns := news(cond)
		met, decided := verdict(cond.Kind, s)
		switch {
		case cond.Failed || !concerns || !decided:
			remaining = append(remaining, cond)
			continue
		case met:
			anyMet = true
			if cond.Delay > 0 {
				j.BeginAt = max(j.BeginAt, s.startedAt+cond.Delay)
			}
		default:
			failed := *cond
			failed.Failed = true
			remaining = append(remaining, &failed)
		}
		changed = true
	}
	if len(remaining) == 0 || (anyMet && j.Dependencies.Any) {
		j.Dependencies = nil
	} else if changed {
		j.Dependencies = &job.Dependencies{List: remaining, Any: j.Dependencies.Any}
	}
	return changed
}

// judgeNow judges j's conditions by how their targets stand.
func (c *Cluster) judgeNow(j *job.Job, past Past) {
	c.judge(j, func(cond *job.Condition) (standing, bool) {
		s, known := c.lookUp(targetOf(cond), past)
		return s, known && cond.Kind != job.Condition_AFTER_CORRESPONDING
	})
}

func verdict(kind job.Condition_Kind, s standing) (met, decided bool) {
	switch kind {
	case job.Condition_AFTER:
		return true, s.startedAt != 0
	case job.Condition_AFTER_OK, job.Condition_AFTER_CORRESPONDING:
		return !s.failed, s.ended
	case job.Condition_AFTER_NOT_OK:
		return s.failed, s.ended
	default:
		return true, s.ended
	}
}

func neverSatisfied(deps *job.Dependencies) bool {
	if deps.GetAny() {
		return !slices.ContainsFunc(deps.List, func(c *job.Condition) bool { return !c.Failed })
	}
	return slices.ContainsFunc(deps.GetList(), (*job.Condition).GetFailed)
}
