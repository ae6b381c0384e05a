package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/job"
)

// MaxForecastStarts is the most starts that Forecast plays through. Each task
// of an array is one.
const MaxForecastStarts = 20_000

// Estimate is when and where a job is expected to start. It promises nothing.
type Estimate struct {
	At         int64
	Allocation *job.Allocation
}

// Forecast plays the queue through a scheduler of its own, assuming that every
// job runs to its limit and that no more arrive. An array's estimate is for its
// next task. A job gets none if it waits for unavailable nodes or for a job with
// no limit, or comes after MaxForecastStarts others. The records are only read.
func Forecast(cfg Config, running, waiting []*job.Job, now int64) map[job.ID]Estimate {
	f := &forecast{
		Scheduler: New(cfg), now: now, estimates: map[job.ID]Estimate{},
		waiting: make(map[job.ID]*job.Job, len(waiting)), started: map[job.ID]int{},
		active: map[job.ID]uint32{}, throttled: map[job.ID][]*job.Job{},
		ends: newTree(func(a, b ending) bool { return a.at < b.at || a.at == b.at && a.id < b.id }),
	}
	for _, j := range running {
		f.run(j)
	}
	for _, j := range waiting {
		if f.waiting[j.Id] = j; j.BeginAt > now {
			f.deferred = append(f.deferred, j)
		} else {
			f.Enqueue(j)
		}
	}
	slices.SortFunc(f.deferred, func(a, b *job.Job) int { return cmp.Compare(a.BeginAt, b.BeginAt) })
	for f.starts < MaxForecastStarts && len(f.estimates) < len(f.waiting) {
		if id, a, ok := f.Next(f.now); ok {
			f.start(f.waiting[id], a)
		} else if !f.skipAhead() {
			break
		}
	}
	return f.estimates
}

// forecast is a scheduler in virtual time.
type forecast struct {
	*Scheduler
	now       int64
	starts    int
	estimates map[job.ID]Estimate
	waiting   map[job.ID]*job.Job
	// started counts each waiting record's starts.
	started map[job.ID]int
	// deferred holds the jobs that may not begin yet, soonest first.
	deferred []*job.Job
	ends     *btree.BTreeG[ending]
	// active counts each family's running jobs, and throttled holds the records
	// that wait for one of them to end.
	active    map[job.ID]uint32
	throttled map[job.ID][]*job.Job
}

type ending struct {
	at         int64
	id, family job.ID
}

func (f *forecast) run(j *job.Job) {
	f.Occupy(j, f.now)
	f.active[j.Family()]++
	if due := j.DueAt(f.now); due != 0 {
		f.ends.Set(ending{max(due, f.now+1), j.Id, j.Family()})
	}
}

func (f *forecast) start(j *job.Job, a *job.Allocation) {
	if limit := j.Spec.GetArray().GetThrottle(); limit > 0 && f.active[j.Family()] >= limit {
		f.Dequeue(j.Id)
		f.throttled[j.Family()] = append(f.throttled[j.Family()], j)
		return
	}
	if f.started[j.Id]++; f.started[j.Id] == 1 {
		f.estimates[j.Id] = Estimate{f.now, a}
	}
	if f.started[j.Id] == j.Count() {
		f.Dequeue(j.Id)
	}
	f.starts++
	unusedID := math.MaxUint64 - job.ID(f.starts)
	f.run(&job.Job{Id: unusedID, ArrayId: j.Family(), Spec: j.Spec, StartedAt: f.now, Allocation: a})
}

// skipAhead moves to the next event, and reports whether there is one.
func (f *forecast) skipAhead() bool {
	f.now = math.MaxInt64
	if e, ok := f.ends.Min(); ok {
		f.now = e.at
	}
	if len(f.deferred) > 0 {
		f.now = min(f.now, f.deferred[0].BeginAt)
	}
	if f.now >= forever {
		return false
	}
	for e, ok := f.ends.Min(); ok && e.at == f.now; e, ok = f.ends.Min() {
		f.ends.PopMin()
		f.Release(e.id)
		f.active[e.family]--
		if held := f.throttled[e.family]; len(held) > 0 {
			f.Enqueue(held[0])
			f.throttled[e.family] = held[1:]
		}
	}
	for ; len(f.deferred) > 0 && f.deferred[0].BeginAt == f.now; f.deferred = f.deferred[1:] {
		f.Enqueue(f.deferred[0])
	}
	return true
}
