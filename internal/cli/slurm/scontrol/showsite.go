package scontrol

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/timespec"
	"quad/internal/version"
	"quad/internal/workspace"
)

// pick returns the items that a host list names, in its order, or else all.
func pick[T interface{ GetName() string }](items []T, list, kind string) ([]T, error) {
	names, err := hostlist.Expand(list)
	if err != nil || len(names) == 0 {
		return items, err
	}
	byName := make(map[string]T, len(items))
	for _, item := range items {
		byName[item.GetName()] = item
	}
	picked := make([]T, len(names))
	for i, name := range names {
		var found bool
		if picked[i], found = byName[name]; !found {
			return nil, fmt.Errorf("%s %.40s not found; sinfo lists those that there are", kind, name)
		}
	}
	return picked, nil
}

func showNodes(s *session, list string) error {
	cluster, err := s.cluster(&api.GetClusterRequest{Nodes: true})
	if err != nil {
		return err
	}
	slices.SortFunc(cluster.Nodes, func(a, b *node.Node) int { return hostlist.Compare(a.Name, b.Name) })
	nodes, err := pick(cluster.Nodes, list, "Node")
	if err != nil {
		return err
	}
	if s.json {
		described := make([]describe.NodeJSON, len(nodes))
		for i, n := range nodes {
			described[i] = describe.NewNodeJSON(n)
		}
		return slurm.WriteList(s.Process, "nodes", described, cluster.Name, cluster.Now)
	}
	clock := slurm.NewClock(s.Process, cluster.Now)
	return writeRecords(s, nodes, "nodes", func(n *node.Node) record { return nodeRecord(n, clock, s.details) })
}

func nodeRecord(n *node.Node, clock slurm.Clock, details bool) (r record) {
	h, agent, features := n.Hardware, n.Agent, slurm.OrNull(strings.Join(n.Features, ","))
	load, free := "N/A", "N/A"
	if n.Load != nil {
		load, free = strconv.FormatFloat(n.Load.Average, 'f', 2, 64), strconv.FormatUint(n.Load.FreeMemory, 10)
	}
	r.add("NodeName=%s Arch=%s CoresPerSocket=%d", n.Name, slurm.OrNull(agent.GetArch()), h.GetCoresPerSocket())
	r.add("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d CPULoad=%s", n.Use.GetCpus(), h.GetCpus(), load)
	r.add("AvailableFeatures=%s", features)
	r.add("ActiveFeatures=%s", features)
	r.add("Gres=%s", slurm.OrNull(h.Gres()))
	if details {
		r.add("GresDrain=N/A")
		r.add("GresUsed=%s", slurm.OrNull(describe.GresUsed(n)))
	}
	r.addIfSet("GpuModels", describe.GPUModels(n))
	r.addIfSet("Switch", n.Switch)
	r.addIfSet("InfiniBand", describe.Ports(n))
	r.add("NodeAddr=%s NodeHostName=%s Version=%s", describe.Address(n), n.Name, slurm.OrNull(agent.GetVersion()))
	r.addIfSet("OS", agent.GetOs())
	r.add("RealMemory=%d AllocMem=%d FreeMem=%s Sockets=%d Boards=1", h.GetMemory(), n.Use.GetMemory(), free, h.GetSockets())
	r.add("State=%s ThreadsPerCore=%d TmpDisk=%d Weight=%d Owner=N/A MCS_label=N/A",
		strings.Join(describe.NodeState(n), "+"), h.GetThreadsPerCore(), h.GetTmpDisk(), describe.Weight(n))
	r.addIfSet("Partitions", strings.Join(n.Partitions, ","))
	r.add("BootTime=%s SlurmdStartTime=%s", clock.Format(agent.GetBootedAt(), "None"), clock.Format(agent.GetStartedAt(), "None"))
	r.add("CfgTRES=%s", describe.NodeTRES(n))
	r.add("AllocTRES=%s", describe.UsedTRES(n))
	r.add("CurrentWatts=0 AveWatts=0")
	if n.Reason != "" {
		r.add("Reason=%s [%s@%s]", n.Reason, n.ReasonUser, clock.Format(n.ReasonAt, "Unknown"))
	}
	r.addIfSet("Comment", n.Comment)
	r.addIfSet("ReservationName", n.Reservation)
	return r
}

func showPartitions(s *session, list string) error {
	cluster, err := s.cluster(&api.GetClusterRequest{Nodes: true})
	if err != nil {
		return err
	}
	partitions, err := pick(cluster.Partitions, list, "Partition")
	if err != nil {
		return err
	}
	partitions = slices.DeleteFunc(partitions, func(p *node.Partition) bool { return p.Hidden && !s.all && list == "" })
	members := describe.Members(cluster.Nodes)
	if s.json {
		described := make([]describe.PartitionJSON, len(partitions))
		for i, p := range partitions {
			described[i] = describe.NewPartitionJSON(p, members[p.Name], cluster.Name)
		}
		return slurm.WriteList(s.Process, "partitions", described, cluster.Name, cluster.Now)
	}
	return writeRecords(s, partitions, "partitions", func(p *node.Partition) record { return partitionRecord(p, members[p.Name]) })
}

