package quad

import (
	"time"

	"quad/internal/job"
	"quad/internal/timespec"
)

// jobsJSON is what run, jobs and wait print for --json. Programs rely on its
// names, which docs/commands.md lists: add to them, and change none.
type jobsJSON struct {
	Jobs []jobJSON `json:"jobs"`
}

type jobJSON struct {
	ID               string     `json:"id"`
	Number           job.ID     `json:"number"`
	Array            *job.ID    `json:"array"`
	Task             *uint32    `json:"task"`
	Count            int        `json:"count"`
	Name             string     `json:"name"`
	User             string     `json:"user"`
	Partition        string     `json:"partition"`
	State            string     `json:"state"`
	Reason           string     `json:"reason"`
	Why              string     `json:"why"`
	ExitStatus       *uint32    `json:"exit_status"`
	Nodes            []string   `json:"nodes"`
	CPUs             uint32     `json:"cpus"`
	MemoryMiB        uint64     `json:"memory_mib"`
	GPUs             uint32     `json:"gpus"`
	SubmittedAt      *time.Time `json:"submitted_at"`
	StartedAt        *time.Time `json:"started_at"`
	EndedAt          *time.Time `json:"ended_at"`
	ElapsedSeconds   int64      `json:"elapsed_seconds"`
	TimeLimitSeconds *int64     `json:"time_limit_seconds"`
	CPUSeconds       *float64   `json:"cpu_seconds"`
	PeakMemoryBytes  *uint64    `json:"peak_memory_bytes"`
	Stdout           *string    `json:"stdout"`
	Stderr           *string    `json:"stderr"`
}

// known is value, or JSON's null.
func known[T any](is bool, value T) *T {
	if !is {
		return nil
	}
	return &value
}

func instantJSON(instant int64) *time.Time { return known(instant != 0, time.Unix(instant, 0).UTC()) }

// newJobJSON describes a job that has its Launch.
func newJobJSON(j *job.Job, now int64) jobJSON {
	totals, usage := j.Totals(), j.Result.GetUsage()
	return jobJSON{
		ID: j.Label(), Number: j.Id, Array: known(j.ArrayId != 0, j.ArrayId), Task: known(j.IsTask(), j.ArrayTask), Count: j.Count(),
		Name: j.Spec.Name, User: j.Spec.User, Partition: j.Partition(),
		State: j.State.String(), Reason: j.Reason.String(), Why: remark(j), ExitStatus: known(j.State.Ended(), exitStatus(j)),
		Nodes: j.Allocation.Nodes(), CPUs: totals.GetCpus(), MemoryMiB: totals.GetMemory(), GPUs: totals.GetGpus(),
		SubmittedAt: instantJSON(j.SubmittedAt), StartedAt: instantJSON(j.StartedAt), EndedAt: instantJSON(j.EndedAt),
		ElapsedSeconds: j.Elapsed(now), TimeLimitSeconds: known(j.TimeLimit() != timespec.Unlimited, j.TimeLimit()),
		CPUSeconds:      known(usage != nil, float64(usage.GetUserMicros()+usage.GetSystemMicros())/1e6),
		PeakMemoryBytes: known(usage != nil, usage.GetPeakBytes()),
		Stdout:          known(j.WaitingTasks == nil, j.Stdout()), Stderr: known(j.WaitingTasks == nil, j.Stderr()),
	}
}

func (c *console) writeJobs(jobs []*job.Job, now int64) error {
	document := jobsJSON{Jobs: make([]jobJSON, len(jobs))}
	for i, j := range jobs {
		document.Jobs[i] = newJobJSON(j, now)
	}
	return writeJSON(c, document)
}
