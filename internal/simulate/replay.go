// Package simulate replays a workload through the real core in virtual time.
//
// The core is told of a job only what its owner asked for. Its true runtime stays
// here, in the part that plays the nodes, until it ends.
package simulate

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"sort"
	"strings"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/site"
	"quad/internal/timespec"
	"quad/internal/workload"
	"quad/internal/workspace"
)

// epoch is added to the times of a log that counts from zero, which to the core means "never".
const epoch = 1_000_000_000

// Outcome is what became of one job.
type Outcome struct {
	*workload.Job
	// StartedAt is when its last run began, on the workload's clock.
	StartedAt int64
	// Refusal is why the site would not take it; or nil.
	Refusal error
	ran     bool
}

// replay is one run of a workload.
type replay struct {
	core     *cluster.Cluster
	site     *Site
	offset   int64
	now      int64
	outcomes []Outcome
	// live has the place in outcomes of each job in the core.
	live  map[job.ID]int
	exits exits
	users map[string]uint32
}

// Replay runs a workload on a site. Progress, if not nil, is told now and then
// how many jobs have arrived.
func Replay(s *Site, w *workload.Workload, progress func(arrived int)) ([]Outcome, error) {
	r := &replay{site: s, outcomes: make([]Outcome, len(w.Jobs)), live: map[job.ID]int{}, users: map[string]uint32{}}
	if w.Jobs[0].SubmittedAt < epoch {
		r.offset = epoch
	}
	r.now = w.Jobs[0].SubmittedAt + r.offset
	if err := r.boot(s.Settings, w); err != nil {
		return nil, err
	}
	for next := 0; next < len(w.Jobs) || len(r.live) > 0; {
		r.now = math.MaxInt64
		if next < len(w.Jobs) {
			r.now = w.Jobs[next].SubmittedAt + r.offset
		}
		if len(r.exits) > 0 {
			r.now = min(r.now, r.exits[0].at)
		} else if next == len(w.Jobs) {
			break // what still waits can never start
		}
		r.now = min(r.now, cmp.Or(r.core.NextAlarm(), r.now))

		// At each instant jobs end, then jobs arrive, and then one pass starts what it can.
		r.core.Advance(r.now)
		for len(r.exits) > 0 && r.exits[0].at <= r.now {
			e := heap.Pop(&r.exits).(exit)
			r.end(e.node, e.run, job.Result_EXITED)
		}
		r.obey()
		for ; next < len(w.Jobs) && w.Jobs[next].SubmittedAt+r.offset <= r.now; next++ {
			r.submit(next, &w.Jobs[next])
			if progress != nil && next%1024 == 0 {
				progress(next)
			}
		}
		for r.core.Schedule(); r.obey(); {
			r.core.Schedule()
		}
	}
	return r.outcomes, nil
}

func (r *replay) boot(settings *site.Settings, w *workload.Workload) error {
	records := r.site.records(w)
	if _, err := workspace.NewTree(records); err != nil {
		return fmt.Errorf("the log's users and accounts: %w", err)
	}
	r.core = cluster.Load(settings, cluster.Saved{Records: cluster.Records{Records: records}}, r.now)
	for _, n := range settings.Nodes {
		hello := &api.Hello{Node: n.Name, Agent: &node.Agent{Detected: r.site.Detected[n.Name]}}
		if err := r.core.Greet(&api.Report{Hello: hello}); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) submit(index int, j *workload.Job) {
	// A job whose user is not known is nobody else's, and teaches nothing.
	uid, known := r.users[j.User]
	if j.User == "" {
		uid = math.MaxUint32 - 1 - uint32(index)
	} else if !known {
		uid = uint32(len(r.users) + 1)
		r.users[j.User] = uid
	}
	spec := &job.Spec{TimeLimit: min(j.Limit, timespec.Unlimited), Account: strings.ToLower(j.Account), Launch: &job.Launch{WorkDir: "/"}}
	r.site.describe(spec, j)
	caller := cluster.Caller{UID: uid, User: cmp.Or(j.User, "unknown"), Admin: true}
	reply, err := r.core.Submit(caller, &api.SubmitRequest{Spec: spec}, cluster.Past{})
	if r.outcomes[index] = (Outcome{Job: j, Refusal: err}); err == nil {
		r.live[reply.Id] = index
	}
}

func (r *replay) end(node string, run *job.Run, cause job.Result_Cause) {
	r.core.Hear(node, &api.Report{Ended: []*api.Ended{{Run: run, Result: &job.Result{Cause: cause}}}})
}

// obey plays the nodes, and reports whether that freed anything.
func (r *replay) obey() (freed bool) {
	for again := true; again; {
		again = false
		changes := r.core.TakeChanges()
		for _, j := range changes.History {
			if index := r.live[j.Id]; !j.Superseded {
				r.outcomes[index].ran = j.State == job.State_COMPLETED
				delete(r.live, j.Id)
			}
		}
		for name, orders := range changes.Orders {
			for _, j := range orders.Launches {
				index := r.live[j.Id]
				r.outcomes[index].StartedAt = r.now - r.offset
				heap.Push(&r.exits, exit{r.now + min(r.outcomes[index].Runtime, j.TimeLimit()), index, name, j.Run()})
			}
		}
		for _, s := range stops(changes.Orders) {
			r.end(s.node, s.run, job.Result_STOPPED)
			again, freed = true, true
		}
	}
	return freed
}

// stops returns the runs that the orders end, in an order that is the same each time.
func stops(byNode map[string]*api.Orders) []exit {
	var all exits
	for name, orders := range byNode {
		for _, control := range orders.Controls {
			if control.Stop != nil {
				all = append(all, exit{at: int64(control.Run.Job), node: name, run: control.Run})
			}
		}
	}
	sort.Sort(all)
	return all
}

// exit is when a run will end by itself.
type exit struct {
	at      int64
	arrival int
	node    string
	run     *job.Run
}

// exits is a heap, soonest first.
type exits []exit

func (e exits) Len() int      { return len(e) }
func (e exits) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e exits) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(e[i].at, e[j].at), cmp.Compare(e[i].arrival, e[j].arrival), cmp.Compare(e[i].node, e[j].node)) < 0
}
func (e *exits) Push(item any) { *e = append(*e, item.(exit)) }
func (e *exits) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
