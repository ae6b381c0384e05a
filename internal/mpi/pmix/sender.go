package pmix

import (
	"sync"

	"quad/internal/wire"
)

// Sender lets several goroutines write to one connection.
type Sender struct {
	mu   sync.Mutex
	conn *wire.Conn
}

// NewSender takes over the writing side of a connection.
func NewSender(conn *wire.Conn) *Sender { return &Sender{conn: conn} }

// Send writes a message. If it cannot, it closes the connection, whose reader is left to report that.
func (s *Sender) Send(m wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn.Send(m) != nil {
		_ = s.conn.Close()
	}
}
