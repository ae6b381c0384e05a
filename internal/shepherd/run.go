package shepherd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/cgroup"
	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// run is the state of the script, hold or step that a shepherd is running.
type run struct {
	// A step's lacks the job until its setting has come.
	*Launch
	// group is nil on a node without cgroups.
	group *cgroup.Group
	// tethers lead to the shepherds of a job's steps, and leader to that of a step's job.
	tethers []*peer
	leader  *peer
	// strays is set if a step's shepherd died, and so may have left processes.
	strays bool
	// stepOutOfMemory is why the job cannot succeed, if one of its steps ran out.
	stepOutOfMemory *Verdict
	// step is nil unless the run is one.
	step *step

	// provided is set once the node is ready for a job, started once the run may have
	// processes, and exited once its script, or the last of its tasks, has ended.
	provided, started, exited bool
	// pid is the script's, and pidfd is -1 unless that is running and the kernel offers one.
	pid, pidfd int
	// outcome has the script's status, or the highest of the tasks'.
	outcome job.Result
	meter

	timeLimit int64
	// clockStart is the start, moved on by the length of each suspension.
	clockStart time.Time
	// suspendedAt is zero unless the run should be suspended; frozen says if it is.
	suspendedAt time.Time
	frozen      bool
	warned      bool
	// signals are still to be sent.
	signals []*api.Signal

	// stop is set once the run must end, and killAt once it has been told so.
	stop      *Verdict
	killAt    time.Time
	killPause time.Duration
}

// done is the verdict on what is left of a job that has ended by itself.
var done = &Verdict{Cause: job.Result_STOPPED, Message: "its job has ended", Quiet: true}

func newRun(l *Launch) *run {
	r := &run{Launch: l, pidfd: -1, timeLimit: l.Step.GetTimeLimit()}
	if l.Step == nil {
		r.timeLimit = l.Job.Allocation.TimeLimit
	}
	r.startClock()
	return r
}

func (r *run) startClock() {
	r.clockStart = time.Now()
	r.sampleAt = r.clockStart.Add(firstSample)
	if !r.suspendedAt.IsZero() {
		r.suspendedAt = r.clockStart
	}
}

// noun is what messages call the run.
func (r *run) noun() string {
	if r.Step != nil {
		return "step"
	}
	return "job"
}

// share is the job's part of this node.
func (r *run) share() *job.Share { return ShareOn(r.Job, r.Node) }

// ShareOn returns a job's share of a node; nil if it has none.
func ShareOn(j *job.Job, node string) *job.Share {
	for _, share := range j.Allocation.GetShares() {
		if share.Node == node {
			return share
		}
	}
	return nil
}

func (r *run) suspend(suspended bool) {
	switch now := time.Now(); {
	case suspended && r.suspendedAt.IsZero():
		r.suspendedAt = now
	case !suspended && !r.suspendedAt.IsZero():
		r.clockStart, r.suspendedAt = r.clockStart.Add(now.Sub(r.suspendedAt)), time.Time{}
	}
}

// want notes the state that the controller asks for.
func (r *run) want(control *api.Control) {
	if r.Step == nil {
		r.suspend(control.Suspended)
	}
	if control.TimeLimit != 0 && control.TimeLimit != r.timeLimit {
		r.timeLimit = control.TimeLimit
		// A job that is given more time is warned again, near its new limit.
		r.warned = r.warned && due(r.beforeLimit(r.warning().GetBefore()), time.Now())
	}
	if stop := control.Stop; stop != nil {
		r.condemn(&Verdict{
			Cause: job.Result_STOPPED, DueTo: dueTo(stop), Message: StopMessage(stop),
			Quiet: stop.State == job.State_COMPLETED, Grace: stop.Grace,
		})
	}
}

