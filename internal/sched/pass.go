package sched

import (
	"slices"

	"quad/internal/job"
	"quad/internal/timespec"
)

// start is a job that can start now.
type start struct {
	*request
	rank     rank
	portions []portion
	limit    int64
}

func (r *request) allocate(portions []portion, limit int64) *job.Allocation {
	a := &job.Allocation{Partition: r.partition.Name, TimeLimit: limit, Shares: make([]*job.Share, len(portions))}
	for i, p := range portions {
		amount := r.amountOn(p)
		a.Shares[i] = &job.Share{
			Node: p.on.machine.name, Tasks: uint32(p.tasks),
			Cpus: uint32(amount.CPUs), Memory: uint64(amount.Memory), Gpus: amount.GPUs.Indexes(),
		}
	}
	return a
}

// next returns the first job in the order that can start now, or nil.
func (o *pool) next(now int64) *start {
	// A pass that moves a plan may have made room for a job that it passed over.
	for o.dirty {
		o.findHeads()
		o.revisePlans(now)
		o.dirty = false
		if st := o.pass(now); st != nil {
			o.dirty = true
			return st
		}
	}
	return nil
}

// head returns the lane of the partition's first job, or nil if there is none.
func (p *partition) head() *lane {
	c, ok := p.classes.Min()
	if !ok {
		return nil
	}
	return c.head()
}

// findHeads lists the first job of each partition, and drops others' plans.
func (o *pool) findHeads() {
	o.heads = o.heads[:0]
	for _, p := range o.partitions {
		l := p.head()
		if p.plan != nil && (l != p.plan.lane || l.first != p.plan.rank) {
			o.drop(p)
		}
		if l != nil {
			o.heads = append(o.heads, l)
		}
	}
	slices.SortFunc(o.heads, func(a, b *lane) int {
		if a.first.before(b.first) {
			return -1
		}
		return 1
	})
}

// pass tries the first job of each partition, and then the jobs behind those
// that are blocked.
func (o *pool) pass(now int64) *start {
	var best *start
	blocked := 0
	for ; blocked < len(o.heads); blocked++ {
		l := o.heads[blocked]
		l.class.catchUp(now)
		if best = o.try(l, now); best != nil {
			break
		}
	}
	for _, l := range o.heads[:blocked] {
		best = o.backfill(l.class.partition, best, now)
	}
	return best
}

// backfill returns a partition's first job that can start, unless best comes first.
func (o *pool) backfill(p *partition, best *start, now int64) *start {
	gains := p.news.gains
	visit := func(c *class) bool {
		if best != nil && best.rank.before(c.first) {
			return false
		}
		if c.catchUp(now); c.shortest >= c.tooLong {
			return true
		}
		c.lanes.Scan(func(l *lane) bool {
			if best != nil && best.rank.before(l.first) {
				return false
			}
			if st := o.try(l, now); st != nil {
				best = st
				return false
			}
			return c.shortest < c.tooLong
		})
		return true
	}
	if p.news.concernsAll() {
		p.classes.Scan(visit)
	} else {
		for _, c := range p.news.arrived {
			if c.inLine {
				visit(c)
			}
		}
	}
	if best == nil && gains == p.news.gains {
		p.news.clear()
	}
	return best
}

// try returns how a lane's first job can start now, or nil. A failure holds for
// the later jobs of the class that need as long, and is remembered.
func (o *pool) try(l *lane, now int64) *start {
	c := l.class
	if l.need >= c.tooLong {
		return nil
	}
	v := viewNow(c, l.first, now, 0)
	portions := v.place()
	if portions == nil {
		c.tooLong = 0
		return nil
	}
	if l == o.heads[0] {
		return &start{c.request, l.first, portions, l.limit}
	}
	o.planAhead(l.first, now)
	for limit := l.limit; limit > 0; limit = o.shorten(l, limit, now) {
		v = viewNow(c, l.first, now, limit)
		if portions = v.place(); portions != nil {
			return &start{c.request, l.first, portions, limit}
		}
	}
	c.tooLong = l.need
	return nil
}

// shorten returns the longest limit below the one given that a job accepts and
// that ends before some plan begins, or zero if there is none.
func (o *pool) shorten(l *lane, limit, now int64) int64 {
	var longest int64
	for _, p := range o.partitions {
		if p.plan == nil || p.plan.booking == nil {
			continue
		}
		gap := min(p.plan.at()-now, timespec.Unlimited-1)
		if gap >= l.need && gap < limit {
			longest = max(longest, gap-gap%timespec.Minute, l.need)
		}
	}
	return longest
}
