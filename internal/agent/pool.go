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
	warmShepherds = 2
	idleLife      = 2 * time.Second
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
	growing, trimming, acknowledging bool
}

// dispatch gives queued runs to idle shepherds, and sees that the rest will get one.
func (a *agent) dispatch() {
	for len(a.idle) > 0 && a.backlog() {
		last := len(a.idle) - 1
		m := a.idle[last]
		a.idle = a.idle[:last]
		a.assign(m)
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
		m := a.enlist(a.spool.newFolder())
		group := a.cgroups.Child(a.site.GetClusterId() + "." + a.Node + "." + m.folder.Name())
		a.assign(m)
		a.watchers.Go(func() { a.spawn(m, shepherd.Config{Home: a.Home, Folder: m.folder, Cgroup: group}) })
	}
}

// assign gives the first queued run to a shepherd.
func (a *agent) assign(m *member) {
	r := a.queue[0]
	a.queue[0], a.queue = nil, a.queue[1:]
	m.running, r.keeper = r, m

	launch, digests := *r.launch, r.launch.Job.Spec.Launch
	if m.sent != nil && bytes.Equal(m.sent.Script, digests.Script) {
		launch.Script = nil
	}
	if m.sent != nil && bytes.Equal(m.sent.Environment, digests.Environment) {
		launch.Environment = nil
	} else if launch.Environment == nil {
		launch.Environment = []byte{}
	}
	m.sent, m.out.draft().Launch = digests, &launch
	r.forward()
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
