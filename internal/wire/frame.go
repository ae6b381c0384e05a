// Package wire carries schema messages as frames on a byte stream. It is all
// that a command needs to talk to the controller, and the agent to a shepherd,
// and it costs them nothing at start-up, which HTTP would.
//
// A frame is a big-endian 32-bit length, one byte for its kind, and that many
// bytes of payload.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"quad/internal/refusal"
)

// MaxFrame is the largest payload that is sent or accepted.
const MaxFrame = 16 << 20

const (
	headerSize = 5
	// keptBuffer is the largest buffer that a connection holds between frames.
	keptBuffer = 256 << 10
)

// Message is any message of the schema.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT(buffer []byte) (int, error)
	UnmarshalVT(data []byte) error
}

// Pointer lets generic code make a new T and use it as a Message.
type Pointer[T any] interface {
	*T
	Message
}

type kind byte

const (
	kindCall    kind = iota + 1 // the name of a route; its request follows
	kindMessage                 // a message
	kindEnd                     // a stream of messages is complete
	kindRefusal                 // a refusal, which ends the call
)

// ErrEnd is what Receive returns at the end of a stream of messages. The end of
// the connection is io.EOF.
var ErrEnd = errors.New("end of stream")

// Conn frames a byte stream. One goroutine may receive while another sends.
type Conn struct {
	stream  io.ReadWriteCloser
	reader  *bufio.Reader
	in, out []byte
	// peeked is closed when OnHangUp has finished with the reader.
	peeked chan struct{}
}

// NewConn takes over a stream.
func NewConn(stream io.ReadWriteCloser) *Conn {
	return &Conn{stream: stream, reader: bufio.NewReader(stream)}
}

// Close closes the stream.
func (c *Conn) Close() error { return c.stream.Close() }

// Call starts a call. The name is written together with the next message.
func (c *Conn) Call(route string) { copy(c.frame(kindCall, len(route)), route) }

// Send writes a message.
func (c *Conn) Send(m Message) error { return c.send(kindMessage, m) }

// Refuse ends a call with a refusal.
func (c *Conn) Refuse(r *refusal.Refusal) error { return c.send(kindRefusal, r) }

// End ends a stream of messages.
func (c *Conn) End() error {
	c.frame(kindEnd, 0)
	return c.flush()
}

func (c *Conn) send(k kind, m Message) error {
	size := m.SizeVT()
	if size > MaxFrame {
		c.out = nil
		return tooLarge(size)
	}
	if _, err := m.MarshalToSizedBufferVT(c.frame(k, size)); err != nil {
		return err
	}
	return c.flush()
}

// frame adds a frame to the output, and returns its payload to be filled in.
func (c *Conn) frame(k kind, size int) []byte {
	c.out = append(binary.BigEndian.AppendUint32(slices.Grow(c.out, headerSize+size), uint32(size)), byte(k))
	start := len(c.out)
	c.out = c.out[:start+size]
	return c.out[start:]
}

func (c *Conn) flush() error {
	_, err := c.stream.Write(c.out)
	c.out = reuse(c.out)
	return err
}

func reuse(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}

func tooLarge(size int) error {
	return refusal.New(refusal.Code_TooLarge, "a message of %d bytes is over the limit of %d", size, MaxFrame).
		WithHint("send less at a time")
}

// Accept waits for the next call, and returns the name of its route.
func (c *Conn) Accept() (string, error) {
	k, payload, err := c.read()
	if err == nil && k != kindCall {
		err = fmt.Errorf("a frame of kind %d came where a call should begin", k)
	}
	return string(payload), err
}

// Receive reads the next message into m. A refusal is returned as the error.
func (c *Conn) Receive(m Message) error {
	k, payload, err := c.read()
	if err != nil {
		return err
	}
	switch k {
	case kindMessage:
		return m.UnmarshalVT(payload)
	case kindEnd:
		return ErrEnd
	case kindRefusal:
		r := &refusal.Refusal{}
		if err := r.UnmarshalVT(payload); err != nil {
			return err
		}
		return r
	default:
		return fmt.Errorf("a frame of kind %d came where a message should be", k)
	}
}

// Discard reads the next frame, and drops it.
func (c *Conn) Discard() error {
	_, _, err := c.read()
	return err
}

// OnHangUp has notify called if the connection ends before anything more arrives.
func (c *Conn) OnHangUp(notify func()) {
	peeked := make(chan struct{})
	c.peeked = peeked
	go func() {
		defer close(peeked)
		if _, err := c.reader.Peek(1); err != nil {
			notify()
		}
	}()
}

// Buffered reports whether input is waiting that polling the stream would not show.
func (c *Conn) Buffered() bool { return c.reader.Buffered() > 0 }

// read returns a payload that is good until the next read.
func (c *Conn) read() (kind, []byte, error) {
	if c.peeked != nil {
		<-c.peeked
		c.peeked = nil
	}
	var header [headerSize]byte
	if _, err := io.ReadFull(c.reader, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:]))
	if size > MaxFrame {
		return 0, nil, tooLarge(size)
	}
	payload := slices.Grow(c.in, size)[:size]
	c.in = reuse(payload)
	if _, err := io.ReadFull(c.reader, payload); err != nil {
		return 0, nil, fmt.Errorf("read a frame: %w", err)
	}
	return kind(header[headerSize-1]), payload, nil
}
