package sacct

import (
	"slices"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
)

type jobJSON struct {
	Account         string `json:"account"`
	AllocationNodes uint32 `json:"allocation_nodes"`
	Array           struct {
		JobID  job.ID `json:"job_id"`
		Limits struct {
			Max struct {
				Running struct {
					Tasks uint32 `json:"tasks"`
				} `json:"running"`
			} `json:"max"`
		} `json:"limits"`
		TaskID slurm.Number `json:"task_id"`
		Task   string       `json:"task"`
	} `json:"array"`
	Association struct {
		Account   string `json:"account"`
		Cluster   string `json:"cluster"`
		Partition string `json:"partition"`
		User      string `json:"user"`
	} `json:"association"`
	Cluster string `json:"cluster"`
	Comment struct {
		Administrator string `json:"administrator"`
		Job           string `json:"job"`
		System        string `json:"system"`
	} `json:"comment"`
	Constraints     string         `json:"constraints"`
	DerivedExitCode slurm.ExitJSON `json:"derived_exit_code"`
	ExitCode        slurm.ExitJSON `json:"exit_code"`
	Extra           string         `json:"extra"`
	FailedNode      string         `json:"failed_node"`
	Flags           [0]string      `json:"flags"`
	Group           string         `json:"group"`
	Het             struct {
		JobID     job.ID       `json:"job_id"`
		JobOffset slurm.Number `json:"job_offset"`
	} `json:"het"`
	Hold            bool         `json:"hold"`
	JobID           job.ID       `json:"job_id"`
	KillRequestUser string       `json:"kill_request_user"`
	Licenses        string       `json:"licenses"`
	Name            string       `json:"name"`
	Nodes           string       `json:"nodes"`
	Partition       string       `json:"partition"`
	Priority        slurm.Number `json:"priority"`
	QOS             string       `json:"qos"`
	QOSRequested    string       `json:"qosreq"`
	Required        struct {
		CPUs          uint32       `json:"CPUs"`
		MemoryPerCPU  slurm.Number `json:"memory_per_cpu"`
		MemoryPerNode slurm.Number `json:"memory_per_node"`
	} `json:"required"`
	Reservation struct {
		Name string `json:"name"`
	} `json:"reservation"`
	Restarts uint32 `json:"restart_cnt"`
	State    struct {
		Current [1]string `json:"current"`
		Reason  string    `json:"reason"`
	} `json:"state"`
	Stdin          string     `json:"stdin"`
	Stdout         string     `json:"stdout"`
	Stderr         string     `json:"stderr"`
	StdinExpanded  string     `json:"stdin_expanded"`
	StdoutExpanded string     `json:"stdout_expanded"`
	StderrExpanded string     `json:"stderr_expanded"`
	Steps          []stepJSON `json:"steps"`
	SubmitLine     string     `json:"submit_line"`
	Time           struct {
		spentJSON
		Submission int64        `json:"submission"`
		Eligible   int64        `json:"eligible"`
		Start      int64        `json:"start"`
		End        int64        `json:"end"`
		Planned    slurm.Number `json:"planned"`
		Limit      slurm.Number `json:"limit"`
	} `json:"time"`
	TRES struct {
		Allocated slurm.TRES `json:"allocated"`
		Requested slurm.TRES `json:"requested"`
	} `json:"tres"`
	User  string `json:"user"`
	WCKey struct {
		WCKey string    `json:"wckey"`
		Flags [0]string `json:"flags"`
	} `json:"wckey"`
	WorkingDirectory string `json:"working_directory"`
}

type stepJSON struct {
	ExitCode slurm.ExitJSON `json:"exit_code"`
	Nodes    struct {
		Count uint32   `json:"count"`
		Range string   `json:"range"`
		List  []string `json:"list"`
	} `json:"nodes"`
	State [1]string `json:"state"`
	Step  struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	} `json:"step"`
	Task struct {
		Distribution string `json:"distribution"`
	} `json:"task"`
	Tasks struct {
		Count uint32 `json:"count"`
	} `json:"tasks"`
	Time struct {
		spentJSON
		Start slurm.Number `json:"start"`
		End   slurm.Number `json:"end"`
	} `json:"time"`
	TRES struct {
		// Slurm's names for TRESUsageIn and TRESUsageOut.
		Requested statisticsJSON `json:"requested"`
		Consumed  statisticsJSON `json:"consumed"`
		Allocated slurm.TRES     `json:"allocated"`
	} `json:"tres"`
}

type spentJSON struct {
	Elapsed   int64       `json:"elapsed"`
	Suspended int64       `json:"suspended"`
	System    cpuTimeJSON `json:"system"`
	User      cpuTimeJSON `json:"user"`
	Total     cpuTimeJSON `json:"total"`
}

type cpuTimeJSON struct {
	Seconds      uint64 `json:"seconds"`
	Microseconds uint64 `json:"microseconds"`
}

type statisticsJSON struct {
	Max     []extremeJSON `json:"max"`
	Min     []extremeJSON `json:"min"`
	Average slurm.TRES    `json:"average"`
	Total   slurm.TRES    `json:"total"`
}

type extremeJSON struct {
	slurm.Resource
	// Task is -1 when it is not known.
	Task int    `json:"task"`
	Node string `json:"node"`
}

