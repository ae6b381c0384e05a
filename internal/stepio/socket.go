package stepio

import (
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxPassed is the most descriptors that travel with one byte.
const maxPassed = 3

// Socket is a unix stream socket that carries descriptors beside its bytes. One
// goroutine may read and Take while another writes and Attaches.
type Socket struct {
	file    *os.File
	raw     syscall.RawConn
	control []byte
	// arrived is what has been read and not taken, and attached what the next write carries.
	arrived, attached []int
}

// NewSocket takes over a descriptor. If that is non-blocking, reads and writes
// wait in Go's poller and Close interrupts them; otherwise they block a thread.
func NewSocket(fd int) *Socket {
	file := os.NewFile(uintptr(fd), "socket")
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &Socket{file: file, raw: raw, control: make([]byte, unix.CmsgSpace(4*maxPassed))}
}

// SocketOf takes over a file, whatever its mode.
func SocketOf(file *os.File) (*Socket, error) {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return NewPolledSocket(fd), nil
}

// NewPolledSocket is NewSocket for a descriptor that it first makes non-blocking.
func NewPolledSocket(fd int) *Socket {
	_ = unix.SetNonblock(fd, true) // a bad descriptor fails its first read
	return NewSocket(fd)
}

// descriptor is file.Fd without its change to the file's mode.
func descriptor(file *os.File) int {
	number := -1
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { number = int(fd) })
	}
	return number
}

// Close closes the socket.
func (s *Socket) Close() error { return s.file.Close() }

// SetDeadline is as os.File's.
func (s *Socket) SetDeadline(deadline time.Time) error { return s.file.SetDeadline(deadline) }

// Attach has descriptors sent with the next write, which must have a byte for
// each. The caller still owns them.
func (s *Socket) Attach(fds ...int) { s.attached = append(s.attached, fds...) }

// Next hands over the first so many of the descriptors that have arrived, with -1
// for any that is missing.
func (s *Socket) Next(count int) []int {
	fds := slices.Repeat([]int{-1}, count)
	s.arrived = s.arrived[copy(fds, s.arrived):]
	return fds
}

// Take hands over at most so many of the descriptors that have arrived, and closes the rest.
func (s *Socket) Take(most int) []int {
	most = min(most, len(s.arrived))
	taken := s.arrived[:most]
	CloseAll(s.arrived[most:])
	s.arrived = nil
	return taken
}

func (s *Socket) Read(buffer []byte) (n int, err error) {
	var controlled int
	if waitErr := s.raw.Read(func(fd uintptr) bool {
		for err = unix.EINTR; err == unix.EINTR; {
			n, controlled, _, _, err = unix.Recvmsg(int(fd), buffer, s.control, unix.MSG_CMSG_CLOEXEC)
		}
		return err != unix.EAGAIN
	}); waitErr != nil {
		return 0, waitErr
	}
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(s.control[:controlled]) // the kernel wrote them
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		s.arrived = append(s.arrived, fds...)
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (s *Socket) Write(data []byte) (sent int, err error) {
	fds := s.attached
	s.attached = nil
	if waitErr := s.raw.Write(func(fd uintptr) bool {
		for err = nil; sent < len(data) && (err == nil || err == unix.EINTR); {
			piece, count := data[sent:], min(len(fds), maxPassed)
			var rights []byte
			if count > 0 {
				rights = unix.UnixRights(fds[:count]...)
			}
			if count < len(fds) {
				piece = piece[:1]
			}
			var n int
			if n, err = unix.SendmsgN(int(fd), piece, rights, nil, unix.MSG_NOSIGNAL); err == nil {
				sent, fds = sent+n, fds[count:]
			}
		}
		return err != unix.EAGAIN
	}); waitErr != nil {
		return sent, waitErr
	}
	return sent, err
}

// CloseAll closes descriptors, but for any that is -1.
func CloseAll(fds []int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
