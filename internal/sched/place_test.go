package sched

import (
	"testing"

	"quad/internal/job"
	"quad/internal/node"
)

const (
	perNode = job.MemoryBasis_PER_NODE
	perCPU  = job.MemoryBasis_PER_CPU
	perGPU  = job.MemoryBasis_PER_GPU
)

func TestLayout(t *testing.T) {
	for _, tt := range []struct {
		name, partition string
		shape           *job.Shape
		want            string
	}{
		{"nothing asked", "", nil, "n1:1/500/1"},
		{"tasks span nodes", "", &job.Shape{Tasks: 20}, "n1:8/4000/8 n2:8/4000/8 n3:4/2000/4"},
		{"tasks fill the first node", "", &job.Shape{MinNodes: 2, Tasks: 4}, "n1:3/1500/3 n2:1/500/1"},
		{"a range takes the fewest", "", &job.Shape{MinNodes: 1, MaxNodes: 4, Tasks: 9}, "n1:8/4000/8 n2:1/500/1"},
		{"spread", "", &job.Shape{Tasks: 6, Spread: true}, "n1:2/1000/2 n2:2/1000/2 n3:1/500/1 n4:1/500/1"},
		{"tasks per node", "", &job.Shape{Tasks: 3, TasksPerNode: 2, CpusPerTask: 2}, "n1:4/2000/2 n2:2/1000/1"},
		{"overcommit", "", &job.Shape{MinNodes: 2, Tasks: 20, CpusPerTask: 2, Overcommit: true}, "n1:2/1000/10 n2:2/1000/10"},
		{"more nodes than tasks", "", &job.Shape{MinNodes: 3, Tasks: 2}, "n1:1/500/1 n2:1/500/1"},
		{"listed nodes", "", &job.Shape{RequiredNodes: "n4,n2"}, "n2:1/500/1 n4:1/500/1"},
		{"listed and others", "", &job.Shape{RequiredNodes: "n4", MinNodes: 2, ExcludedNodes: "n1"}, "n2:1/500/1 n4:1/500/1"},
		{"one of those listed", "", &job.Shape{RequiredNodes: "n[3-4]", MinNodes: 1}, "n3:1/500/1"},
		{"contiguous", "", &job.Shape{MinNodes: 2, ExcludedNodes: "n2", Contiguous: true}, "n3:1/500/1 n4:1/500/1"},
		{"same feature", "", &job.Shape{MinNodes: 2, ExcludedNodes: "n2", Constraint: "[intel|amd]"}, "n3:1/500/1 n4:1/500/1"},
		{"preferred", "", &job.Shape{Prefer: "amd"}, "n3:1/500/1"},
		{"preference dropped", "", &job.Shape{Prefer: "amd", ExcludedNodes: "n[3-4]"}, "n1:1/500/1"},
		{"all memory", "", &job.Shape{RequiredNodes: "n4", MemoryBasis: perNode}, "n4:1/32000/1"},
		{"memory picks the node", "", &job.Shape{MemoryBasis: perNode, Memory: 20000}, "n3:1/20000/1"},
		{"exclusive", "", &job.Shape{Sharing: job.Sharing_EXCLUSIVE, MemoryBasis: perNode, Memory: 1024}, "n1:8/1024/1"},
		{"exclusive per CPU", "", &job.Shape{Sharing: job.Sharing_EXCLUSIVE, MemoryBasis: perCPU, Memory: 3000}, "n1:8/16000/1"},
		{"exclusive takes GPUs", "gpu", whole(1), "g1:8/4000/1[0 1]"},
		{"GPU type", "gpu", &job.Shape{GpusPerNode: 1, GpuType: "l40"}, "g2:1/500/1[0]"},
		{"GPUs on one node", "gpu", &job.Shape{Gpus: 3}, "g2:1/500/1[0 1 2]"},
		{"GPUs span nodes", "gpu", &job.Shape{Gpus: 6}, "g1:1/500/1[0 1] g2:1/500/1[0 1 2 3]"},
		{"GPUs imply tasks", "gpu", &job.Shape{Gpus: 2, TasksPerGpu: 2}, "g1:4/2000/4[0 1]"},
		{"per GPU", "gpu", &job.Shape{Tasks: 2, GpusPerTask: 2, CpusPerGpu: 2, MemoryBasis: perGPU, Memory: 100}, "g2:8/400/2[0 1 2 3]"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			j := newCluster(t, campus()).submit(ask(tt.partition, 0, tt.shape))
			if got := layout(j.Allocation); got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func onePartition(nodes ...*node.Node) Config {
	p := &node.Partition{Name: "all", Default: true, DefaultMemoryPerCpu: 100}
	for _, n := range nodes {
		p.Nodes = append(p.Nodes, n.Name)
	}
	return Config{Nodes: nodes, Partitions: []*node.Partition{p}}
}

func TestPlacementPacks(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("", 0, &job.Shape{CpusPerTask: 6, RequiredNodes: "n3"}))
	c.want(c.submit(ask("", 0, nil)), "n3")
	c.want(c.submit(ask("", 0, &job.Shape{Tasks: 9})), "n[1,3]")
}

func TestLighterNodesGoFirst(t *testing.T) {
	cfg := onePartition(newNode("a", 2, 1000, ""), newNode("b", 8, 1000, ""))
	cfg.Nodes[0].Weight = 5
	c := newCluster(t, cfg)
	c.want(c.submit(ask("", 0, nil)), "b")
}

func TestCPUWorkDoesNotStrandGPUs(t *testing.T) {
	c := newCluster(t, onePartition(newNode("g1", 4, 1000, "", "x"), newNode("g2", 4, 1000, "", "x"), newNode("n1", 3, 1000, "")))
	for _, want := range []string{"n1", "g1"} {
		c.want(c.submit(ask("", 0, &job.Shape{CpusPerTask: 3})), want)
	}
	c.want(c.submit(ask("", 0, nil)), "g2")
}

func TestLimitedThreadsTakeWholeCores(t *testing.T) {
	cfg := onePartition(newNode("a", 16, 4000, ""))
	cfg.Nodes[0].Hardware.ThreadsPerCore = 2
	c := newCluster(t, cfg)
	for threads, want := range []string{"a:3/300/1", "a:6/300/1", "a:3/300/1"} {
		if got := layout(c.submit(ask("", 0, &job.Shape{CpusPerTask: 3, ThreadsPerCore: uint32(threads)})).Allocation); got != want {
			t.Errorf("%d threads: got %s, want %s", threads, got, want)
		}
	}
}

func TestPartitionLimitsShapeAllocations(t *testing.T) {
	cfg := onePartition(newNode("a", 8, 4000, ""))
	cfg.Partitions[0].MaxCpusPerNode, cfg.Partitions[0].MaxMemoryPerCpu = 4, 200
	c := newCluster(t, cfg)
	j := c.submit(ask("", 0, &job.Shape{MemoryBasis: perNode, Memory: 500}))
	if got := layout(j.Allocation); got != "a:3/500/1" {
		t.Errorf("got %s, want three CPUs to pay for the memory", got)
	}
	c.want(c.submit(ask("", 0, &job.Shape{CpusPerTask: 2})), "Resources")
}
