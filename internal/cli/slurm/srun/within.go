package srun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
	"quad/internal/job"
	"quad/internal/jobenv"
)

// findJob looks up the job that --jobid names, or that srun runs in.
func (in *invocation) findJob(uses []option.Use[settings]) error {
	id, remedy := in.ownJob(), "; to run in a new job, unset SLURM_JOB_ID and SLURM_JOBID"
	for _, use := range uses {
		if use.Long == "jobid" {
			id, remedy = use.Value, ""
		}
	}
	if id == "" {
		return nil
	}
	ref, err := job.ParseRef(id)
	if err == nil {
		in.within, err = in.FindJob(ref)
	}
	if err == nil && in.within.State.Ended() {
		err = fmt.Errorf("Job/step already completing or completed: %s", launch.Ending(in.within))
	}
	if err != nil {
		return fmt.Errorf("Unable to confirm allocation for job %.40s: %w%s", id, err, remedy)
	}
	return nil
}

func (in *invocation) ownJob() string {
	return cmp.Or(in.Getenv("SLURM_JOB_ID"), in.Getenv("SLURM_JOBID"))
}

// variables looks up the options' variables. Those that merely describe a job ask
// for nothing, since a step takes from its job what it does not say.
func (in *invocation) variables() func(string) (string, bool) {
	asking := &cli.Process{}
	for _, entry := range in.Env {
		if strings.HasPrefix(entry, "SLURM_") || strings.HasPrefix(entry, "SRUN_") {
			asking.Env = append(asking.Env, entry)
		}
	}
	if in.within != nil {
		asking.Env = slices.DeleteFunc(asking.Env, in.describing())
	}
	return func(name string) (string, bool) {
		for _, name := range synonyms(name, in.within != nil) {
			if value, set := asking.LookupEnv(name); value == "plane" && name == "SLURM_DISTRIBUTION" {
				return "plane=" + cmp.Or(asking.Getenv("SLURM_DIST_PLANESIZE"), "1"), true
			} else if set {
				return value, true
			}
		}
		return "", false
	}
}

// describing returns the test for a variable that says what the job has, and that
// the user has not changed. When srun enters another job, its own counts for nothing.
func (in *invocation) describing() func(entry string) bool {
	own := in.ownJob()
	if in.within.Allocation == nil || (own != "" && own != fmt.Sprint(in.within.Id)) {
		return func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return jobenv.Passed(name) || len(jobenv.Inherit([]byte(entry)).Entries()) == 0
		}
	}
	described := launch.JobVariables(in.within, "", nil)
	return func(entry string) bool {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "SLURM_GPUS_PER_NODE":
			gpus, err := request.ParseGPUs(value)
			return err == nil && gpus.Count == in.within.Spec.Shape.GetGpusPerNode()
		case "SLURM_GPUS_PER_SOCKET":
			return true
		case "SLURM_NNODES":
			if value == in.Getenv("SLURM_STEP_NUM_NODES") {
				return true // it describes the step that srun runs in
			}
		}
		return slices.Contains(described, entry)
	}
}

// synonyms returns all the names of an option's variable, the strongest first.
func synonyms(name string, inJob bool) []string {
	switch name {
	case "SLURM_JOB_NUM_NODES":
		return []string{name, "SLURM_NNODES"}
	case "SLURM_NTASKS":
		return []string{name, "SLURM_NPROCS"}
	case "SRUN_CPUS_PER_TASK":
		return []string{name, "SLURM_CPUS_PER_TASK"}
	case "SLURM_REMOTE_CWD":
		return []string{name, "SLURM_WORKING_DIR"}
	case "SLURM_EXPORT_ENV":
		return []string{"SRUN_EXPORT_ENV", name}
	case "SLURM_JOB_NAME":
		if inJob {
			return nil
		}
	case "SLURM_GRES":
		if inJob {
			return []string{"SLURM_STEP_GRES", name}
		}
	}
	return []string{name}
}

