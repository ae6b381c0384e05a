package system_test

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"quad/internal/daemon"
)

const toolSite = `
cluster = "campus"
[jobs]
kill_wait = "1s"
[[node]]
names = "n[1-2]"
cpus = 4
memory = "4G"
features = ["amd", "ib"]
[[node]]
names = "g1"
cpus = 4
memory = "4G"
gpus = ["a100:2"]
[[partition]]
name = "general"
nodes = "n[1-2]"
default = true
max_time = "12h"
[[partition]]
name = "gpu"
nodes = "g1"
`

// tool stands in for a program that drives Slurm through its commands.
type tool struct {
	*cluster
	user string
}

// TestTools sends the command lines of other programs, and checks what those programs read from the answers.
func TestTools(t *testing.T) {
	site := start(t, toolSite)
	me, err := user.Current()
	site.must(err)
	for _, test := range []struct {
		name string
		run  func(tool)
	}{
		{"versions", tool.versions},
		{"submitit", tool.submitit},
		{"dask-jobqueue", tool.dask},
		{"Parsl", tool.parsl},
		{"Snakemake", tool.snakemake},
		{"Snakemake's executor plugin", tool.snakemakePlugin},
		{"Nextflow", tool.nextflow},
		{"PyTorch Lightning", tool.lightning},
		{"batchspawner", tool.batchspawner},
		{"Open OnDemand's jobs", tool.onDemandJobs},
		{"Open OnDemand's cluster", tool.onDemandCluster},
		{"reportseff", tool.reportseff},
		{"ColdFront", tool.coldFront},
		{"account lookups", tool.accountLookups},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := tool{&cluster{t, site.home, t.TempDir()}, me.Username}
			test.run(c)
			c.quad("scancel", "--me")
			c.awaitEmptyQueue()
		})
	}
}

// shell runs a command line, and returns its output and errors together, followed by its status unless that is 0.
func (c tool) shell(line string) string {
	cmd := c.outside("bash", "-c", line)
	cmd.Env = append(cmd.Env, "USER="+c.user)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%s[%v]", output, err)
	}
	return strings.TrimSuffix(string(output), "\n")
}

// expect requires a pattern to match all that a command line prints, and returns the pattern's last group.
func (c tool) expect(line, pattern string) string {
	c.Helper()
	got := c.shell(line)
	groups := regexp.MustCompile(`^(?:` + pattern + `)$`).FindStringSubmatch(got)
	if groups == nil {
		c.Errorf("%s\ngot %q, want a match for %q", line, got, pattern)
		return ""
	}
	return groups[len(groups)-1]
}

// submit runs a command line that answers as sbatch does, and returns the job's ID.
func (c tool) submit(line string) string {
	c.Helper()
	reply := `Submitted batch job (\d+)`
	if strings.Contains(line, "--parsable") {
		reply = `(\d+)(?:;campus)?`
	}
	id := c.expect(line, reply)
	if id == "" {
		c.FailNow()
	}
	return id
}

// script writes job.sh, with a directive for each of the options.
func (c tool) script(options, body string) {
	text := "#!/bin/bash\n"
	for option := range strings.SplitSeq(options, "; ") {
		text += "#SBATCH " + option + "\n"
	}
	c.must(os.WriteFile(filepath.Join(c.work, "job.sh"), []byte(text+body+"\n"), 0o644))
}

// awaitState waits until a job, or every task of an array, is in a state. Ending in another one fails the test.
func (c tool) awaitState(id, state string) {
	c.Helper()
	c.eventually("job "+id+" to be "+state, func() bool {
		states := strings.Fields(c.quad("squeue", "-h", "-t", "all", "-j", id, "-o", "%T"))
		reached := true
		for _, now := range states {
			if now != state && (now == "FAILED" || now == "COMPLETED" || now == "CANCELLED") {
				c.Fatalf("job %s is %s, and will never be %s\n%s", id, now, state, c.shell("tail *.out *.err *.log"))
			}
			reached = reached && now == state
		}
		return reached
	})
}

// awaitFile waits for a file that a job is to make.
func (c tool) awaitFile(name string) {
	c.Helper()
	c.eventually(name, func() bool {
		ended := c.quad("squeue", "-h") == ""
		found := c.exists(name)
		if ended && !found {
			c.Fatalf("no job made %s\n%s", name, c.shell("tail *.out *.err *.log"))
		}
		return found
	})
}

func (c tool) versions() {
	for _, line := range []string{"sbatch --version", "sinfo -V"} {
		c.expect(line, `slurm 26\.05\.3`)
	}
}

func TestPipelineWaitsThroughAControllerRestart(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			c := start(t, twoNodes)
			waiting := c.converse(c.command("sbatch", "--parsable", "--wait", "--mem=1G", "--wrap", gated+"; exit 3"))
			id := waiting.line()
			c.eventually("the job to start", func() bool { return c.exists("started") })

			controller := daemon.Daemon{Home: c.home}
			pid, err := controller.Pid()
			c.must(err)
			if pid == 0 {
				t.Fatal("the controller is not running")
			}
			c.must(syscall.Kill(pid, signal))
			c.eventually("the controller to end", func() bool {
				pid, err := controller.Pid()
				return err == nil && pid == 0
			})

			answers := map[string]string{
				"sbatch --hold --wrap true":     `^Submitted batch job \d+$`,
				"squeue -h -o %T -j " + id:      `^RUNNING$`,
				"sacct -nPX -o state -j " + id:  `^RUNNING$`,
				"srun --quiet --mem=1G echo ok": `^ok$`,
			}
			commands := map[string]*dialogue{}
			for line := range answers {
				commands[line] = c.converse(c.outside("sh", "-c", "exec "+line+" 2>&1"))
			}
			for _, command := range commands {
				c.wantMatch(command.line(), `(?i)waiting|trying`)
			}
			c.quad("up")
			for line, command := range commands {
				c.wantMatch(command.line(), answers[line])
				if status := command.status(); status != 0 {
					t.Errorf("%s: status %d", line, status)
				}
			}
			c.touch("go")
			if status := waiting.status(); status != 3 {
				t.Errorf("sbatch --wait: status %d, want 3\n%s", status, &waiting.stderr)
			}
		})
	}
}
