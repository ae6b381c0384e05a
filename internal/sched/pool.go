package sched

import (
	"slices"

	"quad/internal/timeline"
)

// pool is the partitions that share nodes, directly or through others, with the
// timeline of those nodes. Only limits reach from one pool into another.
type pool struct {
	*Scheduler
	// slots holds its machines, and after them the licences.
	slots   []*machine
	members []*partition
	queues  []*queue
	line    *timeline.Timeline[tag]
	// heads holds those of every queue, in order.
	heads []*head
	seats []*seat
	// grace is the longest that a preempted job is given to stop.
	grace int64
	// stirs counts the times that a condo's hardware has gained room.
	stirs int
	// dirty says that a job may be able to start, as one may from alarm on.
	dirty bool
	alarm int64
}

// newPools divides a site into pools. The nodes that are in no partition make
// one of their own. Licences join all the partitions in one.
func newPools(s *site) []*pool {
	pools := []*pool{{}}
	for _, p := range s.partitions {
		if p.pool == nil && (len(pools) == 1 || len(s.licenses) == 0) {
			pools = append(pools, &pool{})
		}
		pools[len(pools)-1].absorb(p)
	}
	for _, m := range slices.Concat(s.machines, s.licenses) {
		if m.pool = pools[0]; len(m.kind.partitions) > 0 {
			m.pool = m.kind.partitions[0].pool
		}
		m.slot, m.pool.slots = len(m.pool.slots), append(m.pool.slots, m)
	}
	for _, o := range pools {
		capacities := make([]timeline.Amount, len(o.slots))
		for slot, m := range o.slots {
			capacities[slot] = m.capacity
		}
		o.line, o.alarm = timeline.New[tag](capacities), never
		for _, m := range o.slots {
			m.relist()
		}
	}
	return pools
}

// absorb adds a partition, and all that share nodes with it.
func (o *pool) absorb(p *partition) {
	if p.pool != nil {
		return
	}
	p.pool, o.members = o, append(o.members, p)
	if p.yields() {
		o.grace = max(o.grace, p.GraceTime)
	}
	for _, k := range p.kinds {
		for _, neighbour := range k.partitions {
			o.absorb(neighbour)
		}
	}
}

// book puts a booking on the timeline, and drops the plans that it breaks.
func (o *pool) book(b *booking) {
	o.line.Add(b)
	o.mark(b, 1)
	for _, part := range b.Parts {
		o.taken(o.slots[part.Node])
	}
}

// cancel takes a booking off the timeline.
func (o *pool) cancel(b *booking) { o.replace(b, nil) }

// replace takes a booking off the timeline, in favour of an earlier one if that
// is not nil. A machine that gives as much to both has gained nothing for jobs
// that start now.
func (o *pool) replace(old, earlier *booking) {
	o.line.Remove(old)
	o.mark(old, -1)
	if earlier != nil {
		o.book(earlier)
	}
	for _, part := range old.Parts {
		if m := o.slots[part.Node]; partOn(earlier, m).Covers(part.Amount) {
			o.revisit(m)
		} else {
			o.freed(m)
		}
	}
}

// mark counts a booking on its machines, or with a sign of -1 takes it off.
func (o *pool) mark(b *booking, sign int) {
	t := &b.Tag
	if !t.private && !t.yields && t.condo == nil {
		return
	}
	if t.yields {
		t.partition.yielding += sign
	}
	for _, part := range b.Parts {
		m := o.slots[part.Node]
		if t.private {
			m.private += sign
		}
		if t.yields {
			m.host(sign)
		}
		if t.condo != nil && !m.license {
			t.condo.use(m, sign)
		}
	}
}

// partOn returns what a plan's booking, which may be nil, takes of a machine.
func partOn(b *booking, m *machine) timeline.Amount {
	if b == nil {
		return timeline.Amount{}
	}
	at, found := slices.BinarySearchFunc(b.Parts, m.slot, func(p timeline.Part, slot int) int { return p.Node - slot })
	if !found {
		return timeline.Amount{}
	}
	return b.Parts[at].Amount
}

// freed follows a machine's gaining room, now or later.
func (o *pool) freed(m *machine) {
	m.relist()
	o.revisit(m)
	if o.dirty = true; m.equivalent || m.license {
		o.stirs++
	}
	if m.promising() {
		for _, p := range m.kind.partitions {
			for _, q := range p.queues {
				if q.condo == nil {
					q.gain(m)
				}
			}
		}
	}
}

// taken follows a machine's losing room, now or later.
func (o *pool) taken(m *machine) {
	m.relist()
	o.revisit(m)
	for _, h := range o.heads {
		if h.plan != nil && !h.plan.holdsOn(m) {
			o.drop(h)
		}
	}
}

// revisit lets the plans look at a machine again.
func (o *pool) revisit(m *machine) {
	for _, h := range o.heads {
		if h.plan != nil {
			h.plan.look(m)
		}
	}
}

// drop gives up a head's plan, if it has one.
func (o *pool) drop(h *head) {
	pl := h.plan
	if h.plan = nil; pl != nil && pl.booking != nil {
		o.cancel(pl.booking)
	}
}

func (o *pool) dropPlans() {
	for _, h := range o.heads {
		o.drop(h)
	}
}

func (o *pool) dropPlansOf(id uint64) {
	for _, h := range o.heads {
		if h.rank.id == id {
			o.drop(h)
		}
	}
}
