package sinfo

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/format"
	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/timespec"
)

type (
	column  = format.Column[row]
	columns = format.Columns[row]
)

// Nodes share a line when they agree on each column that is neither summed nor ranged.
const (
	// A summed column describes any nodes together.
	summed format.Traits = 1 << iota
	// A ranged column shows the least of the nodes' values, unless --exact parts them.
	ranged
	// With a column ofPartition, a partition has a line even if none of its nodes does.
	ofPartition
)

func cpus(n *node.Node) int64       { return int64(n.Hardware.GetCpus()) }
func sockets(n *node.Node) int64    { return int64(n.Hardware.GetSockets()) }
func cores(n *node.Node) int64      { return int64(n.Hardware.GetCoresPerSocket()) }
func threads(n *node.Node) int64    { return int64(n.Hardware.GetThreadsPerCore()) }
func memory(n *node.Node) int64     { return int64(n.Hardware.GetMemory()) }
func disk(n *node.Node) int64       { return int64(n.Hardware.GetTmpDisk()) }
func weight(n *node.Node) int64     { return int64(describe.Weight(n)) }
func freeMemory(n *node.Node) int64 { return int64(n.Load.GetFreeMemory()) }
func features(n *node.Node) string  { return strings.Join(n.GetFeatures(), ",") }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// least writes the least of a measure, with "+" if some node has more.
func (r *row) least(of measure) string {
	s := r.span(of)
	if s.Most > s.Least {
		return decimal(s.Least) + "+"
	}
	return decimal(s.Least)
}

// size completes a column that shows the least of a measure.
func size(c column, of measure) column {
	c.Traits, c.Text, c.Number = ranged, func(r *row) string { return r.least(of) }, func(r *row) int64 { return r.span(of).Least }
	return c
}

// reading completes a column that shows the range of what the agents measure.
func reading(c column, of measure, write func(int64) string) column {
	c = size(c, of)
	c.Text = func(r *row) string {
		s := r.span(of)
		switch {
		case !slices.ContainsFunc(r.nodes, func(n *node.Node) bool { return n.Load != nil }):
			return "N/A"
		case s.Most > s.Least:
			return write(s.Least) + "-" + write(s.Most)
		}
		return write(s.Least)
	}
	return c
}

// property completes a column on which a line's nodes agree.
func property(c column, text func(*node.Node) string) column {
	c.Text = func(r *row) string {
		if len(r.nodes) == 0 {
			return "n/a"
		}
		return text(r.first())
	}
	return c
}

// state completes a column that shows a form of the nodes' state.
func state(c column, text func(*node.Node) string) column {
	c.Number = func(r *row) int64 { return r.span(func(n *node.Node) int64 { return stateOf(n).rank }).Least }
	return property(c, text)
}

func (t tally) String() string {
	return fmt.Sprintf("%d/%d/%d/%d", t.Allocated, t.Idle, t.Other, t.Total)
}

// timeLimit completes a column that shows one of a partition's time limits.
func timeLimit(c column, none string, seconds func(*node.Partition) int64) column {
	c.Number = func(r *row) int64 { return cmp.Or(seconds(r.partition), timespec.Unlimited) }
	c.Text = func(r *row) string {
		switch n := seconds(r.partition); n {
		case 0:
			return none
		case timespec.Unlimited:
			return "infinite"
		default:
			return timespec.Short(n)
		}
	}
	return c
}

func allColumns() columns { return slices.Concat(partitionColumns(), nodeColumns(), unusedColumns()) }

