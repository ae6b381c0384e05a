package quad

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
)

func quad(line string) clitest.Outcome {
	return clitest.Run(Command(nil), nil, strings.Fields(line)...)
}

func record(id job.ID, state job.State, result *job.Result) *job.Job {
	j := &job.Job{Id: id, State: state, Result: result, SubmittedAt: 90, Spec: &job.Spec{
		Name: "fit", User: "ada", Partitions: []string{"general"}, TimeLimit: 3600,
		Totals: &job.Totals{Nodes: 1, Cpus: 2, Memory: 1024}, Launch: &job.Launch{WorkDir: "/nowhere"},
	}}
	if state != job.State_PENDING {
		j.StartedAt = 100
		j.Allocation = &job.Allocation{Partition: "general", TimeLimit: 3600, Shares: []*job.Share{{Node: "n1", Cpus: 2, Memory: 1024}}}
	}
	if state.Ended() {
		j.EndedAt = 165
	}
	return j
}

func task(index uint32, state job.State, result *job.Result) *job.Job {
	j := record(job.ID(20+index), state, result)
	j.ArrayId, j.ArrayTask = 9, index
	return j
}

// serve answers every listing with these jobs, and every wait at once.
func serve(t *testing.T, jobs ...*job.Job) *clitest.Controller {
	c := clitest.Start(t)
	clitest.HandleStream(c, api.ListJobs, func(q *api.ListJobsRequest, send func(*api.JobPage) error) error {
		if refs := q.Filter.Jobs; len(refs) > 0 && refs[0].Id == 404 {
			return send(&api.JobPage{Unknown: []job.ID{404}})
		}
		return send(&api.JobPage{Now: 110, Jobs: jobs})
	})
	clitest.HandleStream(c, api.WatchJob, func(_ *api.JobRequest, send func(*job.Progress) error) error {
		return send(&job.Progress{Total: 2, Ended: 2})
	})
	clitest.Handle(c, api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) {
		hardware := &node.Hardware{Cpus: 8, Memory: 16384}
		return &api.Cluster{
			Partitions: []*node.Partition{{Name: "general"}, {Name: "gpu"}},
			Nodes: []*node.Node{
				{Name: "n1", Responding: true, Drain: true, Reason: "new\x1bdisk", Hardware: hardware, Partitions: []string{"general"}},
				{
					Name: "g1", Responding: true, Partitions: []string{"gpu"},
					Hardware: &node.Hardware{Cpus: 8, Memory: 32768, Gpus: []*node.GPU{{Type: "a100"}, {Type: "a100"}}},
					Use:      &node.Use{Jobs: 1, Cpus: 2, Memory: 1536, Gpus: []uint32{0}},
				},
			},
		}, nil
	})
	return c
}

func want(t *testing.T, line string, outcome clitest.Outcome) {
	t.Helper()
	if got := quad(line); got != outcome {
		t.Errorf("quad %s:\n got %+v\nwant %+v", line, got, outcome)
	}
}

func TestJobs(t *testing.T) {
	behind := record(3, job.State_PENDING, nil)
	behind.Reason = job.Reason_Priority
	serve(t, record(1, job.State_FAILED, &job.Result{Signal: 11}), record(2, job.State_RUNNING, nil), behind,
		task(0, job.State_COMPLETED, nil), task(1, job.State_FAILED, &job.Result{ExitCode: 2}), task(2, job.State_COMPLETED, nil))
	want(t, "jobs", clitest.Outcome{Stdout: `JOB      STATE      NAME  PARTITION  RESOURCES   TIME  NOTE
1        failed     fit   general    2 CPUs, 1G  1:05  killed by SIGSEGV
2        running    fit   general    2 CPUs, 1G  0:10  on n1
3        waiting    fit   general    2 CPUs, 1G  -     other jobs are ahead of it
9_[0,2]  completed  fit   general    2 CPUs, 1G  -     2 tasks; "quad jobs 9" lists each
9_1      failed     fit   general    2 CPUs, 1G  1:05  exit status 2
`})
	want(t, "jobs -a --state R", clitest.Outcome{Stdout: `JOB  STATE    NAME  USER  PARTITION  RESOURCES   TIME  NOTE
2    running  fit   ada   general    2 CPUs, 1G  0:10  on n1
`})
	var document jobsJSON
	if err := json.Unmarshal([]byte(quad("jobs --json --state failed").Stdout), &document); err != nil || len(document.Jobs) != 2 {
		t.Fatalf("got %+v, %v", document, err)
	}
	if first, second := document.Jobs[0], document.Jobs[1]; *first.ExitStatus != 139 || first.Task != nil || second.ID != "9_1" || *second.Task != 1 {
		t.Errorf("got %+v", document)
	}
}

func TestEveryStateAndReasonHasWords(t *testing.T) {
	if len(stateWords) != len(job.State_name) {
		t.Errorf("there are %d states, and words for %d", len(job.State_name), len(stateWords))
	}
	j := record(1, job.State_PENDING, nil)
	j.Dependencies = &job.Dependencies{}
	for j.Reason = range job.Reason_PartitionConfig + 1 {
		if remark(j) == j.Reason.String() {
			t.Errorf("the reason %s has no words", j.Reason)
		}
	}
}

func TestEveryJSONNameIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, shape := range []reflect.Type{
		reflect.TypeFor[jobJSON](), reflect.TypeFor[nodeJSON](), reflect.TypeFor[lineJSON](), reflect.TypeFor[cancelJSON](), reflect.TypeFor[refusalJSON](),
	} {
		for field := range shape.Fields() {
			if name := field.Tag.Get("json"); !strings.Contains(string(manual), "`"+name+"`") && !strings.Contains(string(manual), `"`+name+`"`) {
				t.Errorf("%s.%s is not in the manual", shape, name)
			}
		}
	}
}

