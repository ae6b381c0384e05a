package quad

import (
	"encoding/csv"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/why"
	"quad/internal/workspace"
)

func wantOutput(t *testing.T, line string, wants ...string) {
	t.Helper()
	got := quad(line)
	for _, want := range wants {
		if got.Status != 0 || !strings.Contains(got.Stdout, want) {
			t.Errorf("%s gave %+v, want %q in it", line, got, want)
		}
	}
}

func TestWhyGivesTheCommandForItsAdvice(t *testing.T) {
	clitest.Handle(serve(t, record(7, job.State_PENDING, nil)), api.Why, func(q *api.JobRequest) (*api.Explanation, error) {
		if q.Job.Id == 8 {
			return &api.Explanation{Job: record(8, job.State_TIMEOUT, nil), Now: 200, Findings: []string{"it ran out\x1b of time"},
				NextTime: []*api.Suggestion{{Options: "--time=02:00:00", Reason: "an hour was too short"}}}, nil
		}
		return &api.Explanation{Job: record(q.Job.Id, job.State_PENDING, nil), Now: 690, Waiting: &why.Answer{
			Blockers:  []*why.Blocker{{Reason: job.Reason_Resources, Text: "it needs 2 CPUs"}},
			Partition: "general", Place: 2, Waiting: 1200, ExpectedStart: 690 + 5400, ExpectedNodes: "n1",
			Factors: &why.Factors{Priority: 5010, FairShare: &why.Term{Factor: 0.5, Weight: 10000}, Age: &why.Term{Factor: 0.01, Weight: 1000}},
			Advice:  []*why.Advice{{Options: "--time=00:30:00", Start: 690}, {Options: "--gpus=1", Start: 990}},
		}}, nil
	})
	wantOutput(t, "why", "Job 7 (fit) has waited 10 min.", "• It needs 2 CPUs.", "2nd of 1,200 waiting in general, with priority 5,010 (fair share 5,000, age 10)",
		"start in 1 h 30 min", "start now, 1 h 30 min sooner.\n      scontrol update JobId=7 TimeLimit=00:30:00\n", "submit it again with --gpus=1")
	wantOutput(t, "why 7 --json", `"command": null`, `"place": 2`, `"expected_start": "1970-01-01T01:41:30Z"`)
	wantOutput(t, "why 7 --csv", "7,advice,scontrol update JobId=7 TimeLimit=00:30:00,'--time=00:30:00,")
	wantOutput(t, "why 8", "ended 35 s ago: out of time.", "It ran out? of time.", "Next time", "--time=02:00:00")
}

func TestUsageKeepsTextInertInCSV(t *testing.T) {
	clitest.Handle(clitest.Start(t), api.SumUsage, func(q *api.SumUsageRequest) (*api.UsageReport, error) {
		if !q.Filter.Mine {
			t.Error("it asked for everyone's usage")
		}
		return &api.UsageReport{Rows: []*api.UsageRow{
			{User: "ada", Workspace: "optics", Jobs: 1, CpuSeconds: 1800},
			{User: "ada", Workspace: "=1+1,x", Jobs: 2, CpuSeconds: 7200000, GpuSeconds: 3600, UsedCpuSeconds: 30, EndedCpuSeconds: 120},
		}}, nil
	})
	wantOutput(t, "usage", "ada   =1+1,x        2      2,000       1.00             25%\n")
	records, err := csv.NewReader(strings.NewReader(quad("usage --csv").Stdout)).ReadAll()
	if err != nil || len(records) != 3 || !slices.Equal(records[1], []string{"ada", "'=1+1,x", "2", "2000", "1", "0.25"}) || records[2][5] != "" {
		t.Errorf("got %q, %v", records, err)
	}
	for _, line := range []string{"usage --by colour", "usage --per hour", "usage --since now --until yesterday", "usage --csv --json"} {
		if got := quad(line); got.Status != 1 || got.Stdout != "" {
			t.Errorf("%s gave %+v", line, got)
		}
	}
}

func TestPeriodsBeginAtMidnightWithinTheSpan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		since := rapid.Int64Range(1.7e9, 1.9e9).Draw(t, "since")
		until, per := since+rapid.Int64Range(1, 1e7).Draw(t, "length"), rapid.SampledFrom([]string{"day", "week", "month", "year"}).Draw(t, "per")
		instants, err := cuts(per, since, until)
		if err != nil {
			t.Fatal(err)
		}
		for _, instant := range instants {
			at := time.Unix(instant, 0)
			if instant <= since || instant >= until || at.Hour() > 1 || per == "week" && at.Weekday() != time.Monday || per == "month" && at.Day() != 1 {
				t.Fatalf("a %s begins at %s", per, at)
			}
			since = instant
		}
	})
}

