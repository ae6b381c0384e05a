package quad

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/resource"
)

type nodesJSON struct {
	Nodes []nodeJSON `json:"nodes"`
}

type nodeJSON struct {
	Name          string   `json:"name"`
	State         string   `json:"state"`
	Why           string   `json:"why"`
	Jobs          uint32   `json:"jobs"`
	CPUs          uint32   `json:"cpus"`
	CPUsUsed      uint32   `json:"cpus_used"`
	MemoryMiB     uint64   `json:"memory_mib"`
	MemoryUsedMiB uint64   `json:"memory_used_mib"`
	GPUs          int      `json:"gpus"`
	GPUsUsed      int      `json:"gpus_used"`
	GPUTypes      []string `json:"gpu_types"`
	Partitions    []string `json:"partitions"`
	Features      []string `json:"features"`
}

func nodesCommand(c *console) *cobra.Command {
	var partitions []string
	command := &cobra.Command{
		Use:   "nodes [NODE...]",
		Short: "List the machines, and how much of each is in use",
		Example: `  quad nodes
  quad nodes --partition gpu
  quad nodes 'n[1-4]' --json`,
		ValidArgsFunction: c.completeNodes,
		RunE:              func(_ *cobra.Command, args []string) error { return c.nodes(args, partitions) },
	}
	command.Flags().StringSliceVarP(&partitions, "partition", "p", nil, "only the nodes of these `partitions`")
	completeFlag(command, "partition", c.completePartitions)
	return command
}

func (c *console) nodes(args, partitions []string) error {
	names, err := hostlist.Expand(strings.Join(args, ","))
	if err != nil {
		return err
	}
	cluster, err := client.Call(c.Client(), api.GetCluster, &api.GetClusterRequest{Nodes: true})
	if err != nil {
		return err
	}
	nodes, err := selectNodes(cluster, names, partitions)
	if err != nil {
		return err
	}
	if c.json {
		document := nodesJSON{Nodes: make([]nodeJSON, len(nodes))}
		for i, n := range nodes {
			document.Nodes[i], _ = describeNode(n)
		}
		return writeJSON(c, document)
	}
	t := c.newTable("NODE", "STATE", "JOBS", "CPUS USED", "MEMORY USED", "GPUS USED", "PARTITIONS", "NOTE")
	for _, n := range nodes {
		d, code := describeNode(n)
		gpus := ""
		if d.GPUs > 0 {
			gpus = strings.TrimSpace(fmt.Sprintf("%d/%d %s", d.GPUsUsed, d.GPUs, strings.Join(d.GPUTypes, ",")))
		}
		t.add(code, d.Name, d.State, fmt.Sprint(d.Jobs), fmt.Sprintf("%d/%d", d.CPUsUsed, d.CPUs),
			roundMemory(d.MemoryUsedMiB)+"/"+roundMemory(d.MemoryMiB), gpus, strings.Join(d.Partitions, ","), d.Why)
	}
	return t.flush()
}

func roundMemory(mib uint64) string {
	if mib == 0 {
		return "0"
	}
	return resource.FormatBytes(mib << 20)
}

// selectNodes returns the nodes named, or else all, that are in one of the
// partitions if any is given.
func selectNodes(cluster *api.Cluster, names, partitions []string) ([]*node.Node, error) {
	var known []string
	for _, partition := range cluster.Partitions {
		known = append(known, partition.Name)
	}
	for _, name := range partitions {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no partition %.40q; use %s", name, strings.Join(known, ", "))
		}
	}
	nodes := cluster.Nodes
	if len(names) > 0 {
		byName := map[string]*node.Node{}
		for _, n := range nodes {
			byName[n.Name] = n
		}
		nodes = make([]*node.Node, len(names))
		for i, name := range names {
			if nodes[i] = byName[name]; nodes[i] == nil {
				return nil, fmt.Errorf("there is no node %.40q; \"quad nodes\" lists them", name)
			}
		}
	}
	return slices.DeleteFunc(nodes, func(n *node.Node) bool {
		return len(partitions) > 0 && !slices.ContainsFunc(n.Partitions, func(name string) bool { return slices.Contains(partitions, name) })
	}), nil
}

// describeNode also returns the colour of the node's state.
func describeNode(n *node.Node) (nodeJSON, colour) {
	d := nodeJSON{
		Name: n.Name, Why: n.Reason, Jobs: n.Use.GetJobs(), CPUs: n.Hardware.GetCpus(), CPUsUsed: n.Use.GetCpus(),
		MemoryMiB: n.Hardware.GetMemory(), MemoryUsedMiB: n.Use.GetMemory(), GPUs: len(n.Hardware.GetGpus()), GPUsUsed: len(n.Use.GetGpus()),
		GPUTypes: []string{}, Partitions: append([]string{}, n.Partitions...), Features: append([]string{}, n.Features...),
	}
	for _, gpus := range n.Hardware.GPUCounts() {
		if gpus.Type != "" {
			d.GPUTypes = append(d.GPUTypes, gpus.Type)
		}
	}
	code := red
	switch {
	case n.Down:
		d.State = "down"
	case !n.Responding:
		d.State, d.Why = "unreachable", "its agent is not connected"
	case n.Drain && d.Jobs > 0:
		d.State, code = "draining", yellow
	case n.Drain:
		d.State = "drained"
	case d.Jobs == 0:
		d.State, code = "idle", green
	case d.CPUsUsed >= d.CPUs || d.MemoryUsedMiB >= d.MemoryMiB:
		d.State, code = "full", yellow
	default:
		d.State, code = "in-use", cyan
	}
	return d, code
}
