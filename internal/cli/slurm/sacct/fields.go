package sacct

import (
	"slices"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
	"quad/internal/timespec"
)

// field is one thing that a column can show.
type field struct {
	name string
	// width is the default; a negative one aligns left.
	width  int
	traits traits
	help   string
	// value is nil for a field that Quad never fills in. Tools ask for those,
	// and Slurm too leaves empty what a site does not gather.
	value func(*row) string
}

// traits says which rows a field has a value in, how it fits a narrow column,
// and which optional parts of the job it reads.
type traits uint16

const (
	onJob traits = 1 << iota
	onStep
	// measured is empty until the row's usage is known.
	measured
	// figure is never cut, and instant is cut without a "+".
	figure
	instant
	needsShape
	needsLaunch
	needsDetails

	onBoth = onJob | onStep
	// perTask is a statistic over a step's tasks. The batch step has one task,
	// so its least, mean, most and total are all the same.
	perTask = onStep | measured
)

func (f *field) cell(r *row) string {
	on := onStep
	if r.step == wholeJob {
		on = onJob
	}
	if f.traits&on == 0 || (f.traits&measured != 0 && r.usage == nil) {
		return ""
	}
	return f.value(r)
}

// fields lists every field. An abbreviation means the first that it begins.
func fields() []field {
	return slices.Concat(identityFields(), timeFields(), resourceFields(), usageFields(), emptyFields())
}

func identityFields() []field {
	file := func(pattern func(*job.Launch) string, path func(*job.Job) string) func(*row) string {
		return func(r *row) string {
			if r.expandPatterns {
				return path(r.job)
			}
			return pattern(r.job.Spec.Launch)
		}
	}
	return []field{
		{"JobID", -12, onBoth, "12, 12_3 or 12_[4-9], and then .STEP", (*row).label},
		{"JobIDRaw", -12, onBoth, "the job's own number, even in an array", func(r *row) string { return r.withStep(number(r.job.Id)) }},
		{"JobName", 10, onBoth, "name of the job or step", func(r *row) string { return r.name }},
		{"Account", 10, onBoth, "account", func(r *row) string { return r.job.Spec.Account }},
		{"Cluster", 10, onBoth, "name of the cluster", func(r *row) string { return r.cluster }},
		{"Partition", 10, onJob, "partition", func(r *row) string { return r.job.Partition() }},
		{"Priority", 10, onJob | figure, "priority; higher starts sooner", func(r *row) string { return number(r.job.Priority) }},
		{"QOS", 10, onJob, "quality of service", func(r *row) string { return r.job.Spec.Qos }},
		{"QOSREQ", 10, onJob, "quality of service asked for", func(r *row) string { return r.job.Spec.Qos }},
		{"UID", 6, onJob | figure, "owner's number", func(r *row) string { return number(r.job.Spec.Uid) }},
		{"User", 9, onJob, "owner", func(r *row) string { return r.job.Spec.User }},
		{"GID", 6, onJob | figure, "group's number", func(r *row) string { return number(r.job.Spec.Gid) }},
		{"Group", 9, onJob | needsDetails, "group", func(r *row) string { return r.job.Spec.Details.GetGroup() }},
		{"State", 10, onBoth, "state, and who cancelled", func(r *row) string {
			if uid := r.canceller(); uid != nil {
				return "CANCELLED by " + number(*uid)
			}
			return r.state.String()
		}},
		{"Reason", 22, onJob, "why the job waits, or ended badly", func(r *row) string { return r.job.Reason.String() }},
		{"ExitCode", 8, onBoth, "STATUS:SIGNAL", func(r *row) string { return slurm.ExitCode(r.exit) }},
		{"DerivedExitCode", 15, onJob, "highest exit code of the steps that srun started", func(*row) string { return slurm.ExitCode(nil) }},
		{"FailedNode", 10, onJob, "node whose loss ended a one-node job", (*row).failedNode},
		{"Restarts", 8, onJob | figure, "times requeued", func(r *row) string { return number(r.job.Attempt) }},
		{"Comment", 14, onJob | needsDetails, "owner's comment", func(r *row) string { return r.job.Spec.Details.GetComment() }},
		{"AdminComment", 15, onJob | needsDetails, "administrator's comment", func(r *row) string { return r.job.Spec.Details.GetAdminComment() }},
		{"SystemComment", 15, onJob, "why the job was ended, in words", func(r *row) string { return r.job.Explanation() }},
		{"Extra", 19, onJob | needsDetails, "text given with --extra", func(r *row) string { return r.job.Spec.Details.GetExtra() }},
		{"WCKey", 10, onJob | needsDetails, "workload characterization key", func(r *row) string { return r.job.Spec.Details.GetWckey() }},
		{"SubmitLine", 20, onJob | needsDetails, "command that submitted the job", func(r *row) string { return r.job.Spec.Details.GetSubmitLine() }},
		{"WorkDir", 20, onJob | needsLaunch, "working folder", func(r *row) string { return r.job.Spec.Launch.GetWorkDir() }},
		{"StdIn", 20, onJob | needsLaunch, "input file; see --expand-patterns", file((*job.Launch).GetStdin, (*job.Job).Stdin)},
		{"StdOut", 20, onJob | needsLaunch, "log file; see --expand-patterns", file((*job.Launch).GetStdout, (*job.Job).Stdout)},
		{"StdErr", 20, onJob | needsLaunch, "error file; see --expand-patterns", file((*job.Launch).GetStderr, (*job.Job).Stderr)},
	}
}

