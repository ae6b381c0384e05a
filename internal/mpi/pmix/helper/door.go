package helper

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/mpi/pmix"
	"quad/internal/wire"
)

// checkEvery is how often a process asks itself whether it is still wanted.
const checkEvery = time.Second

// door is the socket of the helper or of a server, and decides when the process ends.
type door struct {
	listener *net.UnixListener
	// entry is the socket's file, which a server has no right to look up once it is the user's.
	entry  *os.File
	parent int
	idle   time.Duration
}

func openDoor(socket string, idle time.Duration) (*door, error) {
	entry, err := os.OpenFile(socket, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	inherited := os.NewFile(pmix.ListenerFD, socket)
	defer inherited.Close()
	listener, err := net.FileListener(inherited)
	if err != nil {
		return nil, err
	}
	return &door{listener: listener.(*net.UnixListener), entry: entry, parent: os.Getppid(), idle: idle}, nil
}

// serve handles connections until there are none and the process is not wanted: it has been idle
// for long, its spool is gone, or its parent is, as when the node's agent has stopped.
func (d *door) serve(handle func(*wire.Conn)) error {
	var open atomic.Int64
	busy := time.Now()
	for {
		if err := d.listener.SetDeadline(time.Now().Add(checkEvery)); err != nil {
			return err
		}
		stream, err := d.listener.Accept()
		switch {
		case err == nil:
			busy = time.Now()
			open.Add(1)
			go func() {
				defer open.Add(-1)
				defer stream.Close()
				handle(wire.NewConn(stream))
			}()
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case open.Load() > 0:
			busy = time.Now()
		case time.Since(busy) > d.idle || os.Getppid() != d.parent || d.removed():
			return nil
		}
	}
}

func (d *door) removed() bool {
	var status unix.Stat_t
	return unix.Fstat(int(d.entry.Fd()), &status) != nil || status.Nlink == 0
}
