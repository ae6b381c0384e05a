package sched

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/feature"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/resource"
)

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

// rarely returns zero more often than any of values.
func rarely[T any](t *rapid.T, values ...T) T {
	return oneOf(t, append(make([]T, 5*len(values)), values...)...)
}

func drawSite(t *rapid.T) Config {
	var nodes []*node.Node
	for i := range rapid.IntRange(2, 6).Draw(t, "nodes") {
		n := newNode(fmt.Sprint("n", i), oneOf[uint32](t, 8, 4, 2), oneOf[uint64](t, 1000, 2000), oneOf(t, "a", "b", "a b"),
			oneOf(t, nil, []string{"x", "x"}, []string{"x", "y", "y"})...)
		n.Weight, n.Hardware.ThreadsPerCore = rarely[uint32](t, 1), rarely[uint32](t, 2)
		nodes = append(nodes, n)
	}
	cfg := onePartition(nodes...)
	all := cfg.Partitions[0]
	cfg.Partitions = append(cfg.Partitions, &node.Partition{
		Name: "some", Nodes: all.Nodes[oneOf(t, 0, 1):], Tier: oneOf[uint32](t, 0, 1), DefaultMemoryPerNode: 300,
		MaxCpusPerNode: rarely[uint32](t, 3), MaxNodes: rarely[uint32](t, 2), MaxMemoryPerCpu: rarely[uint64](t, 200),
	})
	return cfg
}

func drawSpec(t *rapid.T) *job.Spec {
	s := &job.Shape{
		MinNodes: oneOf[uint32](t, 0, 0, 1, 2, 3), Tasks: oneOf[uint32](t, 0, 0, 2, 5, 9), CpusPerTask: oneOf[uint32](t, 0, 2, 4),
		TasksPerNode: rarely[uint32](t, 2), MinCpusPerNode: rarely[uint32](t, 3), ThreadsPerCore: rarely[uint32](t, 1),
		Sharing:    rarely(t, job.Sharing_EXCLUSIVE, job.Sharing_SAME_USER),
		Constraint: rarely(t, "a", "[a|b]"), Prefer: rarely(t, "b"), RequiredNodes: rarely(t, "n1"), ExcludedNodes: rarely(t, "n0"),
		Overcommit: rarely(t, true), Spread: rarely(t, true), Contiguous: rarely(t, true), TimeMin: rarely[int64](t, minute),
	}
	s.MaxNodes = s.MinNodes + rarely[uint32](t, 2)
	if s.MemoryBasis = rarely(t, perNode, perCPU); s.MemoryBasis != 0 {
		s.Memory = oneOf[uint64](t, 300, 900, 0)
	}
	if rarely(t, true) {
		s.Gpus, s.GpusPerNode, s.GpusPerTask = oneOf[uint32](t, 0, 1, 4), oneOf[uint32](t, 0, 1), rarely[uint32](t, 1)
		s.GpuType, s.CpusPerGpu, s.TasksPerGpu = rarely(t, "y"), rarely[uint32](t, 2), rarely[uint32](t, 2)
	}
	spec := ask(oneOf(t, "all", "some"), oneOf[int64](t, 5, 10, 30, 90, 0), s)
	spec.Uid, spec.Nice = oneOf[uint32](t, 1, 2), rarely[int32](t, 5)
	return spec
}

func (c *cluster) node(name string) *node.Node { return c.cfg.Nodes[c.machineNamed[name].order] }

