package sched

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/resource"
)

// maxAlternatives is how many other partitions a refused job is tried in.
const maxAlternatives = 32

// errTooBig says that a partition's nodes cannot hold a shape. Finding out why
// takes many placements, and is left to advise.
var errTooBig = refusal.New(refusal.Code_NeverFits, "the job does not fit")

func neverFits(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_NeverFits, "Requested node configuration is not available: "+format, args...)
}

// advise completes a partition's refusal with the nearest requests that work.
func (s *Scheduler) advise(r *refusal.Refusal, p *partition, asked, filled *job.Spec) error {
	if errors.Is(r, errTooBig) {
		r = s.diagnose(p, filled.Shape)
	}
	if r.Code == refusal.Code_Invalid {
		return r
	}
	for _, other := range s.partitions[:min(len(s.partitions), maxAlternatives)] {
		if other == p || other.Hidden || len(other.AllowGroups) > 0 || !other.starts() {
			continue
		}
		if _, err := s.admitTo(other, s.withDefaults(asked, []*partition{other})); err == nil {
			return r.WithHint("%s, or use --partition=%s", r.Hint, other.Name)
		}
	}
	return r
}

// dial is a figure of a shape that can be turned down.
type dial struct {
	option string
	asked  uint64
	// floor is the least that it can be; zero leaves the option out.
	floor  uint64
	set    func(uint64)
	format func(uint64) string
}

// dialsOf returns the figures that shape gives, set to change it.
func dialsOf(shape *job.Shape, p *partition) []dial {
	var dials []dial
	ranged := shape.MaxNodes > shape.MinNodes
	for _, c := range counts {
		field := c.in(shape)
		d := dial{option: c.option, asked: uint64(*field), format: func(n uint64) string { return fmt.Sprint(n) }}
		d.set = func(n uint64) { *field = uint32(n) }
		if field == &shape.MinNodes && !ranged {
			d.floor = uint64(p.MinNodes)
			d.set = func(n uint64) { shape.MinNodes, shape.MaxNodes = uint32(n), uint32(n) }
		}
		dials = append(dials, d)
	}
	dials = append(dials,
		dial{"--gpu-memory", shape.GpuMemory, 0, func(n uint64) { shape.GpuMemory = n }, resource.FormatMemory},
		dial{"--tmp", shape.TmpDisk, 0, func(n uint64) { shape.TmpDisk = n }, resource.FormatMemory},
		dial{memoryOption(shape), shape.Memory, 1, func(n uint64) { shape.Memory = n }, resource.FormatMemory})
	return slices.DeleteFunc(dials, func(d dial) bool { return d.asked == 0 })
}

// memoryOption is the option that gives a shape's memory.
func memoryOption(shape *job.Shape) string {
	options := map[job.MemoryBasis]string{job.MemoryBasis_PER_CPU: "--mem-per-cpu", job.MemoryBasis_PER_GPU: "--mem-per-gpu"}
	return cmp.Or(options[shape.MemoryBasis], "--mem")
}

// diagnose explains why a partition cannot hold a shape. It turns every figure
// down, then raises each in turn as far as still fits.
func (s *Scheduler) diagnose(p *partition, asked *job.Shape) *refusal.Refusal {
	sel, err := s.selectNodes(p, asked)
	if err != nil {
		return refusal.From(err)
	}
	if r := newRequest(sel, asked); p.MinNodes > 1 && r.minNodes == int64(p.MinNodes) && asked.MinNodes < p.MinNodes {
		return refusal.New(refusal.Code_NeverFits, "Node count specification invalid: partition %q takes only jobs of at least %d nodes", p.Name, p.MinNodes).
			WithHint("use --nodes=%d, with at least as many tasks", p.MinNodes)
	}
	shape := asked.CloneVT()
	fits := func() bool {
		current := sel
		if shape.GpuMemory != asked.GpuMemory {
			current, _ = s.selectNodes(p, shape) // fails only where the one above did
		}
		return newRequest(current, shape).placeOnEmpty(false) != nil
	}
	dials := dialsOf(shape, p)
	for _, d := range dials {
		d.set(d.floor)
	}
	if !fits() {
		return noNodes(sel, asked)
	}
	var excesses, limits, changes []string
	for _, d := range dials {
		if d.set(d.asked); fits() {
			continue
		}
		most := d.floor + uint64(sort.Search(int(d.asked-d.floor), func(i int) bool {
			d.set(d.floor + uint64(i) + 1)
			return !fits()
		}))
		d.set(most)
		excesses, limits = append(excesses, d.option+"="+d.format(d.asked)), append(limits, d.format(most))
		if most == 0 {
			changes = append(changes, "leave out "+d.option)
		} else {
			changes = append(changes, "use "+d.option+"="+d.format(most))
		}
	}
	return neverFits("the job asks for %s, and partition %q can give it at most %s%s",
		strings.Join(excesses, " and "), p.Name, strings.Join(limits, " and "), gpuNote(p, asked, shape)).
		WithHint("%s", strings.Join(changes, " and "))
}

// gpuNote names the GPUs that a partition has, if a job asked for too many.
func gpuNote(p *partition, asked, fitting *job.Shape) string {
	if asked.Gpus == fitting.Gpus && asked.GpusPerNode == fitting.GpusPerNode && asked.GpusPerTask == fitting.GpusPerTask {
		return ""
	}
	var models []string
	for _, k := range p.kinds {
		for model, set := range k.gpus {
			if model != "" || len(k.gpus) == 1 {
				models = append(models, strings.TrimSpace(fmt.Sprint(set.Len(), " ", model)))
			}
		}
	}
	if models == nil {
		return " (it has no GPUs)"
	}
	slices.Sort(models)
	note := fmt.Sprintf(" (GPUs on one node: %.200s)", strings.Join(slices.Compact(models), ", "))
	if asked.GpuType != "" {
		return fmt.Sprintf(" of the type %.40q%s", asked.GpuType, note)
	}
	return note
}

// noNodes explains why not even the smallest job fits the nodes that a shape allows.
func noNodes(sel *selection, shape *job.Shape) *refusal.Refusal {
	p := sel.partition
	var options []string
	for _, o := range [][2]string{{"--constraint", shape.Constraint}, {"--nodelist", shape.RequiredNodes}, {"--exclude", shape.ExcludedNodes}, {"--reservation", shape.Reservation}} {
		if o[1] != "" {
			options = append(options, fmt.Sprintf("%s=%.80s", o[0], o[1]))
		}
	}
	if shape.Contiguous {
		options = append(options, "--contiguous")
	}
	switch {
	case !slices.ContainsFunc(p.kinds, func(k *kind) bool { return k.cpus > 0 }), options == nil:
		return neverFits("partition %q has too few nodes whose hardware is known", p.Name).
			WithHint("start their agents, or give their CPUs and memory in the settings")
	case p.MaxNodes > 0 && len(sel.listed) > int(p.MaxNodes):
		return neverFits("--nodelist names %d nodes, and partition %q allows a job %d", len(sel.listed), p.Name, p.MaxNodes).
			WithHint("name fewer")
	}
	return neverFits("no nodes of partition %q meet %s", p.Name, strings.Join(options, " with ")).
		WithHint(`loosen that (sinfo -N -o "%%N %%P %%f" lists the nodes and their features)`)
}
