package sched

import (
	"cmp"
	"slices"

	"quad/internal/workspace"
)

// condo is an entitlement during its term.
//
// The owner's jobs run on no more nodes than it bought, and share no node with
// another owner's, so there are always enough nodes to make up its number. While
// one of its jobs waits it holds that many, and no job that cannot be preempted
// starts on them unless it ends before those that are there. Those end within
// the promise, as no longer one starts on such hardware.
type condo struct {
	*workspace.Condo
	queue *queue
	// hardware is the equivalent machines, least memory first.
	hardware []*machine
	// claimed is those that run its jobs or are held for them.
	claimed []*machine
	// untidy says that claimed may have some to give up.
	untidy bool

	// holding says that a job waits. The held nodes are to be free by deadline,
	// and are clearing while that leaves a preempted job no more than its grace.
	holding, clearing bool
	deadline          int64
}

// hardwareOf returns the machines that are equivalent to a condo's, less those
// that are reserved for anything but maintenance.
func (s *site) hardwareOf(c *workspace.Condo, tree *workspace.Tree) []*machine {
	reserved := map[string]bool{}
	for _, r := range tree.Reservations {
		for _, name := range r.Nodes {
			reserved[name] = reserved[name] || !r.Maintenance
		}
	}
	var hardware []*machine
	for _, k := range s.partitionNamed[c.Partition].kinds {
		if c.Feature == "" || slices.Contains(k.features, c.Feature) {
			hardware = append(hardware, k.machines...)
		}
	}
	hardware = slices.DeleteFunc(hardware, func(m *machine) bool { return reserved[m.name] })
	slices.SortFunc(hardware, func(a, b *machine) int {
		return cmp.Or(cmp.Compare(a.capacity.Memory, b.capacity.Memory), byOrder(a, b))
	})
	return hardware
}

func (s *Scheduler) addCondos() {
	s.termsChangeAt = never
	for _, record := range s.tree.Condos {
		for _, at := range []int64{record.Start, record.End} {
			if at > s.now {
				s.termsChangeAt = min(s.termsChangeAt, at)
			}
		}
		p := s.partitionNamed[record.Partition]
		if p == nil || !record.InTerm(s.now) {
			continue
		}
		c := &condo{Condo: record, hardware: s.hardwareOf(record, s.tree)}
		c.queue = p.addQueue(&queue{condo: c, tier: ownerTier, open: true})
		for _, m := range c.hardware {
			m.equivalent = true
		}
		s.condos = append(s.condos, c)
	}
}

func (s *Scheduler) condoNamed(name string) *condo {
	if at := slices.IndexFunc(s.condos, func(c *condo) bool { return c.Name == name }); at >= 0 {
		return s.condos[at]
	}
	return nil
}

// condosOf returns the entitlements that a member shares.
func (s *Scheduler) condosOf(a workspace.Association) []*condo {
	var shared []*condo
	for _, c := range s.condos {
		if s.tree.Shares(c.Condo, a) {
			shared = append(shared, c)
		}
	}
	return shared
}

// covers reports whether a request fits the entitlement, whichever nodes make it up.
func (c *condo) covers(r *request) bool {
	if r.partition != c.queue.partition || r.minNodes == 0 || len(r.listed)+len(r.excluded) > 0 || r.shape.Contiguous {
		return false
	}
	smallest := slices.DeleteFunc(slices.Clone(c.hardware), func(m *machine) bool { return m.capacity.CPUs == 0 })
	if !slices.ContainsFunc(r.variants, func(variant kindSet) bool {
		return !slices.ContainsFunc(smallest, func(m *machine) bool { return !variant[m.kind.id] })
	}) {
		return false
	}
	var offers []offer
	for _, m := range smallest[:min(len(smallest), int(c.Nodes))] {
		if o := r.offerOn(m, m.capacity); o.machine != nil {
			offers = append(offers, o)
		}
	}
	return r.place(surveyOf(offers)) != nil
}

// held reports whether an owner's job waits for the machine.
func (m *machine) held() bool { return m.condo != nil && m.condo.holding }

// due is when the machine's open-access jobs that cannot be preempted will have ended.
func (m *machine) due() int64 {
	for b := range m.pool.line.Begun(m.slot) {
		if !b.Tag.yields && b.Tag.condo == nil {
			return b.Until
		}
	}
	return 0
}

// leavesPromise reports whether the job may use a condo's hardware without
// putting an owner's start at risk.
func (v *view) leavesPromise(m *machine) bool {
	switch q := v.class.queue; {
	case q.condo != nil:
		return true
	case q.partition.yields():
		return m.condo == nil || !m.condo.clearing
	}
	return v.limit <= m.pool.Promise && (!m.held() || v.window.Until <= m.due())
}

// use counts one of the owner's jobs on a machine, or with a sign of -1 takes it off.
func (c *condo) use(m *machine, sign int) {
	if m.entitled += sign; m.condo == nil {
		m.condo, c.claimed = c, append(c.claimed, m)
	}
	m.condo.untidy = true
}

