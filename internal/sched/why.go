package sched

import (
	"cmp"
	"fmt"
	"slices"

	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/resource"
	"quad/internal/timeline"
	"quad/internal/timespec"
	"quad/internal/why"
)

// Why explains a waiting job, taking it to be eligible whether or not it is
// among waiting. It plays the queue through schedulers of its own, and only
// reads the records.
func Why(cfg Config, running, waiting []*job.Job, j *job.Job, now int64) *why.Answer {
	others := slices.DeleteFunc(slices.Clone(waiting), func(other *job.Job) bool { return other.Id == j.Id })
	f := newForecast(cfg, running, append(others, j), now)
	if f.periodic {
		f.recalculate()
	}
	f.Enqueue(f.waiting[j.Id]) // even if it has a begin time
	answer, st := &why.Answer{}, f.Standing()
	for _, c := range f.condos {
		if len(c.queue.heads) > 0 {
			c.hold(now)
		}
	}
	for _, name := range j.Spec.Partitions {
		p := f.partitionNamed[name]
		if p == nil {
			answer.Blockers = append(answer.Blockers, &why.Blocker{
				Reason: job.Reason_PartitionConfig, Partition: name, Text: fmt.Sprintf("partition %q no longer exists", name),
			})
			continue
		}
		e := &explainer{Scheduler: f.Scheduler, job: j, partition: p}
		e.findPlace()
		if answer.Place == 0 || e.place != 0 && e.place < answer.Place {
			answer.Partition, answer.Place, answer.Waiting = name, e.place, e.waiting
		}
		st.obstacles(p, j, e.describe)
		answer.Blockers = append(answer.Blockers, e.blockers...)
	}
	for _, factors := range st.Factors(j) {
		if factors.Partition == answer.Partition {
			answer.Factors = factors
		}
	}
	a := newAdviser(f.Scheduler, cfg, running, others, j)
	expected := a.estimate(j.Spec)
	answer.ExpectedStart, answer.ExpectedNodes = expected.At, expected.Allocation.NodeList()
	answer.Advice = a.advise(expected.At)
	return answer
}

// explainer puts into words what keeps a job from starting in one partition.
type explainer struct {
	*Scheduler
	job       *job.Job
	partition *partition

	// lane is nil if the partition has no queue for the job.
	lane *lane
	rank rank
	// It is the place-th of so many waiting, and first is the job at the front.
	place, waiting uint64
	first          *job.Job

	blockers []*why.Blocker
}

// bestSpot returns a job's earliest spot in a partition.
func (w *waiter) bestSpot(p *partition) (l *lane, r rank) {
	r = lastRank
	for _, at := range w.spots {
		if own := at.lane.rankOf(at.ticket); at.lane.class.partition == p && own.before(r) {
			l, r = at.lane, own
		}
	}
	return l, r
}

func (e *explainer) findPlace() {
	if e.lane, e.rank = e.queued[e.job.Id].bestSpot(e.partition); e.lane == nil {
		return
	}
	e.place = 1
	front := e.rank
	for _, w := range e.queued {
		l, r := w.bestSpot(e.partition)
		if l == nil {
			continue
		}
		if e.waiting += uint64(w.job.Count()); r.before(e.rank) {
			e.place += uint64(w.job.Count())
		}
		if r.before(front) && l.listed && l.line.allows(l.class.demand, l.shortest(), nil) {
			e.first, front = w.job, r
		}
	}
}

func (e *explainer) add(reason job.Reason, format string, args ...any) {
	e.blockers = append(e.blockers, &why.Blocker{Reason: reason, Partition: e.partition.Name, Text: fmt.Sprintf(format, args...)})
}