// checkShape fails unless an allocation gives what a spec asks for.
func (c *cluster) checkShape(spec *job.Spec, a *job.Allocation) {
	s, totals, names := spec.Shape, a.Totals(), a.Nodes()
	must := func(ok bool, what string) {
		if !ok {
			c.t.Fatalf("wrong %s in %s for %+v", what, layout(a), s)
		}
	}
	must(a.TimeLimit <= spec.TimeLimit && a.TimeLimit >= cmp.Or(s.TimeMin, spec.TimeLimit), "time")
	must(totals.Nodes >= min(s.MinNodes, a.Tasks()) && totals.Nodes <= cmp.Or(s.MaxNodes, 99), "node count")
	must(s.Tasks == 0 || a.Tasks() == s.Tasks, "task count")
	must(totals.Gpus >= s.Gpus, "GPU count")
	must(slices.IsSortedFunc(names, hostlist.Compare) && !slices.Contains(names, s.ExcludedNodes), "nodes")
	must(s.RequiredNodes == "" || slices.Contains(names, s.RequiredNodes), "required nodes")
	constraint, _ := feature.Parse(s.Constraint)
	matches := make([]uint32, constraint.Choices())
	for i, share := range a.Shares {
		n, gpus := c.node(share.Node), uint32(len(share.Gpus))
		must(c.machineNamed[n.Name].up && slices.Contains(c.partitionNamed[a.Partition].Nodes, n.Name), "node")
		must(!s.Contiguous || c.machineNamed[n.Name].order == c.machineNamed[names[0]].order+i, "neighbours")
		must(share.Tasks > 0 && share.Tasks <= cmp.Or(s.TasksPerNode, 99), "tasks")
		cpus := max(s.CpusPerTask, 1)
		if !s.Overcommit {
			cpus *= share.Tasks
		}
		cpus = max(cpus, s.MinCpusPerNode)
		must(share.Cpus >= cpus*max(s.ThreadsPerCore*n.Hardware.ThreadsPerCore, 1), "CPUs")
		must(gpus >= max(s.GpusPerNode, s.GpusPerTask*share.Tasks) && (s.TasksPerGpu == 0 || gpus*s.TasksPerGpu >= share.Tasks), "GPUs")
		must(share.Memory >= s.Memory && (s.MemoryBasis != perCPU || share.Memory >= s.Memory*uint64(cpus)), "memory")
		if s.Sharing == job.Sharing_EXCLUSIVE {
			must(share.Cpus == n.Hardware.Cpus && int(gpus) == len(n.Hardware.Gpus), "exclusive share")
		} else if s.Memory > 0 { // or else it may have been given the whole node
			must(share.Cpus >= gpus*s.CpusPerGpu, "CPUs for GPUs")
			must(!slices.ContainsFunc(share.Gpus, func(g uint32) bool { return s.GpuType != "" && n.Hardware.Gpus[g].Type != s.GpuType }), "GPU type")
		}
		for choice := range matches {
			if constraint.Match(n.Features, choice) {
				matches[choice]++
			}
		}
	}
	must(slices.Contains(matches, totals.Nodes), "features")
}

// checkUse fails if any node is oversubscribed, or shared against a job's wish.
func (c *cluster) checkUse() {
	for _, n := range c.cfg.Nodes {
		sum, users, private := &node.Use{}, map[uint32]bool{}, false
		for _, j := range c.started {
			for _, s := range j.Allocation.Shares {
				if s.Node == n.Name {
					sum = &node.Use{Jobs: sum.Jobs + 1, Cpus: sum.Cpus + s.Cpus, Memory: sum.Memory + s.Memory, Gpus: append(sum.Gpus, s.Gpus...)}
					users[j.Spec.Uid], private = true, private || j.Spec.Shape.Sharing == job.Sharing_SAME_USER
				}
			}
		}
		slices.Sort(sum.Gpus)
		if use := c.Use(n.Name); fmt.Sprint(*use) != fmt.Sprint(*sum) || use.Cpus > n.Hardware.Cpus || use.Memory > n.Hardware.Memory ||
			private && len(users) > 1 {
			c.t.Fatalf("%s reports %v, and its jobs hold %v for %d users", n.Name, *use, *sum, len(users))
		}
	}
}

// checkNothingMissed fails if forgetting every rejection lets a job start.
func (c *cluster) checkNothingMissed() {
	for _, o := range c.pools {
		for _, q := range o.queues {
			q.forget()
		}
		o.stirs++
	}
	for g := range c.pressed {
		c.ease(g)
	}
	if id, a, ok := c.Next(c.now); ok {
		c.t.Fatalf("job %d could have started on %s", id, layout(a))
	}
}

// churn returns the events that a cluster meets.
func (c *cluster) churn(draw func(*rapid.T) *job.Spec) map[string]func(*rapid.T) {
	submit := func(t *rapid.T) {
		for range 3 {
			spec := draw(t)
			if _, err := c.Admit(spec); err == nil {
				c.submit(spec)
			}
		}
	}
	endOne := func(jobs map[job.ID]*job.Job) func(*rapid.T) {
		return func(t *rapid.T) {
			if len(jobs) > 0 {
				c.end(oneOf(t, byID(jobs)...))
			}
		}
	}
	return map[string]func(*rapid.T){
		"submit": submit, "exit": endOne(c.started), "cancel": endOne(c.pending),
		"wait": func(t *rapid.T) {
			for until := c.now + oneOf[int64](t, 1, 5, 20)*minute; c.now < until; {
				c.now += minute
				for _, j := range byID(c.started) {
					if due := j.DueAt(c.now); due != 0 && due <= c.now {
						delete(c.started, j.Id)
						c.Release(j.Id)
					}
				}
				c.settle()
			}
		},
	}
}

