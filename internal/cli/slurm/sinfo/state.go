package sinfo

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/node"
)

// shownState is the one word for a node's state.
type shownState struct {
	long, short string
	// rank orders the states as Slurm's own numbers do.
	rank int64
}

func stateOf(n *node.Node) shownState {
	var s shownState
	switch base := describe.NodeState(n)[0]; {
	case n.Drain && describe.Busy(n):
		s = shownState{"draining", "drng", 6}
	case n.Drain:
		s = shownState{"drained", "drain", 5}
	case base == describe.Mixed:
		s = shownState{"mixed", "mix", 4}
	case base == describe.Allocated:
		s = shownState{"allocated", "alloc", 3}
	case base == describe.Idle && n.Maintenance:
		s = shownState{"maint", "maint", 8}
	case base == describe.Idle && n.Reservation != "":
		s = shownState{"reserved", "resv", 7}
	case base == describe.Idle:
		s = shownState{"idle", "idle", 2}
	case base == describe.Down:
		s = shownState{"down", "down", 1}
	default:
		s = shownState{"unknown", "unk", 0}
	}
	const ranks = 9
	if n.Maintenance && s.long != "maint" {
		s = shownState{s.long + "$", s.short + "$", s.rank + 2*ranks}
	} else if !n.Responding {
		s = shownState{s.long + "*", s.short + "*", s.rank + ranks}
	}
	return s
}

// stateFilter is the value of --states. The zero filter matches every node.
type stateFilter struct {
	tests []func(*node.Node) bool
	// every means that one test passing is not enough.
	every bool
}

func (f stateFilter) matches(n *node.Node) bool {
	for _, test := range f.tests {
		if test(n) != f.every {
			return !f.every
		}
	}
	return f.every || len(f.tests) == 0
}

// neverStates are Slurm's other states. No node is ever in one.
const neverStates = "BLOCKED CLOUD COMP COMPLETING FAIL FAILING FUTURE FUTR INVAL INVALID_REG NPC PERFCTRS PLANNED PLND " +
	"POWER_DOWN POWERING_DOWN POWERED_DOWN POWERING_UP POWER_UP REBOOT REBOOT_ISSUED REBOOT_REQUESTED"

func parseStates(list string) (stateFilter, error) {
	f := stateFilter{every: strings.Contains(list, "&")}
	if f.every && strings.Contains(list, ",") {
		return f, fmt.Errorf(`%.40q mixes "," (any of) and "&" (all of); use one of them`, list)
	}
	for _, item := range slurm.List(strings.ReplaceAll(strings.ToUpper(list), "&", ",")) {
		name, negated := strings.CutPrefix(item, "~")
		test := stateTest(name)
		if test == nil {
			return f, fmt.Errorf("%.40q is not a node state; use IDLE, MIXED, ALLOCATED, DRAIN, DOWN, MAINT, RESERVED or NO_RESPOND", name)
		}
		f.tests = append(f.tests, func(n *node.Node) bool { return test(n) != negated })
	}
	return f, nil
}

func stateTest(name string) func(*node.Node) bool {
	has := func(word string) func(*node.Node) bool {
		return func(n *node.Node) bool { return slices.Contains(describe.NodeState(n), word) }
	}
	switch name {
	case describe.Idle, describe.Down, describe.Drain:
		return has(name)
	case "ALLOC", describe.Allocated:
		return has(describe.Allocated)
	case "MIX", describe.Mixed:
		return has(describe.Mixed)
	case "UNK", describe.Unknown:
		return has(describe.Unknown)
	case "NO_RESPOND", describe.NotResponding:
		return has(describe.NotResponding)
	case "MAINT", describe.Maintenance:
		return has(describe.Maintenance)
	case "RESV", describe.Reserved:
		return has(describe.Reserved)
	case "DRAINED":
		return func(n *node.Node) bool { return n.Drain && !describe.Busy(n) }
	case "DRNG", "DRAINING":
		return func(n *node.Node) bool { return n.Drain && describe.Busy(n) }
	case "ALL":
		return func(*node.Node) bool { return true }
	}
	if slices.Contains(strings.Fields(neverStates), name) {
		return func(*node.Node) bool { return false }
	}
	return nil
}
