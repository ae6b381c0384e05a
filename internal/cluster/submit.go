package cluster

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/timespec"
)

// defaultUmask keeps the files of a job that gives none from being writable by all.
const defaultUmask = 0o022

// Submit queues a job or an array. The request's spec, whose Launch must already
// have the digests of the script and environment, becomes the cluster's.
func (c *Cluster) Submit(caller Caller, request *api.SubmitRequest, past Past) (*api.SubmitReply, error) {
	j, warnings, err := c.Consider(caller, request, past)
	if err != nil {
		return nil, err
	}
	c.keepSpec(j.Spec)
	j.Id = c.newJobID()
	if j.WaitingTasks != nil {
		j.ArrayId = j.Id
		c.arrays[j.Id] = newArray(nil)
	}
	c.note(Event{Kind: JobSubmitted, Job: j})
	c.await(j, request.Dependencies, past)
	c.followUp()
	return &api.SubmitReply{Id: j.Id, Warnings: warnings, Cluster: c.settings.Cluster}, nil
}

// Consider checks a submission, and returns the job that it would make, without
// an ID or dependencies. It changes nothing.
func (c *Cluster) Consider(caller Caller, request *api.SubmitRequest, past Past) (_ *job.Job, warnings []string, _ error) {
	spec := request.Spec
	if err := c.checkDependencies(request.Dependencies, nil, past); err != nil {
		return nil, nil, err
	}
	spec.Uid, spec.Gid, spec.User = caller.UID, caller.GID, caller.User
	spec.Shape = cmp.Or(spec.Shape, &job.Shape{})
	spec.Details = cmp.Or(spec.Details, &job.Details{})
	spec.Details.Group = caller.Group
	spec.Launch.Umask = cmp.Or(spec.Launch.Umask, new(uint32(defaultUmask)))
	spec.Details.Requeue = cmp.Or(spec.Details.Requeue, &c.settings.Jobs.Requeue)
	if spec.Kind != job.Kind_BATCH {
		if (spec.Kind != job.Kind_TETHERED && spec.Kind != job.Kind_PARKED) || request.Tasks != nil {
			return nil, nil, refusal.New(refusal.Code_Invalid, "only a batch job can be an array, and there are three kinds of job")
		}
		spec.Details.Requeue = new(false)
	}
	if err := c.describeArray(spec, request.Tasks); err != nil {
		return nil, nil, err
	}
	if err := checkPrivileges(caller, &job.Spec{}, spec); err != nil {
		return nil, nil, err
	}
	warnings, err := c.admit(caller, spec)
	if err != nil {
		return nil, nil, err
	}

	j := &job.Job{Spec: spec, WaitingTasks: request.Tasks, BeginAt: max(request.BeginAt, 0), SubmittedAt: c.now}
	if request.Hold {
		j.Hold = job.Hold_HELD_BY_USER
	}
	if last := lastStart(j); last != 0 && max(c.now, j.BeginAt) > last {
		return nil, nil, refusal.New(refusal.Code_Invalid, "a job with a time limit of %s cannot end by its deadline", timespec.Short(spec.TimeLimit)).
			WithHint("give a later --deadline, a shorter --time, or a --time-min")
	}
	if queued, most := c.waiting+c.active, c.settings.Jobs.MaxJobs; queued+uint64(j.Count()) > most {
		return nil, nil, refusal.New(refusal.Code_QueueFull, "the queue holds %d jobs, and %d more would pass its limit of %d", queued, j.Count(), most).
			WithHint("submit again when some have ended, or ask an administrator to raise jobs.max_jobs")
	}
	if err := c.scheduler().AdmitCount(nil, spec, j.Count()); err != nil {
		return nil, nil, err
	}
	return j, append(warnings, c.termWarnings(spec)...), nil
}

func (c *Cluster) keepSpec(spec *job.Spec) {
	c.counters.Spec++
	if spec.Id = c.counters.Spec; len(c.jobs) >= longQueue {
		c.interner.share(spec)
	}
	c.outbox.Specs = append(c.outbox.Specs, spec)
}

