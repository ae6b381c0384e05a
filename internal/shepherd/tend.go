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

const (
	// The longest pause between samples of a job's memory. Without a cgroup they
	// are what enforces the limit.
	confinedSampling   = 5 * time.Second
	unconfinedSampling = time.Second
	// maxKillPause is the longest between attempts on processes that will not die.
	maxKillPause = 5 * time.Second
)

// tend does whatever the run needs now.
func (s *shepherd) tend(now time.Time) {
	r := s.run
	if r.pid != 0 && r.reap() {
		s.finish()
		return
	}
	if due(r.beforeLimit(0), now) {
		r.stop = r.outOfTime(now)
	}
	if r.pid == 0 {
		if r.stop != nil {
			s.abandon()
		}
		return
	}
	if due(r.sampleAt, now) {
		s.sample(now)
	}
	if due(r.warnAt(), now) {
		r.warned = true
		s.signal(r.Job.Spec.Launch.Warning.Scope, unix.Signal(r.Job.Spec.Launch.Warning.Signal))
	}
	s.relay()
	switch {
	case !r.killAt.IsZero():
	case r.stop != nil:
		r.announce(now)
		s.signal(job.SignalScope_EVERY_PROCESS, unix.SIGCONT, unix.SIGTERM)
		r.killAt = time.Now().Add(time.Duration(r.KillWait) * time.Second)
	case r.exited:
		r.killAt = now // what the script left behind
	case r.frozen == r.suspendedAt.IsZero():
		s.freeze(!r.frozen)
	}
	if due(r.killAt, now) {
		s.signal(job.SignalScope_EVERY_PROCESS, unix.SIGKILL)
		r.killPause = min(max(2*r.killPause, killPause), maxKillPause)
		r.killAt = now.Add(r.killPause)
	}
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
		if pid == r.pid && !r.exited {
			_ = unix.Close(r.pidfd)
			r.exited, r.status, r.pidfd = true, status, -1
		}
	}
}

// processes lists the job's processes, the script first: a shell that saw its
// child die before its own signal came would go on to its next command.
func (s *shepherd) processes() []int {
	pids := s.Cgroup.Processes()
	if len(pids) == 0 {
		pids = descendants(os.Getpid())
	}
	if i := slices.Index(pids, s.run.pid); i > 0 {
		pids[0], pids[i] = pids[i], pids[0]
	}
	return pids
}

func (s *shepherd) signal(scope job.SignalScope, signals ...unix.Signal) {
	var pids []int
	switch {
	case scope == job.SignalScope_EVERY_PROCESS:
		pids = s.processes()
	case scope == job.SignalScope_BATCH_SHELL && !s.run.exited:
		pids = []int{s.run.pid}
	}
	for _, signal := range signals {
		signalAll(pids, signal)
	}
}

// relay passes on the signals and messages that users sent.
func (s *shepherd) relay() {
	for _, signal := range s.run.signals {
		if signal.Message != "" {
			note(s.run.Launch, signal.Message)
		}
		if signal.Signal != 0 {
			s.signal(signal.Scope, unix.Signal(signal.Signal))
		}
	}
	s.run.signals = nil
}

func (s *shepherd) freeze(frozen bool) {
	const maxRounds = 10
	if s.run.frozen = frozen; !frozen {
		s.signal(job.SignalScope_EVERY_PROCESS, unix.SIGCONT)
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

// sample measures the job's memory, often at first and then less so.
func (s *shepherd) sample(now time.Time) {
	r := s.run
	pause := max(now.Sub(r.clockStart)/2, firstSample)
	if s.group != nil {
		r.sampled, r.sampleAt = max(r.sampled, s.group.Resident()), now.Add(min(pause, confinedSampling))
		return
	}
	pids := s.processes()
	used := resident(pids)
	r.sampled, r.sampleAt = max(r.sampled, used), now.Add(min(pause, unconfinedSampling))
	if limit := r.memoryLimit(); limit > 0 && used > limit {
		if r.stop == nil {
			r.stop = r.outOfMemory(1, used)
			r.announce(now)
		}
		r.killAt = now
	}
}

// abandon ends a run whose script never started.
func (s *shepherd) abandon() {
	r := s.run
	// Its login shell may be running, or have left something behind.
	if r.Job.Spec.Launch.LoginEnvironment {
		logError(killAll(s.processes))
		r.reap()
	}
	if r.stop.cause == job.Result_LAUNCH_FAILED {
		note(r.Launch, r.stop.message)
	}
	s.record(&job.Result{Cause: r.stop.cause, Message: r.stop.message})
}

// finish ends a run that has no process left.
func (s *shepherd) finish() {
	r := s.run
	var counted cgroup.Usage
	if s.group != nil {
		counted = s.group.End()
	}
	// The cgroup's peak counts cached files, and a process's peak counts the
	// shepherd's own memory from before exec. Each bounds the other's error.
	r.usage.PeakBytes = max(r.sampled, min(cmp.Or(counted.Peak, r.largest), r.largest))
	if counted.OOMKills > 0 {
		r.usage.PeakBytes = max(r.usage.PeakBytes, counted.Peak)
		oom := r.outOfMemory(counted.OOMKills, r.usage.PeakBytes)
		note(r.Launch, oom.message)
		r.stop = cmp.Or(r.stop, oom)
	}
	result := &job.Result{Usage: new(r.usage)}
	if r.status.Signaled() {
		result.Signal = uint32(r.status.Signal())
	} else {
		result.ExitCode = uint32(r.status.ExitStatus())
	}
	if r.stop != nil {
		result.Cause, result.Message = r.stop.cause, r.stop.message
	}
	if !pristine(s.ledger.TempDir, r.Job.Spec.Uid) {
		logError(removeTree(s.ledger.TempDir))
	}
	s.record(result)
}
