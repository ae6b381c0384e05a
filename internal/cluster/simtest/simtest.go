// Package simtest drives the real core and the real store in virtual time, with
// nodes that obey their orders at once. Scenarios read in a user's words, and
// never sleep.
package simtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/site"
	"quad/internal/store"
)

// Epoch is when every scenario begins: 2030-01-07, a Monday, at midnight UTC.
const Epoch = 1893974400

// T is what simtest needs of a test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Cluster is a simulated cluster.
type Cluster struct {
	Core     *cluster.Cluster
	Store    *store.Store
	Settings *site.Settings
	Now      int64
	// Launches counts how often each run's script was started.
	Launches map[Run]int
	// Events is all that has been noted.
	Events []cluster.Event
	// Lingering nodes leave a job that is told to stop running, until Exit.
	Lingering bool
	// Warnings are those of the last submission.
	Warnings []string

	t     T
	nodes map[string]*machine
}

// New starts a cluster with one line for each group of nodes, such as
// "n[1-2] cpus=4 memory=8G gpus=a100:2". A line that begins otherwise than with
// a letter, such as "[[partition]]" or "\n", and all after it, are settings.
func New(t T, lines ...string) *Cluster {
	t.Helper()
	settings, err := site.Parse([]byte(settingsText(lines)))
	c := &Cluster{t: t, Settings: settings, Now: Epoch, Launches: map[Run]int{}, nodes: map[string]*machine{}}
	c.must(err)
	dir, err := os.MkdirTemp("", "simtest")
	c.must(err)
	c.Store, err = store.Open(context.Background(), filepath.Join(dir, "quad.db"))
	c.must(err)
	t.Cleanup(func() { c.must(errors.Join(c.Store.Close(), os.RemoveAll(dir))) })
	for _, n := range settings.Nodes {
		c.nodes[n.Name] = &machine{name: n.Name, runs: map[Run]*running{}, connected: true}
	}
	c.Restart()
	return c
}

func settingsText(lines []string) string {
	var nodes strings.Builder
	for i, line := range lines {
		if line[0] < 'a' || line[0] > 'z' {
			return strings.Join(lines[i:], "\n") + "\n" + nodes.String()
		}
		words := strings.Fields(line)
		values := map[string]string{"memory": `"64G"`}
		for _, word := range words[1:] {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "memory":
				values[key] = fmt.Sprintf("%q", value)
			case "gpus", "features":
				values[key] = `["` + strings.ReplaceAll(value, ",", `", "`) + `"]`
			default:
				values[key] = value
			}
		}
		fmt.Fprintf(&nodes, "[[node]]\nnames = %q\n", words[0])
		for key, value := range values {
			fmt.Fprintf(&nodes, "%s = %s\n", key, value)
		}
	}
	return nodes.String()
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

// Caller is the account of that name: "root", or "user1" to "user9".
func Caller(name string) cluster.Caller {
	if name == "root" {
		return cluster.Caller{User: name, Group: name, Admin: true}
	}
	id := 1000 + uint32(name[len(name)-1]-'0')
	return cluster.Caller{UID: id, GID: id, User: name, Group: name}
}

// Reload replaces the core by what the store holds, before any node has said hello.
func (c *Cluster) Reload() {
	saved, err := c.Store.Load(context.Background())
	c.must(err)
	c.Core = cluster.Load(c.Settings, saved, c.Now)
}

// Restart restarts the controller. The nodes that were connected come back.
func (c *Cluster) Restart() {
	c.Reload()
	for _, n := range c.Settings.Nodes {
		if m := c.nodes[n.Name]; m.connected {
			c.must(c.Core.Greet(m.hello()))
		}
	}
	c.Settle()
}

// Settle does what the controller's loop does, until nothing more happens.
func (c *Cluster) Settle() {
	for busy := true; busy; {
		c.Core.Schedule()
		changes := c.Core.TakeChanges()
		if changes.NeedStoring() {
			c.must(c.Store.Commit(store.Batch{Changes: changes}))
		}
		c.Events, busy = append(c.Events, changes.Events...), false
		for _, n := range c.Settings.Nodes {
			if m := c.nodes[n.Name]; m.connected {
				m.obey(c, changes.Orders[n.Name])
				if len(m.ended) > 0 {
					busy = true
					c.Core.Hear(n.Name, &api.Report{Ended: slices.Clone(m.ended)})
				}
			}
		}
	}
}

// Advance lets time pass. Jobs run until their time limits.
func (c *Cluster) Advance(d time.Duration) {
	for end := c.Now + int64(d.Seconds()); c.Now < end; {
		next := end
		if at := c.Core.NextAlarm(); at != 0 {
			next = min(next, at)
		}
		for _, m := range c.nodes {
			next = min(next, m.nextLimit())
		}
		c.Now = max(next, c.Now+1)
		c.Core.Advance(c.Now)
		for _, m := range c.nodes {
			m.enforceLimits(c.Now)
		}
		c.Settle()
	}
}

