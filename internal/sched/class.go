package sched

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"quad/internal/job"
	"quad/internal/limit"
)

// anyUser stands for the user of a class whose jobs may be anyone's.
const anyUser = -1

// class is the waiting jobs of one queue that have the same shape.
type class struct {
	// shortest is the least need of any listed lane.
	shortest int64
	// A job that needs tooLong or more cannot start, unless its rank is before
	// rejectedAt. That was true when the queue had had seen gains.
	tooLong    int64
	seen       int
	rejectedAt rank

	// request has only its partition and shape if the site has no place for it.
	*request
	note
	queue  *queue
	key    string
	user   int64
	index  int // in the queue
	parked bool

	lanes map[laneKey]*lane
	// cohorts holds those that are listed, by ascending need.
	cohorts []cohort
	// bit stands for it in a classSet.
	bit uint
}

// classSet is a set of classes that may seem to have more in it than it has.
type classSet [16]uint64

func (s *classSet) add(c *class) { s[c.bit/64%uint(len(s))] |= 1 << (c.bit % 64) }

func (s *classSet) has(c *class) bool { return s[c.bit/64%uint(len(s))]&(1<<(c.bit%64)) != 0 }

func (s *classSet) keep(other *classSet) {
	for i := range s {
		s[i] &= other[i]
	}
}

func (s *classSet) fill() {
	for i := range s {
		s[i] = math.MaxUint64
	}
}

func (s *classSet) empty() bool { return *s == classSet{} }

func (s *classSet) meets(other *classSet) bool {
	var common uint64
	for i := range s {
		common |= s[i] & other[i]
	}
	return common != 0
}

// note is what readers are told of a class.
type note struct {
	// obstacle is why its jobs cannot start, however long they wait.
	obstacle job.Reason
	// asked is the class's request.
	asked *request
	// demand is the least that one of its jobs takes.
	demand *limit.Demand
	// barrier is the first occurrence that leaves it too few nodes, or nil.
	barrier *occurrence
}

type classKey struct {
	queue *queue
	key   string
}

func (c *class) private() bool { return c.shape.Sharing == job.Sharing_SAME_USER }

// appendKey encodes what tells a queue's classes apart.
func appendKey(key []byte, p *partition, shape *job.Shape, user int64) []byte {
	key = binary.AppendVarint(binary.AppendUvarint(key, uint64(p.index)), user)
	size := shape.SizeVT()
	key = slices.Grow(key, size)[:len(key)+size]
	_, _ = shape.MarshalToSizedBufferVT(key) // fills the end of key, and cannot fail
	return key
}

func (s *Scheduler) classFor(q *queue, spec *job.Spec) *class {
	p, shape, user := q.partition, cmp.Or(spec.Shape, &job.Shape{}), int64(anyUser)
	if s.private[spec.Uid] {
		user = int64(spec.Uid)
	}
	s.key = appendKey(s.key[:0], p, shape, user)
	if c := s.classes[classKey{q, string(s.key)}]; c != nil {
		return c
	}
	c := &class{
		queue: q, key: string(s.key), user: user, index: len(q.classes), shortest: math.MaxInt64, tooLong: math.MaxInt64,
		lanes: map[laneKey]*lane{}, bit: uint(len(q.classes)),
	}
	s.classes[classKey{q, c.key}], q.classes = c, append(q.classes, c)
	if known, err := s.admitShape(p, shape); err != nil {
		c.request, c.demand = &request{selection: &selection{partition: p}, shape: shape}, &limit.Demand{}
		s.park(c, job.Reason_PartitionConfig)
	} else {
		c.request, c.asked, c.demand = known.request, known.request, known.demand
		s.findBarrier(c)
		s.checkNodes(c)
	}
	return c
}

func (s *Scheduler) dropClass(c *class) {
	q := c.queue
	last := q.classes[len(q.classes)-1]
	q.classes[c.index], last.index = last, c.index
	q.classes = slices.Delete(q.classes, len(q.classes)-1, len(q.classes))
	delete(s.classes, classKey{q, c.key})
	s.post(c, false)
}

// park sets a class aside for an obstacle, or brings it back if there is none.
func (s *Scheduler) park(c *class, obstacle job.Reason) {
	if c.obstacle != obstacle {
		c.obstacle, c.parked, c.tooLong = obstacle, obstacle != job.Reason_None, math.MaxInt64
		for _, l := range c.lanes { // in any order, as each is sorted into place
			l.refresh()
		}
	}
	s.post(c, c.parked || c.barrier != nil || s.limits != nil)
}

// checkNodes parks a class that the available nodes could never hold.
func (s *Scheduler) checkNodes(c *class) {
	allUp := !slices.ContainsFunc(c.partition.kinds, func(k *kind) bool { return len(k.up) < len(k.machines) })
	if allUp || c.placeOnEmpty(true) != nil {
		s.park(c, job.Reason_None)
	} else {
		s.park(c, job.Reason_ReqNodeNotAvail)
	}
}

// sortClasses parks and brings back classes after nodes have come or gone.
func (s *Scheduler) sortClasses() {
	if !s.nodesCame && !s.nodesWent {
		return
	}
	for _, c := range s.classes { // in any order, as each is judged alone
		if c.asked != nil && (c.parked && s.nodesCame || !c.parked && s.nodesWent) {
			s.checkNodes(c)
		}
	}
	s.nodesCame, s.nodesWent = false, false
}

// hopefuls returns the cohorts that are not rejected for jobs of some rank.
func (c *class) hopefuls(r rank) []cohort {
	if len(c.cohorts) == 0 || !c.rejects(c.cohorts[len(c.cohorts)-1].need, r) {
		return c.cohorts
	}
	at, _ := c.cohortFor(c.tooLong)
	return c.cohorts[:at]
}

// reject records that a job with some need has found no room, with the plans
// before a rank to heed. If only plans lie ahead, then neither would a shorter
// job that runs into the same ones.
func (c *class) reject(need int64, level rank) {
	o := c.partition.pool
	if c.tooLong, c.rejectedAt = need, level; !o.bare() || c.queue.hasPrey() {
		return
	}
	c.tooLong = 0
	for _, h := range o.heads {
		if h.plan != nil && h.rank.before(level) {
			if gap := o.timeUntil(h.plan.at()); gap < need {
				c.tooLong = max(c.tooLong, gap+1)
			}
		}
	}
}

// rejects reports whether a job of some rank is known to be unable to start.
func (c *class) rejects(need int64, r rank) bool {
	if c.seen != c.queue.news.gains {
		c.catchUp()
	}
	return need >= c.tooLong && !r.before(c.rejectedAt)
}
