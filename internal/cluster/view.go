package cluster

import (
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/why"
	"quad/internal/workspace"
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
	// RecordsVersion is that of Layout.Tree.
	RecordsVersion uint64

	now         int64
	standing    *sched.Standing
	maintenance map[string][]*workspace.Reservation
}

// View returns the present state. Its cost does not grow with the queue, the
// nodes or the users.
func (c *Cluster) View() *View {
	standing := c.scheduler().Standing()
	c.nodesShared = true
	return &View{
		Queue: c.queue.snapshot(), Settings: c.settings, Layout: c.layout, Counters: c.counters,
		Waiting: c.waiting, Active: c.active, RecordsVersion: c.records.Version,
		now: c.now, standing: standing, maintenance: c.maintenance,
	}
}

// Nodes returns every node with its present use, load and reservation.
func (c *Cluster) Nodes() []*node.Node {
	scheduler := c.scheduler()
	nodes := make([]*node.Node, len(c.settings.Nodes))
	for i, shared := range c.layout.Nodes {
		n := *shared
		n.Use, n.Load = scheduler.Use(n.Name), c.machines[n.Name].load
		nodes[i] = &n
	}
	c.markReserved(nodes)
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
	if j.Reason == job.Reason_ReqNodeNotAvail {
		j.Maintenance = v.maintenanceAhead(j)
	}
}

// Factors returns a job's priority in each of its partitions, or nil unless only
// the scheduler keeps it waiting.
func (v *View) Factors(j *job.Job) []*why.Factors {
	if !eligible(j) {
		return nil
	}
	return v.standing.Factors(j)
}

// Weights returns the weights of the factors.
func (v *View) Weights() sched.Weights { return v.standing.Weights() }

// Forecast estimates when waiting jobs will start, with any others added behind
// them. It is a simulation, and promises nothing.
func (v *View) Forecast(now int64, others ...*job.Job) map[job.ID]sched.Estimate {
	running, waiting := v.contenders()
	return sched.Forecast(v.standing.Resume(v.Layout), running, append(waiting, others...), now)
}

// contenders returns the jobs that hold nodes, and those that will ask for some at a known time.
func (v *View) contenders() (running, waiting []*job.Job) {
	for j := range v.All() {
		if active(j) {
			running = append(running, j)
		} else if eligible(j) || j.Reason == job.Reason_BeginTime {
			waiting = append(waiting, j)
		}
	}
	return running, waiting
}