// soonerFree orders machines by when an owner could have all of them.
func soonerFree(a, b *machine) int {
	return cmp.Or(cmp.Compare(max(a.due(), a.reservedUntil), max(b.due(), b.reservedUntil)), cmp.Compare(a.yielding, b.yielding), byOrder(a, b))
}

// tendCondos lets go of the nodes that owners no longer need, and clears those
// whose deadline is near.
func (o *pool) tendCondos() {
	for _, q := range o.queues {
		if c := q.condo; c != nil {
			c.tidy()
			c.clear()
		}
	}
}

func (c *condo) tidy() {
	o, before := c.queue.partition.pool, c.claimed
	ended := c.holding && len(c.queue.heads) == 0
	if !c.untidy && !ended {
		return
	}
	c.holding, c.untidy = c.holding && !ended, false
	var idle []*machine
	c.claimed = nil
	for _, m := range before {
		if m.condo = nil; m.entitled > 0 {
			c.claimed = append(c.claimed, m)
		} else if m.up && c.holding {
			idle = append(idle, m)
		}
	}
	slices.SortFunc(idle, soonerFree)
	c.claimed = append(c.claimed, idle[:min(len(idle), max(int(c.Nodes)-len(c.claimed), 0))]...)
	for _, m := range c.claimed {
		m.condo = c
	}
	for _, m := range before {
		if ended || m.condo == nil {
			o.freed(m)
		}
	}
}

// clear preempts every job on the held nodes once the deadline is near.
func (c *condo) clear() {
	o, was := c.queue.partition.pool, c.clearing
	c.clearing = c.holding && o.grace > 0 && c.deadline-o.grace <= o.now && o.now <= c.deadline
	switch {
	case c.clearing:
		o.alarm = min(o.alarm, c.deadline+1)
	case c.holding && o.now < c.deadline-o.grace:
		o.alarm = min(o.alarm, c.deadline-o.grace)
	}
	if c.clearing == was {
		return
	}
	for _, m := range c.claimed {
		if !c.clearing {
			o.freed(m)
			continue
		}
		for b := range o.line.Begun(m.slot) {
			if b.Tag.yields {
				o.preempt(b.Tag.runner, c.queue.heads[0].rank.id)
			}
		}
		o.taken(m)
	}
}

// unclaimed lists the machines that the owner could take up without putting off
// its jobs that wait.
func (c *condo) unclaimed(now int64) []*machine {
	var machines []*machine
	for _, m := range c.hardware {
		if m.condo == nil && m.up && (!c.holding || m.due() <= max(c.deadline, now) && (!c.clearing || m.yielding == 0)) {
			machines = append(machines, m)
		}
	}
	return machines
}

// try returns how the owner's first job can start. It prefers the nodes that the
// owner uses, and preempts last. If there is no way, it holds nodes.
func (c *condo) try(h *head) *start {
	l, o := h.lane, c.queue.partition.pool
	if h.triedAt == o.stirs {
		return nil
	}
	used := slices.DeleteFunc(slices.Clone(c.claimed), func(m *machine) bool { return m.entitled == 0 })
	spare := int(c.Nodes) - len(used)
	choices := [][]*machine{used}
	if spare > 0 {
		choices = append(choices, slices.Concat(c.claimed, c.unclaimed(o.now)), c.claimed)
	}
	t, limit := trial{lane: l, rank: h.rank}, l.limit
	if !t.affords(limit) {
		limit = l.need
	}
	for _, sight := range []sight{seesAll, seesNoPrey} {
		v := l.class.viewNow(h.rank, h.rank.id, limit, sight)
		if sight != seesAll && !c.queue.hasPrey() || !v.licensed() {
			continue
		}
		for _, machines := range choices {
			look := v.among(machines)
			if portions := l.class.place(look); portions != nil {
				if st := t.finish(&v, look, portions); st != nil && o.newNodes(st) <= max(spare, 0) {
					return st
				}
			}
		}
	}
	c.hold(eligibleSince(o.queued[h.rank.id].job))
	h.triedAt = o.stirs
	return nil
}

// newNodes counts the nodes of a start that run no owner's job yet.
func (s *site) newNodes(st *start) (n int) {
	for _, share := range st.allocation.Shares {
		if s.machineNamed[share.Node].entitled == 0 {
			n++
		}
	}
	return n
}

// hold makes up the owner's number with the nodes that are free soonest.
func (c *condo) hold(since int64) {
	o, changed := c.queue.partition.pool, len(c.claimed)
	if !c.holding {
		c.holding, c.deadline, changed = true, since+o.Promise, 0
	}
	if missing := int(c.Nodes) - len(c.claimed); missing > 0 {
		free := slices.DeleteFunc(slices.Clone(c.hardware), func(m *machine) bool { return m.condo != nil || !m.up })
		slices.SortFunc(free, soonerFree)
		c.claimed = append(c.claimed, free[:min(missing, len(free))]...)
	}
	for _, m := range c.claimed[changed:] {
		if m.condo = c; max(m.due(), o.now) > c.deadline {
			c.deadline = o.now + o.Promise // the job was held back by something else
		}
		o.taken(m)
		o.dirty = true // to set the alarm
	}
}
