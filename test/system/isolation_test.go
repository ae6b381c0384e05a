package system_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"quad/internal/agent"
	"quad/internal/daemon"
)

// The tests whose names start with TestIsolation need no more than BusyBox,
// and test/cgroup2 runs them again on cgroup v2.

// wholeMachine is one node with whatever its agent detects.
const wholeMachine = `
[jobs]
kill_wait = "1s"
[[node]]
names = "n1"
`

const (
	// hog fills 200 MiB of memory.
	hog      = "dd if=/dev/zero of=/dev/null bs=200M count=1; echo status $?"
	showCPUs = "grep Cpus_allowed_list /proc/self/status | cut -f2"
)

// outputOf runs a command as a job, and returns its log, however it ended.
func (c *cluster) outputOf(command string, options ...string) string {
	c.Helper()
	c.must(os.RemoveAll(filepath.Join(c.work, "output")))
	if _, err := c.try(append([]string{"sbatch", "--wait", "--output=output", "--wrap", command}, options...)...); !c.exists("output") {
		c.Fatal(err)
	}
	return strings.TrimSpace(c.read("output"))
}

func (c *cluster) wantMatch(got, pattern string) {
	c.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		c.Errorf("got %q, want a match for %q", got, pattern)
	}
}

// needCgroups skips a test on a node that has none.
func (c *cluster) needCgroups() {
	c.Helper()
	if !strings.Contains(c.outputOf("cat /proc/self/cgroup", "--mem=64M"), "/quad.") {
		c.Skip("the agent has no cgroups" + daemon.Daemon{Home: c.home, Node: "n1"}.LogTail(0))
	}
}

// startWithAgent starts a whole machine whose agent is from startAgent.
func startWithAgent(t *testing.T, prelude string, unshare uintptr) *cluster {
	c := start(t, wholeMachine)
	c.kill("n1")
	c.must(agent.Sweep(c.home, "n1")) // or its spare shepherds would run the first jobs
	c.startAgent(prelude, unshare)
	return c
}

// startAgent starts n1's agent after some shell commands.
// Its temporary folder is its own, so that no other cluster has claimed its CPUs.
func (c *cluster) startAgent(prelude string, unshare uintptr) {
	c.Helper()
	cmd := exec.Command("/bin/sh", "-ec", prelude+"\nexec quadd agent n1")
	cmd.Env = append([]string{"TMPDIR=" + string(c.home)}, c.command().Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unshare}
	if err := cmd.Start(); err != nil {
		c.Skip(err)
	}
	go func() { _ = cmd.Wait() }()
	c.eventually("the agent to start", func() bool {
		pid, _ := daemon.Daemon{Home: c.home, Node: "n1"}.Pid()
		return pid != 0
	})
}

func TestIsolationOfMemory(t *testing.T) {
	c := start(t, wholeMachine)
	c.needCgroups()
	log := c.outputOf(hog, "--mem=32M", "--job-name=hog")
	c.wantMatch(log, `(?s)status 137\n.*out of memory .*peak was 3[12]\S*M\S* and its limit is 32M`)
	c.want(c.quad("sacct", "-XnP", "--name=hog", "--format=State"), "OUT_OF_MEMORY")
	c.want(c.outputOf("echo unharmed", "--mem=32M"), "unharmed")
	log = c.outputOf("quad srun --mem=16M sh -c '"+hog+"'", "--mem=256M")
	c.wantMatch(log, `(?s)status 137\n.*out of memory .*limit is 16M`)
}

func TestIsolationEndsWhatDetaches(t *testing.T) {
	c := start(t, wholeMachine)
	const stubborn = `sh -c 'trap "" TERM HUP; echo $$ >>pids; exec sleep 1000'`
	c.touch("pids")
	c.outputOf(fmt.Sprintf(`setsid %[1]s & ( (env -i PATH="$PATH" setsid %[1]s &) & )
		until [ $(wc -l <pids) = 2 ]; do sleep 0.02; done`, stubborn), "--mem=64M")
	pids := strings.Fields(c.read("pids"))
	for _, pid := range pids {
		if _, err := os.Stat("/proc/" + pid); err == nil {
			t.Errorf("process %s outlived its job", pid)
		}
	}
	c.want(strconv.Itoa(len(pids)), "2")
}

