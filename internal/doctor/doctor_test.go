package doctor

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/home"
	"quad/internal/node"
)

func wantFindings(t *testing.T, r *Report, wants ...string) {
	t.Helper()
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintln(&text, f.Verdict, f.Check, f.Text)
	}
	for _, want := range wants {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &text)
		}
	}
}

func TestEachSilenceHasItsOwnCause(t *testing.T) {
	compute, r := &api.Roles{Compute: true}, &Report{}
	r.checkNodes(&api.Cluster{Version: "2", Nodes: []*node.Node{
		{Name: "n1"}, {Name: "n2"}, {Name: "n3"}, {Name: "n4"}, {Name: "n5"}, {Name: "n6"},
		{Name: "n7", Responding: true, Agent: &node.Agent{Version: "1", Isolation: "sampling"}},
	}}, &api.Roll{Awaited: []string{"n1", "n2"}, Members: []*api.Member{
		{Name: "n3", Roles: compute, RevokedAt: 1},
		{Name: "n4", Roles: compute, Problem: "clock skew: 100%"},
		{Name: "n5", Roles: compute},
		{Name: "n6", Roles: compute, Linked: true, Version: "2"},
		{Name: "n7", Roles: compute, Linked: true, Version: "1"},
	}})
	wantFindings(t, r, "warning link no machine has joined as n[1-2]", "warning link revoked: n3", "failed link n4 is refused: clock skew: 100%\n",
		"failed link no link from n5", "failed daemons no agent responds for n6;", "different release: Quad 1 runs on n7, and 2", "no cgroups on n7")
}

func TestMachinesAreComparedWithTheControllers(t *testing.T) {
	r := &Report{}
	r.checkMachines(&api.Inspections{
		Users: []string{"ada", "ghost"}, Controller: &api.Inspection{Uids: map[string]uint32{"ada": 1000}},
		Members: []*api.Inspection{
			{Name: "n1", FreeBytes: 1 << 40, Clock: -90_000},
			{Name: "n2", FreeBytes: 1 << 20},
			{Name: "n3", FreeBytes: 1 << 40, Uids: map[string]uint32{"ada": 1001}},
		},
	})
	wantFindings(t, r, "user ada is missing on n[1-2]", "user ada has UID 1001 on n3, but 1000", "user ghost is missing on the controller's",
		"clock skew: the clock of n1 is 1m30s behind", "failed disk n2 has only 1M free")
}

func TestAClusterThatIsDownIsStillExamined(t *testing.T) {
	dir := home.Dir(t.TempDir())
	if err := os.WriteFile(dir.Settings(), []byte("clustr = 1"), 0o644); err != nil {
		t.Fatal(err)
	}
	r := Examine(t.Context(), dir, nil)
	wantFindings(t, r, `did you mean "cluster"`, "failed daemons no cluster is running")
	if r.Healthy {
		t.Error("it is called healthy")
	}
}
