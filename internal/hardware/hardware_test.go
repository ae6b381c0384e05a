package hardware

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/pin"
)

func open(t *testing.T) *Machine {
	m := Open(t.TempDir(), nil, slog.New(slog.DiscardHandler))
	t.Cleanup(m.Close)
	return m
}

func TestOpenDetects(t *testing.T) {
	smi, err := filepath.Abs("../gpu/testdata")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", smi+":"+os.Getenv("PATH"))
	h := open(t).Hardware
	if int(h.Cpus) != runtime.NumCPU() || h.Sockets*h.CoresPerSocket*h.ThreadsPerCore != h.Cpus || h.Memory == 0 || len(h.Gpus) != 4 {
		t.Errorf("detected %v", h)
	}
	if Load().FreeMemory == 0 {
		t.Error("no memory is free")
	}
}

func TestGrantsOutliveTheirAgent(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("there is only one CPU")
	}
	t.Setenv("TMPDIR", t.TempDir())
	m := open(t)
	cpuOf := func(id job.ID) pin.Set {
		return m.Grant(&job.Run{Job: id}, m.Hardware, &job.Share{Cpus: 1}, nil).Limits(0, 0).CPUs
	}
	first := cpuOf(1)
	if again := cpuOf(1); len(first) != 1 || !slices.Equal(again, first) {
		t.Fatalf("got %s, and then %s", first, again)
	}
	kept := m.grants[runKey{job: 1}].CloneVT()
	m.Close()

	m = open(t)
	m.Adopt(&job.Run{Job: 1}, kept)
	if second := cpuOf(2); len(second) != 1 || slices.Equal(second, first) {
		t.Errorf("beside a job on %s, another got %s", first, second)
	}
	m.Release(&job.Run{Job: 1}, &job.Result{})
	if third := cpuOf(3); !slices.Equal(third, first) {
		t.Errorf("after the job on %s, another got %s", first, third)
	}
}

func TestPorts(t *testing.T) {
	dir := t.TempDir()
	const smpquery = `#!/bin/sh
[ "$*" = "-C mlx5_0 -P 1 -D nodeinfo 0,1" ] || exit 255
echo '# Node info: DR path slid 65535; dlid 65535; 0,1
NodeType:........................Switch
SystemGuid:......................0x0000000000200000
Guid:............................0x0000000000200001'
`
	if err := os.WriteFile(filepath.Join(dir, "smpquery"), []byte(smpquery), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	root := fstest.MapFS{}
	for adapter, attributes := range map[string][3]string{
		"mlx5_0": {"InfiniBand", "4: ACTIVE", "200 Gb/sec (4X HDR)"}, "mlx5_1": {"InfiniBand", "1: DOWN", "2.5 Gb/sec (1X SDR)"},
		"mlx5_2": {"Ethernet", "4: ACTIVE", "25 Gb/sec (1X EDR)"}, "mlx5_3": {"InfiniBand", "4: ACTIVE", "100 Gb/sec (4X EDR)"},
	} {
		for i, name := range []string{"link_layer", "state", "rate"} {
			root["sys/class/infiniband/"+adapter+"/ports/1/"+name] = &fstest.MapFile{Data: []byte(attributes[i] + "\n")}
		}
	}
	want := []*node.Port{
		{Name: "mlx5_0:1", Active: true, Gigabits: 200, Switch: "ib-0000000000200001"},
		{Name: "mlx5_1:1", Gigabits: 2}, {Name: "mlx5_3:1", Active: true, Gigabits: 100},
	}
	if got := ports(root); !slices.EqualFunc(got, want, (*node.Port).EqualVT) {
		t.Errorf("got %v, want %v", got, want)
	}
}
