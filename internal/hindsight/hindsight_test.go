package hindsight

import (
	"strings"
	"testing"

	"quad/internal/job"
	"quad/internal/node"
)

const hour, gib = 3600, 1 << 30

func TestEndedJobs(t *testing.T) {
	partitions := []*node.Partition{{Name: "main", MaxTime: 12 * hour, PreemptMode: node.Partition_REQUEUE}}
	nodes := []*node.Node{{Name: "n1", Partitions: []string{"main"}, Hardware: &node.Hardware{Memory: 48 << 10}}}
	for _, c := range []struct {
		name          string
		change        func(*job.Job)
		finding, next string
	}{
		{"well sized", func(*job.Job) {}, "peaked at 12G of the 16G", ""},
		{"far too large", func(j *job.Job) {
			j.Allocation.TimeLimit, j.Result.Usage = 8*hour, &job.Usage{UserMicros: hour * 1e6, PeakBytes: 2 * gib}
		}, "kept 1.0 CPUs busy, on average, of the 8", "--time=01:30:00 --mem=3G --cpus-per-task=1"},
		{"tasks never started", func(j *job.Job) {
			j.Allocation.Shares[0].Tasks, j.Result.Usage.UserMicros = 8, hour*1e6
		}, "completed after 1:00:00 on n1", "--nodes=1 --ntasks=1"},
		{"each task counts toward the peak", func(j *job.Job) {
			j.Allocation.Shares[0].Tasks, j.StepCount, j.Spec.Shape.CpusPerTask = 8, 1, 1
			j.Result.Usage.PeakBytes, j.StepResults = 0, &job.Result{Usage: &job.Usage{PeakBytes: gib}}
		}, "peaked at 8G", ""},
		{"idle GPUs", func(j *job.Job) {
			j.Allocation.Shares[0].Gpus, j.Result.Usage.GpuBusyMicros = []uint32{0, 1}, hour*0.9e6
		}, "kept 0.9 of its 2 GPUs busy", "--gpus=1"},
		{"unmeasured", func(j *job.Job) { j.Result.Usage = nil }, "completed", ""},
		{"out of time", func(j *job.Job) { j.State = job.State_TIMEOUT }, "time limit of 2:00:00", "--time=04:00:00"},
		{"out of time, near the most", func(j *job.Job) { j.State, j.Allocation.TimeLimit = job.State_TIMEOUT, 8*hour }, "", "--time=12:00:00"},
		{"out of time, at the most", func(j *job.Job) { j.State, j.Allocation.TimeLimit = job.State_TIMEOUT, 12*hour }, "", "--signal=B:USR1@300"},
		{"out of memory", func(j *job.Job) { j.State = job.State_OUT_OF_MEMORY }, "ran out of memory", "--mem=32G"},
		{"out of memory, near the most", func(j *job.Job) {
			j.State, j.Allocation.Shares[0].Memory = job.State_OUT_OF_MEMORY, 32<<10
		}, "errors went to /home/ada/slurm-7.out", "--mem=48G"},
		{"failed early, which says nothing of its needs", func(j *job.Job) {
			j.State, j.EndedAt, j.Result.ExitCode = job.State_FAILED, j.StartedAt+1, 127
		}, "a command is not found", ""},
		{"crashed", func(j *job.Job) { j.State, j.Result.ExitCode = job.State_FAILED, 139 }, "signal 11 (segmentation fault)", ""},
		{"preempted", func(j *job.Job) {
			j.State, j.Stop = job.State_PREEMPTED, &job.Stop{Message: "preempted to make room for job 9"}
		}, "room for job 9", "--requeue"},
		{"never started", func(j *job.Job) {
			j.State, j.Allocation, j.Stop = job.State_CANCELLED, nil, &job.Stop{Message: "cancelled by ada"}
		}, "before it could start (cancelled by ada)", ""},
	} {
		j := &job.Job{
			Id: 7, State: job.State_COMPLETED, StartedAt: 1000, EndedAt: 1000 + hour,
			Spec:       &job.Spec{Shape: &job.Shape{CpusPerTask: 8}, Launch: &job.Launch{WorkDir: "/home/ada"}},
			Allocation: &job.Allocation{Partition: "main", TimeLimit: 2 * hour, Shares: []*job.Share{{Node: "n1", Cpus: 8, Tasks: 1, Memory: 16 << 10}}},
			Result:     &job.Result{Usage: &job.Usage{UserMicros: 7 * hour * 1e6, PeakBytes: 12 * gib}},
		}
		c.change(j)
		var next []string
		for _, s := range NextTime(j, partitions, nodes) {
			next = append(next, s.Options)
		}
		if findings := strings.Join(Findings(j, 9*hour), "\n"); !strings.Contains(findings, c.finding) || strings.Join(next, " ") != c.next {
			t.Errorf("%s: got %q and\n%s\nwant %q and %q", c.name, next, findings, c.next, c.finding)
		}
	}
}

func TestEndingJobNamesTheNodesThatItWaitsFor(t *testing.T) {
	j := &job.Job{
		State: job.State_COMPLETING, ClosedShares: []uint32{1}, Spec: &job.Spec{},
		Allocation: &job.Allocation{Shares: []*job.Share{{Node: "n1"}, {Node: "n2"}, {Node: "n3"}}},
	}
	if fate := Fate(j, 0); !strings.Contains(fate, "word from n[1,3]") {
		t.Errorf("got %q", fate)
	}
}
