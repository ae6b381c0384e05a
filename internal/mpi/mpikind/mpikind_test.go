package mpikind

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Kind{"": Default, "none": None, "pmi2": PMI2, "pmix": PMIx, "pmix_v4": PMIx, "mpi/pmix": PMIx} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"list", "openmpi", "pmix_v", "PMIX", "cray_shasta"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %q, want an error", text, got)
		}
	}
}
