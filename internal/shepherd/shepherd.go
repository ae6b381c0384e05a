// Package shepherd runs and watches jobs and steps on a node, one at a time, in a
// process that outlives its agent.
//
// A shepherd is a subreaper, so every process of its job stays beneath it. It
// enforces the job's limits by itself, and keeps each result in its ledger until
// the controller has it. It serves one connection at a time and reads each to
// its end, so that its greeting to a new agent accounts for all that the old one
// sent.
//
// One thread does the work, in a poll loop: handing a job between goroutines
// would cost a good part of what a short job does.
//
// Each step has a shepherd of its own, so that its processes can be told from the
// rest of the job's even without cgroups, and so that nothing which holds it up
// holds up the job. A tether joins it to the job's shepherd, which passes on what
// befalls the job and does not end before it. Only a step's streams are served by
// other goroutines, which post to the loop.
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
	"quad/internal/stepio"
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
	inbox  inbox
	// stepwise is set if the present run, or the last, is a step.
	stepwise bool

	// turn is held by whichever goroutine runs the loop. It guards all below.
	turn sync.Mutex
	// away is set while the main thread is in a call that may never return.
	away   atomic.Bool
	relief *time.Timer

	agent *peer // nil when there is none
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
	s := &shepherd{Config: config, exitAt: time.Now().Add(lonelyLife)}
	if err := s.setUp(); err != nil {
		return err
	}
	s.turn.Lock()
	s.relief = time.AfterFunc(time.Hour, s.relieve)
	for !s.finished() {
		if r := s.run; r != nil && r.Step != nil {
			s.turnOnce(s.poller.long)
			s.advance(r)
		} else if !s.turnOnce(s.poller.brief) {
			s.settle()
			s.turnOnce(s.poller.long)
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
	s.poller.watchChildren(s.run != nil || s.stepwise)
}

// turnOnce waits for one event or deadline, and reports whether any came.
func (s *shepherd) turnOnce(wait waiter) bool {
	r, deadline := s.run, s.exitAt
	fds, peers := []int{listenerFD, -1}, []*peer{s.agent, nil}
	if r != nil {
		fds[1], deadline, peers = r.pidfd, r.deadline(), append(append(peers, r.leader), r.tethers...)
		fds = append(fds, slices.Repeat([]int{-1}, len(peers)-len(fds))...)
	}
	for i, p := range peers {
		if p != nil {
			if fds[i] = p.fd; p.Buffered() {
				deadline = time.Now()
			}
		}
	}
	readable, woken := wait(fds, earliest(deadline, s.syncAt)), false
	for i, p := range peers {
		if !readable[i] && (p == nil || !p.Buffered()) {
			continue
		}
		switch woken = true; {
		case i == 0 && p == nil:
			s.accept()
		case i == 0:
			s.receive()
		case p == nil || s.run != r:
		case p == r.leader:
			s.follow(r)
		default:
			s.hearStep(r, p)
		}
	}
	s.inbox.open(s)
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
		s.turnOnce(s.poller.long)
	}
	s.turn.Unlock()
}

func (s *shepherd) accept() {
	fd, _, err := unix.Accept4(listenerFD, unix.SOCK_CLOEXEC)
	if err != nil {
		logError(fmt.Errorf("accept: %w", err))
		return
	}
	s.agent, s.exitAt = newPeer(fd), time.Time{}
	s.tell(&Update{Greeting: &s.ledger})
}

// tell sends an update if it can. The next greeting makes up for one that is lost.
func (s *shepherd) tell(update *Update) {
	update.Spent = s.away.Load() && s.run == nil
	s.agent.say(update)
}

// hangUp drops the agent, which then calls again if it is alive.
func (s *shepherd) hangUp() {
	s.agent.close()
	s.agent, s.exitAt = nil, time.Now().Add(lonelyLife)
	if len(s.ledger.Ended) > 0 {
		s.syncAt = time.Now()
	}
}

func (s *shepherd) receive() {
	var in Instructions
	if s.agent.Receive(&in) != nil {
		s.hangUp()
		return
	}
	fds := descriptors(s.agent.socket.Next(int(in.Descriptors)))
	defer stepio.CloseAll(fds)
	if len(in.Acknowledged) > 0 {
		s.forget(in.Acknowledged)
		if in.Launch == nil {
			logError(s.save())
		}
	}
	if in.Launch != nil && s.run == nil {
		s.begin(in.Launch, fds)
	}
	for _, tether := range in.Tethers {
		s.tie(tether.Step, fds.take(tether.Fd))
	}
	for _, caller := range in.Callers {
		s.admit(caller, fds.take(caller.Fd))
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
	if in.Launch != nil && s.run.Launch == in.Launch && s.run.stop == nil && in.Launch.Step == nil {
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
	s.ledger.Epilogs = slices.DeleteFunc(s.ledger.Epilogs, func(epilog *Epilog) bool {
		return slices.ContainsFunc(acknowledged, epilog.Run.EqualVT)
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
	r := s.run
	s.ledger.Ended = append(s.ledger.Ended, ended)
	s.vacate()
	if s.agent == nil {
		s.syncAt = now
	} else if s.syncAt.IsZero() {
		s.syncAt = now.Add(lateAcknowledgement)
	}
	s.tell(&Update{Ended: ended})
	r.leader.say(&Update{Ended: ended})
	r.untie()
	s.poller.watchChildren(s.stepwise)
}

// vacate writes down that nothing is running.
func (s *shepherd) vacate() {
	s.run, s.ledger.Running, s.ledger.Grant, s.ledger.StepCgroups = nil, nil, nil, nil
	logError(s.save())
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

func (s *shepherd) place(r *run, tempDir string) jobenv.Place {
	return jobenv.Place{Cluster: r.Cluster, Home: s.Home, Shepherd: s.Folder.Name(), TempDir: tempDir}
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
