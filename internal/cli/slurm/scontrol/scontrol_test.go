package scontrol

import (
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
)

func typed(t *testing.T, line string) clitest.Outcome {
	t.Helper()
	args, err := keyword.SplitLine(line)
	if err != nil {
		t.Fatal(err)
	}
	return clitest.Run(Command, []string{"SLURM_JOB_NODELIST=n[2-3]"}, args...)
}

func TestHostListsNeedNoController(t *testing.T) {
	clitest.Start(t) // which refuses every call
	for line, want := range map[string]string{
		"show hostnames":               "n2\nn3\n",
		"SHO hostname r[1-2]n1":        "r1n1\nr2n1\n",
		"show hostlist n3,n1,n2":       "n[3,1-2]\n",
		"show hostlistsorted n3,n1,n2": "n[1-3]\n",
	} {
		if got := typed(t, line); got != (clitest.Outcome{Stdout: want}) {
			t.Errorf("%s gave %+v, want %q", line, got, want)
		}
	}
}

func TestStandardInputCarriesOnAfterAnError(t *testing.T) {
	clitest.Start(t)
	got := clitest.Run(clitest.WithInput(Command, "bogus\n\nshow hostlist 'n1 n2'\nquit\nshow hostlist n9\n"), nil)
	if got.Stdout != "n[1-2]\n" || got.Status != 1 || !strings.Contains(got.Stderr, "bogus") {
		t.Errorf("got %+v", got)
	}
}

func TestShow(t *testing.T) {
	c := clitest.Start(t)
	clitest.Handle(c, api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) {
		return &api.Cluster{Name: "test", ControllerHost: "head", Settings: &api.Settings{KeepListed: 300},
			Partitions: []*node.Partition{{Name: "gpu", Nodes: []string{"g1"}}, {Name: "secret", Hidden: true}},
			Nodes: []*node.Node{{Name: "g1", Partitions: []string{"gpu"}, Drain: true, Reason: "bad disk", Responding: true,
				Hardware: &node.Hardware{Cpus: 8, Memory: 32000, Gpus: []*node.GPU{{}}}, Use: &node.Use{Jobs: 1, Cpus: 2, Memory: 4096}}},
		}, nil
	})
	clitest.HandleStream(c, api.ListJobs, func(_ *api.ListJobsRequest, send func(*api.JobPage) error) error {
		return send(&api.JobPage{Now: 1000, Unknown: []job.ID{99}, Jobs: []*job.Job{{
			Id: 7, State: job.State_RUNNING, StartedAt: 935, Stop: &job.Stop{Message: "cancelled by root"},
			Spec:       &job.Spec{Name: "a\nJobId=8", Launch: &job.Launch{WorkDir: "/w"}, Shape: &job.Shape{MemoryBasis: job.MemoryBasis_PER_CPU, Memory: 1024}},
			Allocation: &job.Allocation{TimeLimit: 2700, Shares: []*job.Share{{Node: "g1", Cpus: 2, Memory: 2048, Tasks: 2}}},
		}}})
	})
	for line, wants := range map[string][]string{
		"show job 7":            {"JobId=7 JobName=a?JobId=8\n", "RunTime=00:01:05 TimeLimit=00:45:00", "MinMemoryCPU=1G", "SystemComment=cancelled by root", "StdOut=/w/slurm-7.out"},
		"show jobid -dd 7":      {"Nodes=g1 CPUs=2 Mem=2048"},
		"-o show job=7":         {"JobName=a?JobId=8 UserId="},
		"show step 7.batch":     {"StepId=7.batch", "TRES=cpu=2,mem=2G,node=1\n"},
		"show node g1":          {"State=MIXED+DRAIN ", "CfgTRES=cpu=8,mem=32000M,billing=8,gres/gpu=1", "AllocTRES=cpu=2,mem=4G\n", "Reason=bad disk"},
		"show part -o":          {"PartitionName=gpu AllowGroups=ALL", "MaxTime=UNLIMITED", "TotalCPUs=8"},
		"-a show partitions":    {"PartitionName=secret"},
		"show config":           {"MinJobAge               = 300 sec\n"},
		"show nodes --json":     {`"alloc_idle_cpus": 6`},
		"show partition --json": {`"configured": "g1"`},
		"ping":                  {"at head is UP"},
		"help":                  {"requeuehold", "TimeLimit"},
	} {
		got := typed(t, line)
		for _, want := range wants {
			if got.Status != 0 || !strings.Contains(got.Stdout, want) {
				t.Errorf("%s gave %+v, want %q in it", line, got, want)
			}
		}
	}
	for line, want := range map[string]string{"show job 99": "Invalid job id specified", "show node n9": "n9 not found", "show step 7.0": "not found"} {
		if got := typed(t, line); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s gave %+v, want an error with %q", line, got, want)
		}
	}
}