func timeFields() []field {
	plannedCPU := func(r *row) int64 { return r.planned() * int64(r.requested().GetCpus()) }
	return []field{
		{"Elapsed", 10, onBoth | figure, "time run, less suspensions", func(r *row) string { return timespec.Long(r.elapsed) }},
		{"ElapsedRaw", 10, onBoth | figure, "Elapsed in seconds", func(r *row) string { return number(r.elapsed) }},
		{"Submit", 19, onBoth | instant, "when it was submitted", func(r *row) string { return r.clock.Format(r.submitted, "Unknown") }},
		{"Eligible", 19, onBoth | instant, "when only the scheduler stood in its way", func(r *row) string { return r.clock.Format(r.eligible, "Unknown") }},
		{"Start", 19, onBoth | instant, "when it started; None if it never will", func(r *row) string {
			if r.state.Ended() {
				return r.clock.Format(r.start, "None")
			}
			return r.clock.Format(r.start, "Unknown")
		}},
		{"End", 19, onBoth | instant, "when it ended", func(r *row) string { return r.clock.Format(r.end, "Unknown") }},
		{"Suspended", 10, onBoth | figure, "time suspended", func(r *row) string { return timespec.Long(r.suspended) }},
		{"Planned", 10, onJob | figure, "time from Eligible to Start", func(r *row) string { return timespec.Long(r.planned()) }},
		{"PlannedCPU", 10, onJob | figure, "Planned times ReqCPUS", func(r *row) string { return timespec.Long(plannedCPU(r)) }},
		{"PlannedCPURAW", 13, onJob | figure, "PlannedCPU in seconds", func(r *row) string { return number(plannedCPU(r)) }},
		{"Timelimit", 10, onJob, "time limit", func(r *row) string { return timespec.Long(r.job.TimeLimit()) }},
		{"TimelimitRaw", 10, onJob, "time limit in minutes", func(r *row) string {
			if r.job.TimeLimit() == timespec.Unlimited {
				return timespec.Long(timespec.Unlimited)
			}
			return number(r.job.TimeLimit() / timespec.Minute)
		}},
		{"CPUTime", 10, onBoth | figure, "Elapsed times AllocCPUS", func(r *row) string { return timespec.Long(r.cpuSeconds()) }},
		{"CPUTimeRAW", 10, onBoth | figure, "CPUTime in seconds", func(r *row) string { return number(r.cpuSeconds()) }},
		{"TotalCPU", 10, onBoth, "CPU time used", func(r *row) string { return cpuTime(r.cpuMicros()) }},
		{"UserCPU", 10, onBoth, "CPU time used in programs", func(r *row) string { return cpuTime(r.usage.GetUserMicros()) }},
		{"SystemCPU", 10, onBoth, "CPU time used in the kernel", func(r *row) string { return cpuTime(r.usage.GetSystemMicros()) }},
	}
}

func (r *row) allocatedTRES() slurm.TRES {
	if r.step == wholeJob {
		return slurm.JobTRES(r.allocated())
	}
	return slurm.UnbilledTRES(r.allocated())
}