func (l *listing) printJSON() error {
	l.request.Parts = &api.Parts{Shape: true, Launch: true, Details: true}
	jobs := []*jobJSON{}
	err := l.eachRow(func(r *row) error {
		if r.isJob() {
			jobs = append(jobs, r.jobJSON())
		} else {
			parent := jobs[len(jobs)-1]
			parent.Steps = append(parent.Steps, r.stepJSON())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return slurm.WriteJSON(l.p, struct {
		Jobs []*jobJSON `json:"jobs"`
		slurm.Envelope
	}{jobs, slurm.NewEnvelope(l.p, l.cluster)})
}

func (r *row) jobJSON() *jobJSON {
	j, spec := r.job, r.job.Spec
	shape, launch, details := spec.Shape, spec.Launch, spec.Details
	out := &jobJSON{
		Account: spec.Account, AllocationNodes: r.allocated().GetNodes(), Cluster: r.cluster, Constraints: shape.GetConstraint(),
		DerivedExitCode: slurm.NewExitJSON(describe.DerivedExit(j)), ExitCode: slurm.NewExitJSON(r.exit), Extra: details.GetExtra(),
		FailedNode: r.failedNode(), Group: details.GetGroup(), Hold: j.Hold != job.Hold_NOT_HELD, JobID: j.Id,
		Licenses: describe.Licenses(shape), Name: r.name, Nodes: r.nodeList(), Partition: j.Partition(), Priority: slurm.Set(j.Priority),
		QOS: spec.Qos, QOSRequested: spec.Qos, Restarts: j.Attempt,
		Stdin: launch.Stdin, Stdout: launch.Stdout, Stderr: launch.Stderr,
		StdinExpanded: j.Stdin(), StdoutExpanded: j.Stdout(), StderrExpanded: j.Stderr(),
		Steps: []stepJSON{}, SubmitLine: spec.SubmitLine, User: spec.User, WorkingDirectory: launch.WorkDir,
	}
	out.Array.JobID, out.Array.Limits.Max.Running.Tasks = j.ArrayId, spec.Array.GetThrottle()
	if j.IsTask() {
		out.Array.TaskID = slurm.Set(j.ArrayTask)
	} else {
		out.Array.Task = j.TaskLabel()
	}
	out.Association.Account, out.Association.Cluster, out.Association.User = spec.Account, r.cluster, spec.User
	out.Comment.Administrator, out.Comment.Job, out.Comment.System = details.GetAdminComment(), details.GetComment(), j.Explanation()
	if uid := r.canceller(); uid != nil {
		out.KillRequestUser = userName(spec, *uid)
	}
	out.Required.CPUs = r.requested().GetCpus()
	switch shape.GetMemoryBasis() {
	case job.MemoryBasis_PER_CPU:
		out.Required.MemoryPerCPU = slurm.Set(shape.Memory)
	case job.MemoryBasis_PER_NODE:
		out.Required.MemoryPerNode = slurm.Set(shape.Memory)
	}
	out.Reservation.Name, out.WCKey.WCKey = shape.GetReservation(), details.GetWckey()
	out.State.Current[0], out.State.Reason = r.state.String(), j.Reason.String()
	t := &out.Time
	t.spentJSON, t.Submission, t.Eligible, t.Start, t.End = r.spentJSON(), r.submitted, r.eligible, r.start, r.end
	t.Planned, t.Limit = slurm.Set(r.planned()), slurm.Minutes(j.TimeLimit())
	out.TRES.Allocated, out.TRES.Requested = r.allocatedTRES(), slurm.JobTRES(r.requested())
	return out
}

// userName names the job's owner or root, and gives anyone else's number.
func userName(spec *job.Spec, uid uint32) string {
	switch uid {
	case spec.Uid:
		return spec.User
	case 0:
		return "root"
	}
	return number(uid)
}

func (r *row) stepJSON() stepJSON {
	out := stepJSON{ExitCode: slurm.NewExitJSON(r.exit), State: [1]string{r.state.String()}}
	out.Nodes.Count, out.Nodes.Range, out.Nodes.List = r.totals.Nodes, r.nodeList(), r.shares.Nodes()
	out.Step.ID, out.Step.Name = r.rawLabel(), r.name
	out.Task.Distribution, out.Tasks.Count = r.step.Layout, r.step.Tasks
	out.Time.spentJSON, out.Time.Start, out.Time.End = r.spentJSON(), slurm.Set(r.start), slurm.Set(r.end)
	out.TRES.Requested, out.TRES.Consumed = r.statisticsJSON(r.metersIn()), r.statisticsJSON(r.metersOut())
	out.TRES.Allocated = r.allocatedTRES()
	return out
}

// statisticsJSON has CPU time in milliseconds, and memory in bytes.
func (r *row) statisticsJSON(meters []*meter) statisticsJSON {
	amounts := func(s statistic) slurm.TRES {
		list := slurm.TRES{}
		for _, m := range meters {
			if amount, known := r.measure(m, s); known {
				list = append(list, m.resource)
				list[len(list)-1].Count = amount
			}
		}
		slices.SortFunc(list, func(a, b slurm.Resource) int { return a.ID - b.ID })
		return list
	}
	extremes := func(s statistic) []extremeJSON {
		list, task := []extremeJSON{}, 0
		if r.extremeTask() == "" {
			task = -1
		}
		for _, resource := range amounts(s) {
			list = append(list, extremeJSON{resource, task, r.extremeNode()})
		}
		return list
	}
	return statisticsJSON{Max: extremes(most), Min: extremes(least), Average: amounts(mean), Total: amounts(total)}
}

func (r *row) spentJSON() spentJSON {
	split := func(micros uint64) cpuTimeJSON {
		return cpuTimeJSON{micros / microsPerSecond, micros % microsPerSecond}
	}
	return spentJSON{
		Elapsed: r.elapsed, Suspended: r.suspended,
		System: split(r.usage.GetSystemMicros()), User: split(r.usage.GetUserMicros()), Total: split(r.cpuMicros()),
	}
}
