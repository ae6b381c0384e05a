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
	"quad/internal/workspace"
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
	// layout is the nodes, partitions and policy as the scheduler was told of them.
	layout sched.Config
	// nodesShared means that a view has the layout's list of nodes, which must then be copied to be changed.
	nodesShared bool
	sched       *sched.Scheduler
	// stale means that the layout has changed since the scheduler was built.
	stale bool

	records Records
	// tree is the records and the settings' licences.
	tree *workspace.Tree
	// maintenance has each partition's maintenance reservations.
	maintenance map[string][]*workspace.Reservation
	// calendarAt is when the records next need attention, or zero. Owners have
	// had the notices that were due up to noticesUntil.
	calendarAt, noticesUntil int64
	// What decides when usage is next stored.
	usageIsDue      bool
	usageStoredAt   int64
	endedSinceUsage int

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
	samples  map[job.ID]map[sampleKey]*job.Usage
	interner Interner
	waiting  uint64
	active   uint64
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

	// Records and Usage are zero until they have first been stored.
	Records Records
	Usage   *workspace.Usage
	// Uncharged are the attempts that have ended since the instant of Usage.
	Uncharged []*job.Job
	// Lessons are recent attempts for the responsive policy to learn from again,
	// in the order in which they ended.
	Lessons []*job.Job
}

// Load builds a cluster from what was saved. No node responds until its agent
// says hello, and a node's time to do so starts now: an outage of the
// controller counts against nobody. If the settings may have changed since it
// was saved, Check it.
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
		alarms:          newTree(alarm.less),
		steps:           map[job.ID][]*job.Step{},
		samples:         map[job.ID]map[sampleKey]*job.Usage{},
		dependents:      map[target][]job.ID{},
		records:         saved.Records,
		// Giving a notice makes the usage due, so its instant is not before the last.
		noticesUntil:    saved.Usage.GetAsOf(),
		usageStoredAt:   saved.Usage.GetAsOf(),
		endedSinceUsage: len(saved.Uncharged),
	}
	maps.Copy(c.partitionStates, saved.PartitionStates)
	for _, n := range saved.Nodes {
		c.addMachine(n)
	}
	tree, err := treeOf(saved.Records.Records, settings)
	if err != nil {
		tree = workspace.InitialTree() // Check reports it
	}
	c.configure(settings, tree)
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
	c.buildLayout()
	cfg := c.layout
	cfg.Usage = saved.Usage
	c.sched = sched.New(cfg)
	c.replay(saved.Usage.GetAsOf(), saved.Uncharged)
	for _, j := range saved.Lessons {
		c.sched.Learn(j)
	}
	c.fillScheduler()
	c.endStrays()
	return c
}

// treeDegree is small because each commit copies the nodes that it changes.
const treeDegree = 8

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: treeDegree})
}

// Advance moves the clock forward, and does what has come due.
func (c *Cluster) Advance(now int64) {
	c.now = max(c.now, now)
	c.sched.Advance(c.now)
	if c.calendarAt != 0 && c.calendarAt <= c.now {
		c.tendCalendar()
	}
	c.noticesUntil = c.now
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

// NextAlarm is the next instant at which Advance or Schedule has work, or zero for none.
func (c *Cluster) NextAlarm() int64 {
	next, _ := c.alarms.Min()
	return earlier(earlier(next.at, c.calendarAt), c.scheduler().NextAlarm())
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

// Schedule starts every job that can start now, and preempts those that must make room.
func (c *Cluster) Schedule() {
	for {
		if id, allocation, ok := c.scheduler().Next(c.now); ok {
			c.start(c.jobs[id], allocation)
		} else if decisions := c.sched.Preemptions(); len(decisions) > 0 {
			for _, decision := range decisions {
				c.preempt(decision)
			}
		} else {
			return
		}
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
