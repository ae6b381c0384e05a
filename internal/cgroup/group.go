package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxResidue is the most memory that one job may leave charged to a group, as
// cached files, for the next to inherit.
const maxResidue = 16 << 20

// dialect is what a version calls the things that both have.
type dialect struct{ peak, events, anonymous, mapped string }

var dialects = map[int]dialect{
	1: {"memory.max_usage_in_bytes", "memory.oom_control", "total_rss", "total_mapped_file"},
	2: {"memory.peak", "memory.events", "anon", "file_mapped"},
}

// Limits is what a job may use. Zero means no limit.
type Limits struct {
	// Memory is in bytes, and counts swap.
	Memory uint64
	// Processes counts threads too.
	Processes uint64
}

// Usage is what the kernel counted during one job.
type Usage struct {
	// Peak is in bytes, cached files included. It is zero if the kernel keeps none.
	Peak     uint64
	OOMKills uint64
}

// Group is a cgroup that holds one job after another, since making one costs
// more than a short job does.
//
// Begin, Adopt, Leave and Close must be called from one locked thread that is
// not the process's first: in version 1 that thread enters the group to fork,
// and the first would bring the process's memory with it.
type Group struct {
	path    Path
	version int
	limits  Limits
	last    Usage
	inside  bool

	// The files that every job needs are kept open.
	claims, entrances, exits []int
	peak, events             int
}

// New returns the group at a path. It is made when its first job begins.
func New(path Path) *Group {
	return &Group{path: path, version: version(filepath.Dir(path[0])), peak: -1, events: -1}
}

// Begin readies the group for a job.
func (g *Group) Begin(limits Limits) error {
	if g.last.OOMKills > 0 || g.last.Peak > maxResidue || limits.Memory < g.limits.Memory && limits.Memory < 16*maxResidue {
		if err := g.Close(); err != nil {
			return err
		}
	}
	var err error
	if g.claims == nil {
		err = g.create()
	}
	if err == nil && limits != g.limits {
		err = g.limit(limits)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("set up cgroup %s: %w", g.path[0], err), g.Close())
	}
	// Version 2 cannot reset the peak before Linux 6.12; it is then at most maxResidue too high.
	_, _ = unix.Pwrite(g.peak, []byte("0"), 0)
	return nil
}

func (g *Group) create() error {
	keep := func(fds *[]int, fd int, err error) error {
		if err == nil {
			*fds = append(*fds, fd)
		}
		return err
	}
	for _, dir := range g.path {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		fd, err := claim(dir)
		if err := keep(&g.claims, fd, err); err != nil {
			return err
		}
		if g.version == 2 {
			continue
		}
		entrance, inErr := open(dir, "tasks", unix.O_WRONLY)
		exit, outErr := open(filepath.Dir(dir), "tasks", unix.O_WRONLY)
		if err := errors.Join(keep(&g.entrances, entrance, inErr), keep(&g.exits, exit, outErr)); err != nil {
			return err
		}
	}
	names := dialects[g.version]
	var err error
	if g.peak, err = open(g.path[0], names.peak, unix.O_RDWR); err != nil {
		g.peak, _ = open(g.path[0], names.peak, unix.O_RDONLY)
	}
	g.events, err = open(g.path[0], names.events, unix.O_RDONLY)
	return err
}

func open(dir, name string, access int) (int, error) {
	return unix.Open(filepath.Join(dir, name), access|unix.O_CLOEXEC, 0)
}

func (g *Group) limit(limits Limits) error {
	amount := func(n uint64, none string) string {
		if n == 0 {
			return none
		}
		return strconv.FormatUint(n, 10)
	}
	// Swap accounting and the pids controller are not on every machine.
	optional := func(dir, name, value string) error {
		if err := set(dir, name, value); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	g.limits = limits
	memory := g.path[0]
	pidsErr := optional(g.path[len(g.path)-1], "pids.max", amount(limits.Processes, "max"))
	if g.version == 2 {
		return errors.Join(pidsErr, set(memory, "memory.max", amount(limits.Memory, "max")), optional(memory, "memory.swap.max", "0"))
	}
	// The limit that counts swap may at no moment be the lower.
	return errors.Join(pidsErr,
		optional(memory, "memory.memsw.limit_in_bytes", "-1"),
		set(memory, "memory.limit_in_bytes", amount(limits.Memory, "-1")),
		optional(memory, "memory.memsw.limit_in_bytes", amount(limits.Memory, "-1")),
		optional(memory, "memory.swappiness", "0"))
}

// Adopt arranges that a child which this thread forks with attr starts in the
// group. The thread may stay inside from one short job to the next, but must
// Leave before a job has had time to fill the group's memory.
func (g *Group) Adopt(attr *syscall.SysProcAttr) error {
	if g.version == 2 {
		attr.UseCgroupFD, attr.CgroupFD = true, g.claims[0]
		return nil
	}
	return g.move(true, g.entrances)
}

// Leave takes the calling thread out of the group, if Adopt put it there.
func (g *Group) Leave() error { return g.move(false, g.exits) }

func (g *Group) move(inside bool, taskFiles []int) error {
	if g.inside == inside {
		return nil
	}
	for _, fd := range taskFiles {
		// Naming the thread as zero spares the kernel a lock that takes milliseconds.
		if _, err := unix.Write(fd, []byte("0")); err != nil {
			return fmt.Errorf("move a thread for cgroup %s: %w", g.path[0], err)
		}
	}
	g.inside = inside
	return nil
}

// Resident is the bytes that the group's processes have in memory now.
func (g *Group) Resident() uint64 {
	names, stat := dialects[g.version], get(g.path[0], "memory.stat")
	return counter(stat, names.anonymous) + counter(stat, names.mapped)
}

// End returns what the job since Begin used.
func (g *Group) End() Usage {
	g.last = Usage{Peak: number(reread(g.peak)), OOMKills: counter(reread(g.events), "oom_kill")}
	return g.last
}

func reread(fd int) string {
	var buffer [256]byte
	n, _ := unix.Pread(fd, buffer[:], 0)
	return string(buffer[:max(n, 0)])
}

// Close removes the group, which must hold no job. Begin makes it again.
func (g *Group) Close() error {
	err := errors.Join(g.Leave(), g.path.Remove())
	for _, fds := range [][]int{g.claims, g.entrances, g.exits, {g.peak, g.events}} {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}
	*g = *New(g.path)
	return err
}
