package agent_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/stepio"
	"quad/internal/wire"
)

const (
	// detach leaves a process that is in no session, and has no variable, of its step.
	detach = `(setsid env -i sleep 1000 & echo $! >stray); `
	// hog is a task that takes memory until it is killed.
	hog = `exec awk 'BEGIN { s = "x"; for (i = 0; i < 27; i++) s = s s; system("sleep 1000") }'`
)

var self = new(uint32(os.Getuid()))

func TestNothingOfAStepOutlivesIt(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.hold()
		other := r.srun(r.step(j, 1), r.plan("echo up; cat"))
		other.expect("up")
		r.srun(r.step(j, 1), r.plan(detach)).succeed()
		r.wantGone(r.line("stray"))
		other.send(input("", true))
		other.succeed()
	})
}

func TestStepEndsWithItsJob(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(gate)
		r.launch(j)
		s := r.step(j, 1)
		c := r.srun(s, r.plan(detach+"trap '' TERM; echo up; sleep 1000"))
		c.expect("up")
		r.touch("go")
		r.wantEnd(j, job.Result_EXITED, 0, 0)
		r.wantGone(r.line("stray"))
		r.wantEqual(c.wantEnd(job.Result_STOPPED, 0, 9).notices+r.read("log"), "")
		if r.stepResults[[2]uint64{j.Id, 0}] == nil {
			r.Error("the step was not reported")
		}
		if late := r.awaitStepOfEndedJob(j); late.Cause != job.Result_STOPPED {
			r.Errorf("a late step ended as %v", late)
		}
	})
}

func (r *rig) awaitStepOfEndedJob(j *job.Job) *job.Result {
	delete(r.results, j.Id)
	return r.awaitStep(r.step(j, 1))
}

func TestTimeLimitsEndSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	c := r.srun(r.step(j, 1, func(s *job.Step) { s.TimeLimit = 1 }), r.plan("exec sleep 1000"))
	r.wantText(c.wantEnd(job.Result_TIME_LIMIT, 0, 15).notices, "*** STEP 1.0 ON n1 CANCELLED AT", "DUE TO TIME LIMIT", "the step ran for")

	c = r.srun(r.step(j, 1), r.plan("echo up; exec sleep 1000"))
	c.expect("up")
	r.control(j, &api.Control{TimeLimit: 1})
	r.wantText(c.wantEnd(job.Result_TIME_LIMIT, 0, 15).notices, "the job ran for")
	r.wantEnd(j, job.Result_TIME_LIMIT, 0, 0)
}

func TestSignalsAndSuspensionReachTasks(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job("trap 'echo script' USR1; " + gate)
		r.launch(j)
		s := r.step(j, 1)
		c := r.srun(s, r.plan(`for s in HUP USR1 USR2; do trap "echo $s" $s; done; echo $$ >pid; while :; do sleep 1000 & wait; done`))
		pid := r.line("pid")
		r.order(&api.Orders{Signals: []*api.Signal{{Run: j.Run(), Signal: uint32(unix.SIGUSR1)}}})
		c.expect("USR1")
		r.order(&api.Orders{Signals: []*api.Signal{{Run: s.Run, Signal: uint32(unix.SIGUSR2)}}})
		c.expect("USR2")
		c.send(&stepio.Message{Signal: &stepio.Signal{Number: uint32(unix.SIGHUP)}})
		c.expect("HUP")
		r.control(j, &api.Control{Suspended: true})
		r.eventually("the task is stopped", func() bool { return state(pid) == "T" })
		r.control(j, &api.Control{})
		r.eventually("the task goes on", func() bool { return state(pid) != "T" })
		c.send(&stepio.Message{Kill: &stepio.Kill{Cancel: true}})
		c.wantEnd(job.Result_STOPPED, 0, 9)
		r.touch("go")
		r.wantEnd(j, job.Result_EXITED, 0, 0)
		r.wantEqual(r.read("log"), "")
	})
}

func TestStepOutOfMemoryFailsItsJob(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job(gate)
		r.launch(j)
		c := r.srun(r.step(j, 1, func(s *job.Step) { s.Shares[0].Memory = 40 }), r.plan(hog))
		r.wantText(c.wantEnd(job.Result_MEMORY_LIMIT, 0, 9).notices, "the step's peak was", "its limit is 40M")
		r.touch("go")
		r.wantText(r.wantEnd(j, job.Result_MEMORY_LIMIT, 0, 0).Message, "step 0 ran out of memory")
	})
}

func TestStepsShareTheirJobsMemory(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.hold(func(j *job.Job) { j.Allocation.Shares[0].Memory = 40 })
		r.wantText(r.srun(r.step(j, 1), r.plan(hog)).wantEnd(job.Result_MEMORY_LIMIT, 0, 9).notices, "its limit is 40M")
	})
}

func TestSampleHasTheLargestTask(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		const size = 32 << 20
		s := r.step(r.hold(), 4)
		c := r.srun(s, r.plan(fmt.Sprintf("dd if=/dev/zero bs=%d count=1 | (%s)", size, gate)))
		for !slices.ContainsFunc(r.samples, func(sample *api.Sample) bool { return sample.Run.EqualVT(s.Run) && sample.Usage.PeakBytes > size }) {
			r.receive()
		}
		r.touch("go")
		if peak := c.succeed().result.Usage.PeakBytes; peak < size || peak > 2*size {
			r.Errorf("the peak is %d", peak)
		}
	})
}

func TestStreamSurvivesBreaksAndAKilledAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	s := r.step(j, 1)
	c := must(r.dial(s, self, false))
	c.send(&stepio.Message{Launch: r.plan("echo >>runs; cat")})
	const pieces = 300
	sent, got := sha256.New(), sha256.New()
	go func() {
		for i := range pieces {
			piece := strings.Repeat(strconv.Itoa(i)+"\n", 20_000)
			sent.Write([]byte(piece))
			c.send(input(piece, i == pieces-1))
		}
	}()
	for count := 1; c.next(); count++ {
		got.Write([]byte(c.stdout[0]))
		clear(c.stdout)
		if count == 50 {
			r.stopAgent(syscall.SIGKILL)
		}
		if count%25 == 0 {
			_ = unix.Shutdown(int(c.door.Load().Fd()), unix.SHUT_RDWR)
		}
		if count == 50 {
			r.startAgent()
			r.order(&api.Orders{Steps: []*job.Step{s}})
			if len(r.hello.Running) != 1 || !r.hello.Running[0].EqualVT(j.Run()) {
				t.Errorf("the hello names %v", r.hello.Running)
			}
		}
	}
	c.succeed()
	r.awaitStep(s)
	r.wantEqual(string(got.Sum(nil))+r.read("runs"), string(sent.Sum(nil))+"\n")
}

func TestStepNeedsNoAgentToEndWithItsJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.job(gate)
	r.launch(j)
	s := r.step(j, 1)
	c := r.srun(s, r.plan("cat"))
	c.send(input("one\n", false))
	c.expect("one")
	r.stopAgent(syscall.SIGKILL)
	c.send(input("two\n", false))
	c.expect("two")
	r.touch("go")
	c.wantEnd(job.Result_STOPPED, 0, 9)
	r.startAgent()
	r.wantEnd(j, job.Result_EXITED, 0, 0)
	r.awaitStep(s)
}

func TestKilledShepherdLeavesNoTask(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.job("echo $PPID >jobs; " + gate)
		r.launch(j)
		for _, victim := range []string{"steps", "jobs"} {
			s := r.step(j, 1)
			r.srun(s, r.plan("echo $PPID >steps; echo $$ >task; echo up; exec sleep 1000")).expect("up")
			check(syscall.Kill(must(strconv.Atoi(r.line(victim))), syscall.SIGKILL))
			if result := r.awaitStep(s); result.Cause != job.Result_LOST {
				r.Errorf("without the %s' shepherd, the step ended as %v", victim, result)
			}
			r.wantGone(r.line("task"))
		}
		r.wantEnd(j, job.Result_LOST, 0, 0)
	})
}

func TestSlowReaderHoldsBackOnlyItsStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	s := r.step(j, 1)
	r.srun(s, r.plan("exec yes")).expect("y")
	r.srun(r.step(j, 1), r.plan("true")).succeed()
	r.cancel(j)
	r.wantEnd(j, job.Result_STOPPED, 0, 0)
	if result := r.awaitStep(s); result.Signal != 15 {
		t.Errorf("the step ended as %v", result)
	}
}

func TestStepEndsWhenItsCommandGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	s := r.step(r.hold(), 1)
	c := r.srun(s, r.plan("echo up; exec sleep 1000"))
	c.expect("up")
	c.Close()
	r.wantText(r.awaitStep(s).Message, "the command that started it has gone")
}

func TestDoorAdmitsOnlyTheOwnerAndOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	s := r.step(r.hold(), 1)
	wantRefusal := func(code refusal.Code, err error) {
		t.Helper()
		if got, _ := errors.AsType[*refusal.Refusal](err); got == nil || got.Code != code {
			t.Errorf("got %v, want %v", err, code)
		}
	}
	for _, attach := range []bool{false, true} {
		_, err := r.dial(s, new(*self+1), attach)
		wantRefusal(refusal.Code_Denied, err)
	}
	c := r.srun(s, r.plan("cat"))
	_, err := r.dial(s, nil, false)
	wantRefusal(refusal.Code_WrongState, err)

	long := wire.NewConn(must(wire.Dial(r.home.Door(nodeName))))
	defer long.Close()
	check(errors.Join(long.Send(&api.Knock{}), long.Send(&stepio.Open{Run: s.Run, Token: make([]byte, 1000)})))
	wantRefusal(refusal.Code_TooLarge, long.Receive(&stepio.Welcome{}))
	c.send(input("", true))
	c.succeed()
}

func TestStepThatHangsOnAFileCanBeStopped(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		check(unix.Mkfifo(r.path("fifo"), 0o600))
		j, plan := r.hold(), r.plan("true")
		plan.Stdin, plan.Stdout = toFile("fifo"), toFile("opened")
		c := r.srun(r.step(j, 1), plan)
		r.eventually("the step has reached its input", func() bool { return exists(r.path("opened")) })
		r.srun(r.step(j, 1), r.plan("true")).succeed()
		c.send(&stepio.Message{Kill: &stepio.Kill{}})
		c.wantEnd(job.Result_STOPPED, 0, 0)
		r.release(j)
	})
}
