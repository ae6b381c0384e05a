package sched

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"quad/internal/job"
)

// cohort is the listed lanes of a class that have the same need. They are in
// the order that they would have if all lines had the same points.
type cohort struct {
	need    int64
	entries []entry
}

// entry is what a search must know of a lane, packed so that it can pass over
// many without visiting them.
type entry struct {
	score  float64
	family job.ID
	line   *line
	lane   *lane
}

// rank is no later than that of the lane's first job, in a line with some points.
func (e *entry) rank(tier int64, points float64) rank {
	return rank{tier: tier, score: e.score + points, family: e.family}
}

// find returns the place of the first entry that is not before a lane.
func (k *cohort) find(l *lane) int {
	key := rank{score: l.key.score, family: l.key.family}
	return sort.Search(len(k.entries), func(i int) bool { return !k.entries[i].rank(0, 0).before(key) })
}

// cohortFor returns the place that a need has, or would have, among the cohorts.
func (c *class) cohortFor(need int64) (at int, found bool) {
	return slices.BinarySearchFunc(c.cohorts, need, func(k cohort, need int64) int { return cmp.Compare(k.need, need) })
}

// list files a lane under its key and need, which must not change until unlist.
func (c *class) list(l *lane) {
	at, found := c.cohortFor(l.need)
	if !found {
		c.cohorts = slices.Insert(c.cohorts, at, cohort{need: l.need})
	}
	k := &c.cohorts[at]
	k.entries = slices.Insert(k.entries, k.find(l), entry{l.key.score, l.key.family, l.line, l})
	c.shortest = c.cohorts[0].need
}

func (c *class) unlist(l *lane) {
	at, _ := c.cohortFor(l.need)
	k := &c.cohorts[at]
	i := k.find(l)
	for k.entries[i].lane != l { // tasks of one array may tie
		i++
	}
	if k.entries = slices.Delete(k.entries, i, i+1); len(k.entries) == 0 {
		c.cohorts = slices.Delete(c.cohorts, at, at+1)
	}
	if c.shortest = math.MaxInt64; len(c.cohorts) > 0 {
		c.shortest = c.cohorts[0].need
	}
}
