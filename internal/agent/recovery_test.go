package agent_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"quad/internal/agent"
	"quad/internal/job"
)

// shepherds lists the folders of the node's shepherds.
func (r *rig) shepherds() []string {
	return must(filepath.Glob(filepath.Join(r.home.Spool(nodeName), "shepherds", "*", "socket")))
}

func (r *rig) saidRunning(j *job.Job) bool {
	return slices.ContainsFunc(r.hello.Running, j.Run().EqualVT)
}

func TestJobOutlivesItsAgentAndTheController(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.job("echo $$ >>pid; " + gate + "; exit 4")
	r.launch(j)
	pid, incarnation := r.line("pid"), r.hello.Agent.Incarnation
	for _, outage := range []func(){
		func() { r.stopAgent(syscall.SIGKILL); r.startAgent() },
		func() { r.stopAgent(syscall.SIGTERM); r.startAgent() },
		func() { check(r.conn.Close()); r.accept() },
	} {
		outage()
		if !r.saidRunning(j) || r.hello.Agent.Incarnation != incarnation {
			t.Fatalf("hello is %v", r.hello)
		}
		r.launch(j)
	}
	r.stopAgent(syscall.SIGKILL)
	r.touch("go")
	r.eventually("the script ends", func() bool { return state(pid) == "Z" })
	r.startAgent()
	r.wantEnd(j, job.Result_EXITED, 4, 0)
	if got := r.line("pid"); got != pid {
		t.Errorf("it ran as %q", got)
	}
}

func TestResultOutlivesItsShepherd(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.job("echo $PPID >shepherd; exit 5")
	r.launch(j)
	r.receive()
	r.stopAgent(syscall.SIGTERM)
	r.eventually("the idle shepherd exits", func() bool { return state(r.line("shepherd")) == "Z" })
	clear(r.results)
	r.startAgent()
	r.wantEnd(j, job.Result_EXITED, 5, 0)
	r.eventually("its folder is removed", func() bool { return len(r.shepherds()) == 0 })
}

func TestDeadShepherdsJobIsKilledAndLost(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(stray + `echo $TMPDIR >tmp; echo $PPID >shepherd; exec sleep 1000`)
		r.launch(j)
		check(syscall.Kill(must(strconv.Atoi(r.line("shepherd"))), syscall.SIGKILL))
		r.receive()
		r.wantGone(r.line("stray"))
		r.stopAgent(syscall.SIGKILL)
		clear(r.results)
		r.startAgent()
		r.wantEnd(j, job.Result_LOST, 0, 0)
		if exists(r.line("tmp")) {
			r.Error("its temporary folder was left")
		}
	})
}

func TestSweepEndsEverything(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(stray + `echo $TMPDIR >tmp; echo $PPID >shepherd; exec sleep 1000`)
		r.launch(j)
		shepherd := r.line("shepherd")
		r.stopAgent(syscall.SIGTERM)
		check(agent.Sweep(r.home, nodeName))
		r.wantGone(r.line("stray"))
		r.eventually("the shepherd has gone", func() bool { return state(shepherd) == "Z" })
		if exists(r.line("tmp")) {
			r.Error("the temporary folder was left")
		}
		r.startAgent()
		r.wantEnd(j, job.Result_LOST, 0, 0)
	})
}

func TestEachJobRunsOnceWhileAgentsAreKilled(t *testing.T) {
	t.Parallel()
	r, random := newRig(t, false), rand.New(rand.NewPCG(1, 2))
	var jobs []*job.Job
	for range 25 {
		for range 1 + random.IntN(30) {
			jobs = append(jobs, r.job("echo $SLURM_JOB_ID >>ran"))
		}
		r.launch(slices.DeleteFunc(slices.Clone(jobs), func(j *job.Job) bool { return r.results[j.Id] != nil || r.saidRunning(j) })...)
		if random.IntN(3) > 0 {
			r.await(jobs[len(jobs)-1-random.IntN(min(len(jobs), 20))])
		}
		r.stopAgent(syscall.SIGKILL)
		r.startAgent()
	}
	var want []string
	for _, j := range jobs {
		if r.results[j.Id] == nil && !r.saidRunning(j) {
			r.launch(j)
		}
		r.wantEnd(j, job.Result_EXITED, 0, 0)
		want = append(want, strconv.FormatUint(j.Id, 10))
	}
	got := strings.Fields(r.read("ran"))
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("ran %v; want %v", got, want)
	}
}

func TestAcknowledgedResultIsForgotten(t *testing.T) {
	r := newRig(t, false)
	r.run(r.job("true"))
	r.cancel(r.job("true")) // its answer shows that the acknowledgement was read
	r.receive()
	r.stopAgent(syscall.SIGTERM)
	r.eventually("nothing is left in the spool", func() bool { return len(r.shepherds()) == 0 })
}
