package stepio

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"time"

	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/wire"
)

const (
	firstPause = 5 * time.Millisecond
	maxPause   = time.Second
)

// link is one connection of a stream.
type link struct {
	socket *Socket
	conn   *wire.Conn
	// fresh is set until a link that follows a break has repeated the acknowledgements.
	fresh                           bool
	saidLast, owesComplete, owesEnd bool
}

// Door makes one attempt to reach a node's door, and knocks, as client.OpenDoor does.
type Door func() (door *os.File, direct bool, err error)

// Dial opens the stream of a step on one node: to launch it, or to attach to it.
// It tries, now and after each break, until the node refuses or ctx ends. The end
// of ctx also ends the stream.
func Dial(ctx context.Context, door Door, run *job.Run, attach bool) (*Stream, error) {
	open := &Open{Run: run, Token: []byte(rand.Text()), Attach: attach}
	l, welcome, direct, err := reach(ctx, door, open)
	if err != nil {
		return nil, err
	}
	s := newStream()
	s.direct, s.welcome, open.Resume = direct, welcome, true
	if !direct && !attach {
		s.broken = func() {
			if l, _, _, err := reach(ctx, door, open); err != nil {
				s.fail(err)
			} else {
				s.connect(l, true)
			}
		}
	}
	context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })
	s.connect(l, false)
	return s, nil
}

func reach(ctx context.Context, door Door, open *Open) (*link, *Welcome, bool, error) {
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		file, direct, err := door()
		if err == nil {
			var l *link
			welcome := &Welcome{}
			if l, err = greet(ctx, file, open, welcome); err == nil {
				return l, welcome, direct, nil
			}
		}
		if r, refused := errors.AsType[*refusal.Refusal](err); refused && r.Code != refusal.Code_Unreachable {
			return nil, nil, false, err
		}
		select {
		case <-ctx.Done():
			return nil, nil, false, errors.Join(context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

func greet(ctx context.Context, file *os.File, open *Open, welcome *Welcome) (*link, error) {
	socket, err := SocketOf(file)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	l := &link{socket: socket, conn: wire.NewConn(socket)}
	_ = l.conn.Send(open) // a node that has hung up may have said why
	if err := l.conn.Receive(welcome); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return l, nil
}

// Accept answers an Open that began a new stream. A stream that is not direct,
// and did not attach, outlasts its connection and waits for Resume.
func Accept(socket *Socket, open *Open, direct bool, welcome *Welcome) *Stream {
	s := newStream()
	if s.direct, s.welcome = direct, welcome; !direct && !open.Attach {
		s.broken = func() {}
	}
	s.answer(socket, false)
	return s
}

// Resume answers an Open with the stream's token, and moves the stream to its connection.
func (s *Stream) Resume(socket *Socket) { s.answer(socket, true) }

func (s *Stream) answer(socket *Socket, fresh bool) {
	l := &link{socket: socket, conn: wire.NewConn(socket)}
	_ = l.conn.Send(s.welcome) // the reader finds a broken connection
	s.connect(l, fresh)
}

func (s *Stream) connect(l *link, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		_ = l.socket.Close()
		return
	}
	s.disconnect()
	s.link, l.fresh = l, fresh
	go s.read(l)
	go s.write(l)
}

func (s *Stream) disconnect() {
	if s.link != nil {
		_ = s.link.socket.Close()
	}
	s.link = nil
	for lane := range s.out {
		s.out[lane].written = 0
	}
	s.work.Broadcast()
}

// read never waits for the stream's user, so that no lane can block another.
func (s *Stream) read(l *link) {
	for reading := true; reading; {
		f := &Frame{}
		err := l.conn.Receive(f)
		s.mu.Lock()
		s.passed = append(s.passed, l.socket.Take(maxPassed-len(s.passed))...)
		switch {
		case s.link != l:
		case err == nil:
			if err := s.take(f); err != nil {
				s.end(err)
			}
		case errors.Is(err, wire.ErrEnd):
			s.end(io.EOF)
		case s.broken == nil:
			s.end(ErrLost)
		default:
			s.disconnect()
			go s.broken()
		}
		reading = s.link == l
		s.mu.Unlock()
	}
}

func (s *Stream) write(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.link == l {
		f := s.nextFrame()
		if f == nil && !l.owesEnd {
			s.work.Wait()
			continue
		}
		passing := s.passing
		s.passing = nil
		s.mu.Unlock()
		var err error
		if f == nil {
			_ = l.conn.End() // it spares the peer an attempt to resume
		} else {
			for _, file := range passing {
				l.socket.Attach(descriptor(file))
			}
			err = l.conn.Send(f)
		}
		s.mu.Lock()
		if _, tooLarge := errors.AsType[*refusal.Refusal](err); tooLarge {
			s.end(err)
		} else if err != nil {
			return // the reader takes what is left, and then finds the break
		} else if f == nil || f.Last && s.direct {
			s.end(io.EOF)
		}
	}
}