// describe adds the blockers behind an obstacle.
func (e *explainer) describe(o obstacle) bool {
	spec, p := e.job.Spec, e.partition
	switch {
	case o.rule != nil:
		e.add(o.reason, "%s", o.rule.Describe(o.used, o.take))
	case o.reserved:
		e.describeBarrier(o.note.barrier)
	case o.reason == job.Reason_ReqNodeNotAvail:
		e.add(o.reason, "it cannot run until more of %s are back from being down, drained or out of touch", e.notesShown.awaitedBy(o.note.asked))
	case o.reason == job.Reason_PartitionDown, o.reason == job.Reason_PartitionInactive:
		e.add(o.reason, "partition %q is %s, and starts no jobs until an administrator brings it up", p.Name, p.State)
	case o.reason == job.Reason_PartitionConfig:
		if _, inTime := e.limitFor(p, spec); !inTime {
			e.add(o.reason, "it asks for %s, and partition %q now allows %s", timespec.Long(spec.TimeLimit), p.Name, timespec.Long(p.MaxTime))
		} else {
			e.add(o.reason, "partition %q can no longer hold it: %s", p.Name, e.diagnose(p, cmp.Or(spec.Shape, &job.Shape{})).Msg)
		}
	case o.reason == job.Reason_InvalidAccount:
		e.add(o.reason, "%q is no longer in the account %q", spec.User, spec.Account)
	case o.reason == job.Reason_InvalidQOS:
		e.add(o.reason, "the QOS %q no longer exists", spec.Qos)
	case o.reason == job.Reason_ReservationDeleted:
		e.add(o.reason, "its reservation, %q, no longer exists", spec.Shape.Reservation)
	case o.reason == job.Reason_Reservation:
		if start, end, ok := e.tree.Reservation(spec.Shape.Reservation).Occurrence(e.now, e.Zone); ok {
			e.add(o.reason, "its reservation, %q, begins at %s", spec.Shape.Reservation, timespec.Format(start))
		} else {
			e.add(o.reason, "its reservation, %q, ended at %s", spec.Shape.Reservation, timespec.Format(end))
		}
	case o.reason == job.Reason_Licenses:
		l := o.license
		e.add(o.reason, "it needs %d of the licence %q, and %d of %d are free", l.count, l.name, max(l.idle().CPUs, 0), l.capacity.CPUs)
	case e.lane != nil && !e.lane.class.parked:
		e.describeRoom()
	}
	return true
}

func (e *explainer) describeBarrier(occ *occurrence) {
	what, nodes := fmt.Sprintf("the reservation %q", occ.Name), hostlist.FoldSorted(occ.Nodes)
	if occ.Maintenance {
		what = fmt.Sprintf("the maintenance %q", occ.Name)
	}
	if occ.From <= e.now {
		e.add(job.Reason_ReqNodeNotAvail, "%s has %.200s until %s, which leaves it too few nodes", what, nodes, timespec.Format(occ.Until))
		return
	}
	e.add(job.Reason_ReqNodeNotAvail, "its time limit, %s, runs into %s, which takes %.200s in %s, from %s until %s",
		timespec.Long(e.job.Spec.TimeLimit), what, nodes, timespec.Long(occ.From-e.now), timespec.Format(occ.From), timespec.Format(occ.Until))
}

// describeRoom says what is short on the nodes, and whose the rest is.
func (e *explainer) describeRoom() {
	c := e.lane.class
	if owner := c.queue.condo; owner != nil {
		used := 0
		for _, m := range owner.claimed {
			used += min(m.entitled, 1)
		}
		e.add(job.Reason_Resources, "condo %q is using %d of its %d nodes; a job that fits in the rest starts within %s, and any other waits its turn as open access",
			owner.Name, used, owner.Nodes, timespec.Long(e.Promise))
	}
	bare := c.viewNow(firstRank, 0, 0, seesAll)
	free := c.place(bare.vacancies) != nil
	switch preempting := c.viewNow(firstRank, 0, 0, seesNoPrey); {
	case free:
	case c.queue.hasPrey() && c.place(preempting.vacancies) != nil:
		e.add(job.Reason_Resources, "the room that it needs is in use by jobs that can be preempted, which get up to %s to stop", timespec.Long(c.partition.pool.grace))
	default:
		e.describeShortage(&bare)
	}
	for _, owner := range e.condos {
		if owner.holding && owner != c.queue.condo && slices.ContainsFunc(owner.claimed, c.allows) {
			e.add(job.Reason_Priority, "jobs of condo %q are waiting, and %s kept for them", owner.Name, counted(int64(len(owner.claimed)), "node is", "nodes are"))
		}
	}
	if e.first != nil {
		e.add(job.Reason_Priority, "%s ahead of it in partition %q, starting with job %s of %s", counted(int64(e.place-1), "job is", "jobs are"),
			e.partition.Name, e.first.Label(), cmp.Or(e.first.Spec.User, "another user"))
	}
	if free && !c.barrier.blocks(e.now, e.lane.need) {
		e.describeKept()
	}
}