// Request builds a submission from sbatch's options. Its "--array" takes indexes
// and a throttle, and its "--begin" a duration from now.
func (c *Cluster) Request(options string) *api.SubmitRequest {
	c.t.Helper()
	r := request.New()
	var args []string
	for word := range strings.FieldsSeq(options) {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "--array":
			list, throttle, _ := strings.Cut(value, "%")
			tasks, err := job.ParseIndexes(list)
			c.must(err)
			r.Submit.Tasks, r.Spec.Array = tasks, &job.Array{}
			_, _ = fmt.Sscan(throttle, &r.Spec.Array.Throttle) // none is zero
		case "--begin", "--deadline":
			d, err := time.ParseDuration(value)
			c.must(err)
			args = append(args, name+"="+time.Unix(c.Now, 0).Add(d).Format(time.RFC3339))
		case "--no-requeue":
			r.Details.Requeue = new(false)
		default:
			args = append(args, word)
		}
	}
	uses, _, err := request.Options.Scan(args, option.Mixed)
	c.must(err)
	_, err = option.Apply(r, uses)
	c.must(err)
	_, err = r.Finish()
	c.must(err)
	r.Launch.WorkDir = "/"
	return r.Submit
}

// Submit submits a job that must be accepted.
func (c *Cluster) Submit(user, options string) job.ID {
	c.t.Helper()
	id, err := c.TrySubmit(user, options)
	c.must(err)
	return id
}

// TrySubmit submits a job, and returns its ID or the refusal.
func (c *Cluster) TrySubmit(user, options string) (id job.ID, err error) {
	c.t.Helper()
	submission := c.Request(options)
	err = c.withPast(cluster.Past{}, func(past cluster.Past) error {
		reply, err := c.Core.Submit(Caller(user), submission, past)
		id, c.Warnings = reply.GetId(), reply.GetWarnings()
		return err
	})
	return id, err
}

// Control does something to the jobs that refs names, such as "7" or "7_[1-3]",
// and returns the first refusal.
func (c *Cluster) Control(user string, r *api.ControlJobsRequest, refs string) error {
	c.t.Helper()
	selector := c.selector(refs)
	var past cluster.Past
	if r.Action == api.ControlJobsRequest_REQUEUE || r.Action == api.ControlJobsRequest_REQUEUE_HOLD {
		past.Jobs = c.history(selector, false)
	}
	return c.withPast(past, func(past cluster.Past) error {
		reply, err := c.Core.Control(Caller(user), r, selector, past)
		if len(reply.GetRefusals()) > 0 {
			return reply.Refusals[0].Refusal
		}
		return err
	})
}

// Do is Control for an action that needs no more, and must succeed.
func (c *Cluster) Do(user string, action api.ControlJobsRequest_Action, id job.ID, tasks ...string) {
	c.t.Helper()
	c.must(c.Control(user, &api.ControlJobsRequest{Action: action}, Ref(id, tasks...)))
}

// Ref names a job, or those tasks of an array.
func Ref(id job.ID, tasks ...string) string {
	if len(tasks) == 0 {
		return fmt.Sprint(id)
	}
	return fmt.Sprintf("%d_[%s]", id, strings.Join(tasks, ","))
}

func (c *Cluster) withPast(past cluster.Past, ask func(cluster.Past) error) error {
	defer c.Settle()
	past.Tallies = map[job.ID]*job.Tally{}
	for {
		err := ask(past)
		need, needed := errors.AsType[*cluster.NeedPastError](err)
		if !needed {
			return err
		}
		for _, id := range need.IDs {
			past.Tallies[id], err = c.Store.Tally(context.Background(), id)
			c.must(err)
		}
	}
}

func (c *Cluster) selector(refs string) *cluster.Selector {
	c.t.Helper()
	parsed, err := job.ParseRefs(refs)
	c.must(err)
	selector, err := cluster.NewSelector(&api.Filter{Jobs: parsed}, nil, nil, nil)
	c.must(err)
	return selector
}

func (c *Cluster) history(selector *cluster.Selector, allAttempts bool) (jobs []*job.Job) {
	for j, err := range c.Store.History(context.Background(), store.Query{Sequence: math.MaxInt64, Refs: selector.Refs(), AllAttempts: allAttempts}) {
		c.must(err)
		if selector.Match(j) != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// History returns every ended attempt.
func (c *Cluster) History() []*job.Job { return c.history(c.selector(""), true) }

// Jobs returns the last attempts of a job or array, as a user would see them.
func (c *Cluster) Jobs(id job.ID, tasks ...string) []*job.Job {
	c.t.Helper()
	selector, view := c.selector(Ref(id, tasks...)), c.Core.View()
	jobs := c.history(selector, false)
	for i, j := range jobs {
		jobs[i] = selector.Match(j)
	}
	for i, j := range jobs {
		jobs[i] = selector.Match(j)
	}
	for j := range view.Select(selector) {
		shown := *j
		view.Explain(&shown)
		jobs = append(jobs, &shown)
	}
	slices.SortFunc(jobs, job.Compare)
	return jobs
}

// Want checks how a job or array stands. Each record reads as its state, or if
// it waits, as its reason, after its tasks if it is part of an array:
// "RUNNING", or "1:COMPLETED 2:RUNNING 3-9%1:JobArrayTaskLimit".
func (c *Cluster) Want(id job.ID, want string) {
	c.t.Helper()
	var words []string
	for _, j := range c.Jobs(id) {
		word := j.State.String()
		if j.State == job.State_PENDING {
			word = j.Reason.String()
		}
		words = append(words, strings.TrimPrefix(j.TaskLabel()+":"+word, ":"))
	}
	if got := strings.Join(words, " "); got != want {
		c.t.Fatalf("job %d is %q, want %q", id, got, want)
	}
}
