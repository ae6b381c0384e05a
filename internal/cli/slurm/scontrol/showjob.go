package scontrol

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
	"quad/internal/timespec"
)

func showJobs(s *session, ids string) error {
	refs, err := job.ParseRefs(ids)
	if err != nil {
		return fmt.Errorf("Invalid job id specified: %w", err)
	}
	page, err := s.listJobs(&api.ListJobsRequest{
		Filter: &api.Filter{Jobs: refs}, Scope: api.ListJobsRequest_RECENT,
		Parts: &api.Parts{Shape: true, Launch: true, Details: true, Estimates: s.details},
	})
	if err != nil {
		return err
	}
	if len(refs) > 0 && len(page.Jobs) == 0 {
		return describe.UnknownJob(refs[0])
	}
	for _, j := range page.Jobs {
		describe.SingleOut(j, refs)
	}
	if s.json {
		jobs := make([]describe.JobJSON, len(page.Jobs))
		for i, j := range page.Jobs {
			jobs[i] = describe.NewJobJSON(j, page.Cluster, page.Now)
		}
		return slurm.WriteList(s.Process, "jobs", jobs, page.Cluster, page.Now)
	}
	clock := slurm.NewClock(s.Process, page.Now)
	return writeRecords(s, page.Jobs, "jobs", func(j *job.Job) (r record) {
		r.addStanding(j, s.details)
		r.addTimes(j, clock)
		r.addResources(j, s.details)
		r.addScript(j)
		return r
	})
}

func (r *record) addStanding(j *job.Job, details bool) {
	spec := j.Spec
	array := ""
	if j.ArrayId != 0 {
		array = fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", j.ArrayId, j.TaskLabel())
	}
	if throttle := spec.Array.GetThrottle(); throttle > 0 {
		array += fmt.Sprintf(" ArrayTaskThrottle=%d", throttle)
	}
	r.add("JobId=%d%s JobName=%s", j.Id, array, spec.Name)
	r.add("UserId=%s(%d) GroupId=%s(%d) MCS_label=N/A", spec.User, spec.Uid, spec.Details.GetGroup(), spec.Gid)
	wckey := ""
	if key := spec.Details.GetWckey(); key != "" {
		wckey = " WCKey=" + key
	}
	r.add("Priority=%d Nice=%d Account=%s QOS=%s%s", j.Priority, spec.Nice, slurm.OrNull(spec.Account), slurm.OrNull(spec.Qos), wckey)
	r.add("JobState=%s Reason=%s Dependency=%s",
		j.State, strings.ReplaceAll(describe.Reason(j), " ", "_"), slurm.OrNull(j.Dependencies.Text()))
	r.add("Requeue=%d Restarts=%d BatchFlag=%d Reboot=0 ExitCode=%s",
		describe.Bit(spec.Details.GetRequeue()), j.Attempt, describe.Bit(describe.IsBatch(j)), slurm.ExitCode(j.Result))
	if details {
		r.add("DerivedExitCode=%s", slurm.ExitCode(describe.DerivedExit(j)))
	}
}

func (r *record) addTimes(j *job.Job, clock slurm.Clock) {
	at := func(instant int64) string { return clock.Format(instant, "Unknown") }
	timeMin := "N/A"
	if least := j.Spec.Shape.GetTimeMin(); least > 0 {
		timeMin = timespec.Long(least)
	}
	r.add("RunTime=%s TimeLimit=%s TimeMin=%s", timespec.Long(j.Elapsed(clock.Now)), timespec.Long(j.TimeLimit()), timeMin)
	r.add("SubmitTime=%s EligibleTime=%s", at(j.SubmittedAt), at(describe.Eligible(j)))
	r.add("AccrueTime=%s", at(describe.Eligible(j)))
	r.add("StartTime=%s EndTime=%s Deadline=%s",
		at(describe.Start(j, clock.Now)), at(describe.End(j, clock.Now)), clock.Format(j.Spec.Details.GetDeadline(), "N/A"))
	r.add("SuspendTime=%s SecsPreSuspend=%d LastSchedEval=%s Scheduler=Main",
		clock.Format(j.SuspendedAt, "None"), describe.RanBeforeSuspension(j), at(describe.WaitedUntil(j, clock.Now)))
}