func TestNodes(t *testing.T) {
	serve(t)
	want(t, "nodes", clitest.Outcome{Stdout: `NODE  STATE    JOBS  CPUS USED  MEMORY USED  GPUS USED  PARTITIONS  NOTE
n1    drained  0     0/8        0/16G        -          general     new?disk
g1    in-use   1     2/8        1.5G/32G     1/2 a100   gpu         -
`})
	var document nodesJSON
	if err := json.Unmarshal([]byte(quad("nodes --json -p gpu").Stdout), &document); err != nil || len(document.Nodes) != 1 || document.Nodes[0].GPUsUsed != 1 {
		t.Errorf("got %+v, %v", document, err)
	}
}

func TestWait(t *testing.T) {
	serve(t, task(0, job.State_COMPLETED, nil))
	want(t, "wait 9", clitest.Outcome{})
	serve(t, task(0, job.State_FAILED, &job.Result{ExitCode: 7}), task(1, job.State_CANCELLED, nil))
	want(t, "wait 9", clitest.Outcome{Status: 7, Stderr: "quad: job 9_0 failed: exit status 7\nquad: job 9_1 was cancelled\n"})
}

func TestProgressText(t *testing.T) {
	got := progressText(&job.Progress{Total: 100, Ended: 50, Running: 8, Failed: 2}, func(_ colour, text string) string { return text })
	if want := "[############............] 50/100 ended, 8 running, 2 failed"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestLogs(t *testing.T) {
	j := record(1, job.State_COMPLETED, nil)
	j.Spec.Launch = &job.Launch{WorkDir: t.TempDir(), Stdout: "out", Stderr: "err"}
	serve(t, j)
	if got := quad("logs 1"); got.Status != 1 || !strings.Contains(got.Stderr, filepath.Join(j.Spec.Launch.WorkDir, "out")) {
		t.Errorf("without a log: %+v", got)
	}
	write(t, j.Stdout(), "one\ntwo")
	write(t, j.Stderr(), "oh\n")
	want(t, "logs 1", clitest.Outcome{Stdout: "one\ntwo", Stderr: "oh\n"})
	want(t, "logs -f 1", clitest.Outcome{Stdout: "one\ntwo", Stderr: "oh\n"})
	want(t, "logs --json 1", clitest.Outcome{Stdout: `{"job":"1","stream":"stdout","text":"one\n"}
{"job":"1","stream":"stdout","text":"two"}
{"job":"1","stream":"stderr","text":"oh\n"}
`})
}

func TestCancel(t *testing.T) {
	clitest.Handle(serve(t), api.ControlJobs, func(q *api.ControlJobsRequest) (*api.ControlJobsReply, error) {
		if q.Filter.Mine {
			return &api.ControlJobsReply{Count: 3}, nil
		}
		return &api.ControlJobsReply{Count: 1, Refusals: []*api.JobRefusal{{Job: "2", Refusal: refusal.New(refusal.Code_JobEnded, "job 2 has ended")}}}, nil
	})
	want(t, "cancel --all", clitest.Outcome{Stderr: "quad: cancelled 3 jobs\n"})
	want(t, "cancel --state waiting", clitest.Outcome{Stderr: "quad: cancelled 3 jobs\n"})
	want(t, "cancel 1 2", clitest.Outcome{Status: 1, Stderr: "quad: error: job 2 has ended\nquad: cancelled 1 job\n"})
	if got := quad("cancel --json 1 2"); got.Status != 1 || !strings.Contains(got.Stdout, `"code": "JobEnded"`) {
		t.Errorf("got %+v", got)
	}
}

func TestCompletion(t *testing.T) {
	serve(t, record(1, job.State_RUNNING, nil), task(0, job.State_RUNNING, nil), task(1, job.State_RUNNING, nil))
	for _, c := range []struct{ line, typed, offered string }{
		{"logs", "", "1\tfit\n9\tfit\n"},
		{"cancel 1", "", "9\tfit\n"},
		{"run --partition", "gp", "gpu\n"},
		{"nodes", "n", "n1\n"},
	} {
		got := clitest.Run(Command(nil), nil, append(strings.Fields("__complete "+c.line), c.typed)...)
		if offered, _, _ := strings.Cut(got.Stdout, ":"); offered != c.offered {
			t.Errorf("%+v: got %q", c, offered)
		}
	}
}

// The controller here takes no submission and no cancellation, so each
// complaint also shows that nothing was changed.
func TestRefusals(t *testing.T) {
	serve(t)
	for line, complaint := range map[string]string{
		"run": "no command is given", "run --cpus 0 -- true": "--cpus:", "run -m lots true": "--memory:", "run -t soon true": "--time:",
		"run --at-once 2 true": "give --array too", "run -a 1-9%2 true": "--at-once", "run --cores 2 true": `see "quad run --help"`,
		"cancel": "no job is named", "cancel ,": "no job is named", "cancel --all 1": "leave it out", "cancel -s asleep": "not a state",
		"wait": "no job is named", "wait 404": "there is no job 404", "logs 1 2": "only one", "logs 9_99": "there is no job 9_99",
		"jobs x": "not a job ID", "jobs --since ever": "not a time", "nodes n9": `no node "n9"`, "nodes -p x": "use general, gpu",
		"job": "Did you mean",
	} {
		if got := quad(line); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, complaint) {
			t.Errorf("quad %s: %+v; want a complaint of %q", line, got, complaint)
		}
	}
}
