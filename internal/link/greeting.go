package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"quad/internal/api"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/version"
	"quad/internal/wire"
)

const (
	// protocol changes when releases can no longer share a link.
	protocol = "quad/1"
	// dialWithin is short, so that a mended network is soon found.
	dialWithin = 5 * time.Second
	// greetWithin bounds the handshake, the greeting and its answer together.
	greetWithin = 10 * time.Second
)

// Call is a connection on which a greeting has been answered.
type Call struct {
	*api.Welcome
	// Authority is the certificate that the pin stands for, in DER.
	Authority []byte
	conn      *tls.Conn
}

// Dial greets the controller that a pin stands for. The error is a refusal only
// if that controller gave it.
func Dial(ctx context.Context, address string, self pki.Identity, pin pki.Pin, greeting *api.Greeting) (*Call, error) {
	socket, err := (&net.Dialer{Timeout: dialWithin}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, unreachable(address, err)
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	call := &Call{Welcome: &api.Welcome{}, conn: tls.Client(socket, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, Certificates: []tls.Certificate{self.Certificate},
		// The pin is checked in place of a host name, so any address of the controller will do.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return pin.VerifyController(state.PeerCertificates) },
	})}
	if err := call.greet(address, greeting); err != nil {
		call.Close()
		return nil, err
	}
	return call, nil
}

func (c *Call) greet(address string, greeting *api.Greeting) error {
	if err := c.conn.SetDeadline(time.Now().Add(greetWithin)); err != nil {
		return err
	}
	if err := c.conn.Handshake(); errors.Is(err, pki.ErrStranger) {
		return fmt.Errorf("wrong address: what answers at %s is not this cluster's controller; check the address, and that the token came from that controller", address)
	} else if err != nil {
		return fmt.Errorf("wrong address, or a busy controller: what answers at %s did not greet as Quad does (%w); check the host and the port", address, err)
	}
	c.Authority = c.conn.ConnectionState().PeerCertificates[1].Raw
	greeting.Version, greeting.Now = version.Quad, time.Now().Unix()
	if err := errors.Join(send(c.conn, greeting), receive(c.conn, c.Welcome)); err != nil {
		return fmt.Errorf("the controller at %s hung up (%w); see its log, and try again", address, err)
	}
	if c.Refusal != nil {
		return c.Refusal
	}
	return nil
}

func unreachable(address string, err error) error {
	if _, unnamed := errors.AsType[*net.DNSError](err); unnamed {
		return fmt.Errorf("wrong address: this machine cannot look up the host of %s; use a name that it knows, or an IP address", address)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf(`wrong address, or the controller is down: nothing listens at %s; "quad node list" on the controller shows where it does`, address)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Errorf("wrong address, or the network is cut: %s cannot be reached (%w); check the address, and that firewalls let that port through", address, err)
}

// Close hangs up.
func (c *Call) Close() { _ = c.conn.NetConn().Close() }

// Session turns a call whose purpose was a link into one.
func (c *Call) Session() (*Session, error) {
	return newSession(yamux.Client, abrupt{c.conn}, time.Duration(c.Patience)*time.Second)
}

// abrupt closes without TLS's farewell, which would wait on a dead network.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }

// Visit is a connection on which a greeting has arrived. Nobody is known by it yet.
type Visit struct {
	*api.Greeting
	// Certificate is unverified, but the visitor holds its key.
	Certificate *x509.Certificate
	conn        *tls.Conn
}

// Receive shakes hands as the controller, and reads the greeting.
func Receive(socket net.Conn, self pki.Identity) (*Visit, error) {
	if err := socket.SetDeadline(time.Now().Add(greetWithin)); err != nil {
		return nil, err
	}
	visit := &Visit{Greeting: &api.Greeting{}, conn: tls.Server(socket, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, Certificates: []tls.Certificate{self.Certificate},
		// The certificate is verified after the greeting, when a refusal can say why.
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
	})}
	if err := receive(visit.conn, visit.Greeting); err != nil {
		return nil, err
	}
	visit.Certificate = visit.conn.ConnectionState().PeerCertificates[0]
	return visit, nil
}

// Answer welcomes the visitor.
func (v *Visit) Answer(welcome *api.Welcome) error {
	welcome.Version, welcome.Now = version.Quad, time.Now().Unix()
	return send(v.conn, welcome)
}

// Refuse tells the visitor why not.
func (v *Visit) Refuse(r *refusal.Refusal) { _ = send(v.conn, &api.Welcome{Refusal: r}) }

// Session turns a visit that was welcomed into a link.
func (v *Visit) Session(welcome *api.Welcome) (*Session, error) {
	return newSession(yamux.Server, abrupt{v.conn}, time.Duration(welcome.Patience)*time.Second)
}

// A greeting and its answer follow a 16-bit length, so that a stranger can make
// the controller hold no more than 64 KiB.

func send(conn io.Writer, m wire.Message) error {
	size := m.SizeVT()
	frame := make([]byte, 2+size)
	binary.BigEndian.PutUint16(frame, uint16(size))
	if _, err := m.MarshalToSizedBufferVT(frame[2:]); err != nil {
		return err
	}
	_, err := conn.Write(frame)
	return err
}

func receive(conn io.Reader, m wire.Message) error {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(conn, data); err != nil {
		return err
	}
	return m.UnmarshalVT(data)
}
