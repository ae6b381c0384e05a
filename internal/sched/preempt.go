package sched

import (
	"cmp"
	"math"
	"slices"

	"quad/internal/job"
	"quad/internal/timeline"
)

const (
	// stopSlack is how long after its grace time a victim is given up on.
	stopSlack = 300
	// spareHosts is how many more nodes than it needs a job weighs the victims of.
	spareHosts = 64
)

// Preemption is a decision to stop a running job for one that waits.
type Preemption struct {
	Victim, For job.ID
}

// Preemptions returns the decisions made since it was last called. The caller
// must stop each victim, and Release it once it is gone; the room is held until
// Next starts the waiting job.
func (s *Scheduler) Preemptions() []Preemption {
	decided := slices.DeleteFunc(s.preemptions, func(p Preemption) bool { return s.running[p.Victim] == nil })
	s.preemptions = nil
	return decided
}

func (s *Scheduler) preempt(victim *runner, waiting job.ID) {
	if !victim.stopping {
		victim.stopping, s.preemptions = true, append(s.preemptions, Preemption{victim.job.Id, waiting})
	}
}

// host counts a job that yields on a machine, or with a sign of -1 takes it off.
func (m *machine) host(sign int) {
	switch m.yielding += sign; {
	case m.license:
	case m.yielding == 0:
		m.kind.hosts.Delete(m)
	case m.yielding == 1:
		m.kind.hosts.Set(m)
	}
}

// hasPrey reports whether any running job may yield to the queue's.
func (q *queue) hasPrey() bool {
	for _, p := range q.partition.pool.members {
		if p.yielding > 0 && (q.condo != nil || p.Tier < q.partition.Tier) {
			return true
		}
	}
	return false
}

// loss is the work that stopping a job throws away, in billed seconds.
func (r *runner) loss(now int64) float64 {
	if r.stopping || r.chosen {
		return 0
	}
	size := float64(r.job.Totals().Cpus)
	if d := r.charge.demand; d != nil {
		size = d.Billing
	}
	return size * float64(r.job.Elapsed(now)+1)
}

// prey is a job that could be stopped, and what that would lose.
type prey struct {
	*runner
	lost float64
}

// preyOn lists the jobs on a machine that the view's may preempt, cheapest first.
func (v *view) preyOn(m *machine) []prey {
	var list []prey
	for b := range m.pool.line.Begun(m.slot) {
		if r := b.Tag.runner; v.class.queue.preysOn(&b.Tag) && !r.chosen {
			list = append(list, prey{r, r.loss(m.pool.now)})
		}
	}
	slices.SortFunc(list, func(a, b prey) int { return cmp.Or(cmp.Compare(a.lost, b.lost), cmp.Compare(b.job.Id, a.job.Id)) })
	return list
}

// victimsOn returns the jobs to stop on a machine for enough to hold, and what
// they lose. It takes the cheapest until that suffices and spares those then not
// needed, unless one dearer job would do for less.
func (v *view) victimsOn(m *machine, enough func() bool) (victims []prey, lost float64) {
	if enough() {
		return nil, 0
	}
	all := v.preyOn(m)
	taken := 0
	for ; taken < len(all) && !enough(); taken++ {
		all[taken].chosen = true
	}
	for _, p := range slices.Backward(all[:taken]) {
		p.chosen = false
		if p.chosen = !enough(); p.chosen {
			victims, lost = append(victims, p), lost+p.lost
		}
	}
	for _, p := range victims {
		p.chosen = false
	}
	for i, p := range all {
		if p.lost >= lost {
			break
		}
		p.chosen = true
		alone := enough()
		if p.chosen = false; alone {
			return all[i : i+1], p.lost
		}
	}
	return victims, lost
}

// takes returns a test of whether a machine offers so much.
func (v *view) takes(m *machine, tasks, gpus int64) func() bool {
	return func() bool {
		o := v.offer(m)
		return o.tasks >= tasks && o.gpus >= gpus
	}
}

// chooseVictims lays the job out again where the least work is lost, and names
// the jobs that must stop. The view must see no prey, and have found portions.
func (v *view) chooseVictims(portions []portion, look survey) ([]portion, []*runner) {
	c := v.class
	offers := c.allOffers(look)
	v = new(*v)
	v.sight = seesUnchosen
	if cheaper := v.placeCheaply(offers, len(portions)); cheaper != nil {
		portions = cheaper
	}
	var victims []*runner
	choose := func(m *machine, enough func() bool) {
		chosen, _ := v.victimsOn(m, enough)
		for _, p := range chosen {
			p.chosen, victims = true, append(victims, p.runner)
		}
	}
	for _, p := range portions {
		choose(p.on.machine, v.takes(p.on.machine, p.tasks, p.gpus))
	}
	for _, l := range c.licenses {
		choose(l.machine, func() bool { return v.room(l.machine).CPUs >= l.count })
	}
	for i, p := range portions {
		portions[i].on = v.offer(p.on.machine)
	}
	for _, r := range victims {
		r.chosen = false
	}
	return portions, victims
}

