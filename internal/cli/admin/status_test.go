package admin

import (
	"os"
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/home"
	"quad/internal/node"
)

func TestStatusGroupsNodesAndNamesTheSilent(t *testing.T) {
	plain := &node.Hardware{Cpus: 8, Memory: 16384}
	s := Describe(home.Dir(t.TempDir()), &api.Cluster{Name: "campus", RunningJobs: 2, Trouble: "the disk is full", Nodes: []*node.Node{
		{Name: "n1", Hardware: plain, Responding: true},
		{Name: "g1", Hardware: &node.Hardware{Cpus: 1, Memory: 512, Gpus: []*node.GPU{{Type: "a100"}}}},
		{Name: "n2", Hardware: plain},
	}})
	var text strings.Builder
	if err := s.Write(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"Quad is degraded.", "n[1-2]: 8 CPUs, 16G of memory, no GPUs", "g1: 1 CPU, 512M of memory, gpu:a100:1",
		"2 running, 0 waiting", "no agent responds for g1,n2", "the disk is full",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &text)
		}
	}
}

func TestStatusTellsNeverStartedFromCrashed(t *testing.T) {
	dir := home.Dir(t.TempDir())
	wantDown := func(problem string) {
		t.Helper()
		if s := statusOf(dir); s.State != "down" || !slices.ContainsFunc(s.Problems, func(p string) bool { return strings.Contains(p, problem) }) {
			t.Errorf("status is %+v, want down because %s", s, problem)
		}
	}
	wantDown("no cluster is running")
	if err := os.WriteFile(dir.Socket(), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantDown("the controller has stopped")
}
