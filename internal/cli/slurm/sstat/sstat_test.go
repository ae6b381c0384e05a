package sstat

import (
	"encoding/json"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/clitest"
	"quad/internal/cli/slurm/sacct"
	"quad/internal/cli/slurm/scontrol"
	"quad/internal/cli/slurm/seff"
	"quad/internal/cli/slurm/squeue"
	"quad/internal/job"
)

// stepped is a running job on two nodes, whose first step failed and whose other two run.
func stepped() *job.Job {
	n1 := &job.StepShare{Node: "n1", Cpus: []uint32{0}}
	n2 := &job.StepShare{Node: "n2", Cpus: []uint32{0}, Memory: 256}
	step := func(number uint32, name string, shares ...*job.StepShare) *job.Step {
		return &job.Step{
			Run: &job.Run{Job: 7, Step: &number}, Name: name, State: job.State_RUNNING, StartedAt: 1000,
			Shape: &job.StepShape{Tasks: uint32(len(shares))}, Shares: shares,
		}
	}
	over, wide, narrow := step(0, "over", n1, n2), step(1, "wide", n1, n2), step(2, "narrow", n2)
	over.State, over.EndedAt = job.State_FAILED, 1050
	over.Result = &job.Result{ExitCode: 3, Usage: &job.Usage{UserMicros: 90e6, PeakBytes: 256 << 20, GpuBusyMicros: 40e6, GpuPeakBytes: 1 << 30}}
	wide.Sample = &job.Usage{UserMicros: 8e6, PeakBytes: 100 << 20}
	return &job.Job{
		Id: 7, State: job.State_RUNNING, StartedAt: 1000, Steps: []*job.Step{over, wide, narrow}, StepResults: over.Result,
		Sample: &job.Usage{PeakBytes: 1 << 20},
		Spec:   &job.Spec{Name: "fit", User: "ada", Shape: &job.Shape{}, Launch: &job.Launch{}, Details: &job.Details{}},
		Allocation: &job.Allocation{Partition: "general", Shares: []*job.Share{
			{Node: "n1", Cpus: 2, Memory: 1024, Gpus: []uint32{0}}, {Node: "n2", Cpus: 2, Memory: 1024},
		}},
	}
}

func serve(t *testing.T, j *job.Job) {
	clitest.HandleStream(clitest.Start(t), api.ListJobs, func(q *api.ListJobsRequest, send func(*api.JobPage) error) error {
		sent := j.CloneVT()
		if !q.Parts.GetSteps() {
			sent.Steps, sent.Sample = nil, nil
		}
		return send(&api.JobPage{Now: 1100, Jobs: []*job.Job{sent}})
	})
}

func TestChoiceOfSteps(t *testing.T) {
	serve(t, stepped())
	for _, c := range []struct {
		line, stdout, stderr string
		status               int
	}{
		{line: "-P -j 7 -o jobid,ntasks,avecpu,maxrss", stdout: "JobID|NTasks|AveCPU|MaxRSS\n7.1|2|00:00:04|102400K\n"},
		{line: "-npa -o jobid,maxrss 7", stdout: "7.batch|1024K|\n7.1|102400K|\n7.2||\n"},
		{line: "-nPv -o jobid -j 7.2,7.batch", stdout: "7.batch\n7.2\n", stderr: "7.2 has not been measured"},
		{line: "-nP -o jobid -j 7,7.2", stdout: "7.1\n7.2\n"},
		{line: "-n -j 7.0", stderr: "no steps running for job 7"},
		{line: "-a", stderr: "no job is named", status: 1},
		{line: "-j 7.x", stderr: "not a step", status: 1},
		{line: "-j 7 -o reqmem", stderr: "Invalid field", status: 1},
	} {
		got := clitest.Run(Command, nil, strings.Fields(c.line)...)
		if got.Stdout != c.stdout || got.Status != c.status || !strings.Contains(got.Stderr, c.stderr) || (c.stderr == "") != (got.Stderr == "") {
			t.Errorf("sstat %s: %+v; want %+v", c.line, got, c)
		}
	}
}

