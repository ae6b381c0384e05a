package sched

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/node"
)

// Standing is how the queue stood at one moment. Any goroutine may read it.
type Standing struct {
	site *site
	// heads holds, by partition, the first job that could start; zero for none.
	heads  []job.ID
	parked *parkedClasses
}

// parkedClasses is the part of a Standing that rarely changes.
type parkedClasses struct {
	obstacles *btree.Map[string, obstacle]
	down      []*machine // in order
	// awaited caches awaitedBy, from *request to string.
	awaited sync.Map
}

// Standing returns a snapshot, which is meaningful once Next has nothing more.
func (s *Scheduler) Standing() *Standing {
	s.sortClasses()
	last := s.standing
	if last != nil && !s.parkedChanged &&
		!slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.headID() != last.heads[p.index] }) {
		return last
	}
	s.standing = &Standing{site: s.site, heads: make([]job.ID, len(s.partitions))}
	for i, p := range s.partitions {
		s.standing.heads[i] = p.headID()
	}
	if last != nil && !s.parkedChanged {
		s.standing.parked = last.parked
		return s.standing
	}
	s.standing.parked, s.parkedChanged = &parkedClasses{obstacles: s.parked.Copy()}, false
	if s.parked.Len() > 0 {
		s.standing.parked.down = s.downMachines()
	}
	return s.standing
}

// downMachines lists the unavailable machines. The list is never changed.
func (s *Scheduler) downMachines() []*machine {
	if s.down == nil {
		s.down = []*machine{}
		for _, m := range s.machines {
			if !m.up {
				s.down = append(s.down, m)
			}
		}
	}
	return s.down
}

func (p *partition) headID() job.ID {
	c, ok := p.classes.Min()
	if !ok {
		return 0
	}
	return c.first.id
}

// hopes orders the reasons for waiting, from the closest to starting.
var hopes = []job.Reason{
	job.Reason_Resources, job.Reason_Priority, job.Reason_ReqNodeNotAvail,
	job.Reason_PartitionDown, job.Reason_PartitionInactive, job.Reason_PartitionConfig,
}

// Explain says why a queued job waits, in the partition where it is closest to
// starting. With ReqNodeNotAvail it lists the nodes that it waits for.
func (st *Standing) Explain(j *job.Job) (reason job.Reason, unavailableNodes string) {
	best := obstacle{reason: job.Reason_PartitionConfig}
	for _, name := range j.Spec.Partitions {
		if p := st.site.partitionNamed[name]; p != nil {
			if o := st.obstacleIn(p, j); slices.Index(hopes, o.reason) < slices.Index(hopes, best.reason) {
				best = o
			}
		}
	}
	if best.reason == job.Reason_ReqNodeNotAvail {
		unavailableNodes = st.parked.awaitedBy(best.request)
	}
	return best.reason, unavailableNodes
}

func (st *Standing) obstacleIn(p *partition, j *job.Job) obstacle {
	switch _, inTime := p.limitFor(j.Spec); {
	case p.State == node.Partition_DOWN:
		return obstacle{reason: job.Reason_PartitionDown}
	case p.State == node.Partition_INACTIVE:
		return obstacle{reason: job.Reason_PartitionInactive}
	case !inTime:
		return obstacle{reason: job.Reason_PartitionConfig}
	case st.heads[p.index] == j.Id:
		return obstacle{reason: job.Reason_Resources}
	}
	if parked := st.parked.obstacles; parked.Len() > 0 {
		for _, user := range [...]int64{anyUser, int64(j.Spec.Uid)} {
			if o, ok := parked.Get(string(appendKey(nil, p, cmp.Or(j.Spec.Shape, &job.Shape{}), user))); ok {
				return o
			}
		}
	}
	return obstacle{reason: job.Reason_Priority}
}

// awaitedBy lists the unavailable nodes that a request names, or else could use.
func (pc *parkedClasses) awaitedBy(r *request) string {
	if list, ok := pc.awaited.Load(r); ok {
		return list.(string)
	}
	var named, usable []string
	for _, m := range pc.down {
		if includes(r.required, m) {
			named = append(named, m.name)
		} else if r.allows(m) && r.fit(m.kind, m.capacity, m.capacity).tasks > 0 {
			usable = append(usable, m.name)
		}
	}
	list := cmp.Or(hostlist.Fold(named), hostlist.Fold(usable))
	pc.awaited.Store(r, list)
	return list
}

// tierBand is the range of priorities that one tier spans, with nice 0 halfway.
const tierBand = 2_000_000

// Priority returns a positive number that never rises along the order. Jobs with
// the same one go by age.
func (st *Standing) Priority(j *job.Job) uint32 {
	tier := 0
	for _, name := range j.Spec.Partitions {
		if p := st.site.partitionNamed[name]; p != nil {
			tier = max(tier, slices.Index(st.site.tiers, p.Tier))
		}
	}
	band := min(tierBand, math.MaxUint32/int64(len(st.site.tiers)+1))
	return uint32(int64(tier)*band + min(max(band/2-int64(j.Spec.Nice), 1), band))
}
