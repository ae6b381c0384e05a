package sched

import (
	"math/rand/v2"
	"slices"
	"testing"

	"quad/internal/job"
)

// checkFirstThatFits fails if a job that is no head, and comes before one that
// is starting, could start. It trusts none of the indexes that searches use.
func (c *cluster) checkFirstThatFits(starting *job.Job, _ *job.Allocation) {
	chosen := c.queued[starting.Id].spots[0].lane
	q, until := chosen.line.queue, chosen.rank()
	for _, class := range q.classes {
		for _, l := range class.lanes {
			if !l.listed || !l.rank().before(until) || slices.ContainsFunc(q.heads, func(h *head) bool { return h.lane == l }) {
				continue
			}
			v, line := class.viewNow(l.rank(), 0, l.need, seesAll), l.line
			if portions := v.place(); portions != nil && line.allows(class.demand, l.need, q.heads) {
				c.t.Fatalf("job %d starts, though job %d comes first and fits", starting.Id, l.first.id)
			}
		}
	}
}

// Only a long queue takes a search past its first glance. All users tie until
// fair share is first recalculated.
func TestLongQueueStartsFirstJobThatFits(t *testing.T) {
	cfg, users := bigCampus(t, 10)
	c, random := newCluster(t, cfg), rand.New(rand.NewPCG(1, 2))
	submit := func() { c.submit(by(users[random.IntN(len(users))], mixedSpec(random))) }
	for len(c.pending) < 3000 {
		submit()
	}
	running := byID(c.started)
	c.onStart = func(j *job.Job, a *job.Allocation) {
		c.checkFirstThatFits(j, a)
		running = append(running, j)
	}
	for i := range 1500 {
		at := random.IntN(len(running))
		j := running[at]
		running = slices.Delete(running, at, at+1)
		c.now += random.Int64N(2)
		c.end(j)
		if submit(); i%10 == 0 {
			c.checkNothingMissed()
		}
	}
}
