package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/cluster/simtest"
	"quad/internal/job"
	"quad/internal/refusal"
)

const (
	cancel  = api.ControlJobsRequest_CANCEL
	hold    = api.ControlJobsRequest_HOLD
	release = api.ControlJobsRequest_RELEASE
	requeue = api.ControlJobsRequest_REQUEUE
	suspend = api.ControlJobsRequest_SUSPEND
	resume  = api.ControlJobsRequest_RESUME
)

func wantRefusal(t *testing.T, err error, code refusal.Code) {
	t.Helper()
	if !refusal.Is(err, code) {
		t.Fatalf("got %v, want the refusal %s", err, code)
	}
}

func update(u *api.JobUpdate) *api.ControlJobsRequest {
	return &api.ControlJobsRequest{Action: api.ControlJobsRequest_UPDATE, Update: u}
}

func TestBackfillDoesNotDelayEarlierJob(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=4")
	c.Submit("user1", "-N1 --exclusive -t 60")
	wide := c.Submit("user2", "-N2 --exclusive -t 60")
	long := c.Submit("user3", "-N1 -t 90")
	short := c.Submit("user3", "-N1 -t 30")

	c.Want(short, "RUNNING") // ends before wide could start
	c.Want(wide, "Resources")
	c.Want(long, "Priority")

	c.Advance(time.Hour)
	c.Want(wide, "RUNNING")
}

func TestThrottleLetsTasksGoInOrder(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8")
	id := c.Submit("user1", "--array=1-6%2")
	c.Do("user1", hold, id, "3")
	c.Exit(0, id, "1")
	c.Want(id, "1:COMPLETED 2:RUNNING 3:JobHeldUser 4:RUNNING 5-6%2:JobArrayTaskLimit")

	c.Do("user1", release, id, "3")
	c.Restart()
	c.Exit(1, id, "2")
	c.Want(id, "1:COMPLETED 2:FAILED 3:RUNNING 4:RUNNING 5-6%2:JobArrayTaskLimit")

	if err := c.Control("user1", update(&api.JobUpdate{ArrayThrottle: new(uint32(3))}), simtest.Ref(id)); err != nil {
		t.Fatal(err)
	}
	c.Want(id, "1:COMPLETED 2:FAILED 3:RUNNING 4:RUNNING 5:RUNNING 6%3:JobArrayTaskLimit")
}

func TestMillionTasksAreOneRecordEvenWhenCancelled(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	id := c.Submit("user1", "--array=1-1000000")
	after := c.Submit("user1", fmt.Sprint("-d afternotok:", id))
	c.Do("user1", cancel, id, "11-999990")
	c.Want(id, "1:RUNNING 2-10,999991-1000000:Resources 11-999990:CANCELLED")
	c.Do("user1", cancel, id)
	c.Want(after, "RUNNING")
}

func TestCorrespondingTasksFollowOneByOne(t *testing.T) {
	c := simtest.New(t, "n1 cpus=16")
	first := c.Submit("user1", "--array=1-3")
	c.Exit(0, first, "1")
	second := c.Submit("user1", fmt.Sprint("--array=1-4 -d aftercorr:", first))
	c.Want(second, "1:RUNNING 2-4:Dependency")
	c.Restart()
	c.Exit(1, first, "3")
	c.Want(second, "1:RUNNING 3:DependencyNeverSatisfied 2,4:Dependency")
	c.Exit(0, first, "2")
	c.Want(second, "1:RUNNING 2:RUNNING 3:DependencyNeverSatisfied 4:DependencyNeverSatisfied")

	late := c.Submit("user1", fmt.Sprint("--array=2-3 -d aftercorr:", first))
	c.Want(late, "2:RUNNING 3:DependencyNeverSatisfied")
}

func TestDependencyOnAJobThatEndedLongAgo(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8")
	failed := c.Submit("user1", "")
	c.Exit(1, failed)
	c.Advance(1000 * time.Hour)
	c.Want(c.Submit("user1", fmt.Sprint("-d afterok:", failed)), "DependencyNeverSatisfied")
	c.Want(c.Submit("user1", fmt.Sprint("-d afternotok:", failed)), "RUNNING")
	_, err := c.TrySubmit("user1", fmt.Sprintf("-d afterok:%d_3", failed))
	wantRefusal(t, err, refusal.Code_BadDependency)
}

func TestDelayCountsFromTheOtherJobsStart(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8")
	first := c.Submit("user1", "--begin=1h")
	second := c.Submit("user1", fmt.Sprintf("-d after:%d+10", first))
	c.Advance(69 * time.Minute)
	c.Want(second, "BeginTime")
	c.Advance(time.Minute)
	c.Want(second, "RUNNING")
}

func TestCancellationUnravelsALongChain(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	first := c.Submit("user1", "--hold")
	last := first
	for range 200 {
		last = c.Submit("user1", fmt.Sprint("--kill-on-invalid-dep=yes -d afterok:", last))
	}
	c.Do("user1", cancel, first)
	c.Want(last, "CANCELLED")
}

func TestJobCannotBeMadeToWaitForItself(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	first := c.Submit("user1", "--hold")
	second := c.Submit("user1", fmt.Sprint("-d afterok:", first))
	loop := &job.Dependencies{List: []*job.Condition{{Job: second}}}
	wantRefusal(t, c.Control("user1", update(&api.JobUpdate{Dependencies: loop}), simtest.Ref(first)), refusal.Code_BadDependency)
}

func TestSingletonWaitsForALaterNamesakeThatRuns(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8")
	first := c.Submit("user1", "-J fit")
	single := c.Submit("user1", "-J fit -d singleton")
	later := c.Submit("user1", "-J fit")
	c.Want(c.Submit("user2", "-J fit -d singleton"), "RUNNING")
	c.Exit(0, first)
	c.Want(single, "Dependency")
	c.Exit(0, later)
	c.Want(single, "RUNNING")
}

