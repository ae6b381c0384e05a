package cluster

import (
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
)

// maxRefusals bounds the answer when a request names a great many jobs in vain.
const maxRefusals = 1000

// An action checks whether something can be done to a job, and returns how.
// The job handed to the deed is the caller's own copy, and the deed must put or
// end it.
type action func(j *job.Job) (deed func(*job.Job), err error)

// Control does one thing to every selected job that the caller may change.
func (c *Cluster) Control(caller Caller, request *api.ControlJobsRequest, s *Selector, past Past) (*api.ControlJobsReply, error) {
	act, err := c.actionFor(caller, request, past)
	if err != nil {
		return nil, err
	}
	if err := c.checkRevivals(past); err != nil {
		return nil, err
	}
	reply := &api.ControlJobsReply{}
	refuse := func(label string, err error) {
		if s.tasks != nil && len(reply.Refusals) < maxRefusals {
			reply.Refusals = append(reply.Refusals, &api.JobRefusal{Job: label, Refusal: refusal.From(err)})
		}
	}
	for _, ref := range c.absent(s, past) {
		refuse(ref.Label(), c.whyAbsent(ref))
	}
	for _, j := range slices.Concat(slices.Collect(c.queue.Select(s)), past.Jobs) {
		deed, err := act(j)
		if j.Spec.Uid != caller.UID && !caller.Admin {
			err = NotYours(j)
		}
		if err != nil {
			refuse(j.Label(), err)
			continue
		}
		reply.Count += uint64(j.Count())
		c.apply(deed, j, request.Action == api.ControlJobsRequest_CANCEL, past)
	}
	c.followUp()
	return reply, nil
}

// apply does a deed to a selected record, which may hold only some of an array's
// waiting tasks. Those can end together, but to live on each needs its own record.
func (c *Cluster) apply(deed func(*job.Job), j *job.Job, ends bool, past Past) {
	record := c.jobs[j.Id]
	switch {
	case j.State.Ended():
		deed(edit(j))
	case record == nil: // what was done to an earlier job has ended it
	case record.WaitingTasks == nil || (j.Count() == record.Count() && !ends):
		deed(edit(record))
	case ends:
		deed(c.detach(record, j.Tasks()))
	default:
		for _, task := range c.separate(record, j.Tasks()) {
			c.adopt(task, past)
			if task = c.jobs[task.Id]; task != nil {
				deed(edit(task))
			}
		}
	}
}

// absent returns the selector's references that name nothing in the queue or the past.
func (c *Cluster) absent(s *Selector, past Past) []*job.Ref {
	if s.tasks == nil {
		return nil
	}
	found := map[job.ID]bool{}
	for _, j := range slices.AppendSeq(slices.Clone(past.Jobs), c.queue.candidates(s)) {
		if s.narrow(j) != nil {
			found[j.Id], found[j.ArrayId] = true, true
		}
	}
	return slices.DeleteFunc(s.Refs(), func(ref *job.Ref) bool { return found[ref.Id] })
}

func (c *Cluster) whyAbsent(ref *job.Ref) error {
	if p, live := c.Progress(ref); !c.counters.Issued(ref.Id) || (live && p.Total == 0) {
		return UnknownJob(ref)
	}
	return refusal.New(refusal.Code_JobEnded, "Job has already finished: job %s has ended", ref.Label()).WithHint("see sacct -j %d", ref.Id)
}

// Issued reports whether an ID is low enough to have been given out.
func (n Counters) Issued(id job.ID) bool { return id != 0 && id < n.Job }

// UnknownJob is the refusal for a reference that names nothing.
func UnknownJob(ref *job.Ref) error {
	return refusal.New(refusal.Code_UnknownJob, "Invalid job id specified: there is no job %s", ref.Label())
}

// NotYours is the refusal for a caller who may not touch another's job.
func NotYours(j *job.Job) error {
	return refusal.New(refusal.Code_Denied, "Access/permission denied: job %s belongs to %s", j.Label(), j.Spec.User)
}

func wrongState(j *job.Job, verb string) error {
	return refusal.New(refusal.Code_WrongState, "job %s is %s, and so cannot be %s", j.Label(), j.State, verb)
}

