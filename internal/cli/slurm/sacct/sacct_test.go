package sacct

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/clitest"
	"quad/internal/cli/slurm"
	"quad/internal/job"
)

const now = 2000

// waiting is a job that has not started.
func waiting(id job.ID) *job.Job {
	return &job.Job{Id: id, SubmittedAt: 990, EligibleAt: 990, Spec: &job.Spec{
		Uid: 1000, User: "ada", Name: "a-rather-long-name", Partitions: []string{"general"}, TimeLimit: 5400,
		Totals:  &job.Totals{Nodes: 2, Cpus: 4, Memory: 1536},
		Shape:   &job.Shape{Constraint: "(intel|amd)&ib", MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 768},
		Launch:  &job.Launch{WorkDir: "/home/ada", Stdout: "%x.out"},
		Details: &job.Details{Group: "lab", Comment: "two\nlines"},
	}}
}

// ran is a job that started on two nodes, and is now in that state.
func ran(id job.ID, state job.State, stop *job.Stop, result *job.Result) *job.Job {
	j := waiting(id)
	j.State, j.Stop, j.Result, j.StartedAt = state, stop, result, 1000
	j.Allocation = &job.Allocation{Partition: "general", TimeLimit: 5400, Shares: []*job.Share{
		{Node: "n1", Cpus: 2, Memory: 768}, {Node: "n2", Cpus: 2, Memory: 768},
	}}
	if state.Ended() {
		j.EndedAt = 1100
	}
	return j
}

func failed() *job.Job {
	usage := &job.Usage{UserMicros: 61_250_000, SystemMicros: 5_000, PeakBytes: 3 << 20, ReadBytes: 1 << 19}
	return ran(7, job.State_FAILED, nil, &job.Result{ExitCode: 3, Usage: usage})
}

// serve answers every listing with these jobs, a page at a time and with only
// the parts asked for.
func serve(t testing.TB, jobs ...*job.Job) *clitest.Controller {
	c := clitest.Start(t)
	clitest.HandleStream(c, api.ListJobs, func(q *api.ListJobsRequest, send func(*api.JobPage) error) error {
		if err := send(&api.JobPage{Now: now, Cluster: "test"}); err != nil {
			return err
		}
		for chunk := range slices.Chunk(jobs, 500) {
			page := &api.JobPage{}
			for _, j := range chunk {
				sent, spec := *j, *j.Spec
				if sent.Spec = &spec; !q.Parts.Shape {
					spec.Shape = nil
				}
				if !q.Parts.Steps {
					sent.Steps = nil
				}
				if !q.Parts.Launch {
					spec.Launch = nil
				}
				if !q.Parts.Details {
					spec.Details = nil
				}
				page.Jobs = append(page.Jobs, &sent)
			}
			if err := send(page); err != nil {
				return err
			}
		}
		return nil
	})
	return c
}

func want(t *testing.T, line, output string, env ...string) {
	t.Helper()
	got := clitest.Run(Command, append(env, "SLURM_TIME_FORMAT=%s"), strings.Fields(line)...)
	if got != (clitest.Outcome{Stdout: output}) {
		t.Errorf("sacct %s: status %d, error %q, output\n%s\nwant\n%s", line, got.Status, got.Stderr, got.Stdout, output)
	}
}

func TestOutput(t *testing.T) {
	serve(t, failed())
	for line, output := range map[string]string{
		"": "" +
			"JobID           JobName  Partition    Account  AllocCPUS      State ExitCode \n" +
			"------------ ---------- ---------- ---------- ---------- ---------- -------- \n" +
			"7            a-rather-+    general                     4     FAILED      3:0 \n" +
			"7.batch           batch                                2     FAILED      3:0 \n",
		"-X -o jobid%3,STATE%-7,elapsed%3,start%2": "Job State   Ela St \n--- ------- --- -- \n  7 FAILED  00:01:40 10 \n",
		"-pX -o user -b":                                       "User|JobID|State|ExitCode|\nada|7|FAILED|3:0|\n",
		"-nP --delimiter=^|^ -o job -o stat,":                  "7^|^FAILED\n7.batch^|^FAILED\n",
		"-nP -j 7.batch -o jobid":                              "7.batch\n",
		"-nP -j 7.0 -o jobid":                                  "",
		"-nPX -j 7.batch -o jobid":                             "7\n",
		"-nP -o nodelist,nnodes,ntasks,alloctres":              "n[1-2]|2||billing=4,cpu=4,mem=1.50G,node=2\nn1|1|1|cpu=2,mem=768M,node=1\n",
		"-nP -o totalcpu,systemcpu,cputime,maxrss,maxdiskread": "01:01.255|00:00.005|00:06:40||\n01:01.255|00:00.005|00:03:20|3072K|0.50M\n",
		"-nP --units=G -o reqmem,maxrss":                       "1.50G|\n|0.00G\n",
		"-nP --noconvert -o reqmem,maxrss":                     "1536M|\n|3145728\n",
		"-nP -o submit,start,end,planned,timelimitraw":         "990|1000|1100|00:00:10|90\n1000|1000|1100||\n",
		"-nPX -o comment,group,workdir,constraints,stdout":     "two?lines|lab|/home/ada|(intel|amd)&ib|%x.out\n",
		"-nPX -o stdout --expand-patterns":                     "/home/ada/a-rather-long-name.out\n",
		"-nPX -o jobid -C ib,amd -i 2 -I 3-4 -k 90 -M all":     "7\n",
		"-nPX -o jobid -C i":                                   "",
		"-nPX -o jobid -i 1":                                   "",
		"-nPX -o jobid -I 5-":                                  "",
		"-nPX -o jobid -k 10 -K 80":                            "",
		"-nPX -o jobid -R priority":                            "",

		"-nPXT -S 1970-01-01T00:17:00Z -E 1970-01-01T00:17:30Z -o start,end,elapsedraw": "1020|1050|30\n",
	} {
		want(t, line, output)
	}
	want(t, "-nPX", "ada\n", "SACCT_FORMAT=user")
	want(t, "-nPX -o uid", "1000\n", "SACCT_FORMAT=user")
}

