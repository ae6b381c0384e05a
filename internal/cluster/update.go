package cluster

import (
	"cmp"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/timespec"
	"quad/internal/wire"
)

// update changes the fields of jobs. Records that shared a spec share the new one.
func (c *Cluster) update(caller Caller, u *api.JobUpdate, past Past) (action, error) {
	if u == nil {
		return nil, refusal.New(refusal.Code_Invalid, "the update names nothing to change")
	}
	if err := c.checkDependencies(u.Dependencies, nil, past); err != nil {
		return nil, err
	}
	type origin struct {
		spec    *job.Spec
		running bool
	}
	revised := map[origin]*job.Spec{}
	return func(j *job.Job) (func(*job.Job), error) {
		if err := c.checkUpdate(caller, j, u, past); err != nil {
			return nil, err
		}
		from := origin{j.Spec, active(j)}
		if revised[from] == nil {
			spec, err := c.revise(caller, j, u)
			if err != nil {
				return nil, err
			}
			revised[from] = spec
		}
		if spec := revised[from]; !active(j) && (spec.Account != j.Spec.Account || spec.Qos != j.Spec.Qos || len(u.Partitions) > 0) {
			if err := c.scheduler().AdmitCount(j.Spec, spec, j.Count()); err != nil {
				return nil, err
			}
		}
		return func(j *job.Job) {
			limit := newTimeLimit(j.TimeLimit(), u)
			if j.Spec = revised[from]; j.Spec.Id == 0 {
				c.keepSpec(j.Spec)
			}
			if active(j) {
				allocation := *j.Allocation
				j.Allocation, allocation.TimeLimit = &allocation, limit
				c.put(j)
				c.steer(j)
				return
			}
			if u.BeginAt != nil {
				j.BeginAt = max(*u.BeginAt, 0)
			}
			if u.Dependencies != nil {
				c.await(j, u.Dependencies, past)
			} else {
				c.settle(j)
			}
		}, nil
	}, nil
}

func newTimeLimit(old int64, u *api.JobUpdate) int64 {
	if u.TimeLimit != nil {
		old = min(*u.TimeLimit, timespec.Unlimited)
	}
	if old == timespec.Unlimited {
		return old
	}
	return min(old+min(u.TimeLimitChange, timespec.Unlimited), timespec.Unlimited)
}

func (c *Cluster) checkUpdate(caller Caller, j *job.Job, u *api.JobUpdate, past Past) error {
	limit := newTimeLimit(j.TimeLimit(), u)
	switch {
	case limit <= 0:
		return refusal.New(refusal.Code_Invalid, "that would leave job %s no time at all", j.Label()).WithHint("to end it, use scancel")
	case u.ArrayThrottle != nil && j.ArrayId == 0:
		return refusal.New(refusal.Code_Invalid, "job %s is not an array, so it has no throttle", j.Label())
	case !active(j):
		return c.checkDependencies(u.Dependencies, j, past)
	case needsWaitingJob(u):
		return refusal.New(refusal.Code_WrongState, "Job is no longer pending execution: job %s has started", j.Label()).
			WithHint("only its name, comments, mail, requeue setting and time limit can change now")
	case limit > j.TimeLimit() && !caller.Admin:
		return refusal.New(refusal.Code_Denied, "Access/permission denied: job %s is running with a time limit of %s, which only an administrator may raise",
			j.Label(), timespec.Short(j.TimeLimit()))
	}
	return nil
}

func needsWaitingJob(u *api.JobUpdate) bool {
	for _, field := range u.Clear {
		if field <= api.JobUpdate_TIME_MIN {
			return true
		}
	}
	return len(u.Partitions) > 0 || u.Account != nil || u.Qos != nil || u.BeginAt != nil || u.Dependencies != nil ||
		u.Shape.SizeVT() > 0 || u.Launch.SizeVT() > 0 || u.Details.GetDeadline() != 0
}

