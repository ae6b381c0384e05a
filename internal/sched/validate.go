package sched

import (
	"cmp"

	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// maxCount bounds each count in a shape, so that no product of them overflows.
const maxCount = 1 << 22

// count is one of a shape's counts.
type count struct {
	option string
	in     func(*job.Shape) *uint32
}

// scalingCounts is how many of counts say how large a job is, not what its nodes are like.
const scalingCounts = 9

// counts lists them, from the one that a user would least like to lower.
var counts = []count{
	{"--nodes", func(s *job.Shape) *uint32 { return &s.MinNodes }},
	{"--gpus-per-node", func(s *job.Shape) *uint32 { return &s.GpusPerNode }},
	{"--gpus", func(s *job.Shape) *uint32 { return &s.Gpus }},
	{"--ntasks-per-node", func(s *job.Shape) *uint32 { return &s.TasksPerNode }},
	{"--ntasks", func(s *job.Shape) *uint32 { return &s.Tasks }},
	{"--gpus-per-task", func(s *job.Shape) *uint32 { return &s.GpusPerTask }},
	{"--ntasks-per-gpu", func(s *job.Shape) *uint32 { return &s.TasksPerGpu }},
	{"--cpus-per-task", func(s *job.Shape) *uint32 { return &s.CpusPerTask }},
	{"--cpus-per-gpu", func(s *job.Shape) *uint32 { return &s.CpusPerGpu }},
	{"--mincpus", func(s *job.Shape) *uint32 { return &s.MinCpusPerNode }},
	{"--sockets-per-node", func(s *job.Shape) *uint32 { return &s.SocketsPerNode }},
	{"--cores-per-socket", func(s *job.Shape) *uint32 { return &s.CoresPerSocket }},
	{"--threads-per-core", func(s *job.Shape) *uint32 { return &s.ThreadsPerCore }},
	{"--ntasks-per-socket", func(s *job.Shape) *uint32 { return &s.TasksPerSocket }},
}

func invalid(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_Invalid, format, args...)
}

// validate refuses a spec that makes no sense on any site.
func validate(spec *job.Spec) error {
	shape := cmp.Or(spec.Shape, &job.Shape{})
	for _, c := range counts {
		if n := *c.in(shape); n > maxCount {
			return refusal.New(refusal.Code_TooLarge, "%s=%d is more than any cluster has; the most is %d", c.option, n, maxCount)
		}
	}
	gpus := max(shape.Gpus, shape.GpusPerNode, shape.GpusPerTask, shape.TasksPerGpu)
	switch {
	case shape.MaxNodes > 0 && shape.MinNodes > shape.MaxNodes:
		return invalid("Node count specification invalid: --nodes=%d-%d is a falling range", shape.MinNodes, shape.MaxNodes).
			WithHint("put the smaller number first")
	case max(shape.Memory, shape.TmpDisk, shape.GpuMemory) > resource.MaxMemory:
		return refusal.New(refusal.Code_TooLarge, "the memory or disk asked for is more than any node has; the most is %s",
			resource.FormatMemory(resource.MaxMemory))
	case job.MemoryBasis_name[int32(shape.MemoryBasis)] == "", shape.MemoryBasis == job.MemoryBasis_MEMORY_UNSET && shape.Memory > 0:
		return invalid("the memory is not counted per node, CPU or GPU").WithHint("give it one of those bases")
	case job.Sharing_name[int32(shape.Sharing)] == "":
		return invalid("%d is no way of sharing nodes", int32(shape.Sharing)).WithHint("use SHARED, EXCLUSIVE or SAME_USER")
	case gpus == 0 && (shape.GpuType != "" || shape.GpuMemory > 0 || shape.CpusPerGpu > 0 || shape.MemoryBasis == job.MemoryBasis_PER_GPU):
		return invalid("Invalid generic resource (gres) specification: a GPU type, --gpu-memory, --cpus-per-gpu or --mem-per-gpu is given, but no GPUs").
			WithHint("add --gpus=1")
	}
	return validateTimes(spec.TimeLimit, shape.TimeMin)
}

func validateTimes(limit, least int64) error {
	switch {
	case min(limit, least) < 0 || max(limit, least) > timespec.Unlimited:
		return invalid("Requested time limit is invalid: it must be from 1 to %d seconds", timespec.Unlimited)
	case limit > 0 && least > limit:
		return invalid("Invalid --time-min specification: %s is longer than the time limit, %s", timespec.Long(least), timespec.Long(limit)).
			WithHint("lower --time-min, or raise --time")
	}
	return nil
}
