package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/stepio"
)

// Plan says how a step's tasks start, and what the command does while they run.
type Plan struct {
	// Launch is nil for a command that attaches to tasks which are running.
	Launch *stepio.Launch

	// Stdin is nil when no task reads the command's input. StdinTask, if it is
	// set, is the only one that does.
	Stdin          io.Reader
	StdinTask      *uint32
	Stdout, Stderr Sink
	Label          bool
	// Terminal joins the user's terminal to that of task 0.
	Terminal bool
	Display  *Display

	// KillOnBadExit ends all tasks when one fails.
	KillOnBadExit bool
	// Wait, unless it is zero, ends all tasks this long after the first has ended.
	Wait      time.Duration
	Interrupt Interrupt
	// SilentExits leaves it to the exit status, and the tasks, to tell of their failure.
	SilentExits bool
}

// gatherExits is how long failures are collected, to be told in one line for each node.
const gatherExits = 100 * time.Millisecond

// session is a command's part in a running step.
type session struct {
	*Caller
	*Plan

	step    *Step
	doors   *client.Client
	nodes   []*node
	events  chan event
	output  *output
	address func() string
	bulk    sync.Once
	// newline ends the command's own lines, which in raw mode takes a return too.
	newline string

	gone     int
	exchange exchange
	status   uint32
	// decided means that the command has ended the step, and knows its status.
	decided bool
	// interruptedAt is the last Ctrl-C, and endingAt when the user first asked for the end.
	interruptedAt, endingAt time.Time
	// leaving is set to wait for the tasks no longer.
	leaving bool

	reportDue, waitOver, lostDue <-chan time.Time
}

// Launch starts the tasks and stays with them to their end. It returns their
// highest status as a cli.Exit, unless that is zero.
func (s *Step) Launch(plan *Plan) error { return s.caller.join(s, plan) }

// Attach follows a step that another command launched, until it ends or the user leaves.
func (c *Caller) Attach(step *job.Step, plan *Plan) error {
	return c.join(&Step{Step: step, caller: c}, plan)
}

func (c *Caller) join(step *Step, plan *Plan) error {
	s := &session{
		Caller: c, Plan: plan, step: step, doors: c.connect(), events: make(chan event, 256),
		output:  &output{stdout: plan.Stdout, stderr: plan.Stderr, tasks: step.Shape.Tasks, failed: make(chan error, 1)},
		address: sync.OnceValue(ownAddress), newline: "\n", exchange: exchange{},
	}
	if plan.Label {
		s.output.labels = map[source]*stepio.Labeler{}
	}
	if plan.Terminal {
		restore, err := s.takeTerminal()
		if err != nil {
			return err
		}
		defer restore()
	}
	var contexts []context.Context
	for _, share := range step.Shares {
		if !share.Closed {
			ctx, hangUp := context.WithCancelCause(context.Background())
			contexts = append(contexts, ctx)
			s.nodes = append(s.nodes, &node{StepShare: share, hangUp: hangUp, settled: make(chan struct{}), exited: map[uint32]bool{}})
		}
	}
	for i, n := range s.nodes {
		go s.serve(contexts[i], n)
	}
	if s.Stdin != nil {
		go s.feed()
	}
	s.loop()
	if s.status != 0 {
		return cli.Exit(s.status)
	}
	return nil
}

func (s *session) loop() {
	news := s.step.news
	for s.gone < len(s.nodes) && !s.leaving {
		select {
		case e := <-s.events:
			s.handle(e)
		case signal := <-s.Signals:
			s.signal(signal.(syscall.Signal))
		case n, open := <-news:
			if !open {
				news = nil
			}
			s.hear(n)
		case err := <-s.output.failed:
			s.outputFailed(err)
		case <-s.reportDue:
			s.reportDue = nil
			for _, n := range s.nodes {
				s.reportExits(n)
			}
		case <-s.waitOver:
			s.complain("tasks are still running %v after the first ended, so --wait ends them", s.Wait)
			s.end(cmp.Or(s.status, signalled+uint32(syscall.SIGKILL)), &stepio.Kill{Cancel: true})
		case <-s.lostDue:
			for _, n := range s.nodes {
				n.hangUp(errors.New("the controller has given it up"))
			}
		}
	}
	select {
	case err := <-s.output.failed:
		s.outputFailed(err)
	default:
	}
	s.farewell()
}

// farewell gives the last messages an instant to reach the nodes. One that is
// reached by a relay would otherwise keep its output for a command that is gone.
func (s *session) farewell() {
	var limit <-chan time.Time
	for _, n := range s.nodes {
		if stream := n.reached(); stream != nil && s.Launch != nil && (!stream.Direct() || !n.gone) {
			if limit == nil {
				limit = time.After(instant)
			}
			select {
			case <-stream.Done():
			case <-limit:
				return
			}
		}
	}
}

