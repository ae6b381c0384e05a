package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"quad/internal/job"
	"quad/internal/node"
)

func uniformSite(nodes int, cpus uint32) Config {
	list := make([]*node.Node, nodes)
	for i := range list {
		list[i] = newNode(fmt.Sprint("n", i), cpus, uint64(cpus)*4000, "")
	}
	return onePartition(list...)
}

// BenchmarkArray times one task's exit and the next one's start.
func BenchmarkArray(b *testing.B) {
	c := newCluster(b, uniformSite(4, 128))
	array := c.queue(ask("", 60, nil))
	oldest, next := array.Id+1, array.Id+1
	for b.Loop() {
		for _, a, ok := c.Next(c.now); ok; _, a, ok = c.Next(c.now) {
			c.Occupy(&job.Job{Id: next, Spec: array.Spec, Allocation: a, StartedAt: c.now}, c.now)
			c.Enqueue(array)
			next++
		}
		c.Standing()
		c.Release(oldest)
		oldest++
	}
}

func BenchmarkAdmit(b *testing.B) {
	s := New(campus())
	for b.Loop() {
		if _, err := s.Admit(ask("", 0, &job.Shape{CpusPerTask: 2})); err != nil {
			b.Fatal(err)
		}
	}
}

// mixedSpec draws from about 600 shapes and 48 limits. One job in 50 is wide.
func mixedSpec(random *rand.Rand) *job.Spec {
	shape := &job.Shape{CpusPerTask: 1 + random.Uint32N(10), MemoryBasis: perCPU, Memory: 500 * (1 + random.Uint64N(10))}
	if random.IntN(50) == 0 {
		shape.MinNodes = 2 << random.IntN(5)
	}
	return ask("", 30*(1+random.Int64N(48)), shape)
}

// BenchmarkScale times an exit and a submission, with the starts that follow, on
// 10,000 full nodes that run about 100,000 jobs.
func BenchmarkScale(b *testing.B) {
	for _, waiting := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			c := newCluster(b, uniformSite(10_000, 64))
			var running []*job.Job
			c.onStart = func(j *job.Job, _ *job.Allocation) { running = append(running, j) }
			for len(c.pending) < waiting {
				c.submit(mixedSpec(random))
			}
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				at, last := random.IntN(len(running)), len(running)-1
				j := running[at]
				running[at], running = running[last], running[:last]
				c.end(j)
				c.submit(mixedSpec(random))
				c.Standing()
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
			b.ReportMetric(float64(len(running)), "running")
		})
	}
}
