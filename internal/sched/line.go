package sched

import (
	"cmp"
	"math"

	"github.com/tidwall/btree"

	"quad/internal/job"
	"quad/internal/limit"
)

// line is one account's jobs in one queue.
type line struct {
	queue   *queue
	account *account
	// fixed says that an administrator has set its jobs' priorities.
	fixed bool
	// points is the part of the score that its jobs share.
	points float64
	// lanes holds those that are listed, in order; size counts them all.
	lanes *btree.BTreeG[listing]
	size  int

	// inLine says that it is among its queue's lines, under top.
	inLine bool
	top    rank

	// least has, for each of the account's gauges, no more than any listed lane
	// takes. It is exact unless loose.
	least    []float64
	loose    bool
	doubted  bool
	sleepsOn *limit.Gauge
	// classes has at least those of the listed lanes that no limit holds back. It
	// was last sifted when the gauges summed to siftedAt.
	classes  classSet
	siftedAt float64
}

// listing is a lane as its line keeps it, with what it takes to pass over many
// without visiting them.
type listing struct {
	lane     *lane
	class    *class
	shortest int64
}

func (l *lane) listing() listing { return listing{l, l.class, l.shortest()} }

func (s *Scheduler) lineFor(q *queue, a *account, fixed bool) *line {
	for _, n := range a.lines {
		if n.queue == q && n.fixed == fixed {
			return n
		}
	}
	n := &line{queue: q, account: a, fixed: fixed, least: make([]float64, len(a.gauges)), loose: true}
	n.lanes = newTree(func(a, b listing) bool { return a.lane.key.before(b.lane.key) })
	n.points, a.lines = s.linePoints(n), append(a.lines, n)
	q.mostPoints = max(q.mostPoints, n.points)
	return n
}

// relist brings the line's place in its queue up to date.
func (n *line) relist() {
	first, ok := n.lanes.Min()
	inLine := ok && n.sleepsOn == nil
	if n.inLine && inLine && n.top == first.lane.rank() {
		return
	}
	if n.inLine {
		n.queue.lines.Delete(n)
	}
	if n.inLine = inLine; inLine {
		n.top = first.lane.rank()
		n.queue.lines.Set(n)
	}
}

func (n *line) setPoints(points float64) {
	if n.queue.mostPoints = max(n.queue.mostPoints, points); n.points != points {
		n.points = points
		n.relist()
		n.queue.reconsider()
	}
}

func (n *line) wake() {
	n.sleepsOn = nil
	n.relist()
	n.queue.reconsider()
}

// crowd is the most accounts that sleep on one gauge. Beyond it, passing over
// their lines costs less than waking them at every exit.
const crowd = 256

// stopper returns a gauge that holds back all of the line's jobs, or nil.
func (n *line) stopper() *limit.Gauge {
	for i, g := range n.account.gauges {
		if !n.account.rules.Running[i].Allows(g.Used, n.least[i]) {
			return g
		}
	}
	return nil
}

// stopped reports whether limits hold back all of the line's jobs.
func (n *line) stopped() bool {
	g := n.stopper()
	if g != nil {
		n.heldBy(g)
	}
	return g != nil
}

// heldBy notes that a gauge has held back one of the line's jobs.
func (n *line) heldBy(g *limit.Gauge) {
	q := n.queue
	if q.news.lastPressed != g {
		q.news.lastPressed = g
		q.partition.pool.press(g)
	}
	if !n.doubted && (n.loose || g.Holders <= crowd) {
		n.doubted, q.doubtful = true, append(q.doubtful, n)
	}
}

// allows reports whether limits let a job start, leaving enough for the heads
// of its queue that come before it.
func (n *line) allows(d *limit.Demand, seconds int64, ahead []*head) bool {
	a := n.account
	for i, g := range a.gauges {
		rule, used := &a.rules.Running[i], g.Used
		for _, h := range ahead {
			used += h.lane.takeOn(g)
		}
		if !rule.Allows(used, rule.Take(d, seconds)) {
			n.heldBy(g)
			return false
		}
	}
	return true
}

// rest puts to sleep the doubtful lines in which no job can start.
func (q *queue) rest() {
	s := q.partition.pool.Scheduler
	for _, n := range q.doubtful {
		if n.doubted = false; n.loose {
			n.tighten()
		}
		if g := n.stopper(); g != nil && g.Holders <= crowd && n.sleepsOn == nil {
			n.sleepsOn, s.pressed[g] = g, append(s.pressed[g], n)
			n.relist()
		} else if g == nil {
			n.sift()
		}
	}
	q.doubtful = q.doubtful[:0]
}

// sift sets aside the classes that limits hold back.
func (n *line) sift() {
	a, s, sum := n.account, n.queue.partition.pool.Scheduler, 0.0
	for _, g := range a.gauges {
		sum += g.Used
	}
	if sum == n.siftedAt {
		return
	}
	n.classes, n.siftedAt = classSet{}, sum
	holding := make([]bool, len(a.gauges))
	n.lanes.Scan(func(l listing) bool {
		if n.classes.has(l.class) {
			return true
		}
		for i, g := range a.gauges {
			if r := &a.rules.Running[i]; g.Holders <= crowd && !r.Allows(g.Used, r.Take(l.class.demand, l.shortest)) {
				holding[i] = true
				return true
			}
		}
		n.classes.add(l.class)
		return true
	})
	for i, g := range a.gauges {
		if holding[i] {
			s.pressed[g] = append(s.pressed[g], n)
		}
	}
}

