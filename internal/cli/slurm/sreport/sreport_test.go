package sreport

import (
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/workspace"
)

func TestReports(t *testing.T) {
	c, records := clitest.Start(t), workspace.Initial()
	records.Workspaces = append(records.Workspaces, &workspace.Workspace{Id: "science", Parent: "root"}, &workspace.Workspace{Id: "optics", Parent: "science"})
	c.KeepRecords(records, 0)
	clitest.Handle(c, api.SumUsage, func(q *api.SumUsageRequest) (*api.UsageReport, error) {
		return &api.UsageReport{Cluster: "test", Now: q.Until, Capacity: &job.Totals{Cpus: 10}, Rows: []*api.UsageRow{
			{User: "ada", Workspace: "gone", Cpus: 1, Jobs: 1, CpuSeconds: 3600},
			{User: "ada", Workspace: "optics", Cpus: 4, Jobs: 2, CpuSeconds: 7200, GpuSeconds: 600},
			{User: "bob", Workspace: "science", Cpus: 64, Jobs: 1, CpuSeconds: 18000},
		}}, nil
	})
	for line, want := range map[string]string{
		"-t hourper cluster util format=alloc,idle,reported":            "8(80.00%)|2(20.00%)|10(100.00%)\n",
		"-t hour cluster accountutil tree format=account,login,used":    "root||8\n gone||1\n  gone|ada|1\n science||7\n  science|bob|5\n  optics||2\n   optics|ada|2\n",
		"cluster UserUtilizationByAccount accounts=science format=l,us": "bob|300\nada|120\n",
		"-T gres/gpu user top group topcount=1":                         "test|ada||gone, optics|gres/gpu|10\n",
		"job sizes grouping=4,16 printjobcount acctasparent":            "test|gone|1|0|0|1|25.00%\ntest|science|0|2|1|3|75.00%\n",
	} {
		if got := clitest.Run(Command, nil, strings.Fields("-nP "+line+" start=now-1hour end=now")...); got != (clitest.Outcome{Stdout: want}) {
			t.Errorf("%s gave %+v, want %q", line, got, want)
		}
	}
}
