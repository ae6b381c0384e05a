package sacct

import (
	"cmp"
	"fmt"
	"strconv"

	"quad/internal/cli"
	"quad/internal/job"
)

// row is a job, or one step of it. What the two have in common is worked out
// here, so that most fields read both alike.
type row struct {
	*listing
	job  *job.Job
	step stepID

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

// The batch step is one task, which Slurm gives no layout.
const (
	batchTasks  uint32 = 1
	batchLayout        = "Unknown"
)

func (r *row) setJob(j *job.Job) {
	*r = row{
		listing: r.listing, job: j, name: j.Spec.Name, state: j.State, exit: scriptExit(j.Result),
		shares: j.Allocation, totals: j.Totals(), usage: j.Result.GetUsage(),
		submitted: j.SubmittedAt, eligible: j.EligibleAt,
		start: j.StartedAt, end: j.EndedAt, elapsed: j.Elapsed(r.clock.Now), suspended: j.SuspendedFor,
	}
	if j.State == job.State_COMPLETING && j.Stop != nil {
		r.state = j.Stop.State
	}
	if cause := j.Result.GetCause(); cause == job.Result_STOPPED || cause == job.Result_TIME_LIMIT {
		r.exit = nil // the state tells the story, and the batch step has the signal
	}
	if j.SuspendedAt != 0 {
		r.suspended += max(cmp.Or(j.EndedAt, r.clock.Now)-j.SuspendedAt, 0)
	}
	if r.truncate && r.start != 0 {
		until := min(cmp.Or(r.request.Until, r.clock.Now), r.clock.Now)
		r.end = min(cmp.Or(r.end, until), until)
		r.start = min(max(r.start, r.request.Since), r.end)
		r.elapsed = min(r.elapsed, r.end-r.start)
	}
}

// setBatchStep describes a started job's script, which has the job's first share.
func (r *row) setBatchStep(j *job.Job) {
	r.setJob(j)
	r.step, r.name, r.state, r.exit = batchStep, string(batchStep), scriptState(j), scriptExit(j.Result)
	r.shares = &job.Allocation{Shares: j.Allocation.Shares[:1]}
	r.totals = r.shares.Totals()
	r.submitted, r.eligible = j.StartedAt, j.StartedAt
}

func scriptExit(result *job.Result) *job.Result {
	if result.GetCause() == job.Result_MEMORY_LIMIT {
		return &job.Result{Signal: outOfMemorySignal}
	}
	return result
}

// scriptState is the batch step's state. A script that did not end by itself
// is CANCELLED, whatever became of its job.
func scriptState(j *job.Job) job.State {
	switch result := j.Result; {
	case j.State == job.State_SUSPENDED:
		return job.State_SUSPENDED
	case result == nil && j.State.Active():
		return job.State_RUNNING
	case result == nil:
		return job.State_CANCELLED
	case result.Cause == job.Result_MEMORY_LIMIT:
		return job.State_OUT_OF_MEMORY
	case result.Cause == job.Result_LAUNCH_FAILED:
		return job.State_FAILED
	case result.Cause != job.Result_EXITED || result.Signal != 0:
		return job.State_CANCELLED
	case result.ExitCode != 0:
		return job.State_FAILED
	}
	return job.State_COMPLETED
}

// withStep adds the row's step to a job's ID.
func (r *row) withStep(id string) string {
	if r.step == wholeJob {
		return id
	}
	return id + "." + string(r.step)
}

// label is the row's ID, with a long list of waiting tasks cut short.
func (r *row) label() string {
	if r.job.WaitingTasks != nil && r.labelLength > 0 {
		if tasks := r.job.TaskLabel(); len(tasks) > r.labelLength {
			return fmt.Sprintf("%d_[%s...]", r.job.ArrayId, tasks[:max(r.labelLength-len("..."), 0)])
		}
	}
	return r.withStep(r.job.Label())
}

// labelLength is the longest list of tasks to write; zero for no limit.
func labelLength(p *cli.Process) (int, error) {
	text := cmp.Or(p.Getenv("SLURM_BITSTR_LEN"), "64")
	length, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("SLURM_BITSTR_LEN=%.40q is not a length; set it to a number, or 0 for no limit", text)
	}
	return int(length), nil
}

// canceller is who cancelled the row's job, or nil.
func (r *row) canceller() *uint32 {
	if r.step != wholeJob || r.state != job.State_CANCELLED || r.job.Stop == nil {
		return nil
	}
	return r.job.Stop.Uid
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
	if r.step == wholeJob {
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
