package cgroup

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/pin"
)

const (
	// hog fills 200 MiB of memory.
	hog      = "dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?"
	showCPUs = "grep Cpus_allowed_list /proc/self/status | cut -f2"
)

// newGroup returns a group for this test's thread, or skips the test.
func newGroup(t testing.TB) (Parent, *Group) {
	parent, err := Delegate()
	if err != nil {
		t.Skip(err)
	}
	runtime.LockOSThread()
	g := New(parent.Child("test." + rand.Text()))
	t.Cleanup(func() {
		if err := g.Close(); err != nil {
			t.Error(err)
		}
	})
	return parent, g
}

// newStep returns a step's group beneath a job's.
func newStep(t *testing.T, job *Group, memory uint64) *Group {
	step, limits := NewStep(job.path, 0), job.limits
	limits.Memory, limits.Processes = memory, 0
	check(t, step.Begin(limits))
	return step
}

// shell runs a command as part of a job, and returns what it printed.
func shell(t *testing.T, g *Group, cpus pin.Set, command string) string {
	t.Helper()
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	// The command waits until this thread has left the group.
	gate, opener, err := os.Pipe()
	check(t, err)
	defer gate.Close()
	p := Process{Program: "/bin/sh", Argv: []string{"sh", "-c", "exec 2>/dev/null; read -r _; " + command}, CPUs: cpus}
	p.Attr = &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{gate.Fd(), writer.Fd(), 2}, Sys: &syscall.SysProcAttr{}}
	pid, err := g.Start(p)
	check(t, err)
	if g != nil {
		check(t, g.Leave())
	}
	check(t, errors.Join(opener.Close(), writer.Close()))
	output, err := io.ReadAll(reader)
	check(t, err)
	_, err = unix.Wait4(pid, nil, 0, nil)
	check(t, err)
	return strings.TrimSpace(string(output))
}

func want(t *testing.T, what, got, wanted string) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %q, want %q", what, got, wanted)
	}
}

func twoCPUs(t testing.TB) pin.Set {
	allowed, _ := pin.Allowed()
	if len(allowed) < 2 {
		t.Skip("there is only one CPU")
	}
	return allowed[:2]
}

func TestOnlyUnusedGroupsAreSwept(t *testing.T) {
	parent, g := newGroup(t)
	check(t, g.Begin(Limits{}))
	abandoned := parent.Child("test." + rand.Text())[0]
	check(t, os.MkdirAll(filepath.Join(abandoned, mainLeaf), 0o755))
	past := time.Now().Add(-2 * staleAge)
	check(t, os.Chtimes(g.dir, past, past))
	check(t, os.Chtimes(abandoned, past, past))
	parent.RemoveStale()
	if has(abandoned, "") || !has(g.dir, "") {
		t.Errorf("kept the abandoned group: %t; kept the one in use: %t", has(abandoned, ""), has(g.dir, ""))
	}
}

func TestOutOfMemoryKillsTheHogAndIsForgotten(t *testing.T) {
	_, g := newGroup(t)
	limits := Limits{Memory: 16 << 20}
	check(t, g.Begin(limits))
	want(t, "status", shell(t, g, nil, hog), "137")
	if usage := g.End(); usage.OOMKills == 0 || usage.Peak < 15<<20 {
		t.Errorf("usage is %+v", usage)
	}
	check(t, g.Begin(limits))
	if usage := g.End(); usage.OOMKills != 0 || usage.Peak >= 15<<20 {
		t.Errorf("the next job's usage is %+v", usage)
	}
}

func TestProcessLimit(t *testing.T) {
	_, g := newGroup(t)
	check(t, g.Begin(Limits{Processes: 1}))
	if !slices.ContainsFunc(g.path, func(dir string) bool { return has(dir, "pids.max") }) {
		t.Skip("there is no pids controller")
	}
	check(t, g.Begin(Limits{Processes: 3}))
	nested := "(echo 2; (echo 3; (echo 4; :); :); :); :"
	want(t, "depths reached", shell(t, g, nil, nested), "2\n3")
}

