package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"quad/internal/daemon"
	"quad/internal/home"
)

// TestScripts runs the transcripts in testdata against the programs as "go
// install" leaves them, each with a cluster of its own.
func TestScripts(t *testing.T) {
	bin := t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", bin, "quad/cmd/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			dir := home.Dir(filepath.Join(env.WorkDir, "home"))
			env.Setenv(home.Variable, string(dir))
			env.Setenv("PATH", dir.Links()+":"+bin+":"+env.Getenv("PATH"))
			env.Defer(func() {
				for _, fate := range []string{"--cancel", "--keep-jobs"} {
					down := exec.Command(filepath.Join(bin, "quad"), "down", fate)
					down.Env = env.Vars
					_ = down.Run()
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"crash": crash},
	})
}

// crash kills the controller, or the agent of the node that it is given.
func crash(ts *testscript.TestScript, _ bool, args []string) {
	d := daemon.Daemon{Home: home.Dir(ts.Getenv(home.Variable))}
	if len(args) > 0 {
		d.Node = args[0]
	}
	pid, err := d.Pid()
	if pid == 0 {
		ts.Fatalf("%s is not running: %v", d, err)
	}
	ts.Check(syscall.Kill(pid, syscall.SIGKILL))
	ts.Check(d.Stop(time.Minute)) // which waits until it is gone
}
