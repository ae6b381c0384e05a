package shepherd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/mpi"
	"quad/internal/refusal"
	"quad/internal/stepio"
	"quad/internal/wire"
)

const (
	// callerPatience is how long a step waits for the command that asked for it.
	callerPatience = time.Minute
	// lingering is how long the output of a step that was told to end waits for its reader.
	lingering = 2 * time.Second
)

// step is what a run has more if it is a step. The loop owns it, but for audience,
// input, exchange and writers.
type step struct {
	// node is the index of share among the step's.
	node  int
	share *job.StepShare
	// setting comes from the job's shepherd, and plan from the command. With both it starts.
	setting *Setting
	plan    *stepio.Launch
	passed  []int
	begun   bool

	// alive ends with the last task, or when the step is ended before it has any.
	alive    context.Context
	expire   context.CancelFunc
	token    []byte
	audience audience
	exchange exchange
	input    input
	mpi      *mpi.Service
	// errorFile is where the first task's errors go, if that is a file.
	errorFile string

	tasks []*task
	byPID map[int]*task
	// ready tasks are to have their next process started, and unfinished counts those with no Exit.
	ready      []*task
	unfinished int
	announced  bool
	// complaint is the last thing said of a task that failed to start.
	complaint string
	// pumps carry the tasks' output, and writers counts all that may yet send any.
	pumps   []*pump
	writers sync.WaitGroup
	// closers undo what was set up for the tasks.
	closers []func()

	// killed is set once the command has asked for the end, and unwanted once anyone else has.
	killed, unwanted, jobEnding bool
	// result is set once no process is left, and only output remains to be delivered.
	result *job.Result
	// giveUpAt is when to stop waiting for the command to come, or to read.
	giveUpAt time.Time
}

func (s *shepherd) beginStep(r *run, tether int) {
	node := slices.IndexFunc(r.Step.Shares, func(share *job.StepShare) bool { return share.Node == r.Node })
	st := &step{node: node, share: r.Step.Shares[node], byPID: map[int]*task{}, giveUpAt: time.Now().Add(callerPatience)}
	st.alive, st.expire = context.WithCancel(context.Background())
	st.exchange, st.input.ready = exchange{audience: &st.audience, answers: make(chan *stepio.Gathered, 1)}, make(chan struct{})
	r.step, s.ledger.Running = st, r.Step.Run
	if s.group != nil {
		logError(s.group.Leave())
	}
	if err := s.save(); err != nil || tether < 0 {
		r.failLaunch(fmt.Errorf("node %s could not prepare for it: %w", r.Node, cmp.Or[error](err, unix.EMFILE)))
		return
	}
	r.leader = newTether(tether)
}

// admit takes a connection that the job's owner made.
func (s *shepherd) admit(caller *Caller, fd int) {
	if fd < 0 {
		return
	}
	r, open, socket := s.run, caller.Open, stepio.NewPolledSocket(fd)
	refuse := func(code refusal.Code, why string) {
		_ = wire.NewConn(socket).Refuse(refusal.New(code, "step %d.%d %s", open.Run.Job, open.Run.GetStep(), why))
		_ = socket.Close()
	}
	if r == nil || !open.Run.EqualVT(r.Step.GetRun()) {
		refuse(refusal.Code_JobEnded, "has ended")
		return
	}
	switch st := r.step; {
	case st.token != nil && bytes.Equal(open.Token, st.token):
		st.audience.owner.Resume(socket)
	case st.result != nil:
		refuse(refusal.Code_JobEnded, "has ended")
	case open.Attach && st.plan == nil:
		refuse(refusal.Code_Unreachable, "has not started yet")
	case open.Attach:
		stream := stepio.Accept(socket, open, caller.Direct, &stepio.Welcome{Terminal: st.plan.Terminal != nil})
		st.audience.attach(stream)
		go s.obey(r, stream, false)
		go st.input.feed(st.alive, stream, false)
	case st.token != nil || open.Resume || len(open.Token) == 0:
		refuse(refusal.Code_WrongState, "was launched by another command")
	default:
		stream := stepio.Accept(socket, open, caller.Direct, &stepio.Welcome{})
		st.token, st.audience.owner = open.Token, stream
		go s.obey(r, stream, true)
		go st.input.feed(st.alive, stream, true)
	}
}

