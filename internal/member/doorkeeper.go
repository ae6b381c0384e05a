package member

import (
	"bytes"
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/time/rate"

	"quad/internal/api"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/refusal"
)

const (
	// maxSkew is how far a machine's clock may be from the controller's.
	maxSkew = 5 * time.Minute
	// The seconds of silence after which a link is given up: half of the node
	// timeout, within these bounds.
	leastPatience, mostPatience = 3, 15
)

// doorkeeper answers whoever connects to the port.
type doorkeeper struct {
	*Registry
	self   pki.Identity
	handle Handler
	// greetings holds a place for each visitor that is not yet answered.
	greetings  chan struct{}
	sources    sources
	complaints rate.Sometimes
}

// receive answers one connection, and serves it for as long as it is a link.
func (d *doorkeeper) receive(ctx context.Context, conn net.Conn) {
	source := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	name, session, err := "", (*link.Session)(nil), errors.New("too many greetings")
	if d.sources.allow(source, time.Now()) {
		select {
		case d.greetings <- struct{}{}:
			name, session, err = d.answer(ctx, conn, source.String())
			<-d.greetings
		default:
		}
	}
	if err != nil {
		d.complaints.Do(func() { d.Log.Warn("a machine was turned away", "from", source, "cause", err) })
	}
	if session == nil {
		return
	}
	d.Log.Info("machine linked", "node", name, "from", source)
	go func() {
		<-session.Broken()
		d.note(name, func(c *contact) {
			if c.session == session {
				c.session = nil
				d.Log.Warn("machine unlinked", "node", name)
			}
		})
	}()
	session.Serve(func(stream *link.Stream) { d.handle(ctx, name, stream) })
}

// answer hears a greeting, and returns a session if it was for a link.
func (d *doorkeeper) answer(ctx context.Context, conn net.Conn, source string) (string, *link.Session, error) {
	visit, err := link.Receive(conn, d.self)
	if err != nil {
		return "", nil, err
	}
	welcome, err := d.welcome(ctx, visit, source)
	if err != nil {
		visit.Refuse(refusal.From(err))
		return "", nil, err
	}
	if err := visit.Answer(welcome); err != nil || visit.Purpose != api.Greeting_LINK {
		return "", nil, err
	}
	session, err := visit.Session(welcome)
	if err != nil {
		return "", nil, err
	}
	var old *link.Session
	d.note(welcome.Name, func(c *contact) { old, c.session = c.session, session })
	if old != nil {
		old.Close()
	}
	// A revocation since the greeting may have found no link to break.
	if _, err := d.recognise(visit); err != nil {
		session.Close()
	}
	return welcome.Name, session, nil
}

func (d *doorkeeper) welcome(ctx context.Context, visit *link.Visit, source string) (*api.Welcome, error) {
	var m *api.Member
	var err error
	joining := visit.Purpose == api.Greeting_JOIN
	if !joining {
		m, err = d.recognise(visit)
	} else if m, err = d.join(ctx, visit); err == nil {
		d.Log.Info("a machine joined", "node", m.Name, "role", m.Roles.Word(), "from", source)
	}
	if m != nil {
		d.note(m.Name, func(c *contact) {
			if c.address, c.version, c.problem = source, visit.Version[:min(len(visit.Version), 40)], ""; err != nil {
				c.problem = err.Error()
			}
		})
	}
	if err != nil {
		return nil, err
	}
	patience := min(max(d.controller.View().Settings.NodeTimeout/2, leastPatience), mostPatience)
	welcome := &api.Welcome{Name: m.Name, Roles: m.Roles, Patience: patience}
	if joining || pki.Due(visit.Certificate, time.Now()) {
		welcome.Certificate, err = d.authority.Load().Issue(m.Name, visit.Certificate, time.Now())
	}
	return welcome, err
}

// recognise returns the member that a visitor is, if any, and why it is refused, if it is.
func (r *Registry) recognise(visit *link.Visit) (*api.Member, error) {
	name, err := r.authority.Load().Verify(visit.Certificate, time.Now())
	if errors.Is(err, pki.ErrStranger) {
		return nil, refusal.New(refusal.Code_Denied, "this machine has not joined the cluster").WithHint(`run "quad node token" on the controller`)
	}
	refuse := func(format string) error {
		return refusal.New(refusal.Code_Denied, format, name).
			WithHint(`to admit the machine again, run "quad node token --name %s" on the controller, and what that prints on the machine`, name)
	}
	switch m := r.Member(name); {
	case m == nil:
		return nil, refuse("node %s was removed from the cluster")
	case !bytes.Equal(m.PublicKey, visit.Certificate.RawSubjectPublicKeyInfo):
		return nil, refuse("another machine has since joined as node %s")
	case m.RevokedAt != 0:
		return m, refuse("node %s is revoked")
	case err != nil:
		return m, refuse("the certificate of node %s expired while it was away")
	default:
		return m, checkClock(visit)
	}
}

func checkClock(visit *link.Visit) error {
	skew := time.Until(time.Unix(visit.Now, 0)).Round(time.Second)
	if skew.Abs() <= maxSkew {
		return nil
	}
	return refusal.New(refusal.Code_Unreachable, "%s, and may differ by %v at most", link.DescribeSkew("the machine", skew), maxSkew).WithHint(link.SkewRemedy)
}

// note changes what is known of a member's last greeting.
func (r *Registry) note(name string, change func(*contact)) {
	r.contactsMu.Lock()
	defer r.contactsMu.Unlock()
	c := r.contacts[name]
	change(&c)
	r.contacts[name] = c
}
