package describe

import (
	"cmp"
	"iter"

	"quad/internal/cli/slurm"
	"quad/internal/job"
	"quad/internal/timespec"
)

// Step is a step as Slurm sees it, for which a job's script is one too.
type Step struct {
	Job   *job.Job
	ID    slurm.StepID
	Name  string
	State job.State
	// Allocation is what the step may use on each of its nodes.
	Allocation *job.Allocation
	Tasks      uint32
	// Layout is Slurm's word for how the tasks are dealt to the nodes.
	Layout                        string
	StartedAt, EndedAt, TimeLimit int64
	// Result is nil until the end, and Sample is the use before then.
	Result *job.Result
	Sample *job.Usage
	// Record is nil for the script.
	Record *job.Step
}

// Label is the step's ID, as in "12.0" or "12_3.batch".
func (s *Step) Label() string { return s.ID.Of(s.Job.Label()) }

// Elapsed is how long the step has run. Only the script's leaves out suspensions.
func (s *Step) Elapsed(now int64) int64 {
	if s.Record == nil {
		return s.Job.Elapsed(now)
	}
	return max(cmp.Or(s.EndedAt, now)-s.StartedAt, 0)
}

// Steps yields the job's script, if it has one that started, and then the steps
// that came with the job.
func Steps(j *job.Job) iter.Seq[Step] {
	return func(yield func(Step) bool) {
		if len(j.Allocation.GetShares()) == 0 || (IsBatch(j) && !yield(scriptStep(j))) || len(j.Steps) == 0 {
			return
		}
		shares := make(map[string]*job.Share, len(j.Allocation.Shares))
		for _, share := range j.Allocation.Shares {
			shares[share.Node] = share
		}
		for _, s := range j.Steps {
			if !yield(numberedStep(j, s, shares)) {
				return
			}
		}
	}
}

// LiveSteps returns those of Steps that have not ended and that were chosen.
func LiveSteps(j *job.Job, choice *slurm.StepChoice) []Step {
	var live []Step
	for s := range Steps(j) {
		if !s.State.Ended() && choice.Has(j, s.ID) {
			live = append(live, s)
		}
	}
	return live
}

// StatesWithSteps returns the states in which a job may have LiveSteps.
func StatesWithSteps() []job.State {
	return []job.State{job.State_RUNNING, job.State_SUSPENDED, job.State_COMPLETING}
}

// IsBatch reports whether the job has a script.
func IsBatch(j *job.Job) bool { return j.Spec.Kind == job.Kind_BATCH }

// scriptStep is one task on the job's first share, which Slurm gives no layout.
func scriptStep(j *job.Job) Step {
	return Step{
		Job: j, ID: slurm.BatchStep, Name: string(slurm.BatchStep), State: scriptState(j),
		Allocation: &job.Allocation{Shares: j.Allocation.Shares[:1]}, Tasks: 1, Layout: "Unknown",
		StartedAt: j.StartedAt, EndedAt: cmp.Or(j.EndedAt, j.Result.GetEndedAt()), TimeLimit: timespec.Unlimited,
		Result: j.Result, Sample: j.Sample,
	}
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

var layouts = map[job.StepShape_Distribution]string{job.StepShape_BLOCK: "Block", job.StepShape_CYCLIC: "Cyclic", job.StepShape_PLANE: "Plane"}

func numberedStep(j *job.Job, s *job.Step, shares map[string]*job.Share) Step {
	out := Step{
		Job: j, ID: slurm.NumberedStep(s.Number()), Name: s.Name, State: s.State,
		Allocation: &job.Allocation{}, Tasks: s.Shape.GetTasks(), Layout: layouts[s.Shape.GetDistribution()],
		StartedAt: s.StartedAt, EndedAt: s.EndedAt, TimeLimit: cmp.Or(s.TimeLimit, timespec.Unlimited), Sample: s.Sample, Record: s,
	}
	switch {
	case s.State.Ended():
		out.Result = s.Result
		// As for the script, being killed, or ended with the job, is CANCELLED.
		if (s.State == job.State_FAILED && s.Result.GetSignal() != 0) || (s.State == job.State_TIMEOUT && s.TimeLimit == 0) {
			out.State = job.State_CANCELLED
		}
	case j.State == job.State_SUSPENDED:
		out.State = job.State_SUSPENDED
	}
	for _, share := range s.Shares {
		// A step sees the job's memory and GPUs unless it asks for a part of them.
		whole, gpus := shares[share.Node], share.Gpus
		if len(gpus) == 0 && !s.Shape.GetNoGpus() {
			gpus = whole.GetGpus()
		}
		out.Allocation.Shares = append(out.Allocation.Shares, &job.Share{
			Node: share.Node, Cpus: uint32(len(share.Cpus)), Memory: cmp.Or(share.Memory, whole.GetMemory()), Gpus: gpus,
		})
	}
	return out
}

// DerivedExit is the highest status among the job's ended steps, or else the
// highest signal.
func DerivedExit(j *job.Job) *job.Result {
	if code := j.StepResults.GetExitCode(); code != 0 {
		return &job.Result{ExitCode: code}
	}
	return j.StepResults
}
