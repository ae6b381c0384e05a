package squeue

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/format"
)

type (
	column  = format.Column[row]
	columns = format.Columns[row]
)

// A column's traits are the optional parts of a job that it reads.
const (
	shape format.Traits = 1 << iota
	launch
	details
	estimates
)

func jobColumns() columns {
	return slices.Concat(sharedColumns(), labelColumns(), progressColumns(), resourceColumns(), unusedColumns())
}

// sharedColumns are the same for a job and for its steps.
func sharedColumns() columns {
	return columns{
		{Letter: 'u', Name: "UserName", Header: "USER", Help: "the owner",
			Text: func(r *row) string { return r.Spec.User }},
		{Letter: 'U', Name: "UserID", Header: "UID", Help: "the owner's number",
			Number: func(r *row) int64 { return int64(r.Spec.Uid) }},
		{Letter: 'P', Name: "Partition", Header: "PARTITION", Help: "the partition, or those that the job waits in",
			Text: func(r *row) string { return r.Partition() }},
		{Letter: 'F', Name: "ArrayJobID", Header: "ARRAY_JOB_ID", Help: "the ID that the job was submitted under",
			Number: func(r *row) int64 { return int64(r.Family()) }},
		{Letter: 'K', Name: "ArrayTaskID", Header: "ARRAY_TASK_ID", Help: "the task's index, or those of the waiting tasks",
			Text:   func(r *row) string { return cmp.Or(r.taskLimit.Tasks(r.Job), "N/A") },
			Number: func(r *row) int64 { return int64(r.Position()) }},
		{Name: "Cluster", Header: "CLUSTER", Help: "the cluster",
			Text: func(r *row) string { return r.cluster }},
	}
}

// labelColumns say what a job is.
func labelColumns() columns {
	return columns{
		{Letter: 'i', Name: "JobArrayID", Header: "JOBID", Help: "the ID, as in 12, 12_3 or 12_[4-9]",
			Text:   func(r *row) string { return r.taskLimit.Label(r.Job) },
			Number: func(r *row) int64 { return r.position }},
		{Letter: 'A', Name: "JobID", Header: "JOBID", Help: "the ID as one number",
			Number: func(r *row) int64 { return int64(r.Id) }},
		{Letter: 'j', Name: "Name", Header: "NAME", Help: "the job's name",
			Text: func(r *row) string { return r.Spec.Name }},
		{Letter: 'g', Name: "GroupName", Header: "GROUP", Help: "the owner's group", Traits: details,
			Text: func(r *row) string { return r.Spec.Details.GetGroup() }},
		{Letter: 'G', Name: "GroupID", Header: "GROUP", Help: "the group's number",
			Number: func(r *row) int64 { return int64(r.Spec.Gid) }},
		{Letter: 'a', Name: "Account", Header: "ACCOUNT", Help: "the account",
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Account) }},
		{Letter: 'q', Name: "QOS", Header: "QOS", Help: "the quality of service",
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Qos) }},
		{Letter: 'k', Name: "Comment", Header: "COMMENT", Help: "the owner's comment", Traits: details,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Details.GetComment()) }},
		{Name: "admin_comment", Header: "ADMIN_COMMENT", Help: "an administrator's comment", Traits: details,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Details.GetAdminComment()) }},
		{Letter: 'w', Name: "WCKey", Header: "WCKEY", Help: "the workload key", Traits: details,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Details.GetWckey()) }},
		{Name: "BatchFlag", Header: "BATCH_FLAG", Help: "1 if the job has a script",
			Number: func(r *row) int64 { return describe.Bit(describe.IsBatch(r.Job)) }},
		{Letter: 'o', Name: "Command", Header: "COMMAND", Help: "the script's path", Traits: launch,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Launch.GetCommand()) }},
		{Letter: 'Z', Name: "WorkDir", Header: "WORK_DIR", Help: "the working folder", Traits: launch,
			Text: func(r *row) string { return r.Spec.Launch.GetWorkDir() }},
		{Name: "AllocNodes", Header: "ALLOC_NODES", Help: "the host that submitted the job", Traits: launch,
			Text: func(r *row) string { return r.Spec.Launch.GetSubmitHost() }},
		{Name: "StdIn", Header: "STDIN", Help: "the input file", Traits: launch,
			Text: func(r *row) string { return r.Stdin() }},
		{Name: "StdOut", Header: "STDOUT", Help: "the output file", Traits: launch,
			Text: func(r *row) string { return r.Stdout() }},
		{Name: "StdErr", Header: "STDERR", Help: "the error file", Traits: launch,
			Text: func(r *row) string { return r.Stderr() }},
	}
}

