package cluster

import (
	"iter"

	"github.com/tidwall/btree"

	"quad/internal/job"
)

// Queue is the jobs that have not ended, in the order of job.Compare. A
// snapshot of it costs nothing, and may be read by any number of goroutines.
type Queue struct {
	ordered *btree.BTreeG[entry]
	// tasks finds the tasks of arrays by their own IDs.
	tasks *btree.BTreeG[entry]
}

type entry struct {
	id, position uint64
	job          *job.Job
}

func (a entry) less(b entry) bool { return a.id < b.id || (a.id == b.id && a.position < b.position) }

// waitingPosition is where an array's waiting tasks stand: after all its others.
const waitingPosition = 1 << 32

func entryOf(j *job.Job) entry {
	return entry{j.Family(), min(j.Position(), waitingPosition), j}
}

func newQueue() Queue { return Queue{newTree(entry.less), newTree(entry.less)} }

func (q Queue) snapshot() Queue { return Queue{q.ordered.Copy(), q.tasks.Copy()} }

func (q Queue) replace(old, j *job.Job) {
	if old != nil && (j == nil || entryOf(old).position != entryOf(j).position) {
		q.ordered.Delete(entryOf(old))
		if old.Id != old.Family() {
			q.tasks.Delete(entry{id: old.Id})
		}
	}
	if j != nil {
		q.ordered.Set(entryOf(j))
		if j.Id != j.Family() {
			q.tasks.Set(entry{id: j.Id, job: j})
		}
	}
}

// All yields every record.
func (q Queue) All() iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		q.ordered.Scan(func(e entry) bool { return yield(e.job) })
	}
}

// Named yields the records that an ID names: a job, a task, or all of an array.
func (q Queue) Named(id job.ID) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		if e, ok := q.tasks.Get(entry{id: id}); ok {
			yield(e.job)
			return
		}
		q.ordered.Ascend(entry{id: id}, func(e entry) bool { return e.id == id && yield(e.job) })
	}
}

// task returns the record that holds one task of an array, or nil.
func (q Queue) task(array job.ID, index uint32) *job.Job {
	if e, ok := q.ordered.Get(entry{id: array, position: uint64(index)}); ok && e.job.ArrayId != 0 {
		return e.job
	}
	if e, ok := q.ordered.Get(entry{id: array, position: waitingPosition}); ok && e.job.WaitingTasks.Has(index) {
		return e.job
	}
	return nil
}
