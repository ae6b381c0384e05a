package sched

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/workspace"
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

// bigCampus has ten users and twenty nodes for each lab. One lab in five has a
// limit on its CPUs and one user in ten on jobs, which bind, and the QOS limits
// everyone's CPUs.
func bigCampus(t fataler, labCount int) (Config, []string) {
	var labs []*workspace.Workspace
	var users []string
	for i := range labCount {
		for range 10 {
			users = append(users, fmt.Sprint("user", len(users)))
		}
		w := lab(fmt.Sprint("lab", i), users[len(users)-10:]...)
		if i%5 == 0 {
			w.Terms.Total = &workspace.Limits{Tres: tres{workspace.CPU: 800}}
		}
		w.Members[0].Terms.PerUser = &workspace.Limits{Jobs: new(uint32(10))}
		labs = append(labs, w)
	}
	r := records(labs...)
	r.Qos[0].PerUser = &workspace.Limits{Tres: tres{workspace.CPU: 1000}}
	return governed(t, uniformSite(20*labCount, 64), r), users
}

// cpuTime is what the calling thread has used, which a busy machine does not
// inflate as it does the wall clock. The caller must be locked to its thread.
func cpuTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // Linux always has this clock
	return time.Duration(used.Nano())
}

// BenchmarkScale times an exit and a submission, with the starts that follow, on
// 10,000 full nodes that run about 100,000 jobs. Ten such pairs come each second.
func BenchmarkScale(b *testing.B) {
	shared, users := bigCampus(b, 500)
	for _, site := range []struct {
		name string
		cfg  Config
	}{{"plain", uniformSite(10_000, 64)}, {"fairshare", shared}} {
		for _, waiting := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(site.name, "/waiting=", waiting), func(b *testing.B) { churnAtScale(b, site.cfg, users, waiting) })
		}
	}
}

func churnAtScale(b *testing.B, cfg Config, users []string, waiting int) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() *job.Spec { return by(users[random.IntN(len(users))], mixedSpec(random)) }
	c := newCluster(b, cfg)
	var running []*job.Job
	c.onStart = func(j *job.Job, _ *job.Allocation) { running = append(running, j) }
	for len(c.pending) < waiting {
		c.submit(draw())
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var took []time.Duration
	timed := func(event func()) {
		began := cpuTime()
		event()
		c.Standing()
		took = append(took, cpuTime()-began)
	}
	for i := 0; b.Loop(); i++ {
		at, last := random.IntN(len(running)), len(running)-1
		j := running[at]
		running[at], running = running[last], running[:last]
		if i%10 == 0 {
			c.now++
		}
		timed(func() { c.end(j) })
		timed(func() { c.submit(draw()) })
	}
	slices.Sort(took)
	b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-cpu-µs")
	b.ReportMetric(float64(len(running)), "running")
}

// BenchmarkRecalculate times the pause in which the order follows usage.
func BenchmarkRecalculate(b *testing.B) {
	cfg, users := bigCampus(b, 500)
	c, random := newCluster(b, cfg), rand.New(rand.NewPCG(1, 2))
	for len(c.pending) < 100_000 {
		c.submit(by(users[random.IntN(len(users))], mixedSpec(random)))
	}
	for b.Loop() {
		c.now += c.CalcPeriod
		c.Advance(c.now)
		c.recalculate()
	}
}

// BenchmarkStarts times filling 10,000 idle nodes from a long queue.
func BenchmarkStarts(b *testing.B) {
	cfg, users := bigCampus(b, 500)
	random, starts := rand.New(rand.NewPCG(1, 2)), 0
	for b.Loop() {
		b.StopTimer()
		c := newCluster(b, cfg)
		for range 300_000 {
			c.queue(by(users[random.IntN(len(users))], mixedSpec(random)))
		}
		b.StartTimer()
		c.settle()
		starts += len(c.started)
	}
	b.ReportMetric(float64(starts)/b.Elapsed().Seconds(), "starts/s")
}
