package cluster

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/sched"
	"quad/internal/timespec"
	"quad/internal/why"
)

// maxNamedConditions is how many of a job's dependencies are explained one by one.
const maxNamedConditions = 10

// Why lists all that keeps a job in the view waiting. It plays the queue
// through, and so takes a while.
func (v *View) Why(j *job.Job, now int64) *why.Answer {
	running, waiting := v.contenders()
	answer := sched.Why(v.standing.Resume(v.Layout), running, waiting, j, now)
	own := v.ownBlockers(j, now)
	if !eligible(j) && j.Reason != job.Reason_BeginTime {
		// When it will join the queue is unknown, and so is all that depends on that.
		answer = &why.Answer{Factors: answer.Factors, Blockers: slices.DeleteFunc(answer.Blockers, func(b *why.Blocker) bool {
			return b.Reason == job.Reason_Priority || b.Reason == job.Reason_Resources
		})}
	}
	answer.Blockers = append(own, answer.Blockers...)
	return answer
}

// ownBlockers is what keeps a job from the scheduler.
func (v *View) ownBlockers(j *job.Job, now int64) (blockers []*why.Blocker) {
	add := func(reason job.Reason, format string, args ...any) {
		blockers = append(blockers, &why.Blocker{Reason: reason, Text: fmt.Sprintf(format, args...)})
	}
	switch j.Hold {
	case job.Hold_HELD_BY_USER:
		add(job.Reason_JobHeldUser, "it is held; scontrol release %d lets it go", j.Id)
	case job.Hold_HELD_BY_ADMIN:
		add(job.Reason_JobHeldAdmin, "an administrator holds it, and only one can release it")
	}
	conditions := j.Dependencies.GetList()
	if len(conditions) > 1 && j.Dependencies.Any {
		add(job.Reason_Dependency, "any one of its %d dependencies is enough", len(conditions))
	}
	for _, cond := range conditions[:min(len(conditions), maxNamedConditions)] {
		if cond.Failed {
			add(job.Reason_DependencyNeverSatisfied, "%s can never be met, since that job has ended otherwise (see quad why %d)", cond.Text(), cond.Job)
		} else {
			add(job.Reason_Dependency, "%s", v.describeCondition(j, cond))
		}
	}
	if more := len(conditions) - maxNamedConditions; more > 0 {
		add(job.Reason_Dependency, "it has %d more dependencies; scontrol show job %d lists them", more, j.Id)
	}
	if neverSatisfied(j.Dependencies) {
		add(job.Reason_DependencyNeverSatisfied, "it will wait until it is cancelled, or freed by scontrol update JobId=%d Dependency=", j.Id)
	}
	if j.BeginAt > now {
		add(job.Reason_BeginTime, "it may not begin before %s, which is in %s", timespec.Format(j.BeginAt), timespec.Short(j.BeginAt-now))
	}
	if j.Reason == job.Reason_JobArrayTaskLimit {
		add(j.Reason, "its array runs at most %d tasks at once, and earlier ones have those places; scontrol update JobId=%d ArrayTaskThrottle=N changes that",
			j.Spec.Array.Throttle, j.ArrayId)
	}
	return blockers
}

var awaited = map[job.Condition_Kind]string{
	job.Condition_AFTER: "start", job.Condition_AFTER_ANY: "end", job.Condition_AFTER_OK: "succeed", job.Condition_AFTER_NOT_OK: "fail",
	job.Condition_AFTER_CORRESPONDING: "succeed, task by task",
}

func (v *View) describeCondition(j *job.Job, cond *job.Condition) string {
	if isSingleton(cond) {
		return fmt.Sprintf("it is a singleton, and waits for the other jobs of %s that are named %q", j.Spec.User, j.Spec.Name)
	}
	ref := &job.Ref{Id: cond.Job}
	others := slices.Collect(v.Named(cond.Job))
	if cond.Task != nil {
		ref.Tasks = job.Index(*cond.Task)
		others = slices.DeleteFunc(others, func(other *job.Job) bool { return !other.Tasks().Has(*cond.Task) })
	}
	text := fmt.Sprintf("it waits for job %s to %s", ref.Label(), awaited[cond.Kind])
	if len(others) == 0 {
		return text
	}
	last := *others[len(others)-1]
	if v.Explain(&last); last.State == job.State_PENDING {
		return fmt.Sprintf("%s, and that waits too (%s; see quad why %d)", text, last.Reason, last.Id)
	}
	text += ", and that is " + strings.ToLower(last.State.String())
	if due := last.DueAt(v.now); due != 0 && len(others) == 1 {
		text += ", until " + timespec.Format(due) + " at the latest"
	}
	return text
}