func TestJobRequests(t *testing.T) {
	requests := make(chan *api.ControlJobsRequest, 1)
	clitest.Handle(clitest.Start(t), api.ControlJobs, func(r *api.ControlJobsRequest) (*api.ControlJobsReply, error) {
		requests <- r
		return &api.ControlJobsReply{Count: 1}, nil
	})
	seven := &api.Filter{Jobs: []*job.Ref{{Id: 7}}}
	change := func(filter *api.Filter, edit func(*api.JobUpdate)) *api.ControlJobsRequest {
		u := &api.JobUpdate{Shape: &job.Shape{}, Launch: &job.Launch{}, Details: &job.Details{}}
		edit(u)
		return &api.ControlJobsRequest{Action: api.ControlJobsRequest_UPDATE, Filter: filter, Update: u}
	}
	for line, want := range map[string]*api.ControlJobsRequest{
		"hold 7":                            {Action: api.ControlJobsRequest_HOLD, Filter: seven},
		"req 7":                             {Action: api.ControlJobsRequest_REQUEUE, Filter: seven},
		"rel jobname=x":                     {Action: api.ControlJobsRequest_RELEASE, Filter: &api.Filter{Names: []string{"x"}}},
		"uhold 7 8_1":                       {Action: api.ControlJobsRequest_USER_HOLD, Filter: &api.Filter{Jobs: []*job.Ref{{Id: 7}, {Id: 8, Tasks: job.Index(1)}}}},
		"notify 7 back soon":                {Action: api.ControlJobsRequest_NOTIFY, Filter: seven, Message: "back soon"},
		"update job 7 time=20 Name=x":       change(seven, func(u *api.JobUpdate) { u.TimeLimit, u.Name = new(int64(1200)), new("x") }),
		"update TimeLimit-=5 jobid=7":       change(seven, func(u *api.JobUpdate) { u.TimeLimitChange = -300 }),
		"update job=7 part=a,b Dependency=": change(seven, func(u *api.JobUpdate) { u.Partitions, u.Dependencies = []string{"a", "b"}, &job.Dependencies{} }),
		"update job=7 Features=":            change(seven, func(u *api.JobUpdate) { u.Clear = []api.JobUpdate_Field{api.JobUpdate_CONSTRAINT} }),
		"update JobName=x Nice":             change(&api.Filter{Names: []string{"x"}}, func(u *api.JobUpdate) { u.Nice = new(int32(100)) }),
	} {
		if out := typed(t, line); out != (clitest.Outcome{}) {
			t.Fatalf("%s gave %+v", line, out)
		}
		got := <-requests
		if got.Key = nil; !got.EqualVT(want) {
			t.Errorf("%s sent %v, want %v", line, got, want)
		}
	}
}

func TestNodeUpdate(t *testing.T) {
	want := &api.UpdateNodesRequest{Nodes: []string{"n1", "n2"}, Action: api.UpdateNodesRequest_DRAIN, Reason: "bad disk"}
	clitest.Handle(clitest.Start(t), api.UpdateNodes, func(got *api.UpdateNodesRequest) (*api.Done, error) {
		if !got.EqualVT(want) {
			t.Errorf("sent %v, want %v", got, want)
		}
		return &api.Done{}, nil
	})
	if got := typed(t, `update node=n[1-2] state=drain Reason="bad disk"`); got != (clitest.Outcome{}) {
		t.Errorf("got %+v", got)
	}
}

func TestEachRefusedJobGetsALine(t *testing.T) {
	clitest.Handle(clitest.Start(t), api.ControlJobs, func(*api.ControlJobsRequest) (*api.ControlJobsReply, error) {
		no := refusal.New(refusal.Code_JobEnded, "it is over")
		return &api.ControlJobsReply{Refusals: []*api.JobRefusal{{Job: "7", Refusal: no}, {Job: "8", Refusal: no}}}, nil
	})
	want := clitest.Outcome{Status: 1, Stderr: "scontrol: error: job 7: it is over\nscontrol: error: job 8: it is over\n"}
	if got := typed(t, "hold 7,8"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadCommandsSendNothing(t *testing.T) {
	clitest.Start(t)
	for line, want := range map[string]string{
		"hold":                               "name the jobs",
		"hold ,":                             "name the jobs",
		"re 7":                               "ambiguous",
		"top 7":                              "top is not supported",
		"ping now":                           "too many",
		"update JobId=7":                     "something to change",
		"update JobId= Nice=1":               "name the jobs",
		"update JobId=7 Nice=1 Colour=red":   `invalid key "Colour"`,
		"update JobId=7 TimeLimit=soon":      "not a length of time",
		"update JobId=7 Priority=0":          "scontrol hold",
		"update NodeName=n1 State=FUTURE":    "FUTURE is not supported",
		"update PartitionName=a MaxTime=5":   "settings file",
		"requeuehold State=SpecialExit 7":    "not supported",
		"update NodeName=n1 Reason=bad disk": "quotation marks",
	} {
		if got := typed(t, line); got.Status != 1 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s gave %+v, want an error with %q", line, got, want)
		}
	}
}

func FuzzSplitLine(f *testing.F) {
	f.Add(`update Reason="bad disk" a='b c'`)
	f.Fuzz(func(t *testing.T, line string) {
		words, err := keyword.SplitLine(line)
		if strings.ContainsAny(line, "\"'\t") {
			_, _ = parseAssignments(words) // any answer but a panic will do
			return
		}
		want := slices.DeleteFunc(strings.Split(line, " "), func(word string) bool { return word == "" })
		if err != nil || !slices.Equal(words, want) {
			t.Errorf("got %q, %v; want %q", words, err, want)
		}
	})
}
