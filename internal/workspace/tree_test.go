package workspace

import (
	"strings"
	"testing"
	"time"
)

func TestNewTreeRefusesContradictions(t *testing.T) {
	for want, added := range map[string][]*Workspace{
		"does not exist":  {{Id: "a", Parent: "nowhere"}},
		"beneath itself":  {{Id: "a", Parent: "b"}, {Id: "b", Parent: "a"}},
		"exists already":  {{Id: "a", Parent: Root}, {Id: "a", Parent: Root}},
		"cannot be the":   {{Id: "a|b", Parent: Root}},
		"names the QOS":   {{Id: "a", Parent: Root, Terms: &Terms{Qos: []string{"gold"}}}},
		"is no trackable": {{Id: "a", Parent: Root, Terms: &Terms{Total: &Limits{Tres: map[string]uint64{"cpus": 1}}}}},
	} {
		r := Initial()
		r.Workspaces = append(r.Workspaces, added...)
		if _, err := NewTree(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestTermsAreInheritedButNotTotals(t *testing.T) {
	r := Initial()
	r.Workspaces = append(r.Workspaces, &Workspace{
		Id: "lab", Parent: Root, Members: []*Member{{User: "ann", Terms: &Terms{PerJob: &JobLimits{Tres: map[string]uint64{CPU: 8}}}}},
		Terms: &Terms{Total: &Limits{Jobs: new(uint32(1))}, PerJob: &JobLimits{Tres: map[string]uint64{CPU: 4, GPU: 1}}},
	})
	tree, err := NewTree(r)
	if err != nil {
		t.Fatal(err)
	}
	terms := tree.Terms(Association{"lab", "ann"})
	if most := terms.PerJob.Tres; terms.Total != nil || most[CPU] != 8 || most[GPU] != 1 || terms.Qos[0] != NormalQOS {
		t.Errorf("got %+v with %v", terms, most)
	}
}

func TestRepeatsOverlapOnlyWhenTheirHoursDo(t *testing.T) {
	daily := &Reservation{Start: 100, End: 200, Repeat: Reservation_DAILY}
	for start, want := range map[int64]bool{40*day + 199: true, 40*day + 200: false, 40 * day: false} {
		weekly := &Reservation{Start: start, End: start + 100, Repeat: Reservation_WEEKLY}
		if got := daily.Overlaps(weekly, 0, time.UTC); got != want {
			t.Errorf("from %d: got %v", start, got)
		}
	}
}
