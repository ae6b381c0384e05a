package sacct

import (
	"cmp"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
)

// row is a job, or one step of it. What the two have in common is worked out
// here, so that most fields read both alike.
type row struct {
	*listing
	job *job.Job
	// step is zero in the row of a job.
	step describe.Step

	name  string
	state job.State
	// exit holds the code and signal to show; nil is success.
	exit *job.Result
	// shares is what was allocated; nil before the start.
	shares *job.Allocation
	// totals is what was allocated, or else what is asked for.
	totals *job.Totals
	// usage is nil until the end.
	usage                          *job.Usage
	submitted, eligible            int64
	start, end, elapsed, suspended int64
}

// outOfMemorySignal is what Slurm shows in a signal's place after a kill for memory.
const outOfMemorySignal = 125

func (r *row) isJob() bool { return r.step.ID == slurm.WholeJob }

func (r *row) setJob(j *job.Job) {
	*r = row{
		listing: r.listing, job: j, name: j.Spec.Name, state: j.State, exit: shownExit(j.Result),
		shares: j.Allocation, totals: j.Totals(), usage: j.Usage(),
		submitted: j.SubmittedAt, eligible: j.EligibleAt,
		start: j.StartedAt, end: j.EndedAt, elapsed: j.Elapsed(r.clock.Now),
	}
	if j.State == job.State_COMPLETING && (j.Stop != nil || j.Result != nil) {
		r.state, _ = j.Outcome()
	}
	if cause := j.Result.GetCause(); cause == job.Result_STOPPED || cause == job.Result_TIME_LIMIT {
		r.exit = nil // the state tells the story, and the step has the signal
	}
	r.suspended = r.jobSuspension()
	r.cutToWindow()
}

func (r *row) jobSuspension() int64 {
	j := r.job
	if j.SuspendedAt == 0 {
		return j.SuspendedFor
	}
	return j.SuspendedFor + max(cmp.Or(j.EndedAt, r.clock.Now)-j.SuspendedAt, 0)
}

func (r *row) cutToWindow() {
	if r.truncate && r.start != 0 {
		until := min(cmp.Or(r.request.Until, r.clock.Now), r.clock.Now)
		r.end = min(cmp.Or(r.end, until), until)
		r.start = min(max(r.start, r.request.Since), r.end)
		r.elapsed = min(r.elapsed, r.end-r.start)
	}
}

func (r *row) setStep(s describe.Step) {
	*r = row{
		listing: r.listing, job: s.Job, step: s, name: s.Name, state: s.State, exit: shownExit(s.Result),
		shares: s.Allocation, totals: s.Allocation.Totals(), usage: s.Result.GetUsage(),
		submitted: s.StartedAt, eligible: s.StartedAt, start: s.StartedAt, end: s.EndedAt, elapsed: s.Elapsed(r.clock.Now),
	}
	if s.ID == slurm.BatchStep {
		r.suspended = r.jobSuspension()
	}
	r.cutToWindow()
}

func shownExit(result *job.Result) *job.Result {
	if result.GetCause() == job.Result_MEMORY_LIMIT {
		return &job.Result{Signal: outOfMemorySignal}
	}
	return result
}

// label is the row's ID, with a long list of waiting tasks cut short.
func (r *row) label() string { return r.step.ID.Of(r.taskLimit.Label(r.job)) }

// rawLabel has the job's own number, even in an array.
func (r *row) rawLabel() string { return r.step.ID.Of(number(r.job.Id)) }

// canceller is who cancelled the row's job, or its step alone, or nil.
func (r *row) canceller() *uint32 {
	stop := r.step.Record.GetStop()
	if r.isJob() {
		stop = r.job.Stop
	}
	if r.state != job.State_CANCELLED || stop == nil {
		return nil
	}
	return stop.Uid
}

func (r *row) submitLine() string {
	if r.isJob() {
		return r.job.Spec.SubmitLine
	}
	return r.step.Record.GetSubmitLine()
}

// allocated is the row's totals once it has started, and else nil.
func (r *row) allocated() *job.Totals {
	if r.shares == nil {
		return nil
	}
	return r.totals
}

// requested is what the job asked for, or what the step was given.
func (r *row) requested() *job.Totals {
	if r.isJob() {
		return r.job.Spec.Totals
	}
	return r.totals
}

func (r *row) nodeList() string {
	if r.shares == nil {
		return "None assigned"
	}
	return r.shares.NodeList()
}

// planned is how long the job waited while it was eligible.
func (r *row) planned() int64 {
	if r.eligible == 0 {
		return 0
	}
	return max(cmp.Or(r.job.StartedAt, r.job.EndedAt, r.clock.Now)-r.eligible, 0)
}

// cpuSeconds is the CPU time that was set aside, used or not.
func (r *row) cpuSeconds() int64 { return r.elapsed * int64(r.allocated().GetCpus()) }

// cpuMicros is the CPU time that was used.
func (r *row) cpuMicros() uint64 { return r.usage.GetUserMicros() + r.usage.GetSystemMicros() }

// failedNode is the node whose loss ended the job, when only one can have.
func (r *row) failedNode() string {
	if r.state == job.State_NODE_FAIL && len(r.shares.GetShares()) == 1 {
		return r.shares.Head()
	}
	return ""
}