func partitionColumns() columns {
	name := func(r *row) string { return r.partition.Name }
	return columns{
		{Letter: 'P', Name: "Partition", Header: "PARTITION", Help: `the partition, with "*" for the default`, Traits: ofPartition, Text: (*row).markedPartition},
		{Letter: 'R', Name: "PartitionName", Header: "PARTITION", Help: "the partition", Traits: ofPartition, Text: name},
		{Name: "#P", Header: "PARTITION", Help: "the partition, sorted as in the settings file", Traits: ofPartition,
			Text: name, Number: func(r *row) int64 { return int64(r.position) }},
		{Letter: 'a', Name: "Available", Header: "AVAIL", Help: "the partition's state",
			Text: func(r *row) string {
				return strings.TrimSuffix(strings.ToLower(r.partition.State.String()), "ive")
			}},
		timeLimit(column{Letter: 'l', Name: "Time", Header: "TIMELIMIT", Help: "the longest time limit"}, "infinite", (*node.Partition).GetMaxTime),
		timeLimit(column{Letter: 'L', Name: "DefaultTime", Header: "DEFAULTTIME", Help: "the default time limit"}, "n/a", (*node.Partition).GetDefaultTime),
		{Letter: 's', Name: "Size", Header: "JOB_SIZE", Help: "the fewest and most nodes of a job", Text: jobSize},
		{Letter: 'B', Name: "MaxCPUsPerNode", Header: "MAX_CPUS_PER_NODE", Help: "the most CPUs of a node that the partition uses",
			Text: func(r *row) string { return describe.Limit(r.partition.MaxCpusPerNode) }},
		{Letter: 'g', Name: "Groups", Header: "GROUPS", Help: "the groups that may submit",
			Text: func(r *row) string { return cmp.Or(strings.Join(r.partition.AllowGroups, ","), "all") }},
		{Letter: 'h', Name: "OverSubscribe", Header: "OVERSUBSCRIBE", Help: "EXCLUSIVE if jobs get whole nodes",
			Text: func(r *row) string { return describe.PartitionSharing(r.partition) }},
		{Letter: 'p', Name: "PriorityTier,Priority", Header: "PRIO_TIER", Help: "the partition's tier",
			Number: func(r *row) int64 { return int64(r.partition.Tier) }},
		{Letter: 'I', Name: "PriorityJobFactor", Header: "PRIO_JOB_FACTOR", Help: "the partition's part in its jobs' priority",
			Number: func(r *row) int64 { return int64(describe.PriorityFactor(r.partition)) }},
		{Letter: 'M', Name: "PreemptMode", Header: "PREEMPT_MODE", Help: "what becomes of its jobs when their room is needed",
			Text: func(r *row) string { return r.partition.PreemptMode.String() }},
	}
}

func jobSize(r *row) string {
	least, most := max(r.partition.MinNodes, 1), r.partition.MaxNodes
	switch most {
	case 0:
		return fmt.Sprintf("%d-infinite", least)
	case least:
		return fmt.Sprint(least)
	}
	return fmt.Sprintf("%d-%d", least, most)
}