func TestIsolationOfTemporaryFiles(t *testing.T) {
	c := start(t, wholeMachine)
	for range 2 {
		log := c.outputOf(`ls -A $TMPDIR; stat -c '%a %u' $TMPDIR; mkdir $TMPDIR/d; touch $TMPDIR/d/f; chmod 0 $TMPDIR/d; echo $TMPDIR`, "--mem=64M")
		owner, dir, _ := strings.Cut(log, "\n")
		c.want(owner, fmt.Sprint("700 ", os.Geteuid()))
		if _, err := os.Stat(dir); !filepath.IsAbs(dir) || err == nil {
			t.Errorf("the job's TMPDIR, %q, was not removed", dir)
		}
	}
}

func TestIsolationLiftsTheLimitOnLockedMemory(t *testing.T) {
	most, err := exec.Command("/bin/sh", "-c", "ulimit -l unlimited 2>/dev/null; ulimit -H -l").Output()
	c := startWithAgent(t, "ulimit -S -l 16", 0)
	c.must(err)
	c.want(c.outputOf("ulimit -l", "--mem=64M"), strings.TrimSpace(string(most)))
}

func TestIsolationOfCPUs(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("there is only one CPU")
	}
	c := startWithAgent(t, "", 0)
	c.sbatch("--mem=64M", "--output=first", "--wrap", showCPUs+"; "+gated)
	c.eventually("the first job to start", func() bool { return c.exists("started") })
	first := strings.TrimSpace(c.read("first"))
	c.wantMatch(first, `^\d+$`)

	c.kill("n1")
	c.startAgent("", 0)
	second := c.outputOf(showCPUs, "--mem=64M")
	if c.wantMatch(second, `^\d+$`); second == first {
		t.Errorf("after the agent's restart, two jobs share CPU %s", first)
	}
	c.touch("go")
	c.wantMatch(c.outputOf("quad srun sh -c '"+showCPUs+"' | sort -u", "--mem=128M", "--ntasks=2"), `^\d+\n\d+$`)
}

func TestIsolationOfGPUs(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make device files")
	}
	smi, err := filepath.Abs("../../internal/gpu/testdata")
	if err != nil {
		t.Fatal(err)
	}
	// The agent gets a /dev of its own, where each card is a device that reads as zeros or at random.
	c := startWithAgent(t, `PATH='`+smi+`':$PATH; mount -t tmpfs none /dev; cd /dev; mknod null c 1 3
		mknod nvidia0 c 1 5; mknod nvidia1 c 1 7; mknod nvidia2 c 1 8`, syscall.CLONE_NEWNS)
	c.eventually("the GPUs to be detected", func() bool { return strings.Contains(c.quad("sinfo", "-ho%G"), "gpu:a100:1") })
	c.needCgroups()
	const show = `echo "[$CUDA_VISIBLE_DEVICES] [$SLURM_JOB_GPUS]" $(for d in /dev/nvidia?; do head -c1 $d >/dev/null 2>&1 && echo $d; done)`
	for option, want := range map[string]string{
		"--gres=gpu:a100:1": "[0] [1] /dev/nvidia0", "--gres=gpu:1g.10gb:1": "[MIG-small] [3] /dev/nvidia1", "--ntasks=1": "[] []",
	} {
		c.want(c.outputOf(show, "--mem=64M", option), want)
	}
	c.want(c.outputOf("quad srun sh -c '"+show+"'", "--mem=128M", "--gres=gpu:a100:1"), "[0] [1] /dev/nvidia0")
}

