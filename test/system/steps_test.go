package system_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"quad/internal/home"
)

// dialogue is a running command, and both ends of its streams.
type dialogue struct {
	*cluster
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr strings.Builder
}

func (c *cluster) converse(cmd *exec.Cmd) *dialogue {
	c.Helper()
	d := &dialogue{cluster: c, cmd: cmd}
	var err error
	d.in, err = cmd.StdinPipe()
	c.must(err)
	out, err := cmd.StdoutPipe()
	c.must(err)
	d.out, cmd.Stderr = bufio.NewReader(out), &d.stderr
	c.must(cmd.Start())
	c.Cleanup(func() { _ = cmd.Process.Kill() })
	return d
}

func (d *dialogue) line() string {
	line, err := d.out.ReadString('\n')
	if err != nil {
		d.Helper()
		d.Fatalf("%v, and then status %d\n%s", err, d.status(), &d.stderr)
	}
	return strings.TrimSpace(line)
}

func (d *dialogue) reply(line string) string {
	d.Helper()
	_, err := fmt.Fprintln(d.in, line)
	d.must(err)
	return d.line()
}

func (d *dialogue) status() int {
	_ = d.cmd.Wait()
	return d.cmd.ProcessState.ExitCode()
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(text, "\n")), "|")
}

// park makes a job of both nodes, and returns its ID.
func (c *cluster) park(name string) string {
	c.quad("salloc", "--no-shell", "-N2", "-n4", "-J", name)
	return c.quad("squeue", "-h", "-n", name, "-o", "%i")
}

func (c *cluster) awaitEmptyQueue() {
	c.Helper()
	c.eventually("the queue to empty", func() bool { return c.quad("squeue", "-h") == "" })
}

func TestSrunStreams(t *testing.T) {
	c := start(t, twoNodes)
	c.want(sortedLines(c.quad("srun", "-l", "-N2", "-n3", "-m", "cyclic", "sh", "-c", "printf $SLURMD_NODENAME")), "0: n1|1: n2|2: n1")

	c.quad("srun", "-N2", "-o", "logs/%s.out", "sh", "-c", "echo out; echo err >&2")
	c.want(sortedLines(strings.TrimSpace(c.read("logs/0.out"))), "err|err|out|out")

	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cat := c.command("srun", "-N2", "-o1", "cat")
	cat.Stdin = bytes.NewReader(data)
	if got, err := cat.Output(); err != nil || !bytes.Equal(got, data) {
		t.Errorf("%d of %d bytes came back intact or not: %v", len(got), len(data), err)
	}
}

func TestSrunStatus(t *testing.T) {
	c := start(t, twoNodes)
	const firstFails = "[ $SLURM_PROCID = 0 ] && exit 5; sleep 600"
	for _, test := range []struct {
		args   []string
		status int
		said   string
	}{
		{[]string{"-N2", "-n4", "sh", "-c", "exit $SLURM_PROCID"}, 3, "n2: task 3: Exited with exit code 3"},
		{[]string{"-N2", "-K", "sh", "-c", firstFails}, 5, "Terminating"},
		{[]string{"-N2", "--wait=1", "sh", "-c", firstFails}, 5, "--wait ends them"},
		{[]string{"./absent"}, 127, "absent"},
		{[]string{"-o", "/dev/full", "yes"}, 1, "no space left"},
		{[]string{"--prolog=false", "true"}, 1, "--prolog"},
		{[]string{"--hold", "--immediate", "true"}, 1, "leave out --immediate"},
	} {
		d := c.converse(c.command(append([]string{"srun"}, test.args...)...))
		if status := d.status(); status != test.status || !strings.Contains(d.stderr.String(), test.said) {
			t.Errorf("srun %q: status %d, want %d and %q in\n%s", test.args, status, test.status, test.said, &d.stderr)
		}
	}
	c.awaitEmptyQueue()
}

