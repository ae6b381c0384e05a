package sched

import (
	"cmp"
	"iter"
	"slices"
)

// survey yields the offers that the machines of one kind make, best first.
type survey func(k *kind) iter.Seq[offer]

// place lays the job out over the machines surveyed, in their order, or returns
// nil if it does not fit.
func (r *request) place(look survey) []portion {
	if !r.possible() {
		return nil
	}
	for _, variant := range r.variants {
		var offers []offer
		for _, k := range r.partition.kinds {
			if variant[k.id] {
				offers = r.gather(offers, k, look)
			}
		}
		if chosen := r.choose(offers); chosen != nil {
			return r.divide(chosen)
		}
	}
	return nil
}

// gather adds a kind's offers, and stops once they can hold the whole job on as
// few nodes as that kind ever could.
func (r *request) gather(offers []offer, k *kind, look survey) []offer {
	best := r.bestOffer(k)
	if best.tasks == 0 {
		return offers
	}
	nodes := max(r.minNodes, divideUp(r.tasks, best.tasks), divideUp(r.gpus, max(best.gpus, 1)))
	if r.shape.Spread {
		nodes = max(nodes, r.maxNodes)
	}
	wanted := nodes
	if nodes > r.maxNodes || len(r.required) > 0 || r.shape.Contiguous {
		wanted = unbounded
	}
	for o := range look(k) {
		offers = append(offers, o)
		if !o.strands && o.tasks*nodes >= r.tasks && o.gpus*nodes >= r.gpus {
			if wanted--; wanted == 0 {
				break
			}
		}
	}
	return offers
}

// tally sums offers.
type tally struct{ nodes, tasks, gpus, required int64 }

// with returns the tally with an offer added, or taken off if sign is -1.
func (r *request) with(t tally, o offer, sign int64) tally {
	if o.machine == nil {
		return t
	}
	if includes(r.required, o.machine) {
		t.required += sign
	}
	return tally{t.nodes + sign, t.tasks + sign*o.tasks, t.gpus + sign*o.gpus, t.required}
}

// enough reports whether the offers tallied hold the job, if it may use them all.
func (r *request) enough(t tally) bool {
	return t.nodes >= r.minNodes && t.tasks >= r.tasks && t.gpus >= r.gpus && t.required == int64(len(r.required))
}

// packs orders offers from the one that is best to take.
func packs(a, b offer) int {
	if a.strands != b.strands {
		if a.strands {
			return 1
		}
		return -1
	}
	return cmp.Or(
		cmp.Compare(a.machine.kind.weight, b.machine.kind.weight),
		cmp.Compare(a.free.GPUs.Len(), b.free.GPUs.Len()),
		cmp.Compare(a.free.CPUs, b.free.CPUs),
		byOrder(a.machine, b.machine))
}

func inOrder(a, b offer) int { return byOrder(a.machine, b.machine) }

func mostTasks(a, b offer) int {
	if c := cmp.Or(cmp.Compare(b.tasks, a.tasks), cmp.Compare(b.gpus, a.gpus)); c != 0 {
		return c
	}
	return packs(a, b)
}

func mostGPUs(a, b offer) int {
	if a.gpus != b.gpus {
		return cmp.Compare(b.gpus, a.gpus)
	}
	return mostTasks(a, b)
}

// choose picks the nodes, or returns nil if the offers cannot hold the job. It
// reorders offers.
func (r *request) choose(offers []offer) []offer {
	var all tally
	required := 0
	for i, o := range offers {
		if all = r.with(all, o, 1); all.required > int64(required) {
			offers[required], offers[i] = offers[i], offers[required]
			required++
		}
	}
	switch {
	case !r.enough(all):
		return nil
	case r.maxNodes == 1 && required == 0:
		offers[0] = slices.MinFunc(offers, packs)
		return offers[:1]
	case r.shape.Contiguous:
		return r.chooseAdjacent(offers)
	}
	for _, largest := range []func(a, b offer) int{mostGPUs, mostTasks} {
		slices.SortFunc(offers[required:], largest)
		var sum tally
		for i, o := range offers[:min(all.nodes, r.maxNodes)] {
			sum = r.with(sum, o, 1)
			if r.enough(sum) && (!r.shape.Spread || sum.nodes == min(all.nodes, r.maxNodes)) {
				r.tighten(offers[required:i+1], offers[i+1:], sum)
				return offers[:i+1]
			}
		}
	}
	return nil
}

