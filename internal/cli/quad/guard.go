package quad

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"quad/internal/api"
	"quad/internal/job"
)

// echoTime is how long more signals count as the first. One often comes twice:
// timeout(1) sends it to its child, and then to the whole process group.
const echoTime = time.Second

// guard cancels a job when the command that shows its output is told to end.
// It works on a goroutine of its own, since that command may be stuck writing.
// A later signal ends the command at once.
type guard struct {
	*console
	// submitted takes the job. A signal that comes before it waits for it.
	submitted chan *job.Ref
	// release stops guarding, and returns the signal that was caught, if any.
	release func() syscall.Signal
}

func newGuard(c *console) *guard {
	g := &guard{console: c, submitted: make(chan *job.Ref, 1)}
	signals, released, caught := make(chan os.Signal, 1), make(chan struct{}), make(chan syscall.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	// While SIGPIPE is caught, writing to a closed pipe is an error and not death.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)

	go func() {
		defer close(caught)
		select {
		case <-released:
			return
		case s := <-signals:
			time.AfterFunc(echoTime, func() { signal.Stop(signals) })
			caught <- s.(syscall.Signal)
		}
		select {
		case <-released:
		case ref := <-g.submitted:
			g.cancel(ref)
		}
	}()
	g.release = sync.OnceValue(func() syscall.Signal {
		signal.Stop(signals)
		signal.Stop(brokenPipes)
		close(released)
		return <-caught
	})
	return g
}

func (g *guard) cancel(ref *job.Ref) {
	connection := newClient()
	defer connection.Close()
	// A job that has ended meanwhile is refused within the reply, which is as good.
	request := &api.ControlJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{ref}}, Action: api.ControlJobsRequest_CANCEL}
	if _, err := connection.ControlJobs(request); err != nil {
		g.Warn("job %d may still run, so cancel it with \"quad cancel %d\": %v", ref.Id, ref.Id, err)
	}
}
