package agent

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"quad/internal/job"
	"quad/internal/shepherd"
)

// acceptStep takes on a step, unless it is known already.
func (a *agent) acceptStep(step *job.Step) {
	if step.Run == nil || step.Run.Step == nil || a.runs[keyOf(step.Run)] != nil {
		return
	}
	r := a.track(step.Run)
	r.launch = a.newLaunch()
	r.launch.Step = step
	if step.Shape == nil || !slices.ContainsFunc(step.Shares, func(share *job.StepShare) bool { return share.Node == a.Node }) ||
		slices.ContainsFunc(step.Shares, func(share *job.StepShare) bool { return len(share.Ranks) == 0 }) {
		a.failLaunch(r, errors.New("the controller gave it no tasks there"))
		return
	}
	a.startStep(r)
}

// startSteps sees to the steps that were waiting for a job's run to start, or to end.
func (a *agent) startSteps(of *run) {
	for r := range a.steps[keyOf(of.id)] {
		if r.keeper == nil {
			a.startStep(r)
		}
	}
}

func (a *agent) startStep(r *run) {
	if of := a.runs[jobOf(r.id)]; of == nil || of.ended != nil {
		message := "its job has ended"
		if of != nil && of.ended.Result.Message != "" {
			message = of.ended.Result.Message
		}
		a.conclude(r, unstarted(of), message)
	} else if of.keeper != nil {
		a.enqueue(r)
	}
}

// unstarted is the cause of a step's end if its job's run ended first. The result
// of srun's own step becomes its job's, and so must not hide a fault of the node.
func unstarted(of *run) job.Result_Cause {
	if of != nil {
		switch cause := of.ended.Result.Cause; cause {
		case job.Result_LAUNCH_FAILED, job.Result_LOST:
			return cause
		case job.Result_PROLOG_FAILED:
			return job.Result_LOST
		default:
		}
	}
	return job.Result_STOPPED
}

// tie joins the shepherd that is to run a step to that of its job.
func (a *agent) tie(m *member, r *run, launch *shepherd.Launch) error {
	of := a.runs[jobOf(r.id)]
	if of == nil || of.ended != nil || of.keeper == nil {
		return errors.New("its job is not running there")
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make a socket: %w", err)
	}
	launch.Tether = &shepherd.Tether{Step: r.id, Fd: m.pass(ends[0])}
	next := of.keeper.out.draft()
	next.Tethers = append(next.Tethers, &shepherd.Tether{Step: r.id, Fd: of.keeper.pass(ends[1])})
	of.keeper.out.flush()
	a.stepsChanged.Broadcast()
	return nil
}

// closeStep reports a step that has ended, and then its job's run if that waited for it.
func (a *agent) closeStep(r *run) {
	key := jobOf(r.id)
	if delete(a.steps[key], r); len(a.steps[key]) == 0 {
		delete(a.steps, key)
	}
	a.stepsChanged.Broadcast()
	a.settle(r)
	if of := a.runs[key]; of != nil {
		a.settle(of)
	}
}
