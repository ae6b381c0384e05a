package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/pin"
)

// Process is one to start in a job.
type Process struct {
	Program string
	Argv    []string
	// Attr must have Sys.
	Attr *syscall.ProcAttr
	// CPUs are the job's, or some of them. It is empty if the job is not pinned.
	CPUs pin.Set
}

// Start forks a process that is in the group, and on its CPUs, from its first
// instruction. Without cgroups, where g is nil, it is only bound to the CPUs.
//
// In version 1 the thread stays in the group, which is quicker from one short job
// to the next. It must Leave before a job has had time to fill the group's memory.
func (g *Group) Start(p Process) (int, error) {
	if g == nil {
		return p.bound()
	}
	if g.version == 2 {
		p.Attr.Sys.UseCgroupFD, p.Attr.Sys.CgroupFD = true, g.entrances[0]
	} else if err := g.move(true, g.entrances); err != nil {
		return 0, err
	}
	narrower := len(p.CPUs) > 0 && !slices.Equal(p.CPUs, g.limits.CPUs)
	switch faulty := g.version == 2 && forkLosesBinding(); {
	case faulty && narrower:
		return p.boundAtExec()
	case !faulty && !narrower && g.cpuset != "":
		p.CPUs = nil // the cpuset sees to it
	}
	return p.bound()
}

// bound lets the process inherit its CPUs, as Go has no hook between fork and exec.
func (p Process) bound() (int, error) {
	if len(p.CPUs) > 0 {
		if err := p.CPUs.Apply(0); err != nil {
			return 0, err
		}
		defer pin.Unbind()
	}
	return syscall.ForkExec(p.Program, p.Argv, p.Attr)
}

// forkLosesBinding reports whether the kernel is older than 6.2. A fork into
// another cpuset then either discards the parent's binding or, in kernels from
// before April 2023, keeps it and ignores the cpuset.
var forkLosesBinding = sync.OnceValue(func() bool {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return major < 6 || major == 6 && minor < 2
})

// boundAtExec holds the process still, as a debugger would, to bind it.
func (p Process) boundAtExec() (int, error) {
	p.Attr.Sys.Ptrace = true
	pid, err := syscall.ForkExec(p.Program, p.Argv, p.Attr)
	if err != nil {
		return 0, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, pid, &unix.Siginfo{}, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}
	// These fail only if it was killed meanwhile, which its parent will learn.
	_ = p.CPUs.Apply(pid)
	_ = unix.PtraceDetach(pid)
	return pid, nil
}

// Leave takes the calling thread out of the group, if Start put it there.
func (g *Group) Leave() error { return g.move(false, g.exits) }

func (g *Group) move(inside bool, taskLists []int) error {
	if g.inside == inside {
		return nil
	}
	for _, fd := range taskLists {
		// Naming the thread as zero spares the kernel a lock that takes milliseconds.
		if _, err := unix.Write(fd, []byte("0")); err != nil {
			return fmt.Errorf("move a thread for cgroup %s: %w", g.dir, err)
		}
	}
	g.inside = inside
	return nil
}