// placeCheaply lays a job out on the offers whose victims lose least for each
// task. Only the nodes with the cheapest prey are weighed in full.
func (v *view) placeCheaply(offers []offer, nodes int) []portion {
	type priced struct {
		offer
		price float64
	}
	list := make([]priced, len(offers))
	for i, o := range offers {
		list[i] = priced{o, math.Inf(1)}
		if m := o.machine; v.takes(m, o.tasks, o.gpus)() {
			list[i].price = 0
		} else {
			for b := range m.pool.line.Begun(m.slot) {
				if v.class.queue.preysOn(&b.Tag) {
					list[i].price = min(list[i].price, b.Tag.runner.loss(m.pool.now))
				}
			}
		}
	}
	cheapest := func(a, b priced) int { return cmp.Or(cmp.Compare(a.price, b.price), packs(a.offer, b.offer)) }
	slices.SortFunc(list, cheapest)
	list = list[:min(len(list), nodes+spareHosts)]
	for i, o := range list {
		_, lost := v.victimsOn(o.machine, v.takes(o.machine, o.tasks, o.gpus))
		list[i].price = lost / float64(o.tasks)
	}
	slices.SortFunc(list, cheapest)
	var taken []offer
	var sum tally
	for _, o := range list {
		taken, sum = append(taken, o.offer), v.class.with(sum, o.offer, 1)
		if v.class.enough(sum) {
			if portions := v.class.place(surveyOf(taken)); portions != nil {
				return portions
			}
		}
	}
	return nil
}

// seat holds the room for a job while its victims stop.
type seat struct {
	*start
	waiter *waiter
	holding
	charge  charge
	expires int64
}

func (s *Scheduler) seat(st *start) {
	c, w := st.lane.class, s.queued[st.rank.id]
	o := c.partition.pool
	window := timeline.Window{From: s.now, Until: endOf(s.now+o.grace, st.allocation.TimeLimit)}
	owner := tag{partition: c.partition, condo: c.queue.condo, user: c.user, private: c.private()}
	st.seat = &seat{
		start: st, waiter: w, holding: s.holdingsOf(c.shape, st.allocation, window, owner)[0], expires: s.now + o.grace + stopSlack,
		charge: charge{st.lane.line.account, s.demandOf(c.shape, st.allocation), s.now + o.grace + st.allocation.TimeLimit},
	}
	o.seats, w.seats = append(o.seats, st.seat), append(w.seats, st.seat)
	o.book(st.seat.booking)
	s.count(&st.seat.charge, 1, s.now)
	for _, victim := range st.victims {
		s.preempt(victim, w.job.Id)
	}
	s.countSeats(w)
}

func (s *Scheduler) unseat(st *seat) {
	o, w, is := st.pool, st.waiter, func(other *seat) bool { return other == st }
	o.seats, w.seats = slices.DeleteFunc(o.seats, is), slices.DeleteFunc(w.seats, is)
	o.cancel(st.booking)
	s.count(&st.charge, -1, s.now)
	s.countSeats(w)
}

// countSeats withdraws a job that has all the seats that it can use.
func (s *Scheduler) countSeats(w *waiter) {
	if len(w.seats) == 0 && !w.withdrawn && s.seated.Len() == 0 {
		return
	}
	wanted := w.job.Count()
	if w.job.Spec.Array.GetThrottle() > 0 {
		wanted = 1
	}
	if len(w.seats) > wanted {
		s.unseat(w.seats[len(w.seats)-1])
		return
	}
	w.withdraw(len(w.seats) == wanted)
	s.postSeated(w.job.Id, len(w.seats) > 0)
}

// checkSeats gives up the seats that are of no more use, and returns the start
// of the first that is ready.
func (o *pool) checkSeats() *start {
	for i := 0; i < len(o.seats); i++ {
		switch st := o.seats[i]; {
		case st.lost():
		case st.ready():
			return st.start
		case o.now < st.expires:
			o.alarm = min(o.alarm, st.expires)
			continue
		default:
			for _, victim := range st.victims {
				victim.stuck = true
			}
			o.dropPlans()
		}
		o.unseat(o.seats[i])
		i--
	}
	return nil
}

// lost reports whether the seat's nodes or its reservation have been taken away.
func (st *seat) lost() bool {
	return !st.lane.line.queue.open || slices.ContainsFunc(st.booking.Parts, func(part timeline.Part) bool {
		m := st.pool.slots[part.Node]
		return !m.up || m.held() && m.condo != st.booking.Tag.condo && !st.booking.Tag.partition.yields()
	})
}

func (st *seat) ready() bool {
	return !slices.ContainsFunc(st.victims, func(r *runner) bool { return st.pool.running[r.job.Id] == r }) &&
		!slices.ContainsFunc(st.booking.Parts, func(part timeline.Part) bool { return !st.pool.slots[part.Node].idle().Covers(part.Amount) })
}
