package mpi

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"quad/internal/mpi/mpikind"
	"quad/internal/mpi/pmi"
	"quad/internal/mpi/pmix"
)

// Service serves the tasks that one step has on one node. Its methods may be called from any goroutine.
type Service struct {
	world  World
	roster *roster
	// end closes whatever was opened under the roster's context.
	end context.CancelFunc
	// pmi is nil for a step that is served nothing.
	pmi *pmi.Server
	// pmixEnv leads a task to a PMIx server, or to a trap; it is nil for a task that is alone.
	pmixEnv []string
}

// Serve starts serving the node's part of a step. Its error is written for the user, and does not
// name the node. It needs the daemon's own rights, and may block while quad-pmix starts. That helper
// does not become a descendant of the caller, even one that is a subreaper.
func Serve(world World, link Link) (*Service, error) {
	if err := world.check(); err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(context.Background())
	s := &Service{world: world, end: end}
	s.roster = &roster{world: &s.world, link: link, ctx: ctx, stages: map[int]stage{}}
	// A task that is alone is often a shell, whose programs are no ranks of the step.
	alone := world.size() == 1
	if world.Kind == mpikind.None || world.Kind == mpikind.Default && alone {
		return s, nil
	}
	s.pmi = pmi.NewServer(world.name(), world.Ranks, world.Node, pmiHost{s.roster})
	s.onClose(s.pmi.Close)
	if world.Kind == mpikind.PMIx || !alone {
		if err := s.servePMIx(); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Service) onClose(release func()) { context.AfterFunc(s.roster.ctx, release) }

// servePMIx fails only a step that asked for PMIx. Any other may not need it, and gets a trap.
func (s *Service) servePMIx() error {
	w := &s.world
	session, cause := s.openSession()
	if cause == nil {
		s.pmixEnv = session.Env
		s.onClose(session.Close)
		return nil
	}
	if w.Kind == mpikind.PMIx {
		return fmt.Errorf("--mpi=pmix cannot be served: %w", cause)
	}
	trap, err := pmix.NewTrap(w.UID, func() {
		s.roster.Failed(w.leader(), fmt.Errorf("the program needs PMIx to form one world of %d ranks, but %w", w.size(), cause))
	})
	if err != nil {
		return fmt.Errorf("cannot watch for MPI programs: %w; if this is not one, give srun --mpi=none", err)
	}
	s.pmixEnv = trap.Env
	s.onClose(trap.Close)
	return nil
}

func (s *Service) openSession() (*pmix.Session, error) {
	w := &s.world
	program, installed := pmix.Installed(w.Programs)
	if !installed {
		return nil, fmt.Errorf("%s is not installed; start the program with mpirun instead, or have an administrator "+
			"install OpenPMIx (libpmix-dev on Debian), build Quad again with make, and put %s in %s on every node", pmix.Program, pmix.Program, w.Programs)
	}
	namespace := &pmix.Namespace{Name: w.name(), Here: uint32(w.Node), Dir: w.Dir}
	for i, name := range w.Nodes {
		node := &pmix.Node{Name: name, Ranks: make([]uint32, len(w.Ranks[i]))}
		for j, rank := range w.Ranks[i] {
			node.Ranks[j] = uint32(rank)
		}
		namespace.Nodes = append(namespace.Nodes, node)
	}
	return pmix.Open(pmix.Spool(w.Spool), program, &pmix.User{Uid: w.UID, Gid: w.GID}, namespace, pmixHost{s.roster, new(atomic.Bool)})
}

// Task prepares for the start of the task with the given rank, which must be one of this node's.
func (s *Service) Task(rank int) (Task, error) {
	if s.pmi == nil {
		return Task{}, nil
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return Task{}, fmt.Errorf("cannot make the PMI connection of rank %d: %w", rank, err)
	}
	s.onClose(func() { _ = ours.Close() })
	go func() {
		defer ours.Close()
		s.pmi.Serve(rank, ours)
	}()
	env := []string{
		"PMI_FD=" + strconv.Itoa(TaskFD),
		"PMI_JOBID=" + s.world.name(),
		"PMI_RANK=" + strconv.Itoa(rank),
		"PMI_SIZE=" + strconv.Itoa(s.world.size()),
	}
	if s.pmixEnv != nil {
		env = slices.Concat(env, s.pmixEnv, pmix.Identity(s.world.name(), rank))
	}
	return Task{Env: env, File: theirs}, nil
}

// socketPair returns one end for the runtime's poller, and one that blocks, as C programs expect.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	_ = syscall.SetNonblock(fds[0], true) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fds[0]), "PMI"), os.NewFile(uintptr(fds[1]), "PMI"), nil
}

// Exited notes that a task has ended, with a shell's status: its exit code, or 128 plus the signal.
// If the other ranks would now wait for it for ever, the service aborts the step through the Link
// before it returns.
func (s *Service) Exited(rank, status int) {
	if s.pmi != nil {
		s.roster.exited(rank, status)
		s.pmi.Exited(rank)
	}
}

// Close releases everything that the service holds.
func (s *Service) Close() { s.end() }

// Stale reports whether a NAME=VALUE pair was meant for the task of an enclosing step.
func Stale(variable string) bool {
	switch name, _, _ := strings.Cut(variable, "="); name {
	case "PMI_FD", "PMI_JOBID", "PMI_RANK", "PMI_SIZE",
		"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_HOSTNAME", "PMIX_VERSION", "PMIX_SECURITY_MODE", "PMIX_GDS_MODULE",
		"PMIX_BFROP_BUFFER_TYPE", "PMIX_SYSTEM_TMPDIR":
		return true
	default:
		return strings.HasPrefix(name, "PMIX_SERVER_")
	}
}
