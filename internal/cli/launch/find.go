package launch

import (
	"cmp"
	"errors"
	"fmt"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/job"
)

var errFound = errors.New("found")

// FindJob returns the whole record of one of the caller's jobs, or array tasks.
func (c *Caller) FindJob(ref *job.Ref) (found *job.Job, _ error) {
	id := ref.Id
	if ref.Tasks != nil {
		page, err := c.Client().ListJobs(&api.ListJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{ref}}, Scope: api.ListJobsRequest_RECENT})
		if err != nil {
			return nil, err
		}
		if len(page.Jobs) != 1 || !page.Jobs[0].IsTask() {
			return nil, fmt.Errorf("Invalid job id specified: %s is not one started task of an array; see squeue", ref.Label())
		}
		id = page.Jobs[0].Id
	}
	err := c.Client().FollowJob(&api.FollowJobRequest{Job: id}, func(j *job.Job) error {
		found = j
		return errFound
	})
	if !errors.Is(err, errFound) {
		return nil, cmp.Or(err, errUnfollowed)
	}
	return found, nil
}

// FindStep returns a running step of one of the caller's jobs.
func (c *Caller) FindStep(ref slurm.StepRef) (*job.Step, error) {
	number, numbered := ref.Step.Number()
	if !numbered {
		return nil, fmt.Errorf("%s is not a step that srun started; \"quad logs -f %s\" shows a script's output", ref.Label(), ref.Job.Label())
	}
	own, err := c.FindJob(ref.Job)
	if err != nil {
		return nil, err
	}
	page, err := c.Client().ListJobs(&api.ListJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{ref.Job}}, Parts: &api.Parts{Steps: true}})
	if err != nil {
		return nil, err
	}
	for _, j := range page.Jobs {
		for _, step := range j.Steps {
			if j.Id == own.Id && step.Number() == number && !step.State.Ended() {
				return step, nil
			}
		}
	}
	return nil, fmt.Errorf("Invalid job id specified: step %s is not running; see \"squeue --steps\"", ref.Label())
}
