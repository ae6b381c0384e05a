package sched

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/job"
)

// rank is a job's place in the order, as a job of one partition.
type rank struct {
	tier       uint32
	nice       int32
	family, id job.ID
	// choice is where the partition comes in the job's list.
	choice int
}

func (a rank) before(b rank) bool {
	switch {
	case a.tier != b.tier:
		return a.tier > b.tier
	case a.nice != b.nice:
		return a.nice < b.nice
	case a.family != b.family:
		return a.family < b.family
	case a.id != b.id:
		return a.id < b.id
	}
	return a.choice < b.choice
}

// queued is a waiting job.
type queued struct {
	spec   *job.Spec
	family job.ID
	// lanes has one for each of spec.Partitions, nil where it cannot start.
	lanes []*lane
}

func (q queued) rank(id job.ID, choice int) rank {
	return rank{q.lanes[choice].class.partition.Tier, q.spec.Nice, q.family, id, choice}
}

// anyUser stands for the user of a class whose jobs may be anyone's.
const anyUser = -1

// class is the waiting jobs of one partition that have the same shape.
type class struct {
	// request has only its partition and shape if the site has no place for it.
	*request
	key  string
	user int64
	// inLine says that it is among its partition's classes, under first.
	inLine bool
	parked bool
	first  rank

	lanes   *btree.BTreeG[*lane] // in order of their first jobs
	byLimit map[int64]*lane
	// shortest is the least need of any lane.
	shortest int64

	// A job that needs tooLong or more cannot start. That was true when the
	// partition had had seen gains.
	tooLong int64
	seen    int
}

func (c *class) private() bool { return c.shape.Sharing == job.Sharing_SAME_USER }

// lane is the jobs of a class that have the same time limit. Only the first
// needs trying.
type lane struct {
	class *class
	limit int64
	// need is the shortest limit that the jobs accept.
	need  int64
	first rank
	jobs  *btree.BTreeG[rank]
}

// appendKey encodes what tells classes apart.
func appendKey(key []byte, p *partition, shape *job.Shape, user int64) []byte {
	key = binary.AppendVarint(binary.AppendUvarint(key, uint64(p.index)), user)
	size := shape.SizeVT()
	key = slices.Grow(key, size)[:len(key)+size]
	_, _ = shape.MarshalToSizedBufferVT(key) // fills the end of key, and cannot fail
	return key
}

// Enqueue adds a record that is eligible to start, in place of any with its ID.
// An array's record stays queued until it is dequeued.
func (s *Scheduler) Enqueue(j *job.Job) {
	if q, ok := s.queued[j.Id]; ok {
		if q.spec == j.Spec {
			return
		}
		s.Dequeue(j.Id)
	}
	q := queued{j.Spec, j.Family(), make([]*lane, len(j.Spec.Partitions))}
	for choice, name := range j.Spec.Partitions {
		p := s.partitionNamed[name]
		if p == nil || !p.starts() {
			continue
		}
		if limit, ok := p.limitFor(j.Spec); ok {
			l := s.classFor(p, j.Spec).laneFor(limit)
			q.lanes[choice] = l
			l.add(q.rank(j.Id, choice))
		}
	}
	s.queued[j.Id] = q
}

// Dequeue removes a record from the queue, if it is there.
func (s *Scheduler) Dequeue(id job.ID) {
	q := s.queued[id]
	delete(s.queued, id)
	for choice, l := range q.lanes {
		if l == nil {
			continue
		}
		l.remove(q.rank(id, choice))
		if c := l.class; c.lanes.Len() == 0 {
			delete(s.classes, c.key)
			s.park(c, nil)
		}
	}
}

