package hardware

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
)

func TestDetect(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\necho NVIDIA A100-SXM4-80GB; echo NVIDIA L40S\n"
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	h := Detect()
	if int(h.Cpus) != runtime.NumCPU() || h.Sockets*h.CoresPerSocket*h.ThreadsPerCore != h.Cpus || h.Memory == 0 || h.Gres() != "gpu:a100:1,gpu:l40s:1" {
		t.Errorf("detected %v", h)
	}
	if Load().FreeMemory == 0 {
		t.Error("no memory is free")
	}
}

func TestTopology(t *testing.T) {
	// Two sockets of two cores of two threads.
	attribute := func(cpu int, name string) string {
		if name == "core_id" {
			return strconv.Itoa(cpu / 2 % 2)
		}
		return strconv.Itoa(cpu / 4)
	}
	for want, cpus := range map[[3]uint32][]int{{2, 2, 2}: {0, 1, 2, 3, 4, 5, 6, 7}, {1, 1, 2}: {2, 3}, {1, 3, 1}: {0, 1, 2}} {
		if h := topology(cpus, attribute); [3]uint32{h.Sockets, h.CoresPerSocket, h.ThreadsPerCore} != want {
			t.Errorf("%v: got %v, want %v", cpus, h, want)
		}
	}
}

func TestGPUType(t *testing.T) {
	for product, want := range map[string]string{
		"NVIDIA H100 80GB HBM3\n": "h100", "Tesla V100-PCIE-32GB": "v100", "NVIDIA GeForce RTX 4090": "rtx4090",
		"NVIDIA RTX A6000": "a6000", "NVIDIA TITAN V": "titan_v",
	} {
		if got := gpuType(product); got != want {
			t.Errorf("%q: got %q, want %q", product, got, want)
		}
	}
}
