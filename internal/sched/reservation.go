package sched

import (
	"cmp"
	"iter"
	"slices"

	"quad/internal/hostlist"
	"quad/internal/refusal"
	"quad/internal/timeline"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// bookedAhead is how many occurrences of a reservation are on the timeline.
const bookedAhead = 3

// calendar is what changes at instants that are known in advance.
type calendar struct {
	// occurrences holds the present or next one of each reservation, by start.
	occurrences []*occurrence
	reserved    []holding
	// shelved lists the lanes that wait for an occurrence to end.
	shelved []*lane
	// turnsAt is when an occurrence next begins or ends, and termsChangeAt a condo's term.
	turnsAt, termsChangeAt int64
}

// occurrence is one of the times that a reservation holds. It never changes.
type occurrence struct {
	*workspace.Reservation
	timeline.Window
	machines []*machine // in order
}

// blocks reports whether a job that begins now runs into the occurrence, which may be nil.
func (occ *occurrence) blocks(now, limit int64) bool {
	return occ != nil && reachOf(now, limit) > occ.From
}

func (s *site) machinesOf(r *workspace.Reservation) []*machine {
	var machines []*machine
	for _, name := range r.Nodes {
		if m := s.machineNamed[name]; m != nil {
			machines = append(machines, m)
		}
	}
	slices.SortFunc(machines, byOrder)
	return slices.Compact(machines)
}

// turnCalendar puts the reservations on the timeline as they now stand.
func (s *Scheduler) turnCalendar() {
	for _, o := range s.pools {
		o.dropPlans()
	}
	for _, h := range s.reserved {
		h.pool.cancel(h.booking)
	}
	for _, m := range s.machines {
		m.reservedUntil = 0
	}
	s.occurrences, s.reserved, s.turnsAt = nil, nil, never
	for _, r := range s.tree.Reservations {
		s.reserve(r)
	}
	slices.SortStableFunc(s.occurrences, func(a, b *occurrence) int { return cmp.Compare(a.From, b.From) })

	for _, o := range s.pools {
		for _, q := range o.queues {
			s.setHours(q)
			q.forget()
		}
		o.stirs++
		o.findHeads() // so that the queues to be dropped have none
		gone := func(q *queue) bool { return q.reservation != nil && len(q.classes) == 0 }
		o.queues = slices.DeleteFunc(o.queues, gone)
		for _, p := range o.members {
			p.queues = slices.DeleteFunc(p.queues, gone)
		}
	}
	for _, c := range s.classes { // in any order, as each is judged alone
		if c.asked != nil {
			s.findBarrier(c)
			s.park(c, c.obstacle)
		}
	}
	for _, l := range s.shelved {
		l.shelved = false
		l.refresh()
	}
	s.shelved, s.standing = nil, nil
}

func (s *Scheduler) reserve(r *workspace.Reservation) {
	machines, after := s.machinesOf(r), s.now
	for n := range bookedAhead {
		start, end, ok := r.Occurrence(after, s.Zone)
		if !ok {
			return
		}
		window := timeline.Window{From: start, Until: end}
		if after = end; n == 0 {
			s.occurrences, s.turnsAt = append(s.occurrences, &occurrence{r, window, machines}), min(s.turnsAt, end)
		}
		if start > s.now {
			s.turnsAt = min(s.turnsAt, start)
		}
		bookings := map[*pool]*booking{}
		for _, m := range machines {
			if bookings[m.pool] == nil {
				bookings[m.pool] = &booking{Window: window, Tag: tag{reservation: r, user: anyUser}}
			}
			bookings[m.pool].Parts = append(bookings[m.pool].Parts, timeline.Part{Node: m.slot, Amount: m.capacity})
			m.reservedUntil = max(m.reservedUntil, end)
		}
		for _, o := range s.pools {
			if b := bookings[o]; b != nil {
				o.book(b)
				s.reserved = append(s.reserved, holding{o, b})
			}
		}
	}
}

// queueFor returns the queue for a partition's jobs that name a reservation, or
// that name none. It returns nil if there is no such reservation.
func (s *Scheduler) queueFor(p *partition, reservation string) *queue {
	for _, q := range p.queues {
		if q.reservation.GetName() == reservation {
			return q
		}
	}
	r := s.tree.Reservation(reservation)
	if r == nil {
		return nil
	}
	q := p.addQueue(&queue{reservation: r, tier: int64(p.Tier) + reservationTier})
	s.setHours(q)
	return q
}

// setHours opens a reservation's queue while it holds.
func (s *Scheduler) setHours(q *queue) {
	if q.reservation != nil {
		start, end, ok := q.reservation.Occurrence(s.now, s.Zone)
		q.open, q.closesAt = ok && start <= s.now, end
	}
}

// findBarrier finds the first occurrence that, with those before it, leaves a
// class too few nodes.
func (s *Scheduler) findBarrier(c *class) {
	if c.barrier = nil; c.queue.reservation != nil {
		return
	}
	for i, occ := range s.occurrences {
		reserved := func(m *machine) bool {
			return slices.ContainsFunc(s.occurrences[:i+1], func(o *occurrence) bool { return includes(o.machines, m) })
		}
		if c.place(without(c.surveyEmpty(false), reserved)) == nil {
			c.barrier = occ
			return
		}
	}
}

// without narrows a survey.
func without(look survey, unwanted func(*machine) bool) survey {
	return func(k *kind) iter.Seq[offer] {
		return func(yield func(offer) bool) {
			for o := range look(k) {
				if !unwanted(o.machine) && !yield(o) {
					return
				}
			}
		}
	}
}

func (s *Scheduler) shelve(l *lane) {
	l.shelved, s.shelved = true, append(s.shelved, l)
	l.refresh()
}

// reaching returns a running job that reaches an instant on a machine, or nil.
// Those that name the reservation do not count.
func (m *machine) reaching(r *workspace.Reservation, instant int64) *runner {
	for b := range m.pool.line.Begun(m.slot) {
		j := b.Tag.runner.job
		if cmp.Or(j.DueAt(m.pool.now), forever) > instant && !b.Tag.runner.stopping && j.Spec.Shape.GetReservation() != r.Name {
			return b.Tag.runner
		}
	}
	return nil
}

// CheckRunning refuses a new or changed reservation that running jobs reach into.
func (s *Scheduler) CheckRunning(r *workspace.Reservation) error {
	start, _, ok := r.Occurrence(s.now, s.Zone)
	for _, m := range s.machinesOf(r) {
		if busy := m.reaching(r, start); ok && busy != nil {
			return refusal.New(refusal.Code_WrongState, "Requested nodes are busy: job %d may run on %s past %s", busy.job.Id, m.name, timespec.Format(start)).
				WithHint("start later, choose other nodes, or add Flags=IGNORE_JOBS")
		}
	}
	return nil
}

// PickNodes chooses so many nodes for a reservation that names none, from its
// partition or else the default one.
func (s *Scheduler) PickNodes(r *workspace.Reservation, count int) ([]string, error) {
	var named []string
	if r.Partition != "" {
		named = []string{r.Partition}
	}
	partitions, err := s.partitionsNamed(named)
	if err != nil {
		return nil, err
	}
	taken := map[*machine]bool{}
	for _, occ := range s.occurrences {
		if occ.Name != r.Name && clash(r, occ.Reservation, s.now, s.Zone) {
			for _, m := range occ.machines {
				taken[m] = true
			}
		}
	}
	start, _, _ := r.Occurrence(s.now, s.Zone)
	var idle, busy []string
	for _, m := range s.machines {
		switch {
		case !m.up || taken[m] || !slices.Contains(m.kind.partitions, partitions[0]):
		case m.reaching(r, start) == nil:
			idle = append(idle, m.name)
		case r.IgnoreJobs:
			busy = append(busy, m.name)
		}
	}
	names := slices.Concat(idle, busy)
	if count < 1 || len(names) < count {
		return nil, refusal.New(refusal.Code_WrongState, "Requested nodes are busy: the reservation asks for %d nodes, and partition %q has %d free at %s",
			count, partitions[0].Name, len(names), timespec.Format(start)).WithHint("ask for fewer, start later, or add Flags=IGNORE_JOBS")
	}
	return slices.SortedFunc(slices.Values(names[:count]), hostlist.Compare), nil
}
