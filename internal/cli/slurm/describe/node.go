package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/job"
	"quad/internal/node"
)

// The words of a node's state. One of the first five is always there.
const (
	Unknown       = "UNKNOWN"
	Down          = "DOWN"
	Idle          = "IDLE"
	Allocated     = "ALLOCATED"
	Mixed         = "MIXED"
	Drain         = "DRAIN"
	Maintenance   = "MAINTENANCE"
	Reserved      = "RESERVED"
	NotResponding = "NOT_RESPONDING"
)

// NodeState is a node's basic state, followed by its flags.
func NodeState(n *node.Node) []string {
	words := []string{Idle}
	switch {
	case n.Down:
		words[0] = Down
	case Busy(n) && n.Use.Cpus >= n.Hardware.GetCpus():
		words[0] = Allocated
	case Busy(n):
		words[0] = Mixed
	case n.Agent == nil && !n.Responding:
		words[0] = Unknown
	}
	if n.Drain {
		words = append(words, Drain)
	}
	if n.Maintenance {
		words = append(words, Maintenance)
	}
	if n.Reservation != "" {
		words = append(words, Reserved)
	}
	if !n.Responding {
		words = append(words, NotResponding)
	}
	return words
}

// Busy reports whether any job is on the node.
func Busy(n *node.Node) bool { return n.Use.GetJobs() > 0 || n.Use.GetCpus() > 0 }

// Weight is the node's weight, which in Slurm is at least one.
func Weight(n *node.Node) uint32 { return max(n.Weight, 1) }

// GresUsed says which GPUs of each type are in use. It is empty for a node with none.
func GresUsed(n *node.Node) string {
	var items []string
	for _, group := range n.Hardware.GPUCounts() {
		held := slices.DeleteFunc(slices.Clone(n.Use.GetGpus()), func(i uint32) bool {
			return int(i) >= len(n.Hardware.Gpus) || n.Hardware.Gpus[i].Type != group.Type
		})
		items = append(items, heldGPUs(group.Type, held))
	}
	return strings.Join(items, ",")
}

// NodeTRES is all that a node has.
func NodeTRES(n *node.Node) slurm.TRES {
	totals := Capacity([]*node.Node{n})
	totals.Nodes = 0
	return slurm.JobTRES(totals)
}

// UsedTRES is what jobs hold on a node.
func UsedTRES(n *node.Node) slurm.TRES {
	return slurm.UnbilledTRES(&job.Totals{Cpus: n.Use.GetCpus(), Memory: n.Use.GetMemory(), Gpus: uint32(len(n.Use.GetGpus()))})
}

// Capacity sums the hardware of nodes.
func Capacity(nodes []*node.Node) *job.Totals {
	t := &job.Totals{Nodes: uint32(len(nodes))}
	for _, n := range nodes {
		t.Cpus += n.Hardware.GetCpus()
		t.Memory += n.Hardware.GetMemory()
		t.Gpus += uint32(len(n.Hardware.GetGpus()))
	}
	return t
}

// Members returns the nodes of each partition, by the partition's name.
func Members(nodes []*node.Node) map[string][]*node.Node {
	members := map[string][]*node.Node{}
	for _, n := range nodes {
		for _, name := range n.Partitions {
			members[name] = append(members[name], n)
		}
	}
	return members
}

// PartitionSharing is the partition's OverSubscribe setting.
func PartitionSharing(p *node.Partition) string {
	if p.Exclusive {
		return "EXCLUSIVE"
	}
	return "NO"
}

// PriorityFactor is the partition's PriorityJobFactor.
func PriorityFactor(p *node.Partition) uint32 { return max(p.PriorityFactor, 1) }

// Limit writes one of a partition's limits, where zero is none.
func Limit[N uint32 | uint64](n N) string {
	if n == 0 {
		return "UNLIMITED"
	}
	return fmt.Sprint(n)
}

// Ports lists the node's InfiniBand ports, as in "mlx5_0:1(ACTIVE,200Gb/s,leaf1)".
func Ports(n *node.Node) string {
	var items []string
	for _, port := range n.Hardware.GetPorts() {
		facts := "DOWN"
		if port.Active {
			facts = fmt.Sprintf("ACTIVE,%dGb/s", port.Gigabits)
		}
		items = append(items, port.Name+"("+strings.TrimSuffix(facts+","+port.Switch, ",")+")")
	}
	return strings.Join(items, ",")
}

// GPUModels lists the models of the node's detected GPUs, each once.
func GPUModels(n *node.Node) string {
	var models []string
	for _, gpu := range n.Hardware.GetGpus() {
		if gpu.Model != "" && !slices.Contains(models, gpu.Model) {
			models = append(models, gpu.Model)
		}
	}
	return strings.Join(models, ",")
}

// Address is where other machines reach the node.
func Address(n *node.Node) string { return cmp.Or(n.Agent.GetHostname(), n.Name) }
