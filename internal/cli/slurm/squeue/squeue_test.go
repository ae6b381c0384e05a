package squeue

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/clitest"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
)

const now = 1_800_000_000

func waiting(id job.ID, name string, partitions ...string) *job.Job {
	return &job.Job{Id: id, Priority: 10, Reason: job.Reason_Priority, SubmittedAt: now - 100, Spec: &job.Spec{
		Name: name, User: "ada", Uid: 61001, Partitions: partitions, TimeLimit: 3600, Totals: &job.Totals{Nodes: 1, Cpus: 1, Memory: 500},
		Shape: &job.Shape{MemoryBasis: job.MemoryBasis_PER_CPU, Memory: 500}, Launch: &job.Launch{WorkDir: "/home/ada"}, Details: &job.Details{},
	}}
}

func sample() []*job.Job {
	running := waiting(1, "a-rather-long-name", "gpu")
	running.State, running.Reason, running.StartedAt = job.State_RUNNING, job.Reason_None, now-65
	running.Spec.Shape = &job.Shape{MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 2048, GpuType: "l40", GpusPerNode: 2}
	running.Allocation = &job.Allocation{Partition: "gpu", TimeLimit: 1800, Shares: []*job.Share{{Node: "g2", Cpus: 4, Memory: 2048, Tasks: 1, Gpus: []uint32{0, 1}}}}
	array := waiting(2, "array", "gpu")
	array.ArrayId, array.Spec.Array = 2, &job.Array{Throttle: 2}
	array.WaitingTasks = &job.Indexes{Ranges: []*job.Range{{First: 3, Last: 5, Step: 1}}}
	urgent := waiting(3, "urgent", "gpu")
	urgent.Priority, urgent.Reason, urgent.BeginAt = 20, job.Reason_BeginTime, now+60
	return []*job.Job{running, array, urgent, waiting(4, "either", "debug", "gpu")}
}

// serve answers every listing with the jobs, one to a page and with only the
// parts asked for, and returns the requests.
func serve(t *testing.T, jobs []*job.Job, unknown ...job.ID) chan *api.ListJobsRequest {
	requests := make(chan *api.ListJobsRequest, 1000)
	clitest.HandleStream(clitest.Start(t), api.ListJobs, func(r *api.ListJobsRequest, send func(*api.JobPage) error) error {
		requests <- r
		if err := send(&api.JobPage{Now: now, Cluster: "test", Unknown: unknown}); err != nil {
			return err
		}
		for _, j := range jobs {
			if len(r.Filter.States) > 0 && !slices.Contains(r.Filter.States, j.State) {
				continue
			}
			if j = j.CloneVT(); !r.Parts.Shape {
				j.Spec.Shape = nil
			}
			if !r.Parts.Launch {
				j.Spec.Launch = nil
			}
			if !r.Parts.Details {
				j.Spec.Details = nil
			}
			if err := send(&api.JobPage{Jobs: []*job.Job{j}}); err != nil {
				return err
			}
		}
		return nil
	})
	return requests
}

func TestListings(t *testing.T) {
	serve(t, sample())
	for _, c := range []struct{ env, args, want string }{
		{"", "", `             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)
                 4 debug,gpu   either      ada PD       0:00      1 (Priority)
                 3       gpu   urgent      ada PD       0:00      1 (BeginTime)
         2_[3-5%2]       gpu    array      ada PD       0:00      1 (Priority)
                 1       gpu a-rather      ada  R       1:05      1 g2
`},
		{"", "-h -r -S -i -o %i/%K", "4/N/A\n3/N/A\n2_5/5\n2_4/4\n2_3/3\n1/N/A\n"},
		{"", "-h -P -tpd -p gpu -o %i@%P", "3@gpu\n2_[3-5%2]@gpu\n4@gpu\n"},
		{"", "-h -tR -O tres-alloc:|,gres:|,MinMemory:|,TimeLeft:", "cpu=4,mem=2G,node=1,billing=4,gres/gpu=2|gres/gpu:l40:2|2G|28:55\n"},
		{"", "-h -tR --noconvert -o %m", "2048M\n"},
		{"", "-hs -o %i,%j,%N", "1.batch,batch,g2\n"},
		{"", "-h --steps=1.0", ""},
		{"", "-h -L matlab", ""},
		{"", "-M test -tR --only-job-state", "CLUSTER: test\n             JOBID ST\n                 1  R\n"},
		{"SLURM_TIME_FORMAT=%s", "-h --start -o %A:%S", "3:1800000060\n2:N/A\n4:N/A\n"},
		{"SQUEUE_FORMAT=%j", "-h -tR", "a-rather-long-name\n"},
		{"SQUEUE_FORMAT=%j", "-h -tR -O UserName:", "ada\n"},
		{"SLURM_BITSTR_LEN=4", "-h -tPD -Si -o %i", "2_[3...]\n3\n4\n"},
	} {
		if got := clitest.Run(Command, []string{c.env}, strings.Fields(c.args)...); got != (clitest.Outcome{Stdout: c.want}) {
			t.Errorf("%s squeue %s:\ngot  %+v\nwant %s", c.env, c.args, got, c.want)
		}
	}
}

