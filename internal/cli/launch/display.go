package launch

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"quad/internal/cli"
)

const (
	cookieKind = "MIT-MAGIC-COOKIE-1"
	cookieSize = 16
	// firstPort is the TCP port of display 0.
	firstPort = 6000
	// setupHeader is the size of what an X client sends before its credentials.
	setupHeader = 12
)

// Display is the user's X server. Tasks get a cookie that is good for one step, and
// the server's own never leaves this machine.
type Display struct {
	// Nodes is which of the step's may use it: "first", "last", or else all.
	Nodes string

	name string
	// addresses is where the server may listen, the likeliest first.
	addresses []syscall.Sockaddr
	// cookie is empty for a server that asks for none.
	cookie, offered []byte
}

// FindDisplay returns the server that DISPLAY names, if it answers.
func FindDisplay(p *cli.Process) (*Display, error) {
	d := &Display{name: p.Getenv("DISPLAY"), offered: make([]byte, cookieSize)}
	host, _ := os.Hostname() // without a name, only localhost is this machine
	var err error
	if d.addresses, err = displayAddresses(d.name, host); err != nil {
		return nil, err
	}
	conn, err := d.dial()
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	xauth := exec.Command("xauth", "-i", "list", d.name)
	xauth.Env = p.Env
	listing, err := xauth.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot read the cookie of display %.80s (%w); install xauth", d.name, err)
	}
	if _, rest, found := strings.Cut(string(listing), cookieKind); found {
		digits, _, _ := strings.Cut(strings.TrimSpace(rest), "\n")
		if d.cookie, err = hex.DecodeString(digits); err != nil {
			return nil, fmt.Errorf("read the cookie of display %.80s: %w", d.name, err)
		}
	}
	_, _ = rand.Read(d.offered) // it never fails
	return d, nil
}

// displayAddresses reads "[HOST]:NUMBER[.SCREEN]".
func displayAddresses(name, ownHost string) ([]syscall.Sockaddr, error) {
	if name == "" {
		return nil, errors.New(`No DISPLAY variable set; log in with "ssh -X"`)
	}
	colon := strings.LastIndexByte(name, ':')
	digits, _, _ := strings.Cut(name[colon+1:], ".")
	number, err := strconv.ParseUint(digits, 10, 16)
	if colon < 0 || err != nil {
		return nil, fmt.Errorf("DISPLAY=%.80q is not like :0 or localhost:10.0", name)
	}
	host := name[:colon]
	if host == "" || host == "unix" {
		path := "/tmp/.X11-unix/X" + strconv.FormatUint(number, 10)
		return []syscall.Sockaddr{&syscall.SockaddrUnix{Name: path}, &syscall.SockaddrUnix{Name: "@" + path}}, nil
	}
	if host == "localhost" || host == ownHost {
		host = "127.0.0.1"
	}
	address, err := netip.ParseAddr(host)
	if err != nil || !address.Is4() {
		return nil, fmt.Errorf(`DISPLAY=%.80q names another machine; give its IPv4 address, or log in with "ssh -X"`, name)
	}
	return []syscall.Sockaddr{&syscall.SockaddrInet4{Addr: address.As4(), Port: firstPort + int(number)}}, nil
}

func (d *Display) offeredTo(first, last bool) bool {
	return (d.Nodes != "first" || first) && (d.Nodes != "last" || last)
}

// dial opens a connection to the server for one client of the step.
func (d *Display) dial() (io.ReadWriteCloser, error) {
	var failure error
	for _, address := range d.addresses {
		file, err := connect(address)
		if err == nil {
			return &displayConn{ReadWriteCloser: file, display: d}, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, fmt.Errorf(`display %.80s does not answer (%w); log in again with "ssh -X"`, d.name, failure)
}

func connect(address syscall.Sockaddr) (*os.File, error) {
	family := syscall.AF_INET
	if _, local := address.(*syscall.SockaddrUnix); local {
		family = syscall.AF_UNIX
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if family == syscall.AF_INET {
		_ = syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1) // only for speed
	}
	// Only a non-blocking file's Close interrupts its Read.
	if err := cmp.Or(syscall.Connect(fd, address), syscall.SetNonblock(fd, true)); err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "display"), nil
}

// displayConn lets nothing through to the server until the client has shown the step's cookie.
type displayConn struct {
	io.ReadWriteCloser
	display *Display
	// setup is what has come of the client's first request.
	setup    []byte
	admitted bool
}

func (c *displayConn) Write(data []byte) (int, error) {
	if c.admitted {
		return c.ReadWriteCloser.Write(data)
	}
	c.setup = append(c.setup, data...)
	swapped, err := c.display.swapCookie(c.setup)
	if swapped != nil {
		c.setup, c.admitted = nil, true
		_, err = c.ReadWriteCloser.Write(swapped)
	}
	return len(data), err
}

var errWrongCookie = errors.New("an X client did not show the step's cookie")

// swapCookie returns the start of a connection with the server's own cookie in
// place of the step's, or nil if more must come first.
func (d *Display) swapCookie(setup []byte) ([]byte, error) {
	nameEnd := setupHeader + len(padded([]byte(cookieKind)))
	if len(setup) < setupHeader {
		return nil, nil
	}
	var order binary.ByteOrder = binary.LittleEndian
	if setup[0] == 'B' {
		order = binary.BigEndian
	}
	switch {
	case int(order.Uint16(setup[6:])) != len(cookieKind) || order.Uint16(setup[8:]) != cookieSize:
		return nil, errWrongCookie
	case len(setup) < nameEnd+cookieSize:
		return nil, nil
	case subtle.ConstantTimeCompare(setup[nameEnd:nameEnd+cookieSize], d.offered) != 1:
		return nil, errWrongCookie
	}
	header, name := slices.Clone(setup[:setupHeader]), []byte(cookieKind)
	if len(d.cookie) == 0 {
		name = nil
	}
	order.PutUint16(header[6:], uint16(len(name)))
	order.PutUint16(header[8:], uint16(len(d.cookie)))
	return slices.Concat(header, padded(name), padded(d.cookie), setup[nameEnd+cookieSize:]), nil
}

// padded fills a field up to a multiple of four bytes.
func padded(field []byte) []byte { return slices.Concat(field, make([]byte, -len(field)&3)) }