func (s *session) handle(e event) {
	switch n, m := e.node, e.message; {
	case m == nil:
		s.close(n, e.err)
	case m.Started != nil:
		s.trace("%s has started %s", n.Node, nameTasks(n.Ranks))
	case m.Exit != nil:
		s.exit(n, m.Exit)
	case m.Finished != nil:
		n.result = cmp.Or(m.Finished.Result, &job.Result{})
	case m.Gather != nil:
		s.exchange[n] = m.Gather.Data
		s.exchange.settle(s.nodes, s.gone)
	case m.Abort != nil && !s.decided:
		s.complain("%s: %s", n.Node, m.Abort.Text)
		s.end(max(m.Abort.Status%256, 1), &stepio.Kill{})
	}
}

func (s *session) exit(n *node, exit *stepio.Exit) {
	n.exited[exit.Rank] = true
	if s.Wait > 0 && s.waitOver == nil {
		s.waitOver = time.After(s.Wait)
	}
	status := ShellStatus(exit)
	if status == 0 {
		return
	}
	if !s.SilentExits && (exit.Signal != uint32(syscall.SIGPIPE) || s.passablePipe() == nil) {
		if n.unreported = append(n.unreported, exit); s.reportDue == nil {
			s.reportDue = time.After(gatherExits)
		}
	}
	if s.decided {
		return
	}
	if s.status = max(s.status, status); s.KillOnBadExit && s.step.Shape.Tasks > 1 {
		s.reportExits(n)
		s.say("Terminating StepId=%s", s.step.Label())
		s.end(s.status, &stepio.Kill{Gently: true})
	}
}

func (s *session) reportExits(n *node) {
	for _, line := range describeExits(n.unreported) {
		s.complain("%s: %s", n.Node, line)
	}
	n.unreported = nil
}

// close notes the end of a node's stream. A step that lacks a node's tasks cannot go on.
func (s *session) close(n *node, err error) {
	n.gone = true
	s.gone++
	s.reportExits(n)
	s.exchange.settle(s.nodes, s.gone)
	switch {
	case n.result == nil && s.Launch == nil:
		s.complain("cannot follow the tasks on %s: %v", n.Node, cmp.Or(err, stepio.ErrLost))
		s.status = max(s.status, 1)
	case n.result == nil:
		s.complain("step %s lost its tasks on %s: %v", s.step.Label(), n.Node, cmp.Or(err, stepio.ErrLost))
		if !s.decided {
			s.end(max(s.status, 1), &stepio.Kill{Cancel: true})
			s.step.Cancel()
		}
	case s.decided || n.result.Cause == job.Result_EXITED:
	case len(n.exited) == 0 && s.Launch != nil:
		s.end(max(s.status, 1), &stepio.Kill{})
	case n.result.Cause != job.Result_STOPPED && n.result.Cause != job.Result_TIME_LIMIT:
		s.status = max(s.status, 1) // tasks that are told to stop may do so cleanly
	}
}

// hear takes the controller's word on the step. Its nodes say the same, unless they cannot.
func (s *session) hear(news *api.StepNews) {
	step := news.GetStep()
	if step == nil || !step.State.Ended() {
		return
	}
	for _, n := range s.nodes {
		if n.reached() == nil {
			n.hangUp(errors.New(cmp.Or(step.Stop.GetMessage(), step.Result.GetMessage(), "it ended before they started")))
		}
	}
	if step.State == job.State_NODE_FAIL {
		s.complain("step %s has failed: %s", s.step.Label(), step.Result.GetMessage())
		s.lostDue = time.After(instant)
	}
}

func (s *session) outputFailed(err error) {
	status := signalled + uint32(syscall.SIGPIPE)
	if !errors.Is(err, syscall.EPIPE) {
		s.complain("cannot write the tasks' output: %v", err)
		status = 1
	}
	s.SilentExits = true
	s.end(status, &stepio.Kill{Cancel: true})
}

// end kills the tasks, or leaves those that another command launched. The first
// status that it is given is the command's.
func (s *session) end(status uint32, kill *stepio.Kill) {
	if !s.decided {
		s.status, s.decided = status, true
	}
	if s.Launch == nil {
		s.leaving = true
	} else {
		s.broadcast(&stepio.Message{Kill: kill})
	}
}

func (s *session) broadcast(m *stepio.Message) {
	for _, n := range s.nodes {
		n.post(m)
	}
}

// print writes a line to the command's own standard error, from any goroutine.
func (s *session) print(line string) { fmt.Fprint(s.Caller.Stderr, cli.Printable(line)+s.newline) }

func (s *session) say(format string, args ...any) {
	if !s.Quiet {
		s.print(s.Name + ": " + fmt.Sprintf(format, args...))
	}
}

func (s *session) trace(format string, args ...any) {
	if s.Verbose {
		s.say(format, args...)
	}
}

func (s *session) complain(format string, args ...any) {
	s.print(s.Name + ": error: " + fmt.Sprintf(format, args...))
}
