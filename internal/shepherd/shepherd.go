// Package shepherd runs and watches jobs on a node, one at a time, in a process
// that outlives its agent.
//
// A shepherd is a subreaper, so every process of its job stays beneath it. It
// enforces the job's limits by itself, and keeps each result in its ledger until
// the controller has it. It serves one connection at a time and reads each to
// its end, so that its greeting to a new agent accounts for all that the old one
// sent.
//
// One thread does the work, in a poll loop: handing a job between goroutines
// would cost a good part of what a short job does.
package shepherd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/cgroup"
	"quad/internal/job"
	"quad/internal/jobenv"
	"quad/internal/wire"
)

const (
	// lonelyLife is how long an idle shepherd waits for an agent.
	lonelyLife = 5 * time.Second
	// lateAcknowledgement is how long a result may exist only in memory.
	lateAcknowledgement = time.Second
	// reliefDelay is how long the loop may be held up by a user's files.
	reliefDelay = 100 * time.Millisecond
)

type shepherd struct {
	Config
	poller *poller
	group  *cgroup.Group // nil on a node without cgroups
	limits ownLimits

	// turn is held by whichever goroutine runs the loop. It guards all below.
	turn sync.Mutex
	// away is set while the main thread is in a call that may never return.
	away   atomic.Bool
	relief *time.Timer

	agent   *wire.Conn // nil when there is none
	agentFD int
	// exitAt is when to exit if nothing is running; zero while an agent has use for it.
	exitAt time.Time

	ledger     Ledger
	ledgerFile *os.File
	encoded    []byte
	// syncAt is when the ledger's results must be on disk; zero if they are.
	syncAt time.Time

	script      scriptFile
	environment *jobenv.Inherited
	run         *run // nil when idle
}

// Serve is the life of a shepherd that Config.Command started. It must not be
// called on the process's first thread.
func Serve(config Config) error {
	runtime.LockOSThread()
	s := &shepherd{Config: config, agentFD: -1, exitAt: time.Now().Add(lonelyLife)}
	if err := s.setUp(); err != nil {
		return err
	}
	s.turn.Lock()
	s.relief = time.AfterFunc(time.Hour, s.relieve)
	for !s.finished() {
		if !s.step(s.poller.brief) {
			s.settle()
			s.step(s.poller.long)
		}
	}
	return s.tearDown()
}