// condemn has the run ended, unless it is ending. One that has ended by itself
// keeps its own outcome.
func (r *run) condemn(verdict *Verdict) {
	if r.stop == nil && !r.exited {
		r.stop = verdict
	}
	if r.step != nil {
		r.step.unwanted = true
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

// warning is nil for a step, which gets its job's through the tether.
func (r *run) warning() *job.Warning {
	if r.Step != nil {
		return nil
	}
	return r.Job.Spec.Launch.GetWarning()
}

func (r *run) warnAt() time.Time {
	warning := r.warning()
	if warning.GetSignal() == 0 || r.warned || !r.started {
		return time.Time{}
	}
	// A script needs a moment to set its trap, however short its limit.
	return r.beforeLimit(min(warning.Before, r.timeLimit-1))
}

// deadline is when the run next needs attention.
func (r *run) deadline() time.Time {
	var patience time.Time
	if r.step != nil {
		if patience = r.step.giveUpAt; r.step.result != nil {
			return patience
		}
	}
	if !r.started {
		return earliest(r.beforeLimit(0), patience)
	}
	return earliest(r.beforeLimit(0), r.warnAt(), r.sampleAt, r.killAt)
}

// memoryLimit is in bytes; zero means none.
func (r *run) memoryLimit() uint64 {
	if r.step != nil && r.step.share.Memory > 0 {
		return r.step.share.Memory << 20
	}
	return r.share().Memory << 20
}

func (r *run) outOfTime(now time.Time) *Verdict {
	ran := int64(now.Sub(r.clockStart).Seconds())
	return &Verdict{Cause: job.Result_TIME_LIMIT, DueTo: "TIME LIMIT", Message: fmt.Sprintf(
		"the %s ran for %s and reached its time limit of %s; ask for more with --time", r.noun(), timespec.Long(ran), timespec.Long(r.timeLimit))}
}

func (r *run) outOfMemory(kills, peak uint64) *Verdict {
	return &Verdict{Cause: job.Result_MEMORY_LIMIT, DueTo: "MEMORY LIMIT", Message: fmt.Sprintf(
		"out of memory (%d oom_kill): the %s's peak was %s and its limit is %s; ask for more with --mem",
		kills, r.noun(), resource.FormatBytes(peak), resource.FormatMemory(r.memoryLimit()>>20))}
}

// announce writes why the run is being ended to its log.
func (r *run) announce(now time.Time) {
	name := fmt.Sprintf("JOB %d", r.Job.Id)
	if r.Step != nil {
		name = fmt.Sprintf("STEP %d.%d", r.Job.Id, r.Step.Number())
	}
	banner := fmt.Sprintf("*** %s ON %s CANCELLED AT %s", name, r.Node, timespec.Format(now.Unix()))
	if r.stop.DueTo != "" {
		banner += " DUE TO " + r.stop.DueTo
	}
	// The other nodes of a step that is stopped would all say the same.
	if r.step == nil || r.step.node == 0 || r.stop.Cause == job.Result_MEMORY_LIMIT {
		r.note(banner+" ***", r.stop.Message)
	}
}

// note tells the user something where the run's errors go.
func (r *run) note(lines ...string) {
	text := notePrefix + strings.Join(lines, "\n"+notePrefix)
	switch {
	case r.step != nil:
		for _, line := range lines {
			r.step.audience.notify(notePrefix + line)
		}
		if r.step.errorFile != "" {
			appendLine(credential(r.Launch), r.step.errorFile, text)
		}
	case !r.Hold:
		appendLine(credential(r.Launch), r.Job.Stderr(), text)
	}
}

// ended adds the status of the script or of a task to the run's outcome.
func (r *run) ended(status unix.WaitStatus) (exitCode, signal uint32) {
	if status.Signaled() {
		signal = uint32(status.Signal())
	} else {
		exitCode = uint32(status.ExitStatus())
	}
	r.outcome.ExitCode, r.outcome.Signal = max(r.outcome.ExitCode, exitCode), max(r.outcome.Signal, signal)
	return exitCode, signal
}
