package seff

import (
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
)

func TestReports(t *testing.T) {
	spec := &job.Spec{
		User: "ada", Totals: &job.Totals{Nodes: 1, Cpus: 1, Memory: 500},
		Shape: &job.Shape{MemoryBasis: job.MemoryBasis_PER_CPU}, Details: &job.Details{Group: "lab"},
	}
	array := []*job.Job{{
		Id: 6, ArrayId: 5, Spec: spec, State: job.State_TIMEOUT, StartedAt: 100, EndedAt: 160,
		Allocation: &job.Allocation{Shares: []*job.Share{{Node: "n1", Cpus: 4, Memory: 2048}}},
		Result:     &job.Result{Message: "it reached its limit of 1:00", Usage: &job.Usage{UserMicros: 50e6, SystemMicros: 10e6, PeakBytes: 256 << 20}},
	}, {
		Id: 7, ArrayId: 5, ArrayTask: 1, Spec: spec, State: job.State_CANCELLED,
	}, {
		Id: 5, ArrayId: 5, WaitingTasks: job.Index(2), Spec: spec,
	}}
	clitest.HandleStream(clitest.Start(t), api.ListJobs, func(q *api.ListJobsRequest, send func(*api.JobPage) error) error {
		if q.Filter.Jobs[0].Id != 5 {
			return send(&api.JobPage{Cluster: "test"})
		}
		return send(&api.JobPage{Cluster: "test", Jobs: array})
	})

	const want = `Job ID: 6
Array Job ID: 5_0
Cluster: test
User/Group: ada/lab
State: TIMEOUT (exit code 0)
Ended because: it reached its limit of 1:00
Nodes: 1
Cores per node: 4
CPU Utilized: 00:01:00
CPU Efficiency: 25.00% of 00:04:00 core-walltime
Job Wall-clock time: 00:01:00
Memory Utilized: 256.00 MB
Memory Efficiency: 12.50% of 2.00 GB (512.00 MB/core)

Job ID: 7
Array Job ID: 5_1
Cluster: test
User/Group: ada/lab
State: CANCELLED (exit code 0)
Cores: 1
Efficiency not available: the job never started.

Job ID: 5
Array Job ID: 5_[2]
Cluster: test
User/Group: ada/lab
State: PENDING
Cores: 1
Efficiency not available for jobs in the PENDING state.
`
	if got := clitest.Run(Command, nil, "5"); got != (clitest.Outcome{Stdout: want}) {
		t.Errorf("got %+v", got)
	}
	for line, complaint := range map[string]string{"": "no job is named", "9": "Job not found: 9", "x": "not a job ID", "-d 5": "-d is not supported"} {
		if got := clitest.Run(Command, nil, strings.Fields(line)...); got.Status != 1 || !strings.Contains(got.Stderr, complaint) {
			t.Errorf("seff %s: %+v; want a complaint of %q", line, got, complaint)
		}
	}
}
