package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Path is the place of one group, which need not exist: a folder beneath each
// of its Parent's.
type Path []string

// Processes lists the processes in the group and beneath it, but for the caller.
func (p Path) Processes() []int {
	var pids []int
	for _, dir := range p {
		for _, group := range subtree(dir) {
			pids = append(pids, members(group)...)
		}
	}
	slices.Sort(pids)
	// Zero stands for a process in another namespace.
	return slices.DeleteFunc(slices.Compact(pids), func(pid int) bool { return pid == 0 || pid == os.Getpid() })
}

// Remove removes the group, which must hold no process.
func (p Path) Remove() error {
	var errs []error
	for _, dir := range p {
		for _, group := range slices.Backward(subtree(dir)) {
			if err := unix.Rmdir(group); err != nil && !errors.Is(err, unix.ENOENT) {
				errs = append(errs, &os.PathError{Op: "remove", Path: group, Err: err})
			}
		}
	}
	return errors.Join(errs...)
}

// subtree lists a group and those beneath it, parents first.
func subtree(dir string) []string {
	var dirs []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func members(dir string) []int {
	var pids []int
	for field := range strings.FieldsSeq(get(dir, "cgroup.procs")) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// get reads a control file; one that this kernel lacks is empty.
func get(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}

func has(dir, name string) bool { return unix.Access(filepath.Join(dir, name), unix.F_OK) == nil }

func open(dir, name string, access int) (int, error) {
	return unix.Open(filepath.Join(dir, name), access|unix.O_CLOEXEC, 0)
}

// setIfOffered writes a control file that is not on every machine.
func setIfOffered(dir, name, value string) error {
	if err := set(dir, name, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func set(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// counter finds the number after a key in lines of "key number".
func counter(text, key string) uint64 {
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, " "); name == key {
			return number(value)
		}
	}
	return 0
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return n
}

// MemoryLimit is the tightest limit, in bytes, on the caller's cgroup and those
// above it. It is zero if none is set.
func MemoryLimit() uint64 {
	memberships, mounts := get("/proc/self", "cgroup"), get("/proc/self", "mountinfo")
	if dir := locate(memberships, mounts, "memory"); dir != "" {
		return counter(get(dir, "memory.stat"), "hierarchical_memory_limit")
	}
	var least uint64
	for dir := locate(memberships, mounts, ""); len(dir) > 1; dir = filepath.Dir(dir) {
		if limit := number(get(dir, "memory.max")); limit > 0 && (least == 0 || limit < least) {
			least = limit
		}
	}
	return least
}
