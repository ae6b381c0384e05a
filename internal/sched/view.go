package sched

import (
	"iter"
	"slices"

	"quad/internal/job"
	"quad/internal/timeline"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// forever is when a job with no time limit ends, as far as plans go. A plan for
// the job after it begins then, and ends at twice forever, and so on.
const forever = 1 << 40

// endOf returns when a job with a time limit ends, if it begins at an instant.
func endOf(begin, limit int64) int64 {
	if limit == timespec.Unlimited {
		return (begin/forever + 1) * forever
	}
	return begin + limit
}

// reachOf is endOf, but a job with no limit reaches into the plans that await
// other such jobs. Otherwise a stream of small ones could starve a wide one.
func reachOf(begin, limit int64) int64 {
	if limit == timespec.Unlimited {
		return endOf(begin, limit) + 1
	}
	return endOf(begin, limit)
}

// tag says what a booking is for: a running job, a plan, a reservation, or with
// none of those set, a seat.
type tag struct {
	runner      *runner
	plan        *plan
	reservation *workspace.Reservation

	partition *partition
	// condo is the entitlement that the job runs under.
	condo *condo
	user  int64
	// private keeps other users off the job's nodes.
	private bool
	// yields says that the job may be preempted.
	yields bool
}

type booking = timeline.Booking[tag]

// sight says which of the jobs that it may preempt, its prey, a view counts.
type sight int

const (
	seesAll sight = iota
	seesUnchosen
	seesNoPrey
)

// view is the timeline as one waiting job sees it, for one window.
type view struct {
	class *class
	// It heeds the plans before rank, but for those of the job self.
	rank   rank
	self   job.ID
	limit  int64
	window timeline.Window
	sight  sight
}

// viewNow is for a job that begins now. With a limit of zero it sees no plans.
func (c *class) viewNow(r rank, self job.ID, limit int64, sight sight) view {
	until := reachOf(c.partition.pool.now, limit)
	if closes := c.queue.closesAt; closes != 0 {
		until = min(until, closes)
	}
	return view{c, r, self, limit, timeline.Window{From: timeline.Present, Until: until}, sight}
}

// preysOn reports whether the queue's jobs may preempt a booking's.
func (q *queue) preysOn(t *tag) bool {
	return t.yields && t.runner != nil && !t.runner.stuck && (q.condo != nil || t.partition.Tier < q.partition.Tier)
}

// heeds reports whether the job must keep clear of a booking.
func (v *view) heeds(t *tag) bool {
	switch q := v.class.queue; {
	case t.runner != nil:
		return v.sight == seesAll || !q.preysOn(t) || v.sight == seesUnchosen && !t.runner.chosen
	case t.plan != nil:
		return t.plan.rank.before(v.rank) && t.plan.rank.id != v.self
	case t.reservation != nil:
		return q.reservation == nil || t.reservation.Maintenance && !q.reservation.Maintenance
	}
	return true
}

// room returns what the job may have of a machine.
func (v *view) room(m *machine) timeline.Amount {
	if !m.up || m.equivalent && !v.leavesPromise(m) {
		return timeline.Amount{}
	}
	c, line := v.class, m.pool.line
	if v.sight != seesAll && (m.yielding == 0 || m.held() && c.queue.condo == nil) {
		plain := *v
		plain.sight = seesAll
		return plain.room(m)
	}
	if !m.license && (c.private() || m.private > 0) {
		strangers := func(t *tag) bool { return v.heeds(t) && t.user != c.user && (t.private || c.private()) }
		if line.Peak(m.slot, v.window, strangers).CPUs > 0 {
			return timeline.Amount{}
		}
	}
	var free timeline.Amount
	if v.sight == seesAll {
		free = line.Free(m.slot, v.window, v.heeds)
	} else {
		free = m.capacity.Minus(line.Peak(m.slot, v.window, v.heeds))
	}
	if p := c.partition; p.MaxCpusPerNode > 0 && !c.exclusive && !m.license {
		siblings := func(t *tag) bool { return v.heeds(t) && t.partition == p }
		free.CPUs = min(free.CPUs, int64(p.MaxCpusPerNode)-line.Peak(m.slot, v.window, siblings).CPUs)
	}
	return free
}

func (v *view) offer(m *machine) offer { return v.class.offerOn(m, v.room(m)) }

// licensed reports whether the job's licences are free.
func (v *view) licensed() bool {
	return !slices.ContainsFunc(v.class.licenses, func(l license) bool { return v.room(l.machine).CPUs < l.count })
}

// among surveys some machines.
func (v *view) among(machines ...[]*machine) survey {
	var offers []offer
	for _, list := range machines {
		for _, m := range list {
			if o := v.offer(m); o.machine != nil {
				offers = append(offers, o)
			}
		}
	}
	return surveyOf(offers)
}

// surveyOf returns a survey of some offers, which it reorders.
func surveyOf(offers []offer) survey {
	slices.SortFunc(offers, packs)
	return func(k *kind) iter.Seq[offer] {
		return func(yield func(offer) bool) {
			for _, o := range offers {
				if o.machine.kind == k && !yield(o) {
					return
				}
			}
		}
	}
}

// vacancies surveys the machines that have room now, fullest first, and then
// any on which the view sees less than is there.
func (v *view) vacancies(k *kind) iter.Seq[offer] {
	return func(yield func(offer) bool) {
		ask := func(m *machine) bool {
			o := v.offer(m)
			return o.machine == nil || yield(o)
		}
		if v.class.onlyListed {
			for _, m := range v.class.listed {
				if m.kind == k && !ask(m) {
					return
				}
			}
			return
		}
		least, more, preys := v.class.least, true, v.sight != seesAll
		if v.class.exclusive {
			least.cpus = k.cpus
		}
		// The index is by GPUs and then CPUs, so seek once for each number of GPUs.
		for most := k.gpus[""].Len(); more && least.gpus <= most; least.gpus++ {
			k.vacant.Ascend(least, func(at vacancy) bool {
				if at.gpus > least.gpus {
					return false
				}
				more = at.memory < least.memory || preys && at.machine.yielding > 0 || ask(at.machine)
				return more
			})
		}
		if more && preys {
			k.hosts.Scan(ask)
		}
	}
}

// tooFewVacancies is a quick test that the job cannot start without preempting.
func (r *request) tooFewVacancies() bool {
	var nodes int64
	for _, k := range r.partition.kinds {
		cpus := r.least.cpus
		if r.exclusive {
			cpus = k.cpus
		}
		nodes += int64(k.roomy[min(max(cpus, 1), mostRoomy)-1])
	}
	return nodes < r.minNodes
}

// roomy is false when a job that begins now does not fit. It costs less than place.
func (v *view) roomy() bool {
	c := v.class
	if v.sight == seesAll && c.tooFewVacancies() || !v.licensed() {
		return false
	}
	var sum tally
	for _, k := range c.partition.kinds {
		if !c.kinds[k.id] {
			continue
		}
		for o := range v.vacancies(k) {
			if sum = c.with(sum, o, 1); c.enough(sum) {
				return true
			}
		}
	}
	return false
}

// place lays out a job that begins now, or returns nil.
func (v *view) place() []portion {
	if v.sight == seesAll && v.class.tooFewVacancies() || !v.licensed() {
		return nil
	}
	return v.class.place(v.vacancies)
}
