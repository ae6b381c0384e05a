package shepherd

import (
	"encoding/binary"
	"os"
	"os/signal"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// briefWait is long enough for a short job to run, or the next to arrive.
const briefWait = 10 * time.Millisecond

// waiter waits until a socket has input, a child's pidfd says that it has
// exited, or a deadline passes. It reports which descriptors are ready.
type waiter func(fds []int, deadline time.Time) []bool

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
func (p *poller) brief(fds []int, deadline time.Time) []bool {
	deadline = earliest(deadline, time.Now().Add(briefWait))
	return p.wait(fds, func(fds []unix.PollFd) {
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
func (p *poller) long(fds []int, deadline time.Time) []bool {
	return p.wait(fds, func(fds []unix.PollFd) {
		_, _ = unix.Ppoll(fds, until(deadline), nil) // interrupted, the loop comes back
	})
}

func (p *poller) wait(fds []int, poll func([]unix.PollFd)) []bool {
	polled, ready := make([]unix.PollFd, len(fds)+1), make([]bool, len(fds))
	for i, fd := range append(fds, p.event) {
		polled[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	poll(polled)
	if polled[len(fds)].Revents != 0 {
		_, _ = unix.Read(p.event, make([]byte, 8))
	}
	for i := range ready {
		ready[i] = polled[i].Revents != 0
	}
	return ready
}

// inbox holds what other goroutines want the loop to do.
type inbox struct {
	mu      sync.Mutex
	letters []letter
}

type letter struct {
	run  *run
	call func()
}

// post has the loop call a function, unless the run has ended by then.
func (s *shepherd) post(r *run, call func()) {
	s.inbox.mu.Lock()
	s.inbox.letters = append(s.inbox.letters, letter{r, call})
	s.inbox.mu.Unlock()
	s.poller.wake()
}

func (in *inbox) open(s *shepherd) {
	in.mu.Lock()
	letters := in.letters
	in.letters = nil
	in.mu.Unlock()
	for _, l := range letters {
		if l.run == s.run {
			l.call()
		}
	}
}

func until(deadline time.Time) *unix.Timespec {
	if deadline.IsZero() {
		return nil
	}
	return new(unix.NsecToTimespec(max(time.Until(deadline), 0).Nanoseconds()))
}
