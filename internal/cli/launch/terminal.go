package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"quad/internal/stepio"
)

// glance is how often a command in the background looks whether it has been
// brought to the foreground, of which nothing tells a process that is running.
const glance = 100 * time.Millisecond

// terminalOf returns the descriptor of a reader or writer, and whether it is a terminal.
func terminalOf[Stream any](stream Stream) (fd int, ok bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return -1, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	_, ok := terminalOf(stream)
	return ok
}

// terminalSize is the size of the terminal that input comes from, or else the usual one.
func terminalSize(input io.Reader) *stepio.Size {
	if fd, ok := terminalOf(input); ok {
		if columns, rows, err := term.GetSize(fd); err == nil {
			return &stepio.Size{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return &stepio.Size{Rows: 24, Columns: 80}
}

// takeTerminal has every key go to the task, and its window follow the user's.
func (s *session) takeTerminal() (restore func(), _ error) {
	fd, ok := terminalOf(s.Stdin)
	if !ok {
		return func() {}, nil
	}
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("cannot take over the terminal: %w", err)
	}
	if s.newline = "\r\n"; s.Launch != nil {
		signal.Notify(s.Signals, syscall.SIGWINCH)
		s.Launch.Terminal = terminalSize(s.Stdin)
	}
	return func() { _ = term.Restore(fd, state) }, nil // it may have hung up
}

// politely reads a terminal only from the foreground. What is typed meanwhile is
// the shell's, and reading it would stop the command.
func politely(input io.Reader) io.Reader {
	if fd, ok := terminalOf(input); ok {
		return foreground{input, fd}
	}
	return input
}

type foreground struct {
	io.Reader
	fd int
}

func (f foreground) Read(buffer []byte) (int, error) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		// A terminal that does not control this process has no foreground for it.
		if group, err := unix.IoctlGetUint32(f.fd, unix.TIOCGPGRP); err != nil || int(group) == unix.Getpgrp() {
			return f.Reader.Read(buffer)
		}
		time.Sleep(glance)
	}
}

// UseTerminal gives task 0 a terminal, joined to the plan's input.
func (p *Plan) UseTerminal() {
	p.Terminal, p.StdinTask, p.Interrupt = true, new(uint32(0)), Forward
	p.Launch.Terminal = terminalSize(p.Stdin)
}