func resourceFields() []field {
	cpus := func(r *row) string { return number(r.allocated().GetCpus()) }
	reservation := func(r *row) string { return r.job.Spec.Shape.GetReservation() }
	return []field{
		{"AllocCPUS", 10, onBoth | figure, "CPUs allocated", cpus},
		{"AllocNodes", 10, onBoth | figure, "nodes allocated", func(r *row) string { return number(r.allocated().GetNodes()) }},
		{"AllocTRES", 10, onBoth, "resources allocated", func(r *row) string { return r.allocatedTRES().ByName().Format(r.sizes.memory) }},
		{"NCPUS", 10, onBoth | figure, "the same as AllocCPUS", cpus},
		{"NNodes", 8, onBoth | figure, "nodes allocated, or else asked for", func(r *row) string { return number(r.totals.GetNodes()) }},
		{"NodeList", 15, onBoth, "nodes", (*row).nodeList},
		{"NTasks", 8, onStep | figure, "tasks of the step", func(*row) string { return number(batchTasks) }},
		{"Layout", 9, onStep, "how the step's tasks were laid out", func(*row) string { return batchLayout }},
		{"ReqCPUS", 8, onBoth | figure, "CPUs asked for", func(r *row) string { return number(r.requested().GetCpus()) }},
		{"ReqMem", 10, onJob, "memory asked for, in all", func(r *row) string { return r.sizes.memory(r.requested().GetMemory()) }},
		{"ReqNodes", 8, onBoth | figure, "fewest nodes asked for", func(r *row) string { return number(r.requested().GetNodes()) }},
		{"ReqTRES", 10, onJob, "resources asked for", func(r *row) string { return slurm.JobTRES(r.requested()).ByName().Format(r.sizes.memory) }},
		{"Constraints", 19, onJob | needsShape, "node features asked for", func(r *row) string { return r.job.Spec.Shape.GetConstraint() }},
		{"Licenses", 10, onJob | needsShape, "licenses asked for", func(r *row) string { return describe.Licenses(r.job.Spec.Shape) }},
		{"Reservation", 20, onJob | needsShape, "reservation", reservation},
		{"ReqReservation", 20, onJob | needsShape, "reservation asked for", reservation},
	}
}

func usageFields() []field {
	seconds := func(r *row) string { return timespec.Long(int64(r.cpuMicros() / microsPerSecond)) }
	peak := func(r *row) string { return r.sizes.resident(r.usage.PeakBytes) }
	read := func(r *row) string { return r.sizes.transferred(r.usage.ReadBytes) }
	written := func(r *row) string { return r.sizes.transferred(r.usage.WrittenBytes) }
	node := func(r *row) string { return r.shares.Head() }
	task := func(*row) string { return "0" }
	in := func(cpu, disk, memory func(*row) string) func(*row) string {
		return func(r *row) string { return "cpu=" + cpu(r) + ",fs/disk=" + disk(r) + ",mem=" + memory(r) }
	}
	out := func(disk func(*row) string) func(*row) string {
		return func(r *row) string { return "fs/disk=" + disk(r) }
	}
	// In a list of resources, Slurm writes data as bare bytes.
	usedIn := in(seconds, func(r *row) string { return number(r.usage.ReadBytes) }, peak)
	usedOut := out(func(r *row) string { return number(r.usage.WrittenBytes) })
	return []field{
		{"AveCPU", 10, perTask, "mean CPU time of a task", seconds},
		{"MinCPU", 10, perTask, "least CPU time of a task", seconds},
		{"MinCPUNode", 10, perTask, "node of MinCPU", node},
		{"MinCPUTask", 10, perTask, "task of MinCPU", task},
		{"AveRSS", 10, perTask, "mean peak memory of a task", peak},
		{"MaxRSS", 10, perTask, "highest peak memory of a task", peak},
		{"MaxRSSNode", 10, perTask, "node of MaxRSS", node},
		{"MaxRSSTask", 10, perTask, "task of MaxRSS", task},
		{"AveDiskRead", 14, perTask, "mean data read by a task", read},
		{"MaxDiskRead", 12, perTask, "most data read by a task", read},
		{"MaxDiskReadNode", 15, perTask, "node of MaxDiskRead", node},
		{"MaxDiskReadTask", 15, perTask, "task of MaxDiskRead", task},
		{"AveDiskWrite", 14, perTask, "mean data written by a task", written},
		{"MaxDiskWrite", 12, perTask, "most data written by a task", written},
		{"MaxDiskWriteNode", 16, perTask, "node of MaxDiskWrite", node},
		{"MaxDiskWriteTask", 16, perTask, "task of MaxDiskWrite", task},
		{"TRESUsageInAve", 14, perTask, "mean CPU time, data read and memory of a task", usedIn},
		{"TRESUsageInMax", 14, perTask, "the most of each", usedIn},
		{"TRESUsageInMaxNode", 18, perTask, "nodes of TRESUsageInMax", in(node, node, node)},
		{"TRESUsageInMaxTask", 18, perTask, "tasks of TRESUsageInMax", in(task, task, task)},
		{"TRESUsageInMin", 14, perTask, "the least of each", usedIn},
		{"TRESUsageInMinNode", 18, perTask, "nodes of TRESUsageInMin", in(node, node, node)},
		{"TRESUsageInMinTask", 18, perTask, "tasks of TRESUsageInMin", in(task, task, task)},
		{"TRESUsageInTot", 14, perTask, "the total of each", usedIn},
		{"TRESUsageOutAve", 15, perTask, "mean data written by a task", usedOut},
		{"TRESUsageOutMax", 15, perTask, "most data written by a task", usedOut},
		{"TRESUsageOutMaxNode", 19, perTask, "node of TRESUsageOutMax", out(node)},
		{"TRESUsageOutMaxTask", 19, perTask, "task of TRESUsageOutMax", out(task)},
		{"TRESUsageOutMin", 15, perTask, "least data written by a task", usedOut},
		{"TRESUsageOutMinNode", 19, perTask, "node of TRESUsageOutMin", out(node)},
		{"TRESUsageOutMinTask", 19, perTask, "task of TRESUsageOutMin", out(task)},
		{"TRESUsageOutTot", 15, perTask, "data written in all", usedOut},
	}
}

