package agent

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/refusal"
	"quad/internal/shepherd"
	"quad/internal/stepio"
	"quad/internal/wire"
)

const (
	// knockPatience is how long a caller has to say what it wants, in at most maxKnock bytes.
	knockPatience = 10 * time.Second
	maxKnock      = 512
	// orderPatience is how long a caller waits for the controller's order to arrive.
	orderPatience = 10 * time.Second
	// maxWaiting is how many connections one user may have at the door.
	maxWaiting = 128
)

// door is the socket at which commands reach the shepherds of their steps.
type door struct {
	*net.UnixListener
	mu sync.Mutex
	// waiting counts the connections that have not been let in, by user.
	waiting map[uint32]int
}

func (a *agent) openDoor() (*door, error) {
	mode := os.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	file, err := wire.Listen(a.Home.Door(a.Node), mode)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	unixListener, _ := listener.(*net.UnixListener)
	return &door{UnixListener: unixListener, waiting: map[uint32]int{}}, err
}

// keepDoor answers callers until ctx is cancelled. The socket stays, so that
// commands on this machine wait for the next agent.
func (a *agent) keepDoor(ctx context.Context, d *door) {
	context.AfterFunc(ctx, func() { _ = d.Close() })
	for ctx.Err() == nil {
		socket, err := d.AcceptUnix()
		if err != nil {
			pause(ctx, retryPause)
			continue
		}
		peer, err := auth.PeerOf(socket)
		// One that is turned away tries again.
		if err != nil || !d.enter(peer.UID) {
			_ = socket.Close()
			continue
		}
		go func() {
			defer d.leave(peer.UID)
			defer socket.Close()
			conn := wire.NewConn(&knocker{UnixConn: socket, left: maxKnock})
			if r, refused := errors.AsType[*refusal.Refusal](a.answer(d, socket, conn, peer.UID)); refused {
				_ = socket.SetDeadline(time.Now().Add(knockPatience))
				_ = conn.Refuse(r) // the caller may have gone
			}
		}()
	}
}

// enter counts a connection in, if there is room. A relay calls for many users,
// each of whom is counted once they are named.
func (d *door) enter(uid uint32) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting[uid] >= maxWaiting && !isRelay(uid) {
		return false
	}
	d.waiting[uid]++
	return true
}

func (d *door) leave(uid uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting[uid]--; d.waiting[uid] == 0 {
		delete(d.waiting, uid)
	}
}

func isRelay(uid uint32) bool { return int(uid) == os.Geteuid() }

// knocker reads a stranger's frames, and none that is longer than a knock needs.
type knocker struct {
	*net.UnixConn
	left int
	// frame is what has not been read of the present one.
	frame []byte
}

func (k *knocker) Read(buffer []byte) (int, error) {
	const lengthBytes, kindBytes = 4, 1
	if len(k.frame) == 0 {
		header := make([]byte, lengthBytes+kindBytes)
		if _, err := io.ReadFull(k.UnixConn, header); err != nil {
			return 0, err
		}
		size := int(binary.BigEndian.Uint32(header))
		if k.left -= len(header) + size; k.left < 0 {
			return 0, refusal.New(refusal.Code_TooLarge, "a knock may have at most %d bytes", maxKnock)
		}
		frame := slices.Concat(header, make([]byte, size))
		if _, err := io.ReadFull(k.UnixConn, frame[len(header):]); err != nil {
			return 0, err
		}
		k.frame = frame
	}
	n := copy(buffer, k.frame)
	k.frame = k.frame[n:]
	return n, nil
}

// answer hears what a caller wants, and passes its connection on.
func (a *agent) answer(d *door, socket *net.UnixConn, conn *wire.Conn, uid uint32) error {
	knock, open := &api.Knock{}, &stepio.Open{}
	if err := cmp.Or(socket.SetDeadline(time.Now().Add(knockPatience)), conn.Receive(knock)); err != nil {
		return err
	}
	relayed := knock.Uid != nil && isRelay(uid)
	if relayed {
		if uid = *knock.Uid; !d.enter(uid) {
			return nil
		}
		defer d.leave(uid)
	}
	if err := conn.Receive(open); err != nil {
		return err
	}
	if open.Run == nil || open.Run.Step == nil {
		return refusal.New(refusal.Code_Invalid, "the request names no step")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	keeper, err := a.awaitStep(open, uid)
	if err != nil {
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		// If this fails the caller is hung up on, and tries again.
		if own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			next := keeper.out.draft()
			next.Callers = append(next.Callers, &shepherd.Caller{Open: open, Direct: !relayed, Fd: keeper.pass(own)})
			keeper.out.flush()
		}
	})
}

// awaitStep returns the shepherd of a step that the user may reach. It lets go of
// the lock while it waits.
func (a *agent) awaitStep(open *stepio.Open, uid uint32) (*member, error) {
	name, late := fmt.Sprintf("%d.%d", open.Run.Job, *open.Run.Step), open.Resume
	defer time.AfterFunc(orderPatience, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		late = true
		a.stepsChanged.Broadcast()
	}).Stop()
	for ; ; a.stepsChanged.Wait() {
		r, of := a.runs[keyOf(open.Run)], a.runs[jobOf(open.Run)]
		owned := of != nil && of.owner != nil
		switch {
		case owned && *of.owner != uid:
			return nil, refusal.New(refusal.Code_Denied, "Access/permission denied: job %d is another user's", open.Run.Job)
		case r != nil && r.ended != nil && owned && r.ended.Result.Message != "":
			return nil, refusal.New(refusal.Code_JobEnded, "step %s has ended: %s", name, r.ended.Result.Message)
		case r != nil && r.ended != nil:
			return nil, refusal.New(refusal.Code_JobEnded, "step %s has ended", name)
		case r != nil && r.keeper != nil && owned && !a.stopped:
			return r.keeper, nil
		case a.stopped, late && (r != nil || a.reports == nil && !open.Resume):
			return nil, refusal.New(refusal.Code_Unreachable, "node %s is not ready for step %s yet", a.Node, name)
		case late:
			return nil, refusal.New(refusal.Code_UnknownStep, "node %s has no step %s", a.Node, name)
		}
	}
}
