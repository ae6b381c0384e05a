package accounting

import (
	"cmp"
	"math"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

const (
	year = 365.25 * timespec.Day
	// usualTerm is what the cost of a condo with no end is spread over.
	usualTerm = 5 * year
)

// Capacity sums the hardware of nodes.
func Capacity(nodes []*node.Node) *job.Totals {
	t := &job.Totals{Nodes: uint32(len(nodes))}
	for _, n := range nodes {
		t.Cpus += n.Hardware.GetCpus()
		t.Memory += n.Hardware.GetMemory()
		t.Gpus += uint32(len(n.Hardware.GetGpus()))
	}
	return t
}

// Condos gathers the condo report.
type Condos struct {
	now      int64
	accounts []*condoAccount
	// onNode has the accounts whose equivalent hardware takes in each node.
	onNode map[string][]*condoAccount
	named  map[string]*condoAccount
}

type condoAccount struct {
	*api.CondoAccount
	// span is the part of the report's that the term covers.
	span Span
	// The CPU time of the equivalent nodes: all of it, what any owner's jobs
	// held, and what open-access jobs did.
	capacity, owned, open uint64
}

// NewCondos returns an empty report on the time up to now in a span.
func NewCondos(condos []*workspace.Condo, nodes []*node.Node, nodeCostPerYear float64, span Span, now int64) *Condos {
	r := &Condos{now: now, onNode: map[string][]*condoAccount{}, named: map[string]*condoAccount{}}
	for _, c := range condos {
		a := &condoAccount{CondoAccount: &api.CondoAccount{Condo: c}, span: span.within(Span{c.Start, min(cmp.Or(c.End, math.MaxInt64), now)})}
		var equivalent []*node.Node
		for _, n := range nodes {
			if slices.Contains(n.Partitions, c.Partition) && (c.Feature == "" || slices.Contains(n.Features, c.Feature)) {
				equivalent = append(equivalent, n)
				r.onNode[n.Name] = append(r.onNode[n.Name], a)
			}
		}
		all := Capacity(equivalent)
		part := func(total uint64) uint64 { return total * uint64(c.Nodes) / uint64(max(all.Nodes, 1)) }
		a.Entitlement = &job.Totals{Nodes: c.Nodes, Cpus: uint32(part(uint64(all.Cpus))), Memory: part(all.Memory), Gpus: uint32(part(uint64(all.Gpus)))}

		seconds, term := a.span.seconds(), float64(usualTerm)
		if c.End != 0 {
			term = float64(max(c.End-c.Start, 1))
		}
		a.capacity, a.EntitledCpuSeconds = seconds*uint64(all.Cpus), seconds*uint64(a.Entitlement.Cpus)
		a.CapitalCost = c.CapitalCost * min(float64(seconds)/term, 1)
		a.OperatingCost = nodeCostPerYear * float64(c.Nodes) * float64(seconds) / year
		r.accounts, r.named[c.Name] = append(r.accounts, a), a
	}
	return r
}

// Add counts one attempt.
func (r *Condos) Add(j *job.Job) {
	for _, share := range j.Allocation.GetShares() {
		for _, a := range r.onNode[share.Node] {
			if seconds, _ := ranDuring(j, a.span, r.now); j.Allocation.Condo == "" {
				a.open += seconds * uint64(share.Cpus)
			} else {
				a.owned += seconds * uint64(share.Cpus)
			}
		}
	}
	a := r.named[j.Allocation.GetCondo()]
	if a == nil {
		return
	}
	seconds, ran := ranDuring(j, a.span, r.now)
	if !ran {
		return
	}
	held := j.Totals()
	a.Jobs++
	a.UsedCpuSeconds += seconds * uint64(held.Cpus)
	a.UsedGpuSeconds += seconds * uint64(held.Gpus)
	if wait := j.StartedAt - j.EligibleAt; j.StartedAt >= a.span.Since && wait > a.LongestWait {
		a.LongestWait, a.LongestWaitJob = wait, j.Id
	}
}

// Accounts returns how each condo fared.
func (r *Condos) Accounts() []*api.CondoAccount {
	accounts := make([]*api.CondoAccount, len(r.accounts))
	for i, a := range r.accounts {
		if accounts[i] = a.CondoAccount; a.UsedCpuSeconds < a.EntitledCpuSeconds && a.owned < a.capacity {
			taken := min(float64(a.open)/float64(a.capacity-a.owned), 1)
			a.LentCpuSeconds = uint64(math.Round(taken * float64(a.EntitledCpuSeconds-a.UsedCpuSeconds)))
		}
	}
	return accounts
}
