package cgroup

import (
	"path/filepath"
	"runtime"
	"testing"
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

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