// progressColumns say how far a job has come.
func progressColumns() columns {
	return columns{
		{Letter: 't', Name: "StateCompact", Header: "ST", Help: "the state's short name",
			Text: func(r *row) string { return slurm.StateCode(r.State) }},
		{Letter: 'T', Name: "State", Header: "STATE", Help: "the state",
			Text: func(r *row) string { return r.State.String() }},
		{Letter: 'r', Name: "Reason", Header: "REASON", Help: "why the job waits, or failed",
			Text: func(r *row) string { return describe.Reason(r.Job) }},
		{Letter: 'R', Name: "ReasonList", Header: "NODELIST(REASON)", Help: "the reason, or else the nodes", Hosts: true,
			Text: (*row).reasonOrNodes},
		{Name: "system_comment", Header: "SYSTEM_COMMENT", Help: "why the job was ended",
			Text: func(r *row) string { return slurm.OrNull(r.Explanation()) }},
		{Letter: 'N', Name: "NodeList", Header: "NODELIST", Help: "the job's nodes", Hosts: true,
			Text: func(r *row) string { return r.Allocation.NodeList() }},
		{Letter: 'B', Name: "BatchHost", Header: "EXEC_HOST", Help: "the node that runs the script", Hosts: true,
			Text: func(r *row) string { return cmp.Or(r.Allocation.Head(), "n/a") }},
		{Letter: 'Y', Name: "SchedNodes", Header: "SCHEDNODES", Help: "the nodes that a waiting job should get", Traits: estimates, Hosts: true,
			Text: func(r *row) string { return slurm.OrNull(r.ExpectedNodes) }},
		{Letter: 'E', Name: "Dependency", Header: "DEPENDENCY", Help: "what the job still waits for",
			Text: func(r *row) string { return slurm.OrNull(r.Dependencies.Text()) }},
		{Letter: 'p', Name: "Priority", Header: "PRIORITY", Help: "the priority, from 0 to 1",
			Text:   func(r *row) string { return strconv.FormatFloat(float64(r.Priority)/math.MaxUint32, 'f', 14, 64) },
			Number: func(r *row) int64 { return int64(r.Priority) }},
		{Letter: 'Q', Name: "PriorityLong", Header: "PRIORITY", Help: "the priority",
			Number: func(r *row) int64 { return int64(r.Priority) }},
		{Letter: 'y', Name: "Nice", Header: "NICE", Help: "the nice value",
			Number: func(r *row) int64 { return int64(r.Spec.Nice) }},
		{Name: "Requeue", Header: "REQUEUE", Help: "1 if the job may be requeued", Traits: details,
			Number: func(r *row) int64 { return describe.Bit(r.Spec.Details.GetRequeue()) }},
		{Name: "RestartCnt", Header: "RESTART_COUNT", Help: "how often the job was requeued",
			Number: func(r *row) int64 { return int64(r.Attempt) }},
		{Name: "exit_code", Header: "EXIT_CODE", Help: "the script's status and signal",
			Text: func(r *row) string { return slurm.ExitCode(r.Result) }},
		{Name: "DerivedEC", Header: "DERIVED_EC", Help: "the highest status of the job's steps",
			Text: func(r *row) string { return slurm.ExitCode(describe.DerivedExit(r.Job)) }},
		duration(column{Letter: 'M', Name: "TimeUsed", Header: "TIME", Help: "how long it has run"},
			func(r *row) int64 { return r.Elapsed(r.clock.Now) }),
		instant(column{Letter: 'V', Name: "SubmitTime", Header: "SUBMIT_TIME", Help: "when the job was submitted"},
			func(r *row) int64 { return r.SubmittedAt }),
		instant(column{Name: "EligibleTime", Header: "ELIGIBLE_TIME", Help: "when it could first start"},
			func(r *row) int64 { return describe.Eligible(r.Job) }),
		instant(column{Name: "AccrueTime", Header: "ACCRUE_TIME", Help: "when it began to age"},
			func(r *row) int64 { return describe.Eligible(r.Job) }),
		instant(column{Letter: 'S', Name: "StartTime", Header: "START_TIME", Help: "when it started, or should", Traits: estimates},
			func(r *row) int64 { return describe.Start(r.Job, r.clock.Now) }),
		instant(column{Letter: 'e', Name: "EndTime", Header: "END_TIME", Help: "when it ended, or is due to", Traits: estimates},
			func(r *row) int64 { return describe.End(r.Job, r.clock.Now) }),
		instant(column{Name: "Deadline", Header: "DEADLINE", Help: "when it must have ended", Traits: details},
			func(r *row) int64 { return r.Spec.Details.GetDeadline() }),
		instant(column{Name: "LastSchedEval", Header: "LAST_SCHED_EVAL", Help: "when it was last considered for a start"},
			func(r *row) int64 { return describe.WaitedUntil(r.Job, r.clock.Now) }),
		duration(column{Letter: 'l', Name: "TimeLimit", Header: "TIME_LIMIT", Help: "the time limit"},
			func(r *row) int64 { return r.TimeLimit() }),
		duration(column{Letter: 'L', Name: "TimeLeft", Header: "TIME_LEFT", Help: "what is left of the time limit"},
			func(r *row) int64 { return r.timeLeft() }),
		duration(column{Name: "MinTime", Header: "TIME_MIN", Help: "the least time limit that will do", Traits: shape},
			func(r *row) int64 { return r.Spec.Shape.GetTimeMin() }),
		{Name: "PendingTime", Header: "PENDING_TIME", Help: "the seconds spent waiting",
			Number: func(r *row) int64 { return describe.WaitedUntil(r.Job, r.clock.Now) - r.SubmittedAt }},
	}
}

