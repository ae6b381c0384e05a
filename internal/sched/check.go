package sched

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"quad/internal/refusal"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// Check refuses a configuration that contradicts itself: a policy out of range,
// records that name unknown nodes or partitions, reservations that overlap, or
// condos whose promise could be broken. Call it before adopting new settings or
// records.
func Check(cfg Config, now int64) error {
	p := cfg.Policy
	switch {
	case !slices.Contains([]Order{"", FairShare, Easy, Responsive}, p.Order):
		return invalid("%.40q is no scheduling policy", p.Order).WithHint("use %s, %s or %s", FairShare, Easy, Responsive)
	case p.Depth < 0 || p.Depth > MaxDepth:
		return invalid("the backfill depth is %d", p.Depth).WithHint("give 1 to %d", MaxDepth)
	case min(p.MaxAge, p.CalcPeriod, p.Promise) < 0:
		return invalid("the maximum age, calculation period or condo promise is negative").WithHint("give a positive time")
	}
	cfg.Tree = cmp.Or(cfg.Tree, initialTree)
	s, c := newSite(cfg), newCharter(cfg)
	if err := s.checkReservations(c, now); err != nil {
		return err
	}
	return s.checkCondos(c, now)
}

// clash reports whether two reservations may not share a node.
func clash(a, b *workspace.Reservation, now int64, zone *time.Location) bool {
	return !a.Maintenance && !b.Maintenance && !a.Overlap && !b.Overlap && a.Overlaps(b, now, zone)
}

func (s *site) checkReservations(c *charter, now int64) error {
	on := map[string][]*workspace.Reservation{}
	for _, r := range c.tree.Reservations {
		if _, _, live := r.Occurrence(now, c.Zone); !live {
			continue
		}
		compared := map[*workspace.Reservation]bool{r: true}
		for _, name := range r.Nodes {
			if s.machineNamed[name] == nil {
				return refusal.New(refusal.Code_UnknownNode, "Invalid node name specified: reservation %q names %.80q, which is not in the cluster", r.Name, name).
					WithHint("sinfo -N lists the nodes")
			}
			for _, other := range on[name] {
				if !compared[other] && clash(r, other, now, c.Zone) {
					return invalid("Requested reservation overlaps with another reservation: %q and %q both have %s", r.Name, other.Name, name).
						WithHint("choose other nodes or another time, or add Flags=OVERLAP")
				}
				compared[other] = true
			}
			on[name] = append(on[name], r)
		}
	}
	return nil
}

func (s *site) checkCondos(c *charter, now int64) error {
	// Condos that have a node in common must have all in common, so the first
	// to name a node stands for them all.
	firstOn, hardwareOf, sharers := map[*machine]*workspace.Condo{}, map[*workspace.Condo][]*machine{}, map[*workspace.Condo][]*workspace.Condo{}
	for _, condo := range c.tree.Condos {
		if condo.End != 0 && condo.End <= now {
			continue
		}
		if s.partitionNamed[condo.Partition] == nil {
			return refusal.New(refusal.Code_UnknownPartition, "condo %q is in the partition %.80q, which does not exist", condo.Name, condo.Partition).
				WithHint("the partitions are %.400s", s.visiblePartitions())
		}
		hardware := s.hardwareOf(condo, c.tree)
		if err := checkHardware(condo, hardware, c.Promise); err != nil {
			return err
		}
		first := condo
		for _, m := range hardware {
			if firstOn[m] == nil {
				firstOn[m] = condo
			} else if first = firstOn[m]; !slices.Equal(hardwareOf[first], hardware) {
				return invalid("condos %q and %q have only some of their equivalent nodes in common, such as %s", first.Name, condo.Name, m.name).
					WithHint("give them the same partition and feature, or ones with no node in common")
			}
		}
		hardwareOf[condo], sharers[first] = hardware, append(sharers[first], condo)
		if sold := mostSold(sharers[first], now); sold > len(hardware) {
			return invalid("with condo %q, owners would be entitled to %d nodes of partition %q, which has %d that are equivalent and not reserved",
				condo.Name, sold, condo.Partition, len(hardware)).WithHint("add the nodes first, or lower the entitlement")
		}
	}
	return nil
}

// mostSold is the most nodes that some condos are entitled to at once.
func mostSold(condos []*workspace.Condo, now int64) (most int) {
	for _, at := range condos {
		sold := 0
		for _, c := range condos {
			if c.InTerm(max(at.Start, now)) {
				sold += int(c.Nodes)
			}
		}
		most = max(most, sold)
	}
	return most
}

// checkHardware refuses nodes that differ, or that open-access work could keep too long.
func checkHardware(c *workspace.Condo, hardware []*machine, promise int64) error {
	var known *machine
	for _, m := range hardware {
		if k := m.kind; k.cpus > 0 {
			if known = cmp.Or(known, m); k.cpus != known.kind.cpus || !maps.Equal(k.gpus, known.kind.gpus) {
				return invalid("condo %q counts %s and %s as equivalent, and their CPUs or GPUs differ", c.Name, known.name, m.name).
					WithHint("give it a feature that only nodes like those bought have")
			}
		}
		for _, p := range m.kind.partitions {
			if p.yields() && p.GraceTime > promise {
				return invalid("condo %q is promised a start within %s, and partition %q gives a preempted job %s to stop",
					c.Name, timespec.Long(promise), p.Name, timespec.Long(p.GraceTime)).WithHint("shorten the grace time")
			}
			if !p.yields() && p.maxTime() > promise {
				return invalid("condo %q is promised a start within %s, and a job of partition %q could keep %s for %s",
					c.Name, timespec.Long(promise), p.Name, m.name, timespec.Long(p.maxTime())).
					WithHint("limit that partition to %s, which does not bind owners, or make it preemptible", timespec.Long(promise))
			}
		}
	}
	return nil
}