func yesOrNo(set bool) string {
	if set {
		return "YES"
	}
	return "NO"
}

// memorySetting writes a setting that is given for each CPU or for each node.
func memorySetting(prefix string, perCPU, perNode uint64) string {
	if perCPU > 0 {
		return fmt.Sprintf("%sPerCPU=%d", prefix, perCPU)
	}
	return prefix + "PerNode=" + describe.Limit(perNode)
}

func partitionRecord(p *node.Partition, members []*node.Node) (r record) {
	capacity := describe.Capacity(members)
	accounts := "AllowAccounts=" + cmp.Or(strings.Join(p.AllowAccounts, ","), "ALL")
	if len(p.DenyAccounts) > 0 {
		accounts += " DenyAccounts=" + strings.Join(p.DenyAccounts, ",")
	}
	defaultTime := "NONE"
	if p.DefaultTime > 0 {
		defaultTime = timespec.Long(p.DefaultTime)
	}
	qos := "AllowQos=" + cmp.Or(strings.Join(p.AllowQos, ","), "ALL")
	if len(p.DenyQos) > 0 {
		qos += " DenyQos=" + strings.Join(p.DenyQos, ",")
	}
	r.add("PartitionName=%s", p.Name)
	r.add("AllowGroups=%s %s %s", cmp.Or(strings.Join(p.AllowGroups, ","), "ALL"), accounts, qos)
	r.add("AllocNodes=ALL Default=%s QoS=%s", yesOrNo(p.Default), cmp.Or(p.Qos, "N/A"))
	r.add("DefaultTime=%s DisableRootJobs=NO ExclusiveUser=NO ExclusiveTopo=NO GraceTime=%d Hidden=%s", defaultTime, p.GraceTime, yesOrNo(p.Hidden))
	r.add("MaxNodes=%s MaxTime=%s MinNodes=%d LLN=NO MaxCPUsPerNode=%s MaxCPUsPerSocket=UNLIMITED",
		describe.Limit(p.MaxNodes), timespec.Long(cmp.Or(p.MaxTime, timespec.Unlimited)), p.MinNodes, describe.Limit(p.MaxCpusPerNode))
	r.add("Nodes=%s", slurm.OrNull(hostlist.FoldSorted(p.Nodes)))
	r.add("PriorityJobFactor=%d PriorityTier=%d RootOnly=NO ReqResv=NO OverSubscribe=%s", describe.PriorityFactor(p), p.Tier, describe.PartitionSharing(p))
	r.add("OverTimeLimit=NONE PreemptMode=%s", p.PreemptMode.String())
	r.add("State=%s TotalCPUs=%d TotalNodes=%d SelectTypeParameters=NONE", p.State.String(), capacity.Cpus, capacity.Nodes)
	r.add("JobDefaults=(null)")
	r.add("%s %s", memorySetting("DefMem", p.DefaultMemoryPerCpu, p.DefaultMemoryPerNode), memorySetting("MaxMem", p.MaxMemoryPerCpu, p.MaxMemoryPerNode))
	r.add("TRES=%s", slurm.OrNull(slurm.JobTRES(capacity).String()))
	var weights []string
	for _, name := range slices.Sorted(maps.Keys(p.BillingWeights)) {
		weight, unit := p.BillingWeights[name], ""
		if name == workspace.Memory {
			weight, unit = weight*1024, "G"
		}
		weights = append(weights, name+"="+strconv.FormatFloat(weight, 'f', -1, 64)+unit)
	}
	r.addIfSet("TRESBillingWeights", strings.Join(weights, ","))
	return r
}