func (c *Cluster) actionFor(caller Caller, request *api.ControlJobsRequest, past Past) (action, error) {
	if request.Step != nil && request.Action != api.ControlJobsRequest_CANCEL && request.Action != api.ControlJobsRequest_SIGNAL {
		return nil, refusal.New(refusal.Code_Invalid, "a step can only be cancelled or signalled")
	}
	switch request.Action {
	case api.ControlJobsRequest_CANCEL:
		if request.Step != nil {
			return c.cancelStep(caller, *request.Step), nil
		}
		return c.cancel(caller), nil
	case api.ControlJobsRequest_FINISH:
		return c.conclude(request.Result), nil
	case api.ControlJobsRequest_SIGNAL:
		if request.Signal < 1 || request.Signal > job.MaxSignal {
			return nil, refusal.New(refusal.Code_Invalid, "%d is not a signal; give one from 1 to %d", request.Signal, job.MaxSignal)
		}
		return c.signal(api.Signal{Signal: request.Signal, Scope: request.SignalScope}, request.Step), nil
	case api.ControlJobsRequest_NOTIFY:
		if request.Message == "" || len(request.Message) > job.MaxTextBytes {
			return nil, refusal.New(refusal.Code_Invalid, "a message must have from 1 to %d bytes", job.MaxTextBytes)
		}
		return c.signal(api.Signal{Message: request.Message}, nil), nil
	case api.ControlJobsRequest_HOLD, api.ControlJobsRequest_USER_HOLD, api.ControlJobsRequest_RELEASE:
		return c.hold(caller, request.Action), nil
	case api.ControlJobsRequest_REQUEUE, api.ControlJobsRequest_REQUEUE_HOLD:
		return c.requeue(caller, request.Action == api.ControlJobsRequest_REQUEUE_HOLD, past), nil
	case api.ControlJobsRequest_SUSPEND, api.ControlJobsRequest_RESUME:
		if !caller.Admin {
			return nil, refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may suspend or resume a job").
				WithHint("to pause your own, use scancel --full --signal=STOP, and then CONT")
		}
		return c.suspend(request.Action == api.ControlJobsRequest_SUSPEND), nil
	case api.ControlJobsRequest_UPDATE:
		return c.update(caller, request.Update, past)
	default:
		return nil, refusal.New(refusal.Code_Invalid, "the request names no action")
	}
}

func cancellation(caller Caller) *job.Stop {
	return &job.Stop{State: job.State_CANCELLED, Uid: &caller.UID, Message: "cancelled by " + caller.User}
}

// conclude ends a job without a script as the command that held it says.
func (c *Cluster) conclude(result *job.Result) action {
	return func(j *job.Job) (func(*job.Job), error) {
		if j.Spec.Kind == job.Kind_BATCH || !active(j) {
			return nil, refusal.New(refusal.Code_WrongState, "job %s is no running allocation", j.Label()).WithHint("to end it, use scancel")
		}
		return func(j *job.Job) {
			if j.State != job.State_COMPLETING {
				j.Result = &job.Result{ExitCode: result.GetExitCode(), Signal: result.GetSignal()}
				c.wrapUp(j)
			}
		}, nil
	}
}

func (c *Cluster) cancel(caller Caller) action {
	stop := cancellation(caller)
	deed := func(j *job.Job) {
		if j.State != job.State_COMPLETING || j.Stop.GetRequeue() {
			c.stop(j, stop)
		}
	}
	return func(*job.Job) (func(*job.Job), error) { return deed, nil }
}

// signal reaches every node of a job or of one step; a message, only the first.
func (c *Cluster) signal(signal api.Signal, step *uint32) action {
	return func(j *job.Job) (func(*job.Job), error) {
		if !active(j) {
			return nil, wrongState(j, "signalled")
		}
		nodes := j.Allocation.Nodes()
		if step != nil {
			s, err := c.liveStep(j, *step)
			if err != nil {
				return nil, err
			}
			nodes = s.Nodes()
		} else if signal.Message != "" || signal.Scope == job.SignalScope_BATCH_SHELL {
			nodes = nodes[:1]
		}
		for _, name := range nodes {
			if !c.responding(name) {
				return nil, refusal.New(refusal.Code_WrongState, "job %s runs on %s, which is not responding", j.Label(), name).WithHint("try again shortly")
			}
		}
		return func(j *job.Job) {
			sent := signal
			sent.Run = &job.Run{Job: j.Id, Attempt: j.Attempt, Step: step}
			for _, name := range nodes {
				orders := c.outbox.orders(name)
				orders.Signals = append(orders.Signals, &sent)
			}
		}, nil
	}
}

