package sinfo

import (
	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/node"
)

// jsonGrouping is the fields on which the nodes of one JSON entry agree.
const jsonGrouping = "Partition,StateComplete,CPUs,Memory,SocketCoreThread,AllocMem,Features,Gres,GresUsed,Comment,Reason,TimeStamp,User"

type rowJSON struct {
	Node struct {
		State []string `json:"state"`
	} `json:"node"`
	Nodes struct {
		tally
		Hostnames []string `json:"hostnames"`
		Addresses []string `json:"addresses"`
		Nodes     []string `json:"nodes"`
	} `json:"nodes"`
	CPUs struct {
		tally
		span
		Load span `json:"load"`
	} `json:"cpus"`
	Sockets span `json:"sockets"`
	Cores   span `json:"cores"`
	Threads span `json:"threads"`
	Disk    span `json:"disk"`
	Weight  span `json:"weight"`
	Memory  struct {
		span
		Free struct {
			Least slurm.Number `json:"minimum"`
			Most  slurm.Number `json:"maximum"`
		} `json:"free"`
		Allocated uint64 `json:"allocated"`
	} `json:"memory"`
	Features struct {
		Total  string `json:"total"`
		Active string `json:"active"`
	} `json:"features"`
	Gres struct {
		Total string `json:"total"`
		Used  string `json:"used"`
	} `json:"gres"`
	Reason struct {
		Description string `json:"description"`
		Time        int64  `json:"time"`
		User        string `json:"user"`
	} `json:"reason"`
	Cluster     string                 `json:"cluster"`
	Comment     string                 `json:"comment"`
	Reservation string                 `json:"reservation"`
	Partition   describe.PartitionJSON `json:"partition"`
}

func newRowJSON(r *row) (out rowJSON) {
	names, free := r.names((*node.Node).GetName), r.span(freeMemory)
	out.Nodes.tally, out.Nodes.Nodes, out.Nodes.Hostnames, out.Nodes.Addresses = r.nodeTally(), names, names, r.names(describe.Address)
	out.CPUs.tally, out.CPUs.span, out.CPUs.Load = r.cpuTally(), r.span(cpus), r.span(describe.CPULoad)
	out.Sockets, out.Cores, out.Threads, out.Disk, out.Weight = r.span(sockets), r.span(cores), r.span(threads), r.span(disk), r.span(weight)
	out.Memory.span, out.Memory.Free.Least, out.Memory.Free.Most = r.span(memory), slurm.Optional(free.Least), slurm.Optional(free.Most)
	out.Node.State = []string{}
	if n := r.first(); n != nil {
		out.Node.State, out.Memory.Allocated, out.Comment = describe.NodeState(n), n.Use.GetMemory(), n.Comment
		out.Reservation = n.Reservation
		out.Features.Total, out.Features.Active = features(n), features(n)
		out.Gres.Total, out.Gres.Used = n.Hardware.Gres(), describe.GresUsed(n)
		out.Reason.Description, out.Reason.Time, out.Reason.User = n.Reason, n.ReasonAt, n.ReasonUser
	}
	return out
}

func writeJSON(p *cli.Process, rows []*row, cluster *api.Cluster) error {
	members := describe.Members(cluster.Nodes)
	partitions := make([]describe.PartitionJSON, len(cluster.Partitions))
	for i, partition := range cluster.Partitions {
		partitions[i] = describe.NewPartitionJSON(partition, members[partition.Name], cluster.Name)
	}
	entries := make([]rowJSON, len(rows))
	for i, r := range rows {
		entries[i] = newRowJSON(r)
		entries[i].Cluster, entries[i].Partition = cluster.Name, partitions[r.position]
	}
	return slurm.WriteList(p, "sinfo", entries, cluster.Name, cluster.Now)
}
