package sched

import (
	"slices"

	"github.com/tidwall/btree"
)

// What a search pays, in units of passing over one entry or listing. Nearly all
// of it goes on waiting for memory.
const (
	lineCost   = 4
	cohortCost = 6
	laneCost   = 16
	// limitsCost is for a line that cannot be passed over.
	limitsCost = 64
	probeCost  = 48
	// glance is what it spends on the lines at one turn.
	glance = 64 * laneCost
)

// search is a hunt for the first job that can start among those that heed the
// same plans.
//
// Going down the lines finds it soon if many can start, and going through the
// classes that are not rejected finds it soon if few can. A search does both
// by turns, so it costs at most twice the better.
type search struct {
	level rank
	// until is the rank to beat.
	until rank
	best  *start
	// failures counts the jobs that were tried and could not start.
	failures int
}

// backfill returns the first job before until that is no head and can start.
func (o *pool) backfill(level, until rank) *start {
	f := search{level: level, until: until}
	for _, q := range o.queues {
		if q.untried > 0 || !q.open || q.condo != nil {
			continue
		}
		if n, ok := q.lines.Min(); !ok || !n.top.before(f.until) {
			continue
		}
		if q.news.concernsAll() {
			f.scan(q)
		} else {
			for _, l := range q.news.arrived {
				f.consider(l)
			}
		}
		q.rest()
	}
	return f.best
}

// consider tries a lane's first job, and reports whether a later one could still be best.
func (f *search) consider(l *lane) bool {
	if !l.listed {
		return true
	}
	r := l.rank()
	if !r.before(f.until) {
		return false
	}
	if !l.line.classes.has(l.class) || l.class.rejects(l.need, f.level) {
		return true
	}
	t := trial{lane: l, rank: r, level: f.level, ahead: l.line.queue.heads}
	st := t.try()
	if st != nil {
		f.best, f.until = st, r
	} else {
		f.failures++
	}
	return st == nil
}

// scan searches a whole queue.
func (f *search) scan(q *queue) {
	w := walk{search: f, queue: q}
	if w.wanted.fill(); w.proceed(glance) {
		return
	}
	o := q.partition.pool
	o.open = o.open[:0]
	for _, c := range q.classes {
		if !f.rejects(c) {
			o.open = append(o.open, c)
		}
	}
	if w.want(o.open); w.proceed(len(o.open) * probeCost) {
		return
	}
	for _, c := range o.open {
		if !f.rejects(c) {
			f.probe(c)
		}
	}
	o.open = slices.DeleteFunc(o.open, f.rejects)
	if w.want(o.open); w.proceed(glance) {
		return
	}
	spent := 0
	for i, c := range o.open {
		for _, k := range c.hopefuls(f.level) {
			if spent += f.byCohort(c, k); spent < glance {
				continue
			}
			if w.proceed(spent) {
				return
			}
			spent = 0
		}
		w.want(o.open[i+1:])
	}
}

// probe rejects what it can of a class without trying any job. The room that
// opened the class may have been taken, be on too few nodes, or be planned for.
// It makes no plan, so that when one is made does not depend on how a search went.
func (f *search) probe(c *class) {
	o, widest := c.partition.pool, seesAll
	if c.queue.hasPrey() {
		widest = seesNoPrey
	}
	fits := func(level rank, limit int64) bool {
		o.glimpse = c.viewNow(level, 0, limit, widest)
		return o.glimpse.roomy()
	}
	if !fits(firstRank, 0) {
		c.tooLong, c.rejectedAt = 0, firstRank
		return
	}
	// If the longest fits then all do, and if the shortest does not then none does.
	left := c.hopefuls(f.level)
	if len(left) == 0 || fits(f.level, left[len(left)-1].need) {
		return
	}
	if c.reject(left[len(left)-1].need, f.level); !f.rejects(c) && !fits(f.level, c.shortest) {
		c.reject(c.shortest, f.level)
	}
}

// rejects reports whether none of a class's jobs can start.
func (f *search) rejects(c *class) bool { return len(c.cohorts) == 0 || c.rejects(c.shortest, f.level) }

// byCohort considers the lanes of a cohort that could be best, and returns the cost.
func (f *search) byCohort(c *class, k cohort) (cost int) {
	q := c.queue
	for i := range k.entries {
		e := &k.entries[i]
		if !e.rank(q.tier, q.mostPoints).before(f.until) {
			break
		}
		if cost++; !e.rank(q.tier, e.line.points).before(f.until) || !e.line.inLine || !e.line.classes.has(c) {
			continue
		}
		if c.rejects(k.need, f.level) {
			break
		}
		f.consider(e.lane)
		cost += laneCost
	}
	return cost + cohortCost
}

// walk is a search's way down the lines of a queue, which it can leave and resume.
type walk struct {
	*search
	queue *queue
	// It passes over the lines that have no wanted class. Those are the open
	// ones, but for any rejected by the time of so many failures.
	open     []*class
	wanted   classSet
	wantedAt int
	// It resumes at line, and in that at lane, unless they are zero. seen has the
	// classes of the line's lanes before that.
	line *line
	lane listing
	seen classSet
}

// want narrows the walk to some classes.
func (w *walk) want(open []*class) {
	w.open, w.wanted, w.wantedAt = open, classSet{}, w.failures
	for _, c := range open {
		if !w.rejects(c) {
			w.wanted.add(c)
		}
	}
}

// proceed reports whether the walk came to its end within a budget.
func (w *walk) proceed(budget int) (ended bool) {
	ended = true
	resume(w.queue.lines, w.line, func(n *line) bool {
		if !n.top.before(w.until) || w.wanted.empty() {
			return false
		}
		if budget -= lineCost; budget >= 0 && n.classes.meets(&w.wanted) {
			budget = w.along(n, budget)
		}
		if budget < 0 {
			w.line, ended = n, false
			return false
		}
		if w.lane = (listing{}); w.open != nil && w.wantedAt != w.failures {
			w.want(w.open)
		}
		return true
	})
	return ended
}

// along considers a line's lanes, and returns what is left of the budget, which
// is negative if they are not done.
func (w *walk) along(n *line, budget int) int {
	if w.lane == (listing{}) {
		if budget -= limitsCost; budget < 0 || n.stopped() {
			return budget
		}
		w.seen = classSet{}
	}
	whole := true
	resume(n.lanes, w.lane, func(l listing) bool {
		w.seen.add(l.class)
		wanted := w.wanted.has(l.class)
		if w.lane, budget = l, budget-1; wanted {
			budget -= laneCost
		}
		whole = budget >= 0 && (!wanted || w.consider(l.lane))
		return whole
	})
	if whole {
		n.classes.keep(&w.seen)
	}
	return budget
}

// resume visits a tree's items in order, from one of them or else from the first.
func resume[T comparable](tree *btree.BTreeG[T], from T, visit func(T) bool) {
	var none T
	if from == none {
		tree.Scan(visit)
	} else {
		tree.Ascend(from, visit)
	}
}
