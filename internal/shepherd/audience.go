package shepherd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"quad/internal/stepio"
)

const (
	// recentBytes and recentPieces bound the output that a command which attaches is shown.
	recentBytes  = 64 << 10
	recentPieces = 256
	// maxLag is how far a command that attached may fall behind before it is dropped.
	maxLag = 32 << 20
)

// audience is the commands that hear of a step. Only its owner can hold it up.
type audience struct {
	// owner is set before the step has any goroutine that sends.
	owner *stepio.Stream

	mu       sync.Mutex
	attached []*stepio.Stream
	// recent is the last of the output, of so many bytes, and events are Started and each Exit.
	recent, events []*stepio.Message
	size           int
}

// send passes on output or an exit, at the owner's pace. What an owner that has
// gone would have read is dropped.
func (a *audience) send(m *stepio.Message) {
	a.share(m)
	_ = a.owner.Send(m)
}

// post is send for the loop, which cannot wait.
func (a *audience) post(m *stepio.Message) {
	if a.share(m); a.owner != nil {
		_ = a.owner.Post(m)
	}
}

func (a *audience) notify(text string) { a.post(&stepio.Message{Notice: &stepio.Notice{Text: text}}) }

func (a *audience) share(m *stepio.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m.Started != nil || m.Exit != nil {
		a.events = append(a.events, m)
	} else if m.Output != nil {
		a.recent, a.size = append(a.recent, m), a.size+len(m.Output.Data)
		for len(a.recent) > recentPieces || a.size-len(a.recent[0].Output.Data) >= recentBytes {
			a.size -= len(a.recent[0].Output.Data)
			a.recent[0], a.recent = nil, a.recent[1:]
		}
	}
	a.attached = slices.DeleteFunc(a.attached, func(stream *stepio.Stream) bool {
		if stream.Backlog(stepio.Lane_DATA) > maxLag {
			stream.Close()
		}
		return stream.Post(m) != nil
	})
}

func (a *audience) attach(stream *stepio.Stream) {
	a.mu.Lock()
	defer a.mu.Unlock()
	started := min(len(a.events), 1)
	for _, m := range slices.Concat(a.events[:started], a.recent, a.events[started:]) {
		_ = stream.Post(m) // one that has gone is dropped with the next message
	}
	a.attached = append(a.attached, stream)
}

// finish sends the last message, and waits until the owner has it.
func (a *audience) finish(last *stepio.Message) {
	a.post(last)
	a.mu.Lock()
	for _, stream := range a.attached {
		stream.Finish()
		time.AfterFunc(lingering, stream.Close)
	}
	a.mu.Unlock()
	if a.owner != nil {
		a.owner.Finish()
		<-a.owner.Done()
	}
}

func (a *audience) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, stream := range a.attached {
		stream.Close()
	}
	if a.owner != nil {
		a.owner.Close()
	}
}

// exchange joins the nodes of a step through its command. It is an mpi.Link.
type exchange struct {
	audience *audience
	answers  chan *stepio.Gathered
}

func (e *exchange) AllGather(ctx context.Context, data []byte) ([][]byte, error) {
	owner := e.audience.owner
	if err := owner.Post(&stepio.Message{Gather: &stepio.Gather{Data: data}}); err != nil {
		return nil, err
	}
	select {
	case gathered := <-e.answers:
		if gathered.Failure != "" {
			return nil, errors.New(gathered.Failure)
		}
		return gathered.Parts, nil
	case <-owner.Done():
		return nil, stepio.ErrLost
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *exchange) answer(gathered *stepio.Gathered) {
	select {
	case e.answers <- gathered:
	default: // nothing was asked
	}
}

func (e *exchange) Abort(rank, status int, message string) {
	// A command that has gone has ended the step already.
	_ = e.audience.owner.Post(&stepio.Message{Abort: &stepio.Abort{Rank: uint32(rank), Status: uint32(status), Text: message}})
}
