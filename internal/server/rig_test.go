package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/daemon"
	"quad/internal/gateway"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/link"
	"quad/internal/node"
	"quad/internal/pki"
	"quad/internal/wire"
)

// rig is a controller that serves every account, as root's does, with the tests' user as an administrator.
type rig struct {
	testing.TB
	home    home.Dir
	address string
	stop    func()
}

var quiet = slog.New(slog.DiscardHandler)

func newRig(t testing.TB, moreSettings string) *rig {
	r := &rig{TB: t, home: home.Dir(t.TempDir())}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.address = free.Addr().String()
	r.must(free.Close())
	self, err := account.NewDirectory().UserByID(uint32(os.Geteuid()))
	r.must(err)
	settings := fmt.Sprintf("admins = [%q, \"sys\"]\n[network]\nlisten = %q\n%s", self.Name, r.address, moreSettings)
	r.must(os.WriteFile(r.home.Settings(), []byte(settings), 0o644))
	r.start()
	return r
}

// background runs a daemon until the test ends, or the result is called.
func (r *rig) background(daemon func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := daemon(ctx); err != nil {
			r.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	r.Cleanup(stop)
	return stop
}

func (r *rig) start() {
	r.stop = r.background(func(ctx context.Context) error { return run(ctx, Config{Home: r.home, Log: quiet}, 0) })
	r.awaitAnswer(r.home)
}

func (r *rig) awaitAnswer(dir home.Dir) {
	r.eventually("an answer in "+string(dir), func() bool { _, err := daemon.Ask(dir); return err == nil })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// administer makes a call on the controller's own socket.
func administer[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](r *rig, route api.Unary[Q, A], request PQ) (PA, error) {
	conn := client.New(r.home)
	defer conn.Close()
	return client.Call[Q, A, PQ, PA](conn, route, request)
}

var compute, login = &api.Roles{Compute: true}, &api.Roles{Login: true}

func (r *rig) token(request *api.MakeTokenRequest) pki.Token {
	r.Helper()
	request.Life, request.Uses = cmp.Or(request.Life, 600), cmp.Or(request.Uses, 1)
	reply, err := administer(r, api.MakeToken, request)
	r.must(err)
	token, err := pki.ParseToken(reply.Token)
	r.must(err)
	return token
}

// join adds a machine, and returns its folder.
func (r *rig) join(name string, roles *api.Roles) home.Dir {
	r.Helper()
	dir := home.Dir(r.TempDir())
	r.must(gateway.Join(r.Context(), dir, r.address, r.token(&api.MakeTokenRequest{Roles: roles}), name))
	return dir
}

func (r *rig) dial(dir home.Dir) (*link.Call, error) {
	identity, err := gateway.Identity(dir)
	r.must(err)
	return link.Dial(r.Context(), r.address, identity, pki.PinOf(identity.Authority()), &api.Greeting{Purpose: api.Greeting_LINK})
}

// link stands in for a machine's gateway, so that a test can vouch as it likes.
func (r *rig) link(dir home.Dir) *link.Session {
	r.Helper()
	call, err := r.dial(dir)
	r.must(err)
	session, err := call.Session()
	r.must(err)
	r.Cleanup(session.Close)
	return session
}

// voucher is the truth about one of the accounts that every system has.
func (r *rig) voucher(name string) *api.Voucher {
	user, err := account.NewDirectory().User(name)
	if err != nil {
		r.Skip(err)
	}
	return &api.Voucher{Uid: user.UID, Gid: user.GID, User: user.Name, Owner: user.UID == 0}
}

// caller is someone on a joined machine.
type caller struct {
	session *link.Session
	voucher *api.Voucher
}

// open makes a call, reads the first reply, and returns the stream.
func (c caller) open(route string, request, reply wire.Message) (*link.Stream, error) {
	stream, err := c.session.Open()
	if err != nil {
		return nil, err
	}
	conn := wire.NewConn(stream)
	err = conn.Send(c.voucher)
	conn.Call(route)
	if err = cmp.Or(err, conn.Send(request)); err == nil {
		err = conn.Receive(reply)
	}
	return stream, err
}

// call is open for a call that the test has no more use for.
func (c caller) call(route string, request, reply wire.Message) error {
	stream, err := c.open(route, request, reply)
	if stream != nil {
		stream.Release()
	}
	return err
}

func hello(name string) *api.Report {
	return &api.Report{Hello: &api.Hello{Node: name, Agent: &node.Agent{Incarnation: "1", Detected: &node.Hardware{Cpus: 4, Memory: 4096}}}}
}

// occupy gives the caller a running job on n1, whose agent has said hello.
func (r *rig) occupy(c caller, kind job.Kind) job.ID {
	r.Helper()
	request := &api.SubmitRequest{Key: client.NewKey(), Spec: &job.Spec{
		Name: "test", Kind: kind, Shape: &job.Shape{RequiredNodes: "n1"}, Launch: &job.Launch{WorkDir: "/"},
	}}
	if kind != job.Kind_TETHERED {
		request.Script = []byte("#!/bin/sh\n")
	}
	var reply api.SubmitReply
	r.must(c.call(string(api.Submit), request, &reply))
	return reply.Id
}

// computeNode joins a machine with a real gateway, and an agent that only says
// hello and hands the door's connections to serve.
func (r *rig) computeNode(name string, serve func(*api.Knock, net.Conn)) home.Dir {
	dir := r.join(name, compute)
	r.background(func(ctx context.Context) error { return gateway.Run(ctx, dir, quiet) })
	r.awaitAnswer(dir)
	socket, err := wire.Dial(dir.Socket())
	r.must(err)
	agent := wire.NewConn(socket)
	r.Cleanup(func() { _ = agent.Close() })
	agent.Call(string(api.Attend))
	r.must(agent.Send(hello(name)))
	r.must(agent.Receive(&api.Orders{}))

	r.must(os.MkdirAll(filepath.Dir(dir.Door(name)), 0o755))
	door, err := link.ListenSocket(dir.Door(name))
	r.must(err)
	r.background(func(ctx context.Context) error {
		link.AcceptAll(ctx, door, quiet, func(conn net.Conn) {
			var knock api.Knock
			if wire.NewConn(unbuffered{conn}).Receive(&knock) == nil {
				serve(&knock, conn)
			}
		})
		return nil
	})
	return dir
}

// unbuffered keeps a reader of frames from reading past one.
type unbuffered struct{ io.ReadWriteCloser }

func (u unbuffered) Read(data []byte) (int, error) { return u.ReadWriteCloser.Read(data[:1]) }