func (s *Scheduler) classFor(p *partition, spec *job.Spec) *class {
	shape := cmp.Or(spec.Shape, &job.Shape{})
	if shape.Sharing == job.Sharing_SAME_USER {
		s.private[spec.Uid] = true
	}
	user := int64(anyUser)
	if s.private[spec.Uid] {
		user = int64(spec.Uid)
	}
	s.key = appendKey(s.key[:0], p, shape, user)
	if c := s.classes[string(s.key)]; c != nil {
		return c
	}
	c := &class{
		key: string(s.key), user: user, shortest: math.MaxInt64, tooLong: math.MaxInt64,
		lanes: newTree(func(a, b *lane) bool { return a.first.before(b.first) }), byLimit: map[int64]*lane{},
	}
	s.classes[c.key] = c
	if known, err := s.admitShape(p, shape); err != nil {
		c.request = &request{selection: &selection{partition: p}, shape: shape}
		s.park(c, &obstacle{reason: job.Reason_PartitionConfig})
	} else {
		c.request = known.request
		s.checkNodes(c)
	}
	return c
}

// obstacle is why the jobs of a class cannot start, however long they wait.
type obstacle struct {
	reason  job.Reason
	request *request
}

// park sets a class aside, or brings it back if there is no obstacle.
func (s *Scheduler) park(c *class, o *obstacle) {
	if c.parked == (o != nil) {
		return
	}
	c.parked, s.parkedChanged = o != nil, true
	if c.relist(); c.parked {
		s.parked.Set(c.key, *o)
	} else {
		s.parked.Delete(c.key)
		c.retry()
	}
}

// checkNodes parks a class that the available nodes could never hold.
func (s *Scheduler) checkNodes(c *class) {
	allUp := !slices.ContainsFunc(c.partition.kinds, func(k *kind) bool { return len(k.up) < len(k.machines) })
	if allUp || c.placeOnEmpty(true) != nil {
		s.park(c, nil)
	} else {
		s.park(c, &obstacle{job.Reason_ReqNodeNotAvail, c.request})
	}
}

// sortClasses parks and brings back classes after nodes have come or gone.
func (s *Scheduler) sortClasses() {
	if !s.nodesCame && !s.nodesWent {
		return
	}
	for _, c := range s.classes { // in any order, as each is judged alone
		if c.minNodes > 0 && (c.parked && s.nodesCame || !c.parked && s.nodesWent) {
			s.checkNodes(c)
		}
	}
	s.nodesCame, s.nodesWent = false, false
}

func (c *class) laneFor(limit int64) *lane {
	l := c.byLimit[limit]
	if l == nil {
		l = &lane{class: c, limit: limit, need: min(cmp.Or(c.shape.TimeMin, limit), limit), jobs: newTree(rank.before)}
		c.byLimit[limit], c.shortest = l, min(c.shortest, l.need)
	}
	return l
}

// head returns the lane that holds the class's first job.
func (c *class) head() *lane {
	l, _ := c.lanes.Min()
	return l
}

// relist brings the class's place in its partition up to date.
func (c *class) relist() {
	p, l := c.partition, c.head()
	inLine := l != nil && !c.parked
	if c.inLine && inLine && c.first == l.first {
		return
	}
	if c.inLine {
		p.classes.Delete(c)
	}
	if c.inLine = inLine; inLine {
		c.first = l.first
		p.classes.Set(c)
	}
	p.pool.dirty = true
}

// retry forgets that the class was rejected.
func (c *class) retry() {
	c.tooLong = math.MaxInt64
	c.partition.notice(c)
}

func (l *lane) add(r rank) {
	c := l.class
	if l.jobs.Set(r); l.jobs.Len() > 1 {
		if l.first.before(r) {
			return
		}
		c.lanes.Delete(l)
	}
	l.first = r
	c.lanes.Set(l)
	c.relist()
	switch {
	case c.partition.pool.plansBehind(r):
		c.retry() // it need not heed all that the class was rejected for
	case l.need < c.tooLong:
		c.partition.notice(c)
	}
}

func (l *lane) remove(r rank) {
	c := l.class
	if l.jobs.Delete(r); r != l.first {
		return
	}
	c.lanes.Delete(l)
	if next, ok := l.jobs.Min(); ok {
		l.first = next
		c.lanes.Set(l)
	} else if delete(c.byLimit, l.limit); l.need == c.shortest {
		c.shortest = math.MaxInt64
		for _, other := range c.byLimit {
			c.shortest = min(c.shortest, other.need)
		}
	}
	c.relist()
}
