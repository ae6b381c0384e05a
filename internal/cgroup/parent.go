// Package cgroup confines jobs with Linux control groups: their memory,
// processes, CPUs and devices, in version 2 or else version 1.
//
// Groups are only ever made beneath the daemon's own.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// namePrefix starts the name of every group that holds jobs.
	namePrefix = "quad."
	// daemonLeaf holds the daemons, and whatever shared their group, in version 2,
	// where a group that gives controllers to its children may hold no process itself.
	daemonLeaf      = "quad-daemons"
	maxVacateRounds = 20
	// staleAge is far longer than it takes a new group's maker to lock it.
	staleAge = time.Minute
)

// Parent is where groups are made: one folder in version 2, and in version 1
// one for memory and then one for each other controller that is mounted apart.
type Parent []string

// Delegate finds the calling daemon's cgroup and readies it to have children.
// The error says why this machine gives it none.
func Delegate() (Parent, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	own := func(controller string) string { return locate(string(memberships), string(mounts), controller) }
	if memory := own("memory"); memory != "" {
		parent := Parent{memory}
		for _, controller := range []string{"pids", "cpuset", "devices"} {
			if dir := own(controller); !slices.Contains(parent, dir) && writable(dir) == nil {
				parent = append(parent, dir)
			}
		}
		if err := writable(memory); err != nil {
			return nil, err
		}
		return parent, nil
	}
	if unified := own(""); unified != "" {
		return delegateUnified(strings.TrimSuffix(unified, "/"+daemonLeaf))
	}
	return nil, errors.New("no memory controller is mounted")
}

// locate returns the folder of the process's group in a version 1 controller's
// hierarchy, or for no controller in version 2's. It is empty if there is none.
func locate(memberships, mounts, controller string) string {
	listed := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	for membership := range strings.SplitSeq(memberships, "\n") {
		group := strings.SplitN(membership, ":", 3)
		if len(group) < 3 || !listed(group[1]) {
			continue
		}
		for mount := range strings.Lines(mounts) {
			before, after, _ := strings.Cut(mount, " - ")
			place, kind := strings.Fields(before), strings.Fields(after)
			if len(place) < 5 || len(kind) < 3 {
				continue
			}
			matches := kind[0] == "cgroup2" && controller == "" || kind[0] == "cgroup" && listed(kind[2])
			if within, err := filepath.Rel(place[3], group[2]); matches && err == nil && filepath.IsLocal(within) {
				return filepath.Join(place[4], within)
			}
		}
	}
	return ""
}

func writable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("cannot write to cgroup %s: %w", dir, err)
	}
	return nil
}

func delegateUnified(dir string) (Parent, error) {
	if err := writable(dir); err != nil {
		return nil, err
	}
	if !slices.Contains(strings.Fields(get(dir, "cgroup.controllers")), "memory") {
		return nil, fmt.Errorf("cgroup %s was not given the memory controller; write +memory to cgroup.subtree_control in the groups above it", dir)
	}
	err := set(dir, "cgroup.subtree_control", "+memory")
	// A process may fork between being listed and being moved.
	for round := 0; errors.Is(err, unix.EBUSY) && round < maxVacateRounds; round++ {
		if err = vacate(dir); err == nil {
			err = set(dir, "cgroup.subtree_control", "+memory")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("enable the memory controller: %w", err)
	}
	// Memory is worth having alone.
	_ = set(dir, "cgroup.subtree_control", "+pids")
	_ = set(dir, "cgroup.subtree_control", "+cpuset")
	return Parent{dir}, nil
}

// vacate moves a group's processes to a leaf, where the same limits bind them.
// A group that systemd keeps for other programs is not Quad's to rearrange.
func vacate(dir string) error {
	pids := members(dir)
	if foreign := slices.IndexFunc(pids, isForeign); foreign >= 0 && has("/run/systemd", "system") {
		return fmt.Errorf("%s is shared with process %d; start Quad under \"systemd-run --scope -p Delegate=yes\"", dir, pids[foreign])
	}
	leaf := filepath.Join(dir, daemonLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := set(leaf, "cgroup.procs", strconv.Itoa(pid)); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

func isForeign(pid int) bool {
	name := strings.TrimSpace(get("/proc/"+strconv.Itoa(pid), "comm")) // empty if it has gone
	return pid != os.Getpid() && !slices.Contains([]string{"", "quad", "quadd", "quad-shepherd", "quad-pmix"}, name)
}

// Version is 1 or 2.
func (p Parent) Version() int { return version(p[0]) }

func version(dir string) int {
	if has(dir, "cgroup.controllers") {
		return 2
	}
	return 1
}

// Child is the place of the group with that name.
func (p Parent) Child(name string) Path {
	var path Path
	for _, dir := range p {
		path = append(path, filepath.Join(dir, namePrefix+name))
	}
	return path
}

// RemoveStale removes the empty groups that no Group has open, whichever
// cluster left them behind.
func (p Parent) RemoveStale() {
	for _, parent := range p {
		entries, _ := os.ReadDir(parent) // what cannot be listed cannot be removed
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || !strings.HasPrefix(entry.Name(), namePrefix) || time.Since(info.ModTime()) < staleAge {
				continue
			}
			dir := filepath.Join(parent, entry.Name())
			if fd, err := claim(dir); err == nil {
				if len(Path{dir}.Processes()) == 0 {
					_ = Path{dir}.Remove()
				}
				_ = unix.Close(fd)
			}
		}
	}
}

// claim opens a group's folder and locks it, which marks it as in use.
func claim(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
