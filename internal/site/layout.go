package site

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/resource"
	"quad/internal/timeline"
	"quad/internal/timespec"
)

// Limits on the size of a cluster. The most nodes is hostlist.MaxHosts.
const (
	maxCPUs = math.MaxUint16
	maxGPUs = timeline.MaxGPUs
	// maxMemberships counts each node once for every partition that it is in.
	maxMemberships = 2_000_000
)

// layout adds nodes and partitions to settings, and checks them against each other.
type layout struct {
	*Settings
	nodes       map[string]*node.Node
	partitions  map[string]bool
	byDefault   string
	memberships int
}

func newLayout(s *Settings) *layout {
	return &layout{Settings: s, nodes: map[string]*node.Node{}, partitions: map[string]bool{}}
}

func (l *layout) addNodes(t *table) {
	count := number[uint32](1, maxCPUs)
	names := optional(t, "names", nil, hosts)
	hardware := &node.Hardware{
		Cpus:           optional(t, "cpus", 0, count),
		Sockets:        optional(t, "sockets", 0, count),
		CoresPerSocket: optional(t, "cores_per_socket", 0, count),
		ThreadsPerCore: optional(t, "threads_per_core", 0, count),
		Memory:         optional(t, "memory", 0, size),
		TmpDisk:        optional(t, "tmp_disk", 0, size),
	}
	gpus := optional(t, "gpus", nil, gpuList)
	features := optional(t, "features", nil, listOf(feature))
	weight := optional(t, "weight", 1, number[uint32](0, math.MaxUint32))
	place := optional(t, "switch", "", name)
	t.close()

	if len(names) == 0 {
		t.fail("names", `this [[node]] names no node; add a line such as names = "n[1-4]"`)
	}
	if len(l.Nodes)+len(names) > hostlist.MaxHosts {
		t.fail("names", "there are more than %d nodes; split them between clusters", hostlist.MaxHosts)
	}
	if err := completeTopology(hardware); err != nil {
		t.fail("cpus", "%w", err)
	}
	for _, host := range names {
		if err := CheckName(host); err != nil {
			t.fail("names", "%w", err)
		} else if l.nodes[host] != nil {
			t.fail("names", "node %s is declared twice; keep one", host)
		}
		if t.failed() {
			return
		}
		n := &node.Node{Name: host, Hardware: hardware.CloneVT(), Features: features, Weight: weight, Switch: place}
		n.Hardware.Gpus = gpus // shared, so that a range of nodes costs no more than its names
		l.nodes[host] = n
		l.Nodes = append(l.Nodes, n)
	}
}

// completeTopology works out the counts that follow from those declared. With
// none declared, it leaves all to be detected. CPUs may count cores or threads.
func completeTopology(h *node.Hardware) error {
	if cmp.Or(h.Cpus, h.Sockets, h.CoresPerSocket, h.ThreadsPerCore) == 0 {
		return nil
	}
	h.ThreadsPerCore = max(h.ThreadsPerCore, 1)
	if h.Sockets == 0 {
		h.CoresPerSocket = max(h.CoresPerSocket, 1)
		h.Sockets = max(h.Cpus/(h.CoresPerSocket*h.ThreadsPerCore), 1)
	} else if h.CoresPerSocket == 0 {
		h.CoresPerSocket = max(h.Cpus/(h.Sockets*h.ThreadsPerCore), 1)
	}
	cores := uint64(h.Sockets) * uint64(h.CoresPerSocket)
	threads := cores * uint64(h.ThreadsPerCore)
	shape := fmt.Sprintf("%d sockets of %d cores of %d threads", h.Sockets, h.CoresPerSocket, h.ThreadsPerCore)
	if threads > maxCPUs {
		return fmt.Errorf("%s is more than the %d CPUs that a node can have; check the counts", shape, maxCPUs)
	}
	h.Cpus = cmp.Or(h.Cpus, uint32(threads))
	if cpus := uint64(h.Cpus); cpus != threads && cpus != cores {
		return fmt.Errorf("%s is %d CPUs, not %d; correct one of the counts", shape, threads, cpus)
	}
	return nil
}

// gpuList reads entries such as "a100:2", "a100" or "2".
func gpuList(raw any) ([]*node.GPU, error) {
	entries, err := listOf(word)(raw)
	if err != nil {
		return nil, errors.New(`it must be a list of types and counts, such as ["a100:2"], or ["2"] for GPUs of no type`)
	}
	var gpus []*node.GPU
	for _, entry := range entries {
		kind, digits, both := strings.Cut(entry, ":")
		if !both {
			digits = "1"
			if strings.Trim(entry, "+-0123456789") == "" {
				kind, digits = "", entry
			}
		}
		count, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || count == 0 || kind != "" && CheckName(kind) != nil {
			return nil, fmt.Errorf(`%.80q is not a type and a count; write it like "a100:2"`, entry)
		}
		if len(gpus)+int(count) > maxGPUs {
			return nil, fmt.Errorf("a node can have at most %d GPUs; check the counts", maxGPUs)
		}
		if kind == "gpu" { // as --gres writes GPUs of no type
			kind = ""
		}
		gpus = append(gpus, slices.Repeat([]*node.GPU{{Type: kind}}, int(count))...)
	}
	return slices.Clip(gpus), nil
}

func partitionState(raw any) (node.Partition_State, error) {
	text, _ := raw.(string)
	state, known := node.Partition_State_value[strings.ToUpper(text)]
	if !known {
		return 0, errors.New(`it must be "up", "down", "drain" or "inactive"`)
	}
	return node.Partition_State(state), nil
}