func TestSchedulingIsSoundAndComplete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, drawSite(t))
		c.onStart = func(j *job.Job, a *job.Allocation) { c.checkShape(j.Spec, a) }
		events := c.churn(drawSpec)
		events["node"] = func(t *rapid.T) {
			c.SetAvailable(oneOf(t, c.cfg.Nodes...).Name, !rarely(t, true))
			c.settle()
		}
		events[""] = func(*rapid.T) {
			c.checkUse()
			c.checkNothingMissed()
		}
		t.Repeat(events)

		for _, n := range c.cfg.Nodes {
			c.SetAvailable(n.Name, true)
		}
		for c.settle(); len(c.started) > 0; {
			c.end(byID(c.started)[0])
		}
		if len(c.pending) > 0 {
			t.Fatalf("%d jobs never started", len(c.pending))
		}
	})
}

// soonest is when a job could start if it were the only one waiting.
func (c *cluster) soonest(j *job.Job, running []*job.Job) int64 {
	return cmp.Or(Forecast(c.cfg, running, []*job.Job{j}, c.now)[j.Id].At, forever)
}

func TestBackfillNeverDelaysFirstJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, drawSite(t))
		order := func(j *job.Job) rank {
			at := c.queued[j.Id].spots[0]
			return at.lane.rankOf(at.ticket)
		}
		c.onStart = func(j *job.Job, a *job.Allocation) {
			first := j
			for _, other := range c.pending {
				if order(other).before(order(first)) {
					first = other
				}
			}
			running := byID(c.started)
			with := append(byID(c.started), &job.Job{Id: j.Id, Spec: j.Spec, Allocation: a, StartedAt: c.now})
			if before, after := c.soonest(first, running), c.soonest(first, with); first != j && after > before {
				t.Fatalf("job %d on %s delays job %d by %d s: %+v", j.Id, layout(a), first.Id, after-before, *first.Spec.Shape)
			}
		}
		t.Repeat(c.churn(drawSpec))
	})
}

func TestAdmitAcceptsWhatAnEmptyClusterStarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawSite(t)
		for range 20 {
			c, spec := newCluster(t, cfg), drawSpec(t)
			_, err := c.Admit(spec)
			if err != nil {
				if r := refusal.From(err); r.Code == refusal.Code_Invalid {
					continue
				} else if r.Hint == "" || r.Hint[0] == ',' {
					t.Fatalf("no way forward in %q", r)
				}
				filled := c.withDefaults(spec, []*partition{c.partitionNamed[spec.Partitions[0]]})
				spec.Shape, spec.TimeLimit = filled.Shape, filled.TimeLimit
			}
			c.Enqueue(&job.Job{Id: 1, Spec: spec})
			if _, _, started := c.Next(c.now); started != (err == nil) {
				t.Fatalf("started: %v, but Admit says: %v", started, err)
			}
		}
	})
}

// For plain shapes, what fits can be worked out without placing anything.
func TestAdmitMatchesArithmetic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawSite(t)
		nodes, tasks := rapid.IntRange(1, 5).Draw(t, "nodes"), rapid.Uint64Range(5, 20).Draw(t, "tasks")
		cpus, memory := oneOf[uint64](t, 1, 2, 3), oneOf[uint64](t, 100, 300)
		var holds []uint64
		for _, n := range cfg.Nodes {
			holds = append(holds, min(uint64(n.Hardware.Cpus), n.Hardware.Memory/memory)/cpus)
		}
		slices.Sort(holds)
		var room uint64
		for _, n := range holds[max(len(holds)-nodes, 0):] {
			room += n
		}
		want := nodes <= len(holds) && holds[len(holds)-nodes] > 0 && room >= tasks
		shape := &job.Shape{MinNodes: uint32(nodes), Tasks: uint32(tasks), CpusPerTask: uint32(cpus), MemoryBasis: perCPU, Memory: memory}
		if _, err := New(cfg).Admit(ask("", 0, shape)); (err == nil) != want {
			t.Fatalf("nodes hold %v tasks, and Admit says: %v", holds, err)
		}
	})
}

func TestAdmitSurvivesAbsurdFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, spec := newCluster(t, drawSite(t)), drawSpec(t)
		for _, count := range counts {
			*count.in(spec.Shape) = cmp.Or(rarely[uint32](t, maxCount), *count.in(spec.Shape))
		}
		spec.Shape.MemoryBasis, spec.Shape.Memory = oneOf(t, perNode, perCPU, perGPU), oneOf[uint64](t, 1, resource.MaxMemory)
		if _, err := c.Admit(spec); err == nil {
			c.submit(spec)
			c.checkUse()
		}
	})
}