// tighten swaps the smallest of the chosen offers for spare ones that pack
// better, for as long as the job still fits.
func (r *request) tighten(chosen, spare []offer, sum tally) {
	slices.SortFunc(spare, packs)
	last := len(chosen) - 1
	for _, o := range spare {
		for last >= 0 && packs(chosen[last], o) < 0 {
			last--
		}
		if last < 0 {
			return
		}
		if swapped := r.with(r.with(sum, chosen[last], -1), o, 1); r.enough(swapped) {
			chosen[last], sum = o, swapped
			last--
		}
	}
}

// chooseAdjacent picks the shortest run of neighbours that holds the job, or
// the longest if it is to be spread.
func (r *request) chooseAdjacent(offers []offer) []offer {
	slices.SortFunc(offers, inOrder)
	var best []offer
	var sum tally
	first := 0
	for last, o := range offers {
		if last > 0 && o.machine.order != offers[last-1].machine.order+1 {
			first, sum = last, tally{}
		}
		for sum = r.with(sum, o, 1); ; first++ {
			shorter := r.with(sum, offers[first], -1)
			if sum.nodes <= r.maxNodes && (r.shape.Spread || !r.enough(shorter)) {
				break
			}
			sum = shorter
		}
		run := offers[first : last+1]
		if r.enough(sum) && (best == nil || len(run) != len(best) && (len(run) > len(best)) == r.shape.Spread) {
			best = run
		}
	}
	return best
}

// divide shares the tasks and GPUs out among the chosen nodes. Tasks fill the
// first nodes, unless they are to be spread or share CPUs.
func (r *request) divide(chosen []offer) []portion {
	slices.SortFunc(chosen, inOrder)
	portions := make([]portion, len(chosen))
	for i, o := range chosen {
		portions[i] = portion{on: o, tasks: r.minTasks}
	}
	for left := r.tasks - r.minTasks*int64(len(chosen)); left > 0; {
		step := left
		if r.shape.Spread || r.shape.Overcommit {
			step = max(left/int64(len(chosen)), 1)
		}
		for i := range portions {
			p := &portions[i]
			more := min(step, left, p.on.tasks-p.tasks)
			p.tasks, left = p.tasks+more, left-more
		}
	}
	left := r.gpus
	for i := range portions {
		portions[i].gpus = r.gpusFor(portions[i].tasks)
		left -= portions[i].gpus
	}
	for i := range portions {
		p := &portions[i]
		more := max(min(left, p.on.gpus-p.gpus), 0)
		p.gpus, left = p.gpus+more, left-more
	}
	return portions
}

// placeOnEmpty lays the job out as if nothing ran, on every node or on only
// those that are available.
func (r *request) placeOnEmpty(onlyUp bool) []portion { return r.place(r.surveyEmpty(onlyUp)) }

func (r *request) surveyEmpty(onlyUp bool) survey {
	return func(k *kind) iter.Seq[offer] {
		return func(yield func(offer) bool) {
			machines := k.machines
			if r.onlyListed {
				machines = r.listed
			} else if onlyUp {
				machines = k.up
			}
			for _, m := range machines {
				if m.kind != k || onlyUp && !m.up {
					continue
				}
				if o := r.offerOn(m, m.capacity); o.machine != nil && !yield(o) {
					return
				}
			}
		}
	}
}
