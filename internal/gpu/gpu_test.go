package gpu

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/node"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// driver is the files of the machine in testdata.
func driver() fstest.MapFS {
	root := fstest.MapFS{"proc/devices": {Data: []byte("Character devices:\n195 nvidia\n508 nvidia-caps-imex-channels\n511 nvidia-caps\n\nBlock devices:\n")}}
	for minor := range uint32(3) {
		root[fmt.Sprint("dev/nvidia", minor)] = &fstest.MapFile{Mode: fs.ModeDevice | fs.ModeCharDevice, Sys: &syscall.Stat_t{Rdev: unix.Mkdev(195, minor)}}
	}
	for path, minor := range map[string]int{"gi2": 156, "gi2/ci0": 157, "gi7": 201, "gi7/ci0": 202} {
		root["proc/driver/nvidia/capabilities/gpu1/mig/"+path+"/access"] = &fstest.MapFile{
			Data: fmt.Appendf(nil, "DeviceFileMinor: %d\nDeviceFileMode: 292\nDeviceFileModify: 1\n", minor),
		}
	}
	return root
}

func discover(t *testing.T, root fs.FS) (Inventory, []*node.GPU) {
	dir, err := filepath.Abs("testdata")
	check(t, err)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	inv, err := Discover(t.Context(), &SMI{}, root)
	check(t, err)
	var declared []*node.GPU
	for _, device := range inv.Devices {
		declared = append(declared, device.GPU)
	}
	return inv, declared
}

// replaceSMI puts a script in nvidia-smi's place.
func replaceSMI(t *testing.T, script string) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func numbers(files []uint64) string {
	var names []string
	for _, file := range files {
		names = append(names, fmt.Sprintf("%d:%d", unix.Major(file), unix.Minor(file)))
	}
	return strings.Join(names, " ")
}