// revise returns j's spec as updated and checked, without an ID.
func (c *Cluster) revise(caller Caller, j *job.Job, u *api.JobUpdate) (*job.Spec, error) {
	spec := j.Spec.CloneVT()
	spec.Id = 0
	for _, field := range u.Clear {
		clearField(spec, field)
	}
	setIfGiven(&spec.Name, u.Name)
	setIfGiven(&spec.Account, u.Account)
	setIfGiven(&spec.Qos, u.Qos)
	setIfGiven(&spec.Nice, u.Nice)
	setIfGiven(&spec.Priority, u.Priority)
	spec.TimeLimit = newTimeLimit(spec.TimeLimit, u)
	if len(u.Partitions) > 0 {
		spec.Partitions = u.Partitions
	}
	if spec.Array != nil {
		setIfGiven(&spec.Array.Throttle, u.ArrayThrottle)
	}

	if u.Shape.GetMemoryBasis() != job.MemoryBasis_MEMORY_UNSET {
		clearField(spec, api.JobUpdate_MEMORY)
	}
	if len(u.Shape.GetLicenses()) > 0 {
		clearField(spec, api.JobUpdate_LICENSES)
	}
	if len(u.Details.GetMailEvents()) > 0 {
		clearField(spec, api.JobUpdate_MAIL_EVENTS)
	}
	given := u.Launch
	launch := &job.Launch{WorkDir: given.GetWorkDir(), Stdin: given.GetStdin(), Stdout: given.GetStdout(), Stderr: given.GetStderr()}
	if launch.SizeVT() != given.SizeVT() {
		return nil, refusal.New(refusal.Code_Invalid, "of how a job is launched, only its folder and its three files can change")
	}
	if err := cmp.Or(merge(spec.Shape, u.Shape), merge(spec.Details, u.Details), merge(spec.Launch, launch)); err != nil {
		return nil, err
	}
	spec.Details.Group = j.Spec.Details.Group

	if err := checkPrivileges(caller, j.Spec, spec); err != nil {
		return nil, err
	}
	if active(j) {
		return spec, checkText(spec)
	}
	_, err := c.admit(caller, spec)
	return spec, err
}

func setIfGiven[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// merge sets the fields of dst that are not zero in src, as decoding does.
func merge[M wire.Message](dst, src M) error {
	encoded := make([]byte, src.SizeVT())
	if _, err := src.MarshalToSizedBufferVT(encoded); err != nil {
		return err
	}
	return dst.UnmarshalVT(encoded)
}

func clearField(spec *job.Spec, field api.JobUpdate_Field) {
	shape, details := spec.Shape, spec.Details
	switch field {
	case api.JobUpdate_MEMORY:
		shape.MemoryBasis, shape.Memory = job.MemoryBasis_MEMORY_UNSET, 0
	case api.JobUpdate_GPUS:
		shape.Gpus, shape.GpusPerNode, shape.GpusPerTask, shape.GpuType = 0, 0, 0, ""
	case api.JobUpdate_SHARING:
		shape.Sharing = job.Sharing_SHARED
	case api.JobUpdate_CONSTRAINT:
		shape.Constraint = ""
	case api.JobUpdate_PREFER:
		shape.Prefer = ""
	case api.JobUpdate_REQUIRED_NODES:
		shape.RequiredNodes = ""
	case api.JobUpdate_EXCLUDED_NODES:
		shape.ExcludedNodes = ""
	case api.JobUpdate_CONTIGUOUS:
		shape.Contiguous = false
	case api.JobUpdate_RESERVATION:
		shape.Reservation = ""
	case api.JobUpdate_LICENSES:
		shape.Licenses = nil
	case api.JobUpdate_TIME_MIN:
		shape.TimeMin = 0
	case api.JobUpdate_COMMENT:
		details.Comment = ""
	case api.JobUpdate_ADMIN_COMMENT:
		details.AdminComment = ""
	case api.JobUpdate_WCKEY:
		details.Wckey = ""
	case api.JobUpdate_EXTRA:
		details.Extra = ""
	case api.JobUpdate_DEADLINE:
		details.Deadline = 0
	case api.JobUpdate_MAIL_EVENTS:
		details.MailEvents = nil
	case api.JobUpdate_MAIL_USER:
		details.MailUser = ""
	}
}
