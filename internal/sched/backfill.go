package sched

// What a search pays, in units of passing over one entry of a class.
const (
	lineCost = 10
	laneCost = 40
	// glance is what it spends on the first lines before it looks at the classes.
	glance = 32 * laneCost
)

// search is a hunt for the first job that can start among those that heed the
// same plans.
//
// Going down the lines finds it soon if many can start, and going through the
// classes that are not rejected finds it soon if few can. A search gives the
// first as long as the second would take, so it costs at most twice the better.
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
	}
	return st == nil
}

func (f *search) scan(q *queue) {
	if f.byLine(q, glance, nil) {
		return
	}
	o, probe := q.partition.pool, trial{level: f.level}
	open, entries := o.open[:0], 0
	for _, c := range q.classes {
		if f.rejects(c) {
			continue
		}
		// The room that opened it may have been taken, or be on too few nodes.
		if c.demand.Nodes > 1 || c.tooFewVacancies() {
			if _, portions := probe.fit(c, c.shortest, c.shortest); portions == nil {
				continue
			}
		}
		open, entries = append(open, c), entries+len(c.entries)
	}
	if o.open = open; len(open) > 0 && !f.byLine(q, entries, open) {
		f.byClass(open)
	}
}

// rejects reports whether none of a class's jobs can start.
func (f *search) rejects(c *class) bool { return len(c.entries) == 0 || c.rejects(c.shortest, f.level) }

func (f *search) setOf(classes []*class) (set classSet) {
	for _, c := range classes {
		if !f.rejects(c) {
			set.add(c)
		}
	}
	return set
}

// byLine reports whether it finished within the budget. Given the classes that
// are open, it passes over the lines that have none of them.
func (f *search) byLine(q *queue, budget int, open []*class) bool {
	wanted := f.setOf(open)
	q.lines.Scan(func(n *line) bool {
		if !n.top.before(f.until) {
			return false
		}
		if budget -= lineCost; open != nil && !n.classes.meets(&wanted) || n.stopped() {
			return budget >= 0
		}
		var seen classSet
		whole := true
		n.lanes.Scan(func(l *lane) bool {
			seen.add(l.class)
			budget -= laneCost
			whole = f.consider(l) && budget >= 0
			return whole
		})
		if whole {
			n.classes.keep(&seen)
			wanted = f.setOf(open)
		}
		return budget >= 0 && (open == nil || wanted != classSet{})
	})
	return budget >= 0
}

func (f *search) byClass(open []*class) {
	for _, c := range open {
		for i := range c.entries {
			e := &c.entries[i]
			r := rank{tier: c.queue.tier, score: e.score + e.line.points, family: e.family}
			if !r.before(f.until) || !e.line.inLine || !e.line.classes.has(c) || c.rejects(e.need, f.level) {
				continue
			}
			if f.consider(e.lane); f.rejects(c) {
				break
			}
		}
	}
}
