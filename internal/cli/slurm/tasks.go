package slurm

import (
	"cmp"
	"fmt"
	"strconv"

	"quad/internal/cli"
	"quad/internal/job"
)

// TaskLimit is the longest list of an array's tasks to write; zero for no limit.
type TaskLimit int

// NewTaskLimit reads the process's SLURM_BITSTR_LEN.
func NewTaskLimit(p *cli.Process) (TaskLimit, error) {
	text := cmp.Or(p.Getenv("SLURM_BITSTR_LEN"), "64")
	length, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("SLURM_BITSTR_LEN=%.40q is not a length; set it to a number, or 0 for no limit", text)
	}
	return TaskLimit(length), nil
}

// Tasks is the job's TaskLabel, cut short if it is a list over the limit.
func (limit TaskLimit) Tasks(j *job.Job) string {
	const more = "..."
	text := j.TaskLabel()
	if j.WaitingTasks != nil && limit > 0 && len(text) > int(limit) {
		return text[:max(int(limit)-len(more), 0)] + more
	}
	return text
}

// Label is the job's Label, with its list of tasks cut likewise.
func (limit TaskLimit) Label(j *job.Job) string {
	if j.WaitingTasks == nil {
		return j.Label()
	}
	return strconv.FormatUint(j.ArrayId, 10) + "_[" + limit.Tasks(j) + "]"
}
