package stepio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"quad/internal/job"
	"quad/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pair is both ends of a stream, and a door between them.
type pair struct {
	command, shepherd *Stream
	mu                sync.Mutex
	// wire is a copy of the latest connection.
	wire *os.File
}

func newPair(direct bool) *pair {
	p, accepted := &pair{}, make(chan *Stream, 1)
	p.command = must(Dial(context.Background(), func() (*os.File, bool, error) {
		ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wire = os.NewFile(uintptr(must(unix.Dup(ends[0]))), "wire")
		go func() {
			socket, open := NewPolledSocket(ends[1]), &Open{}
			switch err := wire.NewConn(socket).Receive(open); {
			case err != nil:
				_ = socket.Close()
			case open.Resume:
				p.shepherd.Resume(socket)
			default:
				accepted <- Accept(socket, open, direct, &Welcome{})
			}
		}()
		return os.NewFile(uintptr(ends[0]), "door"), direct, nil
	}, &job.Run{}, false))
	p.shepherd = <-accepted
	return p
}

func (p *pair) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = unix.Shutdown(descriptor(p.wire), unix.SHUT_RDWR)
}

func (p *pair) close() {
	p.command.Close()
	p.shepherd.Close()
}

func TestEachMessageArrivesOnceAcrossBreaks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 5000, MaxChunk}), 0, 80).Draw(t, "sizes")
		cutEvery := rapid.IntRange(5, 40).Draw(t, "cutEvery")
		p := newPair(false)
		defer p.close()
		go func() {
			for i, size := range sizes {
				_ = p.shepherd.Send(&Message{Output: &Output{Rank: uint32(i), Data: bytes.Repeat([]byte{byte(i)}, size)}})
			}
			p.shepherd.Finish()
		}()
		for i, size := range sizes {
			if i%cutEvery == 0 {
				p.cut()
			}
			if got := must(p.command.Receive(Lane_DATA)).Output; got.Rank != uint32(i) || bytes.Count(got.Data, []byte{byte(i)}) != size {
				t.Fatalf("message %d came as number %d, of %d bytes", i, got.Rank, len(got.Data))
			}
		}
		if _, err := p.command.Receive(Lane_DATA); !errors.Is(err, io.EOF) {
			t.Fatalf("the stream ended with %v", err)
		}
		<-p.shepherd.Done()
	})
}

func TestFullLaneHoldsUpNoOther(t *testing.T) {
	p := newPair(true)
	defer p.close()
	for p.command.Backlog(Lane_DATA) < window {
		if err := p.command.Send(&Message{Input: &Input{Data: make([]byte, MaxChunk)}}); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.command.Send(&Message{Kill: &Kill{}}); err != nil || must(p.shepherd.Receive(Lane_CONTROL)).Kill == nil {
		t.Errorf("the kill did not arrive: %v", err)
	}
}

func TestDirectStreamEndsWithItsConnection(t *testing.T) {
	p := newPair(true)
	p.cut()
	if _, err := p.shepherd.Receive(Lane_CONTROL); !errors.Is(err, ErrLost) {
		t.Errorf("got %v", err)
	}
}

func TestManyDescriptorsKeepTheirOrder(t *testing.T) {
	ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	from, to := NewSocket(ends[0]), NewSocket(ends[1])
	const count = 3*maxPassed + 1
	for i := range count {
		fd := must(unix.MemfdCreate("test", 0))
		defer unix.Close(fd)
		must(unix.Seek(fd, int64(i), io.SeekStart))
		from.Attach(fd)
	}
	must(from.Write(make([]byte, count)))
	must(io.ReadFull(to, make([]byte, count)))
	fds := to.Next(count)
	defer CloseAll(fds)
	for i, fd := range fds {
		if at := must(unix.Seek(fd, 0, io.SeekCurrent)); at != int64(i) {
			t.Errorf("descriptor %d came in place %d", at, i)
		}
	}
}

func TestLabelsDoNotDependOnPieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.StringMatching(`[a\n]{0,5}`)).Draw(t, "pieces")
		labeler, got, want := NewLabeler(3, 11), []byte(nil), ""
		for _, piece := range pieces {
			got = labeler.Append(got, []byte(piece))
		}
		for line := range strings.Lines(strings.Join(pieces, "")) {
			want += " 3: " + strings.TrimSuffix(line, "\n") + "\n"
		}
		if got = labeler.End(got); string(got) != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(must((&Frame{Messages: []*Message{{Kill: &Kill{}}}, Acknowledged: []uint64{1, 0, 0, 9}, Last: true}).MarshalVT()))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, frame := newStream(), &Frame{}
		s.link = &link{}
		if frame.UnmarshalVT(data) != nil || s.Post(&Message{Kill: &Kill{}}) != nil || s.take(frame) != nil {
			return
		}
		queued := len(s.in[Lane_CONTROL].queue)
		if s.take(frame) != nil || len(s.in[Lane_CONTROL].queue) != queued {
			t.Error("a repeated frame was not dropped")
		}
	})
}
