package quad

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/why"
)

func whyCommand(c *console) *cobra.Command {
	return c.declareCSV(&cobra.Command{
		Use:   "why [JOB]",
		Short: "Say why a job waits and what would start it sooner, or why it ended",
		Long: `For a job that waits: everything in its way, its place in the queue, when it
should start, and each change that would start it sooner, with the command for it.
For a job that has ended: why, and what to ask for next time.

With no job named, it takes your newest waiting job, or else your newest.`,
		Example: `  quad why
  quad why 12
  quad why 12_3 --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_RECENT),
		RunE:              func(_ *cobra.Command, args []string) error { return c.why(args) },
	})
}

// subjectOf returns the job that the arguments name, or the caller's likeliest.
func (c *console) subjectOf(args []string) (*job.Ref, error) {
	refs, err := parseRefs(args)
	switch {
	case err != nil:
		return nil, err
	case len(refs) == 1:
		return refs[0], nil
	case len(refs) > 1:
		return nil, fmt.Errorf(`name one job at a time, as in "quad why %s"`, refs[0].Label())
	}
	page, err := c.list(&api.ListJobsRequest{Filter: &api.Filter{Mine: true}, Scope: api.ListJobsRequest_RECENT})
	if err != nil {
		return nil, err
	}
	slices.Reverse(page.Jobs)
	if len(page.Jobs) == 0 {
		return nil, errors.New(`you have no recent job; name one, as in "quad why 12" ("quad jobs --since now-7days" lists more)`)
	}
	at := slices.IndexFunc(page.Jobs, func(j *job.Job) bool { return j.State == job.State_PENDING })
	return &job.Ref{Id: page.Jobs[max(at, 0)].Family()}, nil
}

func (c *console) why(args []string) error {
	ref, err := c.subjectOf(args)
	if err != nil {
		return err
	}
	e, err := client.Call(c.Client(), api.Why, &api.JobRequest{Job: ref})
	switch {
	case err != nil:
		return err
	case c.json:
		return writeJSON(c, newWhyJSON(e))
	case c.csv:
		return whySheet(e).write(c)
	}
	p := c.newProse()
	p.introduce(e)
	if e.Waiting != nil {
		p.explainWait(e)
	}
	if len(e.Findings) > 0 {
		p.heading(findingsHeading(e.Job))
		for _, finding := range e.Findings {
			p.bullet(finding)
		}
	}
	if len(e.NextTime) > 0 {
		p.heading("Next time")
		for _, s := range e.NextTime {
			p.bullet(s.Reason)
			p.command(s.Options)
		}
	}
	return p.flush(c)
}

func findingsHeading(j *job.Job) string {
	switch {
	case j.State == job.State_PENDING:
		return "Its last run"
	case j.State.Ended():
		return "What happened"
	}
	return "What is happening"
}

func (p *prose) introduce(e *api.Explanation) {
	j := e.Job
	status := "is " + stateWords[j.State]
	switch {
	case j.State == job.State_PENDING:
		status = "has waited " + roughly(e.Now-max(j.SubmittedAt, min(j.EligibleAt, e.Now)))
	case j.State.Ended():
		status = fmt.Sprintf("ended %s ago: %s", roughly(e.Now-j.EndedAt), strings.ReplaceAll(stateWords[j.State], "-", " "))
	}
	p.paragraph("", stateColour(j.State), fmt.Sprintf("Job %s (%s) %s.", shorten(j.Label()), shorten(j.Spec.Name), status))
	facts := []string{resources(j.Totals()), "time limit " + timespec.Short(j.TimeLimit()), "partition " + j.Partition(), "user " + j.Spec.User}
	if j.Spec.Account != "" {
		facts = append(facts, "account "+j.Spec.Account)
	}
	p.paragraph("", faint, strings.Join(facts, " · "))
	if a := e.Array; a != nil {
		p.paragraph("", faint, fmt.Sprintf("Of %s: %d waiting, %d running, %d completed, %d ended otherwise.",
			count(a.Total, "task"), a.Total-a.Running-a.Ended, a.Running, a.Ended-a.Failed, a.Failed))
	}
}

// moment writes an instant from now on as people say it.
func moment(instant, now int64) string {
	if instant <= now {
		return "now"
	}
	at, today := time.Unix(instant, 0), time.Unix(now, 0)
	day := at.Format("on Mon 2 Jan")
	switch date(instant) {
	case date(now):
		day = "today"
	case date(today.AddDate(0, 0, 1).Unix()):
		day = "tomorrow"
	}
	return fmt.Sprintf("in %s (%s at %s)", roughly(instant-now), day, at.Format("15:04"))
}

func (p *prose) explainWait(e *api.Explanation) {
	w := e.Waiting
	p.heading("Why it waits")
	for _, b := range w.Blockers {
		if len(e.Job.Spec.Partitions) > 1 && b.Partition != "" {
			p.bullet("in " + b.Partition + ", " + b.Text)
		} else {
			p.bullet(b.Text)
		}
	}
	if len(w.Blockers) == 0 {
		p.bullet("nothing is in its way, so it is about to start")
	}
	if w.Place == 0 && w.ExpectedStart == 0 && len(w.Advice) == 0 {
		return
	}
	p.heading("When it starts")
	if w.Place > 0 {
		p.bullet(fmt.Sprintf("it is %s of %s waiting in %s%s", ordinal(w.Place), whole(float64(w.Waiting)), w.Partition, makeUp(w.Factors)))
	}
	if w.ExpectedStart == 0 {
		p.bullet("no start can be foreseen as things stand")
	} else {
		p.bullet(fmt.Sprintf("it should start %s, on %s, if every job runs to its time limit and none arrives ahead of it",
			moment(w.ExpectedStart, e.Now), shorten(w.ExpectedNodes)))
	}
	if len(w.Advice) > 0 {
		p.heading("To start it sooner")
	}
	for _, a := range w.Advice {
		gain := ""
		if w.ExpectedStart != 0 {
			gain = ", " + roughly(w.ExpectedStart-max(a.Start, e.Now)) + " sooner"
		}
		p.bullet(fmt.Sprintf("with %s it would start %s%s", a.Options, moment(a.Start, e.Now), gain))
		p.command(cmp.Or(updateCommand(e.Job, a), "cancel it, and submit it again with "+a.Options))
	}
}

// makeUp says where a priority comes from, largest part first.
func makeUp(f *why.Factors) string {
	type part struct {
		name   string
		points float64
	}
	points := func(t *why.Term) float64 { return math.Round(t.GetFactor() * float64(t.GetWeight())) }
	parts := []part{
		{"tier and policy", float64(f.GetSite())}, {"partition", points(f.GetPartitionTerm())}, {"QOS", points(f.GetQos())},
		{"fair share", points(f.GetFairShare())}, {"association", points(f.GetAssociation())}, {"size", points(f.GetJobSize())},
		{"age", points(f.GetAge())}, {"nice", -float64(f.GetNice())},
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.points, a.points) })
	var words []string
	for _, p := range parts {
		if p.points != 0 {
			words = append(words, p.name+" "+whole(p.points))
		}
	}
	if len(words) == 0 {
		return ""
	}
	return fmt.Sprintf(", with priority %s (%s)", whole(float64(f.Priority)), strings.Join(words, ", "))
}

// updateCommand is the command that follows advice and keeps the job's place. It
// is empty for a change that scontrol cannot make.
func updateCommand(j *job.Job, a *why.Advice) string {
	name, value, _ := strings.Cut(a.Options, "=")
	key := map[string]string{
		"--time": "TimeLimit=", "--partition": "Partition=", "--mem": "MinMemoryNode=", "--mem-per-cpu": "MinMemoryCPU=",
		"--nodes": "NumNodes=", "--ntasks": "NumTasks=", "--ntasks-per-node": "TasksPerNode=", "--cpus-per-task": "CPUsPerTask=",
		"--gpus-per-node": strings.TrimSuffix("Gres=gpu:"+a.Shape.GetGpuType(), ":") + ":",
		"no --exclusive":  "OverSubscribe=yes",
	}[name]
	if key == "" {
		return ""
	}
	id := j.Label()
	if j.WaitingTasks != nil {
		id = "'" + (&job.Ref{Id: j.ArrayId, Tasks: j.WaitingTasks}).Label() + "'"
	}
	return "scontrol update JobId=" + id + " " + key + value
}