// addPartition reads a partition. The only one is the default, unless it says not.
func (l *layout) addPartition(t *table, only bool) {
	count := number[uint32](1, math.MaxInt32)
	p := &node.Partition{
		Name:                 optional(t, "name", "", name),
		Nodes:                optional(t, "nodes", nil, hosts),
		Default:              optional(t, "default", only, boolean),
		State:                optional(t, "state", node.Partition_UP, partitionState),
		Hidden:               optional(t, "hidden", false, boolean),
		Tier:                 optional(t, "tier", 1, number[uint32](0, math.MaxUint16)),
		MaxTime:              optional(t, "max_time", 0, timeLimit),
		DefaultTime:          optional(t, "default_time", 0, timeLimit),
		MinNodes:             optional(t, "min_nodes", 0, count),
		MaxNodes:             optional(t, "max_nodes", 0, count),
		MaxCpusPerNode:       optional(t, "max_cpus_per_node", 0, count),
		MaxMemoryPerNode:     optional(t, "max_memory_per_node", 0, size),
		MaxMemoryPerCpu:      optional(t, "max_memory_per_cpu", 0, size),
		DefaultMemoryPerCpu:  optional(t, "default_memory_per_cpu", 0, size),
		DefaultMemoryPerNode: optional(t, "default_memory_per_node", 0, size),
		Exclusive:            optional(t, "exclusive", false, boolean),
		AllowGroups:          optional(t, "allow_groups", nil, listOf(word)),
		AllowAccounts:        optional(t, "allow_accounts", nil, listOf(word)),
		DenyAccounts:         optional(t, "deny_accounts", nil, listOf(word)),
		AllowQos:             optional(t, "allow_qos", nil, listOf(word)),
		DenyQos:              optional(t, "deny_qos", nil, listOf(word)),
		Qos:                  optional(t, "qos", "", name),
		PreemptMode:          optional(t, "preempt_mode", node.Partition_OFF, preemptMode),
		GraceTime:            optional(t, "grace_time", 0, duration),
		PriorityFactor:       optional(t, "priority_factor", 0, number[uint32](1, math.MaxUint16)),
		BillingWeights:       optional(t, "billing_weights", nil, billingWeights),
	}
	t.close()

	switch {
	case p.Name == "":
		t.fail("name", `this [[partition]] has no name; add a line such as name = "main"`)
	case l.partitions[p.Name]:
		t.fail("name", "partition %s is declared twice; keep one", p.Name)
	case p.Default && l.byDefault != "":
		t.fail("default", "partitions %s and %s are both the default; choose one", l.byDefault, p.Name)
	}
	checkLimits(t, p)
	if t.failed() {
		return
	}
	if p.Default {
		l.byDefault = p.Name
	}
	if p.DefaultMemoryPerCpu == 0 && p.DefaultMemoryPerNode == 0 {
		p.DefaultMemoryPerCpu = min(l.Jobs.DefaultMemoryPerCPU, cmp.Or(p.MaxMemoryPerCpu, resource.MaxMemory))
	}
	l.enrol(t, p)
	l.partitions[p.Name] = true
	l.Partitions = append(l.Partitions, p)
}

// checkLimits refuses a partition whose own settings contradict each other.
func checkLimits(t *table, p *node.Partition) {
	tooMuch := func(per string, usual, most uint64) {
		if most > 0 && usual > most {
			t.fail("default_memory_per_"+per, "the default memory of %s is over the maximum of %s; lower it",
				resource.FormatMemory(usual), resource.FormatMemory(most))
		}
	}
	tooMuch("cpu", p.DefaultMemoryPerCpu, p.MaxMemoryPerCpu)
	tooMuch("node", p.DefaultMemoryPerNode, p.MaxMemoryPerNode)
	switch {
	case p.MaxTime > 0 && p.DefaultTime > p.MaxTime:
		t.fail("default_time", "the default time of %s is over the maximum of %s; shorten it", timespec.Long(p.DefaultTime), timespec.Long(p.MaxTime))
	case p.MaxNodes > 0 && p.MinNodes > p.MaxNodes:
		t.fail("min_nodes", "the minimum of %d nodes is over the maximum of %d; lower it", p.MinNodes, p.MaxNodes)
	case p.DefaultMemoryPerCpu > 0 && p.DefaultMemoryPerNode > 0:
		t.fail("default_memory_per_node", "there is a default memory both for each CPU and for each node; keep one")
	}
}

// enrol puts the partition's nodes in it, once each: every node, if it lists none.
func (l *layout) enrol(t *table, p *node.Partition) {
	members := l.Nodes
	_, listed := t.values["nodes"]
	if p.AllNodes = !listed; listed {
		members = make([]*node.Node, len(p.Nodes))
		for i, host := range p.Nodes {
			if members[i] = l.nodes[host]; members[i] == nil {
				t.fail("nodes", "partition %s has the node %.80q, which is not declared; declare it, or take it out", p.Name, host)
				return
			}
		}
	}
	if l.memberships += len(members); l.memberships > maxMemberships {
		t.fail("nodes", "the partitions list more than %d nodes between them; use fewer partitions", maxMemberships)
		return
	}
	p.Nodes = make([]string, 0, len(members))
	for _, n := range members {
		if last := len(n.Partitions) - 1; last < 0 || n.Partitions[last] != p.Name {
			n.Partitions = append(n.Partitions, p.Name)
			p.Nodes = append(p.Nodes, n.Name)
		}
	}
}
