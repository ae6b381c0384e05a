package describe

import (
	"cmp"

	"quad/internal/cli/slurm"
	"quad/internal/job"
)

// JobJSON is a job as squeue and scontrol give it.
type JobJSON struct {
	Account          string         `json:"account"`
	AccrueTime       slurm.Number   `json:"accrue_time"`
	AdminComment     string         `json:"admin_comment"`
	AllocatingNode   string         `json:"allocating_node"`
	ArrayJobID       slurm.Number   `json:"array_job_id"`
	ArrayTaskID      slurm.Number   `json:"array_task_id"`
	ArrayMaxTasks    slurm.Number   `json:"array_max_tasks"`
	ArrayTaskString  string         `json:"array_task_string"`
	BatchFlag        bool           `json:"batch_flag"`
	BatchHost        string         `json:"batch_host"`
	Cluster          string         `json:"cluster"`
	Command          string         `json:"command"`
	Comment          string         `json:"comment"`
	Contiguous       bool           `json:"contiguous"`
	CoresPerSocket   slurm.Number   `json:"cores_per_socket"`
	CPUs             slurm.Number   `json:"cpus"`
	CPUsPerTask      slurm.Number   `json:"cpus_per_task"`
	CPUsPerTRES      string         `json:"cpus_per_tres"`
	WorkDir          string         `json:"current_working_directory"`
	Deadline         slurm.Number   `json:"deadline"`
	Dependency       string         `json:"dependency"`
	DerivedExitCode  slurm.ExitJSON `json:"derived_exit_code"`
	EligibleTime     slurm.Number   `json:"eligible_time"`
	EndTime          slurm.Number   `json:"end_time"`
	ExcludedNodes    string         `json:"excluded_nodes"`
	ExitCode         slurm.ExitJSON `json:"exit_code"`
	Extra            string         `json:"extra"`
	Features         string         `json:"features"`
	Flags            [0]string      `json:"flags"`
	GresDetail       []string       `json:"gres_detail"`
	GroupID          uint32         `json:"group_id"`
	GroupName        string         `json:"group_name"`
	HetJobID         slurm.Number   `json:"het_job_id"`
	HetJobOffset     slurm.Number   `json:"het_job_offset"`
	Hold             bool           `json:"hold"`
	JobID            job.ID         `json:"job_id"`
	JobResources     *resourcesJSON `json:"job_resources"`
	JobState         [1]string      `json:"job_state"`
	Licenses         string         `json:"licenses"`
	MailType         []string       `json:"mail_type"`
	MailUser         string         `json:"mail_user"`
	MaxNodes         slurm.Number   `json:"max_nodes"`
	MemoryPerCPU     slurm.Number   `json:"memory_per_cpu"`
	MemoryPerNode    slurm.Number   `json:"memory_per_node"`
	MemoryPerTRES    string         `json:"memory_per_tres"`
	MinCPUsPerNode   slurm.Number   `json:"minimum_cpus_per_node"`
	MinTmpDisk       slurm.Number   `json:"minimum_tmp_disk_per_node"`
	Name             string         `json:"name"`
	Nice             int32          `json:"nice"`
	NodeCount        slurm.Number   `json:"node_count"`
	Nodes            string         `json:"nodes"`
	Partition        string         `json:"partition"`
	Prefer           string         `json:"prefer"`
	PreSuspendTime   slurm.Number   `json:"pre_sus_time"`
	Priority         slurm.Number   `json:"priority"`
	QOS              string         `json:"qos"`
	Requeue          bool           `json:"requeue"`
	RequiredNodes    string         `json:"required_nodes"`
	RestartCount     uint32         `json:"restart_cnt"`
	Reservation      string         `json:"resv_name"`
	ScheduledNodes   string         `json:"scheduled_nodes"`
	Shared           []string       `json:"shared"`
	SocketsPerNode   slurm.Number   `json:"sockets_per_node"`
	StandardError    string         `json:"standard_error"`
	StandardInput    string         `json:"standard_input"`
	StandardOutput   string         `json:"standard_output"`
	StderrExpanded   string         `json:"stderr_expanded"`
	StdinExpanded    string         `json:"stdin_expanded"`
	StdoutExpanded   string         `json:"stdout_expanded"`
	StartTime        slurm.Number   `json:"start_time"`
	StateDescription string         `json:"state_description"`
	StateReason      string         `json:"state_reason"`
	SubmitLine       string         `json:"submit_line"`
	SubmitTime       slurm.Number   `json:"submit_time"`
	SuspendTime      slurm.Number   `json:"suspend_time"`
	SystemComment    string         `json:"system_comment"`
	Tasks            slurm.Number   `json:"tasks"`
	TasksPerNode     slurm.Number   `json:"tasks_per_node"`
	TasksPerSocket   slurm.Number   `json:"tasks_per_socket"`
	ThreadsPerCore   slurm.Number   `json:"threads_per_core"`
	TimeLimit        slurm.Number   `json:"time_limit"`
	TimeMinimum      slurm.Number   `json:"time_minimum"`
	TRESAllocated    string         `json:"tres_alloc_str"`
	TRESPerJob       string         `json:"tres_per_job"`
	TRESPerNode      string         `json:"tres_per_node"`
	TRESPerSocket    string         `json:"tres_per_socket"`
	TRESPerTask      string         `json:"tres_per_task"`
	TRESRequested    string         `json:"tres_req_str"`
	UserID           uint32         `json:"user_id"`
	UserName         string         `json:"user_name"`
	WCKey            string         `json:"wckey"`
}