func TestHowJobsEnded(t *testing.T) {
	cancel := &job.Stop{State: job.State_CANCELLED, Uid: new(uint32(0))}
	neverStarted := waiting(1)
	neverStarted.State, neverStarted.Stop, neverStarted.EndedAt = job.State_CANCELLED, cancel, 995
	for _, c := range []struct {
		job  *job.Job
		rows string
	}{
		{waiting(1), "PENDING|0:0|Unknown|\n"},
		{neverStarted, "CANCELLED by 0|0:0|None|\n"},
		{ran(1, job.State_RUNNING, nil, nil), "RUNNING|0:0|1000|\nRUNNING|0:0|1000|\n"},
		{ran(1, job.State_COMPLETING, cancel, nil), "CANCELLED by 0|0:0|1000|\nRUNNING|0:0|1000|\n"},
		{ran(1, job.State_COMPLETED, nil, &job.Result{}), "COMPLETED|0:0|1000|\nCOMPLETED|0:0|1000|\n"},
		{ran(1, job.State_FAILED, nil, &job.Result{Signal: 9}), "FAILED|0:9|1000|\nCANCELLED|0:9|1000|\n"},
		{ran(1, job.State_CANCELLED, cancel, &job.Result{Cause: job.Result_STOPPED, Signal: 15}), "CANCELLED by 0|0:0|1000|\nCANCELLED|0:15|1000|\n"},
		{ran(1, job.State_TIMEOUT, nil, &job.Result{Cause: job.Result_TIME_LIMIT, ExitCode: 2, Message: "late"}), "TIMEOUT|0:0|1000|late\nCANCELLED|2:0|1000|\n"},
		{ran(1, job.State_OUT_OF_MEMORY, nil, &job.Result{Cause: job.Result_MEMORY_LIMIT, Signal: 9}), "OUT_OF_MEMORY|0:125|1000|\nOUT_OF_MEMORY|0:125|1000|\n"},
		{ran(1, job.State_NODE_FAIL, nil, nil), "NODE_FAIL|0:0|1000|\nCANCELLED|0:0|1000|\n"},
	} {
		serve(t, c.job)
		want(t, "-nP -o state,exitcode,start,systemcomment", c.rows)
	}
}

func TestArrays(t *testing.T) {
	task, rest := ran(6, job.State_RUNNING, nil, nil), waiting(5)
	task.ArrayId, rest.ArrayId = 5, 5
	rest.WaitingTasks, _ = job.ParseIndexes("1,3,5,7")
	serve(t, task, rest)
	want(t, "-nP -o jobid,jobidraw", "5_0|6\n5_0.batch|6.batch\n5_[1,3,5,7]|5\n")
	want(t, "-nPX -o jobid --array", "5_0\n5_1\n5_3\n5_5\n5_7\n")
	want(t, "-nPX -o jobid", "5_0\n5_[1,3...]\n", "SLURM_BITSTR_LEN=6")
	want(t, "-nP -o jobid -j 5_0.batch,5_[1-7]", "5_0.batch\n5_[1,3,5,7]\n")
}

// A field that forgot to declare a part would differ when it is asked for alone.
func TestEachFieldStandsAlone(t *testing.T) {
	serve(t, failed(), waiting(8))
	all := clitest.Run(Command, nil, "-nP", "--delimiter=\t", "-o", "ALL").Stdout
	for i, name := range fieldNames(fields()) {
		var column strings.Builder
		for line := range strings.Lines(all) {
			column.WriteString(strings.Split(strings.TrimSuffix(line, "\n"), "\t")[i] + "\n")
		}
		if got := clitest.Run(Command, nil, "-nP", "-o", name); got.Stdout != column.String() || got.Status != 0 {
			t.Errorf("%s alone is %+v, and among all fields %q", name, got, column.String())
		}
	}
	if got := clitest.Run(Command, nil, "-l"); got.Status != 0 {
		t.Errorf("--long: %s", got.Stderr)
	}
}