func TestCPUsFollowEachJobAndTask(t *testing.T) {
	cpus := twoCPUs(t)
	_, g := newGroup(t)
	all := shell(t, nil, nil, showCPUs)
	for _, set := range []pin.Set{cpus[:1], cpus[1:]} {
		check(t, g.Begin(Limits{CPUs: set}))
		want(t, "job", shell(t, g, set, showCPUs), set.String())
		if g.cpuset != "" {
			want(t, "job that asks for more", shell(t, g, set, "taskset -c "+cpus.String()+" "+showCPUs), set.String())
		}
	}
	check(t, g.Begin(Limits{CPUs: cpus}))
	step := newStep(t, g, 0)
	for _, set := range []pin.Set{cpus[:1], cpus[1:]} {
		want(t, "task", shell(t, g, set, showCPUs), set.String())
		want(t, "task of a step", shell(t, step, set, showCPUs), set.String())
	}
	want(t, "script after tasks", shell(t, g, cpus, "nproc"), "2")
	check(t, step.Close())
	check(t, g.Begin(Limits{}))
	want(t, "job that is not pinned", shell(t, g, nil, showCPUs), all)
}

func TestBindingWithoutCgroups(t *testing.T) {
	runtime.LockOSThread()
	cpus := twoCPUs(t)
	all := shell(t, nil, nil, showCPUs)
	want(t, "bound", shell(t, nil, cpus[1:], showCPUs), cpus[1:].String())
	want(t, "the next", shell(t, nil, nil, showCPUs), all)
}

func TestDeniedDevices(t *testing.T) {
	parent, g := newGroup(t)
	if !parent.HidesDevices() {
		t.Skip("devices cannot be hidden here")
	}
	zero, full := unix.Mkdev(1, 5), unix.Mkdev(1, 7)
	for wanted, denied := range map[string][]uint64{"zero full": nil, "full": {zero}, "zero": {full}, "": {zero, full}} {
		check(t, g.Begin(Limits{Denied: denied}))
		step := newStep(t, g, 0)
		for _, group := range []*Group{g, step} {
			want(t, "opened", shell(t, group, nil, "echo $(for d in zero full; do head -c1 /dev/$d >/dev/null && echo $d; done)"), wanted)
		}
		check(t, step.Close())
	}
}

func TestStepHoldsWhatDetaches(t *testing.T) {
	_, g := newGroup(t)
	check(t, g.Begin(Limits{}))
	check(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	step := newStep(t, g, 0)
	detach := func(group *Group) int {
		pid, err := strconv.Atoi(shell(t, group, nil, "setsid sleep 1000 >/dev/null & echo $!"))
		check(t, err)
		return pid
	}
	ofScript, ofStep := detach(g), detach(step)
	if got := step.Path().Processes(); !slices.Equal(got, []int{ofStep}) {
		t.Errorf("the step holds %v, not %d", got, ofStep)
	}
	if got := g.path.Processes(); len(got) != 2 || !slices.Contains(got, ofScript) || !slices.Contains(got, ofStep) {
		t.Errorf("the job holds %v, not %d and %d", got, ofScript, ofStep)
	}
	for _, pid := range []int{ofScript, ofStep} {
		check(t, unix.Kill(pid, unix.SIGKILL))
		_, err := unix.Wait4(pid, nil, 0, nil)
		check(t, err)
	}
	check(t, step.Close())
}

func TestStepIsBoundByItsOwnLimitAndItsJobs(t *testing.T) {
	_, g := newGroup(t)
	for own, limit := range map[uint64]uint64{8 << 20: 8 << 20, 0: 24 << 20} {
		check(t, g.Begin(Limits{Memory: 24 << 20}))
		step := newStep(t, g, own)
		want(t, "status", shell(t, step, nil, hog), "137")
		if usage := step.End(); usage.OOMKills == 0 || usage.Peak < limit/2 || usage.Peak > 2*limit {
			t.Errorf("with a limit of %d, the step used %+v", own, usage)
		}
		check(t, step.Close())
		g.End()
	}
}

func BenchmarkShortJob(b *testing.B) {
	cpus := twoCPUs(b)
	for name, sets := range map[string][2]pin.Set{"unpinned": {}, "pinned": {cpus[:1], cpus[:1]}, "moving": {cpus[:1], cpus[1:]}} {
		b.Run(name, func(b *testing.B) {
			_, g := newGroup(b)
			for i := 0; b.Loop(); i++ {
				check(b, g.Begin(Limits{Memory: 1 << 30, Processes: 100, CPUs: sets[i%2]}))
				pid, err := g.Start(Process{Program: "/bin/true", Argv: []string{"true"}, Attr: &syscall.ProcAttr{Sys: &syscall.SysProcAttr{}}, CPUs: sets[i%2]})
				check(b, err)
				_, err = unix.Wait4(pid, nil, 0, nil)
				check(b, err)
				g.End()
			}
		})
	}
}
