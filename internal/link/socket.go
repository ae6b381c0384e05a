package link

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"quad/internal/home"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// acceptPause is the wait after a failed accept, as when descriptors run out.
const acceptPause = 50 * time.Millisecond

// ListenSocket makes a unix socket for every user if root serves, and else for the owner.
func ListenSocket(path string) (net.Listener, error) {
	mode := os.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	file, err := wire.Listen(path, mode)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	return listener, nil
}

// AcceptAll hands each connection to a goroutine of its own, and closes it
// afterwards. It returns when ctx and all of those have ended.
func AcceptAll(ctx context.Context, listener net.Listener, log *slog.Logger, handle func(net.Conn)) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			handlers.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				handle(conn)
			})
		} else if ctx.Err() == nil {
			log.Warn("a connection was not accepted", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// DialDoor connects to the door of a node on this machine.
func DialDoor(dir home.Dir, node string) (net.Conn, error) {
	file, err := wire.Dial(dir.Door(node))
	if err != nil {
		return nil, refusal.New(refusal.Code_Unreachable, "the agent of node %s is not answering (%v)", node, err).
			WithHint(`an administrator starts it with "quad up" there`)
	}
	defer file.Close()
	return net.FileConn(file)
}