func TestSelection(t *testing.T) {
	noon := time.Date(2027, 3, 4, 12, 0, 0, 0, time.UTC)
	at, hour := noon.Unix(), int64(3600)
	for _, c := range []struct {
		line         string
		root, mine   bool
		since, until int64
	}{
		{line: "", mine: true, since: at - 12*hour},
		{line: "", root: true, since: at - 12*hour},
		{line: "-a", since: at - 12*hour},
		{line: "-u bob", since: at - 12*hour},
		{line: "-N n[1-2]", since: at - 12*hour},
		{line: "-j 1"},
		{line: "-j 1 -s R"},
		{line: "-s R", mine: true, since: at},
		{line: "-s R -S 11:00", mine: true, since: at - hour, until: at - hour},
		{line: "-S now-1hour -E now+1hour -s F", mine: true, since: at - hour, until: at + hour},
		{line: "-S 030327", mine: true, since: at - 36*hour},
	} {
		s := &settings{now: noon}
		if _, err := syntax().Parse(&cli.Process{Args: strings.Fields(c.line)}, s); err != nil {
			t.Fatal(err)
		}
		q, err := s.request(c.root)
		if err != nil || q.Filter.Mine != c.mine || q.Since != c.since || q.Until != c.until {
			t.Errorf("%+v: got %v, %v", c, q, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	serve(t, failed())
	for line, complaint := range map[string]string{
		"-o colour": `Invalid field requested: "colour"`, "-o allocgres": "use AllocTRES", "-o jobid%wide": "no valid width",
		"-o jobid%99999999": "no valid width", "-o ,": "names no field", "-j x": "not a job ID", "-j 1.x": "not a step",
		"-s asleep": "not a job state", "-S soon": "not a time", "-S now+1hour": "is after the end time",
		"--units=Q": "not a unit", "-i 3-2": "rising range", "-R tired": "not a reason", "-B": "needs the jobs named",
		"-M other": "no cluster", "--env-vars": "--env-vars is not supported", "12": "name jobs with -j",
	} {
		if got := clitest.Run(Command, nil, strings.Fields(line)...); got.Status != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, complaint) {
			t.Errorf("sacct %s: %+v; want a complaint of %q", line, got, complaint)
		}
	}
}

func TestBatchScript(t *testing.T) {
	clitest.Handle(serve(t, failed()), api.GetScript, func(*api.JobRequest) (*api.Script, error) {
		return &api.Script{Text: []byte("#!/bin/sh\n")}, nil
	})
	want(t, "-B -j 7", "Batch Script for 7\n"+strings.Repeat("-", 80)+"\n#!/bin/sh\n\n")
}

func TestJSON(t *testing.T) {
	serve(t, failed(), waiting(8))
	var document struct {
		Jobs []struct {
			State    struct{ Current []string }
			ExitCode slurm.ExitJSON `json:"exit_code"`
			Time     struct {
				Elapsed int64
				Limit   slurm.Number
			}
			TRES  struct{ Allocated slurm.TRES }
			Steps []struct{ Step struct{ ID string } }
		}
	}
	text := clitest.Run(Command, nil, "--json").Stdout
	if err := json.Unmarshal([]byte(text), &document); err != nil || len(document.Jobs) != 2 || strings.Contains(text, ": null") {
		t.Fatalf("%v in %s", err, text)
	}
	j := document.Jobs[0]
	if j.State.Current[0] != "FAILED" || j.ExitCode.ReturnCode.Number != 3 || j.Time.Elapsed != 100 || j.Time.Limit.Number != 90 ||
		j.TRES.Allocated[1].Count != 1536 || j.Steps[0].Step.ID != "7.batch" || len(document.Jobs[1].Steps) != 0 {
		t.Errorf("got %+v", document)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"jobid%-20,ALL", "%", "12_[1-3].batch,4.0", "2-8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if columns, err := columns(text, fields(), &api.Parts{}); err == nil && len(columns) == 0 {
			t.Errorf("%q gives %d columns", text, len(columns))
		}
		if s, err := parseSpan(text); err == nil && !s.has(s.low) {
			t.Errorf("%q gives the empty range %v", text, s)
		}
		if s := new(settings); s.addJobs(text) == nil && len(s.filter.Jobs) == 0 {
			t.Errorf("%q names no job, and so would select all", text)
		}
	})
}

// BenchmarkBacklog is "sacct -X" over 20,000 jobs, with the cost of serving them.
func BenchmarkBacklog(b *testing.B) {
	jobs := make([]*job.Job, 20_000)
	for i := range jobs {
		jobs[i] = waiting(job.ID(i + 1))
	}
	serve(b, jobs...)
	b.ReportAllocs()
	for b.Loop() {
		p := &cli.Process{Name: "sacct", Args: []string{"-X"}, Stdout: io.Discard, Stderr: io.Discard}
		if err := run(p); err != nil {
			b.Fatal(err)
		}
		p.Client().Close()
	}
}
