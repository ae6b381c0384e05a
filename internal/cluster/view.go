package cluster

import (
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/site"
)

// View is the cluster at one moment. It never changes, so any number of
// goroutines may read it while the cluster moves on.
type View struct {
	Queue
	Settings *site.Settings
	Layout   sched.Config
	Counters Counters
	// Waiting and Active count each task of an array.
	Waiting, Active uint64

	standing *sched.Standing
}

// View returns the present state. Its cost does not grow with the queue.
func (c *Cluster) View() *View {
	standing := c.scheduler().Standing()
	return &View{
		Queue: c.queue.snapshot(), Settings: c.settings, Layout: c.currentLayout(), Counters: c.counters,
		Waiting: c.waiting, Active: c.active, standing: standing,
	}
}

// Nodes returns every node with its present use and load.
func (c *Cluster) Nodes() []*node.Node {
	scheduler := c.scheduler()
	nodes := make([]*node.Node, len(c.settings.Nodes))
	for i, shared := range c.currentLayout().Nodes {
		n := *shared
		n.Use, n.Load = scheduler.Use(n.Name), c.machines[n.Name].load
		nodes[i] = &n
	}
	return nodes
}

// Explain fills in the priority, and the scheduler's reason for waiting, on the
// caller's own copy of a job in the view.
func (v *View) Explain(j *job.Job) {
	if j.Hold == job.Hold_NOT_HELD {
		j.Priority = v.standing.Priority(j)
	}
	if eligible(j) {
		j.Reason, j.UnavailableNodes = v.standing.Explain(j)
	}
}

// Forecast estimates when waiting jobs will start, with any others added behind
// them. It is a simulation, and promises nothing.
func (v *View) Forecast(now int64, others ...*job.Job) map[job.ID]sched.Estimate {
	var running, waiting []*job.Job
	for j := range v.All() {
		if active(j) {
			running = append(running, j)
		} else if eligible(j) || j.Reason == job.Reason_BeginTime {
			waiting = append(waiting, j)
		}
	}
	return sched.Forecast(v.Layout, running, append(waiting, others...), now)
}
