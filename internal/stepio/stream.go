// Package stepio is the protocol between a command such as srun and the shepherd
// of a step's tasks on one node; stepio.proto describes the messages.
//
// A Stream delivers each message once and in the order of its lane, across broken
// connections. A command gets one from Dial, sends Launch, and then receives on
// each lane, from a goroutine for each, until io.EOF. A lane that is not read
// holds up only its own sender.
package stepio

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
)

const (
	// MaxChunk is the most data that belongs in one Input, Output or Display.
	MaxChunk = 128 << 10
	// window is how many bytes of a lane may be unacknowledged before Send waits.
	window = 2 << 20
	// maxQueued is how many bytes of a lane a peer may have waiting to be received.
	maxQueued = 64 << 20
	// messageCost is what a message counts for apart from its bytes, so that a
	// window of small ones takes little memory too.
	messageCost = 256
	lanes       = int(Lane_X11) + 1
)

// ErrLost is the error of a stream whose peer went away without finishing it.
var ErrLost = errors.New("the connection was lost")

// Lane is the lane on which a message travels.
func (m *Message) Lane() Lane {
	switch {
	case m.Display != nil:
		return Lane_X11
	case m.Input != nil, m.Started != nil, m.Output != nil, m.Notice != nil, m.Exit != nil, m.Finished != nil:
		return Lane_DATA
	}
	return Lane_CONTROL
}

// end is the offset of the message that follows.
func (m *Message) end() uint64 {
	payload := len(m.Input.GetData()) + len(m.Output.GetData()) + len(m.Display.GetData()) + len(m.Notice.GetText()) +
		len(m.Gather.GetData()) + m.Gathered.SizeVT() + m.Launch.SizeVT()
	return m.Offset + messageCost + uint64(payload)
}

// outgoing is the sending half of a lane.
type outgoing struct {
	// kept is what is not acknowledged; the first written of them are on the present connection.
	kept               []*Message
	written            int
	next, acknowledged uint64
}

// incoming is the receiving half of a lane.
type incoming struct {
	queue []*Message
	// The offsets up to which messages have arrived, been received, and been acknowledged.
	arrived, taken, acknowledged uint64
	ready                        sync.Cond
}

// Stream is one end of a conversation about a step. Any goroutine may call its methods.
type Stream struct {
	mu sync.Mutex
	// work wakes the writer, and room the senders.
	work, room sync.Cond
	out        [lanes]outgoing
	in         [lanes]incoming

	// link is the present connection; nil during a break.
	link *link
	// broken is called when a connection breaks. If it is nil, that ends the stream.
	broken  func()
	direct  bool
	welcome *Welcome
	// passing is still to be sent, and passed has arrived.
	passing []*os.File
	passed  []int

	// finishing is set once this end has sent its all, and peerFinished once the other has.
	finishing, peerFinished bool
	// err is set, and done closed, when the stream is over.
	err  error
	done chan struct{}
}

func newStream() *Stream {
	s := &Stream{done: make(chan struct{})}
	s.work.L, s.room.L = &s.mu, &s.mu
	for lane := range s.in {
		s.in[lane].ready.L = &s.mu
	}
	return s
}

// Send queues a message, first waiting until the peer has taken enough of those
// before it on its lane. The message's contents must not change afterwards; the
// same message may be sent on several streams.
func (s *Stream) Send(m *Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for out := &s.out[m.Lane()]; out.next-out.acknowledged >= window && s.sendable() == nil; {
		s.room.Wait()
	}
	return s.queue(m)
}

// Post is Send without the wait, for messages that are few and small.
func (s *Stream) Post(m *Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue(m)
}

// Backlog is how many bytes of a lane the peer is not known to have taken.
func (s *Stream) Backlog(lane Lane) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out[lane].next - s.out[lane].acknowledged
}

func (s *Stream) sendable() error {
	if s.err == nil && (s.finishing || s.peerFinished) {
		return io.EOF
	}
	return s.err
}

func (s *Stream) queue(m *Message) error {
	if err := s.sendable(); err != nil {
		return err
	}
	own, out := *m, &s.out[m.Lane()]
	own.Offset = out.next
	out.kept, out.next = append(out.kept, &own), own.end()
	s.work.Broadcast()
	return nil
}

