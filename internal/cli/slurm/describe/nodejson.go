package describe

import (
	"cmp"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/timespec"
)

// NodeJSON is a node as scontrol gives it.
type NodeJSON struct {
	Name            string       `json:"name"`
	Hostname        string       `json:"hostname"`
	Address         string       `json:"address"`
	State           []string     `json:"state"`
	Partitions      []string     `json:"partitions"`
	Architecture    string       `json:"architecture"`
	OperatingSystem string       `json:"operating_system"`
	Version         string       `json:"version"`
	BootTime        slurm.Number `json:"boot_time"`
	AgentStartTime  slurm.Number `json:"slurmd_start_time"`
	Boards          int          `json:"boards"`
	Sockets         uint32       `json:"sockets"`
	Cores           uint32       `json:"cores"`
	Threads         uint32       `json:"threads"`
	CPUs            uint32       `json:"cpus"`
	EffectiveCPUs   uint32       `json:"effective_cpus"`
	AllocatedCPUs   uint32       `json:"alloc_cpus"`
	IdleCPUs        uint32       `json:"alloc_idle_cpus"`
	CPULoad         int64        `json:"cpu_load"`
	RealMemory      uint64       `json:"real_memory"`
	AllocatedMemory uint64       `json:"alloc_memory"`
	FreeMemory      slurm.Number `json:"free_mem"`
	TemporaryDisk   uint64       `json:"temporary_disk"`
	Features        []string     `json:"features"`
	ActiveFeatures  []string     `json:"active_features"`
	Gres            string       `json:"gres"`
	GresUsed        string       `json:"gres_used"`
	TRES            string       `json:"tres"`
	TRESUsed        string       `json:"tres_used"`
	Weight          uint32       `json:"weight"`
	Comment         string       `json:"comment"`
	Reason          string       `json:"reason"`
	ReasonChangedAt slurm.Number `json:"reason_changed_at"`
	ReasonSetBy     string       `json:"reason_set_by_user"`
	Reservation     string       `json:"reservation"`
}

// CPULoad is the node's load average in hundredths.
func CPULoad(n *node.Node) int64 { return int64(n.Load.GetAverage()*100 + 0.5) }

// IdleCPUs is how many of the node's CPUs no job holds.
func IdleCPUs(n *node.Node) uint32 {
	return n.Hardware.GetCpus() - min(n.Use.GetCpus(), n.Hardware.GetCpus())
}

// NewNodeJSON describes a node.
func NewNodeJSON(n *node.Node) NodeJSON {
	h, agent := n.Hardware, n.Agent
	return NodeJSON{
		Name: n.Name, Hostname: n.Name, Address: Address(n), State: NodeState(n), Partitions: list(n.Partitions),
		Architecture: agent.GetArch(), OperatingSystem: agent.GetOs(), Version: agent.GetVersion(),
		BootTime: slurm.Set(agent.GetBootedAt()), AgentStartTime: slurm.Set(agent.GetStartedAt()),
		Boards: 1, Sockets: h.GetSockets(), Cores: h.GetCoresPerSocket(), Threads: h.GetThreadsPerCore(),
		CPUs: h.GetCpus(), EffectiveCPUs: h.GetCpus(), AllocatedCPUs: n.Use.GetCpus(), IdleCPUs: IdleCPUs(n), CPULoad: CPULoad(n),
		RealMemory: h.GetMemory(), AllocatedMemory: n.Use.GetMemory(), FreeMemory: slurm.Optional(n.Load.GetFreeMemory()),
		TemporaryDisk: h.GetTmpDisk(), Features: list(n.Features), ActiveFeatures: list(n.Features),
		Gres: h.Gres(), GresUsed: GresUsed(n), TRES: NodeTRES(n).String(), TRESUsed: UsedTRES(n).String(), Weight: Weight(n),
		Comment: n.Comment, Reason: n.Reason, ReasonChangedAt: slurm.Set(n.ReasonAt), ReasonSetBy: n.ReasonUser, Reservation: n.Reservation,
	}
}

