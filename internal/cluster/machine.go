package cluster

import (
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/timespec"
)

// notResponding is the reason of a node that Quad itself marked down.
const notResponding = "Not responding"

// machine is a node and what the cluster knows of it for the moment.
type machine struct {
	// Node is replaced, never changed: views share it.
	*node.Node
	declared *node.Hardware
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
	n.Hardware = hardwareOf(m.declared, n.Agent.GetDetected())
	m.Node = &n
	if !stored(&n).EqualVT(stored(old)) {
		c.outbox.Nodes = append(c.outbox.Nodes, stored(&n))
	}
	c.stale = c.stale || !n.Hardware.EqualVT(old.Hardware)
	if !c.stale && n.Available() != old.Available() {
		c.sched.SetAvailable(n.Name, n.Available())
	}
	c.layout.Nodes = nil
}

// stored is the part of a node that the settings do not give, and that outlasts a restart.
func stored(n *node.Node) *node.Node {
	return &node.Node{
		Name: n.Name, Drain: n.Drain, Down: n.Down, Reason: n.Reason, ReasonUser: n.ReasonUser, ReasonAt: n.ReasonAt,
		Comment: n.Comment, Agent: n.Agent,
	}
}

// Greet takes an agent's first report, and brings the node and the cluster back
// into agreement, whatever either has missed.
func (c *Cluster) Greet(report *api.Report) error {
	hello := report.Hello
	m := c.machines[hello.GetNode()]
	if m == nil {
		return refusal.New(refusal.Code_UnknownNode, "the settings have no node %.80q", hello.GetNode()).
			WithHint("add it, and run scontrol reconfigure")
	}
	forgetful := m.Agent.GetIncarnation() != hello.Agent.GetIncarnation()
	c.alarms.Delete(m.timeout)
	c.changeNode(m, func(n *node.Node) {
		n.Agent, n.Responding = hello.Agent, true
		if n.Down && n.Reason == notResponding && n.ReasonUser == "" {
			n.Down, n.Reason, n.ReasonAt = false, "", 0
		}
	})
	// Orders made before the hello were for the old connection, and are worked out again.
	delete(c.outbox.Orders, m.Name)
	c.sendSite(m)
	c.Hear(m.Name, report)

	present := map[job.ID]bool{}
	for _, run := range hello.Running {
		if j := c.runOn(m, run); j != nil {
			present[j.Id] = true
			continue
		}
		orders := c.outbox.orders(m.Name)
		orders.Controls = append(orders.Controls, &api.Control{
			Run: run, Stop: &job.Stop{State: job.State_NODE_FAIL, Message: "the job was ended while its node was out of touch"},
		})
	}
	c.eachJobOn(m, func(j *job.Job) { c.reconcile(m, j, present[j.Id], forgetful) })
	c.followUp()
	return nil
}

// reconcile sets one of a returning node's jobs right. The caller owns j.
func (c *Cluster) reconcile(m *machine, j *job.Job, present, forgetful bool) {
	switch isHead := j.Allocation.Head() == m.Name; {
	case !isHead:
		if forgetful && j.Stop == nil {
			c.stop(j, nodeFailure(j, "node %s restarted", m.Name))
		}
	case present:
		c.steer(j)
	case forgetful:
		c.report(j, &job.Result{Cause: job.Result_LOST, Message: "node " + m.Name + " restarted"})
	case j.Stop != nil:
		c.finish(j) // it never started
	default:
		// The launch never arrived, so its time starts now.
		j.StartedAt, j.SuspendedFor = c.now, 0
		if j.SuspendedAt != 0 {
			j.SuspendedAt = c.now
		}
		c.put(j)
		c.launch(j)
		c.steer(j)
	}
}

// runOn returns the job of a run, if that attempt is the one now on that node.
func (c *Cluster) runOn(m *machine, run *job.Run) *job.Job {
	if j := c.jobs[run.GetJob()]; active(j) && j.Attempt == run.Attempt && j.Allocation.Head() == m.Name {
		return j
	}
	return nil
}

// Hear takes a report from a node that has been greeted. A result that is
// repeated, or comes too late, is acknowledged and changes nothing.
func (c *Cluster) Hear(name string, report *api.Report) {
	m := c.machines[name]
	if m == nil {
		return
	}
	if report.Load != nil {
		m.load = report.Load
	}
	for _, ended := range report.Ended {
		if j := c.runOn(m, ended.GetRun()); j != nil && ended.Result != nil {
			c.report(j, ended.Result)
			c.followUp()
		}
		orders := c.outbox.orders(name)
		orders.Acknowledged = append(orders.Acknowledged, ended.GetRun())
	}
}

// Disconnect notes that a node's agent has gone. Its jobs carry on.
func (c *Cluster) Disconnect(name string) {
	if m := c.machines[name]; m != nil {
		c.changeNode(m, func(n *node.Node) { n.Responding = false })
		c.startTimeout(m)
	}
}

func (c *Cluster) startTimeout(m *machine) {
	c.alarms.Delete(m.timeout)
	m.timeout = alarm{at: c.now + c.settings.NodeTimeout, node: m.Name}
	c.alarms.Set(m.timeout)
}

// giveUpOn marks down a node that has been silent for too long. A job that is
// to run again waits until its old run is known to be over.
func (c *Cluster) giveUpOn(m *machine) {
	c.changeNode(m, func(n *node.Node) {
		if !n.Down && !n.Drain {
			n.Down, n.Reason, n.ReasonUser, n.ReasonAt = true, notResponding, "", c.now
		}
	})
	c.eachJobOn(m, func(j *job.Job) {
		if j.Stop == nil {
			j.Stop = nodeFailure(j, "node %s did not answer for %s", m.Name, timespec.Short(c.settings.NodeTimeout))
		}
		c.stop(j, j.Stop)
	})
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
	if j.Stop == nil {
		j.Stop = nodeFailure(j, "node %s was marked down: %s", m.Name, reason)
	}
	if j.Allocation.Head() == m.Name && !m.Responding {
		c.finish(j)
	} else {
		c.stop(j, j.Stop)
	}
}
