package limit

import (
	"strings"
	"testing"

	"quad/internal/job"
	"quad/internal/workspace"
)

func TestEveryReasonExists(t *testing.T) {
	var names []string
	for _, w := range wordings {
		names = append(names, strings.Fields(w.reasons)...)
	}
	for _, w := range wallWordings {
		names = append(names, w.reasons)
	}
	for _, name := range names {
		if _, ok := job.Reason_value[name]; !ok && name != "-" {
			t.Errorf("%s is no reason", name)
		}
	}
}

func TestWhichLimitPrevails(t *testing.T) {
	cpus := func(n uint64) *workspace.JobLimits {
		return &workspace.JobLimits{Tres: map[string]uint64{workspace.CPU: n}}
	}
	r := workspace.Initial()
	r.Workspaces[0].Terms = &workspace.Terms{PerJob: cpus(2)}
	r.Qos = append(r.Qos, &workspace.QOS{Name: "own", PerJob: cpus(8)}, &workspace.QOS{Name: "partition", PerJob: cpus(4)},
		&workspace.QOS{Name: "over", PerJob: cpus(16), Flags: []workspace.QOS_Flag{workspace.QOS_OverPartQOS}})
	tree, err := workspace.NewTree(r)
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		qos, partition string
		most           float64
		reason         job.Reason
	}{
		{"normal", "", 2, job.Reason_AssocMaxCpuPerJobLimit},
		{"own", "", 8, job.Reason_QOSMaxCpuPerJobLimit},
		{"own", "partition", 4, job.Reason_QOSMaxCpuPerJobLimit},
		{"over", "partition", 16, job.Reason_QOSMaxCpuPerJobLimit},
	} {
		rules := NewBook(tree).Rules(Holder{workspace.Association{Workspace: "root", User: "root"}, tt.qos, tt.partition})
		within, over := rules.Broken(&Demand{CPUs: tt.most}, 60), rules.Broken(&Demand{CPUs: tt.most + 1}, 60)
		if within != nil || over == nil || over.Reason() != tt.reason {
			t.Errorf("%+v: %v at the limit, and %v over it", tt, within, over)
		}
	}
}
