// Package sched decides which waiting jobs start, and where.
//
// It does no I/O and reads no clock, so the same events always yield the same
// decisions. One goroutine owns a Scheduler; others read a Standing, or call
// Forecast. Callers must store a decision before telling a node, or a crash
// could run the job twice.
//
// Jobs go in order of partition tier, nice value and age. The first job of each
// partition that is blocked holds a plan, a booking on the timeline, and a
// later job starts only if it leaves every plan ahead of it intact.
//
// An event costs what it changed. Jobs of one shape form a class, which is
// rejected once and stays so until a node gains room that it could use; nodes
// are indexed by what they have free; and a plan is made only once a later job
// could start, and is then adjusted rather than made again.
package sched

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/timeline"
)

// Scheduler holds the queue and what is free. A change to the site needs a new one.
type Scheduler struct {
	*site
	requests requestCache
	queued   map[job.ID]queued
	running  map[job.ID][]holding
	classes  map[string]*class
	// parked holds the classes that cannot start however long they wait, by key.
	parked btree.Map[string, obstacle]
	// private holds the users who have asked for nodes shared with nobody else.
	// Their jobs get classes of their own; those queued before keep off such nodes.
	private map[uint32]bool
	// Whether any node has come or gone since the classes were last sorted.
	nodesCame, nodesWent bool

	standing *Standing
	// parkedChanged says that standing no longer shows parked, or the nodes.
	parkedChanged bool
	down          []*machine // cached by downMachines
	key           []byte     // scratch
}

// holding is what a running job has in one pool. A job has several only if the
// site changed while it ran.
type holding struct {
	pool    *pool
	booking *booking
}

// New returns a scheduler with no jobs.
func New(cfg Config) *Scheduler {
	return &Scheduler{
		site:    newSite(cfg),
		queued:  map[job.ID]queued{},
		running: map[job.ID][]holding{},
		classes: map[string]*class{},
		private: map[uint32]bool{},
	}
}

// SetAvailable says whether a node takes new jobs.
func (s *Scheduler) SetAvailable(name string, available bool) {
	m := s.machineNamed[name]
	if m == nil || m.up == available {
		return
	}
	m.setUp(available)
	s.parkedChanged, s.down = true, nil
	if available {
		s.nodesCame = true
		m.pool.freed(m)
	} else {
		s.nodesWent = true
		m.pool.taken(m)
	}
}

// Next returns the next job to start now. The caller must then call Occupy with
// the started record, and Dequeue unless the queued one still waits.
func (s *Scheduler) Next(now int64) (id job.ID, a *job.Allocation, ok bool) {
	s.sortClasses()
	var best *start
	for _, o := range s.pools {
		if st := o.next(now); st != nil && (best == nil || st.rank.before(best.rank)) {
			best = st
		}
	}
	if best == nil {
		return 0, nil, false
	}
	if p := best.partition; p.plan != nil && p.plan.rank == best.rank {
		p.pool.drop(p) // an array's next task needs a plan of its own
	}
	return best.rank.id, best.allocate(best.portions, best.limit), true
}

// Occupy records that j holds its allocation until it is due. Calling it again
// updates the end. Nodes that the site no longer has are passed over.
func (s *Scheduler) Occupy(j *job.Job, now int64) {
	window := timeline.Window{From: timeline.Present, Until: cmp.Or(j.DueAt(now), forever)}
	owner := tag{
		partition: s.partitionNamed[j.Allocation.GetPartition()],
		user:      int64(j.Spec.GetUid()),
		private:   j.Spec.GetShape().GetSharing() == job.Sharing_SAME_USER,
	}
	if owner.private {
		s.private[j.Spec.Uid] = true
	}
	var holdings []holding
	for _, share := range j.Allocation.GetShares() {
		m := s.machineNamed[share.Node]
		if m == nil {
			continue
		}
		at := slices.IndexFunc(holdings, func(h holding) bool { return h.pool == m.pool })
		if at < 0 {
			at, holdings = len(holdings), append(holdings, holding{m.pool, &booking{Window: window, Tag: owner}})
		}
		amount := timeline.Amount{CPUs: int64(share.Cpus), Memory: int64(share.Memory), GPUs: timeline.GPUsOf(share.Gpus...)}
		holdings[at].booking.Parts = append(holdings[at].booking.Parts, timeline.Part{Node: m.slot, Amount: amount})
	}
	s.Release(j.Id)
	for _, h := range holdings {
		h.pool.book(h.booking)
	}
	s.running[j.Id] = holdings
}

// Release frees what a job holds, if anything.
func (s *Scheduler) Release(id job.ID) {
	for _, h := range s.running[id] {
		h.pool.cancel(h.booking)
	}
	delete(s.running, id)
}

// Use returns what jobs hold on a node.
func (s *Scheduler) Use(name string) *node.Use {
	m := s.machineNamed[name]
	if m == nil {
		return &node.Use{}
	}
	held, jobs := m.pool.line.Held(m.slot)
	return &node.Use{Jobs: uint32(jobs), Cpus: uint32(held.CPUs), Memory: uint64(held.Memory), Gpus: held.GPUs.Indexes()}
}

// newTree returns a B-tree for use by one goroutine.
func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}
