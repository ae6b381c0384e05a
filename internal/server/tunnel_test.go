package server

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"testing"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/link"
)

// tunnels returns how to open one from a login node to a compute node's door.
func tunnels(t testing.TB, door func(*api.Knock, net.Conn)) (*rig, func() *link.Stream) {
	r := newRig(t, "")
	r.computeNode("n1", door)
	user := caller{r.link(r.join("login1", login)), r.voucher("daemon")}
	r.occupy(user, job.Kind_BATCH)
	return r, func() *link.Stream {
		stream, err := user.open(string(api.Tunnel), &api.TunnelRequest{Node: "n1"}, &api.Done{})
		r.must(err)
		return stream
	}
}

func TestTunnelNamesItsUserAndDeliversEveryByte(t *testing.T) {
	sent := make([]byte, 20<<20)
	rand.Read(sent)
	r, open := tunnels(t, func(knock *api.Knock, conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		fmt.Fprint(conn, knock.GetUid())
		_, _ = conn.Write(sent)
	})
	start := func() *link.Stream {
		stream := open()
		_, err := stream.Write([]byte{1})
		r.must(err)
		return stream
	}
	// The first is left unread, and full, until the second is done.
	stalled := start()
	for _, stream := range []*link.Stream{start(), stalled} {
		got, err := io.ReadAll(stream)
		r.must(err)
		if !bytes.Equal(got, append(fmt.Append(nil, r.voucher("daemon").Uid), sent...)) {
			t.Errorf("got %d bytes that start %.8q", len(got), got)
		}
	}
}

func TestClosingATunnelStopsAWriterThatNeverReads(t *testing.T) {
	stopped := make(chan struct{})
	r, open := tunnels(t, func(_ *api.Knock, conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_, _ = io.Copy(conn, rand.Reader)
		close(stopped)
	})
	stream := open()
	_, err := stream.Write([]byte{1})
	r.must(err)
	stream.Release()
	<-stopped
}

// BenchmarkTunnel carries bytes from a compute node's door, through its gateway
// and the controller, to a login node, with all three in this process.
func BenchmarkTunnel(b *testing.B) {
	const size = 1 << 20
	r, open := tunnels(b, func(_ *api.Knock, conn net.Conn) {
		data := make([]byte, size)
		for _, err := conn.Read(data); err == nil; {
			_, err = conn.Write(data)
		}
	})
	stream, buffer := open(), make([]byte, size)
	defer stream.Release()
	_, err := stream.Write([]byte{1})
	r.must(err)
	b.SetBytes(size)
	for b.Loop() {
		_, err := io.ReadFull(stream, buffer)
		r.must(err)
	}
}
