package cluster

import (
	"cmp"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/workspace"
)

// Reconfigure adopts new settings, unless they drop a node that has jobs or
// contradict the records.
func (c *Cluster) Reconfigure(settings *site.Settings) error {
	kept := map[string]bool{}
	for _, n := range settings.Nodes {
		kept[n.Name] = true
	}
	for _, n := range c.settings.Nodes {
		if busy := len(c.machines[n.Name].jobs); busy > 0 && !kept[n.Name] {
			return refusal.New(refusal.Code_WrongState, "the new settings drop node %s, which runs %d jobs", n.Name, busy).
				WithHint("drain it first, and wait for them to end")
		}
	}
	tree, err := c.checkSettings(settings)
	if err != nil {
		return err
	}
	c.configure(settings, tree)
	c.usageIsDue = true
	return nil
}

func (c *Cluster) configure(settings *site.Settings, tree *workspace.Tree) {
	c.settings, c.stale = settings, true
	dropped := maps.Clone(c.machines)
	for place, declared := range settings.Nodes {
		delete(dropped, declared.Name)
		m := c.machines[declared.Name]
		if m == nil {
			m = c.addMachine(&node.Node{Name: declared.Name})
		}
		m.declared, m.place = declared, place
		c.changeNode(m, func(n *node.Node) {
			n.Features, n.Weight, n.Partitions = declared.Features, declared.Weight, declared.Partitions
		})
		if m.Responding {
			c.sendSite(m)
		} else if m.timeout.at == 0 {
			c.startTimeout(m)
		}
	}
	for name, m := range dropped {
		c.alarms.Delete(m.timeout)
		delete(c.machines, name)
	}
	c.setTree(tree)
}

func (c *Cluster) sendSite(m *machine) {
	c.outbox.orders(m.Name).Site = &api.Site{
		Cluster: c.settings.Cluster, ClusterId: c.id, KillWait: c.settings.Jobs.KillWait, Hardware: m.Hardware,
		Hooks: c.settings.Hooks.OnNodes,
	}
}

// endStrays ends the jobs that had a node that the settings dropped
// while the controller was away. They may be running still, so none is requeued.
func (c *Cluster) endStrays() {
	for _, j := range slices.Collect(c.queue.All()) {
		for _, name := range j.Allocation.Nodes() {
			if c.machines[name] == nil {
				c.stop(edit(j), &job.Stop{State: job.State_NODE_FAIL, Message: "node " + name + " was taken out of the settings"})
				break
			}
		}
	}
	c.followUp()
}

// hardwareOf is what a node is scheduled as. One that declares its CPUs is taken
// as declared, lacking at most its memory; any other has what was detected.
func hardwareOf(declared, detected *node.Hardware) *node.Hardware {
	h := cmp.Or(declared.CloneVT(), &node.Hardware{})
	h.Ports = detected.GetPorts()
	h.Memory = cmp.Or(h.Memory, detected.GetMemory())
	if h.Cpus == 0 {
		h.Cpus, h.Sockets = detected.GetCpus(), detected.GetSockets()
		h.CoresPerSocket, h.ThreadsPerCore = detected.GetCoresPerSocket(), detected.GetThreadsPerCore()
		h.TmpDisk = cmp.Or(h.TmpDisk, detected.GetTmpDisk())
		if len(h.Gpus) == 0 {
			h.Gpus = detected.CloneVT().GetGpus()
		}
	}
	for i, gpu := range h.Gpus {
		// A declared GPU keeps its type, and stands for the real one of its number.
		if found := detected.GetGpus(); i < len(found) && gpu.Uuid == "" {
			gpu.Memory, gpu.Uuid, gpu.Model = cmp.Or(gpu.Memory, found[i].Memory), found[i].Uuid, found[i].Model
		}
	}
	h.CoresPerSocket, h.ThreadsPerCore = max(h.CoresPerSocket, 1), max(h.ThreadsPerCore, 1)
	h.Sockets = cmp.Or(h.Sockets, h.Cpus/h.CoresPerSocket/h.ThreadsPerCore)
	return h
}

// UpdatePartition is an administrator's change to a partition's state. It lasts
// until the next such change, whatever the settings say.
func (c *Cluster) UpdatePartition(request *api.UpdatePartitionRequest) error {
	if !slices.ContainsFunc(c.settings.Partitions, func(p *node.Partition) bool { return p.Name == request.Name }) {
		return refusal.New(refusal.Code_UnknownPartition, "Invalid partition name specified: there is no partition %.80q", request.Name).WithHint("see sinfo")
	}
	if request.State < node.Partition_UP || request.State > node.Partition_INACTIVE {
		return refusal.New(refusal.Code_Invalid, "a partition is UP, DOWN, DRAIN or INACTIVE")
	}
	c.partitionStates[request.Name] = request.State
	c.outbox.PartitionStates = maps.Clone(c.partitionStates)
	c.stale = true
	return nil
}

// scheduler returns the scheduler, building another if the layout has changed.
func (c *Cluster) scheduler() *sched.Scheduler {
	if !c.stale {
		return c.sched
	}
	c.buildLayout()
	cfg := c.sched.Resume(c.layout)
	cfg.Tree = c.tree // the settings may have changed its licences
	c.sched = sched.New(cfg)
	c.sched.Advance(c.now)
	c.fillScheduler()
	return c.sched
}

func (c *Cluster) buildLayout() {
	c.layout = sched.Config{Policy: c.settings.Policy, Tree: c.tree}
	for _, declared := range c.settings.Nodes {
		c.layout.Nodes = append(c.layout.Nodes, c.machines[declared.Name].Node)
	}
	for _, declared := range c.settings.Partitions {
		p := *declared
		if state, changed := c.partitionStates[p.Name]; changed {
			p.State = state
		}
		if p.DefaultMemoryPerCpu == 0 && p.DefaultMemoryPerNode == 0 {
			p.DefaultMemoryPerCpu = c.memoryPerCPU(&p)
		}
		c.layout.Partitions = append(c.layout.Partitions, &p)
	}
}

// fillScheduler tells a new scheduler of every job.
func (c *Cluster) fillScheduler() {
	c.stale = false
	for j := range c.queue.All() {
		c.tellScheduler(nil, j)
	}
}

// relist puts a node's new record in the layout.
func (c *Cluster) relist(m *machine) {
	if c.nodesShared {
		c.layout.Nodes, c.nodesShared = slices.Clone(c.layout.Nodes), false
	}
	c.layout.Nodes[m.place] = m.Node
}

// memoryPerCPU is the most that every CPU of the partition can have at once.
func (c *Cluster) memoryPerCPU(p *node.Partition) uint64 {
	least := p.MaxMemoryPerCpu
	for _, name := range p.Nodes {
		if h := c.machines[name].Hardware; h.Cpus > 0 && h.Memory > 0 {
			share := h.Memory / uint64(h.Cpus)
			least = min(cmp.Or(least, share), share)
		}
	}
	return max(least, 1)
}
