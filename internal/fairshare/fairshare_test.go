package fairshare

import (
	"math"
	"testing"

	"quad/internal/workspace"
)

const halfLife = 1000

func member(w, user string) Payer {
	return Payer{Association: workspace.Association{Workspace: w, User: user}}
}

func treeOf(t *testing.T, members map[string][]string) *workspace.Tree {
	t.Helper()
	r := workspace.Initial()
	for id, users := range members {
		w := &workspace.Workspace{Id: id, Parent: workspace.Root}
		for _, user := range users {
			w.Members = append(w.Members, &workspace.Member{User: user})
		}
		r.Workspaces = append(r.Workspaces, w)
	}
	tree, err := workspace.NewTree(r)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

func TestUsageHalvesAndSurvivesRestart(t *testing.T) {
	tree, ann := treeOf(t, map[string][]string{"lab": {"ann"}}), member("lab", "ann")
	l := NewLedger(tree, halfLife)
	l.Charge(ann, workspace.CPU, 4, 0, 0)
	l.Charge(ann, workspace.CPU, -4, halfLife, halfLife)
	want := 4 * halfLife / math.Ln2 / 2
	restarted := NewLedger(tree, halfLife)
	restarted.Restore(l.Statement(halfLife).Usage(), halfLife+1)
	if got, later := l.Spent(ann, workspace.CPU, halfLife), restarted.Spent(ann, workspace.CPU, 2*halfLife); !near(got, want) || !near(later, want/2) {
		t.Errorf("got %v and then %v, want %v and half that", got, later, want)
	}
}

func TestLeaversUsageStaysWithWorkspace(t *testing.T) {
	l := NewLedger(treeOf(t, map[string][]string{"lab": {"ann"}}), 0)
	l.Charge(member("lab", "ann"), workspace.CPU, 1, 0, 10)
	l.Charge(member("lab", "ann"), workspace.CPU, -1, 10, 10)
	l.SetTree(treeOf(t, map[string][]string{"lab": nil}), 10)
	if own, all := l.Spent(member("lab", "ann"), workspace.CPU, 10), l.Spent(member("root", ""), workspace.CPU, 10); own != 0 || all != 10 {
		t.Errorf("the leaver has %v and the cluster %v, want 0 and 10", own, all)
	}
}

func TestFairTree(t *testing.T) {
	tree := treeOf(t, map[string][]string{"busy": {"ann", "bob"}, "quiet": {"cat", "dan"}})
	usage := &workspace.Usage{List: []*workspace.Consumption{
		{Workspace: "busy", User: "ann", Seconds: map[string]float64{workspace.Billing: 90}},
		{Workspace: "quiet", User: "cat", Seconds: map[string]float64{workspace.Billing: 5}},
		{Workspace: "quiet", User: "dan", Seconds: map[string]float64{workspace.Billing: 5}},
	}}
	want := map[string]float64{"root": 1, "cat": 0.8, "dan": 0.8, "bob": 0.4, "ann": 0.2}
	for _, row := range Shares(tree, usage) {
		if !near(row.Factor, want[row.User]) {
			t.Errorf("%q in %s has the factor %v, want %v", row.User, row.Workspace, row.Factor, want[row.User])
		}
		if row.Workspace == "busy" && row.User == "" && (!near(row.Level, 1.0/3/0.9) || row.Seconds[workspace.Billing] != 90) {
			t.Errorf("the busy workspace is %+v", row)
		}
	}
}
