package hindsight

import (
	"fmt"
	"math"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/resource"
	"quad/internal/timespec"
)

const (
	// A request is worth lowering when no more than half of it would do, with
	// this margin over what was used.
	margin = 1.25
	// shortestSample is the least run whose use of CPUs and GPUs says anything.
	shortestSample = timespec.Minute
	// Times are rounded up to timeStep, and memory to smallStep MiB, or from
	// largeStep on, to that.
	timeStep  = 5 * timespec.Minute
	smallStep = 128
	largeStep = 1024
)

// NextTime says what to request in place of what an ended job did. Only a job
// that completed shows how little would do.
func NextTime(j *job.Job, partitions []*node.Partition, nodes []*node.Node) []*api.Suggestion {
	at := slices.IndexFunc(partitions, func(p *node.Partition) bool { return p.Name == j.Allocation.GetPartition() })
	if at < 0 || !j.State.Ended() {
		return nil
	}
	m := measure(j, j.EndedAt)
	var list []*api.Suggestion
	switch j.State {
	case job.State_TIMEOUT:
		list = append(list, moreTime(j, partitions[at]))
	case job.State_OUT_OF_MEMORY:
		list = append(list, moreMemory(j, m, partitions[at], nodes))
	case job.State_PREEMPTED, job.State_NODE_FAIL:
		if j.Spec.Kind == job.Kind_BATCH && !j.Spec.Details.GetRequeue() && (j.State == job.State_NODE_FAIL || partitions[at].PreemptMode == node.Partition_REQUEUE) {
			list = append(list, suggest("--requeue", "it would then have run again by itself"))
		}
	case job.State_COMPLETED:
		if list = append(list, lessTime(j, m)); m.usage != nil {
			list = append(list, lessMemory(j, m), fewerCPUs(j, m), fewerGPUs(m))
		}
	}
	return slices.DeleteFunc(list, func(s *api.Suggestion) bool { return s == nil })
}

func suggest(options, format string, args ...any) *api.Suggestion {
	return &api.Suggestion{Options: options, Reason: fmt.Sprintf(format, args...)}
}

func roundUp[T int64 | uint64](n, step T) T { return max((n+step-1)/step, 1) * step }

func moreTime(j *job.Job, p *node.Partition) *api.Suggestion {
	limit := j.TimeLimit()
	switch {
	case p.MaxTime == 0 || 2*limit <= p.MaxTime:
		return suggest("--time="+timespec.Long(2*limit), "%s was too short, and by how much cannot be seen, so this doubles it", timespec.Short(limit))
	case limit < p.MaxTime:
		return suggest("--time="+timespec.Long(p.MaxTime), "%s was too short, and this is the most that partition %s allows", timespec.Short(limit), p.Name)
	}
	return suggest("--signal=B:USR1@300", "partition %s allows no more time, so use one that does, or have the script save its work on this warning", p.Name)
}

func lessTime(j *job.Job, m measures) *api.Suggestion {
	enough := roundUp(m.elapsed+m.elapsed/2, timeStep)
	if enough > j.TimeLimit()/2 {
		return nil
	}
	return suggest("--time="+timespec.Long(enough), "it took %s, and a job with a shorter limit fits into more gaps", timespec.Short(m.elapsed))
}

// memoryOption asks for so much on each node. A job that may be spread
// differently next time keeps asking by CPU.
func memoryOption(j *job.Job, m measures, mib uint64) string {
	if m.held.Nodes > 1 && j.Spec.Shape.GetMemoryBasis() == job.MemoryBasis_PER_CPU {
		return "--mem-per-cpu=" + resource.FormatMemory(max(mib/uint64(m.cpus), 1))
	}
	return "--mem=" + resource.FormatMemory(mib)
}

func moreMemory(j *job.Job, m measures, p *node.Partition, nodes []*node.Node) *api.Suggestion {
	var most uint64
	for _, n := range nodes {
		if slices.Contains(n.Partitions, p.Name) {
			most = max(most, n.Hardware.GetMemory())
		}
	}
	for _, limit := range [...]uint64{p.MaxMemoryPerNode, p.MaxMemoryPerCpu * uint64(m.cpus)} {
		if limit > 0 {
			most = min(most, limit)
		}
	}
	had := resource.FormatMemory(m.memory)
	switch {
	case 2*m.memory <= most:
		return suggest(memoryOption(j, m, 2*m.memory), "%s was too little, and by how much cannot be seen, so this doubles it", had)
	case m.memory < most:
		return suggest(memoryOption(j, m, most), "%s was too little, and this is the most that partition %s gives it on a node", had, p.Name)
	}
	return suggest("--partition=NAME", "partition %s gives it no more than %s on a node; sinfo -o '%%P %%m' shows the others", p.Name, had)
}

func lessMemory(j *job.Job, m measures) *api.Suggestion {
	enough := roundUp(uint64(margin*float64(m.peak))>>20+1, smallStep)
	if enough > largeStep {
		enough = roundUp(enough, largeStep)
	}
	if m.peak == 0 || enough > m.memory/2 {
		return nil
	}
	return suggest(memoryOption(j, m, enough), "it peaked at %s of %s, and a smaller job starts sooner", resource.FormatBytes(m.peak), resource.FormatMemory(m.memory))
}

func fewerCPUs(j *job.Job, m measures) *api.Suggestion {
	if m.elapsed < shortestSample {
		return nil
	}
	const reason = "it kept %.1f of %d CPUs busy, and idle ones count against fair share all the same"
	busy, tasks := m.busyCPUs(), max(j.Allocation.Tasks(), 1)
	if tasks > 1 && j.StepCount == 0 && busy <= margin && busy <= float64(m.held.Cpus)/2 {
		return suggest("--nodes=1 --ntasks=1", reason+"; it started no tasks with srun", busy, m.held.Cpus)
	}
	if enough := atMost(busy / float64(tasks)); enough <= j.Spec.Shape.GetCpusPerTask()/2 {
		return suggest(fmt.Sprint("--cpus-per-task=", enough), reason, busy, m.held.Cpus)
	}
	return nil
}

func fewerGPUs(m measures) *api.Suggestion {
	if m.elapsed < shortestSample || !m.gpusMeasured() || m.held.Nodes > 1 || atMost(m.busyGPUs()) > m.held.Gpus/2 {
		return nil
	}
	return suggest(fmt.Sprint("--gpus=", atMost(m.busyGPUs())), "it kept %.1f of %d GPUs busy; fewer will do if its data fits in their memory", m.busyGPUs(), m.held.Gpus)
}

// atMost is how many processors an average load needs. What keeps one busy is
// taken to be serial, and needs no margin.
func atMost(busy float64) uint32 {
	if busy <= 1.05 {
		return 1
	}
	return uint32(math.Ceil(busy * margin))
}
