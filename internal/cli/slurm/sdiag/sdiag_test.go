package sdiag

import (
	"strings"
	"testing"

	"quad/internal/api"
)

func TestReportHasTheLabelsThatMonitorsRead(t *testing.T) {
	got := report(&api.Statistics{JobsSubmitted: 3, Schedule: &api.Timing{Count: 4, TotalMicros: 100}})
	for _, want := range []string{"Jobs submitted: 3\n", "Main schedule statistics (microseconds):\n", "\tTotal cycles: 4\n\tMean cycle:   25\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