func TestJobIsDroppedWhenItsDeadlineIsOutOfReach(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	c.Submit("user1", "-t 120")
	id := c.Submit("user1", "-t 30 --deadline=1h")
	c.Advance(30 * time.Minute)
	c.Want(id, "Resources")
	c.Advance(time.Second)
	c.Want(id, "DEADLINE")
}

func TestSuspensionDoesNotCountTowardTheLimit(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	id := c.Submit("user1", "-t 10")
	wantRefusal(t, c.Control("user1", &api.ControlJobsRequest{Action: suspend}, simtest.Ref(id)), refusal.Code_Denied)
	c.Do("root", suspend, id)
	c.Advance(time.Hour)
	c.Do("root", resume, id)
	c.Advance(time.Hour)
	c.Want(id, "TIMEOUT")
	if got := c.Jobs(id)[0].Elapsed(c.Now); got != 600 {
		t.Errorf("it ran for %d s, want 600", got)
	}
}

func TestOwnerCannotLiftAnAdministratorsHold(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	id := c.Submit("user1", "--begin=1h")
	c.Do("root", hold, id)
	for _, action := range []api.ControlJobsRequest_Action{release, hold, api.ControlJobsRequest_USER_HOLD} {
		wantRefusal(t, c.Control("user1", &api.ControlJobsRequest{Action: action}, simtest.Ref(id)), refusal.Code_Denied)
	}
	c.Want(id, "JobHeldAdmin")
}

func TestEndedTaskCanRunAgain(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4")
	id := c.Submit("user1", "--array=1-2")
	c.Exit(0, id, "1")
	c.Exit(1, id, "2")
	c.Do("user1", requeue, id, "2")
	after := c.Submit("user1", fmt.Sprint("-d afterok:", id))
	c.Want(id, "1:COMPLETED 2:RUNNING")
	c.Exit(0, id)
	c.Want(after, "RUNNING")
}

func TestRefusedUpdateChangesNothing(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4")
	id := c.Submit("user1", "--hold -J old")
	err := c.Control("user1", update(&api.JobUpdate{Name: new("new"), Shape: &job.Shape{CpusPerTask: 5}}), simtest.Ref(id))
	wantRefusal(t, err, refusal.Code_NeverFits)
	if name := c.Jobs(id)[0].Spec.Name; name != "old" {
		t.Errorf("the name became %q", name)
	}
}

func TestQueueLimitCountsTasks(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1", "[jobs]", "max_jobs = 10")
	c.Submit("user1", "--array=1-9")
	_, err := c.TrySubmit("user1", "--array=1-2")
	wantRefusal(t, err, refusal.Code_QueueFull)
	c.Submit("user1", "")
}

func TestLostLaunchIsSentAgain(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	var id job.ID
	c.CutUnnoticed("n1", func() { id = c.Submit("user1", "") })
	c.Join("n1")
	c.Join("n1")
	if got := c.Launches[simtest.Run{Job: id}]; got != 1 {
		t.Errorf("it was launched %d times", got)
	}
}

func TestRebootRequeuesOnlyWhatMayBe(t *testing.T) {
	c := simtest.New(t, "n1 cpus=2")
	again, once := c.Submit("user1", ""), c.Submit("user1", "--no-requeue")
	c.Reboot("n1")
	c.Want(again, "RUNNING")
	c.Want(once, "NODE_FAIL")
	if got := c.Jobs(again)[0].Attempt; got != 1 {
		t.Errorf("the attempt is %d, want 1", got)
	}
}

func TestSilentNodesJobWaitsUntilItsRunIsKnownToBeOver(t *testing.T) {
	for name, proof := range map[string]func(*simtest.Cluster, job.ID){
		"the node returns":  func(c *simtest.Cluster, _ job.ID) { c.Join("n1") },
		"the limit passes":  func(c *simtest.Cluster, _ job.ID) { c.Advance(52 * time.Minute) },
		"its owner says so": func(c *simtest.Cluster, id job.ID) { c.Do("user1", requeue, id) },
		"it is marked down": func(c *simtest.Cluster, _ job.ID) {
			down := &api.UpdateNodesRequest{Nodes: []string{"n1"}, Action: api.UpdateNodesRequest_DOWN, Reason: "dead"}
			if err := c.Core.UpdateNodes(simtest.Caller("root"), down); err != nil {
				t.Fatal(err)
			}
			c.Settle()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := simtest.New(t, "n[1-2] cpus=1")
			id := c.Submit("user1", "-t 60")
			c.Cut("n1")
			c.Advance(4 * time.Minute)
			c.Want(id, "RUNNING")
			c.Advance(6 * time.Minute)
			c.Want(id, "COMPLETING")
			proof(c, id)
			if j := c.Jobs(id)[0]; j.State != job.State_RUNNING || j.Attempt != 1 {
				t.Errorf("attempt %d is %s, want the second running", j.Attempt, j.State)
			}
		})
	}
}

func TestJobThatEndedOnASilentNodeIsNotRunAgain(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=1")
	id := c.Submit("user1", "-t 60")
	c.Cut("n1")
	c.Advance(10 * time.Minute)
	c.Exit(0, id)
	c.Join("n1")
	c.Want(id, "COMPLETED")
}

func TestControllerOutageCountsAgainstNoNode(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	id := c.Submit("user1", "")
	c.Now += 24 * 3600
	c.Reload()
	c.Core.Advance(c.Now + 60)
	c.Want(id, "RUNNING")
}