func TestShareBlamesTheHighestLevelThatIsOver(t *testing.T) {
	clitest.Handle(clitest.Start(t), api.GetShares, func(*api.GetSharesRequest) (*api.Shares, error) {
		return &api.Shares{User: "ada", Policy: &api.Policy{HalfLife: 7 * 86400, FairShareWeight: 10000}, List: []*workspace.Share{
			{Workspace: "root", RawUsage: 360000},
			{Workspace: "optics", Depth: 1, NormShares: 0.5, RawUsage: 360000},
			{Workspace: "optics", User: "ada", Depth: 2, NormShares: 0.5, Factor: 0.75},
			{Workspace: "optics", User: "bob", Depth: 2, NormShares: 0.5, RawUsage: 360000},
		}}, nil
	})
	wantOutput(t, "share", "optics as a whole has used 100 hours, against 50.0 due", "fades to that in 7 days")
	if got := quad("share --csv").Stdout; got != "workspace,user,share,due_hours,used_hours,factor\noptics,,0.5,50,100,\noptics,ada,0.5,50,0,0.75\n" {
		t.Errorf("got %q", got)
	}
}

func TestSpeedupComparesMediansOfCompletedRuns(t *testing.T) {
	run := func(cpus uint32, seconds int64, state job.State) *job.Job {
		j := record(1, state, nil)
		j.Allocation.Shares[0].Cpus, j.EndedAt = cpus, j.StartedAt+seconds
		return j
	}
	const done = job.State_COMPLETED
	serve(t, run(8, 40, done), run(2, 100, done), run(2, 900, done), run(2, 120, done), run(8, 1, job.State_FAILED))
	wantOutput(t, "speedup --csv", "fit,2,3,120,0.0667,1,1\nfit,8,1,40,0.0889,0.75,3\n")
}

func TestCondoChangeKeepsWhatItDoesNotName(t *testing.T) {
	c, changes := clitest.Start(t), make(chan *workspace.Records, 1)
	clitest.Handle(c, api.GetRecords, func(*api.GetRecordsRequest) (*api.Records, error) {
		return &api.Records{Now: 1e9, Records: &workspace.Records{Condos: []*workspace.Condo{{Name: "old", Nodes: 2, Start: 5, End: 9, CapitalCost: 7}}}}, nil
	})
	clitest.Handle(c, api.ChangeRecords, func(q *api.ChangeRecordsRequest) (*api.ChangeRecordsReply, error) {
		changes <- q.Records
		return &api.ChangeRecordsReply{}, nil
	})
	for line, want := range map[string]*workspace.Condo{
		"condo change old --nodes 3 --end never": {Name: "old", Nodes: 3, Start: 5, CapitalCost: 7},
		"condo add new -w optics -p gpu -N 1":    {Name: "new", Workspace: "optics", Partition: "gpu", Nodes: 1, Start: 1e9, End: time.Unix(1e9, 0).AddDate(5, 0, 0).Unix()},
	} {
		if got := quad(line); got.Status != 0 {
			t.Fatalf("%s gave %+v", line, got)
		}
		if got := (<-changes).Condos; !got[len(got)-1].EqualVT(want) {
			t.Errorf("%s sent %v, want %v", line, got, want)
		}
	}
}

func TestBars(t *testing.T) {
	for length, want := range map[float64]string{0: "", math.NaN(): "", 1e-9: "▏", 0.125: "██▌", math.Inf(1): strings.Repeat("█", 20)} {
		if got := drawBar(length); got != want {
			t.Errorf("%v draws %q, want %q", length, got, want)
		}
	}
}

func TestEveryWaitingReasonHasWords(t *testing.T) {
	j := record(7, job.State_PENDING, nil)
	j.Spec.Qos = "brief"
	for number, name := range job.Reason_name {
		if j.Reason = job.Reason(number); j.Reason >= job.Reason_Licenses && remark(j) == name {
			t.Errorf("%s has no words", name)
		}
	}
	if j.Reason = job.Reason_QOSMaxGRESPerUser; !strings.HasPrefix(remark(j), "it would pass the limit of QOS brief on GPUs for each user") {
		t.Errorf("got %q", remark(j))
	}
}
