package cluster

import (
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/workspace"
)

// Changes is what has happened since they were last taken.
type Changes struct {
	Counters Counters
	// Specs are new. Any job below may refer to them.
	Specs []*job.Spec
	// Queued are the jobs, new or changed, that have not ended, by rising ID.
	Queued []*job.Job
	// Left are the stored jobs that are no longer in the queue, by rising ID.
	Left []job.ID
	// History has the attempts that ended, or whose record has changed since.
	History []*job.Job
	// Steps are new or changed. Of two records of one step, the later counts.
	Steps           []*job.Step
	Nodes           []*node.Node
	PartitionStates map[string]node.Partition_State
	// Records and Usage replace the stored ones, unless they are nil.
	Records *Records
	Usage   *workspace.Usage

	// Events may be made known once the rest is stored.
	Events []Event
	// Orders, by node, may be sent once the rest is stored. Their launches still
	// lack the blobs.
	Orders map[string]*api.Orders
}

// NeedStoring reports whether there is anything but orders.
func (ch *Changes) NeedStoring() bool {
	return len(ch.Specs)+len(ch.Queued)+len(ch.Left)+len(ch.History)+len(ch.Steps)+len(ch.Nodes)+len(ch.PartitionStates) > 0 ||
		ch.Records != nil || ch.Usage != nil
}

// outbox gathers Changes. A job that changes many times is written once.
type outbox struct {
	Changes
	// touched says of each changed job whether it was in the queue before.
	touched map[job.ID]bool
}

func (o *outbox) touch(id job.ID, wasQueued bool) {
	if o.touched == nil {
		o.touched = map[job.ID]bool{}
	}
	if _, seen := o.touched[id]; !seen {
		o.touched[id] = wasQueued
	}
}

// orders returns the orders being gathered for a node.
func (o *outbox) orders(node string) *api.Orders {
	if o.Orders == nil {
		o.Orders = map[string]*api.Orders{}
	}
	if o.Orders[node] == nil {
		o.Orders[node] = &api.Orders{}
	}
	return o.Orders[node]
}

// TakeChanges returns the changes so far, and starts afresh.
func (c *Cluster) TakeChanges() *Changes {
	changes := c.outbox.Changes
	changes.Counters = c.counters
	for _, id := range slices.Sorted(maps.Keys(c.outbox.touched)) {
		if j := c.jobs[id]; j != nil {
			changes.Queued = append(changes.Queued, j)
		} else if c.outbox.touched[id] {
			changes.Left = append(changes.Left, id)
		}
	}
	c.outbox = outbox{}
	c.offerUsage(&changes)
	return &changes
}
