package system_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"quad/internal/daemon"
	"quad/internal/home"
)

// lab is machines in network namespaces of their own, joined by token. The head
// holds the bridge, so nothing is added to the network of whoever runs the tests.
type lab struct {
	*cluster
	head, login, n1, n2 *host
}

// host is one machine. All share the lab's working folder.
type host struct {
	*cluster
	name, namespace string
}

// member is the account that submits jobs: one that every system has.
const member = "daemon"

var labs atomic.Int32

func startLab(t *testing.T, nodeTimeout string) *lab {
	if _, err := exec.LookPath("ip"); err != nil || os.Geteuid() != 0 {
		t.Skip("network namespaces take root, and iproute2")
	}
	t.Parallel()
	top, err := os.MkdirTemp("", "quad-lab")
	l := &lab{cluster: &cluster{TB: t, work: filepath.Join(top, "work")}}
	l.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	l.must(cmp.Or(os.Chmod(top, 0o755), os.Mkdir(l.work, 0), os.Chmod(l.work, 0o777)))

	prefix := fmt.Sprintf("quad-%d-%d-", os.Getpid(), labs.Add(1))
	for i, name := range []string{"head", "login", "n1", "n2"} {
		h := &host{&cluster{t, home.Dir(filepath.Join(top, name)), l.work}, name, prefix + name}
		*[]**host{&l.head, &l.login, &l.n1, &l.n2}[i] = h
		if output, err := exec.Command("ip", "netns", "add", h.namespace).CombinedOutput(); err != nil {
			t.Skipf("cannot make a network namespace: %s", output)
		}
		t.Cleanup(func() { _ = exec.Command("ip", "netns", "delete", h.namespace).Run() })
		if h == l.head {
			h.ip("link add eth0 type bridge")
		} else {
			l.head.ip("link add " + name + " type veth peer name eth0 netns " + h.namespace)
			l.head.ip("link set " + name + " master eth0 up")
		}
		h.ip(fmt.Sprintf("address add 192.0.2.%d/24 dev eth0", i+1))
		h.ip("link set eth0 up")
		h.ip("link set lo up")
		t.Cleanup(func() {
			if h == l.head {
				_, _ = h.run("root", "down", "--keep-jobs")
			} else if _, err := h.run("root", "down", "--cancel"); err != nil {
				t.Error(err)
			}
		})
	}
	l.must(os.Mkdir(string(l.head.home), 0o755))
	l.must(os.WriteFile(l.head.home.Settings(), fmt.Appendf(nil, `node_timeout = %q
[jobs]
kill_wait = "1s"
[network]
listen = "192.0.2.1"
[[node]]
names = "n[1-2]"
cpus = 4
memory = "4G"
`, nodeTimeout), 0o644))
	l.head.admin("up")
	for h, role := range map[*host]string{l.login: "login", l.n1: "compute", l.n2: "compute"} {
		h.admin(strings.Fields(l.head.admin("node", "token", "--role", role, "--name", h.name))[1:]...)
	}
	return l
}

func (h *host) ip(words string) {
	h.Helper()
	if output, err := exec.Command("ip", append([]string{"-n", h.namespace}, strings.Fields(words)...)...).CombinedOutput(); err != nil {
		h.Fatalf("ip %s: %s", words, output)
	}
}

// as is quad on this machine, run by a user. Unlike "ip netns exec", nsenter leaves the cgroups mounted.
func (h *host) as(user string, args ...string) *exec.Cmd {
	quad := h.command(args...)
	cmd := exec.Command("nsenter", append([]string{"--net=/run/netns/" + h.namespace, "setpriv", "--reuid", user, "--regid", user, "--clear-groups"}, quad.Args...)...)
	cmd.Dir, cmd.Env = quad.Dir, quad.Env
	return cmd
}

func (h *host) run(user string, args ...string) (string, error) {
	return outputOf(h.as(user, args...))
}

