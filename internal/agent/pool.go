package agent

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"quad/internal/shepherd"
)

// The controller may start hundreds of runs at once. If they are short, a few
// shepherds finish them all sooner than hundreds could be started; if they are
// long, each needs its own. The pool finds out which by watching.
const (
	// growthTick is how often a backlog is looked at.
	growthTick = 20 * time.Millisecond
	// longestWait is how long a run is queued before the pool grows regardless.
	longestWait = 500 * time.Millisecond
	// warmShepherds are kept however long they idle, and the rest for idleLife.
	warmShepherds = 4
	idleLife      = 2 * time.Second
	// spareShepherds, enough for a hold and its step, are started before they are
	// needed, though not until warmingDelay after the work that took the last.
	spareShepherds = 2
	warmingDelay   = 200 * time.Millisecond
)

// pool is the shepherds, and the runs that wait for one.
type pool struct {
	// members holds the shepherds that are not known to be gone.
	members map[*member]struct{}
	// idle is in order of becoming so. The last is used first, so that spare ones age.
	idle []*member
	// queue may hold runs that were stopped while they waited.
	queue []*run
	// starting counts the shepherds that have not yet greeted.
	starting int
	// freed counts the runs that ended since the last growth tick.
	freed int
	// Each says that its timer is set.
	growing, warming, trimming, acknowledging bool
}

// enqueue has a run given to a shepherd. Someone is waiting for a hold or a step,
// so those get one now; dispatch must follow for the rest.
func (a *agent) enqueue(r *run) {
	switch {
	case a.stopped:
	case r.launch.Hold || r.isStep():
		a.assign(a.take(), r)
	default:
		r.queuedAt, a.queue = time.Now(), append(a.queue, r)
	}
}

// take returns an idle shepherd, or else a new one.
func (a *agent) take() *member {
	a.keepWarm()
	last := len(a.idle) - 1
	if last < 0 {
		return a.recruit()
	}
	m := a.idle[last]
	a.idle = a.idle[:last]
	return m
}

// recruit starts a shepherd, which can be given instructions at once.
func (a *agent) recruit() *member {
	m := a.enlist(a.spool.newFolder())
	group := a.cgroups.Child(a.site.GetClusterId() + "." + a.Node + "." + m.folder.Name())
	a.watchers.Go(func() { a.spawn(m, shepherd.Config{Home: a.Home, Folder: m.folder, Cgroup: group}) })
	return m
}

// keepWarm sees that there will soon be spare shepherds.
func (a *agent) keepWarm() {
	if a.warming {
		return
	}
	a.warming = true
	a.after(warmingDelay, func() {
		for a.warming = false; len(a.idle) < spareShepherds && !a.backlog(); {
			a.free(a.recruit())
		}
	})
}

// dispatch gives queued runs to idle shepherds, and sees that the rest will get one.
func (a *agent) dispatch() {
	for len(a.idle) > 0 && a.backlog() {
		a.assign(a.take(), a.dequeue())
	}
	if a.growing || !a.backlog() {
		return
	}
	a.grow(max(1, runtime.NumCPU()-len(a.members)))
	a.watchBacklog()
}

// backlog reports whether a run waits, and leaves one that does at the front.
func (a *agent) backlog() bool {
	for len(a.queue) > 0 && a.queue[0].ended != nil {
		a.queue = a.queue[1:]
	}
	return len(a.queue) > 0 && !a.stopped
}

func (a *agent) watchBacklog() {
	a.freed = 0
	if a.growing = a.backlog(); !a.growing {
		return
	}
	a.after(growthTick, func() {
		fewFreed := 4*a.freed < len(a.members) || a.freed == 0
		if a.backlog() && (a.starting == 0 && fewFreed || time.Since(a.queue[0].queuedAt) > longestWait) {
			a.grow(max(1, len(a.members)-2*a.starting))
		}
		a.watchBacklog()
	})
}

// grow starts up to n shepherds, each for a queued run.
func (a *agent) grow(n int) {
	for ; n > 0 && a.backlog(); n-- {
		a.assign(a.recruit(), a.dequeue())
	}
}

func (a *agent) dequeue() *run {
	r := a.queue[0]
	a.queue[0], a.queue = nil, a.queue[1:]
	return r
}

// assign gives a run to a shepherd.
func (a *agent) assign(m *member, r *run) {
	launch := *r.launch
	if r.isStep() {
		if err := a.tie(m, r, &launch); err != nil {
			a.failLaunch(r, err)
			a.free(m)
			return
		}
	} else {
		m.grant = a.machine.Grant(r.id, a.site.GetHardware(), shepherd.ShareOn(launch.Job, a.Node), m.grant)
		if launch.Grant, launch.Epilog = m.grant, r.epilog; !launch.Hold {
			m.abridge(&launch)
		}
	}
	m.running, r.keeper, m.out.draft().Launch = r, m, &launch
	r.forward()
	a.startSteps(r)
}

// abridge leaves out of a script's launch what the shepherd has already.
func (m *member) abridge(launch *shepherd.Launch) {
	digests := launch.Job.Spec.Launch
	if m.sent != nil && bytes.Equal(m.sent.Script, digests.Script) {
		launch.Script = nil
	}
	if m.sent != nil && bytes.Equal(m.sent.Environment, digests.Environment) {
		launch.Environment = nil
	} else if launch.Environment == nil {
		launch.Environment = []byte{}
	}
	m.sent = digests
}

// free finds the next use for a shepherd that is running nothing.
func (a *agent) free(m *member) {
	m.idleSince, a.idle = time.Now(), append(a.idle, m)
	a.dispatch()
	a.watchIdle()
}

func (a *agent) watchIdle() {
	if a.trimming || len(a.idle) <= warmShepherds {
		return
	}
	a.trimming = true
	a.after(idleLife/2, func() {
		for len(a.idle) > warmShepherds && time.Since(a.idle[0].idleSince) > idleLife {
			a.retire(a.idle[0])
		}
		a.trimming = false
		a.watchIdle()
	})
}

func (a *agent) retire(m *member) {
	a.withdraw(m)
	m.retired, m.out.draft().Retire = true, true
	m.out.flush()
}

// withdraw stops a shepherd from being given work.
func (a *agent) withdraw(m *member) {
	if i := slices.Index(a.idle, m); i >= 0 {
		a.idle = slices.Delete(a.idle, i, i+1)
	}
}