func (s *shepherd) setUp() (err error) {
	if err := prepareProcess(); err != nil {
		return err
	}
	if s.limits, err = readOwnLimits(); err != nil {
		return err
	}
	if s.poller, err = newPoller(); err != nil {
		return err
	}
	if s.ledgerFile, err = os.OpenFile(s.Folder.ledger(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	if len(s.Cgroup) > 0 {
		s.group, s.ledger.Cgroups = cgroup.New(s.Cgroup), s.Cgroup
	}
	s.script.path = s.Folder.script()
	return unix.FcntlFlock(s.ledgerFile.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func (s *shepherd) finished() bool { return s.run == nil && due(s.exitAt, time.Now()) }

// tearDown leaves the folder behind only if it holds results, for an agent to find.
func (s *shepherd) tearDown() error {
	err := removeTree(s.ledger.TempDir)
	if s.group != nil {
		err = errors.Join(err, s.group.Close())
	}
	if err == nil && s.ledger.Empty() {
		return s.Folder.Remove()
	}
	return errors.Join(err, s.save(), s.sync())
}

// settle undoes the short cuts that only pay while jobs come and go quickly.
func (s *shepherd) settle() {
	if s.group != nil {
		logError(s.group.Leave())
	}
	s.poller.watchChildren(s.run != nil)
}

// step waits for one event or deadline, and reports whether any came.
func (s *shepherd) step(wait waiter) bool {
	socket, child, deadline := listenerFD, -1, s.exitAt
	if s.agent != nil {
		socket = s.agentFD
	}
	if s.run != nil {
		child, deadline = s.run.pidfd, s.run.deadline()
	}
	readable, woken := s.agent != nil && s.agent.Buffered(), true
	if !readable {
		readable, woken = wait(socket, child, earliest(deadline, s.syncAt))
	}
	switch {
	case readable && s.agent == nil:
		s.accept()
	case readable:
		s.receive()
	}
	now := time.Now()
	if s.run != nil {
		s.tend(now)
	}
	if due(s.syncAt, now) {
		logError(s.sync())
	}
	return woken
}

// aside calls a function that may block for ever, as opening a FIFO or a file on
// a dead mount does. If it is slow, another goroutine runs the loop meanwhile.
func (s *shepherd) aside(call func()) {
	s.away.Store(true)
	s.relief.Reset(reliefDelay)
	s.turn.Unlock()
	call()
	s.away.Store(false)
	if !s.turn.TryLock() {
		s.poller.wake()
		s.turn.Lock()
	}
}

func (s *shepherd) relieve() {
	if !s.away.Load() || !s.turn.TryLock() {
		return
	}
	for s.away.Load() {
		if s.finished() {
			// The cgroup cannot be closed from here. The agent clears it.
			logError(errors.Join(s.save(), s.sync()))
			os.Exit(0)
		}
		s.step(s.poller.long)
	}
	s.turn.Unlock()
}

func (s *shepherd) accept() {
	fd, _, err := unix.Accept4(listenerFD, unix.SOCK_CLOEXEC)
	if err != nil {
		logError(fmt.Errorf("accept: %w", err))
		return
	}
	s.agent, s.agentFD, s.exitAt = wire.NewConn(os.NewFile(uintptr(fd), "agent")), fd, time.Time{}
	s.tell(&Update{Greeting: &s.ledger})
}

// tell sends an update if it can. The next greeting makes up for one that is lost.
func (s *shepherd) tell(update *Update) {
	update.Spent = s.away.Load() && s.run == nil
	if s.agent != nil && s.agent.Send(update) != nil {
		// Not closed: what the agent sent has still to be read.
		_ = unix.Shutdown(s.agentFD, unix.SHUT_WR)
	}
}

func (s *shepherd) receive() {
	var in Instructions
	if s.agent.Receive(&in) != nil {
		_ = s.agent.Close()
		s.agent, s.exitAt = nil, time.Now().Add(lonelyLife)
		if len(s.ledger.Ended) > 0 {
			s.syncAt = time.Now()
		}
		return
	}
	if len(in.Acknowledged) > 0 {
		s.forget(in.Acknowledged)
		if in.Launch == nil {
			logError(s.save())
		}
	}
	if in.Launch != nil && s.run == nil {
		s.begin(in.Launch)
	}
	// These are noted before the start, so that later ones cannot overtake them.
	for _, control := range in.Controls {
		if s.run != nil && control.Run.EqualVT(s.ledger.Running) {
			s.run.want(control)
		}
	}
	for _, signal := range in.Signals {
		if s.run != nil && signal.Run.EqualVT(s.ledger.Running) {
			s.run.signals = append(s.run.signals, signal)
		}
	}
	if in.Launch != nil && s.run.Launch == in.Launch && s.run.stop == nil {
		s.start(s.run)
	}
	if in.Retire && s.run == nil {
		s.exitAt = time.Now()
	}
}

func (s *shepherd) forget(acknowledged []*job.Run) {
	s.ledger.Ended = slices.DeleteFunc(s.ledger.Ended, func(ended *api.Ended) bool {
		return slices.ContainsFunc(acknowledged, ended.Run.EqualVT)
	})
	s.syncAt = time.Time{}
	if len(s.ledger.Ended) > 0 {
		s.syncAt = time.Now().Add(lateAcknowledgement)
	}
}

// record ends the present run.
func (s *shepherd) record(result *job.Result) {
	now := time.Now()
	result.EndedAt = now.Unix()
	ended := &api.Ended{Run: s.ledger.Running, Result: result}
	s.run, s.ledger.Running, s.ledger.Ended = nil, nil, append(s.ledger.Ended, ended)
	logError(s.save())
	if s.agent == nil {
		s.syncAt = now
	} else if s.syncAt.IsZero() {
		s.syncAt = now.Add(lateAcknowledgement)
	}
	s.tell(&Update{Ended: ended})
	s.poller.watchChildren(false)
}

// save writes the ledger in one call, which no kill can tear.
func (s *shepherd) save() (err error) {
	if s.encoded, err = encodeLedger(s.encoded, &s.ledger); err == nil {
		_, err = s.ledgerFile.WriteAt(s.encoded, 0)
	}
	return err
}

func (s *shepherd) sync() error {
	s.syncAt = time.Time{}
	return s.ledgerFile.Sync()
}

func (s *shepherd) place(r *run) jobenv.Place {
	return jobenv.Place{Cluster: r.Cluster, Home: s.Home, Shepherd: s.Folder.Name(), TempDir: r.tempDir}
}

// due reports whether a deadline has come. The zero time never does.
func due(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

func earliest(deadlines ...time.Time) (first time.Time) {
	for _, deadline := range deadlines {
		if first.IsZero() || due(deadline, first) {
			first = deadline
		}
	}
	return first
}