// resourceColumns say what a job asked for, and was given.
func resourceColumns() columns {
	return columns{
		{Letter: 'D', Name: "NumNodes", Header: "NODES", Help: "the nodes given, or needed",
			Number: func(r *row) int64 { return int64(r.Totals().GetNodes()) }},
		{Letter: 'C', Name: "NumCPUs", Header: "CPUS", Help: "the CPUs given, or needed",
			Number: func(r *row) int64 { return int64(r.Totals().GetCpus()) }},
		{Name: "MaxCPUs", Header: "MAX_CPUS", Help: "the same as NumCPUs",
			Number: func(r *row) int64 { return int64(r.Totals().GetCpus()) }},
		{Name: "tres-alloc,tres", Header: "TRES_ALLOC", Help: "the resources given, or needed",
			Text: func(r *row) string { return slurm.JobTRES(r.Totals()).Format(r.memory) }},
		{Name: "MaxNodes", Header: "MAX_NODES", Help: "the most nodes asked for", Traits: shape,
			Number: func(r *row) int64 { return int64(max(r.Spec.Shape.GetMaxNodes(), r.Totals().GetNodes())) }},
		{Name: "NumTasks", Header: "TASKS", Help: "the number of tasks", Traits: shape,
			Number: func(r *row) int64 { return int64(describe.Tasks(r.Job)) }},
		{Name: "cpus-per-task", Header: "CPUS_PER_TASK", Help: "the CPUs of each task", Traits: shape,
			Number: func(r *row) int64 { return int64(describe.CPUsPerTask(r.Spec.Shape)) }},
		{Letter: 'c', Name: "MinCpus", Header: "MIN_CPUS", Help: "the fewest CPUs on a node", Traits: shape,
			Number: func(r *row) int64 { return int64(describe.MinCPUs(r.Spec.Shape)) }},
		{Letter: 'm', Name: "MinMemory", Header: "MIN_MEMORY", Help: "the memory for each node or CPU", Traits: shape,
			Text:   func(r *row) string { return r.memory(describe.MinMemory(r.Spec.Shape)) },
			Number: func(r *row) int64 { return int64(describe.MinMemory(r.Spec.Shape)) }},
		{Letter: 'd', Name: "MinTmpDisk", Header: "MIN_TMP_DISK", Help: "the scratch space on each node", Traits: shape,
			Text:   func(r *row) string { return r.memory(r.Spec.Shape.GetTmpDisk()) },
			Number: func(r *row) int64 { return int64(r.Spec.Shape.GetTmpDisk()) }},
		{Name: "NTPerNode", Header: "NTASKS_PER_NODE", Help: "the tasks on each node", Traits: shape,
			Number: func(r *row) int64 { return int64(r.Spec.Shape.GetTasksPerNode()) }},
		{Name: "NTPerSocket", Header: "NTASKS_PER_SOCKET", Help: "the tasks on each socket", Traits: shape,
			Text: func(r *row) string {
				return strings.Replace(describe.CountOrAny(r.Spec.Shape.GetTasksPerSocket()), "*", "N/A", 1)
			}},
		{Letter: 'H', Name: "Sockets", Header: "SOCKETS_PER_NODE", Help: "the sockets on each node", Traits: shape,
			Text:   func(r *row) string { return describe.CountOrAny(r.Spec.Shape.GetSocketsPerNode()) },
			Number: func(r *row) int64 { return int64(r.Spec.Shape.GetSocketsPerNode()) }},
		{Letter: 'I', Name: "Cores", Header: "CORES_PER_SOCKET", Help: "the cores in each socket", Traits: shape,
			Text:   func(r *row) string { return describe.CountOrAny(r.Spec.Shape.GetCoresPerSocket()) },
			Number: func(r *row) int64 { return int64(r.Spec.Shape.GetCoresPerSocket()) }},
		{Letter: 'J', Name: "Threads", Header: "THREADS_PER_CORE", Help: "the threads of each core", Traits: shape,
			Text:   func(r *row) string { return describe.CountOrAny(r.Spec.Shape.GetThreadsPerCore()) },
			Number: func(r *row) int64 { return int64(r.Spec.Shape.GetThreadsPerCore()) }},
		{Letter: 'z', Name: "SCT", Header: "S:C:T", Help: "sockets, cores and threads", Traits: shape,
			Text: func(r *row) string { return describe.Topology(r.Spec.Shape) }},
		{Letter: 'b', Name: "tres-per-node,Gres", Header: "TRES_PER_NODE", Help: "the GPUs on each node", Traits: shape,
			Text: func(r *row) string { return cmp.Or(describe.TRESPerNode(r.Spec.Shape), "N/A") }},
		{Name: "tres-per-job", Header: "TRES_PER_JOB", Help: "the GPUs in all", Traits: shape,
			Text: func(r *row) string { return cmp.Or(describe.TRESPerJob(r.Spec.Shape), "N/A") }},
		{Name: "tres-per-task", Header: "TRES_PER_TASK", Help: "the CPUs and GPUs of each task", Traits: shape,
			Text: func(r *row) string { return cmp.Or(describe.TRESPerTask(r.Spec.Shape), "N/A") }},
		{Name: "cpus-per-tres", Header: "CPUS_PER_TRES", Help: "the CPUs for each GPU", Traits: shape,
			Text: func(r *row) string { return cmp.Or(describe.CPUsPerTRES(r.Spec.Shape), "N/A") }},
		{Name: "mem-per-tres", Header: "MEM_PER_TRES", Help: "the memory for each GPU", Traits: shape,
			Text: func(r *row) string { return cmp.Or(describe.MemoryPerTRES(r.Spec.Shape), "N/A") }},
		{Letter: 'f', Name: "Feature", Header: "FEATURES", Help: "the features required", Traits: shape,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Shape.GetConstraint()) }},
		{Name: "Prefer", Header: "PREFER", Help: "the features preferred", Traits: shape,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Shape.GetPrefer()) }},
		{Letter: 'n', Name: "ReqNodes", Header: "REQ_NODES", Help: "the nodes required", Traits: shape, Hosts: true,
			Text: func(r *row) string { return r.Spec.Shape.GetRequiredNodes() }},
		{Letter: 'x', Name: "ExcNodes", Header: "EXC_NODES", Help: "the nodes excluded", Traits: shape, Hosts: true,
			Text: func(r *row) string { return r.Spec.Shape.GetExcludedNodes() }},
		{Letter: 'h', Name: "OverSubscribe", Header: "OVER_SUBSCRIBE", Help: "whether the job shares its nodes", Traits: shape,
			Text: func(r *row) string { return describe.OverSubscribe(r.Spec.Shape) }},
		{Letter: 'O', Name: "Contiguous", Header: "CONTIGUOUS", Help: "1 if the nodes must be consecutive", Traits: shape,
			Number: func(r *row) int64 { return describe.Bit(r.Spec.Shape.GetContiguous()) }},
		{Letter: 'v', Name: "Reservation", Header: "RESERVATION", Help: "the reservation", Traits: shape,
			Text: func(r *row) string { return slurm.OrNull(r.Spec.Shape.GetReservation()) }},
		{Letter: 'W', Name: "Licenses", Header: "LICENSES", Help: "the licences", Traits: shape,
			Text: func(r *row) string { return slurm.OrNull(describe.Licenses(r.Spec.Shape)) }},
	}
}

