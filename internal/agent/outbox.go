package agent

import (
	"sync"

	"quad/internal/wire"
)

// outbox gathers what is to be said on a connection into one message, so that
// nobody waits for a slow peer while holding the agent's lock.
type outbox[T any] struct {
	lock sync.Locker
	// The lock guards next and closed.
	next   *T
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
// fails, and then closes the connection.
func deliver[T any, P wire.Pointer[T]](o *outbox[T], conn *wire.Conn) {
	defer conn.Close()
	for range o.ready {
		o.lock.Lock()
		message, closed := o.next, o.closed
		o.next = nil
		o.lock.Unlock()
		if message != nil && conn.Send(P(message)) != nil || closed {
			return
		}
	}
}
