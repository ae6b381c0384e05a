package sched

import (
	"slices"

	"quad/internal/job"
	"quad/internal/timespec"
)

// start is a job that can start now, or once its victims have stopped.
type start struct {
	lane       *lane
	rank       rank
	allocation *job.Allocation
	victims    []*runner
	// seat is set if the job has one, and its victims have gone.
	seat *seat
}

func (r *request) allocate(portions []portion, limit int64) *job.Allocation {
	a := &job.Allocation{Partition: r.partition.Name, TimeLimit: limit, Shares: make([]*job.Share, len(portions))}
	for i, p := range portions {
		amount := r.amountOn(p)
		a.Shares[i] = &job.Share{
			Node: p.on.machine.name, Tasks: uint32(p.tasks),
			Cpus: uint32(amount.CPUs), Memory: uint64(amount.Memory), Gpus: amount.GPUs.Indexes(),
		}
	}
	return a
}

// next returns the first job in the order that can start now, or nil.
func (o *pool) next() *start {
	// A pass that moves a plan may have made room for a job that it passed over.
	for o.dirty {
		o.alarm = never
		st := o.checkSeats()
		if st == nil {
			o.findHeads()
			o.tendCondos()
			o.revisePlans(o.now)
			o.dirty = false
			st = o.pass()
		}
		if st != nil {
			o.dirty = true
			return st
		}
	}
	return nil
}

// pass tries each head, and after it the jobs that come before the next.
func (o *pool) pass() *start {
	for _, q := range o.queues {
		q.untried, q.gains = len(q.heads), q.news.gains
	}
	level := firstRank
	for _, h := range o.heads {
		if st := o.backfill(level, h.rank); st != nil {
			return st
		}
		if st := o.tryHead(h); st != nil {
			return st
		}
		h.queue().untried--
		level = h.rank.next()
	}
	if st := o.backfill(level, lastRank); st != nil {
		return st
	}
	for _, q := range o.queues {
		if q.gains == q.news.gains {
			q.clearNews()
		}
	}
	return nil
}

func (o *pool) tryHead(h *head) *start {
	l, q := h.lane, h.queue()
	if q.condo != nil {
		return q.condo.try(h)
	}
	t := trial{lane: l, rank: h.rank, level: h.rank, self: h.rank.id, ahead: q.heads[:len(q.heads)-q.untried]}
	t.patient = h.plan != nil && h.plan.at() > o.now+1 && len(o.occurrences) == 0
	return t.try()
}

// trial is an attempt to start one job.
type trial struct {
	lane *lane
	rank rank
	// The job heeds the plans before level, but for those of the job self.
	level rank
	self  job.ID
	// ahead is the heads of its queue that come before it.
	ahead []*head
	// patient says that its plan shows preemption to be of no use yet.
	patient bool
}

// try returns how the job can start now, or nil.
func (t *trial) try() *start {
	l, c := t.lane, t.lane.class
	span, need := l.span, l.need
	if span < l.limit && c.partition.pool.cautious(t.level) {
		span, need = l.limit, l.shortest()
	}
	if c.rejects(need, t.level) || !l.line.allows(c.demand, l.shortest(), t.ahead) {
		return nil
	}
	if span > need && !t.affords(span) {
		span = need
	}
	v, portions := t.fit(c, span, need)
	if portions == nil {
		return nil
	}
	if st := t.finish(v, v.vacancies, portions); st != nil {
		return st
	}
	// It would be given more than a limit allows, but might not be on other hardware.
	for _, only := range c.partition.kinds {
		look := without(v.vacancies, func(m *machine) bool { return m.kind != only })
		if portions := c.place(look); portions != nil {
			if st := t.finish(v, look, portions); st != nil {
				return st
			}
		}
	}
	return nil
}

// affords reports whether limits let the job have a time limit above its least.
func (t *trial) affords(seconds int64) bool {
	n, d := t.lane.line, t.lane.class.demand
	return n.account.rules.Broken(d, seconds) == nil && n.allows(d, seconds, t.ahead)
}

// fit finds room for a job of a class that would like span and accepts need. A
// failure holds for the later jobs that need as long, and is remembered. The
// view is good until the next call.
func (t *trial) fit(c *class, span, need int64) (*view, []portion) {
	o, widest := c.partition.pool, seesAll
	if c.queue.hasPrey() && !t.patient {
		widest = seesNoPrey
	}
	v := &o.glimpse
	*v = c.viewNow(firstRank, 0, 0, widest)
	portions := v.place()
	switch {
	case portions == nil && t.patient && c.queue.hasPrey():
		c.tooLong, c.rejectedAt = need, t.level
		return v, nil
	case portions == nil:
		c.tooLong, c.rejectedAt = 0, firstRank
		return v, nil
	}
	if planned := o.planAhead(t.level, o.now); !planned && widest == seesAll && o.bare() {
		v.limit = span
		return v, portions
	}
	for _, sight := range slices.Compact([]sight{seesAll, widest}) {
		for limit := span; limit > 0; limit = o.shorten(need, limit) {
			if *v = c.viewNow(t.level, t.self, limit, sight); sight != seesAll {
				v.window.Until += o.grace
			}
			if portions = v.place(); portions != nil {
				return v, portions
			}
		}
	}
	c.reject(need, t.level)
	return v, nil
}

// bare reports whether nothing but plans could lie in a job's way once it has begun.
func (o *pool) bare() bool { return len(o.occurrences)+len(o.seats)+len(o.condos) == 0 }

// timeUntil returns the longest limit with which a job ends by an instant.
func (o *pool) timeUntil(instant int64) int64 { return min(instant-o.now, timespec.Unlimited-1) }

// shorten returns the longest limit below the one given that a job accepts and
// that ends before some plan or reservation begins, or zero if there is none.
func (o *pool) shorten(need, limit int64) (longest int64) {
	if need == limit {
		return 0
	}
	consider := func(begin int64) {
		if gap := o.timeUntil(begin); gap >= need && gap < limit {
			longest = max(longest, gap-gap%timespec.Minute, need)
		}
	}
	for _, h := range o.heads {
		if h.plan != nil && h.plan.booking != nil {
			consider(h.plan.at())
		}
	}
	for _, occ := range o.occurrences {
		consider(occ.From)
	}
	return max(longest, need)
}

// finish turns room that a view has found into a start, or returns nil if what
// the job would be given passes a limit.
func (t *trial) finish(v *view, look survey, portions []portion) *start {
	l, c := t.lane, t.lane.class
	st, o, limit := &start{lane: l, rank: t.rank}, c.partition.pool, v.limit
	if v.sight == seesAll {
		portions = c.underFewSwitches(portions, look)
	} else {
		portions, st.victims = v.chooseVictims(portions, look)
	}
	if l.span < l.limit { // it is only expected to be short
		if limit = l.limit; !t.affords(limit) {
			limit = l.shortest()
		}
	}
	if closes := c.queue.closesAt; closes != 0 {
		limit = min(limit, closes-o.now)
	}
	st.allocation = c.allocate(portions, limit)
	if owner := c.queue.condo; owner != nil {
		st.allocation.Condo = owner.Name
	}
	if rules := l.line.account.rules; len(rules.Each)+len(rules.Running) > 0 {
		d := o.demandOf(c.shape, st.allocation)
		if rules.Broken(d, limit) != nil || !l.line.allows(d, limit, t.ahead) {
			return nil
		}
	}
	return st
}
