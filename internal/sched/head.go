package sched

import "slices"

// head is one of the first jobs of a queue.
type head struct {
	lane *lane
	rank rank
	// span is the lane's when it became a head.
	span int64
	// plan is made only once a later job could start.
	plan *plan
	// triedAt is the pool's count of stirs when an owner's job last failed to start.
	triedAt int
}

func (h *head) queue() *queue { return h.lane.line.queue }

// findHeads brings the list of heads up to date, and drops others' plans.
func (o *pool) findHeads() {
	changed := false
	for _, q := range o.queues {
		if q.stale || o.limits != nil || len(o.occurrences) > 0 { // heads also change with gauges and the clock
			changed = q.findHeads() || changed
		}
	}
	if !changed {
		return
	}
	o.heads = o.heads[:0]
	for _, q := range o.queues {
		o.heads = append(o.heads, q.heads...)
	}
	slices.SortFunc(o.heads, func(a, b *head) int { return a.rank.compare(b.rank) })
}

// shortlist keeps the first few of the jobs that it is offered, in order.
type shortlist struct {
	most  int
	heads []head
}

func (sl *shortlist) wants(r rank) bool {
	return len(sl.heads) < sl.most || r.before(sl.heads[sl.most-1].rank)
}

func (sl *shortlist) add(l *lane, r rank) bool {
	if !sl.wants(r) {
		return false
	}
	at, _ := slices.BinarySearchFunc(sl.heads, r, func(h head, r rank) int { return h.rank.compare(r) })
	sl.heads = slices.Insert(sl.heads[:min(len(sl.heads), sl.most-1)], at, head{lane: l, rank: r, span: l.span, triedAt: -1})
	return true
}

func (sl *shortlist) addLane(l *lane) bool {
	added := sl.add(l, l.rank())
	if added && l.jobs > 1 && sl.most > 1 {
		l.rest.Scan(func(ticket rank) bool { return sl.add(l, l.rankOf(ticket)) })
	}
	return added
}

// findHeads lists the queue's heads, and reports whether they have changed.
func (q *queue) findHeads() bool {
	o := q.partition.pool
	found := q.firstJobs()
	q.rest()
	q.stale = false
	same := func(h *head, f head) bool { return h.lane == f.lane && h.rank == f.rank && h.span == f.span }
	if slices.EqualFunc(q.heads, found, same) {
		return false
	}
	old := q.heads
	q.heads, q.spare = q.spare[:0], old
	for _, f := range found {
		if at := slices.IndexFunc(old, func(h *head) bool { return same(h, f) }); at >= 0 {
			q.heads = append(q.heads, old[at])
		} else {
			q.heads = append(q.heads, new(f))
		}
	}
	for _, h := range old {
		if !slices.Contains(q.heads, h) {
			o.drop(h)
			q.news.general = q.news.general || len(h.lane.line.account.gauges) > 0 // what was left for it is free
		}
	}
	return true
}

// firstJobs returns as many jobs as may hold plans. Jobs that must wait for a
// reservation to end have as many places again, and the rest of them are shelved.
func (q *queue) firstJobs() []head {
	if !q.open || q.lines.Len() == 0 {
		return nil
	}
	o := q.partition.pool
	ready, late := shortlist{most: o.Depth, heads: o.shortlist[:0]}, shortlist{most: o.Depth}
	if q.condo != nil {
		ready.most = 1
	}
	var shelved []*lane
	q.lines.Scan(func(n *line) bool {
		if !ready.wants(n.top) {
			return false
		}
		if n.account.unplanned && q.condo == nil || n.stopped() {
			return true
		}
		n.lanes.Scan(func(listed listing) bool {
			switch l := listed.lane; {
			case !ready.wants(l.rank()):
				return false
			case !n.allows(l.class.demand, l.shortest(), nil):
			case !l.class.barrier.blocks(o.now, l.need):
				ready.addLane(l)
			case q.condo != nil || !late.addLane(l):
				shelved = append(shelved, l)
			}
			return true
		})
		return true
	})
	for _, l := range shelved {
		o.shelve(l)
	}
	o.shortlist = ready.heads
	if len(late.heads) == 0 {
		return ready.heads
	}
	all := slices.Concat(ready.heads, slices.DeleteFunc(late.heads, func(h head) bool { return !ready.wants(h.rank) }))
	slices.SortFunc(all, func(a, b head) int { return a.rank.compare(b.rank) })
	return all
}