// holdBy is the hold that a caller's plain request sets.
func holdBy(caller Caller, j *job.Job) job.Hold {
	if j.Spec.Uid != caller.UID {
		return job.Hold_HELD_BY_ADMIN
	}
	return job.Hold_HELD_BY_USER
}

// hold sets or lifts a hold. On a running job it counts if the job is requeued.
func (c *Cluster) hold(caller Caller, how api.ControlJobsRequest_Action) action {
	return func(j *job.Job) (func(*job.Job), error) {
		if j.Hold == job.Hold_HELD_BY_ADMIN && !caller.Admin {
			return nil, refusal.New(refusal.Code_Denied, "Access/permission denied: an administrator holds job %s", j.Label()).
				WithHint("ask one to release it")
		}
		return func(j *job.Job) {
			switch how {
			case api.ControlJobsRequest_HOLD:
				j.Hold = holdBy(caller, j)
			case api.ControlJobsRequest_USER_HOLD:
				j.Hold = job.Hold_HELD_BY_USER
			default:
				j.Hold = job.Hold_NOT_HELD
			}
			if active(j) {
				c.put(j)
			} else {
				c.settle(j)
			}
		}, nil
	}
}

func (c *Cluster) requeue(caller Caller, held bool, past Past) action {
	return func(j *job.Job) (func(*job.Job), error) {
		switch {
		case j.Spec.Kind != job.Kind_BATCH:
			return nil, refusal.New(refusal.Code_WrongState, "Only batch jobs are accepted or processed: job %s has no script to run again", j.Label())
		case !j.Spec.Details.GetRequeue():
			return nil, refusal.New(refusal.Code_WrongState, "Requested operation is presently disabled: job %s may not be requeued", j.Label()).
				WithHint("allow it with scontrol update JobId=%s Requeue=1", j.Label())
		case j.State == job.State_PENDING || j.WaitingTasks != nil || (j.State.Ended() && c.jobs[j.Id] != nil):
			return nil, wrongState(j, "requeued")
		case j.State.Ended():
			if err := c.scheduler().AdmitCount(nil, j.Spec, 1); err != nil {
				return nil, err
			}
		}
		stop := &job.Stop{State: job.State_REQUEUED, Uid: &caller.UID, Message: "requeued by " + caller.User, Requeue: true}
		if held && j.Hold != job.Hold_HELD_BY_ADMIN {
			stop.Hold = holdBy(caller, j)
		}
		return func(j *job.Job) {
			switch {
			case j.State.Ended():
				c.revive(j, stop.Hold, past)
			case j.Stop.GetState() == job.State_NODE_FAIL:
				// Its owner vouches that the run on the silent node is over.
				j.Stop = &job.Stop{State: j.Stop.State, Message: j.Stop.Message, Requeue: true, Hold: stop.Hold}
				c.writeOffSilentNodes(j)
			default:
				c.stop(j, stop)
			}
		}, nil
	}
}

// checkRevivals asks for the tally of each ended array that is to have a task again.
func (c *Cluster) checkRevivals(past Past) error {
	for _, j := range past.Jobs {
		if _, lookedUp := past.Tallies[j.ArrayId]; j.ArrayId != 0 && c.arrays[j.ArrayId] == nil && !lookedUp {
			return &NeedPastError{IDs: []job.ID{j.ArrayId}}
		}
	}
	return nil
}

// revive queues another attempt at a job that had ended. The caller owns j.
func (c *Cluster) revive(j *job.Job, hold job.Hold, past Past) {
	if j.ArrayId != 0 {
		if c.arrays[j.ArrayId] == nil {
			c.arrays[j.ArrayId] = newArray(past.Tallies[j.ArrayId])
		}
		c.arrays[j.ArrayId].ended.Remove(j.ArrayTask)
	}
	j.Superseded = true
	c.outbox.History = append(c.outbox.History, j)
	c.settle(c.nextAttempt(j, hold))
}

func (c *Cluster) suspend(suspend bool) action {
	from, to, verb := job.State_SUSPENDED, job.State_RUNNING, "resumed"
	if suspend {
		from, to, verb = to, from, "suspended"
	}
	return func(j *job.Job) (func(*job.Job), error) {
		if j.State != from {
			return nil, wrongState(j, verb)
		}
		return func(j *job.Job) {
			c.usageIsDue = true // the record keeps how long it was suspended, but not when
			c.endSuspension(j)
			if j.State = to; suspend {
				j.SuspendedAt = c.now
			}
			c.put(j)
			c.steer(j)
		}, nil
	}
}
