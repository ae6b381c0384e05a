package cluster

import (
	"cmp"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
)

// notResponding is the reason of a node that Quad itself marked down.
const notResponding = "Not responding"

// machine is a node and what the cluster knows of it for the moment.
type machine struct {
	// Node is replaced, never changed: views share it.
	*node.Node
	declared *node.Node
	// place is its index among the settings' nodes, and the layout's.
	place int
	// jobs are the active jobs that have a share of it.
	jobs map[job.ID]struct{}
	// timeout rings when a silent node has been waited for long enough.
	timeout alarm
	load    *node.Load
}

func (c *Cluster) addMachine(n *node.Node) *machine {
	m := &machine{Node: n, jobs: map[job.ID]struct{}{}}
	c.machines[n.Name] = m
	return m
}

// lost reports whether no word can be expected from the node.
func (c *Cluster) lost(m *machine) bool { return !m.Responding && (m.Down || c.now >= m.timeout.at) }

func (c *Cluster) responding(name string) bool {
	m := c.machines[name]
	return m != nil && m.Responding
}

// eachJobOn calls do with the caller's own copy of each job on the node, by rising ID.
func (c *Cluster) eachJobOn(m *machine, do func(*job.Job)) {
	for _, id := range slices.Sorted(maps.Keys(m.jobs)) {
		do(edit(c.jobs[id]))
	}
}

// changeNode replaces a node's record by a changed copy.
func (c *Cluster) changeNode(m *machine, change func(*node.Node)) {
	old, n := m.Node, *m.Node
	change(&n)
	n.Hardware = hardwareOf(m.declared.Hardware, n.Agent.GetDetected())
	n.Switch = m.declared.Switch
	for _, port := range n.Hardware.Ports {
		n.Switch = cmp.Or(n.Switch, port.Switch)
	}
	m.Node = &n
	if !stored(&n).EqualVT(stored(old)) {
		c.outbox.Nodes = append(c.outbox.Nodes, stored(&n))
	}
	c.stale = c.stale || !n.Hardware.EqualVT(old.Hardware) || n.Switch != old.Switch
	if n.Drain != old.Drain || n.Down != old.Down {
		c.note(Event{Kind: NodeChanged, Node: &n})
	}
	if c.stale {
		return
	}
	if c.relist(m); n.Available() != old.Available() {
		c.sched.SetAvailable(n.Name, n.Available())
	}
}

// stored is the part of a node that the settings do not give, and that outlasts a restart.
func stored(n *node.Node) *node.Node {
	return &node.Node{
		Name: n.Name, Drain: n.Drain, Down: n.Down, Reason: n.Reason, ReasonUser: n.ReasonUser, ReasonAt: n.ReasonAt,
		Comment: n.Comment, Agent: n.Agent,
	}
}

// UpdateNodes is an administrator's change to the state of nodes.
func (c *Cluster) UpdateNodes(caller Caller, request *api.UpdateNodesRequest) error {
	takesOut := request.Action == api.UpdateNodesRequest_DRAIN || request.Action == api.UpdateNodesRequest_DOWN
	if takesOut && request.Reason == "" {
		return refusal.New(refusal.Code_Invalid, "You must specify a reason when draining a node or marking it down").WithHint(`add Reason="..."`)
	}
	if max(len(request.Reason), len(request.GetComment())) > job.MaxTextBytes {
		return refusal.New(refusal.Code_TooLarge, "a reason or comment may have at most %d bytes", job.MaxTextBytes)
	}
	for _, name := range request.Nodes {
		if c.machines[name] == nil {
			return refusal.New(refusal.Code_UnknownNode, "Invalid node name specified: there is no node %.80q", name).WithHint("see sinfo -N")
		}
	}
	for _, name := range request.Nodes {
		m := c.machines[name]
		c.changeNode(m, func(n *node.Node) { c.applyNodeUpdate(n, caller, request) })
		if request.Action == api.UpdateNodesRequest_DOWN {
			c.eachJobOn(m, func(j *job.Job) { c.evacuate(m, j, request.Reason) })
		} else if !m.Responding && !m.Down {
			c.startTimeout(m)
		}
	}
	c.followUp()
	return nil
}

func (c *Cluster) applyNodeUpdate(n *node.Node, caller Caller, request *api.UpdateNodesRequest) {
	switch request.Action {
	case api.UpdateNodesRequest_DRAIN:
		n.Drain, n.Down = true, n.Down && n.ReasonUser != ""
	case api.UpdateNodesRequest_DOWN:
		n.Down = true
	case api.UpdateNodesRequest_RESUME:
		n.Drain, n.Down = false, false
	case api.UpdateNodesRequest_UNDRAIN:
		n.Drain = false
	}
	setIfGiven(&n.Comment, request.Comment)
	if !n.Drain && !n.Down {
		n.Reason, n.ReasonUser, n.ReasonAt = "", "", 0
	} else if request.Reason != "" {
		n.Reason, n.ReasonUser, n.ReasonAt = request.Reason, caller.User, c.now
	}
}

// evacuate ends a job on a node that an administrator marked down. If the node
// is silent, that is their word that the run is over. The caller owns j.
func (c *Cluster) evacuate(m *machine, j *job.Job, reason string) {
	if j.State != job.State_COMPLETING {
		j.Stop = nodeFailure(j, "node %s was marked down: %s", m.Name, reason)
	}
	if !m.Responding {
		c.closeShare(j, shareOn(j, m.Name))
	}
	c.wrapUp(j)
}

// Fenced takes the word of the site's fence program that nothing runs on a node
// that was given up on.
func (c *Cluster) Fenced(name string) {
	if m := c.machines[name]; m != nil && c.lost(m) {
		c.eachJobOn(m, func(j *job.Job) { c.evacuate(m, j, "it was fenced") })
		c.followUp()
	}
}

// takeHealth drains a node that reports a fault, and lifts such a drain when it
// reports none. An administrator's is left alone.
func (c *Cluster) takeHealth(m *machine, fault string) {
	if m.ReasonUser != "" && (m.Drain || m.Down) || m.Reason == fault {
		return
	}
	c.changeNode(m, func(n *node.Node) {
		if n.Drain, n.Reason, n.ReasonAt = fault != "", fault[:min(len(fault), job.MaxTextBytes)], 0; n.Drain {
			n.ReasonAt = c.now
		}
	})
}
