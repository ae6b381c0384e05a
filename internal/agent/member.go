package agent

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"quad/internal/hardware"
	"quad/internal/job"
	"quad/internal/shepherd"
	"quad/internal/stepio"
	"quad/internal/wire"
)

const (
	// retryPause comes before another try at a shepherd whose state is unknown.
	retryPause = 10 * time.Millisecond
	// partingTime is how long a stopping agent waits for a shepherd to listen.
	partingTime = time.Second
)

// member is the agent's view of one shepherd.
type member struct {
	folder shepherd.Folder
	socket *stepio.Socket // nil until it is dialled
	out    *outbox[shepherd.Instructions]
	// sent has the digests of the last launch on this connection.
	sent *job.Launch
	// grant is what its last job had.
	grant *hardware.Grant
	// known is closed once the shepherd has greeted, or is found to be gone.
	known chan struct{}

	running *run
	// results holds the runs whose unacknowledged results are in its ledger.
	results   map[*run]struct{}
	idleSince time.Time

	greeted, retired, gone bool
}

func (a *agent) enlist(folder shepherd.Folder) *member {
	m := &member{
		folder: folder, out: newOutbox[shepherd.Instructions](&a.mu),
		known: make(chan struct{}), results: map[*run]struct{}{},
	}
	a.members[m] = struct{}{}
	a.starting++
	return m
}

