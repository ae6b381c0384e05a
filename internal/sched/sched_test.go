package sched

import (
	"testing"

	"quad/internal/job"
	"quad/internal/node"
)

func TestBackfillDoesNotDelayEarlierJob(t *testing.T) {
	c := newCluster(t, campus())
	first := c.submit(ask("", 60, whole(3)))
	wide := c.submit(ask("", 60, whole(4)))
	long := c.submit(ask("", 90, nil))
	lowAndLong := c.submit(ask("low", 90, nil))
	short := c.submit(ask("", 60, nil))
	shrinks := c.submit(ask("", 90, &job.Shape{TimeMin: 10 * minute}))

	c.want(wide, "Resources")
	c.want(long, "Priority")
	c.want(lowAndLong, "Resources")
	c.want(short, "n4")
	if got := shrinks.TimeLimit(); got != 60*minute {
		t.Errorf("the limit shrank to %d s, want an hour", got)
	}
	for _, j := range []*job.Job{short, shrinks, first} {
		c.end(j)
	}
	c.want(wide, "n[1-4]")
}

func TestPlanFollowsEarlyExit(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("", 30, whole(2)))
	slow := c.submit(ask("", 120, whole(1)))
	c.submit(ask("", 60, whole(4)))
	c.want(c.submit(ask("", 20, nil)), "n4")
	c.end(slow)
	c.want(c.submit(ask("", 60, nil)), "Priority")
}

func TestCancellingPlannedJobFreesThoseBehind(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("", 60, whole(1)))
	wide := c.submit(ask("", 60, whole(4)))
	long := c.submit(ask("low", 90, nil))
	c.end(wide)
	c.want(long, "n2")
}

func TestJobsWithoutLimitsDoNotStarveWideOne(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("gpu", 0, nil))
	c.submit(ask("gpu", 0, whole(2)))
	c.want(c.submit(ask("gpu", 0, nil)), "Priority")
}

func TestOrder(t *testing.T) {
	c := newCluster(t, campus())
	running := c.submit(ask("", 5, whole(4)))
	low := c.submit(ask("low", 5, whole(4)))
	polite := ask("", 5, whole(4))
	polite.Nice = 10
	nice := c.submit(polite)
	order := []*job.Job{c.submit(ask("", 5, whole(4))), c.submit(ask("", 5, whole(4))), nice, low}
	for i, j := range order {
		if st := c.Standing(); st.Priority(j) == 0 || i > 0 && st.Priority(j) > st.Priority(order[i-1]) {
			t.Errorf("job %d has the priority %d, out of order", j.Id, st.Priority(j))
		}
		c.end(running)
		c.want(j, "n[1-4]")
		running = j
	}
}

func TestSeveralPartitions(t *testing.T) {
	c := newCluster(t, campus())
	c.want(c.submit(ask("debug gpu", 5, whole(1))), "n1")
	c.want(c.submit(ask("debug gpu", 5, whole(1))), "g1")
}

func TestJobForUnavailableNodesBlocksNobody(t *testing.T) {
	c := newCluster(t, campus())
	c.SetAvailable("n2", false)
	c.SetAvailable("n3", false)
	wide, named := c.submit(ask("", 60, whole(3))), c.submit(ask("", 60, &job.Shape{RequiredNodes: "n2"}))
	before := c.Standing()
	c.want(wide, "ReqNodeNotAvail n[2-3]")
	c.want(named, "ReqNodeNotAvail n2")
	c.want(c.submit(ask("", 90, nil)), "n1")

	c.SetAvailable("n2", true)
	c.SetAvailable("n3", true)
	c.settle()
	c.want(wide, "n[2-4]")
	c.want(named, "Resources")
	if reason, _ := before.Explain(named); reason != job.Reason_ReqNodeNotAvail {
		t.Errorf("an old snapshot changed to %v", reason)
	}
}

