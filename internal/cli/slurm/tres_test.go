package slurm

import (
	"testing"

	"quad/internal/job"
)

func TestMemoryKeepsHalvesOfAUnit(t *testing.T) {
	for mib, want := range map[uint64]string{0: "0", 500: "500M", 1024: "1G", 1536: "1.50G", 32000: "32000M", 64000: "62.50G", 1 << 20: "1T"} {
		if got := Memory(mib); got != want {
			t.Errorf("Memory(%d) = %q, want %q", mib, got, want)
		}
	}
}

func TestTRESOrders(t *testing.T) {
	totals := &job.Totals{Nodes: 1, Cpus: 4, Memory: 3072, Gpus: 2}
	for want, list := range map[string]TRES{
		"cpu=4,mem=3G,node=1,billing=4,gres/gpu=2": JobTRES(totals),
		"billing=4,cpu=4,gres/gpu=2,mem=3G,node=1": JobTRES(totals).ByName(),
		"cpu=4,mem=3G,node=1,gres/gpu=2":           UnbilledTRES(totals),
		"":                                         JobTRES(nil),
	} {
		if got := list.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
