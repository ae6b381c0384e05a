package squeue

import (
	"errors"

	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
)

type stateJSON struct {
	JobID string    `json:"job_id"`
	State [1]string `json:"state"`
}

func (s *settings) writeJSON(p *cli.Process) error {
	if s.steps {
		return errors.New("--json is not supported with --steps; use sacct --json, which lists each job's steps")
	}
	if s.onlyState {
		return s.writeStates(p)
	}
	needs := shape | launch | details
	if s.start {
		needs |= estimates
	}
	var jobs []describe.JobJSON
	last, err := s.list(p, needs, func(r *row) { jobs = append(jobs, describe.NewJobJSON(r.Job, r.cluster, r.clock.Now)) })
	if err != nil {
		return err
	}
	return slurm.WriteList(p, "jobs", jobs, last.cluster, last.clock.Now)
}

func (s *settings) writeStates(p *cli.Process) error {
	var states []stateJSON
	last, err := s.list(p, 0, func(r *row) { states = append(states, stateJSON{r.Label(), [1]string{r.State.String()}}) })
	if err != nil {
		return err
	}
	return slurm.WriteList(p, "jobs", states, last.cluster, last.clock.Now)
}
