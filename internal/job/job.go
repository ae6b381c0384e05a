// Package job is the vocabulary of jobs: what is asked for, and what becomes of
// it. The types come from the schema, so the core, the store, the API and the
// commands share one definition.
//
// A record that has been handed to anyone else is never changed. To change
// one, copy it, and copy each nested record on the way to the field.
package job

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"quad/internal/hostlist"
	"quad/internal/timespec"
)

// ID names a job or an array.
type ID = uint64

// Ended reports whether a job in this state will never run again.
func (s State) Ended() bool { return s >= State_COMPLETED }

// Active reports whether a job in this state holds resources.
func (s State) Active() bool { return s != State_PENDING && !s.Ended() }

// Family is the ID that the job was submitted under: its array's, or its own.
func (j *Job) Family() ID { return cmp.Or(j.ArrayId, j.Id) }

// IsTask reports whether the record is one task of an array.
func (j *Job) IsTask() bool { return j.ArrayId != 0 && j.WaitingTasks == nil }

// Count is how many jobs the record stands for.
func (j *Job) Count() int {
	if j.WaitingTasks != nil {
		return j.WaitingTasks.Len()
	}
	return 1
}

// Run names the record's attempt.
func (j *Job) Run() *Run { return &Run{Job: j.Id, Attempt: j.Attempt} }

// Label is the job's ID as users write it: "12", "12_3" or "12_[4-9%2]".
func (j *Job) Label() string {
	id := strconv.FormatUint(j.Family(), 10)
	switch {
	case j.WaitingTasks != nil:
		return id + "_[" + j.TaskLabel() + "]"
	case j.ArrayId != 0:
		return id + "_" + j.TaskLabel()
	}
	return id
}

// TaskLabel is the part of Label that names tasks: "3" or "4-9%2". It is empty
// outside an array.
func (j *Job) TaskLabel() string {
	switch {
	case j.ArrayId == 0:
		return ""
	case j.WaitingTasks == nil:
		return strconv.FormatUint(uint64(j.ArrayTask), 10)
	case j.Spec.GetArray().GetThrottle() > 0:
		return fmt.Sprintf("%s%%%d", j.WaitingTasks.Text(), j.Spec.Array.Throttle)
	}
	return j.WaitingTasks.Text()
}

// Compare orders jobs by the ID they were submitted under, then by task, with
// an array's waiting tasks last, then by attempt.
func Compare(a, b *Job) int {
	if c := cmp.Compare(a.Family(), b.Family()); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Position(), b.Position()), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Id, b.Id))
}

// Position is the record's place within its array.
func (j *Job) Position() uint64 {
	if j.WaitingTasks != nil {
		return 1<<32 + uint64(j.WaitingTasks.First())
	}
	return uint64(j.ArrayTask)
}

// Partition is where the job runs, or else the partitions that it waits in.
func (j *Job) Partition() string {
	if j.Allocation != nil {
		return j.Allocation.Partition
	}
	return strings.Join(j.Spec.Partitions, ",")
}

// TimeLimit is the limit in force, or else the one asked for.
func (j *Job) TimeLimit() int64 {
	if j.Allocation != nil {
		return j.Allocation.TimeLimit
	}
	return j.Spec.TimeLimit
}

// Elapsed is how long the job has run, not counting suspensions.
func (j *Job) Elapsed(now int64) int64 {
	if j.StartedAt == 0 {
		return 0
	}
	return max(cmp.Or(j.SuspendedAt, j.EndedAt, now)-j.StartedAt-j.SuspendedFor, 0)
}

// DueAt is when a started job reaches its time limit, or zero if it has none.
func (j *Job) DueAt(now int64) int64 {
	if j.StartedAt == 0 || j.TimeLimit() == timespec.Unlimited {
		return 0
	}
	due := j.StartedAt + j.SuspendedFor + j.TimeLimit()
	if j.SuspendedAt != 0 {
		due += now - j.SuspendedAt
	}
	return due
}

// Totals is what the job was given, or else the least that it needs.
func (j *Job) Totals() *Totals {
	if j.Allocation != nil {
		return j.Allocation.Totals()
	}
	return j.Spec.Totals
}

// ExitStatus is the ended job's outcome as one shell status. It is zero only
// for a job that completed.
func (j *Job) ExitStatus() uint32 {
	if j.State == State_COMPLETED {
		return 0
	}
	return max(j.Result.GetExitCode(), 1)
}

// Explanation says why the job was ended, unless its script ended by itself.
func (j *Job) Explanation() string {
	return cmp.Or(j.Stop.GetMessage(), j.Result.GetMessage(), j.StepResults.GetMessage())
}

// Nodes returns the names of the allocation's nodes; none for a nil one.
func (a *Allocation) Nodes() []string {
	names := make([]string, len(a.GetShares()))
	for i, share := range a.GetShares() {
		names[i] = share.Node
	}
	return names
}

// NodeList is Nodes in the short form.
func (a *Allocation) NodeList() string { return hostlist.Fold(a.Nodes()) }

// Head is the node that runs the script; empty for a nil allocation.
func (a *Allocation) Head() string {
	if len(a.GetShares()) == 0 {
		return ""
	}
	return a.Shares[0].Node
}

// Totals sums the allocation's shares.
func (a *Allocation) Totals() *Totals {
	t := &Totals{Nodes: uint32(len(a.Shares))}
	for _, share := range a.Shares {
		t.Cpus += share.Cpus
		t.Memory += share.Memory
		t.Gpus += uint32(len(share.Gpus))
	}
	return t
}

// Tasks is how many tasks the allocation was laid out for.
func (a *Allocation) Tasks() uint32 {
	var n uint32
	for _, share := range a.GetShares() {
		n += share.Tasks
	}
	return n
}

// Done reports whether everything has ended.
func (p *Progress) Done() bool { return p.Ended == p.Total }
