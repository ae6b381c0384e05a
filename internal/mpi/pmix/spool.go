package pmix

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"quad/internal/wire"
)

// ListenerFD is the descriptor on which the helper and each server inherit their socket.
const ListenerFD = 3

// Spool is the node's folder.
type Spool string

// Dir is the folder of the helper's files, which only the daemons' account can enter.
func (s Spool) Dir() string { return filepath.Join(string(s), "pmix") }

// HelperSocket is where the node's helper listens.
func (s Spool) HelperSocket() string { return filepath.Join(s.Dir(), "helper.sock") }

// ServerSocket is where a user's server listens.
func (s Spool) ServerSocket(user *User) string {
	return filepath.Join(s.Dir(), fmt.Sprintf("%d.%d.sock", user.Uid, user.Gid))
}

// Log is where the helper and the servers report faults.
func (s Spool) Log() string { return filepath.Join(s.Dir(), "log") }

// Start starts the command unless something listens on the socket already. The command is given
// the socket listening, so that it can be dialled at once.
func (s Spool) Start(socket string, command *exec.Cmd) error {
	if err := os.MkdirAll(s.Dir(), 0o700); err != nil {
		return err
	}
	lock, err := os.Open(s.Dir())
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	if running, err := wire.Dial(socket); err == nil {
		return running.Close()
	}
	log, err := os.OpenFile(s.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	listener, err := wire.Listen(socket, 0o600)
	if err != nil {
		return err
	}
	defer listener.Close()
	command.Dir, command.Env = "/", []string{"GOMAXPROCS=1"}
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{listener}
	return command.Start()
}

// pollable trades a blocking file for one that has deadlines, and whose Close ends a read.
func pollable(file *os.File) (*os.File, error) {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}
