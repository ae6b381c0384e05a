package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// What is added to the tier of a queue that goes before all ordinary ones.
const (
	reservationTier = 1 << 32
	ownerTier       = 1 << 33
)

// queue is a partition's waiting jobs, or those of them that have a reservation
// or a condo in common.
type queue struct {
	partition   *partition
	reservation *workspace.Reservation
	condo       *condo
	tier        int64
	// open says that it starts jobs now, which must end by closesAt unless that is zero.
	open     bool
	closesAt int64

	// lines holds those that are awake and have a listed lane, in order.
	lines   *btree.BTreeG[*line]
	classes []*class
	// mostPoints is no less than any line's.
	mostPoints float64
	// heads holds the first jobs that no limit holds back, in order, unless stale.
	heads, spare []*head
	stale        bool
	// doubtful lists the lines in which a limit has just held a job back.
	doubtful []*line
	news     news
	// untried counts the heads that a pass has yet to reach, and gains is the
	// count in news when it began.
	untried, gains int
}

func (p *partition) addQueue(q *queue) *queue {
	q.partition, q.lines = p, newTree(func(a, b *line) bool { return a.top.before(b.top) })
	q.mostPoints = math.Inf(-1)
	p.queues, p.pool.queues = append(p.queues, q), append(p.pool.queues, q)
	return q
}

// yields reports whether the partition's jobs may be preempted.
func (p *partition) yields() bool { return p.PreemptMode != node.Partition_OFF }

// changed notes that the queue's first jobs may be others.
func (q *queue) changed() { q.stale, q.partition.pool.dirty = true, true }

// waiter is a waiting job.
type waiter struct {
	job   *job.Job
	spots []spot
	// seats hold room while victims stop. A job with a seat for each of its tasks
	// is withdrawn from its spots.
	seats     []*seat
	withdrawn bool
}

// spot is a job's place in one queue.
type spot struct {
	lane   *lane
	ticket rank
}

// Enqueue adds a record that is eligible to start, in place of any with its ID.
// An array's record stays queued until it is dequeued.
func (s *Scheduler) Enqueue(j *job.Job) {
	if w := s.queued[j.Id]; w != nil {
		if w.job.Spec == j.Spec && eligibleSince(w.job) == eligibleSince(j) {
			w.job = j
			s.countSeats(w)
			return
		}
		s.Dequeue(j.Id)
	}
	if j.Spec.Shape.GetSharing() == job.Sharing_SAME_USER {
		s.makePrivate(j.Spec.Uid)
	}
	w := &waiter{job: j}
	s.queued[j.Id] = w
	s.takeSpots(w)
}

func (s *Scheduler) takeSpots(w *waiter) {
	spec := w.job.Spec
	for _, name := range spec.Partitions {
		p := s.partitionNamed[name]
		if p == nil || !p.starts() {
			continue
		}
		q, a := s.queueFor(p, spec.Shape.GetReservation()), s.accountOf(spec, p)
		if q == nil {
			continue
		}
		limit, inTime := s.limitFor(p, spec)
		if !inTime {
			limit = cmp.Or(spec.TimeLimit, timespec.Unlimited)
		}
		c := s.takeSpot(w, q, a, limit, inTime).class
		if q.reservation == nil {
			for _, owner := range a.condos {
				if owner.covers(c.request) {
					s.takeSpot(w, owner.queue, a, cmp.Or(spec.TimeLimit, timespec.Unlimited), true)
				}
			}
		}
	}
}

func (s *Scheduler) takeSpot(w *waiter, q *queue, a *account, limit int64, inTime bool) *lane {
	j := w.job
	ticket := rank{family: j.Family(), id: j.Id, choice: 2 * len(w.spots)}
	if q.condo == nil { // an owner's jobs go strictly in turn
		ticket.score = s.ownPoints(j)
	}
	l := s.laneFor(s.lineFor(q, a, j.Spec.Priority > 0), s.classFor(q, j.Spec), limit, inTime)
	w.spots = append(w.spots, spot{l, ticket})
	l.add(ticket)
	return l
}

// Dequeue removes a record from the queue, if it is there.
func (s *Scheduler) Dequeue(id job.ID) {
	w := s.queued[id]
	if w == nil {
		return
	}
	for len(w.seats) > 0 {
		s.unseat(w.seats[len(w.seats)-1])
	}
	for _, at := range w.spots {
		if !w.withdrawn {
			at.lane.remove(at.ticket)
		}
		s.leave(at.lane)
	}
	delete(s.queued, id)
}

// withdraw takes a job out of the order, or puts it back.
func (w *waiter) withdraw(withdrawn bool) {
	if w.withdrawn == withdrawn {
		return
	}
	w.withdrawn = withdrawn
	for _, at := range w.spots {
		if withdrawn {
			at.lane.remove(at.ticket)
		} else {
			at.lane.add(at.ticket)
		}
	}
}

// dequeueAll removes some jobs, and returns them in order.
func (s *Scheduler) dequeueAll(wanted func(*waiter) bool) []*job.Job {
	var jobs []*job.Job
	for _, w := range s.queued {
		if wanted(w) {
			jobs = append(jobs, w.job)
		}
	}
	slices.SortFunc(jobs, job.Compare)
	for _, j := range jobs {
		s.Dequeue(j.Id)
	}
	return jobs
}

// makePrivate moves a user's jobs to classes of their own, which may use the
// nodes that are kept for that user.
func (s *Scheduler) makePrivate(uid uint32) {
	if s.private[uid] {
		return
	}
	s.private[uid] = true
	for _, j := range s.dequeueAll(func(w *waiter) bool { return w.job.Spec.Uid == uid }) {
		s.Enqueue(j)
	}
}
