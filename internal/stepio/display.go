package stepio

import (
	"io"
	"sync"
)

// maxDisplayClients is what an X server allows by default.
const maxDisplayClients = 256

// Displays carries X connections over a stream's X11 lane, at either end.
type Displays struct {
	stream *Stream
	mu     sync.Mutex
	open   map[uint32]io.ReadWriteCloser
	// latest is the highest number that a connection has had.
	latest uint32
}

// NewDisplays returns the relay of a stream. The caller must run Serve.
func NewDisplays(stream *Stream) *Displays {
	return &Displays{stream: stream, open: map[uint32]io.ReadWriteCloser{}}
}

// Add relays a new connection from an X client. Only the shepherd calls it.
func (d *Displays) Add(conn io.ReadWriteCloser) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.open) >= maxDisplayClients {
		_ = conn.Close()
		return
	}
	d.latest++
	_ = d.stream.Post(&Message{Display: &Display{Connection: d.latest}}) // forward finds a stream that is over
	d.open[d.latest] = conn
	go d.forward(d.latest, conn)
}

// Serve relays what arrives until the stream is over. The command gives it dial,
// which connects to the X server for each new client; the shepherd gives nil.
func (d *Displays) Serve(dial func() (io.ReadWriteCloser, error)) {
	for {
		m, err := d.stream.Receive(Lane_X11)
		if err != nil {
			break
		}
		if conn := d.find(m.Display.Connection, dial); conn != nil {
			if len(m.Display.Data) > 0 {
				_, err = conn.Write(m.Display.Data)
			}
			if err != nil || m.Display.End {
				_ = conn.Close()
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.open {
		_ = conn.Close()
	}
}

func (d *Displays) find(number uint32, dial func() (io.ReadWriteCloser, error)) io.ReadWriteCloser {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dial != nil && number > d.latest {
		d.latest = number
		conn, err := dial()
		if err != nil {
			_ = d.stream.Post(&Message{Display: &Display{Connection: number, End: true}})
			return nil
		}
		d.open[number] = conn
		go d.forward(number, conn)
	}
	return d.open[number]
}

func (d *Displays) forward(number uint32, conn io.ReadWriteCloser) {
	buffer := make([]byte, MaxChunk)
	for end := false; !end; {
		n, err := conn.Read(buffer)
		end = err != nil
		end = d.stream.Send(&Message{Display: &Display{Connection: number, Data: append([]byte(nil), buffer[:n]...), End: end}}) != nil || end
	}
	_ = conn.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, number)
}
