package shepherd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/stepio"
)

const (
	// widePipe is the capacity of a pipe that has been found full, and the most that a task can give one.
	widePipe = 1 << 20
	// endOfFile is what a terminal takes for it.
	endOfFile = "\x04"
)

// outlet is the stream, or a file, that pumps write to. They take turns, so that a
// slow outlet leaves the output in the tasks' pipes.
type outlet struct{ sync.Mutex }

var scratch = sync.Pool{New: func() any { return new([stepio.MaxChunk]byte) }}

// pump carries what a task writes to one pipe or terminal.
type pump struct {
	source *os.File
	outlet *outlet
	// write is given the pieces to keep, and nil after the last that the task itself wrote.
	write      func(data []byte)
	wholeLines bool
	// flushed is closed once all that the task wrote before its exit has been written.
	flushed chan struct{}
	last    atomic.Bool

	// The rest is run's.
	partial []byte
	widened bool
}

// run pumps until no writer is left, or finish has been called.
func (p *pump) run() {
	defer p.source.Close()
	flush := sync.OnceFunc(func() { close(p.flushed) })
	raw, _ := p.source.SyscallConn() // fails only for a nil file
	for open := true; open; {
		err := raw.Read(func(fd uintptr) bool {
			var n int
			n, open = p.carry(int(fd))
			return n > 0 || !open
		})
		if err == nil && open {
			continue
		}
		_ = p.source.SetReadDeadline(time.Time{})
		open = errors.Is(err, os.ErrDeadlineExceeded) && !p.last.Load()
		p.drain(raw)
		flush()
	}
}

// drain writes what is in the pipe now, to the last byte.
func (p *pump) drain(raw syscall.RawConn) {
	_ = raw.Control(func(fd uintptr) {
		// A child of the task may go on writing for ever.
		for total, n := 0, 1; n > 0 && total <= widePipe; total += n {
			n, _ = p.carry(int(fd))
		}
	})
	p.outlet.Lock()
	defer p.outlet.Unlock()
	if len(p.partial) > 0 {
		p.write(p.partial)
	}
	p.partial = nil
	p.write(nil)
}

// carry reads once, and reports how much it got, and whether more may come.
func (p *pump) carry(fd int) (got int, open bool) {
	p.outlet.Lock()
	defer p.outlet.Unlock()
	buffer := scratch.Get().(*[stepio.MaxChunk]byte)
	defer scratch.Put(buffer)
	n, err := unix.Read(fd, buffer[len(p.partial):])
	if n <= 0 {
		return 0, errors.Is(err, unix.EAGAIN)
	}
	if n >= stepio.MaxChunk/4 && !p.widened {
		p.widened = true
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, widePipe) // only a matter of speed
	}
	data := buffer[:copy(buffer[:], p.partial)+n]
	end := len(data)
	switch {
	case !p.wholeLines:
	case bytes.IndexByte(data, '\n') >= 0: // far quicker than searching all of it backward
		end = bytes.LastIndexByte(data, '\n') + 1
	case len(data) < len(buffer):
		end = 0
	}
	if p.partial = append(p.partial[:0], data[end:]...); end > 0 {
		p.write(bytes.Clone(data[:end]))
	}
	return n, true
}

// hurry says that the task has ended, though a child of it may still have the pipe.
func (p *pump) hurry() { _ = p.source.SetReadDeadline(time.Unix(1, 0)) }

// finish says that no process of the step is left.
func (p *pump) finish() {
	p.last.Store(true)
	p.hurry()
}

// input is the way to the tasks whose standard input is the stream.
type input struct {
	// ready is closed once the rest is set.
	ready    chan struct{}
	pipes    []*os.File
	terminal *os.File

	mu sync.Mutex
	// size is the latest that was asked for.
	size *stepio.Size
}

// feed passes a command's input on. Only the owner can end it.
func (in *input) feed(alive context.Context, stream *stepio.Stream, owner bool) {
	for {
		m, err := stream.Receive(stepio.Lane_DATA)
		if err != nil {
			return
		}
		select {
		case <-in.ready:
		case <-alive.Done():
			continue
		}
		// A task that has ended, or closed its input, just goes without.
		end := m.Input.GetEnd() && owner
		for _, pipe := range in.pipes {
			if _, _ = pipe.Write(m.Input.GetData()); end {
				_ = pipe.Close()
			}
		}
		if data := m.Input.GetData(); in.terminal != nil {
			if end {
				data = slices.Concat(data, []byte(endOfFile))
			}
			_, _ = in.terminal.Write(data)
		}
	}
}

// open lets the input flow.
func (in *input) open() {
	close(in.ready)
	in.resize(nil)
}

// resize sets the terminal's size, now or once there is one. Nil repeats the last.
func (in *input) resize(size *stepio.Size) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.size = cmp.Or(size, in.size)
	select {
	case <-in.ready:
		if in.terminal != nil && in.size != nil {
			setSize(in.terminal, in.size)
		}
	default:
	}
}

func setSize(terminal *os.File, size *stepio.Size) {
	raw, _ := terminal.SyscallConn() // fails only for a nil file
	_ = raw.Control(func(fd uintptr) {
		// It fails only once the task has gone.
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ,
			&unix.Winsize{Row: uint16(min(size.Rows, math.MaxUint16)), Col: uint16(min(size.Columns, math.MaxUint16))})
	})
}
