package cluster_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"quad/internal/api"
	"quad/internal/cluster/simtest"
	"quad/internal/job"
	"quad/internal/workspace"
)

// world is a cluster under random use, and what its users have been promised.
type world struct {
	*simtest.Cluster
	// tasks has the indexes of each accepted submission; zero alone for a single job.
	tasks map[job.ID]*job.Indexes
	// exact means that every run's start and end were heard of at once, so that
	// the records say just what was charged.
	exact bool
}

// The limits in force: on each member of the lab, on all of it, and on a licence.
const (
	jobsEach, submittedEach, labCPUs, licences = 3, 12, 9, 2

	policy = `
		licenses = ["matlab:2"]
		[policy]
		half_life = "1h"
		[[partition]]
		name = "general"
		default = true
		tier = 2
		[[partition]]
		name = "spare"
		preempt_mode = "requeue"`
)

func newWorld(t *rapid.T) *world {
	c := simtest.New(t, "n[1-2] cpus=4 memory=8G", "g1 cpus=4 memory=8G gpus=a100:2", policy)
	c.AddWorkspace("lab", &workspace.Terms{
		PerUser: &workspace.Limits{Jobs: new(uint32(jobsEach)), SubmittedJobs: new(uint32(submittedEach))},
		Total:   &workspace.Limits{Tres: map[string]uint64{workspace.CPU: labCPUs}},
	}, "user1", "user2")
	c.AddWorkspace("other", nil, "user3")
	return &world{c, map[job.ID]*job.Indexes{}, true}
}

var (
	nodeNames = []string{"n1", "n2", "g1"}
	users     = []string{"user1", "user2", "user3"}
)

func TestRandomUseKeepsEveryPromise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		reliable := rapid.Bool().Draw(t, "reliable")
		node := func() string {
			if reliable {
				t.Skip("these nodes never fail")
			}
			w.exact = false
			return rapid.SampledFrom(nodeNames).Draw(t, "node")
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit":       w.submit,
			"submit again": w.submit,
			"control":      w.control,
			"exit": func(t *rapid.T) {
				id, tasks := w.pick(t)
				w.Exit(rapid.Uint32Range(0, 1).Draw(t, "status"), id, tasks...)
			},
			"advance":     func(t *rapid.T) { w.Advance(time.Duration(rapid.IntRange(1, 12).Draw(t, "minutes")) * time.Minute) },
			"moment":      func(t *rapid.T) { w.Advance(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second) },
			"cut":         func(*rapid.T) { w.Cut(node()) },
			"lose orders": func(t *rapid.T) { w.CutUnnoticed(node(), func() { w.submit(t) }) },
			"join":        func(*rapid.T) { w.Join(node()) },
			"reboot":      func(*rapid.T) { w.Reboot(node()) },
			"restart":     w.restart,
			"":            w.check,
		})
		w.drain(t)
	})
}

func (w *world) pick(t *rapid.T) (id job.ID, tasks []string) {
	if len(w.tasks) == 0 {
		t.Skip("nothing has been submitted")
	}
	id = rapid.SampledFrom(slices.Sorted(maps.Keys(w.tasks))).Draw(t, "job")
	if w.tasks[id].First() > 0 && rapid.Bool().Draw(t, "part") {
		tasks = []string{rapid.SampledFrom([]string{"1", "2", "3", "2-4", "1,5"}).Draw(t, "tasks")}
	}
	return id, tasks
}

