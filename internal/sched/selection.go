package sched

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"quad/internal/feature"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/timeline"
)

// selection is which of a partition's nodes a shape may use, whatever its size.
type selection struct {
	partition *partition
	// variants are the sets of kinds to try, best first. A job's nodes all come
	// from one, and there are several only for --prefer, "[a|b]" and --gpu-memory.
	variants []kindSet
	// kinds is the union of the variants.
	kinds kindSet
	// gpus holds, by kind, the GPUs of the type asked for.
	gpus []timeline.GPUSet
	// listed is --nodelist, in order.
	listed   []*machine
	excluded []*machine // in order
	licenses []license
}

// kindSet says, by id, which kinds are in a set.
type kindSet []bool

func (s *Scheduler) selectNodes(p *partition, shape *job.Shape) (*selection, error) {
	sel := &selection{partition: p, kinds: make(kindSet, len(s.kinds)), gpus: make([]timeline.GPUSet, len(s.kinds))}
	if err := s.resolveHosts(sel, shape); err != nil {
		return nil, err
	}
	if err := s.checkLicenses(shape); err != nil {
		return nil, err
	}
	sel.licenses = s.licensesOf(shape)
	if r := s.tree.Reservation(shape.Reservation); r != nil {
		sel.keepTo(s.machinesOf(r))
	}
	constraint, err := s.parseConstraint(shape.Constraint)
	if err != nil {
		return nil, err
	}
	prefer, err := s.parseConstraint(shape.Prefer)
	if err != nil {
		return nil, err
	}
	everywhere := make(kindSet, len(s.kinds))
	for _, k := range p.kinds {
		everywhere[k.id] = true
	}
	plain := s.narrow(everywhere, constraint)
	for _, variant := range plain {
		if shape.Prefer != "" {
			sel.variants = append(sel.variants, s.narrow(variant, prefer)...)
		}
		for _, k := range p.kinds {
			sel.kinds[k.id] = sel.kinds[k.id] || variant[k.id]
		}
	}
	sel.variants = append(sel.variants, plain...)
	for _, k := range p.kinds {
		for model, set := range k.gpus {
			if strings.EqualFold(model, shape.GpuType) {
				sel.gpus[k.id] |= set
			}
		}
	}
	if shape.GpuMemory > 0 {
		sel.sizeGPUs(shape.GpuMemory)
	}
	return sel, nil
}

// keepTo excludes all but some machines.
func (sel *selection) keepTo(machines []*machine) {
	for _, k := range sel.partition.kinds {
		for _, m := range k.machines {
			if !includes(machines, m) {
				sel.excluded = append(sel.excluded, m)
			}
		}
	}
	slices.SortFunc(sel.excluded, byOrder)
}

// sizeGPUs keeps to the GPUs with enough memory, and tries the kinds with the
// smallest of those first.
func (sel *selection) sizeGPUs(memory uint64) {
	smallest := map[int]uint64{}
	for _, k := range sel.partition.kinds {
		for _, size := range slices.Backward(k.gpuSizes) {
			if size.memory < memory {
				sel.gpus[k.id] &^= size.set
			} else if sel.gpus[k.id]&size.set != 0 {
				smallest[k.id] = size.memory
			}
		}
	}
	sizes := slices.Compact(slices.Sorted(maps.Values(smallest)))
	var variants []kindSet
	for _, variant := range sel.variants {
		for _, size := range sizes[:max(len(sizes)-1, 0)] {
			small := slices.Clone(variant)
			for id := range small {
				small[id] = small[id] && smallest[id] <= size
			}
			variants = append(variants, small)
		}
		variants = append(variants, variant)
	}
	sel.variants = variants
}

// narrow returns, for each way of meeting a constraint, the kinds that do.
func (s *site) narrow(from kindSet, c feature.Constraint) []kindSet {
	var sets []kindSet
	for choice := range c.Choices() {
		set := make(kindSet, len(from))
		for id, k := range s.kinds {
			set[id] = from[id] && c.Match(k.features, choice)
		}
		if slices.Contains(set, true) {
			sets = append(sets, set)
		}
	}
	return sets
}

func (s *site) parseConstraint(text string) (feature.Constraint, error) {
	c, err := feature.Parse(text)
	if err != nil {
		return c, refusal.New(refusal.Code_Invalid, "Invalid feature specification: %v", err)
	}
	for _, name := range c.Names() {
		if !s.features[name] {
			return c, refusal.New(refusal.Code_NeverFits, "Invalid feature specification: no node has the feature %.40q", name).
				WithHint("the features are %.400s", listOrNone(slices.Sorted(maps.Keys(s.features))))
		}
	}
	return c, nil
}

func listOrNone(names []string) string { return cmp.Or(strings.Join(names, ", "), "(none)") }

func (s *site) resolveHosts(sel *selection, shape *job.Shape) (err error) {
	if sel.listed, err = s.lookUp("--nodelist", shape.RequiredNodes); err != nil {
		return err
	}
	if sel.excluded, err = s.lookUp("--exclude", shape.ExcludedNodes); err != nil {
		return err
	}
	for _, m := range sel.listed {
		if includes(sel.excluded, m) {
			return refusal.New(refusal.Code_Invalid, "node %s is in both --nodelist and --exclude", m.name).
				WithHint("take it out of one")
		}
		if p := sel.partition; !slices.Contains(m.kind.partitions, p) {
			return neverFits("node %s is not in partition %q", m.name, p.Name).
				WithHint("choose among %.200s", hostlist.Fold(p.Nodes))
		}
	}
	return nil
}

func (s *site) lookUp(option, list string) ([]*machine, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, refusal.New(refusal.Code_Invalid, "Invalid node name specified: %s: %v", option, err)
	}
	machines := make([]*machine, len(names))
	for i, name := range names {
		if machines[i] = s.machineNamed[name]; machines[i] == nil {
			return nil, refusal.New(refusal.Code_UnknownNode, "Invalid node name specified: %s names %.80q, which is not in the cluster", option, name).
				WithHint("sinfo -N lists the nodes")
		}
	}
	slices.SortFunc(machines, byOrder)
	return slices.Compact(machines), nil
}

// includes reports whether m is among machines, which are in order.
func includes(machines []*machine, m *machine) bool {
	if len(machines) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(machines, m, byOrder)
	return found
}