// Receive returns the next message of a lane. After the last it returns io.EOF if
// the peer finished the stream, and else why the stream is over.
func (s *Stream) Receive(lane Lane) (*Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := &s.in[lane]
	for len(in.queue) == 0 {
		if s.peerFinished {
			return nil, io.EOF
		}
		if s.err != nil {
			return nil, s.err
		}
		in.ready.Wait()
	}
	m := in.queue[0]
	in.queue[0], in.queue, in.taken = nil, in.queue[1:], m.end()
	if in.owesAcknowledgement() {
		s.work.Broadcast()
	}
	return m, nil
}

func (in *incoming) owesAcknowledgement() bool { return in.taken-in.acknowledged >= window/4 }

// Direct reports whether the peer is on this machine, so that Pass may be used.
func (s *Stream) Direct() bool { return s.direct }

// Welcome is how the shepherd answered Dial.
func (s *Stream) Welcome() *Welcome { return s.welcome }

// Pass has up to three descriptors sent with the next message, which must be the
// Launch whose routes name them. The caller keeps its files open.
func (s *Stream) Pass(files ...*os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passing = files
}

// Passed hands over the descriptors that came with the messages received so far.
func (s *Stream) Passed() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	passed := s.passed
	s.passed = nil
	return passed
}

// Finish says that no message follows. The stream is over once all has reached the peer.
func (s *Stream) Finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishing = true
	s.work.Broadcast()
	s.room.Broadcast()
}

// Done is closed when the stream is over.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Close ends the stream now, dropping what has not been sent.
func (s *Stream) Close() { s.fail(os.ErrClosed) }

func (s *Stream) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(err)
}

func (s *Stream) end(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	s.disconnect()
	CloseAll(s.passed)
	s.passed = nil
	s.wakeAll()
	close(s.done)
}

func (s *Stream) wakeAll() {
	s.room.Broadcast()
	for lane := range s.in {
		s.in[lane].ready.Broadcast()
	}
}

var errProtocol = errors.New("the peer broke the step protocol")

// take applies a frame from the peer.
func (s *Stream) take(f *Frame) error {
	for lane, offset := range f.Acknowledged[:min(len(f.Acknowledged), lanes)] {
		out := &s.out[lane]
		if offset > out.next {
			return errProtocol
		}
		count := 0
		for count < len(out.kept) && out.kept[count].Offset < offset {
			count++
		}
		out.kept, out.written = slices.Delete(out.kept, 0, count), max(out.written-count, 0)
		if offset > out.acknowledged {
			out.acknowledged = offset
			s.room.Broadcast()
		}
	}
	for _, m := range f.Messages {
		switch in := &s.in[m.Lane()]; {
		case m.Offset > in.arrived, in.arrived-in.taken > maxQueued:
			return errProtocol
		case m.Offset == in.arrived:
			in.queue, in.arrived = append(in.queue, m), m.end()
			in.ready.Signal()
		}
	}
	if f.Last {
		s.peerFinished, s.link.owesComplete = true, true
		s.work.Broadcast()
		s.wakeAll()
	}
	if f.Complete && s.finishing {
		s.link.owesEnd = true
		s.work.Broadcast()
	}
	return nil
}

// nextFrame returns what should be written now, if anything.
func (s *Stream) nextFrame() *Frame {
	f, size, l := &Frame{}, uint64(0), s.link
	owed, unwritten := l.fresh, false
	for lane := range lanes {
		out := &s.out[lane]
		for ; out.written < len(out.kept) && size < MaxChunk; out.written++ {
			m := out.kept[out.written]
			f.Messages, size = append(f.Messages, m), size+m.end()-m.Offset
		}
		owed, unwritten = owed || s.in[lane].owesAcknowledgement(), unwritten || out.written < len(out.kept)
	}
	f.Last, f.Complete = s.finishing && !unwritten && !l.saidLast, l.owesComplete && !s.direct
	if len(f.Messages) == 0 && !owed && !f.Last && !f.Complete {
		return nil
	}
	for lane := range s.in {
		in := &s.in[lane]
		f.Acknowledged, in.acknowledged = append(f.Acknowledged, in.taken), in.taken
	}
	l.fresh, l.saidLast, l.owesComplete = false, l.saidLast || f.Last, false
	return f
}
