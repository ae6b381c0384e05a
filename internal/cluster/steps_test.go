package cluster_test

import (
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/cluster/simtest"
	"quad/internal/job"
	"quad/internal/refusal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startStep(t *testing.T, c *simtest.Cluster, id job.ID, shape *job.StepShape) *job.Step {
	t.Helper()
	s, err := c.Step(id, &api.RunStepRequest{Shape: shape})
	must(t, err)
	return s
}

func wantSteps(t *testing.T, c *simtest.Cluster, id job.ID, want string) {
	t.Helper()
	var states []string
	for _, s := range c.Steps(id) {
		states = append(states, s.State.String())
	}
	if got := strings.Join(states, " "); got != want {
		t.Fatalf("the steps of job %d are %q, want %q", id, got, want)
	}
}

// allocate submits a job that has no script, as salloc and srun do.
func allocate(t *testing.T, c *simtest.Cluster, options string) job.ID {
	t.Helper()
	request := c.Request(options)
	request.Spec.Kind = job.Kind_TETHERED
	reply, err := c.Core.Submit(simtest.Caller("user1"), request, cluster.Past{})
	must(t, err)
	c.Settle()
	return reply.Id
}

func TestStepEndsWithItsLastNodeAndTheWorstResult(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=2")
	id := c.Submit("user1", "-N2 -n2")
	s := startStep(t, c, id, &job.StepShape{})

	c.EndOn("n1", s.Run, &job.Result{ExitCode: 3, Usage: &job.Usage{UserMicros: 5, PeakBytes: 70}})
	c.Restart()
	wantSteps(t, c, id, "RUNNING")
	c.EndOn("n2", s.Run, &job.Result{Usage: &job.Usage{UserMicros: 6, PeakBytes: 40}})
	c.EndOn("n2", s.Run, &job.Result{ExitCode: 9}) // said twice
	wantSteps(t, c, id, "FAILED")

	c.Exit(0, id)
	c.Want(id, "COMPLETED")
	if j := c.Jobs(id)[0]; j.StepResults.ExitCode != 3 || !j.Usage().EqualVT(&job.Usage{UserMicros: 11, PeakBytes: 70}) {
		t.Errorf("the steps came to %+v, using %+v", j.StepResults, j.Usage())
	}
}

func TestStepWaitsForTheCPUsOfAnother(t *testing.T) {
	c := simtest.New(t, "n1 cpus=2")
	id := c.Submit("user1", "-n2")
	one := &job.StepShape{Tasks: 1, Exact: true}
	first := startStep(t, c, id, one)
	startStep(t, c, id, one)
	c.Restart()
	_, err := c.Step(id, &api.RunStepRequest{Shape: one})
	wantRefusal(t, err, refusal.Code_Busy)
	startStep(t, c, id, &job.StepShape{Tasks: 1, Overlap: true})

	c.EndOn("n1", first.Run, &job.Result{})
	if s := startStep(t, c, id, one); s.Number() != 3 {
		t.Errorf("the fourth step is number %d", s.Number())
	}
}

func TestStepNeedsARunningJobOfItsOwner(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	running, waiting := c.Submit("user1", ""), c.Submit("user1", "")
	_, err := c.Step(waiting, &api.RunStepRequest{})
	wantRefusal(t, err, refusal.Code_WrongState)
	_, err = c.Core.StartStep(simtest.Caller("user2"), &api.RunStepRequest{Job: running})
	wantRefusal(t, err, refusal.Code_Denied)
	c.Exit(0, running)
	_, err = c.Step(running, &api.RunStepRequest{})
	wantRefusal(t, err, refusal.Code_JobEnded)
}