func emptyFields() []field {
	const (
		notMeasured = "empty: not measured"
		noFrequency = "empty: jobs do not set CPU frequencies"
		noNumber    = "empty: Quad does not number these"
		noFeature   = "empty: Quad has no such feature"
	)
	empty := func(name string, width int, why string) field { return field{name: name, width: width, help: why} }
	return []field{
		empty("AveCPUFreq", 10, notMeasured),
		empty("AvePages", 10, notMeasured),
		empty("MaxPages", 8, notMeasured),
		empty("MaxPagesNode", 12, notMeasured),
		empty("MaxPagesTask", 14, notMeasured),
		empty("AveVMSize", 10, notMeasured),
		empty("MaxVMSize", 10, notMeasured),
		empty("MaxVMSizeNode", 14, notMeasured),
		empty("MaxVMSizeTask", 14, notMeasured),
		empty("ConsumedEnergy", 14, notMeasured),
		empty("ConsumedEnergyRaw", 17, notMeasured),
		empty("ReqCPUFreq", 10, noFrequency),
		empty("ReqCPUFreqGov", 13, noFrequency),
		empty("ReqCPUFreqMax", 13, noFrequency),
		empty("ReqCPUFreqMin", 13, noFrequency),
		empty("AssocID", 7, noNumber),
		empty("DBIndex", -10, noNumber),
		empty("QOSRAW", 6, noNumber),
		empty("ReservationId", 8, noNumber),
		empty("WCKeyID", 10, noNumber),
		empty("SLUID", -14, noNumber),
		empty("OriginalSLUID", -14, noNumber),
		empty("BlockID", 16, noFeature),
		empty("Container", 19, noFeature),
		empty("Flags", 19, noFeature),
		empty("McsLabel", 12, noFeature),
		empty("SegmentSize", 11, noFeature),
	}
}

// formerFields are names that Slurm dropped, and the fields that took their place.
var formerFields = [...]struct{ name, now string }{
	{"AllocGRES", "AllocTRES"}, {"ReqGRES", "ReqTRES"},
	{"Reserved", "Planned"}, {"ResvCPU", "PlannedCPU"}, {"ResvCPURAW", "PlannedCPURAW"},
}

func fieldNames() []string {
	var names []string
	for _, f := range alphabetical(fields()) {
		names = append(names, f.name)
	}
	return names
}

func fieldDocs() []option.Doc {
	var docs []option.Doc
	for _, f := range alphabetical(fields()) {
		doc := option.Doc{Name: f.name, Text: f.help}
		if f.value == nil {
			doc.Support = option.Hint
		}
		docs = append(docs, doc)
	}
	for _, former := range formerFields {
		docs = append(docs, option.Doc{Name: former.name, Support: option.Refused, Text: "Slurm dropped it; use " + former.now})
	}
	return docs
}