func (w *world) submit(t *rapid.T) {
	options := []string{fmt.Sprint("-t ", rapid.IntRange(1, 20).Draw(t, "limit"))}
	for _, choices := range [][]string{
		{"", "-c2", "-n6", "-N2", "--exclusive", "--mem=6G", "--gres=gpu:1", "--gpus=2"},
		{"", "", "--array=1-3", "--array=1-5%2", "--array=1-5:2%1"},
		{"", "", "-p spare", "-p spare,general", "-L matlab"},
		{"", "", "", "--hold", "--begin=5m", "--deadline=30m", "--no-requeue", "--nice=5", "--kill-on-invalid-dep=yes"},
	} {
		options = append(options, rapid.SampledFrom(choices).Draw(t, "option"))
	}
	if len(w.tasks) > 0 && rapid.Bool().Draw(t, "depends") {
		var conditions []string
		for range rapid.IntRange(1, 2).Draw(t, "conditions") {
			id, _ := w.pick(t)
			kind := rapid.SampledFrom([]string{"after", "afterok", "afterany", "afternotok", "aftercorr", "singleton"}).Draw(t, "kind")
			if kind != "singleton" {
				kind = fmt.Sprint(kind, ":", id, rapid.SampledFrom([]string{"", "", "_1", "_3"}).Draw(t, "task"))
			}
			conditions = append(conditions, kind)
		}
		options = append(options, "-d", strings.Join(conditions, rapid.SampledFrom([]string{",", "?"}).Draw(t, "joint")))
	}
	line := strings.Join(options, " ")
	if id, err := w.TrySubmit(rapid.SampledFrom(users).Draw(t, "user"), line); err == nil {
		if w.tasks[id] = w.Request(line).Tasks; w.tasks[id] == nil {
			w.tasks[id] = job.Index(0)
		}
	}
}

func (w *world) control(t *rapid.T) {
	id, tasks := w.pick(t)
	request := rapid.SampledFrom([]*api.ControlJobsRequest{
		{Action: cancel}, {Action: hold}, {Action: release}, {Action: requeue}, {Action: suspend}, {Action: resume},
		update(&api.JobUpdate{Name: new("other")}), update(&api.JobUpdate{TimeLimitChange: 60}),
		update(&api.JobUpdate{Dependencies: &job.Dependencies{}}), update(&api.JobUpdate{Shape: &job.Shape{CpusPerTask: 3}}),
	}).Draw(t, "request")
	if request.Action == requeue && slices.ContainsFunc(w.Jobs(id, tasks...), func(j *job.Job) bool { return j.Stop.GetState() == job.State_NODE_FAIL }) {
		t.Skip("that would vouch for a run that may still be alive")
	}
	_ = w.Control("root", request, simtest.Ref(id, tasks...)) // many are refused, and must then change nothing
}

func (w *world) queue() []*job.Job { return slices.Collect(w.Core.View().All()) }

func (w *world) restart(t *rapid.T) {
	before, counters := w.queue(), w.Core.View().Counters
	progress := map[job.ID]*job.Progress{}
	for id := range w.tasks {
		progress[id], _ = w.Core.Progress(&job.Ref{Id: id})
	}
	records, billed := w.Records(), map[string]float64{}
	for _, user := range users {
		billed[user] = w.Billed(user)
	}
	w.Reload()
	if !records.EqualVT(w.Records()) {
		t.Fatalf("the records were %+v, and reloaded are %+v", records, w.Records())
	}
	for user, want := range billed {
		if got, slack := w.Billed(user), 1e-6*want+1e-6; got > want+slack || (w.exact && got < want-slack) {
			t.Fatalf("%s had been billed %v, and after a reload %v", user, want, got)
		}
	}
	if after := w.queue(); !slices.EqualFunc(before, after, (*job.Job).EqualVT) || counters != w.Core.View().Counters {
		t.Fatalf("the queue was\n%s\nand reloaded is\n%s", describe(before), describe(after))
	}
	for id, want := range progress {
		if got, _ := w.Core.Progress(&job.Ref{Id: id}); !got.EqualVT(want) {
			t.Fatalf("the progress of %d was %+v, and reloaded is %+v", id, want, got)
		}
	}
	w.Restart()
}

func describe(jobs []*job.Job) string {
	var lines []string
	for _, j := range jobs {
		lines = append(lines, fmt.Sprintf("%s (%d, attempt %d) %s %s %s", j.Label(), j.Id, j.Attempt, j.State, j.Reason, j.Dependencies.Text()))
	}
	return strings.Join(lines, "\n")
}

func (w *world) check(t *rapid.T) {
	queue := w.queue()
	w.checkCapacity(t, queue)
	checkLimits(t, queue)
	w.checkEachJobIsSomewhereOnce(t, queue)
	for run, count := range w.Launches {
		if count > 1 {
			t.Fatalf("%v was launched %d times", run, count)
		}
	}
	active := map[job.ID]uint32{}
	for _, j := range queue {
		if j.State.Active() {
			active[j.ArrayId]++
		}
		if limit := j.Spec.Array.GetThrottle(); limit > 0 && active[j.ArrayId] > limit {
			t.Fatalf("array %d is over its throttle:\n%s", j.ArrayId, describe(queue))
		}
	}
}

