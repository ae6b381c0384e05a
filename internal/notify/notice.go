package notify

import (
	"fmt"
	"slices"

	"quad/internal/cluster"
	"quad/internal/job"
)

// notice is news of a job that its owner asked for.
type notice struct {
	job *job.Job
	// news completes the sentence "Job 12 (name) ...".
	news string
	// array is set when the news is of a whole array.
	array *job.Progress
}

func wants(j *job.Job, events ...job.MailEvent) bool {
	return slices.ContainsFunc(j.Spec.Details.GetMailEvents(), func(e job.MailEvent) bool { return slices.Contains(events, e) })
}

// alone reports whether a job gets mail of its own, and not as part of an array.
func alone(j *job.Job) bool { return j.ArrayId == 0 || wants(j, job.MailEvent_MAIL_ARRAY_TASKS) }

// noticesOf returns the mail that an event calls for: one notice, or none.
func noticesOf(e cluster.Event) []notice {
	j := e.Job
	if j == nil || len(j.Spec.Details.GetMailEvents()) == 0 {
		return nil
	}
	n := notice{job: j}
	switch e.Kind {
	case cluster.JobStarted:
		if first := j.ArrayTask == j.Spec.Array.GetMin() && j.Attempt == 0; wants(j, job.MailEvent_MAIL_BEGIN) && (alone(j) || first) {
			n.news = "began"
		}
	case cluster.JobDoomed:
		if wants(j, job.MailEvent_MAIL_INVALID_DEPEND) {
			n.news = "can never start: its dependency cannot be met"
		}
	case cluster.JobEnded:
		if alone(j) {
			n.news = endingNews(j)
		}
	case cluster.ArrayEnded:
		if !alone(j) && (wants(j, job.MailEvent_MAIL_END) || e.Progress.Failed > 0 && wants(j, job.MailEvent_MAIL_FAIL)) {
			n.array, n.news = e.Progress, fmt.Sprintf("ended: %d of its %d tasks completed", e.Progress.Total-e.Progress.Failed, e.Progress.Total)
		}
	default:
	}
	if n.news == "" {
		return nil
	}
	return []notice{n}
}

func endingNews(j *job.Job) string {
	switch {
	case j.Superseded && wants(j, job.MailEvent_MAIL_REQUEUE):
		return "was requeued"
	case j.Superseded:
		return ""
	case j.State == job.State_COMPLETED && wants(j, job.MailEvent_MAIL_END):
		return "completed"
	case j.State == job.State_TIMEOUT && wants(j, job.MailEvent_MAIL_TIME_LIMIT, job.MailEvent_MAIL_END, job.MailEvent_MAIL_FAIL):
		return "reached its time limit"
	case j.Reason == job.Reason_DependencyNeverSatisfied && wants(j, job.MailEvent_MAIL_INVALID_DEPEND),
		j.State != job.State_COMPLETED && wants(j, job.MailEvent_MAIL_END, job.MailEvent_MAIL_FAIL):
		return "ended as " + j.State.String()
	}
	return ""
}

// marks are the shares of its time limit at which a job's owner can be told.
var marks = [...]struct {
	event   job.MailEvent
	percent int64
}{{job.MailEvent_MAIL_TIME_LIMIT_50, 50}, {job.MailEvent_MAIL_TIME_LIMIT_80, 80}, {job.MailEvent_MAIL_TIME_LIMIT_90, 90}}

// lastMark is the highest mark that a job has passed and wants mail for, or zero.
func lastMark(j *job.Job, now int64) (percent int64) {
	for _, mark := range marks {
		if wants(j, mark.event) && 100*j.Elapsed(now) >= mark.percent*j.TimeLimit() {
			percent = mark.percent
		}
	}
	return percent
}

// watchlist has the running jobs that want mail at a mark, with the last one told.
type watchlist map[job.ID]int64

func (w watchlist) add(j *job.Job, told int64) {
	if alone(j) && wants(j, marks[0].event, marks[1].event, marks[2].event) {
		w[j.Id] = told
	}
}

// resume watches the jobs that were running before a restart.
func (w watchlist) resume(view *cluster.View, now int64) {
	for j := range view.All() {
		if j.State.Active() {
			w.add(j, lastMark(j, now))
		}
	}
}

func (w watchlist) note(e cluster.Event) {
	if e.Kind == cluster.JobStarted {
		w.add(e.Job, 0)
	}
}

// due returns a notice for each job that has passed a mark, and forgets those that have ended.
func (w watchlist) due(view *cluster.View, now int64) (notices []notice) {
	for id, told := range w {
		delete(w, id)
		for j := range view.Named(id) {
			if j.Id != id || !j.State.Active() {
				continue
			}
			if w[id] = max(told, lastMark(j, now)); w[id] > told {
				notices = append(notices, notice{job: j, news: fmt.Sprintf("has used %d%% of its time limit", w[id])})
			}
		}
	}
	return notices
}