func (r *record) addResources(j *job.Job, details bool) {
	shape, totals := j.Spec.Shape, j.Totals()
	r.add("Partition=%s AllocNode:Sid=%s:0", j.Partition(), j.Spec.Launch.GetSubmitHost())
	r.add("ReqNodeList=%s ExcNodeList=%s", slurm.OrNull(shape.GetRequiredNodes()), slurm.OrNull(shape.GetExcludedNodes()))
	r.add("NodeList=%s", j.Allocation.NodeList())
	r.addIfSet("SchedNodeList", j.ExpectedNodes)
	r.addIfSet("BatchHost", j.Allocation.Head())
	nodes := strconv.FormatUint(uint64(totals.GetNodes()), 10)
	if j.Allocation == nil && shape.GetMinNodes() > 0 {
		nodes += fmt.Sprintf("-%d", max(shape.MaxNodes, totals.GetNodes()))
	}
	r.add("NumNodes=%s NumCPUs=%d NumTasks=%d CPUs/Task=%d ReqB:S:C:T=0:%d:%s:%s", nodes, totals.GetCpus(), describe.Tasks(j),
		describe.CPUsPerTask(shape), shape.GetSocketsPerNode(), describe.CountOrAny(shape.GetCoresPerSocket()), describe.CountOrAny(shape.GetThreadsPerCore()))
	r.add("ReqTRES=%s", slurm.JobTRES(j.Spec.Totals))
	r.add("AllocTRES=%s", slurm.OrNull(describe.AllocatedTRES(j).String()))
	r.add("Socks/Node=%s NtasksPerN:B:S:C=%d:0:%s:* CoreSpec=*",
		describe.CountOrAny(shape.GetSocketsPerNode()), shape.GetTasksPerNode(), describe.CountOrAny(shape.GetTasksPerSocket()))
	if details {
		r.addShares(j)
	}
	memoryKey := "MinMemoryNode"
	if shape.GetMemoryBasis() == job.MemoryBasis_PER_CPU {
		memoryKey = "MinMemoryCPU"
	}
	r.add("MinCPUsNode=%d %s=%s MinTmpDiskNode=%s",
		describe.MinCPUs(shape), memoryKey, slurm.Memory(describe.MinMemory(shape)), slurm.Memory(shape.GetTmpDisk()))
	r.add("Features=%s DelayBoot=00:00:00", slurm.OrNull(shape.GetConstraint()))
	r.addIfSet("Prefer", shape.GetPrefer())
	r.addIfSet("Reservation", shape.GetReservation())
	r.add("OverSubscribe=%s Contiguous=%d Licenses=%s Network=(null)",
		describe.OverSubscribe(shape), describe.Bit(shape.GetContiguous()), slurm.OrNull(describe.Licenses(shape)))
}

// addShares says what the job has on each node. It shows no CPU_IDs, since the
// controller counts CPUs and does not number them.
func (r *record) addShares(j *job.Job) {
	for _, share := range j.Allocation.GetShares() {
		r.add("  Nodes=%s CPUs=%d Mem=%d GRES=%s", share.Node, share.Cpus, share.Memory, describe.ShareGPUs(j, share))
	}
}

func (r *record) addScript(j *job.Job) {
	shape, launch, details := j.Spec.Shape, j.Spec.Launch, j.Spec.Details
	r.add("Command=%s", slurm.OrNull(launch.Command))
	r.addIfSet("SubmitLine", j.Spec.SubmitLine)
	r.add("WorkDir=%s", launch.WorkDir)
	r.addIfSet("AdminComment", details.GetAdminComment())
	r.addIfSet("SystemComment", j.Explanation())
	r.addIfSet("Comment", details.GetComment())
	r.addIfSet("Extra", details.GetExtra())
	if describe.IsBatch(j) {
		r.add("StdErr=%s", j.Stderr())
		r.add("StdIn=%s", j.Stdin())
		r.add("StdOut=%s", j.Stdout())
	}
	r.addIfSet("CpusPerTres", describe.CPUsPerTRES(shape))
	r.addIfSet("MemPerTres", describe.MemoryPerTRES(shape))
	r.addIfSet("TresPerJob", describe.TRESPerJob(shape))
	r.addIfSet("TresPerNode", describe.TRESPerNode(shape))
	r.addIfSet("TresPerTask", describe.TRESPerTask(shape))
	if events := describe.MailEvents(details); len(events) > 0 || details.GetMailUser() != "" {
		r.add("MailUser=%s MailType=%s", cmp.Or(details.MailUser, j.Spec.User), cmp.Or(strings.Join(events, ","), "NONE"))
	}
}

func showSteps(s *session, ids string) error {
	var choice slurm.StepChoice
	if err := choice.Add(ids); err != nil {
		return err
	}
	page, err := s.listJobs(&api.ListJobsRequest{
		Filter: &api.Filter{Jobs: choice.Jobs, States: describe.StatesWithSteps()}, Parts: &api.Parts{Steps: true},
	})
	if err != nil {
		return err
	}
	var steps []describe.Step
	for _, j := range page.Jobs {
		steps = append(steps, describe.LiveSteps(j, &choice)...)
	}
	if ids != "" && len(steps) == 0 {
		return fmt.Errorf("Job step %.40s not found; only running steps are shown, and sacct has the rest", ids)
	}
	clock := slurm.NewClock(s.Process, page.Now)
	return writeRecords(s, steps, "job steps", func(step describe.Step) (r record) {
		totals := step.Allocation.Totals()
		r.add("StepId=%s UserId=%d StartTime=%s TimeLimit=%s",
			step.Label(), step.Job.Spec.Uid, clock.Format(step.StartedAt, "Unknown"), timespec.Long(step.TimeLimit))
		r.add("State=%s Partition=%s NodeList=%s", step.State, step.Job.Partition(), step.Allocation.NodeList())
		r.add("Nodes=%d CPUs=%d Tasks=%d Name=%s Network=(null)", totals.Nodes, totals.Cpus, step.Tasks, step.Name)
		r.add("TRES=%s", slurm.UnbilledTRES(totals))
		if step.Record != nil {
			r.add("Dist=%s SrunHost:Pid=%s:0", step.Layout, slurm.OrNull(step.Record.SubmitHost))
		}
		return r
	})
}
