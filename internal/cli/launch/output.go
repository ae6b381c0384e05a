package launch

import (
	"io"
	"sync"

	"quad/internal/stepio"
)

// Sink is where one of the tasks' output streams goes.
type Sink struct {
	io.Writer
	// Task, if it is set, is the only rank whose output is kept.
	Task *uint32
}

// output writes what tasks print. Nodes take turns, so their lines stay whole even
// when both sinks are one pipe.
type output struct {
	stdout, stderr Sink
	tasks          uint32
	// failed takes the first error. Everything after it is dropped.
	failed chan error

	mu     sync.Mutex
	broken bool
	// labels is nil unless lines are labelled.
	labels map[source]*stepio.Labeler
	last   source
	buffer []byte
}

type source struct {
	rank   uint32
	stderr bool
}

func (o *output) write(m *stepio.Output) {
	o.mu.Lock()
	defer o.mu.Unlock()
	from, data := source{m.Rank, m.Stderr}, m.Data
	if o.labels != nil {
		if before := o.labels[o.last]; before != nil && o.last != from {
			o.put(o.last, before.End(nil)) // a label always begins a line
		}
		if o.last = from; o.labels[from] == nil {
			o.labels[from] = stepio.NewLabeler(m.Rank, o.tasks)
		}
		o.buffer = o.labels[from].Append(o.buffer[:0], data)
		data = o.buffer
	}
	o.put(from, data)
}

// endLines ends a task's last labelled lines, so that the next label starts one.
func (o *output) endLines(rank uint32) {
	if o.labels == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, from := range [...]source{{rank, false}, {rank, true}} {
		if label := o.labels[from]; label != nil {
			o.put(from, label.End(nil))
		}
	}
}

func (o *output) put(from source, data []byte) {
	sink := o.stdout
	if from.stderr {
		sink = o.stderr
	}
	if o.broken || len(data) == 0 || (sink.Task != nil && *sink.Task != from.rank) {
		return
	}
	if _, err := sink.Write(data); err != nil {
		o.broken = true
		o.failed <- err
	}
}
