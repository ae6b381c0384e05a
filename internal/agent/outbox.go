package agent

import (
	"sync"

	"quad/internal/stepio"
	"quad/internal/wire"
)

// outbox gathers what is to be said on a connection into one message, so that
// nobody waits for a slow peer while holding the agent's lock.
type outbox[T any] struct {
	lock sync.Locker
	// The lock guards next, files and closed.
	next *T
	// files are the descriptors that go with next. The outbox owns them.
	files  []int
	closed bool
	ready  chan struct{}
}

func newOutbox[T any](lock sync.Locker) *outbox[T] {
	return &outbox[T]{lock: lock, ready: make(chan struct{}, 1)}
}

// draft returns the next message, to be added to.
func (o *outbox[T]) draft() *T {
	if o.next == nil {
		o.next = new(T)
	}
	return o.next
}

// attach takes over a descriptor, and returns its index among the draft's.
func (o *outbox[T]) attach(fd int) uint32 {
	o.files = append(o.files, fd)
	return uint32(len(o.files) - 1)
}

// discard closes the outbox, and drops the draft.
func (o *outbox[T]) discard() {
	stepio.CloseAll(o.files)
	o.next, o.files = nil, nil
	o.close()
}

// flush has the draft sent, if there is one.
func (o *outbox[T]) flush() {
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// close ends the connection once the draft has been sent.
func (o *outbox[T]) close() {
	o.closed = true
	o.flush()
}

// deliver sends an outbox's messages until it is closed or the connection
// fails, and then closes the connection. The socket beneath that is needed only
// for descriptors.
func deliver[T any, P wire.Pointer[T]](o *outbox[T], conn *wire.Conn, socket *stepio.Socket) {
	defer conn.Close()
	for range o.ready {
		o.lock.Lock()
		message, files, closed := o.next, o.files, o.closed
		o.next, o.files = nil, nil
		o.lock.Unlock()
		if len(files) > 0 {
			socket.Attach(files...)
		}
		failed := message != nil && conn.Send(P(message)) != nil
		if stepio.CloseAll(files); failed || closed {
			return
		}
	}
}
