package shepherd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"quad/internal/stepio"
)

const (
	// Display N listens on the port displayPort+N. The lowest are left to real servers.
	displayPort               = 6000
	firstDisplay, lastDisplay = 10, 999
)

// display is an X display on loopback, whose clients reach the step's command.
type display struct {
	number    int
	listener  *os.File
	authority string
}

// offerDisplay starts serving one. The caller has the user's rights.
func offerDisplay(stream *stepio.Stream, cookie []byte, dir string) (*display, error) {
	d := &display{}
	err := d.listen()
	if err == nil {
		if err = d.authorise(cookie, dir); err != nil {
			err = errors.Join(err, d.close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot offer an X display: %w", err)
	}
	relay := stepio.NewDisplays(stream)
	go relay.Serve(nil)
	go d.accept(relay)
	return d, nil
}

func (d *display) listen() error {
	for d.number = firstDisplay; d.number <= lastDisplay; d.number++ {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // only a matter of speed
		if unix.Bind(fd, &unix.SockaddrInet4{Port: displayPort + d.number, Addr: [4]byte{127, 0, 0, 1}}) == nil && unix.Listen(fd, unix.SOMAXCONN) == nil {
			d.listener = os.NewFile(uintptr(fd), "display")
			return nil
		}
		_ = unix.Close(fd)
	}
	return errors.New("every display number is taken")
}

// authorise writes an Xauthority file with one entry, good for any host name.
func (d *display) authorise(cookie []byte, dir string) error {
	const anyFamily = 0xffff
	entry := binary.BigEndian.AppendUint16(nil, anyFamily)
	for _, field := range []string{"", strconv.Itoa(d.number), "MIT-MAGIC-COOKIE-1", string(cookie)} {
		entry = append(binary.BigEndian.AppendUint16(entry, uint16(len(field))), field...)
	}
	file, err := os.CreateTemp(dir, ".Xauthority-")
	if err != nil {
		return err
	}
	d.authority = file.Name()
	_, err = file.Write(entry)
	return errors.Join(err, file.Close())
}

func (d *display) accept(relay *stepio.Displays) {
	raw, _ := d.listener.SyscallConn() // fails only for a nil file
	// It returns once the listener is closed.
	_ = raw.Read(func(listener uintptr) bool {
		for {
			fd, _, err := unix.Accept4(int(listener), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			if err != nil {
				return false
			}
			relay.Add(os.NewFile(uintptr(fd), "X client"))
		}
	})
}

func (d *display) variables() []string {
	return []string{fmt.Sprintf("DISPLAY=localhost:%d.0", d.number), "XAUTHORITY=" + d.authority}
}

// close must be called with the user's rights.
func (d *display) close() error { return errors.Join(d.listener.Close(), os.RemoveAll(d.authority)) }
