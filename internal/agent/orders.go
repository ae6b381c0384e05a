package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/shepherd"
)

const (
	// reportDelay lets the results of a backlog share one of the controller's commits.
	reportDelay = 5 * time.Millisecond
	// acknowledgeDelay is how long an acknowledgement waits for a launch to travel with.
	acknowledgeDelay = 100 * time.Millisecond
	// sampleDelay lets samples share a report.
	sampleDelay = 100 * time.Millisecond
)

// run is what the agent knows of one attempt of a job, or of one of its steps.
type run struct {
	id *job.Run
	// owner is the job's user, where that is known. A step has none.
	owner *uint32
	// launch is nil for a run that an earlier agent started, and once it has ended.
	launch   *shepherd.Launch
	queuedAt time.Time
	retried  bool
	// control is the latest, and signals are those that came before it had a shepherd.
	control *api.Control
	signals []*api.Signal
	// keeper is the shepherd that runs it or holds its result, if any does.
	keeper *member
	ended  *api.Ended
	// reported is set once the controller may hear that it has ended.
	reported bool

	// hooked is set while its prolog or epilog runs, and fault if one failed.
	hooked bool
	fault  string
	// epilog is still to be run.
	epilog *shepherd.Epilog
}

func (r *run) isStep() bool { return r.id.Step != nil }

func (r *run) noun() string {
	if r.isStep() {
		return "step"
	}
	return "job"
}

// track notes a run that is new to the agent.
func (a *agent) track(id *job.Run) *run {
	r := &run{id: id}
	if a.runs[keyOf(id)] = r; r.isStep() {
		if a.steps[jobOf(id)] == nil {
			a.steps[jobOf(id)] = map[*run]struct{}{}
		}
		a.steps[jobOf(id)][r] = struct{}{}
	}
	return r
}

func (a *agent) obey(orders *api.Orders) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if orders.Site != nil {
		a.noteHooks(orders.Site.Hooks)
		a.site = orders.Site
		a.keepWarm()
	}
	a.accept(orders)
	for _, step := range orders.Steps {
		a.acceptStep(step)
	}
	for _, control := range orders.Controls {
		a.control(control)
	}
	for _, signal := range orders.Signals {
		if r := a.runs[keyOf(signal.Run)]; r != nil && r.ended == nil {
			r.signals = append(r.signals, signal)
			r.forward()
		}
	}
	for _, id := range orders.Acknowledged {
		a.acknowledge(id)
	}
}

// accept takes on the launches and holds that are new.
func (a *agent) accept(orders *api.Orders) {
	data := make(map[string][]byte, len(orders.Blobs))
	for _, blob := range orders.Blobs {
		// Never nil, which would tell a shepherd to use the last one.
		data[string(blob.Digest)] = append([]byte{}, blob.Data...)
	}
	byOwner := map[uint32][]*run{}
	for i, j := range slices.Concat(orders.Launches, orders.Holds) {
		if a.runs[keyOf(j.Run())] != nil {
			continue
		}
		r, how, hold := a.track(j.Run()), j.Spec.GetLaunch(), i >= len(orders.Launches)
		r.launch = a.newLaunch()
		if r.launch.Job, r.launch.Hold = j, hold; !hold {
			r.launch.Script, r.launch.Environment = data[string(how.GetScript())], data[string(how.GetEnvironment())]
		}
		if j.Spec == nil || shepherd.ShareOn(j, a.Node) == nil || !hold && (how == nil || r.launch.Script == nil || r.launch.Environment == nil && len(how.Environment) > 0) {
			a.failLaunch(r, errors.New("the controller sent no script, environment or allocation"))
			continue
		}
		r.owner, byOwner[j.Spec.Uid] = &j.Spec.Uid, append(byOwner[j.Spec.Uid], r)
	}
	for uid, runs := range byOwner {
		go a.admit(uid, runs)
	}
}

func (a *agent) newLaunch() *shepherd.Launch {
	return &shepherd.Launch{Node: a.Node, Cluster: a.site.GetCluster(), KillWait: a.site.GetKillWait()}
}

