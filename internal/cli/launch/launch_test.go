package launch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/job"
	"quad/internal/stepio"
)

func TestDescribeExits(t *testing.T) {
	got := describeExits([]*stepio.Exit{{Rank: 5, ExitCode: 1}, {Rank: 7, Signal: 9}, {Rank: 1, ExitCode: 1}, {Rank: 2, ExitCode: 1}})
	if want := []string{"tasks 1-2,5: Exited with exit code 1", "task 7: Killed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExchange(t *testing.T) {
	a, b := &node{StepShare: &job.StepShare{Node: "a"}}, &node{StepShare: &job.StepShare{Node: "b"}}
	nodes, e := []*node{a, b}, exchange{b: []byte("2")}
	if e.settle(nodes, 0); len(b.early) > 0 {
		t.Fatal("answered before every node had given its part")
	}
	e[a] = []byte("1")
	e.settle(nodes, 0)
	for _, n := range nodes {
		if len(n.early) != 1 || fmt.Sprintf("%s", n.early[0].Gathered.Parts) != "[1 2]" {
			t.Fatalf("%s got %v", n.Node, n.early)
		}
	}
	e[a], b.gone = nil, true
	if e.settle(nodes, 1); len(a.early) != 2 || !strings.Contains(a.early[1].Gathered.Failure, "on b") {
		t.Errorf("with b gone, a got %v", a.early)
	}
}

func TestDisplayAddresses(t *testing.T) {
	for name, want := range map[string]string{
		":0": "/tmp/.X11-unix/X0", "unix:12.1": "/tmp/.X11-unix/X12", "localhost:10.0": "[127 0 0 1] 6010", "here:11": "[127 0 0 1] 6011",
		"192.0.2.1:0": "[192 0 2 1] 6000", "": "No DISPLAY", "7": "is not like", ":x": "is not like", "there:0": "another machine",
	} {
		addresses, err := displayAddresses(name, "here")
		got := fmt.Sprint(err)
		if err == nil {
			switch address := addresses[0].(type) {
			case *syscall.SockaddrUnix:
				got = address.Name
			case *syscall.SockaddrInet4:
				got = fmt.Sprint(address.Addr, address.Port)
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", name, got, want)
		}
	}
}

// server records what reaches an X server.
type server struct{ bytes.Buffer }

func (*server) Close() error { return nil }

func setup(order binary.ByteOrder, mark byte, cookie []byte) []byte {
	header, name := []byte{mark, 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0}, cookieKind+"\x00\x00"
	if len(cookie) == 0 {
		return header
	}
	order.PutUint16(header[6:], uint16(len(cookieKind)))
	order.PutUint16(header[8:], uint16(len(cookie)))
	return slices.Concat(header, []byte(name), cookie)
}

var offered = []byte("0123456789abcdef")

func TestCookieIsSwappedHoweverItArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		order, mark := binary.ByteOrder(binary.LittleEndian), byte('l')
		if rapid.Bool().Draw(t, "big-endian") {
			order, mark = binary.BigEndian, 'B'
		}
		own := []byte(rapid.SampledFrom([]string{"", "the real cookie!"}).Draw(t, "cookie"))
		x := &server{}
		conn := &displayConn{ReadWriteCloser: x, display: &Display{cookie: own, offered: offered}}
		for piece := range slices.Chunk(append(setup(order, mark, offered), "requests"...), rapid.IntRange(1, 60).Draw(t, "size")) {
			if _, err := conn.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if want := append(setup(order, mark, own), "requests"...); !bytes.Equal(x.Bytes(), want) {
			t.Fatalf("the server got %q, want %q", x.Bytes(), want)
		}
	})
}

func FuzzOnlyTheStepsCookieIsAdmitted(f *testing.F) {
	for _, cookie := range [][]byte{offered, nil, []byte("the real cookie!")} {
		f.Add(setup(binary.LittleEndian, 'l', cookie))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x := &server{}
		_, _ = (&displayConn{ReadWriteCloser: x, display: &Display{cookie: []byte("the real cookie!"), offered: offered}}).Write(data)
		if x.Len() > 0 && !bytes.Contains(data, offered) {
			t.Fatalf("%q reached the server", data)
		}
	})
}