// stepShape is what the options ask of an existing job.
func (in *invocation) stepShape() *job.StepShape {
	asked := in.Shape
	shape := &job.StepShape{
		MinNodes: asked.MinNodes, MaxNodes: asked.MaxNodes, Tasks: asked.Tasks, TasksPerNode: asked.TasksPerNode, CpusPerTask: asked.CpusPerTask,
		MemoryBasis: asked.MemoryBasis, Memory: asked.Memory,
		Gpus: asked.Gpus, GpusPerNode: asked.GpusPerNode, GpusPerTask: asked.GpusPerTask, GpuType: asked.GpuType,
		RequiredNodes: asked.RequiredNodes, ExcludedNodes: asked.ExcludedNodes, Relative: in.relative,
		Exact: in.exact || asked.Sharing == job.Sharing_EXCLUSIVE, Overlap: in.overlap, Overcommit: asked.Overcommit,
	}
	nodes := cmp.Or(shape.MinNodes, in.within.Totals().Nodes)
	gpus := max(shape.Gpus, shape.GpusPerNode*nodes, shape.GpusPerTask*max(shape.Tasks, 1))
	shape.NoGpus = gpus == 0 && slices.ContainsFunc(in.given, func(use option.Use[settings]) bool { return use.Long == "gres" })
	if gpus = cmp.Or(gpus, in.within.Totals().Gpus); asked.TasksPerGpu > 0 && shape.Tasks == 0 {
		shape.Tasks = product(gpus, asked.TasksPerGpu)
	}
	if asked.CpusPerGpu > 0 {
		shape.CpusPerTask = max(product(gpus, asked.CpusPerGpu)/cmp.Or(shape.Tasks, product(nodes, max(shape.TasksPerNode, 1)), 1), 1)
	}
	return shape
}

func product(a, b uint32) uint32 { return uint32(min(uint64(a)*uint64(b), request.MaxCount)) }

// arrange adds what a step does not take from its job, even one made for it.
func (in *invocation) arrange(shape *job.StepShape, j *job.Job) *job.StepShape {
	shape.Distribution, shape.PlaneSize, shape.External = in.Distribution, in.PlaneSize, in.external || in.interactive
	if in.interactive {
		shape.MinNodes, shape.MaxNodes, shape.Tasks = 1, 1, 1
	}
	in.gpuBinding.apply(shape, j)
	return shape
}

// noteJobOptions speaks up about options that could only have shaped the job,
// unless they ask for what it has.
func (in *invocation) noteJobOptions(uses []option.Use[settings]) {
	has, hasShape := in.within.Spec, in.within.Spec.Shape
	for _, use := range uses {
		var same bool
		switch use.Long {
		case "partition":
			same = slices.Contains(in.Spec.Partitions, in.within.Partition())
		case "account":
			same = in.Spec.Account == has.Account
		case "qos":
			same = in.Spec.Qos == has.Qos
		case "constraint":
			same = in.Shape.Constraint == hasShape.GetConstraint()
		case "reservation":
			same = in.Shape.Reservation == hasShape.GetReservation()
		case "gpu-memory":
			same = in.Shape.GpuMemory <= hasShape.GetGpuMemory()
		case "ntasks-per-socket":
			same = in.Shape.TasksPerSocket == hasShape.GetTasksPerSocket()
		case "hint", "threads-per-core":
			same = in.Shape.ThreadsPerCore == hasShape.GetThreadsPerCore()
		case "sockets-per-node":
			same = in.Shape.SocketsPerNode == hasShape.GetSocketsPerNode()
		case "ntasks-per-core":
			same = use.Value == in.Getenv("SLURM_NTASKS_PER_CORE")
		case "oversubscribe", "begin", "comment", "contiguous", "cores-per-socket", "deadline", "dependency", "extra", "extra-node-info", "hold",
			"kill-on-invalid-dep", "licenses", "mail-type", "mail-user", "mincpus", "nice", "prefer", "signal", "time-min", "tmp", "wckey":
		default:
			continue
		}
		if !same && !in.Quiet {
			in.Warn("%s has no effect inside job %s; give it to sbatch or salloc", use.Written, in.within.Label())
		}
	}
}
