// Package daemon starts, finds and stops the daemons of a cluster on this machine.
//
// A daemon runs exactly while it holds its lock file. The kernel drops the lock
// however the daemon ends, and names the process that holds it, so there is no
// process ID on disk to go stale.
package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"quad/internal/home"
	"quad/internal/hostlist"
)

const agentPrefix = "agent-"

// Daemon is the agent of a node, the gateway of a joined machine, or else the controller.
type Daemon struct {
	Home    home.Dir
	Node    string
	Gateway bool
}

// Front returns the daemon that listens on a folder's socket: the gateway if the
// machine has joined a cluster, and then also its membership.
func Front(dir home.Dir) (Daemon, *home.Membership, error) {
	joined, err := dir.Joined()
	return Daemon{Home: dir, Gateway: joined != nil}, joined, err
}

// Agents returns every agent that has run in that folder.
func Agents(dir home.Dir) ([]Daemon, error) {
	folder, pattern := filepath.Split(dir.Lock(agentPrefix + "*"))
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	prefix, suffix, _ := strings.Cut(pattern, "*")
	var agents []Daemon
	for _, file := range files {
		if node, isAgent := strings.CutPrefix(file.Name(), prefix); isAgent {
			agents = append(agents, Daemon{Home: dir, Node: strings.TrimSuffix(node, suffix)})
		}
	}
	slices.SortFunc(agents, func(a, b Daemon) int { return hostlist.Compare(a.Node, b.Node) })
	return agents, err
}

func (d Daemon) String() string {
	if d.Node == "" {
		return "the " + d.name()
	}
	return "the agent of " + d.Node
}

func (d Daemon) name() string {
	switch {
	case d.Node != "":
		return agentPrefix + d.Node
	case d.Gateway:
		return "gateway"
	default:
		return "controller"
	}
}

// Log is the path of the daemon's log.
func (d Daemon) Log() string { return d.Home.Log(d.name()) }

// OpenLog opens the daemon's log for appending.
func (d Daemon) OpenLog() (*os.File, error) { return create(d.Log(), os.O_APPEND) }

// create opens a file that only its owner can reach: a log holds others'
// doings, and whoever can read a lock file can keep a daemon from starting.
func create(path string, flags int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, 0o600)
}

// Claim makes this process the daemon, until it closes the file or ends. The
// process must not call Pid meanwhile: closing any copy of the file drops the lock.
func (d Daemon) Claim() (*os.File, error) {
	file, err := lock(d.Home.Lock(d.name()), syscall.F_SETLK)
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf(`%s is already running in %s; see "quad status"`, d, d.Home)
	}
	return file, err
}

// TakeTurn waits until no other process is starting or stopping the cluster,
// and keeps others waiting until the file is closed.
func TakeTurn(dir home.Dir) (*os.File, error) { return lock(dir.Lock("up"), syscall.F_SETLKW) }

func lock(path string, command int) (*os.File, error) {
	file, err := create(path, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), command, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		_ = file.Close()
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return file, nil
}

// Pid returns the daemon's process ID, or zero if it is not running.
func (d Daemon) Pid() (int, error) {
	file, err := os.Open(d.Home.Lock(d.name()))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	holder := syscall.Flock_t{Type: syscall.F_WRLCK}
	switch err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &holder); {
	case err != nil:
		return 0, &fs.PathError{Op: "test the lock of", Path: file.Name(), Err: err}
	case holder.Type == syscall.F_UNLCK:
		return 0, nil
	case holder.Pid <= 0:
		return 0, fmt.Errorf("%s of %s runs on another machine or in another container; manage it from there", d, d.Home)
	}
	return int(holder.Pid), nil
}

// Stop asks the daemon to end, kills it if it has not after the grace period,
// and returns once it is gone.
func (d Daemon) Stop(grace time.Duration) error {
	pid, err := d.Pid()
	if pid == 0 {
		return err
	}
	// The handle is bound to one process for good, so if the ID still holds the
	// lock afterwards, a signal can reach no other.
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer process.Release() //nolint:errcheck // it only closes the handle
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for sent, deadline := false, time.Now().Add(grace); time.Now().Before(deadline); sent = true {
			if holder, err := d.Pid(); holder != pid {
				return err
			}
			if !sent {
				if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
					return fmt.Errorf("cannot stop %s, process %d: %w", d, pid, err)
				}
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
	return fmt.Errorf("%s, process %d, has not ended though it was killed; look for a hung disk or mount", d, pid)
}
