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
	// perTask is a statistic over a step's tasks.
	perTask = onStep | measured
)

func (f *field) cell(r *row) string {
	on := onStep
	if r.isJob() {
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
		{"JobIDRaw", -12, onBoth, "the job's own number, even in an array", (*row).rawLabel},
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
		{"DerivedExitCode", 15, onJob, "highest exit code of the steps that srun started", func(r *row) string {
			return slurm.ExitCode(describe.DerivedExit(r.job))
		}},
		{"FailedNode", 10, onJob, "node whose loss ended a one-node job", (*row).failedNode},
		{"Restarts", 8, onJob | figure, "times requeued", func(r *row) string { return number(r.job.Attempt) }},
		{"Comment", 14, onJob | needsDetails, "owner's comment", func(r *row) string { return r.job.Spec.Details.GetComment() }},
		{"AdminComment", 15, onJob | needsDetails, "administrator's comment", func(r *row) string { return r.job.Spec.Details.GetAdminComment() }},
		{"SystemComment", 15, onJob, "why the job was ended, in words", func(r *row) string { return r.job.Explanation() }},
		{"Extra", 19, onJob | needsDetails, "text given with --extra", func(r *row) string { return r.job.Spec.Details.GetExtra() }},
		{"WCKey", 10, onJob | needsDetails, "workload characterization key", func(r *row) string { return r.job.Spec.Details.GetWckey() }},
		{"SubmitLine", 20, onBoth | needsDetails, "command that submitted the job or step", (*row).submitLine},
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
	if r.isJob() {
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
		{"NTasks", 8, onStep | figure, "tasks of the step", func(r *row) string { return number(r.step.Tasks) }},
		{"Layout", 9, onStep, "how the step's tasks were laid out", func(r *row) string { return r.step.Layout }},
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

func fieldNames(known []field) []string {
	var names []string
	for _, f := range alphabetical(known) {
		names = append(names, f.name)
	}
	return names
}

func fieldDocs(known []field) []option.Doc {
	var docs []option.Doc
	for _, f := range alphabetical(known) {
		doc := option.Doc{Name: f.name, Text: f.help}
		if f.value == nil {
			doc.Support = option.Hint
		}
		docs = append(docs, doc)
	}
	return docs
}

func formerFieldDocs() (docs []option.Doc) {
	for _, former := range formerFields {
		docs = append(docs, option.Doc{Name: former.name, Support: option.Refused, Text: "Slurm dropped it; use " + former.now})
	}
	return docs
}