// unusedColumns are for things that Quad does not have.
func unusedColumns() columns {
	return columns{
		format.Fixed[row]('X', "CoreSpec", "CORE_SPEC", "N/A"),
		format.Fixed[row](0, "AllocSID", "ALLOC_SID", "0"),
		format.Fixed[row](0, "AssocID", "ASSOC_ID", "0"),
		format.Fixed[row](0, "BoardsPerNode", "BOARDS_PER_NODE", "0"),
		format.Fixed[row](0, "BurstBuffer", "BURST_BUFFER", "(null)"),
		format.Fixed[row](0, "BurstBufferState", "BURST_BUFFER_STATE", "(null)"),
		format.Fixed[row](0, "ClusterFeature", "CLUSTER_FEATURES", "(null)"),
		format.Fixed[row](0, "Container", "CONTAINER", "(null)"),
		format.Fixed[row](0, "ContainerID", "CONTAINER_ID", "(null)"),
		format.Fixed[row](0, "CronJob", "CRON_JOB", "No"),
		format.Fixed[row](0, "DelayBoot", "DELAY_BOOT", "0:00"),
		format.Fixed[row](0, "HetJobID", "HET_JOB_ID", "N/A"),
		format.Fixed[row](0, "HetJobIDSet", "HET_JOB_ID_SET", "N/A"),
		format.Fixed[row](0, "HetJobOffset", "HET_JOB_OFFSET", "N/A"),
		format.Fixed[row](0, "LicensesAlloc", "LICENSES_ALLOC", "(null)"),
		format.Fixed[row](0, "MCSLabel", "MCSLABEL", "(null)"),
		format.Fixed[row](0, "Network", "NETWORK", "(null)"),
		format.Fixed[row](0, "NTPerBoard", "NTASKS_PER_BOARD", "0"),
		format.Fixed[row](0, "NTPerCore", "NTASKS_PER_CORE", "N/A"),
		format.Fixed[row](0, "Origin", "ORIGIN", "NA"),
		format.Fixed[row](0, "OriginRaw", "ORIGIN_RAW", "NA"),
		format.Fixed[row](0, "PreemptTime", "PREEMPT_TIME", "N/A"),
		format.Fixed[row](0, "Profile", "PROFILE", "NotSet"),
		format.Fixed[row](0, "Reboot", "REBOOT", "0"),
		format.Fixed[row](0, "ReqSwitch", "REQ_SWITCH", "0"),
		format.Fixed[row](0, "ResizeTime", "RESIZE_TIME", "N/A"),
		format.Fixed[row](0, "SegmentSize", "SEGMENT_SIZE", "N/A"),
		format.Fixed[row](0, "SiblingsActive", "ACTIVE_SIBLINGS", "NA"),
		format.Fixed[row](0, "SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", "NA"),
		format.Fixed[row](0, "SiblingsViable", "VIABLE_SIBLINGS", "NA"),
		format.Fixed[row](0, "SiblingsViableRaw", "VIABLE_SIBLINGS_RAW", "NA"),
		format.Fixed[row](0, "SPerBoard", "SOCKETS_PER_BOARD", "0"),
		format.Fixed[row](0, "tres-bind", "TRES_BIND", "N/A"),
		format.Fixed[row](0, "tres-freq", "TRES_FREQ", "N/A"),
		format.Fixed[row](0, "tres-per-socket", "TRES_PER_SOCKET", "N/A"),
		format.Fixed[row](0, "Wait4Switch", "WAIT4SWITCH", "0:00"),
	}
}

