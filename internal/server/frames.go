package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"quad/internal/auth"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// acceptPause is the wait after a failed accept, as when descriptors run out.
const acceptPause = 50 * time.Millisecond

// serveFrames answers commands and local agents until ctx ends.
func (s *server) serveFrames(ctx context.Context, listener net.Listener) error {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var calls sync.WaitGroup
	defer calls.Wait()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			calls.Go(func() { s.converse(ctx, conn.(*net.UnixConn)) })
		} else if ctx.Err() == nil {
			s.log.Warn("a connection was not accepted", "error", err)
			time.Sleep(acceptPause)
		}
	}
	return nil
}

// converse answers one connection's calls, one after another.
func (s *server) converse(ctx context.Context, socket *net.UnixConn) {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	peer, err := auth.PeerOf(socket)
	if err != nil {
		return
	}
	conn := wire.NewConn(socket)
	for {
		name, err := conn.Accept()
		if err != nil {
			return
		}
		r, caller, err := s.admit(name, peer)
		if err != nil {
			// Reading the request first lets the caller finish writing it.
			err = errors.Join(err, conn.Discard())
		} else if err = r.frames(ctx, caller, conn); r.holdsConn && !isRefusal(err) {
			return
		}
		if err == nil {
			continue
		}
		if isOutage(err) || isHangUp(err) {
			return // with no answer, a caller that is still there asks again
		}
		if !isRefusal(err) {
			s.log.Error("a call failed", "route", name, "uid", peer.UID, "error", err)
		}
		if conn.Refuse(refusal.From(err)) != nil || (r != nil && r.holdsConn) {
			return
		}
	}
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*refusal.Refusal](err)
	return is
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}
