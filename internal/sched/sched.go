// Package sched decides which waiting jobs start, and where.
//
// It does no I/O and reads no clock, so the same events always yield the same
// decisions. One goroutine owns a Scheduler; others read a Standing, or call
// Forecast and Why. Callers must store a decision before telling a node, or a
// crash could run the job twice.
//
// Jobs go in order of partition tier, priority and age. The first jobs of each
// queue that are blocked hold plans, bookings on the timeline, and a later job
// starts only if it leaves every plan ahead of it intact.
//
// An event costs what it changed. A queue is sorted two ways. Each user's jobs
// form a line, which moves as one when fair share changes and sleeps while a
// limit holds it. Jobs of one shape form a class, which is rejected once and
// stays so until a node gains room that it could use. Nodes are indexed by what
// they have free; and a plan is made only once a later job could start, and is
// then adjusted rather than made again.
package sched

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/fairshare"
	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/workspace"
)

// Scheduler holds the queue and what is free. A change to the nodes, partitions
// or policy needs a new one.
type Scheduler struct {
	*site
	*charter
	now int64

	requests requestCache
	queued   map[job.ID]*waiter
	running  map[job.ID]*runner
	classes  map[classKey]*class
	serial   uint64
	// private holds the users who have asked for nodes shared with nobody else.
	// Their jobs get classes of their own.
	private map[uint32]bool
	// Whether any node has come or gone since the classes were last sorted.
	nodesCame, nodesWent bool

	accounting
	calendar
	judging
	board
	condos      []*condo
	preemptions []Preemption

	// Scratch.
	glimpse   view
	key       []byte
	shortlist []head
	open      []*class
	lanes     []*lane
}

// New returns a scheduler with no jobs.
func New(cfg Config) *Scheduler {
	s := &Scheduler{}
	s.init(cfg, cfg.Usage.GetAsOf())
	return s
}

func (s *Scheduler) init(cfg Config, now int64) {
	cfg.Tree = cmp.Or(cfg.Tree, initialTree)
	*s = Scheduler{
		site: newSite(cfg), charter: newCharter(cfg), now: now,
		queued: map[job.ID]*waiter{}, running: map[job.ID]*runner{}, classes: map[classKey]*class{}, private: map[uint32]bool{},
	}
	s.accounting = newAccounting(fairshare.NewLedger(s.tree, s.HalfLife), cfg.Usage, now)
	s.judging = newJudging(cfg.Model)
	for _, o := range s.pools {
		o.Scheduler = s
	}
	for _, p := range s.partitions {
		p.addQueue(&queue{tier: int64(p.Tier), open: true})
	}
	s.addCondos()
	s.turnCalendar()
}

var initialTree = workspace.InitialTree()

// Resume returns cfg with the records, usage and model as they are now, for the
// scheduler that is to replace this one.
func (s *Scheduler) Resume(cfg Config) Config {
	cfg.Tree, cfg.Usage, cfg.Model = s.tree, s.Usage(), s.model
	return cfg
}

// SetTree adopts records that Check has passed, keeping the queue and usage.
func (s *Scheduler) SetTree(tree *workspace.Tree) {
	cfg, old := s.cfg, s.charter
	cfg.Tree = tree
	next := newCharter(cfg)
	s.ledger.SetTree(tree, s.now)
	reserved := !slices.EqualFunc(old.tree.Reservations, tree.Reservations, (*workspace.Reservation).EqualVT)
	s.charter = next
	if next.personal != old.personal || next.gambles != old.gambles || next.ageRate != old.ageRate || len(tree.Condos) > 0 && reserved ||
		!slices.EqualFunc(old.tree.Condos, tree.Condos, (*workspace.Condo).EqualVT) ||
		!slices.EqualFunc(old.tree.Licenses, tree.Licenses, (*workspace.License).EqualVT) {
		s.rebuild()
		return
	}
	s.requests = requestCache{}
	stale := s.staleAccounts()
	moved := s.dequeueAll(func(w *waiter) bool {
		return reserved && w.job.Spec.Shape.GetReservation() != "" ||
			len(stale) > 0 && slices.ContainsFunc(w.spots, func(at spot) bool { return stale[at.lane.line.account] })
	})
	s.replaceAccounts(stale)
	if reserved {
		s.turnCalendar()
	}
	s.recalculate()
	for _, j := range moved {
		s.Enqueue(j)
	}
}

