// Package launch is a command's end of a job that it waits for, and of a step.
// It obtains them from the controller, starts the step's tasks through the doors
// of their nodes, and carries streams and signals until the tasks have ended.
//
// One goroutine decides everything. Those that read a node write its output
// themselves, so bulk data meets no channel, and a slow reader holds back only
// the tasks.
package launch

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/client"
	"quad/internal/home"
	"quad/internal/job"
)

// instant is how long a wait may last before it is worth a word.
const instant = 500 * time.Millisecond

// Caller is the command that waits for a job or a step.
type Caller struct {
	*cli.Process
	// Quiet holds back all but errors and warnings, and Verbose adds progress.
	Quiet, Verbose bool
	// Immediate is how long to wait for resources. Zero is for ever.
	Immediate time.Duration

	// Signals carries those that Catch has asked for.
	Signals chan os.Signal
}

// Catch makes the signals that users send arrive at c.Signals, but for those that
// the command was started to ignore, as under nohup. The function that it returns
// waits until that is so, which takes as long as a call to the controller.
func (c *Caller) Catch() (caught func()) {
	c.Signals = make(chan os.Signal, 16)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, s := range [...]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
			if !signal.Ignored(s) {
				signal.Notify(c.Signals, s)
			}
		}
		// While SIGPIPE is caught, writing to a closed pipe is an error and not death.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}()
	return func() { <-done }
}

// Say tells the user how things stand.
func (c *Caller) Say(format string, args ...any) {
	if !c.Quiet {
		fmt.Fprintf(c.Stderr, "%s: %s\n", c.Name, cli.Printable(fmt.Sprintf(format, args...)))
	}
}

// deadline fires when the caller has waited for resources as long as it will.
func (c *Caller) deadline() <-chan time.Time {
	if c.Immediate == 0 {
		return nil
	}
	return time.After(c.Immediate)
}

// connect returns another connection to the controller, for another goroutine.
func (c *Caller) connect() *client.Client {
	connection := client.New(home.Find())
	connection.OnWait = c.Client().OnWait
	return connection
}

// control does one thing to one job or step. That it has ended meanwhile is as good.
func (c *Caller) control(id job.ID, request *api.ControlJobsRequest, patience time.Duration) error {
	connection := c.connect()
	defer connection.Close()
	connection.Patience = patience
	request.Filter = &api.Filter{Jobs: []*job.Ref{{Id: id}}}
	_, err := connection.ControlJobs(request)
	return err
}

func signalName(s os.Signal) string {
	if name := unix.SignalName(s.(syscall.Signal)); name != "" {
		return name
	}
	return s.String()
}
