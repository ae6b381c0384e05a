package sched

import (
	"math"
	"slices"

	"quad/internal/limit"
)

// maxNews bounds the lists in news. Past it, trying everything is as cheap.
const maxNews = 256

// news is what has happened in a queue since none of its jobs could start.
type news struct {
	// gained lists the machines that gained room. They are the latest of gains
	// in all; those up to forgotten were dropped before every class saw them.
	gained           []*machine
	gains, forgotten int
	// arrived lists the lanes that have a job worth trying.
	arrived []*lane
	// general says that any job may be worth trying.
	general bool
	// lastPressed saves pressing a gauge once for each of many lines.
	lastPressed *limit.Gauge
}

// gain notes that a machine has more room than before.
func (q *queue) gain(m *machine) {
	n := &q.news
	n.gained = append(n.gained, m)
	if n.gains++; len(n.gained) > maxNews {
		q.forget()
	}
}

// forget drops what is known of why the queue's classes cannot start.
func (q *queue) forget() {
	n := &q.news
	n.gains++
	n.gained, n.forgotten = n.gained[:0], n.gains
	q.reconsider()
}

// reconsider notes that the order has changed, or that a limit has eased.
func (q *queue) reconsider() {
	q.news.general, q.news.lastPressed = true, nil
	q.changed()
}

// notice notes that a lane has a job worth trying.
func (q *queue) notice(l *lane) {
	n := &q.news
	if n.arrived = append(n.arrived, l); len(n.arrived) > maxNews {
		n.arrived, n.general = n.arrived[:0], true
	}
}

// concernsAll reports whether any job may be affected, not only the arrivals.
func (n *news) concernsAll() bool {
	return n.general || slices.ContainsFunc(n.gained, (*machine).promising)
}

// promising reports whether a machine has room now, or could be made to.
func (m *machine) promising() bool { return m.vacant() || m.yielding > 0 || m.license }

// clearNews records that, once more, no job can start.
func (q *queue) clearNews() {
	n := &q.news
	if slices.ContainsFunc(n.gained, (*machine).promising) {
		for _, c := range q.classes {
			if c.seen != n.gains {
				c.catchUp()
			}
		}
	}
	clear(n.arrived)
	n.gained, n.arrived, n.general = n.gained[:0], n.arrived[:0], false
}

// catchUp forgets the class's rejection if it could use room gained since.
func (c *class) catchUp() {
	n := &c.queue.news
	unseen := n.gained[max(len(n.gained)-(n.gains-c.seen), 0):]
	if c.seen < n.forgotten || c.shortest == math.MaxInt64 {
		c.tooLong = math.MaxInt64
	}
	c.seen = n.gains
	for _, m := range unseen {
		if c.tooLong == math.MaxInt64 {
			return
		}
		switch has := &m.vacancy; {
		case m.license:
			if c.uses(m) {
				c.tooLong = math.MaxInt64
			}
		case m.yielding == 0 && (has.cpus < c.least.cpus || has.memory < c.least.memory || has.gpus < c.least.gpus):
		case c.minNodes > 1 && c.tooFewVacancies() && !c.queue.hasPrey():
			c.tooLong, c.rejectedAt = 0, firstRank
			return
		default:
			c.tooLong = max(c.tooLong, c.shortest) // nothing is known of shorter jobs any more
			if v := c.viewNow(c.rejectedAt, 0, c.tooLong, seesNoPrey); v.offer(m).machine != nil {
				c.tooLong = math.MaxInt64
			}
		}
	}
}
