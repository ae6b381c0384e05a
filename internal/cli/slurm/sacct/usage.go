package sacct

import (
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/timespec"
)

// statistic is a way to sum up the tasks of a step.
type statistic int

const (
	least statistic = iota
	mean
	most
	total
)

// meter is one thing that is measured of a step. Nodes report either its total
// over the tasks or its most, so the other statistics may not be known.
type meter struct {
	resource slurm.Resource
	reported statistic
	amount   func(*row) uint64
	// alone writes an amount as a field, and listed in a list of resources.
	alone, listed func(sizes, uint64) string
}

func bare(_ sizes, n uint64) string { return number(n) }

func millisAsTime(_ sizes, millis uint64) string { return timespec.Long(int64(millis / 1000)) }

var (
	cpuMeter = &meter{slurm.Resource{Type: "cpu", ID: 1}, total,
		func(r *row) uint64 { return r.cpuMicros() / 1000 }, millisAsTime, millisAsTime}
	memoryMeter = &meter{slurm.Resource{Type: "mem", ID: 2}, most,
		func(r *row) uint64 { return r.usage.PeakBytes }, sizes.resident, sizes.resident}
	readMeter = &meter{slurm.Resource{Type: "fs", Name: "disk", ID: 6}, total,
		func(r *row) uint64 { return r.usage.ReadBytes }, sizes.transferred, bare}
	writeMeter = &meter{readMeter.resource, total,
		func(r *row) uint64 { return r.usage.WrittenBytes }, sizes.transferred, bare}
	gpuMemoryMeter = &meter{slurm.Resource{Type: "gres", Name: "gpumem", ID: 1002}, most,
		func(r *row) uint64 { return r.usage.GpuPeakBytes }, nil, sizes.transferred}
	gpuBusyMeter = &meter{slurm.Resource{Type: "gres", Name: "gpuutil", ID: 1003}, total, (*row).gpuPercent, nil, bare}
)

// gpuPercent is how busy the step kept its GPUs, where 100 is one GPU throughout.
func (r *row) gpuPercent() uint64 {
	return r.usage.GpuBusyMicros * 100 / (uint64(max(r.step.Elapsed(r.clock.Now), 1)) * microsPerSecond)
}

// metersIn is what TRESUsageIn lists, in its order.
func (r *row) metersIn() []*meter {
	if r.totals.Gpus == 0 {
		return []*meter{cpuMeter, readMeter, memoryMeter}
	}
	return []*meter{cpuMeter, readMeter, gpuMemoryMeter, gpuBusyMeter, memoryMeter}
}

func (*row) metersOut() []*meter { return []*meter{writeMeter} }

// measure works out a statistic, if what was reported allows.
func (r *row) measure(m *meter, s statistic) (amount uint64, known bool) {
	switch {
	case r.usage == nil:
	case r.step.Tasks <= 1 || s == m.reported:
		return m.amount(r), true
	case s == mean && m.reported == total:
		return m.amount(r) / uint64(r.step.Tasks), true
	}
	return 0, false
}

// extremeNode is where any least or most was, if only one node can be it.
func (r *row) extremeNode() string {
	if r.totals.Nodes > 1 {
		return ""
	}
	return r.shares.Head()
}

// extremeTask is the same for the task.
func (r *row) extremeTask() string {
	if r.step.Tasks > 1 {
		return ""
	}
	return "0"
}

