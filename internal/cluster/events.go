package cluster

import (
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/workspace"
)

// Event is something that people or programs outside may want to hear of.
type Event struct {
	Kind EventKind
	At   int64
	// Job is set for the kinds that concern one. For ArrayEnded it is the last task.
	Job *job.Job
	// Progress is the whole of an array that has ended.
	Progress *job.Progress
	Node     *node.Node
	Condo    *workspace.Condo
}

// EventKind says what happened.
type EventKind int

const (
	// JobSubmitted is noted once for an array.
	JobSubmitted EventKind = iota + 1
	// JobStarted is noted for each attempt, and each task of an array.
	JobStarted
	// JobEnded is too. The job is Superseded if it was requeued.
	JobEnded
	// JobDoomed means that its dependencies can never be met.
	JobDoomed
	// ArrayEnded follows the end of an array's last task.
	ArrayEnded
	// NodeChanged means that it was drained or marked down, or that this was lifted.
	NodeChanged
	// NodeLost means that it has been silent for too long.
	NodeLost
	// TermEnding means that a condo's term has 90 days left, or was set to end sooner.
	TermEnding
)

func (c *Cluster) note(e Event) {
	e.At = c.now
	c.outbox.Events = append(c.outbox.Events, e)
}