func checkLimits(t *rapid.T, queue []*job.Job) {
	running, submitted := map[string]int{}, map[string]int{}
	var cpus uint32
	var licensed int
	for _, j := range queue {
		user := j.Spec.User
		if j.State.Active() {
			licensed += len(j.Spec.Shape.Licenses)
		}
		if j.Spec.Account == "lab" {
			if submitted[user] += j.Count(); j.State.Active() {
				running[user]++
				cpus += j.Totals().Cpus
			}
		}
		if running[user] > jobsEach || submitted[user] > submittedEach || cpus > labCPUs || licensed > licences {
			t.Fatalf("a limit is exceeded, with %v running, %v submitted, %d CPUs and %d licences:\n%s", running, submitted, cpus, licensed, describe(queue))
		}
	}
}

func (w *world) checkCapacity(t *rapid.T, queue []*job.Job) {
	for _, n := range w.Core.Nodes() {
		var used job.Share
		for _, j := range queue {
			for _, share := range j.Allocation.GetShares() {
				if share.Node == n.Name {
					used.Cpus, used.Memory, used.Gpus = used.Cpus+share.Cpus, used.Memory+share.Memory, append(used.Gpus, share.Gpus...)
				}
			}
		}
		slices.Sort(used.Gpus)
		if used.Cpus > n.Hardware.Cpus || used.Memory > n.Hardware.Memory || len(used.Gpus) > len(n.Hardware.Gpus) ||
			len(slices.Compact(slices.Clone(used.Gpus))) != len(used.Gpus) {
			t.Fatalf("%s is oversubscribed: %+v", n.Name, used)
		}
		if used.Cpus != n.Use.GetCpus() || used.Memory != n.Use.GetMemory() {
			t.Fatalf("the jobs on %s hold %+v, but it reports %+v", n.Name, used, n.Use)
		}
	}
}

// checkEachJobIsSomewhereOnce wants every accepted job and task either in the
// queue or ended, and never both or twice.
func (w *world) checkEachJobIsSomewhereOnce(t *rapid.T, queue []*job.Job) {
	all := slices.Concat(queue, slices.DeleteFunc(w.History(), (*job.Job).GetSuperseded))
	found, ids := map[job.ID][]uint32{}, map[job.ID]bool{}
	for _, j := range all {
		if ids[j.Id] {
			t.Fatalf("two jobs have the ID %d:\n%s", j.Id, describe(all))
		}
		ids[j.Id], found[j.Family()] = true, slices.AppendSeq(found[j.Family()], j.Tasks().All())
	}
	for id, tasks := range w.tasks {
		if slices.Sort(found[id]); !slices.Equal(found[id], slices.Collect(tasks.All())) {
			t.Fatalf("job %d has the tasks %v, want %s:\n%s", id, found[id], tasks.Text(), describe(all))
		}
	}
}

// drain lifts every obstacle, and wants all jobs to end but those that wait for
// something that failed, directly or not, or are too large for their limit.
func (w *world) drain(t *rapid.T) {
	for _, name := range nodeNames {
		w.Join(name)
	}
	for id := range w.tasks {
		_ = w.Control("root", &api.ControlJobsRequest{Action: release}, simtest.Ref(id)) // it may have ended
		_ = w.Control("root", &api.ControlJobsRequest{Action: resume}, simtest.Ref(id))
	}
	for {
		w.Advance(1000 * time.Hour)
		w.check(t)
		queue := w.queue()
		doomed := slices.IndexFunc(queue, func(j *job.Job) bool {
			return j.Reason == job.Reason_DependencyNeverSatisfied || (j.Spec.Account == "lab" && j.Spec.Totals.Cpus > labCPUs)
		})
		if len(queue) == 0 {
			break
		} else if doomed < 0 {
			t.Fatalf("these jobs are stuck:\n%s", describe(queue))
		}
		w.Do("root", cancel, queue[doomed].Id)
	}
	if runs := w.Running(); len(runs) > 0 {
		t.Fatalf("these runs outlived their jobs: %v", runs)
	}
}
