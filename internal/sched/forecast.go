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

// maxForecastWork bounds the alarms that a forecast plays through, each of which
// counts for itself and for every member whose fair share it works out.
const maxForecastWork = 200_000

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
	f := newForecast(cfg, running, waiting, now)
	f.playUntil(func() bool { return len(f.estimates) == len(f.waiting) })
	return f.estimates
}

// forecast is a scheduler in virtual time.
type forecast struct {
	*Scheduler
	starts, work int
	estimates    map[job.ID]Estimate
	waiting      map[job.ID]*job.Job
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

func newForecast(cfg Config, running, waiting []*job.Job, now int64) *forecast {
	f := &forecast{
		Scheduler: New(cfg), estimates: map[job.ID]Estimate{},
		waiting: make(map[job.ID]*job.Job, len(waiting)), started: map[job.ID]int{},
		active: map[job.ID]uint32{}, throttled: map[job.ID][]*job.Job{},
		ends: newTree(func(a, b ending) bool { return a.at < b.at || a.at == b.at && a.id < b.id }),
	}
	f.Advance(now)
	for _, j := range running {
		f.run(j)
	}
	for _, j := range waiting {
		if eligibleSince(j) == 0 || j.BeginAt > now {
			j = new(*j)
			j.EligibleAt = max(now, j.BeginAt)
		}
		if f.waiting[j.Id] = j; j.BeginAt > now {
			f.deferred = append(f.deferred, j)
		} else {
			f.Enqueue(j)
		}
	}
	slices.SortFunc(f.deferred, func(a, b *job.Job) int { return cmp.Compare(a.BeginAt, b.BeginAt) })
	return f
}

func (f *forecast) playUntil(done func() bool) {
	for f.starts < MaxForecastStarts && !done() {
		if id, a, ok := f.Next(f.now); ok {
			f.start(f.waiting[id], a)
			continue
		}
		for _, p := range f.Preemptions() {
			victim := f.running[p.Victim].job
			f.ends.Set(ending{f.now + f.partitionNamed[victim.Allocation.Partition].GraceTime, victim.Id, victim.Family()})
		}
		if !f.skipAhead() {
			return
		}
	}
}

func (f *forecast) run(j *job.Job) {
	f.Occupy(j, f.now)
	f.active[j.Family()]++
	if j.State == job.State_COMPLETING {
		f.ends.Set(ending{f.now + 1, j.Id, j.Family()})
	} else if due := j.DueAt(f.now); due != 0 {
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
	f.run(&job.Job{Id: unusedID, ArrayId: j.Family(), Spec: j.Spec, StartedAt: f.now, EligibleAt: eligibleSince(j), Allocation: a})
}

// skipAhead moves to the next event, and reports whether there is one.
func (f *forecast) skipAhead() bool {
	at := int64(never)
	if e, ok := f.ends.Min(); ok {
		at = e.at
	}
	if len(f.deferred) > 0 {
		at = min(at, f.deferred[0].BeginAt)
	}
	if alarm := f.NextAlarm(); alarm != 0 && f.work < maxForecastWork {
		if at == never && alarm == f.recalculateAt { // nothing runs, so look no more closely than is needed
			alarm = min(f.now+max(f.HalfLife/16, f.CalcPeriod), f.turnsAt, f.termsChangeAt)
			f.work += maxForecastWork / 500
		}
		if alarm < at {
			at, f.work = alarm, f.work+10+f.tree.MemberCount()
		}
	}
	if at >= forever {
		return false
	}
	f.Advance(at)
	if f.now >= f.recalculateAt {
		if f.work += f.tree.MemberCount(); f.work > 2*maxForecastWork {
			f.recalculateAt = never // the order stays as it is
		}
	}
	for e, ok := f.ends.Min(); ok && e.at <= at; e, ok = f.ends.Min() {
		if f.ends.PopMin(); f.running[e.id] == nil {
			continue // it was preempted
		}
		f.Release(e.id)
		f.active[e.family]--
		if held := f.throttled[e.family]; len(held) > 0 {
			f.Enqueue(held[0])
			f.throttled[e.family] = held[1:]
		}
	}
	for ; len(f.deferred) > 0 && f.deferred[0].BeginAt == at; f.deferred = f.deferred[1:] {
		f.Enqueue(f.deferred[0])
	}
	return true
}
