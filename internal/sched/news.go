package sched

import (
	"math"
	"slices"
)

// maxNews bounds the lists in news. Past it, trying everything is as cheap.
const maxNews = 256

// news is what has happened in a partition since none of its jobs could start.
type news struct {
	// gained lists the machines that gained room. They are the latest of gains
	// in all; those up to forgotten were dropped before every class saw them.
	gained           []*machine
	gains, forgotten int
	// arrived lists the classes that have a job worth trying.
	arrived []*class
	// overflowed says that one of the lists is incomplete.
	overflowed bool
}

// gain notes that a machine has more room than before.
func (p *partition) gain(m *machine) {
	n := &p.news
	n.gained = append(n.gained, m)
	if n.gains++; len(n.gained) > maxNews {
		n.gained, n.forgotten, n.overflowed = n.gained[:0], n.gains, true
	}
}

// notice notes that a class has a job worth trying.
func (p *partition) notice(c *class) {
	n := &p.news
	if n.arrived = append(n.arrived, c); len(n.arrived) > maxNews {
		n.arrived, n.overflowed = n.arrived[:0], true
	}
	p.pool.dirty = true
}

// concernsAll reports whether any class may be affected, not only the arrivals.
func (n *news) concernsAll() bool {
	return n.overflowed || slices.ContainsFunc(n.gained, (*machine).vacant)
}

// clear records that, once more, no job can start.
func (n *news) clear() {
	clear(n.arrived)
	n.gained, n.arrived, n.overflowed = n.gained[:0], n.arrived[:0], false
}

// catchUp forgets the class's rejection if it could use room gained since.
func (c *class) catchUp(now int64) {
	n := &c.partition.news
	unseen := n.gained[max(len(n.gained)-(n.gains-c.seen), 0):]
	if c.seen < n.forgotten {
		c.tooLong = math.MaxInt64
	}
	c.seen = n.gains
	if c.tooLong == math.MaxInt64 {
		return
	}
	v := viewNow(c, c.first, now, c.shortest)
	for _, m := range unseen {
		if has := &m.vacancy; has.cpus >= c.least.cpus && has.memory >= c.least.memory && has.gpus >= c.least.gpus &&
			v.offer(m).machine != nil {
			c.tooLong = math.MaxInt64
			return
		}
	}
}
