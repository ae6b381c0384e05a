// Package hardware finds out what this machine has and how busy it is, and
// shares its real CPUs and GPUs among the jobs of a node.
package hardware

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/gpu"
	"quad/internal/node"
	"quad/internal/pin"
)

type findings struct {
	hardware *node.Hardware
	cpus     []*pin.CPU
	gpus     gpu.Inventory
}

// survey always finds the CPUs and memory. The error says why it found no GPUs.
func survey(smi *gpu.SMI) (findings, error) {
	root := os.DirFS("/")
	allowed, err := pin.Allowed()
	if err != nil {
		allowed = pin.Set{0}
	}
	cpus := pin.Locate(root, allowed)
	h := &node.Hardware{Cpus: uint32(len(cpus)), Memory: memoryInfo("MemTotal:"), Ports: ports(root)}
	h.Sockets, h.CoresPerSocket, h.ThreadsPerCore = pin.Shape(cpus)
	if limit := cgroup.MemoryLimit() >> 20; limit > 0 {
		h.Memory = min(h.Memory, limit)
	}
	var disk unix.Statfs_t
	if unix.Statfs(os.TempDir(), &disk) == nil {
		h.TmpDisk = disk.Blocks * uint64(disk.Bsize) >> 20
	}
	gpus, err := gpu.Discover(context.Background(), smi, root)
	for _, device := range gpus.Devices {
		h.Gpus = append(h.Gpus, device.GPU)
	}
	return findings{h, cpus, gpus}, err
}

// Load says how busy the machine is now.
func Load() *node.Load {
	first, _, _ := strings.Cut(read("/proc/loadavg"), " ")
	average, _ := strconv.ParseFloat(first, 64)
	return &node.Load{Average: average, FreeMemory: memoryInfo("MemAvailable:")}
}

// read returns one of the kernel's files, or nothing where it is not offered.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// memoryInfo returns a figure of /proc/meminfo in MiB.
func memoryInfo(key string) uint64 {
	_, rest, _ := strings.Cut(read("/proc/meminfo"), key)
	var kib uint64
	_, _ = fmt.Sscan(rest, &kib)
	return kib >> 10
}