// describeShortage compares what the job needs with what its nodes have free.
func (e *explainer) describeShortage(v *view) {
	c := v.class
	var usable, withRoom int64
	var most, all struct{ cpus, memory, gpus int64 }
	for _, m := range e.machines {
		if !m.up || c.offerOn(m, m.capacity).machine == nil {
			continue
		}
		free := v.room(m)
		cpus, memory, gpus := max(free.CPUs, 0), max(free.Memory, 0), (free.GPUs & c.selection.gpus[m.kind.id]).Len()
		most.cpus, most.memory, most.gpus = max(most.cpus, cpus), max(most.memory, memory), max(most.gpus, gpus)
		all.cpus, all.memory, all.gpus = all.cpus+cpus, all.memory+memory, all.gpus+gpus
		if usable++; c.offerOn(m, free).machine != nil {
			withRoom++
		}
	}
	d, nodes := c.demand, counted(int64(c.demand.Nodes), "node", "nodes")
	amounts := func(cpus, memory, gpus int64) string {
		text := counted(cpus, "CPU", "CPUs")
		if d.GPUs > 0 {
			text += ", " + counted(gpus, "GPU", "GPUs")
		}
		return text + " and " + resource.FormatMemory(uint64(memory)) + " of memory"
	}
	needs, among := amounts(int64(d.CPUs), int64(d.Memory), int64(d.GPUs)), counted(usable, "node", "nodes")
	switch {
	case c.exclusive:
		e.add(job.Reason_Resources, "it needs %s to itself, and of the %s that could run it, %s idle", nodes, among, counted(withRoom, "is", "are"))
	case c.maxNodes == 1:
		e.add(job.Reason_Resources, "it needs %s on one node; among the %s that could run it, the most free on any is %s",
			needs, among, amounts(most.cpus, most.memory, most.gpus))
	default:
		e.add(job.Reason_Resources, "it needs %s over %s; of the %s that could run it, %s room for a part, and %s are free in all",
			needs, nodes, among, counted(withRoom, "has", "have"), amounts(all.cpus, all.memory, all.gpus))
	}
}

// describeKept says whom the room that is free now is kept for.
func (e *explainer) describeKept() {
	c, o := e.lane.class, e.partition.pool
	o.planAhead(e.rank, e.now)
	v := c.viewNow(e.rank, e.job.Id, e.lane.need, seesAll)
	if portions := v.place(); portions != nil {
		e.describeExcess(e.demandOf(c.shape, c.allocate(portions, 0)))
		return
	}
	bare := c.viewNow(firstRank, 0, 0, seesAll)
	inTheWay := func(b *booking) bool {
		return b != nil && b.From < v.window.Until && v.heeds(&b.Tag) && slices.ContainsFunc(b.Parts, func(part timeline.Part) bool {
			m := o.slots[part.Node]
			return c.uses(m) || !m.license && bare.offer(m).machine != nil
		})
	}
	const tooLong = "there is room now, but its time limit, %s, runs past %s, %s from now, when "
	asked := timespec.Long(e.lane.need)
	for _, h := range o.heads {
		if h.plan != nil && inTheWay(h.plan.booking) {
			label := e.queued[h.rank.id].job.Label()
			if at := h.plan.at(); at < forever {
				e.add(job.Reason_Priority, tooLong+"job %s is planned to start there", asked, timespec.Format(at), timespec.Long(at-e.now), label)
			} else {
				e.add(job.Reason_Priority, "there is room now, but it has no time limit, and job %s waits for those nodes", label)
			}
		}
	}
	for _, h := range e.reserved {
		if b := h.booking; h.pool == o && b.From > e.now && inTheWay(b) {
			e.add(job.Reason_ReqNodeNotAvail, tooLong+"the reservation %q begins", asked, timespec.Format(b.From), timespec.Long(b.From-e.now), b.Tag.reservation.Name)
		}
	}
}

// describeExcess names the limits that the job would pass with what it would be
// given now, which may be more than the least that it needs.
func (e *explainer) describeExcess(given *limit.Demand) {
	a, need := e.lane.line.account, e.lane.shortest()
	for _, r := range slices.Concat(a.rules.Each, a.rules.Running) {
		used, take := e.meter.Readings().Used(&r), r.Take(given, need)
		if r.Allows(used, r.Take(e.lane.class.demand, need)) && !r.Allows(used, take) {
			e.add(r.Reason(), "on the nodes that have room, %s", r.Describe(used, take))
		}
	}
}

func counted(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
