package jobenv

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"quad/internal/hostlist"
	"quad/internal/job"
)

// Step makes the environments of the tasks that a step has on one node.
type Step struct {
	shared list
	shape  *job.StepShape
	share  *job.StepShare
}

// NewStep describes a step on the node of one of its shares, and of one of its
// job's. The launcher is the address of the command that started it, if known.
func NewStep(j *job.Job, jobShare *job.Share, s *job.Step, node int, launcher string, place Place, inherited *Inherited) *Step {
	shape, share := s.Shape, s.Shares[node]
	// A launcher's daemon starts the job's own tasks, so it keeps the job's value.
	cpusPerTask := j.Spec.Shape.GetCpusPerTask()
	if shape.Exact && !shape.External {
		cpusPerTask = shape.CpusPerTask
	}
	e := describe(j, place, inherited, cpusPerTask)
	e.drop("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE", "SLURM_CPUS_PER_TASK")
	e.count("SLURM_CPUS_PER_TASK", cpusPerTask)
	for _, name := range []string{"SLURM_STEP_ID", "SLURM_STEPID"} {
		e.text(name, decimal(s.Number()))
	}
	for _, name := range []string{"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"} {
		e.count(name, shape.Tasks)
	}
	for _, name := range []string{"SLURM_NNODES", "SLURM_STEP_NUM_NODES"} {
		e.count(name, uint32(len(s.Shares)))
	}
	for _, name := range []string{"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"} {
		e.text(name, perNode(s.Shares, func(share *job.StepShare) uint32 { return uint32(len(share.Ranks)) }))
	}
	for _, name := range []string{"SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"} {
		e.text(name, cmp.Or(launcher, "127.0.0.1"))
	}
	e.text("SLURM_STEP_NODELIST", hostlist.Fold(s.Nodes()))
	e.node(jobShare)
	e.text("SLURM_NODEID", strconv.Itoa(node))
	e.text("SLURM_GTIDS", numbers(share.Ranks))
	e.count("SLURM_CPUS_ON_NODE", uint32(len(share.Cpus)))
	e.text("SLURM_STEP_GPUS", numbers(share.Gpus))
	return &Step{shared: slices.Clip(e), shape: shape, share: share}
}

// Task returns the environment of the task with that place among the node's.
func (s *Step) Task(local int) []string {
	e := s.shared
	e.text("SLURM_PROCID", decimal(s.share.Ranks[local]))
	e.text("SLURM_LOCALID", strconv.Itoa(local))
	e.gpus(s.GPUs(local))
	return e
}

// GPUs returns those of the node's GPUs that a task may use.
func (s *Step) GPUs(local int) []uint32 {
	gpus, each := s.share.Gpus, int(s.shape.GpusPerTask)
	if masks := s.shape.GpuMasks; len(masks) > 0 && len(gpus) > 0 {
		var chosen []uint32
		for mask := masks[local%len(masks)]; mask != 0; mask &= mask - 1 {
			chosen = append(chosen, gpus[bits.TrailingZeros64(mask)%len(gpus)])
		}
		slices.Sort(chosen)
		return slices.Compact(chosen)
	}
	if each == 0 || len(gpus) < each {
		return gpus
	}
	// Only an overcommitted step has too few for each task to have its own.
	first := local % (len(gpus) / each) * each
	return gpus[first : first+each]
}

// Set returns an environment with NAME=value entries in place of any of those
// names. An entry that is a bare name unsets it.
func Set(environment []string, entries ...string) []string {
	e := list(environment)
	for _, entry := range entries {
		name, _, set := strings.Cut(entry, "=")
		if e.drop(name); set {
			e = append(e, entry)
		}
	}
	return e
}

// Lookup returns a variable of an environment.
func Lookup(environment []string, name string) (value string, set bool) {
	for _, entry := range environment {
		if sets(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}
