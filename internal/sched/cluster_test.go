package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/node"
)

const minute = 60

func newNode(name string, cpus uint32, memory uint64, features string, gpus ...string) *node.Node {
	n := &node.Node{Name: name, Responding: true, Features: strings.Fields(features), Hardware: &node.Hardware{Cpus: cpus, Memory: memory}}
	for _, model := range gpus {
		n.Hardware.Gpus = append(n.Hardware.Gpus, &node.GPU{Type: model})
	}
	return n
}

// campus is a small site with overlapping partitions.
func campus() Config {
	general := []string{"n1", "n2", "n3", "n4"}
	return Config{
		Nodes: []*node.Node{
			newNode("n1", 8, 16000, "intel ib"), newNode("n2", 8, 16000, "intel ib"),
			newNode("n3", 8, 32000, "amd ib"), newNode("n4", 8, 32000, "amd ib"),
			newNode("g1", 8, 32000, "amd", "a100", "a100"), newNode("g2", 8, 32000, "amd", "l40", "l40", "l40", "l40"),
		},
		Partitions: []*node.Partition{
			{Name: "general", Nodes: general, Default: true, Tier: 2, MaxTime: 720 * minute, DefaultTime: 60 * minute, DefaultMemoryPerCpu: 500},
			{Name: "debug", Nodes: []string{"n1"}, Tier: 2, MaxTime: 30 * minute, DefaultMemoryPerCpu: 500},
			{Name: "gpu", Nodes: []string{"g1", "g2"}, Tier: 2, DefaultMemoryPerCpu: 500},
			{Name: "low", Nodes: general, Tier: 1, MaxTime: 720 * minute, DefaultMemoryPerCpu: 500},
		},
	}
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster drives a Scheduler as a controller would.
type cluster struct {
	*Scheduler
	t                fataler
	cfg              Config
	now              int64
	lastID           job.ID
	pending, started map[job.ID]*job.Job
	// stopping holds when each victim will be gone.
	stopping map[job.ID]int64
	// onStart sees each decision before it takes effect.
	onStart func(*job.Job, *job.Allocation)
}

func newCluster(t fataler, cfg Config) *cluster {
	c := &cluster{
		Scheduler: New(cfg), t: t, cfg: cfg, now: 1_000_000,
		pending: map[job.ID]*job.Job{}, started: map[job.ID]*job.Job{}, stopping: map[job.ID]int64{},
	}
	c.Advance(c.now)
	return c
}

// ask returns a spec for some minutes in a list of partitions.
func ask(partitions string, minutes int64, shape *job.Shape) *job.Spec {
	return &job.Spec{Partitions: strings.Fields(partitions), TimeLimit: minutes * minute, Shape: shape}
}

func whole(nodes uint32) *job.Shape {
	return &job.Shape{MinNodes: nodes, Sharing: job.Sharing_EXCLUSIVE}
}

func (c *cluster) queue(spec *job.Spec) *job.Job {
	c.t.Helper()
	if _, err := c.Admit(spec); err != nil {
		c.t.Fatalf("refused: %v", err)
	}
	c.lastID++
	j := &job.Job{Id: c.lastID, Spec: spec, EligibleAt: c.now}
	c.Track(nil, j)
	c.pending[j.Id] = j
	c.Enqueue(j)
	return j
}

func (c *cluster) submit(spec *job.Spec) *job.Job {
	c.t.Helper()
	j := c.queue(spec)
	c.settle()
	return j
}

func (c *cluster) settle() {
	for id, a, ok := c.Next(c.now); ok; id, a, ok = c.Next(c.now) {
		j := c.pending[id]
		if c.onStart != nil {
			c.onStart(j, a)
		}
		j.Allocation, j.StartedAt, c.started[id] = a, c.now, j
		delete(c.pending, id)
		c.Occupy(j, c.now)
		c.Dequeue(id)
	}
	for _, p := range c.Preemptions() {
		c.stopping[p.Victim] = c.now + c.partitionNamed[c.started[p.Victim].Allocation.Partition].GraceTime
	}
}

func (c *cluster) end(j *job.Job) {
	delete(c.started, j.Id)
	delete(c.pending, j.Id)
	delete(c.stopping, j.Id)
	c.Track(j, nil)
	c.Release(j.Id)
	c.Dequeue(j.Id)
	c.settle()
}

// layout writes an allocation as "node:cpus/memory/tasks[gpus]".
func layout(a *job.Allocation) string {
	var shares []string
	for _, s := range a.GetShares() {
		shares = append(shares, strings.TrimSuffix(fmt.Sprintf("%s:%d/%d/%d%v", s.Node, s.Cpus, s.Memory, s.Tasks, s.Gpus), "[]"))
	}
	return strings.Join(shares, " ")
}

// want checks the nodes that a job runs on, or else why it waits.
func (c *cluster) want(j *job.Job, want string) {
	c.t.Helper()
	reason, nodes := c.Standing().Explain(j)
	if got := cmp.Or(j.Allocation.NodeList(), strings.TrimSpace(reason.String()+" "+nodes)); got != want {
		c.t.Fatalf("job %d: got %q, want %q", j.Id, got, want)
	}
}

func byID(jobs map[job.ID]*job.Job) []*job.Job {
	return slices.SortedFunc(maps.Values(jobs), job.Compare)
}
