// Package hardware finds out what this machine has, and how busy it is.
package hardware

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/node"
)

const (
	// maxCPUs is the most that Linux can be built for.
	maxCPUs    = 8192
	gpuTimeout = 20 * time.Second
)

// Detect describes the part of the machine that this process may use.
func Detect() *node.Hardware {
	h := topology(allowedCPUs(), func(cpu int, name string) string {
		return read(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name))
	})
	h.Memory = memoryInfo("MemTotal:")
	if limit := cgroup.MemoryLimit() >> 20; limit > 0 {
		h.Memory = min(h.Memory, limit)
	}
	var disk unix.Statfs_t
	if unix.Statfs(os.TempDir(), &disk) == nil {
		h.TmpDisk = disk.Blocks * uint64(disk.Bsize) >> 20
	}
	ctx, cancel := context.WithTimeout(context.Background(), gpuTimeout)
	defer cancel()
	if names, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=name", "--format=csv,noheader").Output(); err == nil {
		for name := range strings.Lines(string(names)) {
			h.Gpus = append(h.Gpus, &node.GPU{Type: gpuType(name)})
		}
	}
	return h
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

func allowedCPUs() []int {
	set := unix.NewCPUSet(maxCPUs)
	if unix.SchedGetaffinityDynamic(0, set) != nil {
		return []int{0}
	}
	var cpus []int
	for cpu := range maxCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// topology counts sockets, cores and threads. CPUs that do not divide evenly,
// as on a hybrid processor, are described as that many cores of one socket.
func topology(cpus []int, attribute func(cpu int, name string) string) *node.Hardware {
	sockets, cores := map[string]bool{}, map[[2]string]bool{}
	for _, cpu := range cpus {
		socket := attribute(cpu, "physical_package_id")
		sockets[socket] = true
		cores[[2]string{socket, attribute(cpu, "core_id")}] = true
	}
	n, s, c := uint32(len(cpus)), uint32(len(sockets)), uint32(len(cores))
	if sockets[""] || n%c != 0 || c%s != 0 {
		s, c = 1, n
	}
	return &node.Hardware{Cpus: n, Sockets: s, CoresPerSocket: c / s, ThreadsPerCore: n / c}
}

// gpuType shortens a product name to what people write in --gres: its first
// word with a digit, so "NVIDIA A100-SXM4-80GB" is "a100".
func gpuType(product string) string {
	words := strings.FieldsFunc(strings.ToLower(product), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	words = slices.DeleteFunc(words, func(word string) bool { return word == "nvidia" })
	model := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	switch {
	case model < 0:
		return strings.Join(words, "_")
	case strings.Trim(words[model], "0123456789") != "":
		return words[model]
	case model > 0:
		return words[model-1] + words[model] // a bare number would read as a count
	}
	return "gpu" + words[model]
}
