package shepherd

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// procFile reads a file about a process; nothing if the process has gone.
func procFile(pid int, name string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return data
}

// family gives a process's living children.
type family func(pid int) []int

// numbers reads the names that are process or thread IDs.
func numbers(names []string) []int {
	var ids []int
	for _, name := range names {
		if id, err := strconv.Atoi(name); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func listIDs(dir string) []int {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0) // fails if the process has gone
	return numbers(names)
}

// currentFamily asks the kernel about each process, if it was built to answer.
// Otherwise every process on the machine has to be read.
func currentFamily() family {
	if unix.Access("/proc/thread-self/children", unix.F_OK) == nil {
		return listedChildren
	}
	return scannedFamily()
}

func listedChildren(pid int) []int {
	var children []int
	for _, thread := range listIDs(fmt.Sprintf("/proc/%d/task", pid)) {
		children = append(children, numbers(strings.Fields(string(procFile(pid, fmt.Sprintf("task/%d/children", thread)))))...)
	}
	return slices.DeleteFunc(children, func(child int) bool {
		return !statOf(child).alive
	})
}

func scannedFamily() family {
	children := map[int][]int{}
	for _, pid := range listIDs("/proc") {
		if stat := statOf(pid); stat.alive {
			children[stat.parent] = append(children[stat.parent], pid)
		}
	}
	return func(pid int) []int { return children[pid] }
}

// stat is what the kernel says of a process.
type stat struct {
	parent int
	alive  bool
	// The times include those of the children that it has reaped.
	userMicros, systemMicros uint64
	resident                 uint64
}

func statOf(pid int) stat { return parseStat(procFile(pid, "stat")) }

// parseStat reads /proc/PID/stat, whose second field is a name that may hold anything.
func parseStat(text []byte) stat {
	const (
		state, parent, user, system, childUser, childSystem, threads, pages = 0, 1, 11, 12, 13, 14, 17, 21
		tickMicros                                                          = 10_000
	)
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= pages {
		return stat{}
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(fields[field], 10, 64)
		return n
	}
	return stat{
		// A process whose first thread has exited looks like a zombie, and is not.
		parent: int(number(parent)), alive: fields[state] != "Z" || fields[threads] != "1",
		userMicros: (number(user) + number(childUser)) * tickMicros, systemMicros: (number(system) + number(childSystem)) * tickMicros,
		resident: number(pages) * uint64(os.Getpagesize()),
	}
}

func descendants(ancestor int) []int { return currentFamily().lineage([]int{ancestor})[1:] }

// lineage adds their descendants to some processes.
func (children family) lineage(pids []int) []int {
	seen := map[int]bool{}
	for _, pid := range pids {
		seen[pid] = true
	}
	for i := 0; i < len(pids); i++ {
		for _, child := range children(pids[i]) {
			if !seen[child] {
				seen[child], pids = true, append(pids, child)
			}
		}
	}
	return pids
}

// marked lists the processes that were started with an entry in their
// environment, and their descendants.
func marked(entry string) []int {
	return currentFamily().lineage(slices.DeleteFunc(listIDs("/proc"), func(pid int) bool {
		return !slices.Contains(strings.Split(string(procFile(pid, "environ")), "\x00"), entry)
	}))
}

func signalAll(pids []int, signal unix.Signal) {
	for _, pid := range pids {
		_ = unix.Kill(pid, signal) // it may have just exited
	}
}

// proportional is the bytes that a process has in memory. A page that several
// share is divided among them, unless the process hides its mappings.
func proportional(pid int) uint64 {
	_, figure, found := bytes.Cut(procFile(pid, "smaps_rollup"), []byte("\nPss:"))
	if !found {
		return statOf(pid).resident
	}
	var kib uint64
	_, _ = fmt.Sscan(string(figure), &kib)
	return kib << 10
}
