package pin

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Pool hands out a node's CPUs. It is not safe for concurrent use.
//
// Agents that share a machine each claim CPUs of their own, by locking one byte
// of a file for each. A node that cannot have all that it declares pins nothing.
type Pool struct {
	machine []*CPU
	// jobs counts the jobs on each CPU, by its number.
	jobs map[uint32]int

	declared declaration
	own      []*CPU
	claims   *os.File
}

type declaration struct{ cpus, threadsPerCore uint32 }

// NewPool returns a pool over the CPUs that the daemon may use.
func NewPool(machine []*CPU) *Pool { return &Pool{machine: machine, jobs: map[uint32]int{}} }

// Declare says what the node is scheduled as. It is cheap if that is unchanged.
func (p *Pool) Declare(cpus, threadsPerCore uint32) {
	if p.declared == (declaration{cpus, threadsPerCore}) {
		return
	}
	p.Close()
	p.declared = declaration{cpus, threadsPerCore}
	if int(cpus) > len(p.machine) {
		return
	}
	p.claims = openClaims()
	// Agents that start together take turns, or their CPUs would be interleaved.
	p.lock(maxCPUs, unix.F_OFD_SETLKW, unix.F_WRLCK)
	defer p.lock(maxCPUs, unix.F_OFD_SETLK, unix.F_UNLCK)
	for _, cpu := range p.candidates() {
		if len(p.own) < int(cpus) && p.lock(cpu.Id, unix.F_OFD_SETLK, unix.F_WRLCK) {
			p.own = append(p.own, cpu)
		}
	}
	if len(p.own) < int(cpus) {
		p.Close()
	}
	slices.SortFunc(p.own, compare)
}

// candidates orders the machine's CPUs for claiming: first those that its jobs
// hold, and last the threads of a core beyond those that the node declares.
func (p *Pool) candidates() []*CPU {
	var held, wanted, spare []*CPU
	for _, core := range cores.split(p.machine) {
		for thread, cpu := range core {
			switch {
			case p.jobs[cpu.Id] > 0:
				held = append(held, cpu)
			case p.declared.threadsPerCore == 0 || thread < int(p.declared.threadsPerCore):
				wanted = append(wanted, cpu)
			default:
				spare = append(spare, cpu)
			}
		}
	}
	return slices.Concat(held, wanted, spare)
}

// openClaims returns nil if the file is not this user's alone, so that nobody
// else can stop a node from pinning.
func openClaims() *os.File {
	path := filepath.Join(os.TempDir(), fmt.Sprintf(".quad-cpus-%d", os.Geteuid()))
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode != unix.S_IFREG|0o600 {
		_ = file.Close()
		return nil
	}
	return file
}

func (p *Pool) lock(offset uint32, command int, kind int16) bool {
	lock := unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: int64(offset), Len: 1}
	return p.claims == nil || unix.FcntlFlock(p.claims.Fd(), command, &lock) == nil
}

// Close leaves the node's CPUs to other agents.
func (p *Pool) Close() {
	if p.claims != nil {
		_ = p.claims.Close()
	}
	p.own, p.claims = nil, nil
}

// Take picks and holds n CPUs, or none if the node is not pinned. It doubles up
// only when too few are free, as when a job is suspended. A job of one CPU gets
// that of its shepherd's previous job if it can, which spares the kernel a change.
func (p *Pool) Take(n int, previous []*CPU) []*CPU {
	if n == 0 || n > len(p.own) {
		return nil
	}
	taken := previous
	if n != 1 || len(previous) != 1 || p.jobs[previous[0].Id] > 0 || !slices.ContainsFunc(p.own, previous[0].EqualVT) {
		taken = p.pick(n)
	}
	p.Hold(taken)
	return taken
}

func (p *Pool) pick(n int) []*CPU {
	var free []*CPU
	for most := 0; len(free) < n; most++ {
		free = slices.DeleteFunc(slices.Clone(p.own), func(cpu *CPU) bool { return p.jobs[cpu.Id] > most })
	}
	picked := fit(free, n, sockets, domains, cores)
	slices.SortFunc(picked, compare)
	return picked
}

// fit takes n CPUs from as few parts of each level as it can. It empties the
// largest parts, and finishes in the smallest that will do, which keeps whole
// sockets and cores free.
func fit(free []*CPU, n int, levels ...level) []*CPU {
	if len(levels) == 0 {
		return slices.Clone(free[:n])
	}
	parts := levels[0].split(free)
	slices.SortStableFunc(parts, func(a, b []*CPU) int { return cmp.Compare(len(b), len(a)) })
	var picked []*CPU
	for len(parts[0]) < n {
		picked, n, parts = append(picked, parts[0]...), n-len(parts[0]), parts[1:]
	}
	best := parts[0]
	for _, part := range parts {
		if n <= len(part) && len(part) < len(best) {
			best = part
		}
	}
	return append(picked, fit(best, n, levels[1:]...)...)
}

// Hold marks CPUs as in use, as by a job that an earlier agent started.
func (p *Pool) Hold(cpus []*CPU) {
	for _, cpu := range cpus {
		p.jobs[cpu.Id]++
	}
}

// Release undoes one Take or Hold.
func (p *Pool) Release(cpus []*CPU) {
	for _, cpu := range cpus {
		p.jobs[cpu.Id]--
	}
}