func outputOf(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (h *host) succeed(user string, args ...string) string {
	h.Helper()
	output, err := h.run(user, args...)
	h.must(err)
	return output
}

func (h *host) admin(args ...string) string { h.Helper(); return h.succeed("root", args...) }
func (h *host) user(args ...string) string  { h.Helper(); return h.succeed(member, args...) }

func (h *host) wantFailure(text, user string, args ...string) {
	h.Helper()
	if _, err := h.run(user, args...); err == nil || !strings.Contains(err.Error(), text) {
		h.Errorf("got %v, want a failure that says %q", err, text)
	}
}

// plug connects a machine to the bridge, or cuts it off so that its packets vanish.
func (l *lab) plug(h *host, connected bool) {
	l.head.ip("link set " + h.name + map[bool]string{true: " master eth0", false: " nomaster"}[connected])
}

func (l *lab) awaitLink(h *host, linked bool) {
	l.Helper()
	l.eventually(fmt.Sprintf("the link of %s to be %v at both ends", h.name, linked), func() bool {
		roll, err := daemon.AskRoll(l.head.home)
		link, _ := h.home.Link()
		for _, m := range roll.GetMembers() {
			if m.Name == h.name {
				return err == nil && m.Linked == linked && link != nil && (link.Problem == "") == linked
			}
		}
		return false
	})
}

func (l *lab) awaitFiles(names ...string) {
	l.Helper()
	for _, name := range names {
		l.eventually(name, func() bool { return l.exists(name) })
	}
}

func (l *lab) outcome(id string) string {
	return l.head.admin("sacct", "-nPXD", "-j", id, "-o", "state,nodelist")
}

func TestJobsSpanJoinedMachines(t *testing.T) {
	l := startLab(t, "5m")
	const where = `echo $SLURMD_NODENAME $(id -un) $(ip -br -4 address show eth0 | grep -o '192[0-9.]*')`
	const want = "n1 daemon 192.0.2.3\nn2 daemon 192.0.2.4"
	l.must(os.WriteFile(filepath.Join(l.work, "where"), []byte("#!/bin/sh\nPATH=$PATH:/usr/sbin:/sbin\n"+where), 0o755))
	l.login.user("sbatch", "--wait", "-N2", "-o", "log", "--wrap", "quad srun ./where | sort")
	l.want(strings.TrimSpace(l.read("log")), want)
	lines := strings.Split(l.login.user("srun", "-N2", "./where"), "\n")
	slices.Sort(lines)
	l.want(strings.Join(lines, "\n"), want)

	l.n1.wantFailure("you have no job on it", member, "squeue")
	l.login.wantFailure("root on login may only read", "root", "node", "token")
	l.want(l.n1.admin("sinfo", "-h", "-o", "%N"), "n[1-2]")
	for _, h := range []*host{l.head, l.login, l.n1} {
		h.admin("status")
		h.admin("doctor")
	}

	l.head.admin("node", "revoke", "n2")
	l.eventually("n2 to be told", func() bool {
		_, err := l.n2.run("root", "sinfo")
		return err != nil && strings.Contains(err.Error(), "node n2 is revoked")
	})
	l.n2.wantFailure("node n2 is revoked", "root", "doctor")
	l.n2.admin(strings.Fields(l.head.admin("node", "token", "--name", "n2"))[1:]...)
	l.want(l.login.user("srun", "-w", "n2", "./where"), "n2 daemon 192.0.2.4")
}

func TestMPISpansJoinedMachines(t *testing.T) {
	compiler, err := exec.LookPath("mpicc.mpich")
	if err != nil {
		t.Skip("MPICH is not installed")
	}
	l := startLab(t, "5m")
	build := exec.Command(compiler, "-x", "c", "-", "-o", filepath.Join(l.work, "sum"))
	build.Stdin = strings.NewReader(`#include <mpi.h>
#include <stdio.h>
int main(void) {
	int rank, size, sum;
	MPI_Init(0, 0);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0) printf("%d ranks sum to %d\n", size, sum);
	return MPI_Finalize();
}`)
	_, err = outputOf(build)
	l.must(err)
	// The ranks find each other across the network, and then talk through the kernel
	// that the machines share. Over TCP, MPICH 4.0 at times spins for ever in MPI_Finalize.
	id := l.login.user("sbatch", "--parsable", "-N2", "--ntasks-per-node=2", "-t1", "-o", "log", "--wrap", "quad srun ./sum")
	if _, err := l.login.run(member, "wait", id); err != nil {
		t.Error(err)
	}
	l.want(l.read("log"), "4 ranks sum to 6\n")
}

func TestShortOutagesHarmNothing(t *testing.T) {
	// Links are then given up after a quarter of a minute.
	l := startLab(t, "2m")
	srun := l.login.as(member, "srun", "-N2", "sh", "-c", `touch $SLURMD_NODENAME; until [ -e go ]; do sleep 0.02; done; seq 100000`)
	var output string
	ended := make(chan error, 1)
	go func() {
		var err error
		output, err = outputOf(srun)
		ended <- err
	}()
	l.awaitFiles("n1", "n2")

	gateway := daemon.Daemon{Home: l.n1.home, Gateway: true}
	l.must(gateway.Stop(time.Minute))
	l.n1.admin("up")
	for _, h := range []*host{l.login, l.n2} {
		l.plug(h, false)
	}
	l.awaitLink(l.login, false)
	l.awaitLink(l.n2, false)
	l.touch("go")
	l.plug(l.login, true)
	l.plug(l.n2, true)
	l.must(<-ended)
	l.want(fmt.Sprint(len(strings.Fields(output))), "200000")
	l.head.admin("wait", "1")
	l.want(l.outcome("1"), "COMPLETED|n[1-2]")
}

func TestAJobOnALostNodeIsRequeuedAndNeverRunsTwiceAtOnce(t *testing.T) {
	l := startLab(t, "6s")
	l.head.admin("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
	// The lock is held for as long as any process of a run lives.
	id := l.login.user("sbatch", "--parsable", "--wrap",
		`exec 9>lock; flock -n 9 || touch twice; touch run$SLURM_RESTART_COUNT; [ -n "$SLURM_RESTART_COUNT" ] || sleep 600`)
	l.awaitFiles("run")
	l.plug(l.n1, false)
	l.eventually("n1 to be marked down", func() bool { return strings.HasPrefix(l.head.admin("sinfo", "-h", "-n", "n1", "-o", "%T"), "down") })
	l.head.wantFailure("no link from n1", "root", "doctor")
	l.n1.wantFailure("the network is cut", "root", "doctor")
	// Other work goes on, on the node that the lost job could have too.
	l.head.admin("scontrol", "update", "NodeName=n2", "State=RESUME")
	l.login.user("sbatch", "--wait", "-o", os.DevNull, "--wrap", "true")
	if l.exists("run1") {
		t.Error("the job started again while its first run was out of reach")
	}
	l.plug(l.n1, true)
	l.head.admin("wait", id)
	if !l.exists("run1") || l.exists("twice") {
		t.Errorf("the attempts are:\n%s", l.outcome(id))
	}
}

func TestAControllerOutageLongerThanTheTimeoutEndsNoJob(t *testing.T) {
	const timeout = 8 * time.Second
	l := startLab(t, timeout.String())
	id := l.login.user("sbatch", "--parsable", "-N2", "--wrap", "quad srun sh -c 'touch $SLURMD_NODENAME; until [ -e go ]; do sleep 0.02; done'")
	l.awaitFiles("n1", "n2")
	l.head.kill("")
	time.Sleep(timeout + 2*time.Second) // the outage
	l.head.admin("up")
	l.touch("go")
	l.login.user("wait", id)
	l.want(l.outcome(id), "COMPLETED|n[1-2]")
}

func TestUpAndDownKeepToTheirOwnMachine(t *testing.T) {
	l := startLab(t, "5m")
	id := l.login.user("sbatch", "--parsable", "-w", "n1", "--wrap", gated)
	l.awaitFiles("started")
	l.n1.wantFailure("1 job is running", "root", "down")
	l.head.wantFailure("1 job is running", "root", "down")
	l.n2.admin("down")
	l.n2.wantFailure("daemons are not running", "root", "status")
	l.n1.admin("down", "--keep-jobs")
	l.touch("go")
	l.n1.admin("up")
	l.n2.admin("up")
	l.login.user("wait", id)

	l.head.admin("down")
	l.head.admin("up")
	l.login.user("srun", "-N2", "true")
	if agents, err := daemon.Agents(l.head.home); len(agents) > 0 || err != nil {
		t.Errorf("the controller's machine has run %v (%v)", agents, err)
	}
}

// This is real PAM, with a folder of services that only its own mount namespace sees.
func TestALoginNeedsAJobAndLandsInsideIt(t *testing.T) {
	if _, err := exec.LookPath("pamtester"); err != nil {
		t.Skip("pamtester is not installed")
	}
	l := startLab(t, "5m")
	services := t.TempDir()
	hook := fmt.Sprintf("required pam_exec.so quiet stdout %s/quad pam --home %s\n", programs, l.n1.home)
	l.must(os.WriteFile(filepath.Join(services, "sshd"), []byte("account "+hook+"session "+hook+"session required pam_exec.so stdout /bin/cat /proc/self/cgroup\n"), 0o644))
	logIn := func(user string) (string, error) {
		cmd := exec.Command("sh", "-c", `mount --bind "$0" /etc/pam.d && exec pamtester sshd "$1" acct_mgmt open_session`, services, user)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		return outputOf(cmd)
	}
	wantRefused := func(user string) {
		if _, err := logIn(user); err == nil || !strings.Contains(err.Error(), user+" has no job on this node") {
			t.Errorf("%s logs in: %v", user, err)
		}
	}
	wantRefused(member)
	_, err := logIn("root")
	l.must(err)

	id := l.login.user("sbatch", "--parsable", "-w", "n1", "--wrap", "cat /proc/self/cgroup >cgroups; "+gated)
	l.awaitFiles("started")
	wantRefused("bin")
	session, err := logIn(member)
	l.must(err)
	for line := range strings.Lines(l.read("cgroups")) {
		if group := strings.TrimSuffix(strings.TrimSpace(line), "/main"); !strings.Contains(session, group) {
			t.Errorf("the job is in %s, and the login in:\n%s", group, session)
		}
	}
	l.touch("go")
	l.login.user("wait", id)
	wantRefused(member)
}
