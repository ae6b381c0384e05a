package notify

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxQueued is the most that waits for one server. More is dropped, and logged.
	maxQueued = 100_000
	// The pause after a failure doubles from the first to the longest.
	firstPause   = 250 * time.Millisecond
	longestPause = time.Minute
	// callTimeout bounds one exchange with a server.
	callTimeout = 30 * time.Second
)

// errRejected marks a failure that trying again would not cure.
var errRejected = errors.New("rejected")

// queue holds what is still to be sent, in order.
type queue[T any] struct {
	name  string
	log   *slog.Logger
	ready chan struct{}

	mu      sync.Mutex
	items   []T
	dropped int
}

func newQueue[T any](name string, log *slog.Logger) *queue[T] {
	return &queue[T]{name: name, log: log, ready: make(chan struct{}, 1)}
}

func (q *queue[T]) add(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	kept := min(len(items), maxQueued-len(q.items))
	q.items, q.dropped = append(q.items, items[:kept]...), q.dropped+len(items)-kept
	q.wake()
}

func (q *queue[T]) wake() {
	if len(q.items) > 0 {
		select {
		case q.ready <- struct{}{}:
		default:
		}
	}
}

func (q *queue[T]) take(most int) []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped > 0 {
		q.log.Warn("notices were dropped, because too many were waiting", "queue", q.name, "dropped", q.dropped)
		q.dropped = 0
	}
	n := min(most, len(q.items))
	taken := q.items[:n:n]
	if q.items = q.items[n:]; len(q.items) == 0 {
		q.items = nil
	}
	q.wake()
	return taken
}

// drain sends the queue, some at a time, until ctx ends.
func (q *queue[T]) drain(ctx context.Context, atOnce int, send func([]T) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.ready:
		}
		items := q.take(atOnce)
		for pause := firstPause; len(items) > 0; pause = min(2*pause, longestPause) {
			err := send(items)
			if err == nil {
				break
			}
			q.log.Warn("a notice was not delivered", "queue", q.name, "error", err)
			if errors.Is(err, errRejected) {
				break
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}
}