func TestSiteChangesUnderJobs(t *testing.T) {
	c := newCluster(t, campus())
	running := c.submit(ask("", 60, whole(4)))
	waits := map[*job.Job]string{
		c.queue(ask("", 60, whole(4))): "PartitionConfig",
		c.queue(ask("", 600, nil)):     "PartitionConfig",
		c.queue(ask("low", 5, nil)):    "PartitionConfig",
		c.queue(ask("debug", 5, nil)):  "PartitionDown",
		c.queue(ask("gpu", 5, nil)):    "PartitionInactive",
		c.queue(ask("", 5, nil)):       "Resources",
	}
	cfg := campus()
	cfg.Nodes, cfg.Partitions = cfg.Nodes[:2], cfg.Partitions[:3]
	cfg.Nodes[0].Hardware.Cpus, cfg.Nodes[1].Hardware = 4, nil
	cfg.Partitions[0].MaxTime = 60 * minute
	cfg.Partitions[1].State, cfg.Partitions[2].State = node.Partition_DOWN, node.Partition_INACTIVE
	c.Scheduler = New(cfg)
	c.Occupy(running, c.now)
	for j := range waits {
		c.Enqueue(j)
	}
	c.settle()
	for j, want := range waits {
		c.want(j, want)
	}
	if use := c.Use("n1"); use.Cpus != 8 || use.Jobs != 1 {
		t.Errorf("n1 has %v in use, want one job's 8 CPUs", use)
	}
}

func TestNodesSharedWithOneUser(t *testing.T) {
	c := newCluster(t, campus())
	as := func(uid uint32, sharing job.Sharing) *job.Job {
		return c.submit(&job.Spec{Uid: uid, Shape: &job.Shape{Sharing: sharing}})
	}
	c.want(as(1, job.Sharing_SAME_USER), "n1")
	c.want(as(2, job.Sharing_SHARED), "n2")
	c.want(as(1, job.Sharing_SHARED), "n1")
	c.want(as(3, job.Sharing_SAME_USER), "n3")
}

func TestForecast(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("debug", 20, whole(1)))
	c.submit(ask("gpu", 0, whole(2)))
	array := c.submit(ask("debug", 5, whole(1)))
	array.ArrayId, array.WaitingTasks = array.Id, &job.Indexes{Ranges: []*job.Range{{First: 1, Last: 3, Step: 1}}}
	behind := c.submit(ask("debug", 5, whole(1)))
	never := c.submit(ask("gpu", 5, nil))
	deferred := c.queue(ask("", 5, nil))
	deferred.BeginAt = c.now + 7*minute

	got := Forecast(c.cfg, byID(c.started), byID(c.pending), c.now)
	for j, minutes := range map[*job.Job]int64{array: 20, behind: 35, deferred: 7} {
		if e := got[j.Id]; e.At != c.now+minutes*minute || e.Allocation == nil {
			t.Errorf("job %d is expected in %d s, want %d minutes", j.Id, e.At-c.now, minutes)
		}
	}
	if e, ok := got[never.Id]; ok {
		t.Errorf("a job behind one with no limit is expected at %d", e.At)
	}
}

func TestForecastHonoursThrottleAndBound(t *testing.T) {
	c := newCluster(t, campus())
	array := c.queue(ask("debug", 5, nil))
	array.ArrayId, array.WaitingTasks = array.Id, &job.Indexes{Ranges: []*job.Range{{Last: job.MaxIndex, Step: 1}}}
	behind := c.queue(ask("debug", 5, nil))
	if got := Forecast(c.cfg, nil, byID(c.pending), c.now); len(got) != 1 {
		t.Errorf("got %d estimates, want only the array's", len(got))
	}
	array.Spec.Array = &job.Array{Throttle: 2}
	if got := Forecast(c.cfg, nil, byID(c.pending), c.now); got[behind.Id].At != c.now {
		t.Errorf("the job behind a throttled array is expected at %d, want now", got[behind.Id].At)
	}
}
