package srun

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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
	// masks are as in job.StepShape.
	masks []uint64
}

const (
	maskBits = 64
	// maxRepeats is the most tasks that one entry of a list can stand for.
	maxRepeats = 256
)

// parseGPUBinding reads a value that package request has vetted.
func parseGPUBinding(text string) (b gpuBinding, err error) {
	for _, kind := range [...]string{"map_gpu", "mask_gpu"} {
		if _, list, found := strings.Cut(strings.ToLower(text), kind); found && list != "" {
			b.masks, err = parseGPUMasks(list[1:], kind == "map_gpu")
			return b, err
		}
	}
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
		case word == "single":
			for gpu := 0; gpu < maskBits && err == nil; gpu++ {
				b.masks, err = repeatMask(b.masks, 1<<gpu, count)
			}
			if err != nil {
				return b, err
			}
		default:
			return b, fmt.Errorf("%.40q is not supported; use none, closest, single:N, per_task:N, map_gpu:LIST or mask_gpu:LIST", text)
		}
	}
	return b, nil
}

// parseGPUMasks reads GPU numbers or hexadecimal masks, each perhaps repeated as in "0*2".
func parseGPUMasks(list string, numbers bool) (masks []uint64, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		value, count, _ := strings.Cut(item, "*")
		mask, err := strconv.ParseUint(strings.TrimPrefix(value, "0x"), 16, maskBits)
		if numbers {
			mask, err = strconv.ParseUint(value, 10, 6)
			mask = 1 << mask
		}
		if err != nil || len(masks) > maskBits*maxRepeats {
			return nil, fmt.Errorf("%.40q is not a GPU's number below %d, or a mask such as 0x3, in a list of sensible length", item, maskBits)
		}
		if masks, err = repeatMask(masks, mask, cmp.Or(count, "1")); err != nil {
			return nil, err
		}
	}
	return masks, nil
}

func repeatMask(masks []uint64, mask uint64, count string) ([]uint64, error) {
	n, err := strconv.Atoi(count)
	if err != nil || n < 1 || n > maxRepeats {
		return nil, fmt.Errorf("%.40q is not a number of tasks from 1 to %d", count, maxRepeats)
	}
	return append(masks, slices.Repeat([]uint64{mask}, n)...), nil
}

func (b gpuBinding) apply(shape *job.StepShape, j *job.Job) {
	shape.GpuMasks = b.masks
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
