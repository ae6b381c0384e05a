package simtest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
)

// Run names one attempt of a job.
type Run struct {
	Job     job.ID
	Attempt uint32
}

func runOf(r *job.Run) Run { return Run{r.Job, r.Attempt} }

func (r Run) message() *job.Run { return &job.Run{Job: r.Job, Attempt: r.Attempt} }

// machine stands in for a node's agent and shepherds.
type machine struct {
	name      string
	connected bool
	boots     int
	runs      map[Run]*running
	ended     []*api.Ended
}

type running struct {
	startedAt, limit int64
	// suspendedAt is zero while it runs.
	suspendedAt int64
}

func (m *machine) sortedRuns() []Run {
	return slices.SortedFunc(maps.Keys(m.runs), func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Attempt, b.Attempt))
	})
}

func (m *machine) hello() *api.Report {
	hello := &api.Hello{Node: m.name, Agent: &node.Agent{Incarnation: fmt.Sprint("boot ", m.boots)}}
	for _, run := range m.sortedRuns() {
		hello.Running = append(hello.Running, run.message())
	}
	return &api.Report{Hello: hello, Ended: slices.Clone(m.ended)}
}

func (m *machine) end(run Run, result *job.Result) {
	delete(m.runs, run)
	m.ended = append(m.ended, &api.Ended{Run: run.message(), Result: result})
}

func (m *machine) obey(c *Cluster, orders *api.Orders) {
	for _, j := range orders.GetLaunches() {
		c.Launches[runOf(j.Run())]++
	}
	for _, j := range slices.Concat(orders.GetLaunches(), orders.GetHolds()) {
		m.runs[runOf(j.Run())] = &running{startedAt: c.Now, limit: j.TimeLimit()}
	}
	for _, control := range orders.GetControls() {
		r := m.runs[runOf(control.Run)]
		switch {
		case r == nil:
		case control.Run.Step != nil:
			m.ended = append(m.ended, &api.Ended{Run: control.Run, Result: &job.Result{Cause: job.Result_STOPPED, Signal: 15}})
		case control.Stop != nil && c.Lingering && control.Stop.State != job.State_COMPLETED:
		case control.Stop != nil:
			m.end(runOf(control.Run), &job.Result{Cause: job.Result_STOPPED, Signal: 15})
		case control.Suspended:
			r.limit, r.suspendedAt = control.TimeLimit, cmp.Or(r.suspendedAt, c.Now)
		default:
			r.startedAt += c.Now - cmp.Or(r.suspendedAt, c.Now)
			r.limit, r.suspendedAt = control.TimeLimit, 0
		}
	}
	for _, run := range orders.GetAcknowledged() {
		m.ended = slices.DeleteFunc(m.ended, func(e *api.Ended) bool { return e.Run.EqualVT(run) })
	}
}

func (r *running) due() int64 {
	if r.suspendedAt != 0 {
		return math.MaxInt64
	}
	return r.startedAt + r.limit
}

func (m *machine) nextLimit() int64 {
	next := int64(math.MaxInt64)
	for _, r := range m.runs {
		next = min(next, r.due())
	}
	return next
}

func (m *machine) enforceLimits(now int64) {
	for _, run := range m.sortedRuns() {
		if m.runs[run].due() <= now {
			m.end(run, &job.Result{Cause: job.Result_TIME_LIMIT, Signal: 15, EndedAt: now})
		}
	}
}

// Exit ends the scripts of a job, or of those tasks of an array, with a status.
// It returns how many were running.
func (c *Cluster) Exit(status uint32, id job.ID, tasks ...string) (ended int) {
	for _, j := range c.Jobs(id, tasks...) {
		if m := c.nodes[j.Allocation.Head()]; m != nil && m.runs[runOf(j.Run())] != nil {
			m.end(runOf(j.Run()), &job.Result{ExitCode: status, EndedAt: c.Now})
			ended++
		}
	}
	c.Settle()
	return ended
}

// Running returns the runs whose scripts are alive, on any node.
func (c *Cluster) Running() []Run {
	var runs []Run
	for _, n := range c.Settings.Nodes {
		runs = append(runs, c.nodes[n.Name].sortedRuns()...)
	}
	return runs
}

// Cut breaks a node's connection. Its jobs carry on.
func (c *Cluster) Cut(name string) {
	if m := c.nodes[name]; m.connected {
		m.connected = false
		c.Core.Disconnect(name)
		c.Settle()
	}
}

// CutUnnoticed breaks a node's connection during what happens, so that the
// orders which that causes are lost.
func (c *Cluster) CutUnnoticed(name string, happens func()) {
	m := c.nodes[name]
	was := m.connected
	m.connected = false
	happens()
	m.connected = was
	c.Cut(name)
}

// Join connects a node again.
func (c *Cluster) Join(name string) {
	m := c.nodes[name]
	m.connected = true
	c.must(c.Core.Greet(m.hello()))
	c.Settle()
}

// Reboot restarts a node, which loses all that it ran.
func (c *Cluster) Reboot(name string) {
	c.Cut(name)
	m := c.nodes[name]
	m.boots, m.runs, m.ended = m.boots+1, map[Run]*running{}, nil
	c.Join(name)
}
