package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/hostlist"
	"quad/internal/job"
)

// StepID is what follows the dot in "12.batch" or "12.0".
type StepID string

// The IDs that are not numbers, and that name something in Quad.
const (
	WholeJob  StepID = ""
	BatchStep StepID = "batch"
)

// NumberedStep is the ID of the step with that number.
func NumberedStep(n uint32) StepID { return StepID(strconv.FormatUint(uint64(n), 10)) }

// Number is the step's number, if it has one.
func (id StepID) Number() (uint32, bool) {
	n, err := strconv.ParseUint(string(id), 10, 32)
	return uint32(n), err == nil
}

// Of adds the step to the ID of its job.
func (id StepID) Of(job string) string {
	if id == WholeJob {
		return job
	}
	return job + "." + string(id)
}

// StepRef is a JOB[.STEP] of a command line.
type StepRef struct {
	Job  *job.Ref
	Step StepID
}

// Label writes the reference as it is read.
func (r StepRef) Label() string { return r.Step.Of(r.Job.Label()) }

// ParseStepRefs reads a list of JOB[.STEP]. It takes Slurm's "extern" and
// "interactive" steps too, which no job has.
func ParseStepRefs(list string) ([]StepRef, error) {
	var refs []StepRef
	for _, entry := range hostlist.Split(list) {
		name, text, hasStep := strings.Cut(entry, ".")
		ref, err := job.ParseRef(name)
		if err != nil {
			return nil, fmt.Errorf("Invalid job id: %w", err)
		}
		step := StepID(text)
		if n, numbered := step.Number(); numbered {
			step = NumberedStep(n)
		} else if hasStep && step != BatchStep && step != "extern" && step != "interactive" {
			return nil, fmt.Errorf("Invalid job id: %.40q is not a step; write it like 12.0 or 12.batch", entry)
		}
		refs = append(refs, StepRef{ref, step})
	}
	return refs, nil
}

// StepChoice is the jobs and steps that a command line names. The controller
// selects the jobs, and Has then selects among their steps.
type StepChoice struct {
	// Jobs is for the filter.
	Jobs []*job.Ref
	byID map[job.ID][]StepRef
	// narrow means that some entry names a step, so not every one is wanted.
	narrow bool
}

// Add reads a list of JOB[.STEP].
func (c *StepChoice) Add(list string) error {
	refs, err := ParseStepRefs(list)
	if c.byID == nil {
		c.byID = map[job.ID][]StepRef{}
	}
	for _, ref := range refs {
		c.Jobs = append(c.Jobs, ref.Job)
		c.byID[ref.Job.Id] = append(c.byID[ref.Job.Id], ref)
		c.narrow = c.narrow || ref.Step != WholeJob
	}
	return err
}

// Has reports whether a step of a selected job is wanted, or with WholeJob the job itself.
func (c *StepChoice) Has(j *job.Job, step StepID) bool {
	return !c.narrow || c.Names(j, WholeJob) || c.Names(j, step)
}

// Names reports whether some entry names that very step, or with WholeJob no step.
func (c *StepChoice) Names(j *job.Job, step StepID) bool {
	names := func(ref StepRef) bool {
		return ref.Step == step && (ref.Job.Tasks == nil || !j.IsTask() || ref.Job.Tasks.Has(j.ArrayTask))
	}
	return slices.ContainsFunc(c.byID[j.Id], names) || slices.ContainsFunc(c.byID[j.ArrayId], names)
}
