package cgroup

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// dialect is what a version calls the things that both have.
type dialect struct{ peak, events, anonymous, mapped string }

var dialects = map[int]dialect{
	1: {"memory.max_usage_in_bytes", "memory.oom_control", "total_rss", "total_mapped_file"},
	2: {"memory.peak", "memory.events", "anon", "file_mapped"},
}

// Usage is what the kernel counted during one job or step.
type Usage struct {
	// Peak is in bytes, cached files included. It is zero if the kernel keeps none.
	Peak     uint64
	OOMKills uint64
}

// memory is the memory controller of a job's group or a step's.
type memory struct {
	dir     string
	version int
	// Every job needs these files, so they are kept open.
	peak, events int
}

func (m *memory) open() (err error) {
	names := dialects[m.version]
	if m.peak, err = open(m.dir, names.peak, unix.O_RDWR); err != nil {
		m.peak, _ = open(m.dir, names.peak, unix.O_RDONLY)
	}
	m.events, err = open(m.dir, names.events, unix.O_RDONLY)
	return err
}

func (m *memory) limit(bytes uint64) error {
	if m.version == 2 {
		return errors.Join(set(m.dir, "memory.max", amount(bytes, "max")), setIfOffered(m.dir, "memory.swap.max", "0"))
	}
	// The limit that counts swap may at no moment be the lower.
	return errors.Join(
		setIfOffered(m.dir, "memory.memsw.limit_in_bytes", "-1"),
		set(m.dir, "memory.limit_in_bytes", amount(bytes, "-1")),
		setIfOffered(m.dir, "memory.memsw.limit_in_bytes", amount(bytes, "-1")),
		setIfOffered(m.dir, "memory.swappiness", "0"))
}

func amount(n uint64, none string) string {
	if n == 0 {
		return none
	}
	return strconv.FormatUint(n, 10)
}

// Resident is the bytes that the group's processes have in memory now.
func (m *memory) Resident() uint64 {
	names, stat := dialects[m.version], get(m.dir, "memory.stat")
	return counter(stat, names.anonymous) + counter(stat, names.mapped)
}

func (m *memory) usage() Usage {
	return Usage{Peak: number(reread(m.peak)), OOMKills: counter(reread(m.events), "oom_kill")}
}

func reread(fd int) string {
	var buffer [256]byte
	n, _ := unix.Pread(fd, buffer[:], 0)
	return string(buffer[:max(n, 0)])
}
