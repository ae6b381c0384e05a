// Package pin decides which logical CPUs a job gets, and which of those each
// task of a step is bound to.
//
// Lists of CPUs are kept in topological order: by socket, NUMA node, core and
// thread. Neighbours in a list are therefore neighbours in the machine.
package pin

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxCPUs is the most that Linux can be built for.
const maxCPUs = 8192

// Set is CPUs by the kernel's numbers, ascending.
type Set []int

// SetOf returns the numbers of some CPUs.
func SetOf(cpus []*CPU) Set {
	var set Set
	for _, cpu := range cpus {
		set = append(set, int(cpu.Id))
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// String is a list that the kernel reads, such as "0,1,4".
func (s Set) String() string {
	var text []byte
	for _, cpu := range s {
		text = strconv.AppendInt(append(text, ','), int64(cpu), 10)
	}
	return strings.TrimPrefix(string(text), ",")
}

// Allowed returns the CPUs that the calling thread may run on.
func Allowed() (Set, error) {
	mask := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(0, mask); err != nil {
		return nil, err
	}
	var set Set
	for cpu, count := 0, mask.Count(); len(set) < count; cpu++ {
		if mask.IsSet(cpu) {
			set = append(set, cpu)
		}
	}
	return set, nil
}

// Apply restricts a thread to the set. Zero is the calling thread.
func (s Set) Apply(thread int) error {
	mask := unix.NewCPUSet(maxCPUs)
	for _, cpu := range s {
		mask.Set(cpu)
	}
	if err := unix.SchedSetaffinityDynamic(thread, mask); err != nil {
		return fmt.Errorf("bind to CPUs %s: %w", s, err)
	}
	return nil
}

// Unbind gives the calling thread the CPUs of its process's first thread, as
// far as its cpuset allows.
func Unbind() {
	mask := unix.NewCPUSet(maxCPUs)
	if unix.SchedGetaffinityDynamic(unix.Getpid(), mask) == nil {
		_ = unix.SchedSetaffinityDynamic(0, mask)
	}
}

// Locate finds where CPUs lie, in the file system of a machine. One that the
// kernel says nothing of is a core of the first socket.
func Locate(root fs.FS, set Set) []*CPU {
	var cpus []*CPU
	for _, id := range set {
		dir := fmt.Sprintf("sys/devices/system/cpu/cpu%d/", id)
		scan := func(name string, into *uint32) {
			text, _ := fs.ReadFile(root, dir+name)
			_, _ = fmt.Sscanf(string(text), "%d", into)
		}
		cpu := &CPU{Id: uint32(id), Core: uint32(id)}
		scan("topology/thread_siblings_list", &cpu.Core)
		scan("topology/physical_package_id", &cpu.Socket)
		cpu.Domain = cpu.Socket
		if links, _ := fs.Glob(root, dir+"node[0-9]*"); len(links) > 0 {
			_, _ = fmt.Sscanf(links[0], dir+"node%d", &cpu.Domain)
		}
		cpus = append(cpus, cpu)
	}
	slices.SortFunc(cpus, compare)
	return cpus
}

func compare(a, b *CPU) int {
	return cmp.Or(cmp.Compare(a.Socket, b.Socket), cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Core, b.Core), cmp.Compare(a.Id, b.Id))
}

// level names the part of the machine, of one size, that holds a CPU.
type level func(*CPU) uint32

var (
	threads level = (*CPU).GetId
	cores   level = (*CPU).GetCore
	domains level = (*CPU).GetDomain
	sockets level = (*CPU).GetSocket
)

// split cuts a list wherever the next CPU is in another part.
func (part level) split(cpus []*CPU) [][]*CPU {
	var parts [][]*CPU
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && part(cpus[n]) == part(cpus[0]) {
			n++
		}
		parts, cpus = append(parts, cpus[:n:n]), cpus[n:]
	}
	return parts
}

// Shape counts sockets, cores in each and threads in each core. CPUs that do
// not divide evenly, as on a hybrid processor, are that many cores of one socket.
func Shape(cpus []*CPU) (socketCount, coresPerSocket, threadsPerCore uint32) {
	n, s, c := uint32(len(cpus)), uint32(len(sockets.split(cpus))), uint32(len(cores.split(cpus)))
	if n == 0 || n%c != 0 || c%s != 0 {
		return 1, n, 1
	}
	return s, c / s, n / c
}
