package accounting

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/workspace"
)

// ran is an attempt with two CPUs and a GPU, which still runs if its end is zero.
func ran(user, on string, start, end int64) *job.Job {
	j := &job.Job{
		Spec: &job.Spec{User: user}, State: job.State_RUNNING, EligibleAt: start, StartedAt: start, EndedAt: end,
		Allocation: &job.Allocation{Shares: []*job.Share{{Node: on, Cpus: 2, Memory: 10, Gpus: []uint32{0}}}},
	}
	if end != 0 {
		j.State = job.State_COMPLETED
	}
	return j
}

func sum(t rapid.TB, request *api.SumUsageRequest, now int64, jobs ...*job.Job) []*api.UsageRow {
	sums, err := NewSums(request, now)
	for i := 0; err == nil && i < len(jobs); i++ {
		err = sums.Add(jobs[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	return sums.Rows()
}

func TestJobsAreClippedToEachPeriod(t *testing.T) {
	measured := ran("ada", "n1", 50, 250)
	measured.Result = &job.Result{Usage: &job.Usage{UserMicros: 100e6}}
	got := sum(t, &api.SumUsageRequest{Since: 100, Until: 1000, Cuts: []int64{200}, Keys: []api.SumUsageRequest_Key{api.SumUsageRequest_USER}}, 300,
		ran("bob", "n1", 290, 0), ran("bob", "n1", 200, 200), ran("bob", "n1", 10, 100), measured, &job.Job{Spec: &job.Spec{}})
	want := []*api.UsageRow{
		{Period: 100, User: "ada", Jobs: 1, Seconds: 100, CpuSeconds: 200, GpuSeconds: 100, NodeSeconds: 100, MemorySeconds: 1000, UsedCpuSeconds: 50, EndedCpuSeconds: 200},
		{Period: 200, User: "ada", Jobs: 1, Seconds: 50, CpuSeconds: 100, GpuSeconds: 50, NodeSeconds: 50, MemorySeconds: 500, UsedCpuSeconds: 25, EndedCpuSeconds: 100},
		{Period: 200, User: "bob", Jobs: 2, Seconds: 10, CpuSeconds: 20, GpuSeconds: 10, NodeSeconds: 10, MemorySeconds: 100},
	}
	if !slices.EqualFunc(got, want, (*api.UsageRow).EqualVT) {
		for _, row := range got {
			t.Errorf("got %+v", row)
		}
		t.Errorf("want %d rows", len(want))
	}
}

func TestSuspendedTimeIsLeftOut(t *testing.T) {
	j := ran("ada", "n1", 100, 0)
	j.SuspendedFor, j.SuspendedAt = 30, 200
	if rows := sum(t, &api.SumUsageRequest{}, 500, j); rows[0].Seconds != 70 {
		t.Errorf("it ran for %d s", rows[0].Seconds)
	}
}

func TestPeriodsAddUpToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		instant := rapid.Int64Range(1, 50)
		start := instant.Draw(t, "start")
		j := ran("ada", "n1", start, start+instant.Draw(t, "length"))
		cuts := slices.Sorted(slices.Values(rapid.SliceOf(instant).Draw(t, "cuts")))
		var seconds uint64
		for _, row := range sum(t, &api.SumUsageRequest{Cuts: cuts}, 100, j) {
			seconds += row.Seconds
		}
		if seconds != uint64(j.Elapsed(100)) {
			t.Fatalf("the periods come to %d s of %d", seconds, j.Elapsed(100))
		}
	})
}

func TestMalformedReportsAreRefused(t *testing.T) {
	for _, request := range []*api.SumUsageRequest{
		{Since: 5, Until: 4}, {Since: -1}, {Cuts: []int64{3, 2}}, {Cuts: []int64{11}}, {Keys: []api.SumUsageRequest_Key{99}},
	} {
		if _, err := NewSums(request, 10); !refusal.Is(err, refusal.Code_Invalid) {
			t.Errorf("%+v: %v", request, err)
		}
	}
}

func TestCondoReport(t *testing.T) {
	var nodes []*node.Node
	for name, feature := range map[string]string{"n1": "amd", "n2": "amd", "n3": "intel"} {
		nodes = append(nodes, &node.Node{Name: name, Features: []string{feature}, Partitions: []string{"main"}, Hardware: &node.Hardware{Cpus: 4}})
	}
	condo := &workspace.Condo{Name: "c", Partition: "main", Feature: "amd", Nodes: 1, Start: 100, End: 1100, CapitalCost: 5000}
	owners := ran("ada", "n1", 100, 200)
	owners.Id, owners.EligibleAt, owners.Allocation.Condo = 7, 60, "c"

	report := NewCondos([]*workspace.Condo{condo}, nodes, year, Span{0, 300}, 200)
	for _, j := range []*job.Job{owners, ran("bob", "n2", 125, 0), ran("bob", "n3", 1, 0)} {
		report.Add(j)
	}
	got := report.Accounts()[0]
	got.OperatingCost = math.Round(got.OperatingCost)
	// Others took 150 of the 600 spare CPU seconds, and so a quarter of the owner's 200.
	want := &api.CondoAccount{
		Condo: condo, Entitlement: &job.Totals{Nodes: 1, Cpus: 4}, EntitledCpuSeconds: 400, Jobs: 1, UsedCpuSeconds: 200, UsedGpuSeconds: 100,
		LentCpuSeconds: 50, LongestWait: 40, LongestWaitJob: 7, CapitalCost: 500, OperatingCost: 100,
	}
	if !got.EqualVT(want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}
