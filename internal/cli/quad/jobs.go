package quad

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// selection is the flags that pick jobs, for jobs and cancel.
type selection struct {
	names, partitions, states []string
}

func (s *selection) declare(c *console, command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVarP(&s.names, "name", "n", nil, "only jobs with this `name`")
	flags.StringSliceVarP(&s.partitions, "partition", "p", nil, "only jobs in these `partitions`")
	flags.StringSliceVarP(&s.states, "state", "s", nil, "only jobs in these `states`, such as waiting or running")
	completeFlag(command, "partition", c.completePartitions)
	completeFlag(command, "state", completeWords(stateWords[:]...))
}

// filter selects the jobs named, or else the caller's own.
func (s *selection) filter(args []string) (*api.Filter, error) {
	refs, err := parseRefs(args)
	if err != nil {
		return nil, err
	}
	states, err := parseStates(s.states)
	return &api.Filter{Jobs: refs, Names: s.names, Partitions: s.partitions, States: states, Mine: len(refs) == 0}, err
}

type jobsFlags struct {
	selection
	users            []string
	everyone, active bool
	since            string
}

func jobsCommand(c *console) *cobra.Command {
	var f jobsFlags
	command := &cobra.Command{
		Use:   "jobs [JOB...]",
		Short: "List your jobs, and why they wait or failed",
		Long: `List your jobs that wait, run or ended lately, and why they wait or failed.
The ended tasks of an array share a line for each state; name the array to see each.`,
		Example: `  quad jobs
  quad jobs 12                                   one job, or every task of an array
  quad jobs --since yesterday --state failed
  quad jobs --all-users --active --partition gpu`,
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_RECENT),
		RunE:              func(_ *cobra.Command, args []string) error { return c.jobs(&f, args) },
	}
	f.declare(c, command)
	flags := command.Flags()
	flags.StringSliceVarP(&f.users, "user", "u", nil, "the jobs of these `users`")
	flags.BoolVarP(&f.everyone, "all-users", "a", false, "everyone's jobs")
	flags.BoolVar(&f.active, "active", false, "only jobs that have not ended")
	flags.StringVar(&f.since, "since", "", "look back to this `time`, such as yesterday, now-3days or 2027-03-04")
	command.MarkFlagsMutuallyExclusive("user", "all-users")
	command.MarkFlagsMutuallyExclusive("active", "since")
	return command
}

func (c *console) jobs(f *jobsFlags, args []string) error {
	filter, err := f.filter(args)
	if err != nil {
		return err
	}
	filter.Users, filter.Mine = f.users, filter.Mine && !f.everyone && len(f.users) == 0
	request := &api.ListJobsRequest{Filter: filter, Scope: api.ListJobsRequest_RECENT, Parts: &api.Parts{Launch: c.json}}
	if f.active {
		request.Scope = api.ListJobsRequest_QUEUE
	} else if f.since != "" {
		request.Scope = api.ListJobsRequest_HISTORY
		if request.Since, err = timespec.ParseInstant(f.since, time.Now(), timespec.Past); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	}
	page, err := c.list(request)
	if err != nil {
		return err
	}
	if len(filter.States) > 0 { // the history also selects by the states that a job was once in
		page.Jobs = slices.DeleteFunc(page.Jobs, func(j *job.Job) bool { return !slices.Contains(filter.States, j.State) })
	}
	switch {
	case c.json:
		return c.writeJobs(page.Jobs, page.Now)
	case len(page.Jobs) == 0:
		c.say(faint, `no jobs; start one with "quad run -- COMMAND", or look further back with --since`)
		return nil
	}
	return c.printJobs(page, !filter.Mine, len(filter.Jobs) == 0)
}

// list returns a whole listing, and refuses an ID that no job ever had.
func (c *console) list(request *api.ListJobsRequest) (*api.JobPage, error) {
	page, err := c.Client().ListJobs(request)
	if err == nil && len(page.Unknown) > 0 {
		return nil, noSuchJob(&job.Ref{Id: page.Unknown[0]})
	}
	return page, err
}

// listNamed returns the jobs and tasks named, with their Launch, however old.
func (c *console) listNamed(refs ...*job.Ref) (*api.JobPage, error) {
	page, err := c.list(&api.ListJobsRequest{Filter: &api.Filter{Jobs: refs}, Scope: api.ListJobsRequest_RECENT, Parts: &api.Parts{Launch: true}})
	if err == nil && len(page.Jobs) == 0 {
		return nil, noSuchJob(refs[0])
	}
	return page, err
}

func noSuchJob(ref *job.Ref) error {
	return refusal.New(refusal.Code_UnknownJob, "there is no job %s", ref.Label()).WithHint(`"quad jobs" lists yours`)
}

// line is a line of the table: a job, or the tasks of an array that ended alike.
type line struct {
	*job.Job
	tasks []uint32
}

func foldEndedTasks(jobs []*job.Job, fold bool) []*line {
	type outcome struct {
		array job.ID
		state job.State
	}
	var lines []*line
	shared := map[outcome]*line{}
	for _, j := range jobs {
		key := outcome{j.ArrayId, j.State}
		if !fold || !j.IsTask() || !j.State.Ended() {
			lines = append(lines, &line{Job: j})
			continue
		}
		if shared[key] == nil {
			shared[key] = &line{Job: j}
			lines = append(lines, shared[key])
		}
		shared[key].tasks = append(shared[key].tasks, j.ArrayTask)
	}
	return lines
}

func (c *console) printJobs(page *api.JobPage, withUser, fold bool) error {
	const userColumn = 3
	columns := func(cells ...string) []string {
		if withUser {
			return cells
		}
		return slices.Delete(cells, userColumn, userColumn+1)
	}
	t := c.newTable(columns("JOB", "STATE", "NAME", "USER", "PARTITION", "RESOURCES", "TIME", "NOTE")...)
	for _, l := range foldEndedTasks(page.Jobs, fold) {
		label, elapsed, note := l.Label(), "", remark(l.Job)
		if l.StartedAt != 0 {
			elapsed, note = timespec.Short(l.Elapsed(page.Now)), cmp.Or(note, "on "+l.Allocation.NodeList())
		}
		if len(l.tasks) > 1 {
			label = (&job.Ref{Id: l.ArrayId, Tasks: job.IndexesOf(slices.Values(l.tasks))}).Label()
			elapsed, note = "", fmt.Sprintf("%d tasks; \"quad jobs %d\" lists each", len(l.tasks), l.ArrayId)
		}
		t.add(stateColour(l.State), columns(shorten(label), stateWords[l.State], shorten(l.Spec.Name),
			l.Spec.User, l.Partition(), resources(l.Totals()), elapsed, note)...)
	}
	return t.flush()
}

// resources writes totals as in "4 CPUs, 8G, 1 GPU".
func resources(t *job.Totals) string {
	parts := []string{count(t.GetCpus(), "CPU"), resource.FormatMemory(t.GetMemory())}
	if t.GetGpus() > 0 {
		parts = append(parts, count(t.Gpus, "GPU"))
	}
	if t.GetNodes() > 1 {
		parts = append(parts, count(t.Nodes, "node"))
	}
	return strings.Join(parts, ", ")
}