func TestEachFieldAsksForThePartsThatItReads(t *testing.T) {
	jobs := sample()[:1]
	jobs[0].Spec.Details = &job.Details{Group: "lab", Comment: "c", AdminComment: "a", Wckey: "w", Requeue: new(true), Deadline: now}
	serve(t, jobs)
	for _, c := range jobColumns() {
		name, _, _ := strings.Cut(c.Name, ",")
		alone := clitest.Run(Command, nil, "-h", "-O", name+":")
		amongAll := clitest.Run(Command, nil, "-h", "-O", name+":", "-S", "mZk")
		if alone.Status != 0 || alone != amongAll {
			t.Errorf("%s alone gave %+v, but with every part %+v", name, alone, amongAll)
		}
	}
}

func TestRequests(t *testing.T) {
	requests := serve(t, nil)
	for args, want := range map[string]*api.ListJobsRequest{
		"":                    {Filter: &api.Filter{}, Parts: &api.Parts{}},
		"--job 7,8_2 --me":    {Filter: &api.Filter{Mine: true, Jobs: []*job.Ref{{Id: 7}, {Id: 8, Tasks: job.Index(2)}}}, Parts: &api.Parts{}},
		"-t cd -u a,b -o %Z":  {Filter: &api.Filter{Users: []string{"a", "b"}, States: []job.State{job.State_COMPLETED}}, Scope: api.ListJobsRequest_RECENT, Parts: &api.Parts{Launch: true}},
		"--start -w n[1-2]":   {Filter: &api.Filter{Nodes: []string{"n1", "n2"}, States: []job.State{job.State_PENDING}}, Parts: &api.Parts{Estimates: true}},
		"-n x -A y -q z -S k": {Filter: &api.Filter{Names: []string{"x"}, Accounts: []string{"y"}, Qos: []string{"z"}}, Parts: &api.Parts{Details: true}},
	} {
		if out := clitest.Run(Command, nil, strings.Fields(args)...); out.Status != 0 {
			t.Fatalf("squeue %s: %+v", args, out)
		}
		if got := <-requests; !got.EqualVT(want) {
			t.Errorf("squeue %s asked for %v, want %v", args, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	serve(t, nil, 99)
	for args, want := range map[string]string{
		"-j 99": "Invalid job id specified", "-j x": "Invalid job id", "12": "name jobs with -j", "-t sleepy": "not a job state",
		"-M other": "no cluster", "--yaml": "--json", "-O Colour": "Colour", "-S ?": "cannot sort", "-i 0": "at least 1",
	} {
		if got := clitest.Run(Command, nil, strings.Fields(args)...); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("squeue %s gave %+v, want an error with %q", args, got, want)
		}
	}
	if got := clitest.Run(Command, nil, "-h", "-j", "99,1"); got != (clitest.Outcome{}) {
		t.Errorf("an unknown job in a list gave %+v, want silence", got)
	}
}

func TestJSON(t *testing.T) {
	serve(t, sample())
	var document struct{ Jobs []describe.JobJSON }
	if err := json.Unmarshal([]byte(clitest.Run(Command, nil, "--json").Stdout), &document); err != nil || len(document.Jobs) != 4 {
		t.Fatalf("got %d jobs, %v", len(document.Jobs), err)
	}
	if j := document.Jobs[0]; j.JobState[0] != "RUNNING" || j.TimeLimit.Number != 30 || j.MemoryPerNode.Number != 2048 ||
		j.StandardOutput != "/home/ada/slurm-1.out" || !slices.Equal(j.GresDetail, []string{"gpu:l40:2(IDX:0-1)"}) {
		t.Errorf("the running job is %+v", j)
	}
	if j := document.Jobs[1]; j.ArrayTaskString != "3-5%2" || j.ArrayTaskID.Set || j.MemoryPerNode.Set {
		t.Errorf("the array is %+v", j)
	}
}

func BenchmarkBacklog(b *testing.B) {
	var jobs []*job.Job
	for id := range job.ID(20_000) {
		j := waiting(id+1, "wrap", "general")
		j.Spec.Shape, j.Spec.Launch, j.Spec.Details = nil, nil, nil
		jobs = append(jobs, j)
	}
	clitest.HandleStream(clitest.Start(b), api.ListJobs, func(_ *api.ListJobsRequest, send func(*api.JobPage) error) error {
		for page := range slices.Chunk(jobs, 1000) {
			if err := send(&api.JobPage{Now: now, Jobs: page}); err != nil {
				return err
			}
		}
		return nil
	})
	b.ReportAllocs()
	for b.Loop() {
		p := &cli.Process{Name: "squeue", Stdout: io.Discard}
		if err := run(p); err != nil {
			b.Fatal(err)
		}
		p.Client().Close()
	}
}