// adopt takes over an earlier agent's shepherds. It waits to hear from them
// all, since a run that a hello leaves out is launched again.
func (a *agent) adopt(ctx context.Context) error {
	folders, err := a.spool.folders()
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.members = map[*member]struct{}{}
	var adopted []*member
	for _, folder := range folders {
		m := a.enlist(folder)
		adopted = append(adopted, m)
		a.watchers.Go(func() { a.watch(m, false) })
	}
	a.mu.Unlock()
	for _, m := range adopted {
		slow := time.AfterFunc(5*time.Second, func() { a.Log.Warn("waiting for a shepherd to answer", "folder", m.folder) })
		select {
		case <-m.known:
		case <-ctx.Done():
		}
		slow.Stop()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.adopted = true
	for _, r := range a.runs {
		a.settle(r)
	}
	return nil
}

// spawn starts a shepherd and attends to it.
func (a *agent) spawn(m *member, config shepherd.Config) {
	cmd, err := a.startShepherd(config)
	if err != nil {
		a.Log.Error("cannot start a shepherd", "cause", err)
		a.mu.Lock()
		if r := m.running; r != nil {
			m.running, r.keeper = nil, nil
			a.failLaunch(r, fmt.Errorf("start a shepherd: %w", err))
		}
		a.mu.Unlock()
		a.watch(m, false) // finds it gone
		return
	}
	a.watch(m, true)
	// Only now, as waiting holds a thread.
	go func() { _ = cmd.Wait() }()
}

func (a *agent) startShepherd(config shepherd.Config) (*exec.Cmd, error) {
	if err := makePassable(string(config.Folder)); err != nil {
		return nil, err
	}
	listener, err := wire.Listen(config.Folder.Socket(), 0o600)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	cmd := config.Command(a.Shepherd, listener, a.shepherdLog)
	return cmd, cmd.Start()
}

// watch attends to a shepherd until it is gone or the agent stops. A broken
// connection proves nothing; only a socket that nobody listens on does. A fresh
// shepherd may have its first launch on the way, which its greeting cannot show.
func (a *agent) watch(m *member, fresh bool) {
	for {
		socket, err := dialShepherd(m.folder)
		if err == nil {
			a.listen(m, socket, fresh)
			fresh = false
		} else if shepherd.Gone(err) {
			if err = a.bury(m); err == nil {
				return
			}
		}
		a.mu.Lock()
		stopped := a.stopped
		a.mu.Unlock()
		if stopped {
			return
		}
		if err != nil {
			a.Log.Warn("cannot tell what became of a shepherd", "cause", err)
			time.Sleep(time.Second)
		}
		time.Sleep(retryPause)
	}
}

func dialShepherd(folder shepherd.Folder) (*stepio.Socket, error) {
	file, err := wire.Dial(folder.Socket())
	if err != nil {
		return nil, err
	}
	return stepio.SocketOf(file)
}

// listen handles a shepherd's updates until the connection ends.
func (a *agent) listen(m *member, socket *stepio.Socket, fresh bool) {
	conn := wire.NewConn(socket)
	defer conn.Close()
	a.mu.Lock()
	m.socket = socket
	if a.stopped {
		m.part()
	}
	go deliver(m.out, conn, socket)
	a.mu.Unlock()

	for {
		var update shepherd.Update
		err := conn.Receive(&update)
		a.mu.Lock()
		if err != nil {
			a.withdraw(m)
			m.out.discard()
			m.out, m.sent = newOutbox[shepherd.Instructions](&a.mu), nil
			a.mu.Unlock()
			return
		}
		a.hear(m, &update, fresh)
		a.mu.Unlock()
	}
}

func (a *agent) hear(m *member, update *shepherd.Update, fresh bool) {
	switch {
	case update.Greeting != nil && fresh:
		a.recognise(m)
		return
	case update.Sample != nil:
		a.sample(update.Sample)
		return
	case update.Greeting != nil:
		a.reconcile(m, update.Greeting)
	case update.Ended != nil:
		a.freed++
		r := a.kept(m, update.Ended.Run)
		m.running, m.results[r] = nil, struct{}{}
		a.report(r, update.Ended)
	}
	switch {
	case m.running != nil:
		m.running.forward()
	case update.Spent || m.retired:
		a.retire(m)
	default:
		a.free(m)
	}
}

func (a *agent) recognise(m *member) {
	if !m.greeted {
		m.greeted = true
		a.starting--
		close(m.known)
	}
}

// kept returns a run that a shepherd says it has, which may be news.
func (a *agent) kept(m *member, id *job.Run) *run {
	r := a.runs[keyOf(id)]
	if r == nil {
		r = a.track(id)
	}
	r.keeper = m
	return r
}

// reconcile brings the agent's view of a shepherd into line with its ledger.
func (a *agent) reconcile(m *member, ledger *shepherd.Ledger) {
	defer a.recognise(m)
	assigned := m.running
	m.running = nil
	for _, epilog := range ledger.Epilogs {
		if !m.greeted {
			a.kept(m, epilog.Run).epilog = epilog
		}
	}
	for _, ended := range ledger.Ended {
		if m.greeted && a.runs[keyOf(ended.Run)] == nil {
			m.acknowledge(ended.Run) // the last one did not reach it
			continue
		}
		r := a.kept(m, ended.Run)
		m.results[r] = struct{}{}
		a.report(r, ended)
	}
	if ledger.Running != nil {
		if m.running = a.kept(m, ledger.Running); !m.running.isStep() {
			m.running.owner = new(ledger.Owner)
			a.machine.Adopt(ledger.Running, ledger.Grant)
		}
	}
	if r := assigned; r != nil && r != m.running && r.ended == nil {
		// A run is written down before it starts, so this one never did.
		r.keeper = nil
		if r.retried || r.launch == nil {
			a.failLaunch(r, errors.New("its shepherd failed; an administrator can see why in "+a.spool.log()))
			return
		}
		r.retried = true
		a.enqueue(r)
		a.dispatch()
	}
}

// bury clears up after a shepherd that is gone, and takes over its results.
func (a *agent) bury(m *member) error {
	ledger, err := m.folder.ReadLedger()
	if err != nil {
		return err
	}
	if err := m.folder.Clear(ledger); err != nil {
		a.Log.Error("cannot clear up after a shepherd", "folder", m.folder, "cause", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.members, m)
	m.gone = true
	a.withdraw(m)
	m.out.discard()
	a.reconcile(m, ledger)
	if r := m.running; r != nil {
		a.Log.Warn("a shepherd died", "job", r.id.Job)
		m.running, m.results[r] = nil, struct{}{}
		a.conclude(r, job.Result_LOST, fmt.Sprintf(
			"the %s was lost: node %s was restarted or shut down, or the process that watched it was killed", r.noun(), a.Node))
	}
	a.release(m)
	return nil
}

// release removes a dead shepherd's folder once the controller has all its
// results. Until then its ledger is the only proof that those runs started.
func (a *agent) release(m *member) {
	if len(m.results) > 0 {
		return
	}
	if err := m.folder.Remove(); err != nil {
		a.Log.Warn("cannot remove a shepherd's folder", "cause", err)
	}
}

// stop lets go of every shepherd. The idle ones exit.
func (a *agent) stop() {
	a.mu.Lock()
	a.stopped = true
	a.stepsChanged.Broadcast()
	for m := range a.members {
		m.part()
	}
	a.mu.Unlock()
	a.watchers.Wait()
}

func (m *member) part() {
	m.out.draft().Retire = true
	m.out.close()
	if m.socket != nil {
		_ = m.socket.SetDeadline(time.Now().Add(partingTime))
	}
}

// pass takes over a descriptor for the next instructions, and returns its index there.
func (m *member) pass(fd int) uint32 {
	m.out.draft().Descriptors++
	return m.out.attach(fd)
}

// acknowledge lets the shepherd forget a result, when it is next told anything.
func (m *member) acknowledge(id *job.Run) {
	next := m.out.draft()
	next.Acknowledged = append(next.Acknowledged, id)
}
