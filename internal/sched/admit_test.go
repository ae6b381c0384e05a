package sched

import (
	"math"
	"strings"
	"testing"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/timespec"
)

func TestAdmitFillsIn(t *testing.T) {
	for _, tt := range []struct {
		spec       *job.Spec
		partitions string
		limit      int64
		totals     [4]uint64
	}{
		{ask("", 0, nil), "general", 60 * minute, [4]uint64{1, 1, 500, 0}},
		{ask("general debug general", 0, whole(1)), "general debug", 30 * minute, [4]uint64{1, 1, 500, 0}},
		{ask("gpu", 0, &job.Shape{GpusPerNode: 2}), "gpu", timespec.Unlimited, [4]uint64{1, 1, 500, 2}},
		{ask("", 5, &job.Shape{Tasks: 20, Spread: true}), "general", 5 * minute, [4]uint64{3, 20, 10000, 0}},
	} {
		for range 2 { // again, as after an update
			if _, err := New(campus()).Admit(tt.spec); err != nil {
				t.Fatal(err)
			}
			s, sum := tt.spec, tt.spec.Totals
			totals := [4]uint64{uint64(sum.Nodes), uint64(sum.Cpus), sum.Memory, uint64(sum.Gpus)}
			if strings.Join(s.Partitions, " ") != tt.partitions || s.TimeLimit != tt.limit || totals != tt.totals {
				t.Errorf("got %v for %d s with %v, want %s for %d s with %v", s.Partitions, s.TimeLimit, totals, tt.partitions, tt.limit, tt.totals)
			}
		}
	}
}

func TestAdmitRefuses(t *testing.T) {
	cfg := campus()
	add := func(p *node.Partition) {
		p.Nodes, p.Hidden, p.DefaultMemoryPerCpu = cfg.Partitions[0].Nodes, true, 1
		cfg.Partitions = append(cfg.Partitions, p)
	}
	add(&node.Partition{Name: "closed", State: node.Partition_DRAIN})
	add(&node.Partition{Name: "lab", AllowAccounts: []string{"physics"}})
	add(&node.Partition{Name: "wide", MinNodes: 2, MaxNodes: 3, MaxMemoryPerNode: 100})
	const never = refusal.Code_NeverFits
	for _, tt := range []struct {
		spec      *job.Spec
		code      refusal.Code
		msg, hint string
	}{
		{ask("nowhere", 0, nil), refusal.Code_UnknownPartition, "invalid partition specified: nowhere", "general, debug, gpu, low"},
		{ask("closed", 0, nil), refusal.Code_PartitionClosed, "is drain", "--partition=general"},
		{ask("lab", 0, nil), refusal.Code_Denied, "does not allow", "physics"},
		{ask("general debug", 31, nil), refusal.Code_TimeLimitTooLong, "00:31:00 exceeds the 00:30:00", "--time=00:30:00, or use --partition=general"},
		{ask("", 0, &job.Shape{MemoryBasis: perNode, Memory: 32001}), never, "--mem=32001M", "use --mem=32000M"},
		{ask("", 0, &job.Shape{CpusPerTask: 8, MemoryBasis: perCPU, Memory: 5120}), never, "--mem-per-cpu=5G", "--mem-per-cpu=4000M"},
		{ask("", 0, &job.Shape{MinNodes: 5, CpusPerTask: 9}), never, "at most 4 and 8", "use --nodes=4 and use --cpus-per-task=8"},
		{ask("", 0, &job.Shape{Tasks: 33}), never, "--ntasks=33", "--ntasks=32"},
		{ask("", 0, &job.Shape{MinNodes: 1, TasksPerNode: 9}), never, "--ntasks-per-node=9", "--ntasks-per-node=8"},
		{ask("", 0, &job.Shape{GpusPerNode: 1}), never, "it has no GPUs", "--partition=gpu"},
		{ask("gpu", 0, &job.Shape{GpusPerNode: 3, GpuType: "a100"}), never, "2 a100, 4 l40", "--gpus-per-node=2"},
		{ask("gpu", 0, &job.Shape{Gpus: 7}), never, "--gpus=7", "--gpus=6"},
		{ask("wide", 0, nil), never, "at least 2 nodes", "--nodes=2"},
		{ask("wide", 0, &job.Shape{MinNodes: 4}), never, "--nodes=4", "--nodes=3"},
		{ask("wide", 0, &job.Shape{MinNodes: 2, MemoryBasis: perNode, Memory: 101}), never, "--mem=101M", "--mem=100M"},
		{ask("", 0, &job.Shape{Constraint: "arm"}), never, "Invalid feature specification", "amd, ib, intel"},
		{ask("", 0, &job.Shape{Constraint: "intel&amd"}), never, "--constraint=intel&amd", "loosen"},
		{ask("", 0, &job.Shape{Constraint: "amd*2"}), refusal.Code_Invalid, `"*"`, ""},
		{ask("", 0, &job.Shape{RequiredNodes: "n9"}), refusal.Code_UnknownNode, "n9", "sinfo"},
		{ask("debug", 0, &job.Shape{RequiredNodes: "n2"}), never, "n2 is not in", "--partition=general"},
		{ask("", 0, &job.Shape{Reservation: "r"}), refusal.Code_UnknownReservation, `"r"`, "--reservation"},
		{ask("", 0, &job.Shape{Licenses: []*job.License{nil}}), refusal.Code_UnknownLicense, "license", "--licenses"},
		{ask("", 0, &job.Shape{Tasks: math.MaxUint32}), refusal.Code_TooLarge, "--ntasks", ""},
		{ask("", 0, &job.Shape{MemoryBasis: perCPU, Memory: math.MaxUint64}), refusal.Code_TooLarge, "memory", ""},
		{ask("", 0, &job.Shape{MemoryBasis: 9}), refusal.Code_Invalid, "memory", ""},
		{ask("", 0, &job.Shape{Sharing: -1}), refusal.Code_Invalid, "sharing", ""},
		{ask("", -1, nil), refusal.Code_Invalid, "time limit", ""},
		{ask("", 1, &job.Shape{TimeMin: 61}), refusal.Code_Invalid, "--time-min", ""},
	} {
		before := tt.spec.CloneVT()
		_, err := New(cfg).Admit(tt.spec)
		if err == nil {
			t.Errorf("admitted what should be refused with %q", tt.msg)
			continue
		}
		if r := refusal.From(err); r.Code != tt.code || !strings.Contains(r.Msg, tt.msg) || !strings.Contains(r.Hint, tt.hint) {
			t.Errorf("got %v: %v\nwant %v with %q and %q", r.Code, r, tt.code, tt.msg, tt.hint)
		}
		if tt.spec.SizeVT() != before.SizeVT() {
			t.Errorf("the spec refused with %q was changed", tt.msg)
		}
	}
}