// admit queues runs once their owner is known, which a slow directory may delay.
func (a *agent) admit(uid uint32, runs []*run) {
	user, err := a.accounts.UserByID(uid)
	if own := os.Geteuid(); own != 0 && uid != uint32(own) {
		err = fmt.Errorf("the agent is not root, and runs only the jobs of user %d", own)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range runs {
		switch {
		case r.ended != nil:
		case errors.Is(err, account.ErrUnknown):
			a.failLaunch(r, fmt.Errorf("user %s (%d) has no account there; an administrator must add one with that number, or connect the node to the site's directory",
				r.launch.Job.Spec.User, uid))
		case err != nil:
			a.failLaunch(r, err)
		case user.Name != r.launch.Job.Spec.User && os.Geteuid() == 0:
			a.failLaunch(r, fmt.Errorf("UID %d is %s there, and not %s; an administrator must give each account the same name and UID on every machine",
				uid, user.Name, r.launch.Job.Spec.User))
		default:
			r.launch.Account = &shepherd.Account{Name: user.Name, Home: user.Home, Shell: user.Shell, Groups: user.Groups}
			a.prologue(r)
		}
	}
	a.dispatch()
}

func (a *agent) control(control *api.Control) {
	r := a.runs[keyOf(control.Run)]
	if r == nil && control.Stop != nil {
		r = a.track(control.Run)
	}
	switch {
	case r == nil || r.ended != nil:
	case r.keeper == nil && control.Stop != nil:
		a.conclude(r, job.Result_STOPPED, shepherd.StopMessage(control.Stop))
	default:
		r.control = control
		r.forward()
	}
}

// forward passes the run's control and signals to its shepherd, if it has one.
func (r *run) forward() {
	if r.keeper == nil {
		return
	}
	next := r.keeper.out.draft()
	if r.control != nil {
		next.Controls = append(next.Controls, r.control)
	}
	next.Signals, r.signals = append(next.Signals, r.signals...), nil
	r.keeper.out.flush()
}

func (a *agent) failLaunch(r *run, err error) {
	a.conclude(r, job.Result_LAUNCH_FAILED, fmt.Sprintf("the %s did not start on node %s: %v", r.noun(), a.Node, err))
}

// conclude ends a run that no shepherd will give a result for.
func (a *agent) conclude(r *run, cause job.Result_Cause, message string) {
	a.report(r, &api.Ended{Run: r.id, Result: &job.Result{Cause: cause, Message: message, EndedAt: time.Now().Unix()}})
}

// report ends a run, unless it has ended.
func (a *agent) report(r *run, ended *api.Ended) {
	if r.ended != nil {
		return
	}
	r.ended, r.launch = ended, nil
	if r.isStep() {
		a.closeStep(r)
		return
	}
	a.machine.Release(r.id, ended.Result)
	a.startSteps(r)
	a.settle(r)
}

// settle tells the controller that a run has ended, once its steps and hooks have.
func (a *agent) settle(r *run) {
	if r.ended == nil || r.reported || r.hooked || !a.adopted || len(a.steps[keyOf(r.id)]) > 0 {
		return
	}
	if r.epilog != nil {
		a.epilogue(r)
		return
	}
	r.reported = true
	reports := a.reports
	if reports == nil {
		return
	}
	next := reports.draft()
	next.Ended = append(next.Ended, r.ended)
	if len(a.queue) == 0 || r.isStep() {
		reports.flush()
	} else if len(next.Ended) == 1 {
		a.after(reportDelay, reports.flush)
	}
}

func (a *agent) sample(sample *api.Sample) {
	if reports := a.reports; reports != nil {
		next := reports.draft()
		if next.Samples = append(next.Samples, sample); len(next.Samples) == 1 {
			a.after(sampleDelay, reports.flush)
		}
	}
}

func (a *agent) acknowledge(id *job.Run) {
	r := a.runs[keyOf(id)]
	if r == nil || !r.reported {
		return
	}
	delete(a.runs, keyOf(id))
	m := r.keeper
	if m == nil {
		return
	}
	delete(m.results, r)
	if m.gone {
		a.release(m)
		return
	}
	m.acknowledge(id)
	if !a.acknowledging {
		a.acknowledging = true
		a.after(acknowledgeDelay, func() {
			a.acknowledging = false
			for m := range a.members {
				if m.out.next != nil {
					m.out.flush()
				}
			}
		})
	}
}
