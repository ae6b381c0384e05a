package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// Admit checks a spec that nobody shares yet, and refuses one that could never
// run, whichever nodes are up. One that only passes a limit of its account or
// QOS gets a warning, unless the QOS denies it. Admit fills in the spec's account,
// QOS, partitions, time limit, memory and totals, and leaves a refused one as it
// was. The caller checks the user's groups, and calls AdmitCount.
func (s *Scheduler) Admit(spec *job.Spec) (warnings []string, err error) {
	if err := validate(spec); err != nil {
		return nil, err
	}
	asked, err := s.entitle(spec)
	if err != nil {
		return nil, err
	}
	partitions, err := s.partitionsNamed(s.namedFor(spec))
	if err != nil {
		return nil, err
	}
	filled := s.withDefaults(asked, partitions)
	var totals *job.Totals
	for _, p := range partitions {
		known, err := s.admitTo(p, filled)
		if err != nil {
			return nil, s.advise(refusal.From(err), p, asked, filled)
		}
		filled.Partitions, totals = append(filled.Partitions, p.Name), cmp.Or(totals, known.totals)
		for _, warning := range known.warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	spec.Partitions, spec.TimeLimit, spec.Shape, spec.Totals = filled.Partitions, filled.TimeLimit, filled.Shape, totals
	spec.Account, spec.Qos = filled.Account, filled.Qos
	return warnings, nil
}

// namedFor returns the partitions that a spec names, or else its reservation does.
func (s *Scheduler) namedFor(spec *job.Spec) []string {
	if r := s.tree.Reservation(spec.Shape.GetReservation()); len(spec.Partitions) == 0 && r.GetPartition() != "" {
		return []string{r.Partition}
	}
	return spec.Partitions
}

// partitionsNamed returns some partitions once each, or for none, the default.
func (s *site) partitionsNamed(names []string) ([]*partition, error) {
	var partitions []*partition
	for _, name := range names {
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
func (c *charter) withDefaults(spec *job.Spec, partitions []*partition) *job.Spec {
	filled := &job.Spec{User: spec.User, Account: spec.Account, Qos: spec.Qos, TimeLimit: spec.TimeLimit, Shape: spec.Shape}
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
			filled.TimeLimit = min(filled.TimeLimit, cmp.Or(p.DefaultTime, timespec.Unlimited), p.maxTime(), max(c.limits.Rules(holderOf(spec, p)).MaxWall(), 1))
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
	if err := s.checkAccess(p, spec); err != nil {
		return nil, err
	}
	if _, ok := s.limitFor(p, spec); !ok && !s.entitled(p, spec) {
		option, asked := "--time", spec.TimeLimit
		if spec.Shape.TimeMin > 0 {
			option, asked = "--time-min", spec.Shape.TimeMin
		}
		return nil, refusal.New(refusal.Code_TimeLimitTooLong,
			"Requested time limit is invalid (missing or exceeds some limit): %s=%s exceeds the %s limit of partition %q",
			option, timespec.Long(asked), timespec.Long(p.MaxTime), p.Name).
			WithHint("use %s=%s", option, timespec.Long(p.MaxTime))
	}
	known, err := s.admitShape(p, spec.Shape)
	if err != nil {
		return nil, err
	}
	warning, err := s.checkLimits(p, spec, known)
	if warning != "" {
		known = new(*known)
		known.warnings = append(slices.Clip(known.warnings), warning)
	}
	return known, err
}

// admitted is a shape that a partition can hold.
type admitted struct {
	request  *request
	totals   *job.Totals
	demand   *limit.Demand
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
	known := &admitted{r, r.leastTotals(), s.leastDemand(r), r.warnings()}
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

// leastDemand is the least that limits would count the job for: on the kind of
// node where it takes fewest CPUs, and with a type of GPU only if it names one.
func (s *site) leastDemand(r *request) *limit.Demand {
	a := r.allocate(r.placeOnEmpty(false), 0)
	if r.exclusive && len(r.partition.kinds) > 1 {
		for _, only := range r.partition.kinds {
			portions := r.place(without(r.surveyEmpty(false), func(m *machine) bool { return m.kind != only }))
			if other := r.allocate(portions, 0); portions != nil && other.Totals().Cpus < a.Totals().Cpus {
				a = other
			}
		}
	}
	d := s.demandOf(r.shape, a)
	if r.shape.GpuType == "" {
		d.ForgetGPUTypes()
		d.Bill(r.partition.BillingWeights)
	}
	return d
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
