package cgroup

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

const mounts = `36 32 0:33 / /cg/memory rw - cgroup cgroup rw,memory
37 32 0:34 /docker/a /cg/pids rw shared:1 - cgroup cgroup rw,cpu,pids
42 32 0:39 / /cg/unified rw - cgroup2 cgroup2 rw
`

// Tests then run off the first thread, as a Group requires.
func init() { runtime.LockOSThread() }

func TestLocate(t *testing.T) {
	for _, c := range []struct{ memberships, controller, want string }{
		{"4:memory:/a:b\n0::/c\n", "memory", "/cg/memory/a:b"},
		{"4:memory:/a\n0::/c\n", "", "/cg/unified/c"},
		{"0::/\n", "", "/cg/unified"},
		{"0::/c\n", "memory", ""},
		{"3:cpu,pids:/docker/a/b\n", "pids", "/cg/pids/b"},
		{"3:cpu,pids:/elsewhere\n", "pids", ""},
	} {
		if got := locate(c.memberships, mounts, c.controller); got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.controller, c.memberships, got, c.want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("4:memory:/a\n", mounts)
	f.Fuzz(func(t *testing.T, memberships, mounts string) {
		if dir := locate(memberships, mounts, "memory"); dir != "" && dir != filepath.Clean(dir) {
			t.Errorf("got %q", dir)
		}
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGroupHoldsChildrenAndIsSweptOnlyWhenUnused(t *testing.T) {
	parent, err := Delegate()
	if err != nil {
		t.Skip(err)
	}
	runtime.LockOSThread()
	path, abandoned := parent.Child("test."+rand.Text()), parent.Child("test."+rand.Text())
	g := New(path)
	check(t, g.Begin(Limits{Memory: 64 << 20, Processes: 10}))
	defer func() { check(t, g.Close()) }()

	check(t, os.Mkdir(abandoned[0], 0o755))
	past := time.Now().Add(-2 * staleAge)
	check(t, os.Chtimes(path[0], past, past))
	check(t, os.Chtimes(abandoned[0], past, past))
	parent.RemoveStale()
	if _, err := os.Stat(abandoned[0]); err == nil {
		t.Error("the abandoned group was kept")
	}

	attr := &syscall.SysProcAttr{}
	check(t, g.Adopt(attr))
	child, err := os.StartProcess("/bin/sleep", []string{"sleep", "1000"}, &os.ProcAttr{Sys: attr})
	check(t, err)
	if got := path.Processes(); !slices.Equal(got, []int{child.Pid}) {
		t.Errorf("the group holds %v, not %d", got, child.Pid)
	}
	check(t, child.Kill())
	_, err = child.Wait()
	check(t, err)
	if usage := g.End(); usage.OOMKills != 0 {
		t.Errorf("usage is %+v", usage)
	}
}
