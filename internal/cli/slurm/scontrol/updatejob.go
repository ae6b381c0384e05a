package scontrol

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/cli/slurm/request"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// defaultNice is what Nice means without a value.
const defaultNice = "100"

// jobChange is an update, and the jobs that it is for.
type jobChange struct {
	*api.JobUpdate
	filter *api.Filter
	now    time.Time
}

type jobSetter = setter[jobChange]

func updateJobs(s *session, assignments []assignment) error {
	c := &jobChange{
		JobUpdate: &api.JobUpdate{Shape: &job.Shape{}, Launch: &job.Launch{}, Details: &job.Details{}},
		filter:    &api.Filter{}, now: time.Now(),
	}
	if err := apply(jobKeys(), assignments, c); err != nil {
		return err
	}
	if len(c.filter.Jobs) == 0 {
		if c.Name == nil {
			return errors.New("name the jobs to change with JobId= or JobName=")
		}
		c.filter.Names, c.Name = []string{*c.Name}, nil
	}
	return s.send(&api.ControlJobsRequest{Action: api.ControlJobsRequest_UPDATE, Filter: c.filter, Update: c.JobUpdate})
}

func jobKeys() keyword.Vocabulary[jobSetter] {
	return slices.Concat(labelKeys(), scheduleKeys(), shapeKeys(),
		keyword.Refuse[jobSetter]("SiteFactor ResetAccrueTime", "change Nice or Priority"),
		keyword.Refuse[jobSetter]("EndTime", "change TimeLimit"),
		keyword.Refuse[jobSetter]("NumCPUs", "change NumTasks or CPUsPerTask, whose product it is"),
		keyword.Refuse[jobSetter]("NodeList", "a running job cannot shrink; for a waiting one, change ReqNodeList"),
		keyword.Refuse[jobSetter]("BurstBuffer Clusters ClusterFeatures CoreSpec DelayBoot MCSLabel Reboot Switches ThreadSpec wait-for-switch",
			"Quad has no such thing"),
	)
}

// clearable lets an empty value take a field back to nothing.
func clearable(field api.JobUpdate_Field, set jobSetter) jobSetter {
	return func(c *jobChange, v string) error {
		if c.Clear = append(c.Clear, field); v == "" {
			return nil
		}
		return set(c, v)
	}
}

func text(field func(*jobChange) *string) jobSetter {
	return func(c *jobChange, v string) error { return request.SetText(field(c), v) }
}

func optionalText(field func(*jobChange) **string) jobSetter {
	return func(c *jobChange, v string) error {
		*field(c) = new(string)
		return request.SetText(*field(c), v)
	}
}

func path(field func(*job.Launch) *string) jobSetter {
	return func(c *jobChange, v string) error {
		if v == "" {
			return errors.New("give a file's name")
		}
		return request.SetText(field(c.Launch), v)
	}
}

func count(field func(*job.Shape) *uint32) jobSetter {
	return func(c *jobChange, v string) (err error) { *field(c.Shape), err = request.ParseCount(v); return err }
}

func hosts(field func(*job.Shape) *string) jobSetter {
	return func(c *jobChange, v string) error {
		names, err := request.ParseHosts(v)
		*field(c.Shape) = hostlist.Fold(names)
		return err
	}
}

func memory(basis job.MemoryBasis) jobSetter {
	return clearable(api.JobUpdate_MEMORY, func(c *jobChange, v string) (err error) {
		c.Shape.MemoryBasis = basis
		c.Shape.Memory, err = resource.ParseMemory(v)
		return err
	})
}

