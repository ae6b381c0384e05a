package member

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/store"
)

// Bounds on what strangers can make the port do. Each greeting also has a
// deadline and a size.
const (
	maxGreetings       = 1024
	greetingsPerSecond = 5 // from one address
	greetingBurst      = 100
	maxSources         = 1 << 16
)

// Handler serves one stream that a member opened.
type Handler func(ctx context.Context, node string, stream *link.Stream)

// port is the TCP listener. The registry's lock for changes guards its fields.
type port struct {
	// ctx ends every link.
	ctx    context.Context
	handle Handler
	// asked is the address as it was given, and address what that came to.
	asked, address string
	trouble        string
	close          func()
	serving        sync.WaitGroup
}

// Start opens the port if it should be open, and has streams handled until ctx
// ends. The controller must be running. A port that cannot be opened is reported
// by ListMembers, and keeps nothing else from being served.
func (r *Registry) Start(ctx context.Context, controller Controller, handle Handler) (wait func()) {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.controller, r.port.ctx, r.port.handle = controller, ctx, handle
	if err := r.tendPort(false); err != nil {
		r.Log.Error("other machines cannot reach the controller", "error", err)
	}
	return r.port.serving.Wait
}

// tendPort listens where the settings say, or on the default port if any machine
// has been invited, or is about to be.
func (r *Registry) tendPort(inviting bool) error {
	asked := r.controller.View().Settings.Network.Listen
	invited := len(r.invitations)+len(*r.members.Load()) > 0
	wanted := asked != "" || invited
	if invited || inviting {
		asked = cmp.Or(asked, ":"+site.DefaultPort)
	}
	p := &r.port
	if p.trouble = ""; asked == p.asked {
		return nil
	}
	if p.close != nil {
		p.close()
		p.asked, p.address, p.close = "", "", nil
	}
	if asked == "" {
		return nil
	}
	err := r.listen(asked)
	if err != nil && wanted {
		p.trouble = err.Error()
	}
	return err
}

func (r *Registry) listen(address string) error {
	if err := r.ensureAuthority(); err != nil {
		return err
	}
	self, err := r.authority.Load().Controller()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return refusal.New(refusal.Code_Invalid, "the controller cannot open its port (%v)", err).
			WithHint(`free it, or set another as listen under [network] in %s; then run "quad up"`, r.Home.Settings())
	}
	p := &r.port
	ctx, cancel := context.WithCancel(p.ctx)
	p.asked, p.address, p.close = address, listener.Addr().String(), func() { cancel(); _ = listener.Close() }
	r.Log.Info("listening for other machines", "address", p.address)
	d := &doorkeeper{Registry: r, self: self, handle: p.handle, greetings: make(chan struct{}, maxGreetings), complaints: rate.Sometimes{First: 20, Interval: time.Second}}
	p.serving.Go(func() { link.AcceptAll(ctx, listener, r.Log, func(conn net.Conn) { d.receive(ctx, conn) }) })
	return nil
}

func (r *Registry) ensureAuthority() error {
	if r.authority.Load() != nil {
		return nil
	}
	authority, err := pki.NewAuthority()
	if err != nil {
		return err
	}
	text, err := authority.Encode()
	if err != nil {
		return err
	}
	if err := r.controller.Save(store.Record{Kind: authorityKind, Name: "cluster", Data: text}); err != nil {
		return err
	}
	r.authority.Store(authority)
	return nil
}

// dialAddress is where other machines are told to find the open port.
func (r *Registry) dialAddress() string {
	host, port, _ := net.SplitHostPort(r.port.asked)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	return cmp.Or(r.controller.View().Settings.Network.Address, net.JoinHostPort(host, port))
}

// sources limits how often each address may begin a greeting.
type sources struct {
	mu       sync.Mutex
	limiters map[netip.Addr]*rate.Limiter
}

func (s *sources) allow(source netip.Addr, at time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limiters[source] == nil {
		if s.limiters == nil || len(s.limiters) >= maxSources {
			s.limiters = map[netip.Addr]*rate.Limiter{}
		}
		s.limiters[source] = rate.NewLimiter(greetingsPerSecond, greetingBurst)
	}
	return s.limiters[source].AllowN(at, 1)
}
