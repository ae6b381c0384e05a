package server

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/controller"
	"quad/internal/link"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// channel is one caller's connection, with its frames.
type channel struct {
	*wire.Conn
	bytes io.ReadWriteCloser
}

// serveFrames answers this machine's commands and agents until ctx ends.
func (s *server) serveFrames(ctx context.Context, listener net.Listener) error {
	link.AcceptAll(ctx, listener, s.log, func(socket net.Conn) {
		if peer, err := auth.PeerOf(socket.(*net.UnixConn)); err == nil {
			s.converse(ctx, peer, channel{wire.NewConn(socket), socket})
		}
	})
	return nil
}

// serveStream answers a command or agent of a joined machine.
func (s *server) serveStream(ctx context.Context, node string, stream *link.Stream) {
	// The port may close, or the link break, while the caller lives on.
	calls, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(controller.ErrLinkLost) })()
	stream.OnBreak = func() { cancel(controller.ErrLinkLost) }
	conn, voucher := wire.NewConn(stream), &api.Voucher{}
	if conn.Receive(voucher) == nil {
		s.converse(calls, auth.Peer{UID: voucher.Uid, GID: voucher.Gid, Node: node, User: voucher.User, Owner: voucher.Owner}, channel{conn, stream})
	}
}

// converse answers one connection's calls, one after another.
func (s *server) converse(ctx context.Context, peer auth.Peer, conn channel) {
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
