package agent_test

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/stepio"
)

const shortJob = "printf x >>ran"

// BenchmarkBareForkExec is the floor for BenchmarkArray.
func BenchmarkBareForkExec(b *testing.B) {
	dir := b.TempDir()
	check(os.WriteFile(dir+"/job", []byte("#!/bin/sh\n"+shortJob+"\n"), 0o755))
	var started atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for started.Add(1) <= int64(b.N) {
				must(syscall.Wait4(must(syscall.ForkExec(dir+"/job", []string{"job"}, &syscall.ProcAttr{Dir: dir})), nil, 0, nil))
			}
		})
	}
	workers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}

// BenchmarkArray keeps a node full, as the controller does with an array.
func BenchmarkArray(b *testing.B) { benchmarkLaunches(b, 128) }

// BenchmarkLaunchToResult runs one job at a time.
func BenchmarkLaunchToResult(b *testing.B) { benchmarkLaunches(b, 1) }

func benchmarkLaunches(b *testing.B, atOnce int) {
	r := newRig(b, false)
	model := r.job(shortJob)
	model.Spec.Launch.Stdout = os.DevNull
	r.run(model)
	b.ResetTimer()
	for launched, ended := 0, 0; ended < b.N; {
		var jobs []*job.Job
		for ; launched < min(b.N, ended+atOnce); launched++ {
			jobs = append(jobs, &job.Job{Id: model.Id + 1 + job.ID(launched), Spec: model.Spec, Allocation: model.Allocation})
		}
		r.launch(jobs...)
		var acknowledged []*job.Run
		for _, e := range r.receive().Ended {
			acknowledged = append(acknowledged, e.Run)
		}
		ended += len(acknowledged)
		r.order(&api.Orders{Acknowledged: acknowledged})
	}
	b.StopTimer()
	if ran := len(r.read("ran")); ran != b.N+1 {
		b.Fatalf("%d of %d jobs ran", ran-1, b.N)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
	b.ReportMetric(float64(len(r.shepherds())), "shepherds")
}

// BenchmarkHoldAndStep is the node's part of "srun true".
func BenchmarkHoldAndStep(b *testing.B) {
	r := newRig(b, false)
	plan := r.plan("")
	plan.Commands[0].Argv = []string{"true"}
	for b.Loop() {
		j := r.hold()
		s := r.step(j, 1)
		r.srun(s, plan).succeed()
		r.awaitStep(s)
		r.release(j)
	}
}

func BenchmarkStepOutput(b *testing.B) {
	const piece = 1 << 20
	r := newRig(b, false)
	c := must(r.dial(r.step(r.hold(), 1), self, false))
	b.SetBytes(piece)
	b.ResetTimer()
	c.send(&stepio.Message{Launch: r.plan(fmt.Sprintf("head -c %d /dev/zero", b.N*piece))})
	for total := 0; total < b.N*piece; {
		total += len(must(c.Receive(stepio.Lane_DATA)).Output.GetData())
	}
}
