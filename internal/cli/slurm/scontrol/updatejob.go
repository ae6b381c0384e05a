package scontrol

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/slurm"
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

func jobKeys() vocabulary[jobSetter] {
	return slices.Concat(labelKeys(), scheduleKeys(), shapeKeys(),
		refuse[jobSetter]("Priority SiteFactor ResetAccrueTime", "change Nice, or use hold and release"),
		refuse[jobSetter]("EndTime", "change TimeLimit"),
		refuse[jobSetter]("NumCPUs", "change NumTasks or CPUsPerTask"),
		refuse[jobSetter]("NodeList", "a running job cannot shrink; for a waiting one, change ReqNodeList"),
		refuse[jobSetter]("BurstBuffer Clusters ClusterFeatures CoreSpec DelayBoot MCSLabel Reboot Switches ThreadSpec wait-for-switch",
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
	case v == "1" || abbreviates(v, "yes"):
		return true, nil
	case v == "0" || abbreviates(v, "no"):
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither yes (1) nor no (0)", v)
}

func labelKeys() vocabulary[jobSetter] {
	return vocabulary[jobSetter]{
		{name: "JobId,Job", help: "the jobs to change", meaning: func(c *jobChange, v string) error {
			filter, err := selectJobs([]string{"JobId=" + v})
			c.filter.Jobs = append(c.filter.Jobs, filter.GetJobs()...)
			return err
		}},
		{name: "JobName,Name", help: "the new name or, without JobId, the jobs to change", meaning: optionalText(func(c *jobChange) **string { return &c.Name })},
		{name: "UserID", help: "change only this user's jobs", meaning: func(c *jobChange, v string) error { c.filter.Users = []string{v}; return nil }},
		{name: "Account", help: "the account", meaning: optionalText(func(c *jobChange) **string { return &c.Account })},
		{name: "QOS", help: "the quality of service", meaning: optionalText(func(c *jobChange) **string { return &c.Qos })},
		{name: "Comment", help: "any text", meaning: clearable(api.JobUpdate_COMMENT, text(func(c *jobChange) *string { return &c.Details.Comment }))},
		{name: "AdminComment", help: "an administrator's text",
			meaning: clearable(api.JobUpdate_ADMIN_COMMENT, text(func(c *jobChange) *string { return &c.Details.AdminComment }))},
		{name: "Extra", help: "more text", meaning: clearable(api.JobUpdate_EXTRA, text(func(c *jobChange) *string { return &c.Details.Extra }))},
		{name: "WCKey", help: "the workload key", meaning: clearable(api.JobUpdate_WCKEY, text(func(c *jobChange) *string { return &c.Details.Wckey }))},
		{name: "MailUser", help: "who gets mail", meaning: clearable(api.JobUpdate_MAIL_USER, text(func(c *jobChange) *string { return &c.Details.MailUser }))},
		{name: "MailType", help: "the events to send mail for", meaning: clearable(api.JobUpdate_MAIL_EVENTS, func(c *jobChange, v string) (err error) {
			c.Details.MailEvents, err = request.ParseMailEvents(v)
			return err
		})},
		{name: "StdIn", help: "the input file", meaning: path(func(l *job.Launch) *string { return &l.Stdin })},
		{name: "StdOut", help: "the output file", meaning: path(func(l *job.Launch) *string { return &l.Stdout })},
		{name: "StdErr", help: "the error file", meaning: path(func(l *job.Launch) *string { return &l.Stderr })},
		{name: "WorkDir", help: "the working folder", meaning: func(c *jobChange, v string) error {
			if !filepath.IsAbs(v) {
				return fmt.Errorf("%.80q is not an absolute path", v)
			}
			return request.SetText(&c.Launch.WorkDir, v)
		}},
	}
}

func scheduleKeys() vocabulary[jobSetter] {
	return vocabulary[jobSetter]{
		{name: "TimeLimit,Time", help: "the time limit, or with + or - a change to it", meaning: setTimeLimit},
		{name: "TimeMin", help: "the least time limit that will do", meaning: clearable(api.JobUpdate_TIME_MIN, func(c *jobChange, v string) (err error) {
			if v != "0" {
				c.Shape.TimeMin, err = timespec.ParseLimit(v)
			}
			return err
		})},
		{name: "StartTime,EligibleTime", help: "the earliest start", meaning: func(c *jobChange, v string) error {
			at, err := timespec.ParseInstant(v, c.now, timespec.Future)
			c.BeginAt = &at
			return err
		}},
		{name: "Deadline", help: "when the job must have ended", meaning: clearable(api.JobUpdate_DEADLINE, func(c *jobChange, v string) (err error) {
			c.Details.Deadline, err = timespec.ParseInstant(v, c.now, timespec.Future)
			return err
		})},
		{name: "Dependency", help: "what the job waits for", meaning: func(c *jobChange, v string) (err error) {
			if v == "0" {
				v = ""
			}
			c.Dependencies, err = job.ParseDependencies(v)
			return err
		}},
		{name: "Partition", help: "the partitions to wait in", meaning: func(c *jobChange, v string) error {
			if c.Partitions = slurm.List(v); len(c.Partitions) == 0 {
				return errors.New("name a partition; sinfo lists them")
			}
			return nil
		}},
		{name: "Nice", help: "how far to lower the job's priority", meaning: func(c *jobChange, v string) error {
			n, err := strconv.ParseInt(v, 10, 32)
			if err != nil {
				return fmt.Errorf("%.40q is not a whole number of at most nine digits", v)
			}
			c.Nice = new(int32(n))
			return nil
		}},
		{name: "ArrayTaskThrottle", help: "the most tasks that run at once, or 0", meaning: func(c *jobChange, v string) (err error) {
			if c.ArrayThrottle = new(uint32); v != "0" {
				*c.ArrayThrottle, err = request.ParseCount(v)
			}
			return err
		}},
		{name: "Requeue", help: "1 if the job may be requeued", meaning: func(c *jobChange, v string) error {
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

func shapeKeys() vocabulary[jobSetter] {
	return vocabulary[jobSetter]{
		{name: "NumNodes,ReqNodes", help: "the number of nodes, or a range", meaning: func(c *jobChange, v string) (err error) {
			c.Shape.MinNodes, c.Shape.MaxNodes, err = request.ParseNodes(v)
			return err
		}},
		{name: "NumTasks,ReqProcs", help: "the number of tasks", meaning: count(func(s *job.Shape) *uint32 { return &s.Tasks })},
		{name: "TasksPerNode", help: "the tasks on each node", meaning: count(func(s *job.Shape) *uint32 { return &s.TasksPerNode })},
		{name: "CPUsPerTask", help: "the CPUs of each task", meaning: count(func(s *job.Shape) *uint32 { return &s.CpusPerTask })},
		{name: "MinCPUsNode", help: "the fewest CPUs on a node", meaning: count(func(s *job.Shape) *uint32 { return &s.MinCpusPerNode })},
		{name: "ReqSockets", help: "the sockets on each node", meaning: count(func(s *job.Shape) *uint32 { return &s.SocketsPerNode })},
		{name: "ReqCores", help: "the cores in each socket", meaning: count(func(s *job.Shape) *uint32 { return &s.CoresPerSocket })},
		{name: "ReqThreads", help: "the threads of each core", meaning: count(func(s *job.Shape) *uint32 { return &s.ThreadsPerCore })},
		{name: "MinMemoryNode", help: "the memory on each node", meaning: memory(job.MemoryBasis_PER_NODE)},
		{name: "MinMemoryCPU", help: "the memory for each CPU", meaning: memory(job.MemoryBasis_PER_CPU)},
		{name: "MinTmpDiskNode", help: "the scratch space on each node", meaning: func(c *jobChange, v string) (err error) {
			if c.Shape.TmpDisk, err = resource.ParseMemory(v); err == nil && c.Shape.TmpDisk == 0 {
				return errors.New("the least is 1M")
			}
			return err
		}},
		{name: "Gres,TresPerNode", help: "the GPUs on each node", meaning: clearable(api.JobUpdate_GPUS, func(c *jobChange, v string) error {
			gpus, err := request.ParseGres(strings.TrimPrefix(v, "gres/"))
			c.Shape.GpuType, c.Shape.GpusPerNode = gpus.Type, gpus.Count
			return err
		})},
		{name: "Features", help: "the features required", meaning: clearable(api.JobUpdate_CONSTRAINT, text(func(c *jobChange) *string { return &c.Shape.Constraint }))},
		{name: "Prefer", help: "the features preferred", meaning: clearable(api.JobUpdate_PREFER, text(func(c *jobChange) *string { return &c.Shape.Prefer }))},
		{name: "ReqNodeList", help: "the nodes required", meaning: clearable(api.JobUpdate_REQUIRED_NODES, hosts(func(s *job.Shape) *string { return &s.RequiredNodes }))},
		{name: "ExcNodeList", help: "the nodes excluded", meaning: clearable(api.JobUpdate_EXCLUDED_NODES, hosts(func(s *job.Shape) *string { return &s.ExcludedNodes }))},
		{name: "OverSubscribe,Shared", help: "no to have whole nodes", meaning: clearable(api.JobUpdate_SHARING, func(c *jobChange, v string) error {
			yes, err := parseYes(v)
			if !yes {
				c.Shape.Sharing = job.Sharing_EXCLUSIVE
			}
			return err
		})},
		{name: "Contiguous", help: "yes to have consecutive nodes", meaning: clearable(api.JobUpdate_CONTIGUOUS, func(c *jobChange, v string) (err error) {
			c.Shape.Contiguous, err = parseYes(v)
			return err
		})},
		{name: "ReservationName", help: "the reservation", meaning: clearable(api.JobUpdate_RESERVATION, text(func(c *jobChange) *string { return &c.Shape.Reservation }))},
		{name: "Licenses", help: "the licences", meaning: clearable(api.JobUpdate_LICENSES, func(c *jobChange, v string) (err error) {
			c.Shape.Licenses, err = request.ParseLicenses(v)
			return err
		})},
	}
}