// obey passes a command's orders to the loop.
func (s *shepherd) obey(r *run, stream *stepio.Stream, owner bool) {
	for {
		m, err := stream.Receive(stepio.Lane_CONTROL)
		switch {
		case err != nil && owner:
			s.post(r, func() {
				s.kill(r, &stepio.Kill{}, &Verdict{Cause: job.Result_STOPPED, Quiet: true, Message: "the command that started it has gone"})
			})
			fallthrough
		case err != nil:
			if !errors.Is(err, io.EOF) {
				stream.Close()
			}
			return
		case m.Signal != nil:
			s.post(r, func() { r.signals = append(r.signals, &api.Signal{Signal: m.Signal.Number}) })
		case m.Size != nil:
			r.step.input.resize(m.Size)
		case !owner:
		case m.Launch != nil:
			s.post(r, func() {
				if st := r.step; st.plan == nil && st.result == nil {
					st.plan, st.passed, st.giveUpAt = m.Launch, stream.Passed(), time.Time{}
				}
			})
		case m.Kill != nil:
			s.post(r, func() { s.kill(r, m.Kill, nil) })
		case m.Gathered != nil:
			r.step.exchange.answer(m.Gathered)
		}
	}
}

// kill ends a step for its command, with a verdict if its tasks' statuses are not to decide.
func (s *shepherd) kill(r *run, kill *stepio.Kill, verdict *Verdict) {
	st := r.step
	// The end of the job reaches srun too, and must not cut short the tasks' grace.
	if st.result != nil || st.jobEnding {
		return
	}
	if verdict == nil && (kill.Cancel || !r.started) {
		verdict = &Verdict{Cause: job.Result_STOPPED, Quiet: true, Message: "the command that started it ended it"}
	}
	if r.stop == nil && !r.exited {
		r.stop = verdict
	}
	switch st.killed = true; {
	case !r.started:
	case !kill.Gently:
		r.killAt = time.Now()
	case r.killAt.IsZero():
		s.terminate(r, 0)
	}
}

// tend gives up on a command that never came, and on processes that must no longer start.
func (st *step) tend(r *run, now time.Time) {
	if st.plan == nil && due(st.giveUpAt, now) {
		r.failLaunch(fmt.Errorf("the command that asked for it did not reach node %s within %v", r.Node, callerPatience))
	}
	if r.stop != nil || st.killed {
		st.ready = slices.DeleteFunc(st.ready, func(t *task) bool {
			if t.stage != epilogStage {
				st.finish(r, t, unix.WaitStatus(unix.SIGKILL))
			}
			return t.stage != epilogStage
		})
	}
}

// deliver lets go of all that a step has on the node, and has its result recorded
// once its command has all the output.
func (s *shepherd) deliver(r *run, result *job.Result) {
	st := r.step
	st.result, st.giveUpAt, result.EndedAt = result, time.Time{}, time.Now().Unix()
	st.expire()
	pumps, finished := st.pumps, &stepio.Message{Finished: &stepio.Finished{Result: result.CloneVT()}}
	go func() {
		for _, p := range pumps {
			p.finish()
		}
		st.writers.Wait()
		st.audience.finish(finished)
		s.post(r, func() { s.record(result) })
	}()
	// While the main thread is away it is still setting up, and clears up when it returns.
	if !s.away.Load() {
		st.release()
	}
	s.awaitDelivery(r, time.Now())
}

// awaitDelivery sees that a reader cannot hold up a step that was told to end.
func (s *shepherd) awaitDelivery(r *run, now time.Time) {
	switch st := r.step; {
	case st.unwanted && st.giveUpAt.IsZero():
		st.giveUpAt = now.Add(lingering)
	case due(st.giveUpAt, now):
		st.audience.close()
		s.record(st.result)
	}
}

// release must be called on the main thread.
func (st *step) release() {
	for _, closer := range slices.Backward(st.closers) {
		closer()
	}
	stepio.CloseAll(st.passed)
	st.closers, st.passed = nil, nil
}

func (st *step) close() {
	st.expire()
	st.release()
	st.audience.close()
}
