package launch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"quad/internal/api"
	"quad/internal/job"
)

// Step is a step that the controller has made, and whose tasks are still to start.
type Step struct {
	*job.Step
	Job     *job.Job
	Cluster string

	caller *Caller
	// news has each later record of the step, and is closed after the last.
	news <-chan *api.StepNews
}

// StartStep waits until a job has room for a step. The caller must Run it or Cancel it.
func (c *Caller) StartStep(request *api.RunStepRequest) (*Step, error) {
	news := make(chan *api.StepNews, 16)
	var failure error // may be read once the channel is closed
	connection := c.connect()
	go func() {
		defer close(news)
		defer connection.Close()
		failure = connection.RunStep(request, func(n *api.StepNews) error {
			news <- n
			return nil
		})
	}()

	// The step before this one may still be on its way out, so a wait counts only after an instant.
	var why string
	var lasting, deadline <-chan time.Time
	for told := false; ; {
		select {
		case n, open := <-news:
			switch {
			case !open:
				return nil, fmt.Errorf("Unable to create step for job %d: %w", request.Job, cmp.Or(failure, errUnfollowed))
			case n.Step != nil:
				if told {
					c.Say("Step created for StepId=%d.%d", request.Job, n.Step.Number())
				}
				return &Step{Step: n.Step, Job: n.Job, Cluster: n.Cluster, caller: c, news: news}, nil
			case why == "":
				why, lasting, deadline = n.Waiting, time.After(instant), c.deadline()
			}
		case <-lasting:
			told = true
			c.Say("Job %d step creation temporarily disabled, retrying (%s)", request.Job, why)
		case <-deadline:
			return nil, notImmediate{fmt.Errorf("Unable to create step for job %d: %s", request.Job, why)}
		case s := <-c.Signals:
			return nil, errors.New("Cancelled pending job step with " + signalName(s))
		}
	}
}

// Label is the step's ID as users write it.
func (s *Step) Label() string { return fmt.Sprintf("%d.%d", s.Run.Job, s.Number()) }

// Cancel gives up a step, and a job that was made for it.
func (s *Step) Cancel() {
	// A controller that is away does the same when it finds the command gone.
	_ = s.caller.control(s.Run.Job, &api.ControlJobsRequest{Action: api.ControlJobsRequest_CANCEL, Step: s.Run.Step}, instant)
}
