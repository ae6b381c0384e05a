package scancel

import (
	"fmt"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/refusal"
)

// recorder is a controller that describes each call, and refuses some jobs.
type recorder struct {
	*clitest.Controller
	calls  []string
	filter *api.Filter
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{Controller: clitest.Start(t)}
	refused := map[job.ID]refusal.Code{90: refusal.Code_JobEnded, 91: refusal.Code_UnknownJob, 92: refusal.Code_Denied, 93: refusal.Code_UnknownStep}
	clitest.Handle(r.Controller, api.ControlJobs, func(q *api.ControlJobsRequest) (*api.ControlJobsReply, error) {
		call, reply := q.Action.String(), &api.ControlJobsReply{}
		if q.Signal != 0 {
			call += fmt.Sprintf(" %d %v", q.Signal, q.SignalScope)
		}
		if q.Step != nil {
			call += fmt.Sprint(" step ", *q.Step)
		}
		for _, ref := range q.Filter.Jobs {
			call += " " + ref.Label()
			if code, ok := refused[ref.Id]; ok {
				reply.Refusals = append(reply.Refusals, &api.JobRefusal{Job: ref.Label(), Refusal: refusal.New(code, "%v", code)})
			}
		}
		r.calls, r.filter = append(r.calls, call), q.Filter
		return reply, nil
	})
	return r
}

func TestCalls(t *testing.T) {
	for _, c := range []struct {
		args, calls string
		status      int
		stderr      string
	}{
		{args: "1 2_3,4_[5-7]", calls: "CANCEL 1 2_3 4_[5-7]"},
		{args: "--me", calls: "CANCEL"},
		{args: "-f 1", calls: "CANCEL 1"},
		{args: "-s KILL 1", calls: "CANCEL 1"},
		{args: "1 --signal USR2", calls: "SIGNAL 12 STEPS 1"},
		{args: "-b -s9 1", calls: "SIGNAL 9 BATCH_SHELL 1"},
		{args: "-bf -s SIGTERM 1", calls: "SIGNAL 15 EVERY_PROCESS 1"},
		{args: "-s USR1 1.batch 2", calls: "SIGNAL 10 STEPS 2; SIGNAL 10 BATCH_SHELL 1"},
		{args: "1.0 2.1 3.00 4", calls: "CANCEL 4; CANCEL step 0 1 3; CANCEL step 1 2"},
		{args: "-b -s USR1 1.2", calls: "SIGNAL 10 STEPS step 2 1"},
		{args: "93.5", calls: "CANCEL step 5 93", stderr: "job step id 93.5: UnknownStep"},
		{args: "-Q 93.5", calls: "CANCEL step 5 93"},
		{args: "--me 1.extern", stderr: "no job has an extern step"},
		{args: "90 91", calls: "CANCEL 90 91"},
		{args: "-v 90", calls: "CANCEL 90", stderr: "job id 90: JobEnded"},
		{args: "92 1", calls: "CANCEL 92 1", status: 1, stderr: "job id 92: Denied"},
		{args: "-v", status: 1, stderr: "No job identification provided"},
		{args: "1 banana", status: 1, stderr: "Invalid job id"},
		{args: "1.x", status: 1, stderr: "not a step"},
		{args: "--me ", status: 1, stderr: "an argument is empty"},
		{args: "--me --name=", status: 1, stderr: "the value is empty"},
		{args: "--me -t ,", status: 1, stderr: "the value is empty"},
		{args: "-M other 1", status: 1, stderr: `no cluster "other"`},
		{args: "--clusters=all 1", calls: "CANCEL 1"},
	} {
		t.Run(c.args, func(t *testing.T) {
			r := newRecorder(t)
			clitest.Handle(r.Controller, api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) { return &api.Cluster{Name: "test"}, nil })
			got := clitest.Run(Command, nil, strings.Split(c.args, " ")...)
			if calls := strings.Join(r.calls, "; "); calls != c.calls {
				t.Errorf("the calls were %q; want %q", calls, c.calls)
			}
			if got.Status != c.status || !strings.Contains(got.Stderr, c.stderr) || (c.stderr == "" && got.Stderr != "") {
				t.Errorf("got %+v; want status %d and %q", got, c.status, c.stderr)
			}
		})
	}
}

func TestFiltersCombine(t *testing.T) {
	r := newRecorder(t)
	clitest.Run(Command, []string{"SCANCEL_USER=ada", "SCANCEL_PARTITION=debug"}, "-p", "gpu", "-n", "a,b", "-tpd", "-w", "n[1-2]")
	want := &api.Filter{
		Users: []string{"ada"}, Partitions: []string{"gpu"}, Names: []string{"a,b"},
		States: []job.State{job.State_PENDING}, Nodes: []string{"n1", "n2"},
	}
	if !r.filter.EqualVT(want) {
		t.Errorf("the filter was %+v; want %+v", r.filter, want)
	}
}

func TestInteractiveCancelsOnlyWhatIsConfirmed(t *testing.T) {
	spec := &job.Spec{Name: "fit\x1b", Partitions: []string{"gpu"}}
	for answers, want := range map[string]string{"n\nwhat\nY\ny\n": "CANCEL 2_0 2_1", "y\n": "CANCEL 1", "": ""} {
		r := newRecorder(t)
		clitest.HandleStream(r.Controller, api.ListJobs, func(_ *api.ListJobsRequest, send func(*api.JobPage) error) error {
			return send(&api.JobPage{Jobs: []*job.Job{
				{Id: 1, Spec: spec}, {Id: 3, ArrayId: 2, Spec: spec}, {Id: 2, ArrayId: 2, WaitingTasks: job.Index(1), Spec: spec},
			}})
		})
		got := clitest.Run(clitest.WithInput(Command, answers), nil, "-i", "-u", "ada")
		if calls := strings.Join(r.calls, "; "); calls != want || !strings.HasPrefix(got.Stdout, "Cancel job_id=1 name=fit? partition=gpu [y/n]? ") {
			t.Errorf("%q gave the calls %q and %+v; want %q", answers, calls, got, want)
		}
	}
}