func TestCancelledStepLeavesItsJobRunning(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=2")
	id := c.Submit("user1", "-N2")
	startStep(t, c, id, &job.StepShape{})
	c.CutUnnoticed("n2", func() {
		must(t, c.Control("user1", &api.ControlJobsRequest{Action: cancel, Step: new(uint32(0))}, simtest.Ref(id)))
	})
	wantSteps(t, c, id, "RUNNING")
	c.Join("n2")
	wantSteps(t, c, id, "CANCELLED")
	c.Want(id, "RUNNING")
	wantRefusal(t, c.Control("user1", &api.ControlJobsRequest{Action: cancel, Step: new(uint32(1))}, simtest.Ref(id)), refusal.Code_UnknownStep)
}

func TestScriptsEndStopsItsSteps(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=2")
	id := c.Submit("user1", "-N2")
	startStep(t, c, id, &job.StepShape{})
	c.Exit(0, id)
	c.Want(id, "COMPLETED")
	wantSteps(t, c, id, "CANCELLED")
}

func TestMainStepsResultIsTheJobs(t *testing.T) {
	c := simtest.New(t, "n1 cpus=2")
	id := allocate(t, c, "-n2")
	s, err := c.Step(id, &api.RunStepRequest{Shape: &job.StepShape{}, Main: true})
	must(t, err)
	c.Core.Abandon(id, nil) // the job is left to its step
	c.Want(id, "RUNNING")
	c.EndOn("n1", s.Run, &job.Result{ExitCode: 4})
	c.Want(id, "FAILED")
	if status := c.Jobs(id)[0].ExitStatus(); status != 4 {
		t.Errorf("the job's status is %d", status)
	}
}

func TestAbandonedAllocationIsCancelled(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	running, waiting := allocate(t, c, ""), allocate(t, c, "")
	c.Core.Abandon(waiting, nil)
	c.Core.Abandon(running, nil)
	c.Settle()
	c.Want(waiting, "CANCELLED")
	c.Want(running, "CANCELLED")
}

func TestJobKeepsItsNodesUntilTheLastIsClear(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=1")
	id, next := c.Submit("user1", "-N2"), c.Submit("user2", "")
	c.Cut("n2")
	c.Exit(0, id)
	c.Restart()
	c.Want(id, "COMPLETING")
	c.Want(next, "Resources")
	c.Join("n2")
	c.Want(id, "COMPLETED")
	c.Want(next, "RUNNING")
}

func TestFinishedJobDoesNotWaitForANodeGivenUpOn(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=1")
	id := c.Submit("user1", "-N2")
	c.Cut("n2")
	c.Exit(0, id)
	c.Advance(5 * time.Minute)
	c.Want(id, "COMPLETED")
	if c.Join("n2"); len(c.Running()) > 0 {
		t.Errorf("these runs outlived their job: %v", c.Running())
	}
}

func TestFaultOnAnyNodeEndsTheWholeJob(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=1")
	id := c.Submit("user1", "-N2")
	c.Reboot("n2")
	if j := c.Jobs(id)[0]; j.Attempt != 1 || j.State != job.State_RUNNING || len(c.Running()) != 2 {
		t.Fatalf("attempt %d is %s, and the runs are %v", j.Attempt, j.State, c.Running())
	}
	c.EndOn("n2", c.Jobs(id)[0].Run(), &job.Result{Cause: job.Result_MEMORY_LIMIT, Message: "over 1G on n2"})
	c.Want(id, "OUT_OF_MEMORY")
	if why := c.Jobs(id)[0].Explanation(); why != "over 1G on n2" {
		t.Errorf("the job says %q", why)
	}
}

func TestJobWhoseStepRanOutOfMemoryNeverSucceeds(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=1")
	id := c.Submit("user1", "-N2")
	step, err := c.Step(id, &api.RunStepRequest{Shape: &job.StepShape{RequiredNodes: "n2"}})
	if err != nil {
		t.Fatal(err)
	}
	c.EndOn("n2", step.Run, &job.Result{Cause: job.Result_MEMORY_LIMIT, Signal: 9})
	c.Exit(0, id)
	c.Want(id, "OUT_OF_MEMORY")
}
