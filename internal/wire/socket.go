package wire

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxSocketPath is the longest path that fits in a socket address.
const maxSocketPath = 107

// Dial connects to a unix socket. The file blocks its thread, which spares a
// short-lived command the runtime's poller; a daemon passes it to net.FileConn.
func Dial(path string) (*os.File, error) {
	return openSocket("connect", path, func(fd int, address syscall.Sockaddr) error {
		for {
			if err := syscall.Connect(fd, address); err != syscall.EINTR {
				return err
			}
		}
	})
}

// Listen puts a listening unix socket with those permissions at path, in one
// step, so that callers never find the path missing during a restart. A daemon
// passes the file to net.FileListener.
func Listen(path string, mode os.FileMode) (*os.File, error) {
	fresh := path + ".new"
	if err := os.RemoveAll(fresh); err != nil {
		return nil, err
	}
	return openSocket("listen", fresh, func(fd int, address syscall.Sockaddr) error {
		if err := syscall.Bind(fd, address); err != nil {
			return err
		}
		if err := os.Chmod(fresh, mode); err != nil {
			return err
		}
		if err := syscall.Listen(fd, unix.SOMAXCONN); err != nil {
			return err
		}
		return os.Rename(fresh, path)
	})
}

// openSocket makes a socket and hands it to attach with an address for path,
// however long that is.
func openSocket(op, path string, attach func(fd int, address syscall.Sockaddr) error) (*os.File, error) {
	name := path
	if len(path) > maxSocketPath {
		dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH, 0)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		name = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = attach(fd, &syscall.SockaddrUnix{Name: name}); err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		_ = syscall.Close(fd)
	}
	return nil, &os.PathError{Op: op, Path: path, Err: err}
}
