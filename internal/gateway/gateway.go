// Package gateway is the daemon that stands in for the controller on a joined
// machine. It listens where the controller would, learns each caller from the
// kernel, and carries the connection over the machine's one link, headed by its
// word for who is calling. Commands and the agent cannot tell the difference.
//
// It holds no state of any job, so it may be killed at any moment.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/home"
	"quad/internal/link"
	"quad/internal/refusal"
	"quad/internal/wire"
)

const (
	shortestRedial = 50 * time.Millisecond
	longestRedial  = 2 * time.Second
	renewEvery     = 24 * time.Hour
)

type gateway struct {
	home     home.Dir
	node     string
	log      *slog.Logger
	accounts *account.Directory
	state    atomic.Pointer[state]
}

// state is a link, or why there is none.
type state struct {
	session *link.Session
	fault   error
}

// Run serves until ctx ends. It leaves the socket in place, so that commands
// wait for the next gateway.
func Run(ctx context.Context, dir home.Dir, log *slog.Logger) error {
	joined, err := membership(dir)
	if err != nil {
		return err
	}
	listener, err := link.ListenSocket(dir.Socket())
	if err != nil {
		return err
	}
	g := &gateway{home: dir, node: joined.Name, log: log, accounts: account.NewDirectory()}
	g.state.Store(&state{})
	// Callers are cut off only once the link is gone, or the controller would take
	// it that they had hung up, and end their jobs.
	callers, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	var chores sync.WaitGroup
	defer chores.Wait()
	defer cutOff()
	chores.Go(func() { link.AcceptAll(callers, listener, log, g.forward) })
	chores.Go(func() { g.renew(ctx) })

	for delay := time.Duration(0); pause(ctx, delay-rand.N(delay/2+1)); delay = min(max(2*delay, shortestRedial), longestRedial) {
		began := time.Now()
		if err := g.attend(ctx); ctx.Err() == nil {
			g.publish(&state{fault: err})
		}
		if time.Since(began) > longestRedial {
			delay = 0
		}
	}
	return nil
}

func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}

// attend makes a link, and serves it until it breaks.
func (g *gateway) attend(ctx context.Context) error {
	call, err := dial(ctx, g.home, api.Greeting_LINK)
	if err != nil {
		return err
	}
	session, err := call.Session()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, session.Close)()
	g.publish(&state{session: session})
	session.Serve(func(stream *link.Stream) { g.runErrand(session, stream) })
	return errors.New("the link to the controller broke, and is being made again")
}

// publish adopts a state, and tells the log and "quad status" if it is news.
func (g *gateway) publish(now *state) {
	var report home.Link
	if old := g.state.Swap(now); now.fault == nil {
		g.log.Info("linked to the controller")
	} else if report.Problem = now.fault.Error(); old.fault != nil && old.fault.Error() == report.Problem {
		return
	} else {
		g.log.Warn("no link to the controller; trying again", "cause", now.fault)
	}
	if err := g.home.SetLink(report); err != nil {
		g.log.Warn("the state of the link was not recorded", "error", err)
	}
}

// renew keeps the certificate young, however long one link lasts.
func (g *gateway) renew(ctx context.Context) {
	for pause(ctx, renewEvery) {
		if _, err := Check(ctx, g.home); err != nil {
			g.log.Warn("the daily check with the controller failed", "cause", err)
		}
	}
}

// forward carries one caller's connection to the controller. During an outage it
// hangs up, and the caller tries again as it would after a restart of the controller.
func (g *gateway) forward(socket net.Conn) {
	current := g.state.Load()
	if refused, ok := errors.AsType[*refusal.Refusal](current.fault); ok {
		refuse(socket, refused)
		return
	}
	peer, err := auth.PeerOf(socket.(*net.UnixConn))
	if err != nil || current.session == nil {
		return
	}
	voucher := &api.Voucher{Uid: peer.UID, Gid: peer.GID, Owner: int(peer.UID) == os.Geteuid()}
	// Root's name is not asked for, so the agent does not depend on the directory.
	if peer.UID != 0 {
		if user, err := g.accounts.UserByID(peer.UID); err == nil {
			voucher.User = user.Name
		} else if !errors.Is(err, account.ErrUnknown) {
			refuse(socket, refusal.New(refusal.Code_Unreachable, "this machine cannot tell who you are: %v", err).WithHint("try again, or tell an administrator"))
			return
		}
	}
	stream, err := current.session.Open()
	if err != nil {
		return
	}
	_ = wire.NewConn(stream).Send(voucher) // the splice finds a broken link for itself
	link.Splice(socket, stream)
}

// refuse answers a caller's first call. A fault that may pass is kept from the
// commands that follow a job, which would give it up, and instead wait.
func refuse(socket net.Conn, r *refusal.Refusal) {
	conn := wire.NewConn(socket)
	route, err := conn.Accept()
	follows := route == string(api.FollowJob) || route == string(api.RunStep) || route == string(api.WatchJob)
	if err == nil && conn.Discard() == nil && (!follows || r.Code != refusal.Code_Unreachable) {
		_ = conn.Refuse(r)
	}
}

// runErrand serves a stream that the controller opened.
func (g *gateway) runErrand(session *link.Session, stream *link.Stream) {
	conn, errand := wire.NewConn(stream), &api.Errand{}
	if conn.Receive(errand) != nil {
		return
	}
	if errand.Inspect != nil {
		_ = conn.Send(link.Inspect(g.home, g.accounts, errand.Inspect.Users))
		return
	}
	door, err := link.DialDoor(g.home, g.node)
	if err != nil {
		_ = conn.Refuse(refusal.From(err))
		return
	}
	spliced := make(chan struct{})
	defer close(spliced)
	go func() {
		select {
		case <-session.Broken():
			_ = door.Close() // a job that is not reading must not hold up the next link
		case <-spliced:
		}
	}()
	_ = conn.Send(&api.Done{})
	link.Splice(stream, door)
}
