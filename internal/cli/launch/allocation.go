package launch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/job"
)

// Allocation is a job that a command has asked for, and follows.
type Allocation struct {
	Job     *job.Job
	Cluster string
	// Queued is how long the job waited.
	Queued time.Duration
	// Changes has each later record of the job, and is closed after the last.
	Changes <-chan *job.Job

	caller *Caller
	id     job.ID
}

// Allocate submits a job that has no script, and waits until it has its nodes. A
// signal withdraws it. The process's own connection follows the job from then on.
func (c *Caller) Allocate(request *api.SubmitRequest) (*Allocation, error) {
	replies, changes := make(chan *api.SubmitReply, 1), make(chan *job.Job, 16)
	var failure error // may be read once either channel is closed
	connection := c.Client()
	go func() {
		defer close(changes)
		reply, err := connection.Submit(request)
		if failure = err; err != nil {
			close(replies)
			return
		}
		replies <- reply
		failure = connection.FollowJob(&api.FollowJobRequest{Job: reply.Id, Tether: true}, func(j *job.Job) error {
			changes <- j
			return nil
		})
	}()

	var reply *api.SubmitReply
	select {
	case reply = <-replies:
	case s := <-c.Signals:
		select {
		case reply = <-replies:
			c.Signals <- s
		case <-time.After(instant):
			return nil, fmt.Errorf("interrupted by %s before the controller answered", signalName(s))
		}
	}
	if reply == nil {
		return nil, failure
	}
	for _, warning := range reply.Warnings {
		c.Warn("%s", warning)
	}
	a := &Allocation{Cluster: reply.Cluster, Changes: changes, caller: c, id: reply.Id}
	err := a.await()
	if errors.Is(err, errUnfollowed) {
		err = cmp.Or(failure, err)
	}
	return a, err
}

var errUnfollowed = errors.New("the controller stopped reporting on the job")

// handover is how long the job before this one may take to leave its nodes. A wait
// for that is not worth a word.
const handover = 30 * time.Millisecond

// await returns once the job runs.
func (a *Allocation) await() error {
	c, since := a.caller, time.Now()
	deadline, told := c.deadline(), job.Reason_None
	var lasting <-chan time.Time
	for {
		select {
		case j, open := <-a.Changes:
			switch a.Job = j; {
			case !open:
				return errUnfollowed
			case j.State == job.State_RUNNING:
				if a.Queued = time.Since(since); told != job.Reason_None {
					c.Say("job %d has been allocated resources", a.id)
				}
				return nil
			case j.State.Ended():
				return fmt.Errorf("Job allocation %d has been revoked: %s", a.id, Ending(j))
			}
			lasting = time.After(handover)
		case <-lasting:
			if j := a.Job; j.State == job.State_PENDING && j.Reason != told && j.Reason != job.Reason_None {
				if told == job.Reason_None {
					c.Say("job %d queued and waiting for resources", a.id)
				}
				told = j.Reason
				c.Say("job %d waits because %s", a.id, waiting(j))
			}
		case <-deadline:
			if a.Job == nil { // a slow controller is no sign of busy nodes
				deadline = time.After(instant)
				continue
			}
			a.Cancel()
			return notImmediate{fmt.Errorf("Requested nodes are busy: job %d did not start in %v, as %s; leave out --immediate to wait", a.id, c.Immediate, waiting(a.Job))}
		case s := <-c.Signals:
			a.Cancel()
			return fmt.Errorf("Job allocation %d has been revoked: %s got %s", a.id, c.Name, signalName(s))
		}
	}
}

// waiting says what a pending job waits for.
func waiting(j *job.Job) string {
	switch j.Reason {
	case job.Reason_None, job.Reason_Resources:
		return "what it needs is in use (Resources)"
	case job.Reason_Priority:
		return "other jobs are ahead of it (Priority)"
	case job.Reason_ReqNodeNotAvail:
		return fmt.Sprintf("nodes that it needs are out of service (%s)", cmp.Or(j.UnavailableNodes, j.Reason.String()))
	}
	return fmt.Sprintf("the scheduler holds it back (%s); see \"scontrol show job %d\"", j.Reason, j.Id)
}

// Ending says why a job was ended.
func Ending(j *job.Job) string { return cmp.Or(j.Explanation(), "it is "+j.State.String()) }

// Cancel withdraws the job. It hardly waits for a controller that is away, which
// cancels the job by itself when it finds the command gone.
func (a *Allocation) Cancel() {
	if err := a.caller.control(a.id, &api.ControlJobsRequest{Action: api.ControlJobsRequest_CANCEL}, instant); err != nil {
		a.caller.Warn("job %d may still be there, so see squeue: %v", a.id, err)
	}
}

// Finish ends the job with the outcome of the command that used it.
func (a *Allocation) Finish(result *job.Result) error {
	return a.caller.control(a.id, &api.ControlJobsRequest{Action: api.ControlJobsRequest_FINISH, Result: result}, client.DefaultPatience)
}
