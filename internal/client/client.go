// Package client calls the controller from a command. A call waits through a
// restart of the controller and is then sent again; its key makes that safe.
package client

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"quad/internal/api"
	"quad/internal/home"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// DefaultPatience is how long a call waits for a controller that has gone away.
const DefaultPatience = time.Minute

// Client is one connection, made on first use. It is for one goroutine.
type Client struct {
	// Patience is how long a call waits for a controller that has gone away.
	Patience time.Duration
	// OnWait, if set, is called once for each outage that lasts over a second.
	OnWait func()

	home home.Dir
	conn *wire.Conn
}

// New returns a client of the cluster in that folder.
func New(dir home.Dir) *Client { return &Client{Patience: DefaultPatience, home: dir} }

// Close drops the connection. The next call makes another.
func (c *Client) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// Call sends a request on a unary route, and returns the reply.
func Call[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](c *Client, route api.Unary[Q, A], request PQ) (PA, error) {
	reply := PA(new(A))
	err := c.retry(string(route), request, c.Patience, func() error { return c.conn.Receive(reply) })
	return reply, err
}

// receiveAll hands each reply of a stream to each, until its end.
func receiveAll[A any, PA wire.Pointer[A]](c *Client, each func(PA) error) error {
	for {
		reply := PA(new(A))
		if err := c.conn.Receive(reply); errors.Is(err, wire.ErrEnd) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(reply); err != nil {
			return finalError{err}
		}
	}
}

// finalError marks an error that sending the request again would not cure.
type finalError struct{ error }

// retry sends a request and reads its answer, again and again until the
// controller has been out of reach for longer than patience.
func (c *Client) retry(route string, request wire.Message, patience time.Duration, read func() error) error {
	var lostAt time.Time
	told := false
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		err := c.send(route, request)
		if err == nil {
			sentAt := time.Now()
			if err = read(); time.Since(sentAt) > time.Second {
				lostAt, told = time.Time{}, false // it was back for a while, so this is a new outage
			}
		}
		if _, refused := errors.AsType[*refusal.Refusal](err); err == nil || refused {
			if refusal.Is(err, refusal.Code_TooLarge) {
				c.Close() // the controller does not read past such a message
			}
			return err
		}
		c.Close()
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		if lostAt.IsZero() {
			lostAt = time.Now()
		}
		if neverUp := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission); neverUp || time.Since(lostAt) >= patience {
			return unreachable(err)
		}
		if !told && c.OnWait != nil && time.Since(lostAt) > time.Second {
			told = true
			c.OnWait()
		}
		time.Sleep(pause)
	}
}

func (c *Client) send(route string, request wire.Message) error {
	if c.conn == nil {
		socket, err := wire.Dial(c.home.Socket())
		if err != nil {
			return err
		}
		c.conn = wire.NewConn(socket)
	}
	c.conn.Call(route)
	return c.conn.Send(request)
}

// unreachable begins with Slurm's words, which tools take to mean "ask again".
func unreachable(cause error) error {
	r := refusal.New(refusal.Code_Unreachable, "Unable to contact slurm controller (%v)", cause)
	if errors.Is(cause, os.ErrPermission) {
		return r.WithHint("that cluster belongs to another user; unset %s, or start your own with \"quad up\"", home.Variable)
	}
	return r.WithHint(`start the cluster with "quad up", or see "quad status"`)
}