// showConfig gives the settings under Slurm's names and, for what Quad has no
// setting for, the value with which Slurm behaves as Quad does.
func showConfig(s *session, name string) error {
	cluster, err := s.cluster(&api.GetClusterRequest{Settings: true})
	if err != nil {
		return err
	}
	clock, settings := slurm.NewClock(s.Process, cluster.Now), cluster.Settings
	seconds := func(n int64) string { return fmt.Sprintf("%d sec", n) }
	policy, preemptMode, preemptType := settings.GetPolicy(), node.Partition_OFF, "(null)"
	for _, p := range cluster.Partitions {
		if p.PreemptMode != node.Partition_OFF {
			preemptMode, preemptType = p.PreemptMode, "preempt/partition_prio"
		}
	}
	var lines record
	for _, entry := range [][2]string{
		{"AccountingStorageEnforce", cmp.Or(strings.Join(policy.GetEnforce(), ","), "none")},
		{"AccountingStorageTRES", "cpu,mem,node,billing,gres/gpu"},
		{"AccountingStorageType", "accounting_storage/slurmdbd"},
		{"BOOT_TIME", clock.Format(cluster.StartedAt, "Unknown")},
		{"ClusterName", cluster.Name},
		{"DefMemPerCPU", describe.Limit(settings.GetDefaultMemoryPerCpu())},
		{"EnforcePartLimits", "ALL"},
		{"FirstJobId", fmt.Sprint(settings.GetFirstJobId())},
		{"GresTypes", "gpu"},
		{"JobRequeue", fmt.Sprint(describe.Bit(settings.GetRequeue()))},
		{"KillWait", seconds(settings.GetKillWait())},
		{"MaxArraySize", fmt.Sprint(settings.GetMaxArraySize())},
		{"MaxJobCount", fmt.Sprint(settings.GetMaxJobs())},
		{"MinJobAge", seconds(settings.GetKeepListed())},
		{"NEXT_JOB_ID", fmt.Sprint(settings.GetNextJobId())},
		{"PreemptMode", preemptMode.String()},
		{"PreemptType", preemptType},
		{"PriorityCalcPeriod", timespec.Long(policy.GetCalcPeriod())},
		{"PriorityDecayHalfLife", timespec.Long(policy.GetHalfLife())},
		{"PriorityMaxAge", timespec.Long(policy.GetMaxAge())},
		{"PriorityType", "priority/multifactor"},
		{"PriorityWeightAge", fmt.Sprint(policy.GetAgeWeight())},
		{"PriorityWeightAssoc", fmt.Sprint(policy.GetAssociationWeight())},
		{"PriorityWeightFairShare", fmt.Sprint(policy.GetFairShareWeight())},
		{"PriorityWeightJobSize", fmt.Sprint(policy.GetJobSizeWeight())},
		{"PriorityWeightPartition", fmt.Sprint(policy.GetPartitionWeight())},
		{"PriorityWeightQOS", fmt.Sprint(policy.GetQosWeight())},
		{"PrivateData", "none"},
		{"QUAD_ORDER", policy.GetOrder()},
		{"QUAD_VERSION", cluster.Version},
		{"SchedulerParameters", fmt.Sprint("bf_max_job_part=", policy.GetBackfillDepth())},
		{"SchedulerType", "sched/backfill"},
		{"SelectType", "select/cons_tres"},
		{"SelectTypeParameters", "CR_CORE_MEMORY"},
		{"SlurmctldHost[0]", cluster.ControllerHost},
		{"SlurmdTimeout", seconds(settings.GetNodeTimeout())},
		{"SLURM_CONF", slurm.OrNull(settings.GetPath())},
		{"SLURM_VERSION", version.Slurm},
		{"StateSaveLocation", settings.GetStateDir()},
	} {
		if name == "" || strings.EqualFold(name, entry[0]) {
			lines.add("%-23s = %s", entry[0], entry[1])
		}
	}
	if len(lines) == 0 {
		return fmt.Errorf("there is no setting %.40q; leave out the name to see them all", name)
	}
	_, err = fmt.Fprintf(s.Stdout, "Configuration data as of %s\n%s\n\n%s\n",
		clock.Format(cluster.Now, "Unknown"), strings.Join(lines, "\n"), pingLine(cluster.ControllerHost, "UP"))
	return err
}

func pingLine(host, state string) string { return "Slurmctld(primary) at " + host + " is " + state }

type pingJSON struct {
	Hostname   string `json:"hostname"`
	Pinged     string `json:"pinged"`
	Responding bool   `json:"responding"`
	Micros     int64  `json:"latency"`
	Mode       string `json:"mode"`
	Primary    bool   `json:"primary"`
}

// ping asks once: it does not wait for a controller that has gone away.
func ping(s *session) error {
	c, began := s.Client(), time.Now()
	patience := c.Patience
	c.Patience = 0
	cluster, failure := s.cluster(&api.GetClusterRequest{})
	c.Patience = patience

	answer := pingJSON{cmp.Or(cluster.GetControllerHost(), "localhost"), "UP", failure == nil, time.Since(began).Microseconds(), "primary", true}
	if failure != nil {
		answer.Pinged = "DOWN"
	}
	if s.json {
		return errors.Join(failure, slurm.WriteList(s.Process, "pings", []pingJSON{answer}, cluster.GetName(), cluster.GetNow()))
	}
	fmt.Fprintln(s.Stdout, pingLine(answer.Hostname, answer.Pinged))
	if trouble := cluster.GetTrouble(); trouble != "" {
		s.Warn("%s", trouble)
	}
	return failure
}
