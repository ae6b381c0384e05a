package agent_test

import (
	"strings"
	"syscall"
	"testing"

	"quad/internal/api"
	"quad/internal/job"
)

// stray starts a process that leaves the script's session and ignores SIGTERM.
const stray = `(setsid sh -c 'trap "" TERM; echo $$ >stray; exec sleep 1000' &); until [ -s stray ]; do sleep 0.01; done; `

func TestNoProcessOutlivesItsJob(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		r.run(r.job(stray))
		r.wantGone(r.line("stray"))
	})
}

func TestCancelSendsTermThenKill(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(`trap 'echo got TERM' TERM; ` + stray + `while :; do sleep 0.05; done`)
		r.launch(j)
		pid := r.line("stray")
		r.cancel(j)
		r.wantEnd(j, job.Result_STOPPED, 0, 9)
		r.wantGone(pid)
		r.wantText(r.read("log"), "quad: error: *** JOB 1 ON n1 CANCELLED AT 2", "cancelled by a test", "got TERM")
	})
}

func TestTimeLimitWarnsThenStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.job(`trap 'echo warned' USR1; echo >ready; while :; do sleep 0.05; done`)
	j.Spec.Launch.Warning = &job.Warning{Signal: uint32(syscall.SIGUSR1), Before: 1000, Scope: job.SignalScope_BATCH_SHELL}
	r.launch(j)
	r.line("ready")
	r.control(j, &api.Control{TimeLimit: 1000})
	r.wantText(r.line("log"), "warned")
	r.control(j, &api.Control{TimeLimit: 1})
	r.wantText(r.wantEnd(j, job.Result_TIME_LIMIT, 0, 15).Message, "time limit of 00:00:01")
	r.wantText(r.read("log"), " DUE TO TIME LIMIT ***")
}

func TestMemoryLimitIsEnforced(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(`(head -c 200000000 /dev/zero; sleep 3) | tail -n 1 >/dev/null; true`)
		j.Allocation.Shares[0].Memory = 30
		r.launch(j)
		result := r.await(j)
		if result.Cause != job.Result_MEMORY_LIMIT || result.Usage.PeakBytes < 25<<20 {
			r.Fatalf("ended as %v", result)
		}
		r.wantText(result.Message, "oom_kill", "limit is 30M")
		r.wantText(r.read("log"), result.Message)
		next := r.job("true")
		r.run(next)
		if peak := r.results[next.Id].Usage.PeakBytes; peak > 20<<20 {
			r.Errorf("the next job's peak is %d", peak)
		}
	})
}

func TestSuspensionStopsProcessesAndTheClock(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(`sleep 1000 & echo $! >pid; wait`)
		r.launch(j)
		pid := r.line("pid")
		r.control(j, &api.Control{Suspended: true})
		r.eventually("it is stopped", func() bool { return state(pid) == "T" })
		r.control(j, &api.Control{})
		r.eventually("it runs", func() bool { return state(pid) == "S" })

		r.control(j, &api.Control{Suspended: true, TimeLimit: 1})
		r.run(r.job("sleep 1.2"))
		r.cancel(j)
		r.wantEnd(j, job.Result_STOPPED, 0, 15)
	})
}

func TestSignalReachesItsScope(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		const traps = `for s in HUP USR1 USR2; do trap "echo $who $s >>got" $s; done; `
		j := r.job(`who=shell; ` + traps + `(who=child; ` + traps + `echo >ready; ` + gate + `) & until wait; do :; done`)
		r.launch(j)
		r.line("ready")
		r.order(&api.Orders{Signals: []*api.Signal{
			{Run: j.Run(), Signal: uint32(syscall.SIGHUP), Scope: job.SignalScope_STEPS},
			{Run: j.Run(), Message: "a notice"},
			{Run: j.Run(), Signal: uint32(syscall.SIGUSR1), Scope: job.SignalScope_BATCH_SHELL},
			{Run: j.Run(), Signal: uint32(syscall.SIGUSR2), Scope: job.SignalScope_EVERY_PROCESS},
		}})
		r.eventually("three signals arrive", func() bool { return strings.Count(r.read("got"), "\n") == 3 })
		r.touch("go")
		r.wantEnd(j, job.Result_EXITED, 0, 0)
		r.wantText(r.read("got"), "shell USR1", "shell USR2", "child USR2")
		r.wantText(r.read("log"), "a notice")
	})
}

func TestJobStuckOnAFIFOCanBeStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	check(syscall.Mkfifo(r.path("fifo"), 0o644))
	stuck := r.job("touch ran")
	stuck.Spec.Launch.Stdin = "fifo"
	r.launch(stuck)
	r.eventually("its log is open", func() bool { return exists(r.path("log")) })
	r.stopAgent(syscall.SIGKILL)
	r.startAgent()
	r.cancel(stuck)
	r.wantEnd(stuck, job.Result_STOPPED, 0, 0)
	r.eventually("its shepherd has gone", func() bool { return len(r.shepherds()) == 0 })

	served := r.job("cat")
	served.Spec.Launch.Stdin = "fifo"
	r.launch(served, r.job("sleep 0.3; echo late >fifo"))
	r.wantEnd(served, job.Result_EXITED, 0, 0)
	r.wantText(r.read("log"), "late")
}

func TestStopForAnUnknownRunIsAnswered(t *testing.T) {
	r := newRig(t, false)
	j := r.job("true")
	r.cancel(j)
	r.wantEnd(j, job.Result_STOPPED, 0, 0)
}
