package auth

import (
	"slices"
	"sync"

	"quad/internal/cluster"
	"quad/internal/job"
)

// presence knows who has a job on which node. It keeps one job for each such
// pair, so that the usual answer costs one lookup. Only when that job has gone
// is the queue walked, and then once for each view.
type presence struct {
	mu      sync.Mutex
	indexed *cluster.View
	jobs    map[tenant]job.ID
}

type tenant struct {
	uid  uint32
	node string
}

func (p *presence) has(view *cluster.View, t tenant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id, known := p.jobs[t]; known {
		for j := range view.Named(id) {
			if j.State.Active() && j.Spec.Uid == t.uid && slices.ContainsFunc(j.Allocation.GetShares(), func(s *job.Share) bool { return s.Node == t.node }) {
				return true
			}
		}
	}
	if p.indexed == view {
		return false
	}
	p.index(view)
	_, found := p.jobs[t]
	return found
}

func (p *presence) index(view *cluster.View) {
	p.indexed, p.jobs = view, map[tenant]job.ID{}
	left := view.Active
	for j := range view.All() {
		if left == 0 {
			return
		}
		if j.State.Active() {
			left--
			for _, share := range j.Allocation.GetShares() {
				p.jobs[tenant{j.Spec.Uid, share.Node}] = j.Id
			}
		}
	}
}
