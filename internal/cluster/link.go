package cluster

import (
	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/timespec"
)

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
		if j, _ := c.runOn(m, run); j != nil {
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
	share := shareOn(j, m.Name)
	switch {
	case closed(j, share):
		return
	case present:
	case forgetful:
		c.report(j, share, &job.Result{Cause: job.Result_LOST, Message: "node " + m.Name + " restarted"})
		return
	case j.State == job.State_COMPLETING:
		c.closeShare(j, share) // it never started there
		c.wrapUp(j)
		return
	default:
		if runsScript(j, share) {
			// The launch never arrived, so its time starts now.
			j.StartedAt, j.SuspendedFor = c.now, 0
			if j.SuspendedAt != 0 {
				j.SuspendedAt = c.now
			}
			c.put(j)
		}
		c.launch(j, share)
	}
	c.repeatSteps(j, m.Name)
	c.steerShare(j, share)
}

// runOn returns the job of a run and its share of a node, if that attempt is
// still open there.
func (c *Cluster) runOn(m *machine, run *job.Run) (*job.Job, int) {
	if _, there := m.jobs[run.GetJob()]; there && c.jobs[run.Job].Attempt == run.Attempt {
		j := c.jobs[run.Job]
		if share := shareOn(j, m.Name); !closed(j, share) {
			return j, share
		}
	}
	return nil, 0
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
	if report.Health != nil {
		c.takeHealth(m, report.Health.Fault)
	}
	for _, sample := range report.Samples {
		if j, _ := c.runOn(m, sample.GetRun()); j != nil {
			c.takeSample(name, sample)
		}
	}
	for _, ended := range report.Ended {
		switch j, share := c.runOn(m, ended.GetRun()); {
		case j == nil || ended.Result == nil:
		case ended.Run.Step != nil:
			c.reportStep(edit(j), *ended.Run.Step, name, ended.Result)
		default:
			c.report(edit(j), share, ended.Result)
		}
		c.followUp()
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
		if j.State != job.State_COMPLETING {
			j.Stop = nodeFailure(j, "node %s did not answer for %s", m.Name, timespec.Short(c.settings.NodeTimeout))
		}
		c.wrapUp(j)
	})
	c.note(Event{Kind: NodeLost, Node: m.Node})
}
