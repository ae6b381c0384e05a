package job

import "cmp"

// Outcome is the state and reason that a job ends with, once it has a Stop or a Result.
func (j *Job) Outcome() (State, Reason) {
	switch stop := j.Stop; {
	case stop.GetState() == State_NODE_FAIL:
		return stop.State, Reason_NodeDown
	case stop != nil && stop.Uid == nil:
		return stop.State, j.Reason
	case stop != nil:
		return stop.State, Reason_None
	}
	if j.Result.GetCause() == Result_EXITED && j.StepResults.GetCause() == Result_MEMORY_LIMIT {
		return j.StepResults.Outcome() // whatever the script made of it
	}
	return j.Result.Outcome()
}

// Outcome is the state and reason that a result gives, where nobody stepped in.
func (r *Result) Outcome() (State, Reason) {
	switch {
	case r.Cause == Result_TIME_LIMIT:
		return State_TIMEOUT, Reason_TimeLimit
	case r.Cause == Result_MEMORY_LIMIT:
		return State_OUT_OF_MEMORY, Reason_OutOfMemory
	case r.Cause == Result_LAUNCH_FAILED:
		return State_FAILED, Reason_JobLaunchFailure
	case r.Cause == Result_STOPPED:
		return State_CANCELLED, Reason_None
	case r.Signal != 0:
		return State_FAILED, Reason_RaisedSignal
	case r.ExitCode != 0:
		return State_FAILED, Reason_NonZeroExitCode
	}
	return State_COMPLETED, Reason_None
}

// Worse returns the result that stands for both: the graver cause, the higher
// status and signal, and their usage together. Either may be nil.
func (r *Result) Worse(other *Result) *Result {
	if r == nil || other == nil {
		return cmp.Or(r, other)
	}
	both := *r
	if other.Cause > r.Cause {
		both.Cause, both.Message = other.Cause, other.Message
	}
	both.ExitCode, both.Signal = max(r.ExitCode, other.ExitCode), max(r.Signal, other.Signal)
	both.EndedAt, both.Usage = max(r.EndedAt, other.EndedAt), r.Usage.Plus(other.Usage)
	return &both
}

// Plus returns the sum of two usages, with the higher of their peaks. Either may be nil.
func (u *Usage) Plus(other *Usage) *Usage {
	if u == nil || other == nil {
		return cmp.Or(u, other)
	}
	return &Usage{
		UserMicros: u.UserMicros + other.UserMicros, SystemMicros: u.SystemMicros + other.SystemMicros,
		ReadBytes: u.ReadBytes + other.ReadBytes, WrittenBytes: u.WrittenBytes + other.WrittenBytes,
		GpuBusyMicros: u.GpuBusyMicros + other.GpuBusyMicros,
		PeakBytes:     max(u.PeakBytes, other.PeakBytes), GpuPeakBytes: max(u.GpuPeakBytes, other.GpuPeakBytes),
	}
}

// Usage is what the job's script and its ended steps consumed.
func (j *Job) Usage() *Usage { return j.Result.GetUsage().Plus(j.StepResults.GetUsage()) }

// Number is the step's number within its job.
func (s *Step) Number() uint32 { return s.Run.GetStep() }

// Nodes returns the names of the step's nodes.
func (s *Step) Nodes() []string {
	names := make([]string, len(s.Shares))
	for i, share := range s.Shares {
		names[i] = share.Node
	}
	return names
}
