// Package describe puts jobs, nodes and partitions in Slurm's terms, for the
// fields and JSON that squeue, sinfo and scontrol have in common.
package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/timespec"
)

// Reason says why the job waits, or why it ended badly.
func Reason(j *job.Job) string {
	if j.Reason == job.Reason_ReqNodeNotAvail && j.Maintenance != "" {
		return "ReqNodeNotAvail, Reserved for maintenance"
	}
	if j.Reason == job.Reason_ReqNodeNotAvail && j.UnavailableNodes != "" {
		return "ReqNodeNotAvail, UnavailableNodes:" + j.UnavailableNodes
	}
	return j.Reason.String()
}

// Start is when the job started or is expected to; zero when nobody knows.
func Start(j *job.Job, now int64) int64 {
	if j.State != job.State_PENDING {
		return cmp.Or(j.StartedAt, j.EndedAt)
	}
	if j.ExpectedStart == 0 && j.BeginAt > now {
		return j.BeginAt
	}
	return j.ExpectedStart
}

// End is when the job ended or is due to; zero when nobody knows.
func End(j *job.Job, now int64) int64 {
	if j.State != job.State_PENDING {
		return cmp.Or(j.EndedAt, j.DueAt(now))
	}
	if start := Start(j, now); start != 0 && j.TimeLimit() != timespec.Unlimited {
		return start + j.TimeLimit()
	}
	return 0
}

// Eligible is when the job could first start, or will; zero when nobody knows.
func Eligible(j *job.Job) int64 { return max(j.EligibleAt, j.BeginAt) }

// WaitedUntil is when the job stopped waiting, or now if it has not.
func WaitedUntil(j *job.Job, now int64) int64 { return cmp.Or(j.StartedAt, j.EndedAt, now) }

// SingleOut turns a record of one waiting task into that task's own, when refs
// asked for tasks by their index.
func SingleOut(j *job.Job, refs []*job.Ref) {
	if j.WaitingTasks.Len() == 1 && slices.ContainsFunc(refs, func(ref *job.Ref) bool { return ref.Tasks != nil }) {
		j.ArrayTask, j.WaitingTasks = j.WaitingTasks.First(), nil
	}
}

// Bit is how Slurm writes a flag.
func Bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// Tasks is how many tasks the job has, or will at least. It needs the Shape.
func Tasks(j *job.Job) uint32 {
	shape := j.Spec.GetShape()
	return cmp.Or(j.Allocation.Tasks(), shape.GetTasks(), j.Totals().GetNodes()*max(shape.GetTasksPerNode(), 1))
}

// CPUsPerTask is the number asked for, or else one.
func CPUsPerTask(s *job.Shape) uint32 { return max(s.GetCpusPerTask(), 1) }

// MinCPUs is the fewest CPUs that the job needs on a node.
func MinCPUs(s *job.Shape) uint32 {
	return max(s.GetMinCpusPerNode(), CPUsPerTask(s)*max(s.GetTasksPerNode(), 1))
}

// MinMemory is the MiB asked for each node or each CPU.
func MinMemory(s *job.Shape) uint64 {
	if s.GetMemoryBasis() == job.MemoryBasis_PER_GPU {
		return 0
	}
	return s.GetMemory()
}

// OverSubscribe says who may share the job's nodes.
func OverSubscribe(s *job.Shape) string {
	switch s.GetSharing() {
	case job.Sharing_EXCLUSIVE:
		return "NO"
	case job.Sharing_SAME_USER:
		return "USER"
	}
	return "OK"
}

// CountOrAny writes a number that a job may leave open.
func CountOrAny(n uint32) string {
	if n == 0 {
		return "*"
	}
	return strconv.FormatUint(uint64(n), 10)
}

// Topology is the sockets, cores and threads asked for, as in "2:*:1".
func Topology(s *job.Shape) string {
	return CountOrAny(s.GetSocketsPerNode()) + ":" + CountOrAny(s.GetCoresPerSocket()) + ":" + CountOrAny(s.GetThreadsPerCore())
}

// Licenses lists the licences asked for, as in "matlab:2".
func Licenses(s *job.Shape) string {
	var items []string
	for _, l := range s.GetLicenses() {
		items = append(items, fmt.Sprintf("%s:%d", l.Name, l.Count))
	}
	return strings.Join(items, ",")
}

// gpus writes an amount to do with GPUs of a type; nothing for zero.
func gpus(kind, separator string, n uint64) string {
	if n == 0 {
		return ""
	}
	return strings.TrimSuffix("gres/gpu:"+kind, ":") + separator + strconv.FormatUint(n, 10)
}

// TRESPerJob is what --gpus asked for. Like those below, it is empty for nothing.
func TRESPerJob(s *job.Shape) string { return gpus(s.GetGpuType(), ":", uint64(s.GetGpus())) }

// TRESPerStep is what a step's --gpus asked for.
func TRESPerStep(s *job.StepShape) string { return gpus(s.GetGpuType(), ":", uint64(s.GetGpus())) }

// TRESPerNode is what --gres or --gpus-per-node asked for.
func TRESPerNode(s *job.Shape) string { return gpus(s.GetGpuType(), ":", uint64(s.GetGpusPerNode())) }

// TRESPerTask is what --cpus-per-task and --gpus-per-task asked for.
func TRESPerTask(s *job.Shape) string {
	text := gpus(s.GetGpuType(), "=", uint64(s.GetGpusPerTask()))
	if s.GetCpusPerTask() > 0 {
		text = strings.TrimSuffix(fmt.Sprintf("cpu=%d,%s", s.CpusPerTask, text), ",")
	}
	return text
}

// CPUsPerTRES is what --cpus-per-gpu asked for.
func CPUsPerTRES(s *job.Shape) string { return gpus("", ":", uint64(s.GetCpusPerGpu())) }

// MemoryPerTRES is what --mem-per-gpu asked for.
func MemoryPerTRES(s *job.Shape) string { return gpus("", ":", s.GetMemory()-MinMemory(s)) }

// AllocatedTRES is what the job was given; nothing until it starts.
func AllocatedTRES(j *job.Job) slurm.TRES {
	if j.Allocation == nil {
		return nil
	}
	return slurm.JobTRES(j.Allocation.Totals())
}

// heldGPUs writes some GPUs of a node, as in "gpu:a100:2(IDX:0-1)".
func heldGPUs(kind string, ascending []uint32) string {
	indexes := cmp.Or(job.IndexesOf(slices.Values(ascending)).Text(), "N/A")
	return fmt.Sprintf("%s(IDX:%s)", node.GPUCount{Type: kind, Count: len(ascending)}, indexes)
}

// ShareGPUs says which GPUs a job has on one node. It is empty for none.
func ShareGPUs(j *job.Job, share *job.Share) string {
	if len(share.Gpus) == 0 {
		return ""
	}
	return heldGPUs(j.Spec.Shape.GetGpuType(), slices.Sorted(slices.Values(share.Gpus)))
}

// MailEvents names the events that the job's owner is told of.
func MailEvents(d *job.Details) []string {
	names := make([]string, len(d.GetMailEvents()))
	for i, event := range d.GetMailEvents() {
		names[i] = strings.TrimPrefix(event.String(), "MAIL_")
	}
	return names
}

// UnknownJob is the error for an ID that names nothing, in the words that tools
// take to mean that the job is over.
func UnknownJob(ref *job.Ref) error {
	return fmt.Errorf("slurm_load_jobs error: Invalid job id specified; there is no job %s", ref.Label())
}
