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

// children maps every process to its living children.
func children() map[int][]int {
	entries, _ := os.ReadDir("/proc")
	tree := map[int][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if parent, alive := parseStat(procFile(pid, "stat")); alive {
				tree[parent] = append(tree[parent], pid)
			}
		}
	}
	return tree
}

// parseStat reads /proc/PID/stat, whose second field is a name that may hold anything.
func parseStat(stat []byte) (parent int, alive bool) {
	const stateField, parentField, threadsField = 0, 1, 17
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= threadsField {
		return 0, false
	}
	parent, err := strconv.Atoi(fields[parentField])
	// A process whose first thread has exited looks like a zombie, and is not.
	return parent, err == nil && (fields[stateField] != "Z" || fields[threadsField] != "1")
}

func descendants(ancestor int) []int {
	tree := children()
	return withDescendants(tree, []int{ancestor})[1:]
}

func withDescendants(tree map[int][]int, pids []int) []int {
	for i := 0; i < len(pids); i++ {
		pid := pids[i]
		pids = append(pids, tree[pid]...)
		delete(tree, pid)
	}
	return pids
}

// marked lists the processes that were started with an entry in their
// environment, and their descendants.
func marked(entry string) []int {
	tree := children()
	var pids []int
	for _, siblings := range tree {
		for _, pid := range siblings {
			if slices.Contains(strings.Split(string(procFile(pid, "environ")), "\x00"), entry) {
				pids = append(pids, pid)
			}
		}
	}
	return withDescendants(tree, pids)
}

func signalAll(pids []int, signal unix.Signal) {
	for _, pid := range pids {
		_ = unix.Kill(pid, signal) // it may have just exited
	}
}

// resident is the bytes that processes have in memory. A page that several
// share is counted once, unless a process hides its mappings.
func resident(pids []int) uint64 {
	var total uint64
	for _, pid := range pids {
		_, figure, found := bytes.Cut(procFile(pid, "smaps_rollup"), []byte("\nPss:"))
		if !found {
			_, figure, _ = bytes.Cut(procFile(pid, "status"), []byte("\nVmRSS:"))
		}
		var kib uint64
		_, _ = fmt.Sscan(string(figure), &kib)
		total += kib << 10
	}
	return total
}