func TestDiscover(t *testing.T) {
	inv, _ := discover(t, driver())
	var got []string
	for _, d := range inv.Devices {
		got = append(got, fmt.Sprintf("%s, %s, %d, %s, %s", d.Type, d.Model, d.Memory, d.Uuid, numbers(d.Files)))
	}
	if want := []string{
		"l40s, NVIDIA L40S, 46068, GPU-first, 195:2",
		"a100, NVIDIA A100-SXM4-80GB, 81920, GPU-second, 195:0",
		"3g.40gb, NVIDIA A100-SXM4-80GB MIG 3g.40gb, 40192, MIG-large, 195:1 511:156 511:157",
		"1g.10gb, NVIDIA A100-SXM4-80GB MIG 1g.10gb, 9728, MIG-small, 195:1 511:201 511:202",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDiscoverSaysWhyItFailed(t *testing.T) {
	replaceSMI(t, "echo Driver/library version mismatch; exit 18")
	if _, err := Discover(t.Context(), &SMI{}, driver()); err == nil || !strings.Contains(err.Error(), "version mismatch") {
		t.Errorf("got %v", err)
	}
}

func TestType(t *testing.T) {
	for product, want := range map[string]string{
		"NVIDIA H100 80GB HBM3": "h100", "Tesla V100-PCIE-32GB": "v100", "NVIDIA GeForce RTX 4090": "rtx4090",
		"NVIDIA RTX A6000": "a6000", "NVIDIA TITAN V": "titan_v",
	} {
		if got := typeOf(product); got != want {
			t.Errorf("%q: got %q, want %q", product, got, want)
		}
	}
}

func TestAccess(t *testing.T) {
	inv, declared := discover(t, driver())
	declared = append(declared, &node.GPU{Type: "declared"})
	const caps = " 511:156 511:157 511:201 511:202"
	for _, c := range []struct {
		job, task       []uint32
		confined        bool
		visible, denied string
	}{
		{nil, nil, true, "", "195:0 195:1 195:2" + caps},
		{nil, nil, false, "", ""},
		{[]uint32{1}, []uint32{1}, true, "0", "195:1 195:2" + caps},
		{[]uint32{0, 1}, []uint32{0, 1}, true, "0,1", "195:1" + caps},
		{[]uint32{0, 1}, []uint32{1}, true, "1", "195:1" + caps},
		{[]uint32{0, 1}, nil, true, "", "195:1" + caps},
		{[]uint32{1}, []uint32{1}, false, "GPU-second", ""},
		{[]uint32{3}, []uint32{3}, true, "MIG-small", "195:0 195:2 511:156 511:157"},
		{[]uint32{0, 2}, []uint32{0, 2}, true, "GPU-first,MIG-large", "195:0 511:201 511:202"},
		{[]uint32{4}, []uint32{4}, true, "by number", "195:0 195:1 195:2" + caps},
	} {
		access := inv.Access(declared, c.job, c.confined)
		env := access.Environment([]string{"SLURM_JOB_GPUS=by number", "CUDA_VISIBLE_DEVICES=by number"}, c.task)
		if !slices.Equal(env[:2], []string{"SLURM_JOB_GPUS=by number", "CUDA_VISIBLE_DEVICES=" + c.visible}) || numbers(access.Denied) != c.denied {
			t.Errorf("%+v: got %q, denied %s", c, env, numbers(access.Denied))
		}
	}
}

func TestGPUsWithNoDeviceAreOnlyCounted(t *testing.T) {
	inv, declared := discover(t, fstest.MapFS{})
	if access := inv.Access(declared, []uint32{1}, true); len(declared) != 4 || access != nil {
		t.Errorf("of %d GPUs, got %v", len(declared), access)
	}
}

func TestMeterChargesEachJobAcrossARestart(t *testing.T) {
	inv, declared := discover(t, driver())
	file, start := filepath.Join(t.TempDir(), "use"), time.Now()
	var m *Meter
	for range 2 {
		m = NewMeter(&SMI{}, inv, file)
		m.Begin("cards", inv.Access(declared, []uint32{0, 1}, true), start)
		m.Begin("slice", inv.Access(declared, []uint32{3}, true), start)
		check(t, m.Sample(t.Context(), start.Add(4*time.Second)))
		check(t, m.Sample(t.Context(), start.Add(10*time.Second)))
	}
	for run, want := range map[string]Use{"cards": {30 * time.Second, 1024 << 20}, "slice": {0, 512 << 20}} {
		got := m.Use(run)
		if m.End(run); got != want || m.Use(run) != (Use{}) {
			t.Errorf("%s used %+v, want %+v; once ended, %+v", run, got, want, m.Use(run))
		}
	}
}

func TestAHangingSMIStallsNothing(t *testing.T) {
	inv, declared := discover(t, driver())
	gate := filepath.Join(t.TempDir(), "gate")
	check(t, unix.Mkfifo(gate, 0o600))
	// The child keeps the output open when its parent is killed, as an unkillable process would.
	replaceSMI(t, "cat "+gate+" & wait")
	m := NewMeter(&SMI{}, inv, gate+".use")
	m.Begin("job", inv.Access(declared, []uint32{0}, true), time.Now())
	ctx, cancel := context.WithCancel(t.Context())
	sampled := make(chan error)
	go func() { sampled <- m.Sample(ctx, time.Now()) }()
	held, err := os.OpenFile(gate, os.O_WRONLY, 0)
	check(t, err)
	defer held.Close()

	if use := m.Use("job"); use != (Use{}) {
		t.Errorf("the job used %+v", use)
	}
	cancel()
	if first, second := <-sampled, m.Sample(t.Context(), time.Now()); first == nil || second == nil || !strings.Contains(second.Error(), "has not ended") {
		t.Errorf("got %v, and then %v", first, second)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"report.xml", "listing.txt"} {
		data, _ := os.ReadFile(filepath.Join("testdata", name))
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if cards, err := parseReport(data); err != nil && cards != nil {
			t.Errorf("got both %v and %v", cards, err)
		}
		for _, name := range parseListing(string(data)) {
			if name.profile == "" || !strings.Contains(string(data), name.uuid) {
				t.Errorf("got %+v", name)
			}
		}
	})
}