func (c *Cluster) describeArray(spec *job.Spec, tasks *job.Indexes) error {
	if tasks == nil {
		spec.Array = nil
		return nil
	}
	if !tasks.Valid() {
		return refusal.New(refusal.Code_Invalid, "Invalid job array specification: the ranges must rise, and not overlap")
	}
	if size := c.settings.Jobs.MaxArraySize; tasks.Last() >= size {
		return refusal.New(refusal.Code_TooLarge, "Invalid job array specification: the index %d is above %d, the highest that this site allows", tasks.Last(), int64(size)-1).
			WithHint("use lower indexes and add an offset in the script, or submit several arrays")
	}
	spec.Array = &job.Array{Count: uint32(tasks.Len()), Min: tasks.First(), Max: tasks.Last(), Step: 1, Throttle: spec.Array.GetThrottle()}
	if len(tasks.Ranges) == 1 {
		spec.Array.Step = tasks.Ranges[0].Step
	}
	return nil
}

// checkPrivileges refuses a change from old to spec that only an administrator may make.
func checkPrivileges(caller Caller, old, spec *job.Spec) error {
	switch {
	case caller.Admin:
	case spec.Nice < min(old.Nice, 0):
		return refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may give a negative nice value").
			WithHint("give your other jobs a positive one instead")
	case spec.Priority != old.Priority:
		return refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may set a job's priority").
			WithHint("to order your own jobs, give the later ones a positive nice value")
	case spec.Details.AdminComment != old.Details.GetAdminComment():
		return refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may set the administrator's comment")
	}
	return nil
}

// admit checks a spec that is to wait in the queue, and fills in its defaults.
func (c *Cluster) admit(caller Caller, spec *job.Spec) (warnings []string, err error) {
	if err := checkText(spec); err != nil {
		return nil, err
	}
	if warnings, err = c.scheduler().Admit(spec); err != nil {
		return nil, err
	}
	isMember := func(group string) bool { return slices.Contains(caller.Groups, group) }
	for _, p := range c.layout.Partitions {
		if len(p.AllowGroups) > 0 && !caller.Admin && slices.Contains(spec.Partitions, p.Name) && !slices.ContainsFunc(p.AllowGroups, isMember) {
			return nil, refusal.New(refusal.Code_Denied, "User's group not permitted to use this partition: %q is for the groups %s", p.Name, strings.Join(p.AllowGroups, ", ")).
				WithHint("choose another partition, or ask to join one of them")
		}
	}
	return warnings, nil
}

// checkText refuses text that is too long, or that no process could be given.
func checkText(spec *job.Spec) error {
	launch, details := spec.Launch, spec.Details
	if size := spec.SizeVT(); size > job.MaxSpecBytes {
		return refusal.New(refusal.Code_TooLarge, "the job's arguments and options take %d bytes, over the limit of %d", size, job.MaxSpecBytes).
			WithHint("put long arguments in a file")
	}
	if !filepath.IsAbs(launch.WorkDir) {
		return refusal.New(refusal.Code_Invalid, "the working folder %.80q is not an absolute path", launch.WorkDir)
	}
	for _, field := range [...]struct{ name, text string }{
		{"name", spec.Name}, {"account", spec.Account}, {"QOS", spec.Qos}, {"comment", details.Comment},
		{"administrator's comment", details.AdminComment}, {"wckey", details.Wckey}, {"extra text", details.Extra},
		{"mail address", details.MailUser}, {"working folder", launch.WorkDir}, {"submission folder", launch.SubmitDir},
		{"submission host", launch.SubmitHost}, {"input file", launch.Stdin}, {"output file", launch.Stdout}, {"error file", launch.Stderr},
	} {
		if len(field.text) > job.MaxTextBytes {
			return refusal.New(refusal.Code_TooLarge, "the job's %s is %d bytes long, over the limit of %d", field.name, len(field.text), job.MaxTextBytes).
				WithHint("shorten it")
		}
		if hasZero(field.text) {
			return refusal.New(refusal.Code_Invalid, "the job's %s holds a zero byte", field.name)
		}
	}
	if slices.ContainsFunc(spec.Arguments, hasZero) {
		return refusal.New(refusal.Code_Invalid, "an argument of the job holds a zero byte")
	}
	return nil
}

func hasZero(text string) bool { return strings.IndexByte(text, 0) >= 0 }
