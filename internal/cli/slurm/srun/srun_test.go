package srun

import (
	"errors"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/cli/launch"
	"quad/internal/job"
)

// running is job 7, of four tasks with two CPUs and a GPU each.
func running() *job.Job {
	shape := &job.Shape{Tasks: 4, CpusPerTask: 2, GpusPerTask: 1, MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 1024}
	return &job.Job{
		Id: 7, State: job.State_RUNNING, Spec: &job.Spec{Name: "outer", Shape: shape, Launch: &job.Launch{}},
		Allocation: &job.Allocation{Partition: "main", Shares: []*job.Share{
			{Node: "n1", Cpus: 4, Tasks: 2, Memory: 1024, Gpus: []uint32{0, 1}}, {Node: "n2", Cpus: 4, Tasks: 2, Memory: 1024, Gpus: []uint32{0, 1}},
		}},
	}
}

// ask runs srun as far as its request for a step, which is refused.
func ask(t *testing.T, env []string, line string) (*api.SubmitRequest, *api.RunStepRequest, clitest.Outcome) {
	c := clitest.Start(t)
	submitted, asked := make(chan *api.SubmitRequest, 1), make(chan *api.RunStepRequest, 1)
	clitest.Handle(c, api.Submit, func(r *api.SubmitRequest) (*api.SubmitReply, error) {
		submitted <- r
		return nil, errors.New("far enough")
	})
	clitest.HandleStream(c, api.FollowJob, func(_ *api.FollowJobRequest, send func(*job.Job) error) error { return send(running()) })
	clitest.HandleStream(c, api.RunStep, func(r *api.RunStepRequest, _ func(*api.StepNews) error) error {
		asked <- r
		return errors.New("far enough")
	})
	outcome := clitest.Run(Command, env, strings.Fields(line)...)
	close(submitted)
	close(asked)
	return <-submitted, <-asked, outcome
}

func TestStepAsksOnlyForWhatTheUserSaid(t *testing.T) {
	for line, want := range map[string]*job.StepShape{
		"| a": {},
		"SLURM_NTASKS=2 SLURM_CPUS_PER_TASK=1 | a":                          {Tasks: 2, CpusPerTask: 1},
		"SLURM_NTASKS=2 | -n3 a":                                            {Tasks: 3},
		"SRUN_CPUS_PER_TASK=4 | a":                                          {CpusPerTask: 4},
		"SLURM_MEM_PER_NODE=100 | --mem-per-cpu=5 a":                        {MemoryBasis: job.MemoryBasis_PER_CPU, Memory: 5},
		"SLURM_JOB_ID=3 SLURM_NTASKS=9 SLURM_GPUS_PER_NODE=8 | --jobid=7 a": {},
		"SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2 | a":               {Distribution: job.StepShape_PLANE, PlaneSize: 2},
		"| -m cyclic:block -r1 --overlap a":                                 {Distribution: job.StepShape_CYCLIC, Relative: new(uint32(1)), Overlap: true},
		"| --exclusive a":                                                   {Exact: true},
		"| --gres=none a":                                                   {NoGpus: true},
		"| --ntasks-per-gpu=2 a":                                            {Tasks: 8},
		"| --gpu-bind=verbose,map_gpu:1,0*2 a":                              {GpuMasks: []uint64{2, 1, 1}},
		"| --gpu-bind=mask_gpu:0x3,c a":                                     {GpuMasks: []uint64{3, 12}},
		"| --gpu-bind=none a":                                               {Gpus: 4},
		"| -n2 --gpu-bind=verbose,per_task:2 a":                             {Tasks: 2, GpusPerTask: 2},
		"| --interactive a":                                                 {External: true, MinNodes: 1, MaxNodes: 1, Tasks: 1},
		"| -N 2 -n 2 --input none --external-launcher a":                    {External: true, MinNodes: 2, MaxNodes: 2, Tasks: 2},
	} {
		changes, args, _ := strings.Cut(line, "|")
		_, asked, outcome := ask(t, append(strings.Fields(changes), launch.JobVariables(running(), "test", nil)...), args)
		if !asked.GetShape().EqualVT(want) || asked.Name != "a" || asked.Job != 7 {
			t.Errorf("%s asks for %v, want %v\n%s", line, asked, want, outcome.Stderr)
		}
	}
}

func TestJobOfItsOwn(t *testing.T) {
	submitted, _, outcome := ask(t, []string{"SLURM_PARTITION=gpu", "SBATCH_ACCOUNT=other", "SLURM_EXIT_ERROR=9"}, "--gpu-memory=20G -n2 /bin/a -N3")
	spec := submitted.GetSpec()
	if !spec.GetShape().EqualVT(&job.Shape{Tasks: 2, GpusPerNode: 1, GpuMemory: 20480}) || spec.Kind != job.Kind_TETHERED ||
		spec.Name != "a" || spec.Account != "" || strings.Join(spec.Partitions, ",") != "gpu" || outcome.Status != 9 {
		t.Errorf("submitted %v, with %+v", spec, outcome)
	}
}

func TestOptionsForAJobAreNotedInsideOne(t *testing.T) {
	_, _, outcome := ask(t, []string{"SLURM_JOB_ID=7"}, "-p main --qos=high a")
	if !strings.Contains(outcome.Stderr, "--qos has no effect inside job 7") || strings.Contains(outcome.Stderr, "-p has") {
		t.Errorf("said %q", outcome.Stderr)
	}
}

func TestMistakesAskForNothing(t *testing.T) {
	for line, want := range map[string]string{
		"":                          "No command given",
		"-r1 a":                     "--relative",
		"--pty -o log a":            "--pty",
		"--mpi=lam a":               "--mpi",
		"--x11 a":                   "No DISPLAY",
		"--bcast a":                 "run sbcast first",
		"--multi-prog absent":       "no such file",
		"--gpu-bind=map_gpu:1,99 a": "--gpu-bind",
		"-n1 a : -n2 b":             "--multi-prog",
		"-K2 a":                     "neither 0 nor 1",
		"--jobid=x a":               "Unable to confirm allocation",
	} {
		submitted, asked, outcome := ask(t, nil, line)
		if submitted != nil || asked != nil || outcome.Status != 1 || !strings.Contains(outcome.Stderr, want) {
			t.Errorf("%q: got %+v, want %q", line, outcome, want)
		}
	}
}
