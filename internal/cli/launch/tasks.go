package launch

import (
	"slices"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/submit"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/jobenv"
	"quad/internal/mpi/mpikind"
	"quad/internal/stepio"
)

// Tasks is the launch of one command in every task, in the folder and with the
// umask and limits that submit.Capture found.
func Tasks(p *cli.Process, captured *job.Launch, environment []byte, command []string) *stepio.Launch {
	return &stepio.Launch{
		Commands: []*stepio.Command{{Argv: command}}, Environment: environment, DefaultPath: p.Getenv("PATH"),
		WorkDir: captured.WorkDir, Umask: captured.GetUmask(), Limits: captured.Limits,
	}
}

// Enter makes a step beside a job's others, which has all that the job has on the
// shape's nodes. It returns the launch of a command there in the process's own setting.
func (c *Caller) Enter(j *job.Job, name string, shape *job.StepShape, command []string) (*Step, *stepio.Launch, error) {
	captured := &job.Launch{}
	if err := submit.Capture(c.Process, captured, submit.DefaultLimits); err != nil {
		return nil, nil, err
	}
	environment, err := submit.Pack(c.Env)
	if err != nil {
		return nil, nil, err
	}
	shape.External = true
	step, err := c.StartStep(StepRequest(c.Process, j.Id, name, shape, captured))
	tasks := Tasks(c.Process, captured, environment, command)
	tasks.Mpi = string(mpikind.None)
	return step, tasks, err
}

// StepRequest asks for a step of a job.
func StepRequest(p *cli.Process, id job.ID, name string, shape *job.StepShape, captured *job.Launch) *api.RunStepRequest {
	return &api.RunStepRequest{Job: id, Name: name, Shape: shape, SubmitLine: submit.Line(p), SubmitHost: captured.SubmitHost}
}

// JobVariables is the environment of a command that runs on this machine for a
// job: the stored variables, and those that describe the job.
func JobVariables(j *job.Job, cluster string, stored []byte) []string {
	return jobenv.Allocation(j, jobenv.Place{Cluster: cluster, Home: home.Find()}, jobenv.Inherit(stored))
}

// KeepCounts returns a command that sees the counts of tasks and nodes which those
// variables give, and not its own step's. The steps that it starts then span the job.
func KeepCounts(variables, command []string) []string {
	unset, set := []string{"/usr/bin/env"}, []string{}
	for _, name := range [...]string{"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE"} {
		if value, ok := jobenv.Lookup(variables, name); ok {
			set = append(set, name+"="+value)
		} else {
			unset = append(unset, "-u", name)
		}
	}
	return slices.Concat(unset, set, command)
}