type resourcesJSON struct {
	CPUs  uint32 `json:"cpus"`
	Nodes struct {
		Count      int         `json:"count"`
		List       string      `json:"list"`
		Allocation []shareJSON `json:"allocation"`
	} `json:"nodes"`
}

type shareJSON struct {
	Index int    `json:"index"`
	Name  string `json:"name"`
	CPUs  struct {
		Count uint32 `json:"count"`
	} `json:"cpus"`
	Memory struct {
		Allocated uint64 `json:"allocated"`
	} `json:"memory"`
}

// NewJobJSON describes a job, which needs its Shape, Launch and Details.
func NewJobJSON(j *job.Job, cluster string, now int64) JobJSON {
	spec, shape, launch, details, totals := j.Spec, j.Spec.Shape, j.Spec.Launch, j.Spec.Details, j.Totals()
	out := JobJSON{
		JobID: j.Id, Name: spec.Name, Cluster: cluster, Partition: j.Partition(), Account: spec.Account, QOS: spec.Qos,
		UserID: spec.Uid, UserName: spec.User, GroupID: spec.Gid, GroupName: details.GetGroup(),
		ArrayJobID: slurm.Set(j.ArrayId), ArrayMaxTasks: slurm.Set(spec.Array.GetThrottle()),
		HetJobID: slurm.Set(0), HetJobOffset: slurm.Set(0),

		JobState: [1]string{j.State.String()}, StateReason: j.Reason.String(), Hold: j.Hold != job.Hold_NOT_HELD,
		Priority: slurm.Set(j.Priority), Nice: spec.Nice, Dependency: j.Dependencies.Text(), RestartCount: j.Attempt,
		ExitCode: slurm.NewExitJSON(j.Result), DerivedExitCode: slurm.NewExitJSON(DerivedExit(j)), SystemComment: j.Explanation(),

		SubmitTime: slurm.Set(j.SubmittedAt), EligibleTime: slurm.Set(Eligible(j)), AccrueTime: slurm.Set(Eligible(j)),
		StartTime: slurm.Set(Start(j, now)), EndTime: slurm.Set(End(j, now)), Deadline: slurm.Set(details.GetDeadline()),
		SuspendTime: slurm.Set(j.SuspendedAt), PreSuspendTime: slurm.Set(RanBeforeSuspension(j)),
		TimeLimit: slurm.Minutes(j.TimeLimit()), TimeMinimum: slurm.Minutes(shape.GetTimeMin()),

		CPUs: slurm.Set(totals.GetCpus()), NodeCount: slurm.Set(totals.GetNodes()), MaxNodes: slurm.Set(shape.GetMaxNodes()),
		Tasks: slurm.Set(Tasks(j)), TasksPerNode: slurm.Set(shape.GetTasksPerNode()), TasksPerSocket: slurm.Optional(shape.GetTasksPerSocket()),
		CPUsPerTask: slurm.Set(CPUsPerTask(shape)), MinCPUsPerNode: slurm.Set(MinCPUs(shape)), MinTmpDisk: slurm.Set(shape.GetTmpDisk()),
		SocketsPerNode: slurm.Optional(shape.GetSocketsPerNode()), CoresPerSocket: slurm.Optional(shape.GetCoresPerSocket()),
		ThreadsPerCore: slurm.Optional(shape.GetThreadsPerCore()), Contiguous: shape.GetContiguous(),
		Features: shape.GetConstraint(), Prefer: shape.GetPrefer(), Licenses: Licenses(shape), Reservation: shape.GetReservation(),
		RequiredNodes: shape.GetRequiredNodes(), ExcludedNodes: shape.GetExcludedNodes(),
		TRESPerJob: TRESPerJob(shape), TRESPerNode: TRESPerNode(shape), TRESPerTask: TRESPerTask(shape),
		CPUsPerTRES: CPUsPerTRES(shape), MemoryPerTRES: MemoryPerTRES(shape), Shared: []string{},
		TRESRequested: slurm.JobTRES(spec.Totals).String(), TRESAllocated: AllocatedTRES(j).String(),
		Nodes: j.Allocation.NodeList(), BatchHost: j.Allocation.Head(), ScheduledNodes: j.ExpectedNodes, GresDetail: []string{},

		BatchFlag: IsBatch(j), Command: launch.Command, WorkDir: launch.WorkDir, AllocatingNode: launch.SubmitHost,
		StandardInput: j.Stdin(), StandardOutput: j.Stdout(), StandardError: j.Stderr(),
		StdinExpanded: j.Stdin(), StdoutExpanded: j.Stdout(), StderrExpanded: j.Stderr(),
		Comment: details.GetComment(), AdminComment: details.GetAdminComment(), Extra: details.GetExtra(), WCKey: details.GetWckey(),
		SubmitLine: j.Spec.SubmitLine, Requeue: details.GetRequeue(),
		MailType: MailEvents(details), MailUser: cmp.Or(details.GetMailUser(), spec.User),
	}
	if j.IsTask() {
		out.ArrayTaskID = slurm.Set(j.ArrayTask)
	} else {
		out.ArrayTaskString = j.TaskLabel()
	}
	if reason := Reason(j); reason != out.StateReason {
		out.StateDescription = reason
	}
	switch shape.GetMemoryBasis() {
	case job.MemoryBasis_PER_NODE:
		out.MemoryPerNode = slurm.Set(shape.Memory)
	case job.MemoryBasis_PER_CPU:
		out.MemoryPerCPU = slurm.Set(shape.Memory)
	}
	switch shape.GetSharing() {
	case job.Sharing_EXCLUSIVE:
		out.Shared = []string{"none"}
	case job.Sharing_SAME_USER:
		out.Shared = []string{"user"}
	}
	if j.Allocation != nil {
		out.addAllocation(j)
	}
	return out
}

func (out *JobJSON) addAllocation(j *job.Job) {
	r := &resourcesJSON{CPUs: j.Totals().Cpus}
	r.Nodes.Count, r.Nodes.List = len(j.Allocation.Shares), out.Nodes
	for i, share := range j.Allocation.Shares {
		s := shareJSON{Index: i, Name: share.Node}
		s.CPUs.Count, s.Memory.Allocated = share.Cpus, share.Memory
		r.Nodes.Allocation = append(r.Nodes.Allocation, s)
		if len(share.Gpus) > 0 {
			out.GresDetail = append(out.GresDetail, ShareGPUs(j, share))
		}
	}
	out.JobResources = r
}

// RanBeforeSuspension is how long a suspended job has run; zero for any other.
func RanBeforeSuspension(j *job.Job) int64 {
	if j.SuspendedAt == 0 {
		return 0
	}
	return j.Elapsed(j.SuspendedAt)
}

// list makes an empty list come out as [] and not as null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