func (n *line) tighten() {
	for i := range n.least {
		n.least[i] = math.Inf(1)
	}
	n.lanes.Scan(func(l listing) bool {
		n.lower(l)
		return true
	})
	n.loose = false
}

// lower makes least cover a lane, and reports whether it did not before.
func (n *line) lower(l listing) (lowered bool) {
	for i := range n.least {
		if take := n.account.rules.Running[i].Take(l.class.demand, l.shortest); take < n.least[i] {
			n.least[i], lowered = take, true
		}
	}
	return lowered
}

// lane is the jobs of a line that have the same class and time limit. Only the
// first needs trying.
type lane struct {
	line  *line
	class *class
	// need is the shortest time that backfill may reckon with.
	need int64
	// limit is the jobs' time limit, and span how long the first is expected to run.
	limit, span int64
	// key is first, with boost.
	key rank

	// first is the first job's ticket, and rest holds the others'. A ticket is a
	// rank without what the lane, line and queue add.
	first    rank
	rest     *btree.BTreeG[rank]
	boost    float64
	reviewAt int64
	serial   uint64
	// spots counts its jobs, and jobs those that are not withdrawn.
	spots, jobs int32

	// barred says that its jobs could never start, and shelved that they cannot
	// until a reservation is over. listed says that the line and class have it.
	barred, shelved, listed bool
	// overdue says that its first job has waited too long to be gambled with.
	overdue bool
}

type laneKey struct {
	line  *line
	limit int64
	// inTime says that the partition allows the limit.
	inTime bool
}

func (s *Scheduler) laneFor(n *line, c *class, limit int64, inTime bool) *lane {
	key := laneKey{n, limit, inTime}
	l := c.lanes[key]
	if l == nil {
		s.serial++
		l = &lane{line: n, class: c, limit: limit, span: limit, serial: s.serial}
		l.need = l.shortest()
		l.barred = !inTime || n.account.invalid != job.Reason_None || n.account.rules.Broken(c.demand, l.need) != nil
		c.lanes[key] = l
		n.size++
	}
	l.spots++
	return l
}

// leave gives up a spot in a lane.
func (s *Scheduler) leave(l *lane) {
	if l.spots--; l.spots > 0 {
		return
	}
	c, key := l.class, laneKey{l.line, l.limit, true}
	key.inTime = c.lanes[key] == l
	delete(c.lanes, key)
	if l.line.size--; len(c.lanes) == 0 {
		s.dropClass(c)
	}
}

// shortest is the shortest time limit that the lane's jobs accept.
func (l *lane) shortest() int64 { return min(cmp.Or(l.class.shape.TimeMin, l.limit), l.limit) }

// rankOf completes one of the lane's tickets.
func (l *lane) rankOf(ticket rank) rank {
	ticket.tier, ticket.score = l.line.queue.tier, ticket.score+l.boost+l.line.points
	return ticket
}

func (l *lane) rank() rank { return l.rankOf(l.first) }

// takeOn is what one of the lane's jobs would take of a gauge.
func (l *lane) takeOn(g *limit.Gauge) float64 {
	a := l.line.account
	for i, own := range a.gauges {
		if own == g {
			return a.rules.Running[i].Take(l.class.demand, l.shortest())
		}
	}
	return 0
}

func (l *lane) add(ticket rank) {
	if l.jobs++; l.jobs == 1 {
		l.first = ticket
		l.refresh()
		return
	}
	if l.rest == nil {
		l.rest = newTree(rank.before)
	}
	if ticket.before(l.first) {
		ticket, l.first = l.first, ticket
		l.refresh()
	} else if l.line.queue.partition.pool.Depth > 1 {
		l.line.queue.changed()
	}
	l.rest.Set(ticket)
}

func (l *lane) remove(ticket rank) {
	if l.jobs--; ticket != l.first {
		l.rest.Delete(ticket)
		l.line.queue.changed()
		return
	}
	if l.jobs > 0 {
		l.first, _ = l.rest.PopMin()
	}
	l.refresh()
}

// refresh brings the lane's verdict, and its places in its line and class, up to date.
func (l *lane) refresh() {
	n, c := l.line, l.class
	listed := l.jobs > 0 && !l.barred && !l.shelved && !c.parked
	c.partition.pool.judge(l, listed)
	key, need := l.first, min(l.shortest(), l.span)
	key.score += l.boost
	if listed == l.listed && (!listed || key == l.key && need == l.need) {
		return
	}
	if l.listed {
		n.lanes.Delete(l.listing())
		c.unlist(l)
	}
	if l.key, l.need = key, need; listed {
		n.lanes.Set(l.listing())
		c.list(l)
	}
	if n.classes.add(c); !listed {
		n.loose = true
	} else if !l.listed && n.lower(l.listing()) {
		n.sleepsOn = nil
	}
	l.listed = listed
	n.relist()
	if n.queue.changed(); listed {
		n.queue.notice(l)
	}
}