// The commands that show steps are tested on one job, since they must agree.
func TestOtherCommandsShowTheSameSteps(t *testing.T) {
	asIs := func(*job.Job) {}
	tethered := func(j *job.Job) { j.Spec.Kind = job.Kind_TETHERED }
	clearing := func(j *job.Job) {
		j.State, j.Steps, j.Result = job.State_COMPLETING, j.Steps[:1], &job.Result{Usage: &job.Usage{UserMicros: 10e6}}
	}
	ended := func(j *job.Job) { clearing(j); j.State, j.EndedAt = job.State_COMPLETED, 1100 }
	for _, c := range []struct {
		change       func(*job.Job)
		command      cli.Command
		line, output string
	}{
		{asIs, sacct.Command, "-nP -o jobid,jobname,ntasks,alloccpus,nodelist,state,exitcode,derivedexitcode", "7|fit||4|n[1-2]|RUNNING|0:0|3:0\n" +
			"7.batch|batch|1|2|n1|RUNNING|0:0|\n7.0|over|2|2|n[1-2]|FAILED|3:0|\n7.1|wide|2|2|n[1-2]|RUNNING|0:0|\n7.2|narrow|1|1|n2|RUNNING|0:0|\n"},
		{asIs, sacct.Command, "-P -j 7.0 -o avecpu,mincpu,alloctres,tresusageintot,tresusageinmax",
			"\n00:00:45||cpu=2,gres/gpu=1,mem=1280M,node=2|cpu=00:01:30,fs/disk=0,gres/gpuutil=80|gres/gpumem=1024M,mem=262144K\n"},
		{tethered, sacct.Command, "-nP -o jobid", "7\n7.0\n7.1\n7.2\n"},
		{clearing, sacct.Command, "-nPX -o state,totalcpu", "COMPLETED|01:40.000\n"},
		{asIs, squeue.Command, "-s -h -o %i|%j|%N|%A|%M", "7.1|wide|n[1-2]|2|1:40\n7.2|narrow|n2|1|1:40\n7.batch|batch|n1|1|1:40\n"},
		{asIs, squeue.Command, "--steps=7.2 -o %i", "STEPID\n7.2\n"},
		{asIs, scontrol.Command, "-o show step 7.1", "State=RUNNING Partition=general NodeList=n[1-2] Nodes=2 CPUs=2 Tasks=2 Name=wide"},
		{tethered, scontrol.Command, "-do show job 7", "BatchFlag=0 Reboot=0 ExitCode=0:0 DerivedExitCode=3:0"},
		{ended, seff.Command, "7", "CPU Efficiency: 25.00% of 00:06:40 core-walltime\nJob Wall-clock time: 00:01:40\n" +
			"Memory Utilized: 512.00 MB (estimated maximum)\nMemory Efficiency: 25.00% of 2.00 GB (1.00 GB/node)\n" +
			"GPU Utilized: 00:00:40\nGPU Efficiency: 40.00% of 00:01:40 GPU-walltime\nGPU Memory Utilized: 1.00 GB\n"},
	} {
		j := stepped()
		c.change(j)
		serve(t, j)
		if got := clitest.Run(c.command, nil, strings.Fields(c.line)...); got.Status != 0 || !strings.Contains(got.Stdout, c.output) {
			t.Errorf("%s %s: %+v; want %q", c.command.Name, c.line, got, c.output)
		}
	}
}

func TestHistoryNestsStepsInJSON(t *testing.T) {
	serve(t, stepped())
	var document struct {
		Jobs []struct {
			Steps []struct {
				Step  struct{ ID string }
				Tasks struct{ Count int }
			}
		}
	}
	if err := json.Unmarshal([]byte(clitest.Run(sacct.Command, nil, "--json").Stdout), &document); err != nil {
		t.Fatal(err)
	}
	if steps := document.Jobs[0].Steps; len(steps) != 4 || steps[1].Step.ID != "7.0" || steps[1].Tasks.Count != 2 {
		t.Errorf("the steps are %+v", steps)
	}
}
