package sched

import (
	"cmp"
	"slices"

	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/node"
	"quad/internal/timeline"
	"quad/internal/workspace"
)

// runner is a job that holds resources.
type runner struct {
	job *job.Job
	// holdings has several only if the site changed while the job ran.
	holdings []holding
	charge   charge

	// stopping says that it has been told to end, and stuck that it then did not.
	stopping, stuck bool
	// chosen marks it while victims are weighed.
	chosen bool
}

// holding is what a running job has in one pool.
type holding struct {
	pool    *pool
	booking *booking
}

// Occupy records that j holds its allocation until it is due. Calling it again
// updates the end. Nodes that the site no longer has are passed over.
func (s *Scheduler) Occupy(j *job.Job, now int64) {
	s.Advance(now)
	r, from := s.running[j.Id], s.now
	if r == nil {
		r, from = &runner{}, min(max(j.StartedAt, s.chargedUntil), s.now)
		s.running[j.Id] = r
	} else {
		s.vacate(r, s.now)
	}
	r.job, r.stopping = j, r.stopping || j.State == job.State_COMPLETING
	p := s.partitionNamed[j.Allocation.GetPartition()]
	owner := tag{runner: r, partition: p, user: int64(j.Spec.GetUid()), private: j.Spec.GetShape().GetSharing() == job.Sharing_SAME_USER}
	if name := j.Allocation.GetCondo(); name != "" {
		owner.condo = s.condoNamed(name)
	} else {
		owner.yields = p != nil && p.yields()
	}
	if owner.private {
		s.makePrivate(j.Spec.Uid)
	}
	due := j.DueAt(s.now)
	window := timeline.Window{From: timeline.Present, Until: cmp.Or(due, forever)}
	r.holdings = s.holdingsOf(j.Spec.GetShape(), j.Allocation, window, owner)
	for _, h := range r.holdings {
		h.pool.book(h.booking)
	}
	if s.personal {
		r.charge = charge{s.accountOf(j.Spec, p), s.demandOf(j.Spec.Shape, j.Allocation), cmp.Or(due, s.now+j.TimeLimit())}
		s.bill(&r.charge, 1, from)
	}
}

// holdingsOf returns bookings for an allocation and the licences that go with it.
func (s *site) holdingsOf(shape *job.Shape, a *job.Allocation, window timeline.Window, owner tag) []holding {
	var holdings []holding
	add := func(m *machine, amount timeline.Amount) {
		if m == nil {
			return
		}
		at := slices.IndexFunc(holdings, func(h holding) bool { return h.pool == m.pool })
		if at < 0 {
			at, holdings = len(holdings), append(holdings, holding{m.pool, &booking{Window: window, Tag: owner}})
		}
		holdings[at].booking.Parts = append(holdings[at].booking.Parts, timeline.Part{Node: m.slot, Amount: amount})
	}
	for _, share := range a.GetShares() {
		add(s.machineNamed[share.Node], timeline.Amount{CPUs: int64(share.Cpus), Memory: int64(share.Memory), GPUs: timeline.GPUsOf(share.Gpus...)})
	}
	for _, l := range s.licensesOf(shape) {
		add(l.machine, timeline.Amount{CPUs: l.count})
	}
	return holdings
}

// demandOf returns the trackable resources of an allocation.
func (s *site) demandOf(shape *job.Shape, a *job.Allocation) *limit.Demand {
	d := &limit.Demand{Nodes: float64(len(a.Shares))}
	for _, share := range a.Shares {
		d.CPUs, d.Memory, d.GPUs = d.CPUs+float64(share.Cpus), d.Memory+float64(share.Memory), d.GPUs+float64(len(share.Gpus))
		if m := s.machineNamed[share.Node]; m != nil && len(share.Gpus) > 0 {
			for _, model := range m.kind.gpuTypes {
				if n := (m.kind.gpus[model] & timeline.GPUsOf(share.Gpus...)).Len(); n > 0 {
					d.Add(workspace.GPUPrefix+model, float64(n))
				}
			}
		}
	}
	for _, l := range shape.GetLicenses() {
		d.Add(workspace.LicensePrefix+l.GetName(), float64(max(l.GetCount(), 1)))
	}
	var weights map[string]float64
	if p := s.partitionNamed[a.Partition]; p != nil {
		weights = p.BillingWeights
	}
	d.Bill(weights)
	return d
}

// Release frees what a job holds, if anything.
func (s *Scheduler) Release(id job.ID) { s.ReleaseAsOf(id, s.now) }

// ReleaseAsOf is Release for a job that ended at an earlier instant, as during an
// outage. What it has been charged since then is refunded.
func (s *Scheduler) ReleaseAsOf(id job.ID, endedAt int64) {
	if r := s.running[id]; r != nil {
		s.vacate(r, min(endedAt, s.now))
		delete(s.running, id)
	}
}

func (s *Scheduler) vacate(r *runner, asOf int64) {
	for _, h := range r.holdings {
		h.pool.cancel(h.booking)
	}
	if r.charge.account != nil {
		s.bill(&r.charge, -1, asOf)
	}
}

// Use returns what jobs hold on a node.
func (s *Scheduler) Use(name string) *node.Use {
	m := s.machineNamed[name]
	if m == nil {
		return &node.Use{}
	}
	held, jobs := m.pool.line.Held(m.slot)
	return &node.Use{Jobs: uint32(jobs), Cpus: uint32(held.CPUs), Memory: uint64(held.Memory), Gpus: held.GPUs.Indexes()}
}