// rebuild starts afresh from the jobs, for changes that touch everything.
func (s *Scheduler) rebuild() {
	old, cfg := *s, s.Resume(s.cfg)
	s.init(cfg, old.now)
	s.preemptions, s.submitted = old.preemptions, old.submitted
	s.recountSubmitted()
	for _, m := range old.machines {
		s.SetAvailable(m.name, m.up)
	}
	for _, id := range slices.Sorted(maps.Keys(old.running)) {
		s.Occupy(old.running[id].job, s.now)
		s.running[id].stopping = old.running[id].stopping
	}
	for _, id := range slices.Sorted(maps.Keys(old.queued)) {
		s.Enqueue(old.queued[id].job)
	}
}

// SetAvailable says whether a node takes new jobs.
func (s *Scheduler) SetAvailable(name string, available bool) {
	m := s.machineNamed[name]
	if m == nil || m.up == available {
		return
	}
	m.setUp(available)
	s.notesChanged, s.down = true, nil
	if m.condo != nil {
		m.condo.untidy = true
	}
	if available {
		s.nodesCame = true
		m.pool.freed(m)
	} else {
		s.nodesWent, m.pool.dirty = true, true
		m.pool.taken(m)
	}
}

// Advance moves the clock forward. Call it before reporting what happened at
// that instant, so that usage is charged up to it.
func (s *Scheduler) Advance(now int64) {
	if now <= s.now {
		return
	}
	s.now = now
	if now >= s.termsChangeAt {
		s.rebuild()
	}
	if now >= s.turnsAt {
		s.turnCalendar()
	}
	for _, o := range s.pools {
		o.dirty = o.dirty || o.alarm <= now
	}
}

// never is the instant of an alarm that is not set.
const never = math.MaxInt64

// NextAlarm is the next instant at which Next may find work although nothing
// has happened, or zero for none. It is meaningful once Next has nothing more.
func (s *Scheduler) NextAlarm() int64 {
	if len(s.queued) == 0 {
		return 0
	}
	at := min(s.termsChangeAt, s.turnsAt)
	if s.periodic {
		at = min(at, s.recalculateAt)
	}
	for _, o := range s.pools {
		at = min(at, o.alarm)
	}
	if at == never {
		return 0
	}
	return max(at, s.now+1)
}

// Next returns the next job to start now. The caller must then call Occupy with
// the started record, and Dequeue unless the queued one still waits.
func (s *Scheduler) Next(now int64) (id job.ID, a *job.Allocation, ok bool) {
	s.Advance(now)
	if len(s.queued) > 0 && s.periodic && s.now >= s.recalculateAt {
		s.recalculate()
	}
	s.review()
	s.sortClasses()
	for {
		var best *start
		for _, o := range s.pools {
			if st := o.next(); st != nil && (best == nil || st.rank.before(best.rank)) {
				best = st
			}
		}
		switch {
		case best == nil:
			return 0, nil, false
		case best.seat != nil:
			s.unseat(best.seat)
			return best.rank.id, best.allocation, true
		}
		o := best.lane.class.partition.pool
		o.dropPlansOf(best.rank.id) // an array's next task needs a plan of its own
		if len(best.victims) == 0 {
			return best.rank.id, best.allocation, true
		}
		s.seat(best)
	}
}

// newTree returns a B-tree for use by one goroutine.
func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

// LicensesInUse returns how many of each licence running jobs hold.
func (s *Scheduler) LicensesInUse() map[string]uint32 {
	used := map[string]uint32{}
	for _, m := range s.licenses {
		used[m.name] = uint32(m.capacity.CPUs - m.idle().CPUs)
	}
	return used
}

// holderOf returns what decides a job's limits in a partition, which may be nil.
func holderOf(spec *job.Spec, p *partition) limit.Holder {
	h := limit.Holder{Association: associationOf(spec), QOS: cmp.Or(spec.Qos, workspace.NormalQOS)}
	if p != nil {
		h.PartitionQOS = p.Qos
	}
	return h
}

func associationOf(spec *job.Spec) workspace.Association {
	return workspace.Association{Workspace: spec.Account, User: spec.User}
}
