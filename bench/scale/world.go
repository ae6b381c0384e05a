package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/site"
	"quad/internal/store"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

const (
	nodes       = 10_000
	users       = 5_000
	waitingJobs = 1_000_000
	labSize     = 20
	// batchSize is as many requests as the controller commits at once.
	batchSize = 1024
	// eventsPerSecond sets the pace of virtual time, so that what the core does
	// every few minutes is among what is measured.
	eventsPerSecond = 20
)

// The nodes hold ten jobs of the mean size each.
const settingsText = `
[policy]
order = %q
enforce = ["associations", "limits", "qos"]

[[node]]
names = "n[1-%d]"
cpus = 32
memory = "128G"

[[partition]]
name = "general"
max_time = "2d"
`

// world does to a core what the controller's loop does. After a fault it
// carries on, and err has the first.
type world struct {
	core     *cluster.Cluster
	view     *cluster.View
	store    *store.Store
	settings *site.Settings
	users    []cluster.Caller
	random   *rand.Rand
	now      int64
	running  []*job.Job
	// unstored waits to be committed outside what is timed.
	unstored  []*cluster.Changes
	submitted int
	err       error
}

func newWorld(ctx context.Context, dir home.Dir, divisor int, order string) (w *world, err error) {
	w = &world{random: rand.New(rand.NewPCG(1, 2)), now: time.Now().Unix() - timespec.Hour}
	if err := os.WriteFile(dir.Settings(), fmt.Appendf(nil, settingsText, order, nodes/divisor), 0o600); err != nil {
		return nil, err
	}
	if w.settings, err = site.Load(dir.Settings()); err != nil {
		return nil, err
	}
	if w.store, err = store.Open(ctx, dir.Store()); err != nil {
		return nil, err
	}
	w.core = cluster.Load(w.settings, cluster.Saved{}, w.now)
	for _, n := range w.settings.Nodes {
		w.check(w.core.Greet(&api.Report{Hello: &api.Hello{Node: n.Name, Agent: &node.Agent{Incarnation: "1"}}}))
	}
	_, err = w.core.ChangeRecords(cluster.Caller{Admin: true}, &api.ChangeRecordsRequest{Records: w.enrol(users / divisor)})
	return w, cmp.Or(w.err, err)
}

func (w *world) check(err error) { w.err = cmp.Or(w.err, err) }

// enrol puts users in labs of differing shares. A fair part of the cluster is 20
// jobs and 64 CPUs for a user, so the tighter of these limits bind.
func (w *world) enrol(count int) *workspace.Records {
	records := workspace.Initial()
	records.Qos[0].PerUser = &workspace.Limits{Tres: map[string]uint64{workspace.CPU: 256}}
	var lab *workspace.Workspace
	for i := range count {
		if n := uint32(i / labSize); i%labSize == 0 {
			lab = &workspace.Workspace{Id: fmt.Sprint("lab", n), Parent: workspace.Root, Terms: &workspace.Terms{
				Shares:  new(1 + n%5),
				Total:   &workspace.Limits{Tres: map[string]uint64{workspace.CPU: labSize * uint64(48+n%8*16)}},
				PerUser: &workspace.Limits{Jobs: new(16 + n%7*8), SubmittedJobs: new(uint32(10_000))},
			}}
			records.Workspaces = append(records.Workspaces, lab)
		}
		name := fmt.Sprint("user", i)
		lab.Members = append(lab.Members, &workspace.Member{User: name})
		records.Users = append(records.Users, &workspace.User{Name: name, DefaultWorkspace: lab.Id})
		w.users = append(w.users, cluster.Caller{UID: uint32(10_000 + i), GID: 100, User: name, Group: "users"})
	}
	return records
}

