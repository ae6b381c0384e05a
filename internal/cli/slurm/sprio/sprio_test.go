package sprio

import (
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/why"
)

func TestListing(t *testing.T) {
	clitest.HandleStream(clitest.Start(t), api.ListPriorities, func(_ *api.ListPrioritiesRequest, send func(*api.PriorityPage) error) error {
		return send(&api.PriorityPage{Policy: &api.Policy{AgeWeight: 1000}, Jobs: []*api.JobPriority{{
			Job:     &job.Job{Id: 7, Spec: &job.Spec{User: "ada"}},
			Factors: []*why.Factors{{Partition: "a", Priority: 250, Age: &why.Term{Factor: 0.25, Weight: 1000}}, {Partition: "b", Priority: 900, Site: 900}},
		}}})
	})
	for line, want := range map[string]string{
		"-S -Y":      "JOBID PARTITION PRIORITY SITE AGE 7 b 900 900 0 7 a 250 0 250",
		"-h -n -p a": "7 a 0.00000006 0.2500000",
		"-h -w":      "Weights 1 1000",
	} {
		if got := clitest.Run(Command, nil, strings.Fields(line)...); strings.Join(strings.Fields(got.Stdout), " ") != want {
			t.Errorf("%s gave %+v, want %q", line, got, want)
		}
	}
}