func nodeColumns() columns {
	featureList := func(n *node.Node) string { return slurm.OrNull(features(n)) }
	reasonUser := func(n *node.Node) string { return cmp.Or(n.ReasonUser, "Unknown") }
	return columns{
		{Letter: 'N', Name: "NodeList", Header: "NODELIST", Help: "the nodes", Traits: summed, Hosts: true,
			Text: func(r *row) string { return hostlist.FoldSorted(r.names((*node.Node).GetName)) }},
		{Letter: 'D', Name: "Nodes", Header: "NODES", Help: "how many nodes", Traits: summed,
			Number: func(r *row) int64 { return int64(len(r.nodes)) }},
		{Letter: 'A', Name: "NodeAI", Header: "NODES(A/I)", Help: "how many nodes are busy, and idle", Traits: summed,
			Text:   func(r *row) string { t := r.nodeTally(); return fmt.Sprintf("%d/%d", t.Allocated, t.Idle) },
			Number: func(r *row) int64 { return int64(r.nodeTally().Allocated) }},
		{Letter: 'F', Name: "NodeAIOT", Header: "NODES(A/I/O/T)", Help: "how many nodes are busy, idle, out of service, and in all", Traits: summed,
			Text: func(r *row) string { return r.nodeTally().String() }, Number: func(r *row) int64 { return int64(r.nodeTally().Allocated) }},
		{Letter: 'C', Name: "CPUsState", Header: "CPUS(A/I/O/T)", Help: "the same for CPUs", Traits: summed,
			Text: func(r *row) string { return r.cpuTally().String() }, Number: func(r *row) int64 { return int64(r.cpuTally().Allocated) }},
		property(column{Letter: 'n', Name: "NodeHost", Header: "HOSTNAMES", Help: "the node's name", Hosts: true}, (*node.Node).GetName),
		property(column{Letter: 'o', Name: "NodeAddr", Header: "NODE_ADDR", Help: "its machine's host name", Hosts: true}, describe.Address),
		state(column{Letter: 't', Name: "StateCompact", Header: "STATE", Help: "the state's short name"}, func(n *node.Node) string { return stateOf(n).short }),
		state(column{Letter: 'T', Name: "StateLong", Header: "STATE", Help: "the state"}, func(n *node.Node) string { return stateOf(n).long }),
		state(column{Name: "StateComplete", Header: "STATECOMPLETE", Help: "the state, with its flags"},
			func(n *node.Node) string { return strings.ToLower(strings.Join(describe.NodeState(n), "+")) }),

		size(column{Letter: 'c', Name: "CPUs", Header: "CPUS", Help: "the CPUs of each node"}, cpus),
		size(column{Letter: 'X', Name: "Sockets", Header: "SOCKETS", Help: "the sockets of each node"}, sockets),
		size(column{Letter: 'Y', Name: "Cores", Header: "CORES", Help: "the cores in each socket"}, cores),
		size(column{Letter: 'Z', Name: "Threads", Header: "THREADS", Help: "the threads of each core"}, threads),
		{Letter: 'z', Name: "SocketCoreThread", Header: "S:C:T", Help: "sockets, cores and threads", Traits: ranged, Hosts: true,
			Text: func(r *row) string { return r.least(sockets) + ":" + r.least(cores) + ":" + r.least(threads) }},
		size(column{Letter: 'm', Name: "Memory", Header: "MEMORY", Help: "the memory of each node, in MiB"}, memory),
		size(column{Letter: 'd', Name: "Disk", Header: "TMP_DISK", Help: "its scratch space, in MiB"}, disk),
		size(column{Letter: 'w', Name: "Weight", Header: "WEIGHT", Help: "its weight; lighter nodes are used first"}, weight),
		reading(column{Letter: 'e', Name: "FreeMem", Header: "FREE_MEM", Help: "the memory that is really free, in MiB"}, freeMemory, decimal),
		reading(column{Letter: 'O', Name: "CPUsLoad", Header: "CPU_LOAD", Help: "the load average"}, describe.CPULoad,
			func(hundredths int64) string { return fmt.Sprintf("%d.%02d", hundredths/100, hundredths%100) }),
		{Name: "AllocMem", Header: "ALLOCMEM", Help: "the memory that jobs hold, in MiB",
			Number: func(r *row) int64 { return int64(r.first().GetUse().GetMemory()) }},

		property(column{Letter: 'f', Name: "Features", Header: "AVAIL_FEATURES", Help: "the features"}, featureList),
		property(column{Letter: 'b', Name: "features_act", Header: "ACTIVE_FEATURES", Help: "the same as Features"}, featureList),
		property(column{Letter: 'G', Name: "Gres", Header: "GRES", Help: "the GPUs"}, func(n *node.Node) string { return slurm.OrNull(n.Hardware.Gres()) }),
		property(column{Name: "GresUsed", Header: "GRES_USED", Help: "the GPUs that jobs hold"},
			func(n *node.Node) string { return cmp.Or(describe.GresUsed(n), "gpu:0") }),
		property(column{Letter: 'v', Name: "Version", Header: "VERSION", Help: "the version of the node's agent"},
			func(n *node.Node) string { return cmp.Or(n.Agent.GetVersion(), "N/A") }),
		property(column{Name: "Comment", Header: "COMMENT", Help: "an administrator's comment"}, func(n *node.Node) string { return slurm.OrNull(n.Comment) }),
		property(column{Letter: 'E', Name: "Reason", Header: "REASON", Help: "why the node is drained or down"},
			func(n *node.Node) string { return cmp.Or(n.Reason, "none") }),
		property(column{Letter: 'u', Name: "User", Header: "USER", Help: "who gave the reason"}, reasonUser),
		property(column{Letter: 'U', Name: "UserLong", Header: "USER", Help: "the same, with root's number"}, func(n *node.Node) string {
			if n.ReasonUser == "root" {
				return "root(0)"
			}
			return reasonUser(n)
		}),
		{Letter: 'i', Name: "Reservation", Header: "RESERVATION", Help: "the reservation that holds the nodes now",
			Text: func(r *row) string { return r.first().GetReservation() }},
		{Letter: 'H', Name: "TimeStamp", Header: "TIMESTAMP", Help: "when the reason was given",
			Text: func(r *row) string { return r.clock.Format(r.first().GetReasonAt(), "Unknown") }, Number: func(r *row) int64 { return r.first().GetReasonAt() }},
	}
}

func unusedColumns() columns {
	return columns{
		format.Fixed[row]('r', "Root", "ROOT", "no"),
		format.Fixed[row]('S', "AllocNodes", "ALLOCNODES", "all"),
		format.Fixed[row]('V', "Cluster", "CLUSTER", "N/A"),
		format.Fixed[row](0, "Extra", "EXTRA", "(null)"),
		format.Fixed[row](0, "Port", "PORT", "0"),
	}
}
