// Package helper is the program quad-pmix, less the library that it hosts: the node's helper, and
// the server that the helper starts for each user.
package helper

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/mpi/pmix"
	"quad/internal/wire"
)

// How long each stays without a caller.
const (
	helperIdle = 24 * time.Hour
	serverIdle = 10 * time.Minute
)

// Main runs the helper, given SPOOL NODE, or a user's server, given SPOOL NODE UID GID.
func Main(args []string, start StartLibrary) error {
	if listening, _ := unix.GetsockoptInt(pmix.ListenerFD, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening != 1 || len(args) != 2 && len(args) != 4 {
		return errors.New(`Quad starts this program when a step needs it; run an MPI program with "srun"`)
	}
	spool, node := pmix.Spool(args[0]), args[1]
	if len(args) == 2 {
		return runHelper(spool, node)
	}
	user := &pmix.User{}
	if _, err := fmt.Sscan(args[2]+" "+args[3], &user.Uid, &user.Gid); err != nil {
		return fmt.Errorf("read the user's IDs: %w", err)
	}
	return runServer(spool, node, user, start)
}

func runHelper(spool pmix.Spool, node string) error {
	d, err := openDoor(spool.HelperSocket(), helperIdle)
	if err != nil {
		return err
	}
	return d.serve(func(conn *wire.Conn) {
		user := &pmix.User{}
		if conn.Receive(user) != nil {
			return
		}
		// The program is named by its path, so that an upgrade reaches each new server.
		server := exec.Command(os.Args[0], string(spool), node, strconv.Itoa(int(user.Uid)), strconv.Itoa(int(user.Gid)))
		if err := spool.Start(spool.ServerSocket(user), server); err != nil {
			log.Printf("cannot start the server of user %d: %v", user.Uid, err)
			return
		}
		if server.Process != nil {
			go func() {
				if err := server.Wait(); err != nil {
					log.Printf("the server of user %d ended: %v", user.Uid, err)
				}
			}()
		}
		_ = conn.Send(user) // the caller may have given up
	})
}

func runServer(spool pmix.Spool, node string, user *pmix.User, start StartLibrary) error {
	d, err := openDoor(spool.ServerSocket(user), serverIdle)
	if err != nil {
		return err
	}
	// A process that changes its user after exec cannot be traced by that user, who could otherwise
	// run code in it outside any job.
	if os.Geteuid() == 0 {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(int(user.Gid)), syscall.Setuid(int(user.Uid))); err != nil {
			return fmt.Errorf("become user %d: %w", user.Uid, err)
		}
	}
	s := &server{steps: map[string]*step{}}
	if s.library, err = start(node, spool.Dir(), s); err != nil {
		return err
	}
	return d.serve(s.serve)
}
