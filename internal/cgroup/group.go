package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"quad/internal/pin"
)

const (
	// maxResidue is the most memory that one job may leave charged to a group, as
	// cached files, for the next to inherit.
	maxResidue = 16 << 20
	// mainLeaf holds the processes of no step in version 2, where a group that
	// gives controllers to its children may hold none itself.
	mainLeaf = "main"
)

// Limits is what a job may use. Zero means no limit.
type Limits struct {
	// Memory is in bytes, and counts swap.
	Memory uint64
	// Processes counts threads too.
	Processes uint64
	CPUs      pin.Set
	// Denied is the character devices, as dev_t, that the job cannot open. It
	// must be empty unless the Parent HidesDevices.
	Denied []uint64
}

// Group is a cgroup that holds one job after another, since making one costs
// more than a short job does.
//
// Begin, Start, Leave and Close must be called from one locked thread that is
// not the process's first: in version 1 that thread enters the group to fork,
// and the first would bring the process's memory with it.
type Group struct {
	memory
	path Path
	// job is set if the group is a step's.
	job    Path
	limits Limits
	// spent says that the group's counters are no use to another job.
	spent bool
	// cpuset is the folder that confines its CPUs, if any does.
	cpuset string

	// claims are its folders.
	claims []int
	// entrances are, in version 1, the task lists of those folders, and exits those
	// outside. In version 2 the one entrance is the main leaf.
	entrances, exits []int
	inside           bool
}

// New returns the group at a path. It is made when its first job begins.
func New(path Path) *Group {
	return &Group{path: path, memory: memory{dir: path[0], version: version(filepath.Dir(path[0])), peak: -1, events: -1}}
}

// Path is where the group is, or will be.
func (g *Group) Path() Path { return g.path }

// Begin readies the group for a job. It writes only the limits that differ from the last job's.
func (g *Group) Begin(limits Limits) error {
	if g.claims != nil && !g.suits(limits) {
		if err := g.Close(); err != nil {
			return err
		}
	}
	var err error
	if g.claims == nil {
		err = g.create(limits)
	}
	if err == nil {
		err = g.adjust(limits)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("set up cgroup %s: %w", g.dir, err), g.Close())
	}
	// Version 2 cannot reset the peak before Linux 6.12; it is then at most maxResidue too high.
	_, _ = unix.Pwrite(g.peak, []byte("0"), 0)
	return nil
}

// suits reports whether the group can be adjusted to those limits.
func (g *Group) suits(limits Limits) bool {
	squeezed := limits.Memory < g.limits.Memory && limits.Memory < 16*maxResidue
	return !g.spent && !squeezed && slices.Equal(limits.Denied, g.limits.Denied) && (len(limits.CPUs) == 0) == (len(g.limits.CPUs) == 0)
}

func (g *Group) create(limits Limits) error {
	if g.job != nil {
		return g.createStep()
	}
	for i, dir := range g.path {
		// Each hierarchy of version 1 makes every fork dearer, so an idle one is left out.
		parent := filepath.Dir(dir)
		if i > 0 && (len(limits.CPUs) == 0 && has(parent, "cpuset.cpus") || len(limits.Denied) == 0 && controlsDevices(parent)) {
			continue
		}
		if err := g.createFolder(dir, parent); err != nil {
			return err
		}
	}
	return errors.Join(g.open(), g.deny(limits.Denied))
}

// createFolder makes one of the group's folders. Outside is where Leave goes from there.
func (g *Group) createFolder(dir, outside string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	fd, err := claim(dir)
	if err := keep(&g.claims, fd, err); err != nil {
		return err
	}
	if has(dir, "cpuset.cpus") {
		g.cpuset = dir
	}
	if g.version == 2 {
		if err := os.Mkdir(filepath.Join(dir, mainLeaf), 0o755); err != nil {
			return err
		}
		fd, err := open(dir, mainLeaf, unix.O_RDONLY)
		return keep(&g.entrances, fd, err)
	}
	if g.cpuset == dir {
		// A new cpuset is empty, and takes no process.
		for _, name := range []string{"cpuset.mems", "cpuset.cpus"} {
			if err := set(dir, name, strings.TrimSpace(get(filepath.Dir(dir), name))); err != nil {
				return err
			}
		}
	}
	return g.openDoors(dir, outside)
}

func (g *Group) openDoors(dir, outside string) error {
	fd, err := open(dir, "tasks", unix.O_WRONLY)
	if err := keep(&g.entrances, fd, err); err != nil {
		return err
	}
	fd, err = open(outside, "tasks", unix.O_WRONLY)
	return keep(&g.exits, fd, err)
}

func keep(fds *[]int, fd int, err error) error {
	if err == nil {
		*fds = append(*fds, fd)
	}
	return err
}

func (g *Group) adjust(limits Limits) error {
	var errs []error
	if limits.Memory != g.limits.Memory {
		errs = append(errs, g.limit(limits.Memory))
	}
	if limits.Processes != g.limits.Processes {
		for _, dir := range g.path {
			errs = append(errs, setIfOffered(dir, "pids.max", amount(limits.Processes, "max")))
		}
	}
	if g.cpuset != "" && !slices.Equal(limits.CPUs, g.limits.CPUs) {
		errs = append(errs, set(g.cpuset, "cpuset.cpus", limits.CPUs.String()))
	}
	g.limits = limits
	return errors.Join(errs...)
}

// End returns what the job since Begin used.
func (g *Group) End() Usage {
	usage := g.usage()
	g.spent = usage.OOMKills > 0 || usage.Peak > maxResidue
	return usage
}

// Close removes the group, which must hold no job. Begin makes it again.
func (g *Group) Close() error {
	err := errors.Join(g.Leave(), g.path.Remove())
	for _, fd := range slices.Concat(g.claims, g.entrances, g.exits, []int{g.peak, g.events}) {
		_ = unix.Close(fd)
	}
	fresh := New(g.path)
	fresh.job = g.job
	*g = *fresh
	return err
}