func usageFields() []field {
	one := func(m *meter, s statistic) func(*row) string {
		return func(r *row) string {
			if amount, known := r.measure(m, s); known {
				return m.alone(r.sizes, amount)
			}
			return ""
		}
	}
	each := func(meters func(*row) []*meter, value func(*row, *meter) string) func(*row) string {
		return func(r *row) string {
			var items []string
			for _, m := range meters(r) {
				if text := value(r, m); text != "" {
					items = append(items, m.resource.Key()+"="+text)
				}
			}
			return strings.Join(items, ",")
		}
	}
	amounts := func(s statistic) func(*row, *meter) string {
		return func(r *row, m *meter) string {
			if amount, known := r.measure(m, s); known {
				return m.listed(r.sizes, amount)
			}
			return ""
		}
	}
	node, task, in, out := (*row).extremeNode, (*row).extremeTask, (*row).metersIn, (*row).metersOut
	nodes := func(r *row, _ *meter) string { return node(r) }
	tasks := func(r *row, _ *meter) string { return task(r) }
	const oneTask, oneNode = ", for a step of one task", ", for a step on one node"
	return []field{
		{"AveCPU", 10, perTask, "mean CPU time of a task", one(cpuMeter, mean)},
		{"MinCPU", 10, perTask, "least CPU time of a task" + oneTask, one(cpuMeter, least)},
		{"MinCPUNode", 10, perTask, "node of MinCPU" + oneNode, node},
		{"MinCPUTask", 10, perTask, "task of MinCPU" + oneTask, task},
		{"AveRSS", 10, perTask, "mean peak memory of a task" + oneTask, one(memoryMeter, mean)},
		{"MaxRSS", 10, perTask, "highest peak memory of a task", one(memoryMeter, most)},
		{"MaxRSSNode", 10, perTask, "node of MaxRSS" + oneNode, node},
		{"MaxRSSTask", 10, perTask, "task of MaxRSS" + oneTask, task},
		{"AveDiskRead", 14, perTask, "mean data read by a task", one(readMeter, mean)},
		{"MaxDiskRead", 12, perTask, "most data read by a task" + oneTask, one(readMeter, most)},
		{"MaxDiskReadNode", 15, perTask, "node of MaxDiskRead" + oneNode, node},
		{"MaxDiskReadTask", 15, perTask, "task of MaxDiskRead" + oneTask, task},
		{"AveDiskWrite", 14, perTask, "mean data written by a task", one(writeMeter, mean)},
		{"MaxDiskWrite", 12, perTask, "most data written by a task" + oneTask, one(writeMeter, most)},
		{"MaxDiskWriteNode", 16, perTask, "node of MaxDiskWrite" + oneNode, node},
		{"MaxDiskWriteTask", 16, perTask, "task of MaxDiskWrite" + oneTask, task},
		{"TRESUsageInAve", 14, perTask, "mean CPU time, data read, GPU use and memory of a task, where known", each(in, amounts(mean))},
		{"TRESUsageInMax", 14, perTask, "the most of each, where known", each(in, amounts(most))},
		{"TRESUsageInMaxNode", 18, perTask, "nodes of TRESUsageInMax" + oneNode, each(in, nodes)},
		{"TRESUsageInMaxTask", 18, perTask, "tasks of TRESUsageInMax" + oneTask, each(in, tasks)},
		{"TRESUsageInMin", 14, perTask, "the least of each" + oneTask, each(in, amounts(least))},
		{"TRESUsageInMinNode", 18, perTask, "nodes of TRESUsageInMin" + oneNode, each(in, nodes)},
		{"TRESUsageInMinTask", 18, perTask, "tasks of TRESUsageInMin" + oneTask, each(in, tasks)},
		{"TRESUsageInTot", 14, perTask, "the total of each, where known", each(in, amounts(total))},
		{"TRESUsageOutAve", 15, perTask, "mean data written by a task", each(out, amounts(mean))},
		{"TRESUsageOutMax", 15, perTask, "most data written by a task" + oneTask, each(out, amounts(most))},
		{"TRESUsageOutMaxNode", 19, perTask, "node of TRESUsageOutMax" + oneNode, each(out, nodes)},
		{"TRESUsageOutMaxTask", 19, perTask, "task of TRESUsageOutMax" + oneTask, each(out, tasks)},
		{"TRESUsageOutMin", 15, perTask, "least data written by a task" + oneTask, each(out, amounts(least))},
		{"TRESUsageOutMinNode", 19, perTask, "node of TRESUsageOutMin" + oneNode, each(out, nodes)},
		{"TRESUsageOutMinTask", 19, perTask, "task of TRESUsageOutMin" + oneTask, each(out, tasks)},
		{"TRESUsageOutTot", 15, perTask, "data written in all", each(out, amounts(total))},
	}
}
