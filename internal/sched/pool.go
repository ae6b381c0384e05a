package sched

import (
	"slices"

	"quad/internal/timeline"
)

// pool is the partitions that share nodes, directly or through others, with the
// timeline of those nodes. What happens in one pool affects no other.
type pool struct {
	machines   []*machine // by slot
	partitions []*partition
	line       *timeline.Timeline[tag]
	// heads holds the first job of each partition, in order, during a pass.
	heads []*lane
	// dirty says that a job may be able to start.
	dirty bool
}

// newPools divides a site into pools. The nodes that are in no partition make
// one of their own.
func newPools(s *site) []*pool {
	pools := []*pool{{}}
	for _, p := range s.partitions {
		if p.pool == nil {
			pools = append(pools, &pool{})
			pools[len(pools)-1].absorb(p)
		}
	}
	for _, m := range s.machines {
		if m.pool = pools[0]; len(m.kind.partitions) > 0 {
			m.pool = m.kind.partitions[0].pool
		}
		m.slot, m.pool.machines = len(m.pool.machines), append(m.pool.machines, m)
	}
	for _, o := range pools {
		capacities := make([]timeline.Amount, len(o.machines))
		for slot, m := range o.machines {
			capacities[slot] = m.capacity
		}
		o.line = timeline.New[tag](capacities)
		for _, m := range o.machines {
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
	p.pool, o.partitions = o, append(o.partitions, p)
	for _, k := range p.kinds {
		for _, neighbour := range k.partitions {
			o.absorb(neighbour)
		}
	}
}

// book puts a booking on the timeline, and drops the plans that it breaks.
func (o *pool) book(b *booking) {
	o.line.Add(b)
	o.countPrivate(b, 1)
	for _, part := range b.Parts {
		o.taken(o.machines[part.Node])
	}
}

// cancel takes a booking off the timeline.
func (o *pool) cancel(b *booking) { o.replace(b, nil) }

// replace takes a booking off the timeline, in favour of an earlier one if that
// is not nil. A machine that gives as much to both has gained nothing for jobs
// that start now.
func (o *pool) replace(old, earlier *booking) {
	o.line.Remove(old)
	o.countPrivate(old, -1)
	if earlier != nil {
		o.book(earlier)
	}
	for _, part := range old.Parts {
		if m := o.machines[part.Node]; partOn(earlier, m).Covers(part.Amount) {
			o.review(m)
		} else {
			o.freed(m)
		}
	}
}

func (o *pool) countPrivate(b *booking, sign int) {
	if b.Tag.private {
		for _, part := range b.Parts {
			o.machines[part.Node].private += sign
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
	o.review(m)
	o.dirty = true
	if m.vacant() {
		for _, p := range m.kind.partitions {
			p.gain(m)
		}
	}
}

// taken follows a machine's losing room, now or later.
func (o *pool) taken(m *machine) {
	m.relist()
	o.review(m)
	for _, p := range m.kind.partitions {
		if p.plan != nil && !p.plan.holdsOn(m) {
			o.drop(p)
		}
	}
}

// review lets the plans that could use a machine look at it again.
func (o *pool) review(m *machine) {
	for _, p := range m.kind.partitions {
		if p.plan != nil {
			p.plan.look(m)
		}
	}
}

// drop gives up a partition's plan.
func (o *pool) drop(p *partition) {
	b := p.plan.booking
	if p.plan = nil; b != nil {
		o.cancel(b)
	}
}

// plansBehind reports whether any plan is for a job that comes after r, or is
// for that very job.
func (o *pool) plansBehind(r rank) bool {
	return slices.ContainsFunc(o.partitions, func(p *partition) bool {
		return p.plan != nil && (r.before(p.plan.rank) || r.id == p.plan.rank.id)
	})
}
