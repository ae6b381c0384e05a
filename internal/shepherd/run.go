package shepherd

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// firstSample is how old a job is when its memory is first measured.
const firstSample = 100 * time.Millisecond

// run is the state of the job that a shepherd is running.
type run struct {
	*Launch
	tempDir string

	// pid is the script's; zero until it starts.
	pid int
	// pidfd is -1 unless the script is running and the kernel offers one.
	pidfd  int
	exited bool
	status unix.WaitStatus
	usage  job.Usage
	// largest is the peak of the largest process, and sampled that of all at once.
	largest, sampled uint64

	timeLimit int64
	// clockStart is the start, moved on by the length of each suspension.
	clockStart time.Time
	// suspendedAt is zero unless the job should be suspended; frozen says if it is.
	suspendedAt time.Time
	frozen      bool
	warned      bool
	sampleAt    time.Time
	// signals are still to be sent.
	signals []*api.Signal

	// stop is set once the job must end, and killAt once it has been told so.
	stop      *verdict
	killAt    time.Time
	killPause time.Duration
}

// verdict is why a run is ended.
type verdict struct {
	cause job.Result_Cause
	// dueTo is Slurm's name for it, which tools look for; empty for a cancel.
	dueTo   string
	message string
}

func newRun(l *Launch) *run {
	now := time.Now()
	return &run{Launch: l, pidfd: -1, timeLimit: l.Job.Allocation.TimeLimit, clockStart: now, sampleAt: now.Add(firstSample)}
}

// want notes the state that the controller asks for.
func (r *run) want(control *api.Control) {
	now := time.Now()
	switch {
	case control.Suspended && r.suspendedAt.IsZero():
		r.suspendedAt = now
	case !control.Suspended && !r.suspendedAt.IsZero():
		r.clockStart, r.suspendedAt = r.clockStart.Add(now.Sub(r.suspendedAt)), time.Time{}
	}
	if control.TimeLimit != 0 && control.TimeLimit != r.timeLimit {
		r.timeLimit = control.TimeLimit
		// A job that is given more time is warned again, near its new limit.
		r.warned = r.warned && due(r.beforeLimit(r.Job.Spec.Launch.Warning.GetBefore()), now)
	}
	// A script that has ended by itself keeps its own outcome.
	if control.Stop != nil && r.stop == nil && !r.exited {
		r.stop = &verdict{job.Result_STOPPED, dueTo(control.Stop), StopMessage(control.Stop)}
	}
}

// StopMessage is what the result of a stopped run says.
func StopMessage(stop *job.Stop) string { return cmp.Or(stop.Message, "the job was told to stop") }

func dueTo(stop *job.Stop) string {
	switch {
	case stop.State == job.State_PREEMPTED:
		return "PREEMPTION"
	case stop.State == job.State_NODE_FAIL:
		return "NODE FAILURE"
	case stop.State == job.State_TIMEOUT, stop.State == job.State_DEADLINE:
		return "TIME LIMIT"
	case stop.Requeue:
		return "JOB REQUEUE"
	}
	return ""
}

// beforeLimit is the instant so many seconds before the time limit; zero while
// the clock is not running toward one.
func (r *run) beforeLimit(seconds int64) time.Time {
	if r.timeLimit <= 0 || r.timeLimit >= timespec.Unlimited || !r.suspendedAt.IsZero() || r.stop != nil || r.exited {
		return time.Time{}
	}
	return r.clockStart.Add(time.Duration(r.timeLimit-seconds) * time.Second)
}

func (r *run) warnAt() time.Time {
	warning := r.Job.Spec.Launch.Warning
	if warning.GetSignal() == 0 || r.warned || r.pid == 0 {
		return time.Time{}
	}
	// A script needs a moment to set its trap, however short its limit.
	return r.beforeLimit(min(warning.Before, r.timeLimit-1))
}

// deadline is when the run next needs attention.
func (r *run) deadline() time.Time {
	if r.pid == 0 {
		return r.beforeLimit(0)
	}
	return earliest(r.beforeLimit(0), r.warnAt(), r.sampleAt, r.killAt)
}

// memoryLimit is in bytes; zero means none.
func (r *run) memoryLimit() uint64 { return r.Job.Allocation.Shares[0].Memory << 20 }

func (r *run) outOfTime(now time.Time) *verdict {
	ran := int64(now.Sub(r.clockStart).Seconds())
	return &verdict{job.Result_TIME_LIMIT, "TIME LIMIT", fmt.Sprintf(
		"the job ran for %s and reached its time limit of %s; ask for more with --time", timespec.Long(ran), timespec.Long(r.timeLimit))}
}

func (r *run) outOfMemory(kills, peak uint64) *verdict {
	return &verdict{job.Result_MEMORY_LIMIT, "MEMORY LIMIT", fmt.Sprintf(
		"out of memory (%d oom_kill): the job's peak was %s and its limit is %s; ask for more with --mem",
		kills, resource.FormatBytes(peak), resource.FormatMemory(r.memoryLimit()>>20))}
}

// announce writes why the job is being ended to its log.
func (r *run) announce(now time.Time) {
	banner := fmt.Sprintf("*** JOB %d ON %s CANCELLED AT %s", r.Job.Id, r.Job.Allocation.Head(), timespec.Format(now.Unix()))
	if r.stop.dueTo != "" {
		banner += " DUE TO " + r.stop.dueTo
	}
	note(r.Launch, banner+" ***", r.stop.message)
}

// charge adds what a reaped process used, with the children that it reaped.
func (r *run) charge(used *unix.Rusage) {
	const blockBytes = 512
	r.usage.UserMicros += uint64(used.Utime.Nano() / 1000)
	r.usage.SystemMicros += uint64(used.Stime.Nano() / 1000)
	r.usage.ReadBytes += uint64(used.Inblock) * blockBytes
	r.usage.WrittenBytes += uint64(used.Oublock) * blockBytes
	r.largest = max(r.largest, uint64(used.Maxrss)<<10)
}
