// Package pmix is a shepherd's side of PMIx, by which Open MPI starts. The protocol itself is spoken
// by the OpenPMIx library, which the optional program quad-pmix hosts.
//
// A node has one helper, started on first use. The library trusts its clients, and lets each read
// what any other has stored, so the helper runs it in a separate server for each user, with that
// user's rights alone. A Session is one step's connection to such a server. Where quad-pmix is
// missing, a Trap notices the programs that need it.
package pmix

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"quad/internal/wire"
)

// Program is the name of the helper's file.
const Program = "quad-pmix"

const (
	// patience is how long a helper or a server may take to start and answer.
	patience = 20 * time.Second
	// attempts allows for a server, and then the helper, that exits just as it is called.
	attempts = 3
)

// Host is the step that a Session works for. Its methods mean what those of pmi.Host do.
type Host interface {
	Joined(rank int)
	Finished(rank int)
	Aborted(rank, status int, message string)
	Gather(data []byte) ([][]byte, error)
	// Lost says that the server has gone before the session was closed.
	Lost(err error)
}

// Session keeps a step registered with its user's server.
type Session struct {
	conn *wire.Conn
	// Env holds the variables by which a task finds the server, less those of Identity.
	Env []string
}

// Identity returns the variables that tell a task who it is.
func Identity(namespace string, rank int) []string {
	return []string{"PMIX_NAMESPACE=" + namespace, "PMIX_RANK=" + strconv.Itoa(rank)}
}

// Open registers a step, and starts the node's helper from the program and the user's server if need be.
func Open(spool Spool, program string, user *User, namespace *Namespace, host Host) (*Session, error) {
	var contact Contact
	conn, err := call(spool.ServerSocket(user), namespace, &contact)
	for try := 0; err != nil && try < attempts && !errors.Is(err, os.ErrDeadlineExceeded); try++ {
		if err = startServer(spool, program, namespace.Nodes[namespace.Here].Name, user); err == nil {
			conn, err = call(spool.ServerSocket(user), namespace, &contact)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not answer (%w); an administrator can see why in %s", Program, err, spool.Log())
	}
	s := &Session{conn: conn, Env: contact.Env}
	go func() {
		if err := s.answer(host); !errors.Is(err, os.ErrClosed) {
			host.Lost(fmt.Errorf("%s has gone (%w); an administrator can see why in %s", Program, err, spool.Log()))
		}
	}()
	return s, nil
}

// Close ends the registration.
func (s *Session) Close() { _ = s.conn.Close() }

// answer serves the server's requests until the connection ends.
func (s *Session) answer(host Host) error {
	// Fences are taken in order, and must not keep an abort waiting.
	answers := NewSender(s.conn)
	previous := make(chan struct{})
	close(previous)
	for {
		request := &Request{}
		if err := s.conn.Receive(request); err != nil {
			return err
		}
		answer := &Answer{Id: request.Id}
		switch rank := int(request.Rank); request.Kind {
		case Request_Join:
			host.Joined(rank)
		case Request_Finish:
			host.Finished(rank)
		case Request_Abort:
			host.Aborted(rank, int(request.Status), string(request.Data))
		case Request_Fence:
			turn, done := previous, make(chan struct{})
			previous = done
			go func() {
				defer close(done)
				<-turn
				shares, err := host.Gather(request.Data)
				for _, share := range shares {
					answers.Send(&Answer{Id: request.Id, Data: share, More: true})
				}
				answer.Failed = err != nil
				answers.Send(answer)
			}()
			continue
		default:
			answer.Failed = true
		}
		answers.Send(answer)
	}
}

// call connects to a socket, and exchanges the first messages.
func call(socket string, request, reply wire.Message) (*wire.Conn, error) {
	blocking, err := wire.Dial(socket)
	if err != nil {
		return nil, err
	}
	stream, err := pollable(blocking)
	if err != nil {
		return nil, err
	}
	conn := wire.NewConn(stream)
	if err = errors.Join(stream.SetDeadline(time.Now().Add(patience)), conn.Send(request)); err == nil {
		err = errors.Join(conn.Receive(reply), stream.SetDeadline(time.Time{}))
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// startServer has the node's helper start a user's server.
func startServer(spool Spool, program, node string, user *User) error {
	helper := exec.Command(program, string(spool), node)
	// The helper must outlive the job. As a child of the shepherd it would be taken for one of the
	// job's processes, even after a double fork, so it is made a child of the shepherd's parent.
	helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_PARENT}
	// The caller's thread may be in the job's cgroup, or on the job's CPUs. Such a thread is locked
	// to its goroutine, so a new goroutine gets another.
	started := make(chan error)
	go func() { started <- spool.Start(spool.HelperSocket(), helper) }()
	if err := <-started; err != nil {
		return err
	}
	if helper.Process != nil {
		_ = helper.Process.Release()
	}
	conn, err := call(spool.HelperSocket(), user, &User{})
	if err != nil {
		return err
	}
	return conn.Close()
}

// Installed returns the path of the helper in the folder of Quad's programs, and whether it is there.
func Installed(programs string) (string, bool) {
	path := filepath.Join(programs, Program)
	_, err := os.Stat(path)
	return path, err == nil
}