func parseYes(v string) (bool, error) {
	switch {
	case v == "1" || keyword.Abbreviates(v, "yes"):
		return true, nil
	case v == "0" || keyword.Abbreviates(v, "no"):
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither yes (1) nor no (0)", v)
}

func labelKeys() keyword.Vocabulary[jobSetter] {
	return keyword.Vocabulary[jobSetter]{
		{Name: "JobId,Job", Help: "the jobs to change", Meaning: func(c *jobChange, v string) error {
			filter, err := selectJobs([]string{"JobId=" + v})
			c.filter.Jobs = append(c.filter.Jobs, filter.GetJobs()...)
			return err
		}},
		{Name: "JobName,Name", Help: "the new name or, without JobId, the jobs to change", Meaning: optionalText(func(c *jobChange) **string { return &c.Name })},
		{Name: "UserID", Help: "change only this user's jobs", Meaning: func(c *jobChange, v string) error { c.filter.Users = []string{v}; return nil }},
		{Name: "Account", Help: "the account", Meaning: optionalText(func(c *jobChange) **string { return &c.Account })},
		{Name: "QOS", Help: "the quality of service", Meaning: optionalText(func(c *jobChange) **string { return &c.Qos })},
		{Name: "Comment", Help: "any text", Meaning: clearable(api.JobUpdate_COMMENT, text(func(c *jobChange) *string { return &c.Details.Comment }))},
		{Name: "AdminComment", Help: "an administrator's text",
			Meaning: clearable(api.JobUpdate_ADMIN_COMMENT, text(func(c *jobChange) *string { return &c.Details.AdminComment }))},
		{Name: "Extra", Help: "more text", Meaning: clearable(api.JobUpdate_EXTRA, text(func(c *jobChange) *string { return &c.Details.Extra }))},
		{Name: "WCKey", Help: "the workload key", Meaning: clearable(api.JobUpdate_WCKEY, text(func(c *jobChange) *string { return &c.Details.Wckey }))},
		{Name: "MailUser", Help: "who gets mail", Meaning: clearable(api.JobUpdate_MAIL_USER, text(func(c *jobChange) *string { return &c.Details.MailUser }))},
		{Name: "MailType", Help: "the events to send mail for", Meaning: clearable(api.JobUpdate_MAIL_EVENTS, func(c *jobChange, v string) (err error) {
			c.Details.MailEvents, err = request.ParseMailEvents(v)
			return err
		})},
		{Name: "StdIn", Help: "the input file", Meaning: path(func(l *job.Launch) *string { return &l.Stdin })},
		{Name: "StdOut", Help: "the output file", Meaning: path(func(l *job.Launch) *string { return &l.Stdout })},
		{Name: "StdErr", Help: "the error file", Meaning: path(func(l *job.Launch) *string { return &l.Stderr })},
		{Name: "WorkDir", Help: "the working folder", Meaning: func(c *jobChange, v string) error {
			if !filepath.IsAbs(v) {
				return fmt.Errorf("%.80q is not an absolute path", v)
			}
			return request.SetText(&c.Launch.WorkDir, v)
		}},
	}
}

func scheduleKeys() keyword.Vocabulary[jobSetter] {
	return keyword.Vocabulary[jobSetter]{
		{Name: "TimeLimit,Time", Help: "the time limit, or with + or - a change to it", Meaning: setTimeLimit},
		{Name: "TimeMin", Help: "the least time limit that will do", Meaning: clearable(api.JobUpdate_TIME_MIN, func(c *jobChange, v string) (err error) {
			if v != "0" {
				c.Shape.TimeMin, err = timespec.ParseLimit(v)
			}
			return err
		})},
		{Name: "StartTime,EligibleTime", Help: "the earliest start", Meaning: func(c *jobChange, v string) error {
			at, err := timespec.ParseInstant(v, c.now, timespec.Future)
			c.BeginAt = &at
			return err
		}},
		{Name: "Deadline", Help: "when the job must have ended", Meaning: clearable(api.JobUpdate_DEADLINE, func(c *jobChange, v string) (err error) {
			c.Details.Deadline, err = timespec.ParseInstant(v, c.now, timespec.Future)
			return err
		})},
		{Name: "Dependency", Help: "what the job waits for", Meaning: func(c *jobChange, v string) (err error) {
			if v == "0" {
				v = ""
			}
			c.Dependencies, err = job.ParseDependencies(v)
			return err
		}},
		{Name: "Partition", Help: "the partitions to wait in", Meaning: func(c *jobChange, v string) error {
			if c.Partitions = slurm.List(v); len(c.Partitions) == 0 {
				return errors.New("name a partition; sinfo lists them")
			}
			return nil
		}},
		{Name: "Nice", Help: "how far to lower the job's priority", Meaning: func(c *jobChange, v string) error {
			n, err := strconv.ParseInt(v, 10, 32)
			if err != nil {
				return fmt.Errorf("%.40q is not a whole number of at most nine digits", v)
			}
			c.Nice = new(int32(n))
			return nil
		}},
		{Name: "Priority", Help: "a priority that stays as it is set, or -1 for the computed one; for administrators", Meaning: func(c *jobChange, v string) error {
			n, err := strconv.ParseUint(v, 10, 32)
			if v != "-1" && (err != nil || n == 0) {
				return fmt.Errorf(`%.40q is not a priority from 1 to %d; to keep a job from starting, use "scontrol hold"`, v, uint32(math.MaxUint32))
			}
			c.Priority = new(uint32(n))
			return nil
		}},
		{Name: "ArrayTaskThrottle", Help: "the most tasks that run at once, or 0", Meaning: func(c *jobChange, v string) (err error) {
			if c.ArrayThrottle = new(uint32); v != "0" {
				*c.ArrayThrottle, err = request.ParseCount(v)
			}
			return err
		}},
		{Name: "Requeue", Help: "1 if the job may be requeued", Meaning: func(c *jobChange, v string) error {
			yes, err := parseYes(v)
			c.Details.Requeue = &yes
			return err
		}},
	}
}

func setTimeLimit(c *jobChange, v string) error {
	if v == "" || (v[0] != '+' && v[0] != '-') {
		limit, err := timespec.ParseLimit(v)
		c.TimeLimit = &limit
		return err
	}
	change, err := timespec.ParseLimit(v[1:])
	if change == timespec.Unlimited {
		return fmt.Errorf("%.40q is no change to make; write one like +30 or -1:00:00", v)
	}
	if c.TimeLimitChange = change; v[0] == '-' {
		c.TimeLimitChange = -change
	}
	return err
}

func shapeKeys() keyword.Vocabulary[jobSetter] {
	return keyword.Vocabulary[jobSetter]{
		{Name: "NumNodes,ReqNodes", Help: "the number of nodes, or a range", Meaning: func(c *jobChange, v string) (err error) {
			c.Shape.MinNodes, c.Shape.MaxNodes, err = request.ParseNodes(v)
			return err
		}},
		{Name: "NumTasks,ReqProcs", Help: "the number of tasks", Meaning: count(func(s *job.Shape) *uint32 { return &s.Tasks })},
		{Name: "TasksPerNode", Help: "the tasks on each node", Meaning: count(func(s *job.Shape) *uint32 { return &s.TasksPerNode })},
		{Name: "CPUsPerTask", Help: "the CPUs of each task", Meaning: count(func(s *job.Shape) *uint32 { return &s.CpusPerTask })},
		{Name: "MinCPUsNode", Help: "the fewest CPUs on a node", Meaning: count(func(s *job.Shape) *uint32 { return &s.MinCpusPerNode })},
		{Name: "ReqSockets", Help: "the sockets on each node", Meaning: count(func(s *job.Shape) *uint32 { return &s.SocketsPerNode })},
		{Name: "ReqCores", Help: "the cores in each socket", Meaning: count(func(s *job.Shape) *uint32 { return &s.CoresPerSocket })},
		{Name: "ReqThreads", Help: "the threads of each core", Meaning: count(func(s *job.Shape) *uint32 { return &s.ThreadsPerCore })},
		{Name: "MinMemoryNode", Help: "the memory on each node", Meaning: memory(job.MemoryBasis_PER_NODE)},
		{Name: "MinMemoryCPU", Help: "the memory for each CPU", Meaning: memory(job.MemoryBasis_PER_CPU)},
		{Name: "MinTmpDiskNode", Help: "the scratch space on each node", Meaning: func(c *jobChange, v string) (err error) {
			if c.Shape.TmpDisk, err = resource.ParseMemory(v); err == nil && c.Shape.TmpDisk == 0 {
				return errors.New("the least is 1M")
			}
			return err
		}},
		{Name: "Gres,TresPerNode", Help: "the GPUs on each node", Meaning: clearable(api.JobUpdate_GPUS, func(c *jobChange, v string) error {
			gpus, err := request.ParseGres(strings.TrimPrefix(v, "gres/"))
			c.Shape.GpuType, c.Shape.GpusPerNode = gpus.Type, gpus.Count
			return err
		})},
		{Name: "Features", Help: "the features required", Meaning: clearable(api.JobUpdate_CONSTRAINT, text(func(c *jobChange) *string { return &c.Shape.Constraint }))},
		{Name: "Prefer", Help: "the features preferred", Meaning: clearable(api.JobUpdate_PREFER, text(func(c *jobChange) *string { return &c.Shape.Prefer }))},
		{Name: "ReqNodeList", Help: "the nodes required", Meaning: clearable(api.JobUpdate_REQUIRED_NODES, hosts(func(s *job.Shape) *string { return &s.RequiredNodes }))},
		{Name: "ExcNodeList", Help: "the nodes excluded", Meaning: clearable(api.JobUpdate_EXCLUDED_NODES, hosts(func(s *job.Shape) *string { return &s.ExcludedNodes }))},
		{Name: "OverSubscribe,Shared", Help: "no to have whole nodes", Meaning: clearable(api.JobUpdate_SHARING, func(c *jobChange, v string) error {
			yes, err := parseYes(v)
			if !yes {
				c.Shape.Sharing = job.Sharing_EXCLUSIVE
			}
			return err
		})},
		{Name: "Contiguous", Help: "yes to have consecutive nodes", Meaning: clearable(api.JobUpdate_CONTIGUOUS, func(c *jobChange, v string) (err error) {
			c.Shape.Contiguous, err = parseYes(v)
			return err
		})},
		{Name: "ReservationName", Help: "the reservation", Meaning: clearable(api.JobUpdate_RESERVATION, text(func(c *jobChange) *string { return &c.Shape.Reservation }))},
		{Name: "Licenses", Help: "the licences", Meaning: clearable(api.JobUpdate_LICENSES, func(c *jobChange, v string) (err error) {
			c.Shape.Licenses, err = request.ParseLicenses(v)
			return err
		})},
	}
}
