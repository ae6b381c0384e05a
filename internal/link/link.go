// Package link is the connection between a joined machine and the controller:
// mutual TLS 1.3 that the machine dials, a greeting and its answer, and then any
// number of streams in either direction, each with flow control of its own.
package link

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// window is the most that a stream has in flight, or holds for a slow reader.
	window = 2 << 20
	// chunk is the most that one stream sends before another has its turn.
	chunk = 128 << 10
)

// Session is a link that carries streams.
type Session struct{ mux *yamux.Session }

// newSession takes over a connection, and gives it up after that long a silence.
func newSession(side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), conn net.Conn, patience time.Duration) (*Session, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = patience/3, patience*2/3
	config.MaxStreamWindowSize, config.LogOutput = window, io.Discard
	// A reader may stall for any time, and must still get all that was sent.
	config.StreamCloseTimeout = 0
	mux, err := side(conn, config)
	if err = errors.Join(err, conn.SetDeadline(time.Time{})); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &Session{mux}, nil
}

// Close breaks the link.
func (s *Session) Close() { _ = s.mux.Close() }

// Broken is closed once the link is.
func (s *Session) Broken() <-chan struct{} { return s.mux.CloseChan() }

// Open starts a stream.
func (s *Session) Open() (*Stream, error) {
	stream, err := s.mux.OpenStream()
	if err != nil {
		return nil, err
	}
	return &Stream{Stream: stream}, nil
}

// Serve hands each stream that the other side opens to a goroutine of its own,
// and releases it afterwards. It returns when the link has broken and all of
// those have ended.
func (s *Session) Serve(handle func(*Stream)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer s.Close()
	for {
		accepted, err := s.mux.AcceptStream()
		if err != nil {
			return
		}
		handlers.Go(func() {
			stream := &Stream{Stream: accepted}
			defer stream.Release()
			handle(stream)
		})
	}
}

// Stream is one connection on a link. Close ends only what this side sends, and
// the other answers by closing too.
type Stream struct {
	*yamux.Stream
	// OnBreak, if set, is called before a read or write fails because the link broke.
	OnBreak func()
}

func (s *Stream) Read(data []byte) (int, error) {
	n, err := s.Stream.Read(data)
	return n, s.explain(err)
}

func (s *Stream) Write(data []byte) (total int, err error) {
	for len(data) > total && err == nil {
		var n int
		n, err = s.Stream.Write(data[total:min(total+chunk, len(data))])
		total += n
	}
	return total, s.explain(err)
}

// explain tells a broken link from a stream that was closed.
func (s *Stream) explain(err error) error {
	if errors.Is(err, yamux.ErrConnectionWriteTimeout) {
		_ = s.Session().Close()
	}
	if err == nil || !s.Session().IsClosed() && (errors.Is(err, io.EOF) || errors.Is(err, yamux.ErrTimeout)) {
		return err
	}
	if errors.Is(err, yamux.ErrStreamClosed) && !s.Session().IsClosed() {
		return net.ErrClosed
	}
	if s.OnBreak != nil {
		s.OnBreak()
	}
	return net.ErrClosed
}

// Release closes the stream, and drops what the other side still sends, so that
// it is not left waiting to send it.
func (s *Stream) Release() {
	_ = s.Close()
	_ = s.SetDeadline(time.Time{})
	go func() { _, _ = io.Copy(io.Discard, s.Stream) }()
}

var buffers = sync.Pool{New: func() any { return new([chunk]byte) }}

// Splice carries bytes both ways until one side ends, delivers what that side had
// sent, and closes both.
func Splice(a, b io.ReadWriteCloser) {
	var back sync.WaitGroup
	back.Go(func() { pour(a, b) })
	pour(b, a)
	back.Wait()
}

func pour(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := buffers.Get().(*[chunk]byte)
	defer buffers.Put(buffer)
	// The wrappers hide a socket's own way to copy, which has a smaller buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:]); err != nil {
		// The other direction has yet to deliver its last bytes, and then closes from.
		_, _ = io.Copy(io.Discard, from)
	}
}