func TestTasksDoNotOutliveSrun(t *testing.T) {
	c := start(t, twoNodes)
	for _, leave := range []func(*dialogue) error{
		func(d *dialogue) error { return d.cmd.Process.Signal(syscall.SIGTERM) },
		func(d *dialogue) error { return d.cmd.Process.Kill() },
	} {
		d := c.converse(c.command("srun", "-N2", "sh", "-c", "echo up; exec sleep 600"))
		d.line()
		c.must(leave(d))
		if d.status() == 0 {
			t.Error("srun succeeded")
		}
		c.awaitEmptyQueue()
	}
}

func TestStepOutlastsTheDaemons(t *testing.T) {
	c := start(t, twoNodes)
	d := c.converse(c.command("srun", "-w", "n1", "sh", "-c", "echo $SLURM_JOB_ID; cat; exit 3"))
	id := d.line()
	c.kill("")
	c.kill("n1")
	c.want(d.reply("without them"), "without them")
	c.quad("up")
	c.want(d.reply("with them"), "with them")
	c.must(d.in.Close())
	c.want(fmt.Sprint(d.status()), "3")
	c.awaitEmptyQueue()
	c.want(c.quad("sacct", "-nP", "-j", id, "-o", "state,exitcode"), "FAILED|3:0\nFAILED|3:0")
}

func TestRelayedStreamsResume(t *testing.T) {
	c := start(t, twoNodes)
	// A folder with the controller's socket and no doors is what a login node has.
	login := home.Dir(t.TempDir())
	c.must(os.Symlink(c.home.Socket(), login.Socket()))
	cmd := c.command("srun", "-N2", "-o1", "cat")
	cmd.Env = append(cmd.Env, home.Variable+"="+string(login))
	d := c.converse(cmd)
	const lines = 1_500_000
	victims := map[int]string{100_000: "", 700_000: "n2"}
	go func() {
		defer d.in.Close()
		in := bufio.NewWriter(d.in)
		defer in.Flush()
		for i := range lines {
			fmt.Fprintln(in, i)
		}
	}()
	for i := range lines {
		if line := d.line(); line != strconv.Itoa(i) {
			t.Fatalf("line %d is %q", i, line)
		}
		if victim, due := victims[i]; due {
			c.kill(victim)
			c.quad("up")
		}
	}
	c.want(fmt.Sprint(d.status()), "0")
	c.awaitEmptyQueue()
}

func TestStepsInARowNeverWait(t *testing.T) {
	c := start(t, twoNodes)
	c.want(c.quad("salloc", "-N2", "sh", "-c", "for i in $(seq 30); do quad srun true 2>&1; done"), "")
}

func TestSallocSignalsItsCommandWhenCancelled(t *testing.T) {
	c := start(t, twoNodes)
	d := c.converse(c.command("salloc", "-KUSR1", "sh", "-c", "echo $SLURM_JOB_ID; exec sleep 600"))
	c.quad("scancel", d.line())
	if status := d.status(); status != 128+int(syscall.SIGUSR1) || !strings.Contains(d.stderr.String(), "has been revoked") {
		t.Errorf("status %d\n%s", status, &d.stderr)
	}
}

func TestSattach(t *testing.T) {
	c := start(t, twoNodes)
	id := c.park("watched")
	d := c.converse(c.command("srun", "--jobid", id, "-N2", "-n2", "sh", "-c", "echo up; read word; echo $word; exit 4"))
	d.line()
	d.line()
	watcher := c.converse(c.command("sattach", "-l", "--output-filter=1", id+".0"))
	c.want(watcher.line(), "1: up")
	c.want(watcher.reply("hello"), "1: hello")
	c.want(d.line(), "hello")
	c.want(fmt.Sprint(d.status()), "4")
	c.want(fmt.Sprint(watcher.status()), "4")
}

func TestSbcast(t *testing.T) {
	c := start(t, twoNodes)
	id := c.park("copy")
	c.must(os.WriteFile(filepath.Join(c.work, "source"), []byte("first"), 0o640))
	c.quad("sbcast", "-j", id, "-w", "n2", "source", "a copy")
	c.must(os.WriteFile(filepath.Join(c.work, "source"), []byte("second"), 0o640))
	if _, err := c.try("sbcast", "-j", id, "source", "a copy"); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Errorf("copying over a file: %v", err)
	}
	c.want(c.read("a copy"), "first")
	c.quad("sbcast", "-j", id, "--force", "--preserve", "source", "a copy")
	c.want(c.read("a copy"), "second")
	c.want(c.quad("srun", "--jobid", id, "-n1", "sh", "-c", "ls -A; stat -c '%a %y' * | uniq | wc -l"), "a copy\nsource\n1")
}

