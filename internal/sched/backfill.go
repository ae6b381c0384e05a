package sched

import "slices"

// firstBudget is how many lanes a search looks at before it changes tack.
const firstBudget = 128

// search is a hunt for the first job that can start among those that heed the
// same plans.
//
// Going down the lines finds it soon if many can start, and going through the
// classes that are not rejected finds it soon if few can. A search does each in
// turn with a growing budget, and so costs about what the better one does.
type search struct {
	level rank
	// until is the rank to beat.
	until rank
	best  *start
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
			for budget := firstBudget; !f.byLine(q, budget) && !f.byClass(q, budget); {
				budget *= 4
			}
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
	if l.class.rejects(l.need, f.level) {
		return true
	}
	t := trial{lane: l, rank: r, level: f.level, ahead: l.line.queue.heads}
	st := t.try()
	if st != nil {
		f.best, f.until = st, r
	}
	return st == nil
}

// byLine reports whether it finished within the budget.
func (f *search) byLine(q *queue, budget int) bool {
	q.lines.Scan(func(n *line) bool {
		if !n.top.before(f.until) {
			return false
		}
		if budget--; !n.stopped() {
			n.lanes.Scan(func(l *lane) bool {
				budget--
				return f.consider(l) && budget >= 0
			})
		}
		return budget >= 0
	})
	return budget >= 0
}

// byClass reports whether it finished within the budget.
func (f *search) byClass(q *queue, budget int) bool {
	o, probe := q.partition.pool, trial{level: f.level}
	lanes := o.candidates[:0]
	for _, c := range q.classes {
		if c.byNeed.Len() == 0 || c.rejects(c.shortest, f.level) {
			continue
		}
		if _, portions := probe.fit(c, c.shortest, c.shortest); portions == nil {
			continue
		}
		c.byNeed.Scan(func(l *lane) bool {
			if c.rejects(l.need, f.level) {
				return false
			}
			if budget--; l.line.inLine && l.rank().before(f.until) {
				lanes = append(lanes, l)
			}
			return budget >= 0
		})
		if o.candidates = lanes; budget < 0 {
			return false
		}
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return a.rank().compare(b.rank()) })
	for _, l := range lanes {
		if !f.consider(l) {
			break
		}
	}
	return true
}
