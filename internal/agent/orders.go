package agent

import (
	"errors"
	"fmt"
	"os"
	"time"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/shepherd"
)

const (
	// reportDelay lets the results of a backlog share one of the controller's commits.
	reportDelay = 5 * time.Millisecond
	// acknowledgeDelay is how long an acknowledgement waits for a launch to travel with.
	acknowledgeDelay = 100 * time.Millisecond
)

// run is what the agent knows of one attempt of a job.
type run struct {
	id *job.Run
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
}

func (a *agent) obey(orders *api.Orders) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if orders.Site != nil {
		a.site = orders.Site
	}
	a.accept(orders.Launches, orders.Blobs)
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

// accept takes on the launches that are new.
func (a *agent) accept(jobs []*job.Job, blobs []*api.Blob) {
	data := make(map[string][]byte, len(blobs))
	for _, blob := range blobs {
		// Never nil, which would tell a shepherd to use the last one.
		data[string(blob.Digest)] = append([]byte{}, blob.Data...)
	}
	byOwner := map[uint32][]*run{}
	for _, j := range jobs {
		r := &run{id: j.Run()}
		if a.runs[keyOf(r.id)] != nil {
			continue
		}
		a.runs[keyOf(r.id)] = r
		how := j.Spec.GetLaunch()
		r.launch = &shepherd.Launch{
			Job: j, Cluster: a.site.GetCluster(), KillWait: a.site.GetKillWait(),
			Script: data[string(how.GetScript())], Environment: data[string(how.GetEnvironment())],
		}
		if how == nil || j.Allocation.Head() == "" || r.launch.Script == nil || r.launch.Environment == nil && len(how.Environment) > 0 {
			a.failLaunch(r, errors.New("the controller sent no script, environment or allocation"))
			continue
		}
		byOwner[j.Spec.Uid] = append(byOwner[j.Spec.Uid], r)
	}
	for uid, runs := range byOwner {
		go a.admit(uid, runs)
	}
}

// admit queues runs once their owner is known, which a slow directory may delay.
func (a *agent) admit(uid uint32, runs []*run) {
	user, err := a.accounts.UserByID(uid)
	if own := os.Geteuid(); own != 0 && uid != uint32(own) {
		err = fmt.Errorf("the agent is not root, and runs only the jobs of user %d", own)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	for _, r := range runs {
		switch {
		case r.ended != nil:
		case err != nil:
			a.failLaunch(r, err)
		default:
			r.launch.Account = &shepherd.Account{Name: user.Name, Home: user.Home, Shell: user.Shell, Groups: user.Groups}
			r.queuedAt, a.queue = now, append(a.queue, r)
		}
	}
	a.dispatch()
}

func (a *agent) control(control *api.Control) {
	r := a.runs[keyOf(control.Run)]
	if r == nil && control.Stop != nil {
		r = &run{id: control.Run}
		a.runs[keyOf(r.id)] = r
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
	a.conclude(r, job.Result_LAUNCH_FAILED, fmt.Sprintf("the script did not start on node %s: %v", a.Node, err))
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
	reports := a.reports
	if reports == nil {
		return
	}
	next := reports.draft()
	next.Ended = append(next.Ended, ended)
	if len(a.queue) == 0 {
		reports.flush()
	} else if len(next.Ended) == 1 {
		a.after(reportDelay, reports.flush)
	}
}

func (a *agent) acknowledge(id *job.Run) {
	r := a.runs[keyOf(id)]
	if r == nil || r.ended == nil {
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