func TestShellEntersAJobByName(t *testing.T) {
	c := start(t, twoNodes)
	id := c.park("lab")
	c.want(c.quad("shell", "-w", "n2", "lab", "--", "sh", "-c", "echo $SLURM_JOB_ID $SLURMD_NODENAME; quad srun echo task | wc -l"), id+" n2\n4")
	for _, args := range [][]string{{"shell", "nobody"}, {"shell", "-w", "n9", id}} {
		if _, err := c.try(args...); err == nil {
			t.Errorf("quad %q succeeded", args)
		}
	}
}

func needPrograms(t *testing.T, names ...string) {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
}

// outside is another program, run as quad would be.
func (c *cluster) outside(program string, args ...string) *exec.Cmd {
	cmd, like := exec.Command(program, args...), c.command()
	cmd.Dir, cmd.Env = like.Dir, like.Env
	return cmd
}

func TestShellIsAnSSHProxy(t *testing.T) {
	needPrograms(t, "/usr/sbin/sshd", "ssh", "ssh-keygen")
	if _, err := os.Stat("/run/sshd"); err != nil && os.Geteuid() == 0 {
		t.Skip("root's sshd needs a folder in /run")
	}
	cache, err := os.UserCacheDir()
	if err != nil || strings.HasPrefix(cache, os.TempDir()) {
		t.Skip("sshd trusts no keys beneath a folder, such as /tmp, that others can write to")
	}
	c := start(t, twoNodes)
	id := c.park("editor")
	c.must(os.MkdirAll(cache, 0o700))
	c.work, err = os.MkdirTemp(cache, "quad-ssh")
	c.must(err)
	defer func(home string) { _, c.work = os.RemoveAll(home), cache }(c.work)
	c.must(c.outside("sh", "-c", "mkdir -m700 .ssh && ssh-keygen -q -t ed25519 -N '' -f key && cp key.pub .ssh/authorized_keys").Run())
	for _, hostKeys := range []string{"accept-new", "yes"} {
		d := c.converse(c.outside("ssh", "-F/dev/null", "-ikey", "-oBatchMode=yes", "-oUserKnownHostsFile=hosts", "-oStrictHostKeyChecking="+hostKeys,
			"-oProxyCommand=quad shell --ssh %h", "editor", "echo $SLURM_JOB_ID; exit 6"))
		c.want(d.line(), id)
		c.want(fmt.Sprint(d.status()), "6")
	}
}

func TestXClientReachesTheSubmittersDisplay(t *testing.T) {
	needPrograms(t, "Xvfb", "xauth", "xwininfo", "xev")
	c := start(t, twoNodes)
	const cookie = "00112233445566778899aabbccddeeff"
	authorise := func(display string) { c.must(c.outside("xauth", "add", display, ".", cookie).Run()) }
	authorise(":0") // the server takes every cookie in the file
	server := c.converse(c.outside("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-auth", ".Xauthority"))
	defer func() { _, _ = server.cmd.Process.Signal(syscall.SIGTERM), server.status() }()
	display := ":" + server.line()
	authorise(display)
	onDisplay := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Env = append(cmd.Env, "DISPLAY="+display)
		return cmd
	}

	d := c.converse(onDisplay(c.command("salloc", "--x11", "quad", "srun", "sh", "-c", "echo $DISPLAY $(xauth list); exec xev -name remote >/dev/null")))
	if seen := d.line(); strings.HasPrefix(seen, display+" ") || strings.Contains(seen, cookie) {
		t.Errorf("the task has the submitter's own display or cookie: %s", seen)
	}
	c.eventually("the window to open", func() bool { return onDisplay(c.outside("xwininfo", "-name", "remote")).Run() == nil })
	c.must(d.cmd.Process.Signal(syscall.SIGTERM))
	c.awaitEmptyQueue()
}
