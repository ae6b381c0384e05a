package pmix

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Trap stands where a server would be. Without it, a program that needs PMIx finds no server, and
// each of its tasks may carry on as a world of its own.
type Trap struct {
	listener *os.File
	// Env holds the variables that lead a task to the trap, less those of Identity.
	Env []string
}

// NewTrap listens on loopback, and calls caught when a program of the user's connects.
func NewTrap(uid uint32, caught func()) (*Trap, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	t := &Trap{listener: os.NewFile(uintptr(fd), "PMIx trap")}
	port, err := listenOnLoopback(fd)
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	// Each release of the library looks for the newest name that it knows.
	for _, version := range []string{"2", "21", "3", "4", "41"} {
		t.Env = append(t.Env, fmt.Sprintf("PMIX_SERVER_URI%s=quad.0;tcp4://127.0.0.1:%d", version, port))
	}
	go t.watch(uid, caught)
	return t, nil
}

func listenOnLoopback(fd int) (port int, err error) {
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	address, err := unix.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrInet4).Port, unix.Listen(fd, unix.SOMAXCONN)
}

// watch returns at the user's first connection. It leaves the later ones waiting, to be killed
// with the step before they can go on alone.
func (t *Trap) watch(uid uint32, caught func()) {
	raw, err := t.listener.SyscallConn()
	if err != nil {
		return
	}
	connection := -1
	err = raw.Read(func(listener uintptr) bool {
		for {
			if connection, _, err = unix.Accept4(int(listener), unix.SOCK_CLOEXEC); err != nil {
				return false
			}
			if peer, err := PeerUID(connection); err == nil && peer == uid {
				return true
			}
			_ = unix.Close(connection)
		}
	})
	if err == nil {
		caught()
		_ = raw.Read(func(uintptr) bool { return false }) // until Close
		_ = unix.Close(connection)
	}
}

// Close stops listening.
func (t *Trap) Close() { _ = t.listener.Close() }
