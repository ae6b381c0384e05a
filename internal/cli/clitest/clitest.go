// Package clitest runs commands in tests, against a controller whose answers the
// test scripts. The calls travel over a real socket, by the real client.
package clitest

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/home"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// Controller answers the routes that a test has given it, and refuses the rest.
// Each connection is served on a goroutine of its own.
type Controller struct {
	mu     sync.Mutex
	routes map[string]func(*wire.Conn) error
}

// Start makes a controller that commands find until the test ends. It sets
// QUAD_HOME, so the test cannot be parallel.
func Start(t testing.TB) *Controller {
	t.Helper()
	dir := home.Dir(t.TempDir())
	t.Setenv(home.Variable, string(dir))
	file, err := wire.Listen(dir.Socket(), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	c := &Controller{routes: map[string]func(*wire.Conn) error{}}
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go c.serve(wire.NewConn(socket))
		}
	}()
	return c
}

func (c *Controller) serve(conn *wire.Conn) {
	defer conn.Close()
	for {
		route, err := conn.Accept()
		if err != nil {
			return
		}
		c.mu.Lock()
		answer := c.routes[route]
		c.mu.Unlock()
		if answer == nil {
			_ = conn.Refuse(refusal.From(fmt.Errorf("the test does not expect a call of %s", route)))
			return
		}
		if err := answer(conn); err != nil && conn.Refuse(refusal.From(err)) != nil {
			return
		}
	}
}

func handle[Q any, PQ wire.Pointer[Q]](c *Controller, route string, answer func(*wire.Conn, PQ) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes[route] = func(conn *wire.Conn) error {
		request := PQ(new(Q))
		if err := conn.Receive(request); err != nil {
			return err
		}
		return answer(conn, request)
	}
}

// Handle sets the answer to a unary route. An error is sent as a refusal.
func Handle[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](c *Controller, route api.Unary[Q, A], answer func(PQ) (PA, error)) {
	handle(c, string(route), func(conn *wire.Conn, request PQ) error {
		reply, err := answer(request)
		if err != nil {
			return err
		}
		return conn.Send(reply)
	})
}

// HandleStream sets the answer to a route whose replies are a stream.
func HandleStream[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](c *Controller, route api.Stream[Q, A], answer func(request PQ, send func(PA) error) error) {
	handle(c, string(route), func(conn *wire.Conn, request PQ) error {
		if err := answer(request, func(reply PA) error { return conn.Send(reply) }); err != nil {
			return err
		}
		return conn.End()
	})
}

// Outcome is what a command left behind.
type Outcome struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a command with that environment alone, and nothing on standard input.
func Run(command cli.Command, env []string, args ...string) Outcome {
	var stdout, stderr bytes.Buffer
	p := &cli.Process{Name: command.Name, Args: args, Env: env, Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr}
	status := p.Status(command.Run(p))
	p.Client().Close()
	return Outcome{stdout.String(), stderr.String(), status}
}
