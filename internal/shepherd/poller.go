package shepherd

import (
	"encoding/binary"
	"os"
	"os/signal"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// briefWait is long enough for a short job to run, or the next to arrive.
const briefWait = 10 * time.Millisecond

// waiter waits until a socket has input, a child's pidfd says that it has
// exited, or a deadline passes. It reports whether the socket has input, and
// whether anything but time ended the wait.
type waiter func(socket, child int, deadline time.Time) (readable, woken bool)

// poller does the loop's waiting.
type poller struct {
	event    int
	children chan os.Signal
	watching bool
}

func newPoller() (*poller, error) {
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	p := &poller{event: event, children: make(chan os.Signal, 1)}
	go func() {
		for range p.children {
			p.wake()
		}
	}()
	return p, nil
}

// wake ends the present wait, or the next.
func (p *poller) wake() { _, _ = unix.Write(p.event, binary.NativeEndian.AppendUint64(nil, 1)) }

// watchChildren says whether the exit of any child, such as an adopted orphan,
// ends a wait. It costs two more threads' wakings for each.
func (p *poller) watchChildren(watch bool) {
	switch {
	case watch && !p.watching:
		signal.Notify(p.children, unix.SIGCHLD)
		p.wake() // one may have exited already
	case !watch && p.watching:
		signal.Stop(p.children)
	}
	p.watching = watch
}

// brief is a waiter that gives up after briefWait. It hides from Go's scheduler,
// which would wake two threads to cover for this one and put them to sleep again.
func (p *poller) brief(socket, child int, deadline time.Time) (readable, woken bool) {
	deadline = earliest(deadline, time.Now().Add(briefWait))
	return p.wait(socket, child, func(fds []unix.PollFd) {
		for {
			timeout := until(deadline)
			_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL,
				uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
			if errno != unix.EINTR {
				return
			}
		}
	})
}

// long is a waiter for as long as it takes.
func (p *poller) long(socket, child int, deadline time.Time) (readable, woken bool) {
	return p.wait(socket, child, func(fds []unix.PollFd) {
		_, _ = unix.Ppoll(fds, until(deadline), nil) // interrupted, the loop comes back
	})
}

func (p *poller) wait(socket, child int, poll func([]unix.PollFd)) (readable, woken bool) {
	fds := []unix.PollFd{
		{Fd: int32(socket), Events: unix.POLLIN},
		{Fd: int32(child), Events: unix.POLLIN},
		{Fd: int32(p.event), Events: unix.POLLIN},
	}
	poll(fds)
	if fds[2].Revents != 0 {
		_, _ = unix.Read(p.event, make([]byte, 8))
	}
	return fds[0].Revents != 0, fds[0].Revents|fds[1].Revents != 0
}

func until(deadline time.Time) *unix.Timespec {
	if deadline.IsZero() {
		return nil
	}
	return new(unix.NsecToTimespec(max(time.Until(deadline), 0).Nanoseconds()))
}
