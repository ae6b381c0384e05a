package simulate

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/workload"
)

type fataler interface{ Fatal(...any) }

func settings(t fataler, text string) *site.Settings {
	s, err := site.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func run(t fataler, s *Site, order sched.Order, w *workload.Workload) ([]Outcome, *Measures) {
	under := s.Under(order)
	outcomes, err := Replay(under, w, nil)
	if err != nil {
		t.Fatal(err)
	}
	return outcomes, Measure(under, outcomes)
}

func TestEasyBackfillsOnlyWhatDelaysNobody(t *testing.T) {
	outcomes, m := run(t, Pool(settings(t, ""), 4), sched.Easy, &workload.Workload{Jobs: []workload.Job{
		{SubmittedAt: 0, CPUs: 2, Limit: 100, Runtime: 80},
		{SubmittedAt: 1, CPUs: 4, Limit: 100, Runtime: 20},
		{SubmittedAt: 2, CPUs: 2, Limit: 99, Runtime: 5},  // could run past 100
		{SubmittedAt: 3, CPUs: 2, Limit: 97, Runtime: 87}, // could not
		{SubmittedAt: 4, CPUs: 5, Limit: 10, Runtime: 10},
	}})
	for i, want := range []int64{0, 90, 110, 3} {
		if outcomes[i].StartedAt != want {
			t.Errorf("job %d started at %d, want %d", i, outcomes[i].StartedAt, want)
		}
	}
	if m.Jobs != 4 || m.Refused != 1 || m.TotalWait != 197 || m.MaxWait != 108 || m.Utilization != 424.0/460 ||
		m.MeanBoundedSlowdown != (1+109.0/20+113.0/10+1)/4 {
		t.Errorf("got %+v", m)
	}

	var page strings.Builder
	if err := WriteReport(&page, "<script>", []*Measures{m, m}); err != nil || strings.Contains(page.String(), "<script>") ||
		strings.Count(page.String(), "<polyline") != 2 {
		t.Errorf("the report: %v\n%s", err, &page)
	}
}

func TestPreemptedJobWaitsUntilItsLastRun(t *testing.T) {
	s := &Site{Settings: settings(t, `
		node = [{names = "n[1-2]", cpus = 4, memory = "8G"}]
		partition = [{name = "high", tier = 2, default = true}, {name = "low", preempt_mode = "requeue"}]`)}
	outcomes, m := run(t, s, sched.FairShare, &workload.Workload{Jobs: []workload.Job{
		{SubmittedAt: 0, CPUs: 8, Nodes: 2, Limit: 1000, Runtime: 500, Partition: "low"},
		{SubmittedAt: 100, CPUs: 8, Nodes: 2, Limit: 1000, Runtime: 50},
	}})
	if m.Jobs != 2 || outcomes[0].StartedAt != 150 || outcomes[1].StartedAt != 100 {
		t.Errorf("got %+v", outcomes)
	}
}

// No policy may see a runtime early: until a job ends, all must happen as it
// would have had that job run longer.
func TestNoPolicyKnowsARuntimeBeforeTheEnd(t *testing.T) {
	pool := Pool(settings(t, ""), 8)
	rapid.Check(t, func(t *rapid.T) {
		w := &workload.Workload{}
		for i := range rapid.IntRange(2, 30).Draw(t, "jobs") {
			limit := rapid.SampledFrom([]int64{60, 600, 6000}).Draw(t, "limit")
			w.Jobs = append(w.Jobs, workload.Job{
				SubmittedAt: int64(20 * i), CPUs: rapid.Uint32Range(1, 8).Draw(t, "cpus"), Limit: limit,
				Runtime: rapid.Int64Range(1, limit).Draw(t, "runtime"), User: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "user"),
			})
		}
		order := rapid.SampledFrom([]sched.Order{sched.Easy, sched.FairShare, sched.Responsive}).Draw(t, "order")
		before, m := run(t, pool, order, w)
		if m.Jobs != len(w.Jobs) {
			t.Fatalf("%d of %d jobs ran", m.Jobs, len(w.Jobs))
		}
		changed := rapid.IntRange(0, len(w.Jobs)-1).Draw(t, "changed")
		endedAt := before[changed].StartedAt + w.Jobs[changed].Runtime
		w.Jobs[changed].Runtime = w.Jobs[changed].Limit
		after, _ := run(t, pool, order, w)
		for i := range before {
			if min(before[i].StartedAt, after[i].StartedAt) < endedAt && before[i].StartedAt != after[i].StartedAt {
				t.Fatalf("job %d starts at %d or %d, as job %d will or will not end at %d", i, before[i].StartedAt, after[i].StartedAt, changed, endedAt)
			}
		}
	})
}
