// Package system_test runs the real programs, as whoever runs the tests.
package system_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/daemon"
	"quad/internal/home"
	"quad/internal/job"
)

// programs is the folder of the programs under test.
var programs string

func TestMain(m *testing.M) {
	status, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func buildAndRun(m *testing.M) (status int, err error) {
	if programs, err = os.MkdirTemp("", "quad-programs"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(programs)
	build := exec.Command("go", "build", "-trimpath", "-o", programs, "quad/cmd/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	// Without these, a job's srun would be that of an installed Slurm.
	if output, err := exec.Command(filepath.Join(programs, "quadd"), "link").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("link the command names: %w\n%s", err, output)
	}
	if err := os.Chmod(programs, 0o755); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

const twoNodes = `
[jobs]
kill_wait = "1s"
[[node]]
names = "n[1-2]"
cpus = 4
memory = "4G"
`

// cluster is a running cluster, and a folder to submit from.
type cluster struct {
	testing.TB
	home home.Dir
	work string
}

func start(t testing.TB, settings string) *cluster { return startIn(t, t.TempDir(), settings) }

func startIn(t testing.TB, dir, settings string) *cluster {
	c := &cluster{t, home.Dir(dir), t.TempDir()}
	c.must(os.WriteFile(c.home.Settings(), []byte(settings), 0o644))
	c.quad("up")
	t.Cleanup(func() {
		c.quad("up")
		c.quad("down", "--cancel")
	})
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(programs, "quad"), args...)
	cmd.Dir = c.work
	cmd.Env = []string{"PATH=" + programs + ":/usr/bin:/bin", "HOME=" + c.work, home.Variable + "=" + string(c.home)}
	return cmd
}

// try runs quad, and returns what it printed. The error holds its complaints.
func (c *cluster) try(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := c.command(args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("quad %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (c *cluster) quad(args ...string) string {
	c.Helper()
	output, err := c.try(args...)
	c.must(err)
	return output
}

func (c *cluster) sbatch(args ...string) string {
	c.Helper()
	return c.quad(append([]string{"sbatch", "--parsable"}, args...)...)
}

func (c *cluster) client() *client.Client {
	conn := client.New(c.home)
	c.Cleanup(conn.Close)
	return conn
}

// submission is a request to run a shell command in the working folder.
func (c *cluster) submission(command string) *api.SubmitRequest {
	return &api.SubmitRequest{
		Script: []byte("#!/bin/sh\n" + command + "\n"), Environment: []byte("PATH=/usr/bin:/bin\x00"),
		Spec: &job.Spec{Name: "test", Launch: &job.Launch{WorkDir: c.work, Stdout: os.DevNull}},
	}
}

// kill sends SIGKILL to a daemon, and waits until it is gone.
func (c *cluster) kill(node string) {
	c.Helper()
	d := daemon.Daemon{Home: c.home, Node: node}
	pid, err := d.Pid()
	c.must(err)
	if pid == 0 {
		c.Fatalf("%s is not running%s", d, d.LogTail(0))
	}
	c.must(syscall.Kill(pid, syscall.SIGKILL))
	c.eventually(d.String()+" to end", func() bool {
		pid, err := d.Pid()
		return err == nil && pid == 0
	})
}

func (c *cluster) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *cluster) exists(name string) bool {
	_, err := os.Stat(filepath.Join(c.work, name))
	return err == nil
}

func (c *cluster) read(name string) string {
	c.Helper()
	text, err := os.ReadFile(filepath.Join(c.work, name))
	c.must(err)
	return string(text)
}

func (c *cluster) touch(name string) { c.must(os.WriteFile(filepath.Join(c.work, name), nil, 0o644)) }

func (c *cluster) want(got, want string) {
	c.Helper()
	if got != want {
		c.Errorf("got %q, want %q", got, want)
	}
}

// gated is a command that says when it has started, and ends when it is told to.
const gated = "touch started; until [ -e go ]; do sleep 0.02; done"