func stepColumns() columns { return append(sharedColumns(), ownStepColumns()...) }

// ownStepColumns say what a step does not have from its job.
func ownStepColumns() columns {
	return columns{
		{Letter: 'i', Name: "StepID", Header: "STEPID", Help: "the step's ID",
			Text:   func(r *row) string { return r.step.Label() },
			Number: func(r *row) int64 { return r.position }},
		{Name: "JobID", Header: "JOBID", Help: "the job's ID as one number",
			Number: func(r *row) int64 { return int64(r.Id) }},
		{Letter: 'j', Name: "StepName", Header: "NAME", Help: "the step's name",
			Text: func(r *row) string { return r.step.Name }},
		{Name: "StepState", Header: "STATE", Help: "the state",
			Text: func(r *row) string { return r.step.State.String() }},
		{Letter: 'N', Name: "Nodes,NodeList", Header: "NODELIST", Help: "the step's nodes", Hosts: true,
			Text: func(r *row) string { return r.step.Allocation.NodeList() }},
		{Name: "NumCPUs", Header: "CPUS", Help: "the step's CPUs",
			Number: func(r *row) int64 { return int64(r.step.Allocation.Totals().Cpus) }},
		{Letter: 'A', Name: "NumTasks", Header: "TASKS", Help: "the step's tasks",
			Number: func(r *row) int64 { return int64(r.step.Tasks) }},
		{Letter: 'b', Name: "tres-per-step", Header: "TRES_PER_STEP", Help: "the GPUs that the step asked for in all",
			Text: func(r *row) string { return cmp.Or(describe.TRESPerStep(r.step.Record.GetShape()), "N/A") }},
		instant(column{Letter: 'S', Name: "StartTime", Header: "START_TIME", Help: "when the step started"},
			func(r *row) int64 { return r.step.StartedAt }),
		duration(column{Letter: 'M', Name: "TimeUsed", Header: "TIME", Help: "how long the step has run"},
			func(r *row) int64 { return r.step.Elapsed(r.clock.Now) }),
		duration(column{Letter: 'l', Name: "TimeLimit", Header: "TIME_LIMIT", Help: "the step's own time limit"},
			func(r *row) int64 { return r.step.TimeLimit }),
		format.Fixed[row](0, "CPUFreq", "CPU_FREQ", "N/A"),
		format.Fixed[row](0, "Network", "NETWORK", "(null)"),
		format.Fixed[row](0, "ResvPorts,ResvPort", "RESERVED_PORTS", "(null)"),
	}
}
