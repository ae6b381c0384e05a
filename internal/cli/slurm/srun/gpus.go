package srun

import (
	"cmp"
	"fmt"
	"strings"

	"quad/internal/cli/slurm/request"
	"quad/internal/job"
)

// gpuBinding is which of its step's GPUs a task sees. The zero value leaves that
// to --gpus-per-task.
type gpuBinding struct {
	// shared shows every task all that the step has on its node.
	shared  bool
	perTask uint32
}

// parseGPUBinding reads a value that package request has vetted.
func parseGPUBinding(text string) (b gpuBinding, err error) {
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		switch word, count, _ := strings.Cut(strings.Replace(item, "=", ":", 1), ":"); {
		case word == "" || word == "verbose":
		case word == "none" || word == "closest": // no GPU is known to be nearer than another
			b = gpuBinding{shared: word == "none"}
		case word == "per_task" || (word == "single" && count == "1"):
			b.shared = false
			if b.perTask, err = request.ParseCount(count); err != nil {
				return b, err
			}
		default:
			return b, fmt.Errorf("%.40q is not supported; use none, closest, single:1 or per_task:N, or have each task choose by SLURM_LOCALID", text)
		}
	}
	return b, nil
}

func (b gpuBinding) apply(shape *job.StepShape, j *job.Job) {
	each := shape.GpusPerTask
	if each == 0 && shape.Gpus == 0 && shape.GpusPerNode == 0 {
		each = j.Spec.Shape.GetGpusPerTask()
	}
	switch {
	case shape.External || shape.NoGpus || j.Totals().Gpus == 0:
	case b.perTask > 0:
		shape.GpusPerTask = b.perTask
	case b.shared && each > 0:
		nodes := cmp.Or(shape.MinNodes, j.Totals().Nodes)
		tasks := cmp.Or(shape.Tasks, product(nodes, shape.TasksPerNode), product(nodes, j.Allocation.Tasks())/j.Totals().Nodes)
		shape.Gpus, shape.GpusPerTask = max(shape.Gpus, product(tasks, each)), 0
	}
}