// request makes up a submission that shares no memory with any other. Each user
// has four programs, each with a size and a time limit of its own, and each job
// has an argument of its own.
func (w *world) request() (cluster.Caller, *api.SubmitRequest) {
	user, program := w.users[w.random.IntN(len(w.users))], w.random.Uint64N(4)
	habit := rand.New(rand.NewPCG(uint64(user.UID), program))
	shape := &job.Shape{
		CpusPerTask: []uint32{1, 1, 2, 2, 4, 4, 8}[habit.IntN(7)],
		MemoryBasis: job.MemoryBasis_PER_CPU, Memory: 1024 << habit.IntN(3),
	}
	if habit.IntN(50) == 0 {
		shape.MinNodes, shape.MaxNodes = 2, 2
	}
	w.submitted++
	folder, script, argument := "/home/"+user.User+"/project", fmt.Sprintf("run%d.sh", program), fmt.Sprint("sample", w.submitted)
	scriptDigest, environmentDigest := sha256.Sum256([]byte(folder+script)), sha256.Sum256([]byte(folder))
	spec := &job.Spec{
		Name: script, Shape: shape, TimeLimit: []int64{2, 4, 8, 12, 24, 48}[habit.IntN(6)] * timespec.Hour,
		Launch: &job.Launch{
			Script: scriptDigest[:], Environment: environmentDigest[:], Command: folder + "/" + script,
			WorkDir: folder, SubmitDir: folder, SubmitHost: "login1", Umask: new(uint32(0o022)),
			Limits: []*job.Limit{{Resource: 3, Soft: 8 << 20}, {Resource: 4}, {Resource: 7, Soft: 1024}},
		},
		Arguments: []string{argument}, SubmitLine: "sbatch " + script + " " + argument,
	}
	sent, err := (&api.SubmitRequest{Spec: spec}).MarshalVT()
	received := &api.SubmitRequest{}
	w.check(cmp.Or(err, received.UnmarshalVT(sent)))
	return user, received
}

func (w *world) submit(user cluster.Caller, request *api.SubmitRequest) {
	_, err := w.core.Submit(user, request, cluster.Past{})
	w.check(err)
}

// exit picks a running job, and returns how to report its end from each of its nodes.
func (w *world) exit() func() {
	at, last := w.random.IntN(len(w.running)), len(w.running)-1
	j := w.running[at]
	w.running[at], w.running = w.running[last], w.running[:last]
	report := &api.Report{Ended: []*api.Ended{{Run: j.Run(), Result: &job.Result{EndedAt: w.now}}}}
	return func() {
		for _, share := range j.Allocation.Shares {
			w.core.Hear(share.Node, report)
		}
	}
}

// turn is one turn of the loop, but for the disk.
func (w *world) turn(work ...func()) {
	w.core.Advance(w.now)
	for _, do := range work {
		do()
	}
	w.core.Schedule()
	w.unstored, w.view = append(w.unstored, w.core.TakeChanges()), w.core.View()
}

// started notes the jobs that the last turn started, and returns how many.
func (w *world) started() int {
	before := len(w.running)
	for _, e := range w.unstored[len(w.unstored)-1].Events {
		if e.Kind == cluster.JobStarted {
			w.running = append(w.running, e.Job)
		}
	}
	return len(w.running) - before
}

// commit stores the turns so far as one.
func (w *world) commit() {
	all, queued := &cluster.Changes{}, map[job.ID]*job.Job{}
	for _, ch := range w.unstored {
		all.Counters, all.Records, all.Usage = ch.Counters, cmp.Or(ch.Records, all.Records), cmp.Or(ch.Usage, all.Usage)
		all.Specs, all.History = append(all.Specs, ch.Specs...), append(all.History, ch.History...)
		all.Nodes, all.Left = append(all.Nodes, ch.Nodes...), append(all.Left, ch.Left...)
		for _, j := range ch.Queued {
			queued[j.Id] = j
		}
	}
	all.Queued = slices.SortedFunc(maps.Values(queued), job.Compare)
	slices.Sort(all.Left) // and they leave after they are queued
	w.check(w.store.Commit(store.Batch{Changes: all}))
	w.unstored = nil
}

// fill submits jobs until so many wait.
func (w *world) fill(waiting int) {
	for w.err == nil && (w.view == nil || int(w.view.Waiting) < waiting) {
		w.turn(func() {
			for range batchSize {
				w.submit(w.request())
			}
		})
		w.started()
		w.commit()
	}
}

// timeEvents times submissions and exits by turns, each with all that it causes.
func (w *world) timeEvents(count int) (submits, exits timings) {
	for i := 0; i < count && w.err == nil; i++ {
		if i%(eventsPerSecond/2) == 0 {
			w.now++
		}
		if len(w.unstored) >= batchSize {
			w.commit()
		}
		user, request := w.request()
		submits = append(submits, timed(func() { w.turn(func() { w.submit(user, request) }) }))
		w.started()
		exit := w.exit()
		exits = append(exits, timed(func() { w.turn(exit) }))
		w.started()
	}
	w.commit()
	return submits, exits
}

// timeStarts times batches of exits, and counts the jobs that start in their place.
func (w *world) timeStarts(count int) (started int, turns timings) {
	for i := 0; i < count && w.err == nil; i++ {
		exits := make([]func(), min(batchSize, len(w.running)/10))
		for i := range exits {
			exits[i] = w.exit()
		}
		w.now++
		turns = append(turns, timed(func() { w.turn(exits...) }))
		started += w.started()
		w.commit()
		w.fill(int(w.view.Waiting) + 1)
	}
	return started, turns
}
