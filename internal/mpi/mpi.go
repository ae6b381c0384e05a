// Package mpi lets the tasks of a step find each other and form one MPI world. It serves PMI-1 and
// PMI-2 itself, and PMIx through the node's quad-pmix helper.
//
// On each node of a step, the caller:
//
//  1. calls Serve once, before it starts any task, and fails the step with the error if there is one;
//  2. calls Service.Task for each of the node's ranks, and starts the task as the result says;
//  3. calls Service.Exited when a task has ended, or could not be started;
//  4. calls Service.Close when the last one has.
//
// It also supplies the Link between the nodes. A step whose tasks speak none of the protocols never
// uses the Link.
package mpi

import (
	"context"
	"os"

	"quad/internal/mpi/mpikind"
)

// MaxContribution is the most that a node passes to one Link.AllGather, in bytes.
const MaxContribution = 8 << 20

// TaskFD is the number under which a task must inherit Task.File: the first of exec.Cmd's ExtraFiles.
const TaskFD = 3

// World describes a step as one of its nodes sees it.
type World struct {
	Job      uint64
	Step     uint32
	UID, GID uint32 // whom the tasks run as
	Kind     mpikind.Kind

	Nodes []string // the step's nodes, in the same order on each of them
	Ranks [][]int  // Ranks[i] holds the ranks on Nodes[i], in the order of their local IDs
	Node  int      // this node's index in Nodes

	// Dir is an existing folder on this node that belongs to the user and is removed after the job,
	// such as the job's TMPDIR. Steps may share it. Only tasks write there.
	Dir string
	// Spool is the node's own folder, which only the daemons' account can write to.
	Spool string
	// Programs is the folder of Quad's programs, where quad-pmix is looked for.
	Programs string
}

// Link joins the nodes of one step. Its methods are called from any goroutine.
type Link interface {
	// AllGather waits until every node of the step has made its matching call, and returns what each
	// passed, in the order of World.Nodes. The nth call on one node matches the nth on every other,
	// and a node makes one call at a time; a step of one node makes none.
	//
	// It must fail, and not wait, once ctx is done or a node has left the step without making the call.
	AllGather(ctx context.Context, data []byte) ([][]byte, error)

	// Abort asks that the message be shown to the user, that every task of the step be killed on every
	// node, and that the step end with the status, which is from 1 to 255. It must not wait for that,
	// nor call the Service. The message is a whole sentence that names the rank, and may hold any
	// text that the user's program chose. Each node calls it at most once.
	Abort(rank, status int, message string)
}

// Task is what one task needs in order to reach the service.
type Task struct {
	// Env holds NAME=VALUE pairs that replace any of the same name. Before it adds them, the caller
	// drops each inherited variable for which Stale is true.
	Env []string
	// File, unless it is nil, must be the task's descriptor TaskFD. The caller closes it once the task
	// has started, or has failed to.
	File *os.File
}
