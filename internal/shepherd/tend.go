package shepherd

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/job"
)

// maxKillPause is the longest between attempts on processes that will not die.
const maxKillPause = 5 * time.Second

// tend does whatever the run needs now.
func (s *shepherd) tend(now time.Time) {
	r := s.run
	if r.step != nil && r.step.result != nil {
		s.awaitDelivery(r, now)
		return
	}
	if due(r.beforeLimit(0), now) && r.started {
		r.reap() // it may have ended in time
	}
	if due(r.beforeLimit(0), now) {
		r.condemn(r.outOfTime(now))
	}
	if r.step != nil {
		r.step.tend(r, now)
	}
	childless := !r.started || r.reap()
	ending := r.stop != nil || r.exited
	if ending {
		r.stopSteps()
	}
	switch over := ending && childless && len(r.tethers) == 0; {
	case over && !r.started:
		s.abandon()
	case over && (r.exited || r.Hold):
		s.finish()
	case r.started:
		s.watch(r, now)
	}
}

// watch keeps a started run's processes in the state that they should be in.
func (s *shepherd) watch(r *run, now time.Time) {
	if due(r.sampleAt, now) {
		s.sample(now)
	}
	if due(r.warnAt(), now) {
		r.warned = true
		s.signal(r.warning().Scope, unix.Signal(r.warning().Signal))
	}
	s.relay()
	switch {
	case !r.killAt.IsZero():
	case r.stop != nil && !r.stop.Quiet:
		r.announce(now)
		s.terminate(r, r.stop.Grace)
	case r.stop != nil || r.exited:
		r.killAt = now // what was left behind
	case r.frozen == r.suspendedAt.IsZero():
		s.freeze(!r.frozen)
	}
	if due(r.killAt, now) {
		signalAll(s.processes(), unix.SIGKILL)
		r.killPause = min(max(2*r.killPause, killPause), maxKillPause)
		r.killAt = now.Add(r.killPause)
	}
}

// terminate asks the run's own processes to end, and says when they will be made to.
func (s *shepherd) terminate(r *run, grace int64) {
	pids := s.processes()
	signalAll(pids, unix.SIGCONT)
	signalAll(pids, unix.SIGTERM)
	r.killAt = time.Now().Add(time.Duration(max(r.KillWait, grace)) * time.Second)
}

// reap collects the children that have exited, and reports whether none is left.
func (r *run) reap() bool {
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &used)
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
		r.charge(&used)
		if r.step != nil {
			r.step.reaped(r, pid, status)
		} else if pid == r.pid && !r.exited {
			_ = unix.Close(r.pidfd)
			r.exited, r.pidfd = true, -1
			r.ended(status)
		}
	}
}

// processes lists the run's own processes, the script first: a shell that saw its
// child die before its own signal came would go on to its next command.
func (s *shepherd) processes() []int {
	var pids []int
	if s.run.step != nil {
		pids = cgroup.Path(s.ledger.StepCgroups).Processes()
	} else if len(s.run.tethers) == 0 { // or else the cgroup holds the steps' too
		pids = s.Cgroup.Processes()
	}
	if len(pids) == 0 {
		pids = descendants(os.Getpid())
	}
	if i := slices.Index(pids, s.run.pid); i > 0 {
		pids[0], pids[i] = pids[i], pids[0]
	}
	return pids
}

func (s *shepherd) signal(scope job.SignalScope, signal unix.Signal) {
	r := s.run
	if scope != job.SignalScope_BATCH_SHELL {
		r.lead(&Lead{Signal: uint32(signal)})
	}
	switch {
	case scope == job.SignalScope_EVERY_PROCESS || r.step != nil:
		signalAll(s.processes(), signal)
	case scope == job.SignalScope_BATCH_SHELL && r.pid != 0 && !r.exited:
		signalAll([]int{r.pid}, signal)
	}
}

// relay passes on the signals and messages that users sent.
func (s *shepherd) relay() {
	for _, signal := range s.run.signals {
		if signal.Message != "" {
			s.run.note(signal.Message)
		}
		if signal.Signal != 0 {
			s.signal(signal.Scope, unix.Signal(signal.Signal))
		}
	}
	s.run.signals = nil
}

func (s *shepherd) freeze(frozen bool) {
	const maxRounds = 10
	s.run.frozen = frozen
	if s.run.lead(&Lead{}); !frozen {
		signalAll(s.processes(), unix.SIGCONT)
		return
	}
	// A process may fork between being listed and being stopped.
	var stopped []int
	for range maxRounds {
		pids := s.processes()
		if slices.Equal(pids, stopped) {
			return
		}
		signalAll(pids, unix.SIGSTOP)
		stopped = pids
	}
}

// abandon ends a run that never started.
func (s *shepherd) abandon() {
	r := s.run
	// Its login shell may be running, or have left something behind.
	if r.Step == nil && r.Job.Spec.Launch.GetLoginEnvironment() {
		logError(killAll(s.processes))
		r.reap()
	}
	if r.stop.Cause == job.Result_LAUNCH_FAILED || r.step != nil && !r.stop.Quiet {
		r.note(r.stop.Message)
	}
	s.conclude(r, &job.Result{Cause: r.stop.Cause, Message: r.stop.Message})
}

// finish ends a run that has no process left.
func (s *shepherd) finish() {
	r := s.run
	if r.strays {
		logError(killAll(s.processes))
	}
	var counted cgroup.Usage
	if r.group != nil {
		counted = r.group.End()
	}
	// The cgroup's peak counts cached files, and a process's peak counts the
	// shepherd's own memory from before exec. Each bounds the other's error.
	r.usage.PeakBytes = max(r.sampled, min(cmp.Or(counted.Peak, r.largest), r.largest))
	if kills := counted.OOMKills + r.oomKills; kills > 0 && !r.Hold {
		peak := max(r.usage.PeakBytes, counted.Peak, r.oomPeak)
		if r.step == nil && r.stepOutOfMemory == nil || r.step != nil && len(r.step.tasks) == 1 {
			r.usage.PeakBytes = peak
		}
		oom := r.outOfMemory(kills, peak)
		if r.stepOutOfMemory == nil {
			r.note(oom.Message)
			r.stop = cmp.Or(r.stop, oom)
		}
	}
	result := &job.Result{ExitCode: r.outcome.ExitCode, Signal: r.outcome.Signal, Usage: new(r.usage)}
	if stop := cmp.Or(r.stop, r.stepOutOfMemory); stop != nil {
		result.Cause, result.Message = stop.Cause, stop.Message
	}
	if r.step == nil && !pristine(s.ledger.TempDir, r.Job.Spec.Uid) {
		logError(removeTree(s.ledger.TempDir))
	}
	s.conclude(r, result)
}

func (s *shepherd) conclude(r *run, result *job.Result) {
	if r.step != nil {
		s.deliver(r, result)
	} else {
		s.record(result)
	}
}
