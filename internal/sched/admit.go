package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// Admit checks a spec that nobody shares yet, and refuses one that could never
// run, whichever nodes are up. It fills in the spec's partitions, time limit,
// memory and totals, and leaves a refused one as it was. The caller checks the
// user's groups.
func (s *Scheduler) Admit(spec *job.Spec) (warnings []string, err error) {
	if err := validate(spec); err != nil {
		return nil, err
	}
	partitions, err := s.partitionsOf(spec)
	if err != nil {
		return nil, err
	}
	filled := withDefaults(spec, partitions)
	var totals *job.Totals
	for _, p := range partitions {
		known, err := s.admitTo(p, filled)
		if err != nil {
			return nil, s.advise(refusal.From(err), p, spec, filled)
		}
		filled.Partitions, totals = append(filled.Partitions, p.Name), cmp.Or(totals, known.totals)
		for _, warning := range known.warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	spec.Partitions, spec.TimeLimit, spec.Shape, spec.Totals = filled.Partitions, filled.TimeLimit, filled.Shape, totals
	return warnings, nil
}

// partitionsOf returns the partitions that a spec names, once each.
func (s *site) partitionsOf(spec *job.Spec) ([]*partition, error) {
	var partitions []*partition
	for _, name := range spec.Partitions {
		p := s.partitionNamed[name]
		if p == nil {
			return nil, refusal.New(refusal.Code_UnknownPartition, "invalid partition specified: %.80s", name).
				WithHint("the partitions are %.400s", s.visiblePartitions())
		}
		if !slices.Contains(partitions, p) {
			partitions = append(partitions, p)
		}
	}
	if partitions != nil {
		return partitions, nil
	}
	if at := slices.IndexFunc(s.partitions, func(p *partition) bool { return p.Default }); at >= 0 {
		return s.partitions[at : at+1], nil
	}
	return nil, refusal.New(refusal.Code_UnknownPartition, "No partition specified or system default partition").
		WithHint("name one of %.400s with --partition", s.visiblePartitions())
}

func (s *site) visiblePartitions() string {
	var names []string
	for _, p := range s.partitions {
		if !p.Hidden {
			names = append(names, p.Name)
		}
	}
	return listOrNone(names)
}

// withDefaults returns the parts of a spec that partitions judge, completed with
// the first one's memory and the shortest of their time limits.
func withDefaults(spec *job.Spec, partitions []*partition) *job.Spec {
	filled := &job.Spec{Account: spec.Account, TimeLimit: spec.TimeLimit, Shape: spec.Shape}
	if spec.Shape.GetMemoryBasis() == job.MemoryBasis_MEMORY_UNSET {
		shape, p := cmp.Or(spec.Shape.CloneVT(), &job.Shape{}), partitions[0]
		shape.MemoryBasis, shape.Memory = job.MemoryBasis_PER_NODE, p.DefaultMemoryPerNode
		if p.DefaultMemoryPerCpu > 0 {
			shape.MemoryBasis, shape.Memory = job.MemoryBasis_PER_CPU, p.DefaultMemoryPerCpu
		}
		filled.Shape = shape
	}
	if spec.TimeLimit == 0 {
		filled.TimeLimit = timespec.Unlimited
		for _, p := range partitions {
			filled.TimeLimit = min(filled.TimeLimit, cmp.Or(p.DefaultTime, timespec.Unlimited), p.maxTime())
		}
		filled.TimeLimit = max(filled.TimeLimit, filled.Shape.TimeMin)
	}
	return filled
}

// admitTo checks a completed spec against one partition.
func (s *Scheduler) admitTo(p *partition, spec *job.Spec) (*admitted, error) {
	if p.State == node.Partition_DRAIN || p.State == node.Partition_INACTIVE {
		return nil, refusal.New(refusal.Code_PartitionClosed,
			"Required partition not available (inactive or drain): partition %q is %s", p.Name, strings.ToLower(p.State.String())).
			WithHint("submit again once it is up")
	}
	if err := p.checkAccount(spec.Account); err != nil {
		return nil, err
	}
	if _, ok := p.limitFor(spec); !ok {
		option, asked := "--time", spec.TimeLimit
		if spec.Shape.TimeMin > 0 {
			option, asked = "--time-min", spec.Shape.TimeMin
		}
		return nil, refusal.New(refusal.Code_TimeLimitTooLong,
			"Requested time limit is invalid (missing or exceeds some limit): %s=%s exceeds the %s limit of partition %q",
			option, timespec.Long(asked), timespec.Long(p.MaxTime), p.Name).
			WithHint("use %s=%s", option, timespec.Long(p.MaxTime))
	}
	return s.admitShape(p, spec.Shape)
}

func (p *partition) checkAccount(account string) error {
	const phrase = "Invalid account or account/partition combination specified"
	if len(p.AllowAccounts) > 0 && !slices.Contains(p.AllowAccounts, account) {
		return refusal.New(refusal.Code_Denied, "%s: partition %q does not allow the account %.80q", phrase, p.Name, account).
			WithHint("use --account with one of %.400s", listOrNone(p.AllowAccounts))
	}
	if slices.Contains(p.DenyAccounts, account) {
		return refusal.New(refusal.Code_Denied, "%s: partition %q denies the account %.80q", phrase, p.Name, account).
			WithHint("use another --account")
	}
	return nil
}

// admitted is a shape that a partition can hold.
type admitted struct {
	request  *request
	totals   *job.Totals
	warnings []string
}

// admitShape checks that a partition's nodes could hold a shape.
func (s *Scheduler) admitShape(p *partition, shape *job.Shape) (*admitted, error) {
	s.key = appendKey(s.key[:0], p, shape, anyUser)
	if known := s.requests.entries[string(s.key)]; known != nil {
		return known, nil
	}
	sel, err := s.selectNodes(p, shape)
	if err != nil {
		return nil, err
	}
	r := newRequest(sel, shape.CloneVT())
	if r.placeOnEmpty(false) == nil {
		return nil, errTooBig
	}
	known := &admitted{r, r.leastTotals(), r.warnings()}
	s.requests.add(string(s.key), known)
	return known, nil
}

// leastTotals sums what the job asks for, leaving out what it is given besides.
func (r *request) leastTotals() *job.Totals {
	least := *r
	least.shape = r.shape.CloneVT()
	least.shape.Spread = false
	portions := least.placeOnEmpty(false)
	least.exclusive = false
	return least.allocate(portions, 0).Totals()
}

// warnings says where the job will get something other than it asked for.
func (r *request) warnings() []string {
	var warnings []string
	if asked := int64(r.shape.MinNodes); r.tasks > 0 && asked > r.tasks {
		warnings = append(warnings, fmt.Sprintf("can't run %d processes on %d nodes, setting nnodes to %d", r.tasks, asked, r.tasks))
	}
	if limit := r.partition.MaxMemoryPerCpu; limit > 0 && r.shape.Memory > limit && !r.exclusive {
		cpus := r.cpusFor(r.minTasks, r.least.gpus)
		if r.basis == job.MemoryBasis_PER_CPU || cpus > int64(max(r.shape.CpusPerTask, 1))*r.minTasks {
			warnings = append(warnings, fmt.Sprintf("partition %q allows %s of memory for each CPU, so the job gets at least %d CPUs on each node",
				r.partition.Name, resource.FormatMemory(limit), cpus))
		}
	}
	return warnings
}

// maxCacheBytes bounds a requestCache, roughly.
const maxCacheBytes = 8 << 20

// requestCache remembers admitted shapes by key, and starts afresh when full.
type requestCache struct {
	entries map[string]*admitted
	bytes   int
}

func (c *requestCache) add(key string, known *admitted) {
	r := known.request
	size := 1024 + 2*len(key) + 8*(len(r.listed)+len(r.excluded)) + len(r.kinds)*(9+len(r.variants))
	if c.bytes += size; c.entries == nil || c.bytes > maxCacheBytes {
		c.entries, c.bytes = map[string]*admitted{}, size
	}
	c.entries[key] = known
}
