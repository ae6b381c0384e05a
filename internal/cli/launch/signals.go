package launch

import (
	"slices"
	"syscall"
	"time"

	"quad/internal/stepio"
)

// Interrupt is what Ctrl-C does.
type Interrupt int

const (
	// ReportFirst lists the tasks, and ends them on another within a second.
	ReportFirst Interrupt = iota
	// Forward sends the tasks SIGINT.
	Forward
	// Quit ends the tasks.
	Quit
)

// twice is how soon a signal must come again to be one gesture with the first.
const twice = time.Second

func (s *session) signal(signal syscall.Signal) {
	switch interrupt := signal == syscall.SIGINT; {
	case signal == syscall.SIGWINCH:
		s.broadcast(&stepio.Message{Size: terminalSize(s.Stdin)})
	case signal == syscall.SIGUSR1, signal == syscall.SIGUSR2, signal == syscall.SIGALRM, interrupt && s.Interrupt == Forward:
		s.broadcast(&stepio.Message{Signal: &stepio.Signal{Number: uint32(signal)}})
	case s.Launch == nil:
		s.end(signalled+uint32(signal), nil)
	case !s.endingAt.IsZero():
		// timeout(1) sends its signal to the command, and then to the whole process group.
		if interrupt || time.Since(s.endingAt) > twice {
			s.say("killing the tasks of StepId=%s, and waiting for them no longer", s.step.Label())
			s.end(s.status, &stepio.Kill{Cancel: true})
			s.leaving = true
		}
	case interrupt && s.Interrupt == ReportFirst && time.Since(s.interruptedAt) > twice:
		s.interruptedAt = time.Now()
		s.reportTasks()
	default:
		s.endingAt = time.Now()
		s.say("got %s, so ending StepId=%s", signalName(signal), s.step.Label())
		if interrupt {
			s.broadcast(&stepio.Message{Signal: &stepio.Signal{Number: uint32(signal)}})
		}
		s.end(signalled+uint32(signal), &stepio.Kill{Gently: signal != syscall.SIGQUIT, Cancel: true})
	}
}

func (s *session) reportTasks() {
	s.print(s.Name + ": interrupt (one more within 1 sec to abort)")
	var starting, running, exited []uint32
	for _, n := range s.nodes {
		if n.reached() == nil {
			starting = append(starting, n.Ranks...)
			continue
		}
		running = append(running, slices.DeleteFunc(slices.Clone(n.Ranks), func(rank uint32) bool { return n.exited[rank] })...)
		exited = append(exited, slices.DeleteFunc(slices.Clone(n.Ranks), func(rank uint32) bool { return !n.exited[rank] })...)
	}
	states := [...]string{"waiting for a node to answer", "running", "exited"}
	for i, ranks := range [...][]uint32{starting, running, exited} {
		if len(ranks) > 0 {
			s.print(s.Name + ": StepId=" + s.step.Label() + " " + nameTasks(ranks) + ": " + states[i])
		}
	}
}
