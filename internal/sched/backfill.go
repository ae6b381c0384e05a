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

func (f *search) scan(q *queue) {
	if f.byLine(q, glance, nil) {
		return
	}
	o := q.partition.pool
	open, entries := o.open[:0], 0
	for _, c := range q.classes {
		if f.rejects(c) {
			continue
		}
		if f.probe(c); !f.rejects(c) {
			open, entries = append(open, c), entries+f.entriesOf(c)
		}
	}
	if o.open = open; len(open) > 0 && !f.byLine(q, entries, open) {
		f.byClass(open)
	}
}

// probe rejects what it can of a class without trying any job. The room that
// opened the class may have been taken, be on too few nodes, or be planned for.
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
	if !o.planAhead(f.level, o.now) && o.bare() {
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

// entriesOf counts the lanes of a class that are not rejected.
func (f *search) entriesOf(c *class) (entries int) {
	left := c.hopefuls(f.level)
	if len(left) == len(c.cohorts) {
		return c.size
	}
	for _, k := range left {
		entries += len(k.entries)
	}
	return entries
}

// rejects reports whether none of a class's jobs can start.
func (f *search) rejects(c *class) bool { return c.size == 0 || c.rejects(c.shortest, f.level) }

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
	wanted, failures := f.setOf(open), f.failures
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
		}
		if whole && failures != f.failures {
			wanted, failures = f.setOf(open), f.failures
		}
		return budget >= 0 && (open == nil || wanted != classSet{})
	})
	return budget >= 0
}

func (f *search) byClass(open []*class) {
	for _, c := range open {
		for _, k := range c.hopefuls(f.level) {
			f.byCohort(c, k)
		}
	}
}

func (f *search) byCohort(c *class, k cohort) {
	for i := range k.entries {
		e := &k.entries[i]
		r := rank{tier: c.queue.tier, score: e.score + e.line.points, family: e.family}
		if !r.before(f.until) || !e.line.inLine || !e.line.classes.has(c) {
			continue
		}
		if c.rejects(k.need, f.level) {
			return
		}
		f.consider(e.lane)
	}
}
