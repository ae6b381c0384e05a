// Package cluster is the state machine of a cluster: its jobs, its nodes, and
// every rule for moving them from one state to the next.
//
// It does no I/O and reads no clock. Requests, node reports and the time go in;
// Changes come out. One goroutine owns a Cluster. The caller must store the
// Changes before it answers a request or sends an order, or a crash could lose
// a job or run one twice. If it cannot, it must discard the Cluster and load
// another. A request that is refused changes nothing.
package cluster

import (
	"cmp"
	"maps"

	"github.com/tidwall/btree"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/site"
)

// Cluster holds the jobs that have not ended. Those that have are in the store,
// and a request that concerns one is handed what it needs as a Past.
type Cluster struct {
	id       string
	settings *site.Settings
	now      int64
	counters Counters

	machines        map[string]*machine
	partitionStates map[string]node.Partition_State
	// layout is the nodes and partitions as the scheduler was told of them.
	layout sched.Config
	sched  *sched.Scheduler
	// stale means that the layout has changed since the scheduler was built.
	stale bool

	// The jobs, and the indexes that put keeps in step with them.
	jobs       map[job.ID]*job.Job
	queue      Queue
	arrays     map[job.ID]*array
	namesakes  *btree.BTreeG[namesake]
	alarms     *btree.BTreeG[alarm]
	dependents map[target][]job.ID
	// steps has each job's steps that have not ended, by rising number.
	steps map[job.ID][]*job.Step
	// samples has what each node last said that a job's script and steps had used.
	samples map[job.ID]map[sampleKey]*job.Usage
	waiting uint64
	active  uint64
	// singletons counts the jobs with a singleton condition.
	singletons int

	// followUps is work that an event has caused and that is not yet done. A list
	// in place of recursion lets a chain of any length unravel.
	followUps []func()
	outbox    outbox
}

// Caller is who makes a request, as the service established it.
type Caller struct {
	UID, GID    uint32
	User, Group string
	// Groups has those of the caller's groups that a partition names.
	Groups []string
	Admin  bool
	// Node is the joined machine that vouches for the caller; empty on the controller's own.
	Node string
}

// Counters are the next IDs to give out.
type Counters struct {
	Job  job.ID
	Spec uint64
}

// Saved is all that a Cluster needs from the store.
type Saved struct {
	// ID is random, and the same for the life of the store.
	ID       string
	Counters Counters
	Jobs     []*job.Job
	// Steps are those that have not ended.
	Steps           []*job.Step
	Nodes           []*node.Node
	PartitionStates map[string]node.Partition_State
	// Tallies has the ended tasks of each array in Jobs.
	Tallies map[job.ID]*job.Tally
}

// Load builds a cluster from what was saved. No node responds until its agent
// says hello, and a node's time to do so starts now: an outage of the
// controller counts against nobody.
func Load(settings *site.Settings, saved Saved, now int64) *Cluster {
	c := &Cluster{
		id:              saved.ID,
		now:             now,
		counters:        saved.Counters,
		machines:        map[string]*machine{},
		partitionStates: map[string]node.Partition_State{},
		jobs:            make(map[job.ID]*job.Job, len(saved.Jobs)),
		queue:           newQueue(),
		arrays:          map[job.ID]*array{},
		namesakes:       newTree(namesake.less),
		alarms:          newTree(alarm.less),
		steps:           map[job.ID][]*job.Step{},
		samples:         map[job.ID]map[sampleKey]*job.Usage{},
		dependents:      map[target][]job.ID{},
	}
	maps.Copy(c.partitionStates, saved.PartitionStates)
	for _, n := range saved.Nodes {
		c.addMachine(n)
	}
	c.configure(settings)
	for _, j := range saved.Jobs {
		if j.ArrayId != 0 && c.arrays[j.ArrayId] == nil {
			c.arrays[j.ArrayId] = newArray(saved.Tallies[j.ArrayId])
		}
		c.index(nil, j)
		c.watchTargets(j)
	}
	for _, s := range saved.Steps {
		c.steps[s.Run.Job] = append(c.steps[s.Run.Job], s)
	}
	c.followUps = nil // what was saved had been followed up
	c.endStrays()
	return c
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

// Advance moves the clock forward, and does what has come due.
func (c *Cluster) Advance(now int64) {
	c.now = max(c.now, now)
	for {
		next, ok := c.alarms.Min()
		if !ok || next.at > c.now {
			break
		}
		c.alarms.Delete(next)
		if next.node != "" {
			c.giveUpOn(c.machines[next.node])
		} else {
			c.wake(c.jobs[next.job])
		}
		c.followUp()
	}
}

// NextAlarm is the next instant at which Advance has work, or zero for none.
func (c *Cluster) NextAlarm() int64 {
	next, _ := c.alarms.Min()
	return next.at
}

// alarm is an instant at which a job or a node needs attention.
type alarm struct {
	at   int64
	job  job.ID
	node string
}

func (a alarm) less(b alarm) bool {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job), cmp.Compare(a.node, b.node)) < 0
}

// Schedule starts every job that can start now.
func (c *Cluster) Schedule() {
	for {
		id, allocation, ok := c.scheduler().Next(c.now)
		if !ok {
			return
		}
		c.start(c.jobs[id], allocation)
		c.followUp()
	}
}

func (c *Cluster) later(work func()) { c.followUps = append(c.followUps, work) }

func (c *Cluster) followUp() {
	for i := 0; i < len(c.followUps); i++ {
		c.followUps[i]()
	}
	c.followUps = nil
}
