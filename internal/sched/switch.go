package sched

import (
	"cmp"
	"maps"
	"slices"
)

// allOffers returns every offer that a survey has for the request.
func (r *request) allOffers(look survey) []offer {
	var offers []offer
	for _, k := range r.partition.kinds {
		if r.kinds[k.id] {
			offers = slices.AppendSeq(offers, look(k))
		}
	}
	return offers
}

// underFewSwitches lays a job out again if it could span fewer switches: under
// the fullest one that holds it, or else under those with the most room.
func (r *request) underFewSwitches(portions []portion, look survey) []portion {
	if !slices.ContainsFunc(portions, func(p portion) bool { return p.on.machine.uplink != portions[0].on.machine.uplink }) {
		return portions
	}
	type group struct {
		offers []offer
		sum    tally
	}
	groups, spanned := map[string]group{}, map[string]bool{}
	for _, p := range portions {
		spanned[p.on.machine.uplink] = true
	}
	preferred := r.variants[slices.IndexFunc(r.variants, func(variant kindSet) bool {
		return !slices.ContainsFunc(portions, func(p portion) bool { return !variant[p.on.machine.kind.id] })
	})]
	for _, o := range r.allOffers(look) {
		if g := groups[o.machine.uplink]; preferred[o.machine.kind.id] {
			groups[o.machine.uplink] = group{append(g.offers, o), r.with(g.sum, o, 1)}
		}
	}
	names := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		x, y := groups[a].sum, groups[b].sum
		return cmp.Or(cmp.Compare(x.required, y.required), cmp.Compare(x.gpus, y.gpus), cmp.Compare(x.tasks, y.tasks), cmp.Compare(b, a))
	})
	var taken group
	for range len(spanned) - 1 {
		for _, name := range names {
			g := groups[name]
			if r.enough(taken.sum.plus(g.sum)) {
				if closer := r.place(surveyOf(slices.Concat(taken.offers, g.offers))); closer != nil {
					return closer
				}
			}
		}
		largest := groups[names[len(names)-1]]
		taken, names = group{append(taken.offers, largest.offers...), taken.sum.plus(largest.sum)}, names[:len(names)-1]
	}
	return portions
}

func (t tally) plus(u tally) tally {
	return tally{t.nodes + u.nodes, t.tasks + u.tasks, t.gpus + u.gpus, t.required + u.required}
}