func TestForkBombIsContained(t *testing.T) {
	c := start(t, wholeMachine)
	c.needCgroups()
	if !regexp.MustCompile(`(?m)(pids|^0:):.*/quad\.`).MatchString(c.outputOf("cat /proc/self/cgroup")) {
		t.Skip("the agent has no pids controller")
	}
	// Each process starts another. The bomb has an end, in case nothing else stops it.
	const most = 5000
	c.must(os.WriteFile(filepath.Join(c.work, "bomb"), fmt.Appendf(nil,
		`echo $1 >depth; [ $1 -lt %d ] && sh ./bomb $(($1 + 1))`, most), 0o644))
	c.outputOf("sh ./bomb 1", "--mem=1500M")
	if depth, _ := strconv.Atoi(strings.TrimSpace(c.read("depth"))); depth < 1000 || depth >= most {
		t.Errorf("the bomb reached %d processes", depth)
	}
	c.want(c.outputOf("echo unharmed"), "unharmed")
}

func TestApptainerSharesTheJobsTemporaryFolder(t *testing.T) {
	apptainer, apptainerErr := exec.LookPath("apptainer")
	busybox, busyboxErr := exec.LookPath("busybox")
	if apptainerErr != nil || busyboxErr != nil {
		t.Skip("this needs Apptainer and a static BusyBox")
	}
	c := start(t, wholeMachine)
	log := c.outputOf(fmt.Sprintf(`PATH=$PATH:%s; mkdir -p image/bin; cp %s image/bin; ln -s busybox image/bin/sh
		echo outside >$TMPDIR/given
		apptainer --silent exec --userns image sh -c 'busybox cat $TMPDIR/given; echo inside >$TMPDIR/made'
		cat $TMPDIR/made`, filepath.Dir(apptainer), busybox))
	c.want(log, "outside\ninside")
}

func TestModulesLoadThroughEveryExport(t *testing.T) {
	// Without --export=ALL, it is the login shell's profile that defines "module".
	if entry, _ := exec.Command("getent", "passwd", strconv.Itoa(os.Geteuid())).Output(); !strings.HasSuffix(string(entry), "/bash\n") {
		t.Skip("this account's login shell is not bash")
	}
	for name, setUp := range map[string]string{"Lmod": "/usr/share/lmod/lmod/init/bash", "Environment Modules": "/usr/share/modules/init/bash"} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(setUp); err != nil {
				t.Skip(err)
			}
			c := start(t, twoNodes)
			c.must(os.Mkdir(filepath.Join(c.work, "modules"), 0o755))
			for file, text := range map[string]string{
				"modules/early": "#%Module\nsetenv EARLY loaded\n", "modules/late": "#%Module\nsetenv LATE loaded\n",
				"job": "#!/bin/bash\nmodule use $PWD/modules\nmodule load late\n" +
					programs + "/quad srun --export=ALL bash -c 'echo \"[$EARLY] [$LATE] [$EXTRA]\" $(type -t module)'\n",
			} {
				c.must(os.WriteFile(filepath.Join(c.work, file), []byte(text), 0o644))
			}
			for export, want := range map[string]string{
				"ALL": "[loaded] [loaded] []", "ALL,EXTRA=1": "[loaded] [loaded] [1]", "NONE": "[] [loaded] []", "EARLY,EXTRA=1": "[loaded] [loaded] [1]",
			} {
				submit := exec.Command("bash", "-c", `. $0; module use $PWD/modules; module load early; quad sbatch -W -N2 -o output --export=$1 job`, setUp, export)
				submit.Dir, submit.Env = c.work, c.command().Env
				printed, err := submit.CombinedOutput()
				if got := c.read("output"); err != nil || got != strings.Repeat(want+" function\n", 2) {
					t.Errorf("--export=%s: got %q, want %q from each node; sbatch said %s%v", export, got, want, printed, err)
				}
			}
		})
	}
}