// PartitionJSON is a partition as scontrol and sinfo give it.
type PartitionJSON struct {
	Name      string   `json:"name"`
	Cluster   string   `json:"cluster"`
	Flags     []string `json:"flags"`
	Partition struct {
		State [1]string `json:"state"`
	} `json:"partition"`
	Nodes struct {
		Configured string `json:"configured"`
		Total      uint32 `json:"total"`
	} `json:"nodes"`
	CPUs struct {
		Total uint32 `json:"total"`
	} `json:"cpus"`
	TRES struct {
		Configured string `json:"configured"`
	} `json:"tres"`
	Accounts struct {
		Allowed string `json:"allowed"`
		Deny    string `json:"deny"`
	} `json:"accounts"`
	QOS struct {
		Allowed  string `json:"allowed"`
		Deny     string `json:"deny"`
		Assigned string `json:"assigned"`
	} `json:"qos"`
	GraceTime int64 `json:"grace_time"`
	Groups    struct {
		Allowed string `json:"allowed"`
	} `json:"groups"`
	Defaults struct {
		Time          slurm.Number `json:"time"`
		MemoryPerCPU  slurm.Number `json:"partition_memory_per_cpu"`
		MemoryPerNode slurm.Number `json:"partition_memory_per_node"`
	} `json:"defaults"`
	Maximums struct {
		Time          slurm.Number `json:"time"`
		Nodes         slurm.Number `json:"nodes"`
		CPUsPerNode   slurm.Number `json:"cpus_per_node"`
		MemoryPerCPU  slurm.Number `json:"partition_memory_per_cpu"`
		MemoryPerNode slurm.Number `json:"partition_memory_per_node"`
	} `json:"maximums"`
	Minimums struct {
		Nodes uint32 `json:"nodes"`
	} `json:"minimums"`
	Priority struct {
		JobFactor uint32 `json:"job_factor"`
		Tier      uint32 `json:"tier"`
	} `json:"priority"`
}

// NewPartitionJSON describes a partition, given its nodes.
func NewPartitionJSON(p *node.Partition, members []*node.Node, cluster string) PartitionJSON {
	limit := func(n uint32) slurm.Number { return slurm.Number{Set: n != 0, Infinite: n == 0, Number: int64(n)} }
	capacity := Capacity(members)
	out := PartitionJSON{Name: p.Name, Cluster: cluster, Flags: []string{}}
	if p.Default {
		out.Flags = append(out.Flags, "DEFAULT")
	}
	if p.Hidden {
		out.Flags = append(out.Flags, "HIDDEN")
	}
	out.Partition.State[0] = p.State.String()
	out.Nodes.Configured, out.Nodes.Total = hostlist.FoldSorted(p.Nodes), capacity.Nodes
	out.CPUs.Total, out.TRES.Configured = capacity.Cpus, slurm.JobTRES(capacity).String()
	out.Accounts.Allowed, out.Accounts.Deny = strings.Join(p.AllowAccounts, ","), strings.Join(p.DenyAccounts, ",")
	out.QOS.Allowed, out.QOS.Deny, out.QOS.Assigned = strings.Join(p.AllowQos, ","), strings.Join(p.DenyQos, ","), p.Qos
	out.GraceTime = p.GraceTime
	out.Groups.Allowed = strings.Join(p.AllowGroups, ",")
	out.Defaults.Time = slurm.Minutes(p.DefaultTime)
	out.Defaults.MemoryPerCPU, out.Defaults.MemoryPerNode = slurm.Optional(p.DefaultMemoryPerCpu), slurm.Optional(p.DefaultMemoryPerNode)
	out.Maximums.Time = slurm.Minutes(cmp.Or(p.MaxTime, timespec.Unlimited))
	out.Maximums.Nodes, out.Maximums.CPUsPerNode = limit(p.MaxNodes), limit(p.MaxCpusPerNode)
	out.Maximums.MemoryPerCPU, out.Maximums.MemoryPerNode = slurm.Optional(p.MaxMemoryPerCpu), slurm.Optional(p.MaxMemoryPerNode)
	out.Minimums.Nodes, out.Priority.JobFactor, out.Priority.Tier = p.MinNodes, PriorityFactor(p), p.Tier
	return out
}
