package sched

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"quad/internal/fairshare"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/node"
	"quad/internal/predict"
	"quad/internal/timespec"
)

// Standing is how the queue stood at one moment. Any goroutine may read it.
type Standing struct {
	site    *site
	charter *charter
	now     int64
	// heads holds the first jobs that could start.
	heads []headline
	// licenses holds how many of each are free.
	licenses []int64
	readings limit.Readings
	notes    *notes

	standings *fairshare.Factors
	statement *fairshare.Statement
	model     *predict.Model
}

type headline struct {
	partition *partition
	id        job.ID
}

// notes is the part of a Standing that changes less often than jobs start.
type notes struct {
	classes *btree.Map[string, note]
	seated  *btree.Set[job.ID]
	down    []*machine // in order
	// awaited caches awaitedBy, from *request to string.
	awaited sync.Map
}

// board is what the next Standing is made from.
type board struct {
	standing *Standing
	// posted holds the notes of the classes that have any worth reading, by key.
	posted btree.Map[string, note]
	seated btree.Set[job.ID]
	// notesShown is current unless notesChanged, and modelShown unless it is nil.
	notesShown   *notes
	notesChanged bool
	modelShown   *predict.Model
	down         []*machine // cached by downMachines
	headlines    []headline // scratch
}

// post shows readers a class's note, or takes it down.
func (b *board) post(c *class, shown bool) {
	if c.queue.condo != nil {
		return
	}
	if old, was := b.posted.Get(c.key); shown && old != c.note {
		b.posted.Set(c.key, c.note)
		b.notesChanged = true
	} else if was && !shown {
		b.posted.Delete(c.key)
		b.notesChanged = true
	}
}

func (b *board) postSeated(id job.ID, seated bool) {
	if b.seated.Contains(id) == seated {
		return
	}
	if b.notesChanged = true; seated {
		b.seated.Insert(id)
	} else {
		b.seated.Delete(id)
	}
}

// Standing returns a snapshot, which is meaningful once Next has nothing more.
func (s *Scheduler) Standing() *Standing {
	s.sortClasses()
	s.headlines = s.headlines[:0]
	for _, o := range s.pools {
		if o.dirty {
			o.findHeads()
		}
		for _, h := range o.heads {
			s.headlines = append(s.headlines, headline{h.queue().partition, h.rank.id})
		}
	}
	if s.notesChanged || s.notesShown == nil {
		s.notesShown, s.notesChanged = &notes{classes: s.posted.Copy(), seated: s.seated.Copy()}, false
		if s.posted.Len() > 0 {
			s.notesShown.down = s.downMachines()
		}
	}
	if s.modelShown == nil {
		s.modelShown = s.model.Snapshot()
	}
	last, readings := s.standing, s.meter.Readings()
	if last != nil && last.now == s.now && last.notes == s.notesShown && last.model == s.modelShown && last.readings == readings &&
		len(s.licenses) == 0 && slices.Equal(last.heads, s.headlines) {
		return last
	}
	s.standing = &Standing{
		site: s.site, charter: s.charter, now: s.now, heads: slices.Clone(s.headlines), readings: readings, notes: s.notesShown,
		standings: s.standings, statement: s.statement, model: s.modelShown,
	}
	for _, m := range s.licenses {
		s.standing.licenses = append(s.standing.licenses, m.idle().CPUs)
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

// Resume returns cfg with the records, usage and model that the order rested
// on, for Forecast and Why.
func (st *Standing) Resume(cfg Config) Config {
	cfg.Tree, cfg.Usage, cfg.Model = st.charter.tree, st.statement.Usage(), st.model
	return cfg
}

// obstacle is one reason for a job's waiting in a partition, with what lies behind it.
type obstacle struct {
	reason job.Reason
	note   note
	// reserved says that the note's barrier is to blame.
	reserved bool
	// With a limit: what is used of it, and what the job takes.
	rule       *limit.Rule
	used, take float64
	// With Licenses: the one that is short.
	license license
}

// hope orders the reasons for waiting, from the closest to starting.
func hope(reason job.Reason) int {
	const others = job.Reason_None
	hopes := [...]job.Reason{
		job.Reason_Resources, job.Reason_Priority, others, job.Reason_ReqNodeNotAvail,
		job.Reason_PartitionDown, job.Reason_PartitionInactive, job.Reason_PartitionConfig,
	}
	if !slices.Contains(hopes[:], reason) {
		reason = others
	}
	return slices.Index(hopes[:], reason)
}

// Explain says why a queued job waits, in the partition where it is closest to
// starting. With ReqNodeNotAvail it lists the nodes that it waits for, unless
// it waits because they are reserved.
func (st *Standing) Explain(j *job.Job) (reason job.Reason, unavailableNodes string) {
	best := obstacle{reason: job.Reason_PartitionConfig}
	for _, name := range j.Spec.Partitions {
		if p := st.site.partitionNamed[name]; p != nil {
			st.obstacles(p, j, func(o obstacle) bool {
				if hope(o.reason) < hope(best.reason) {
					best = o
				}
				return false
			})
		}
	}
	if best.reason == job.Reason_ReqNodeNotAvail && !best.reserved {
		unavailableNodes = st.notes.awaitedBy(best.note.asked)
	}
	return best.reason, unavailableNodes
}

// obstacles yields what keeps a job from starting in a partition, most lasting
// first. The last is always Resources or Priority.
func (st *Standing) obstacles(p *partition, j *job.Job, yield func(obstacle) bool) {
	n := st.noteOf(p, j.Spec)
	asked, inTime := st.charter.limitFor(p, j.Spec)
	if !inTime {
		asked, inTime = cmp.Or(j.Spec.TimeLimit, timespec.Unlimited), st.owns(p, j.Spec)
	}
	need := min(cmp.Or(j.Spec.Shape.GetTimeMin(), asked), asked)
	more := true
	add := func(applies bool, o obstacle) {
		if o.note = n; applies && more && o.reason != job.Reason_None {
			more = yield(o)
		}
	}
	add(p.State == node.Partition_DOWN, obstacle{reason: job.Reason_PartitionDown})
	add(p.State == node.Partition_INACTIVE, obstacle{reason: job.Reason_PartitionInactive})
	add(!inTime || n.obstacle == job.Reason_PartitionConfig, obstacle{reason: job.Reason_PartitionConfig})
	if st.notes.seated.Contains(j.Id) {
		add(true, obstacle{reason: job.Reason_Resources})
		return
	}
	h := holderOf(j.Spec, p)
	add(true, obstacle{reason: st.charter.invalidity(h)})
	if n.demand != nil {
		rules := st.charter.limits.Rules(h)
		for _, list := range [...][]limit.Rule{rules.Each, rules.Running} {
			for i := 0; i < len(list) && more; i++ {
				r := &list[i]
				if used, take := st.readings.Used(r), r.Take(n.demand, need); !r.Allows(used, take) {
					add(true, obstacle{reason: r.Reason(), rule: r, used: used, take: take})
				}
			}
		}
	}
	add(true, obstacle{reason: st.reservationReason(j.Spec)})
	add(n.obstacle == job.Reason_ReqNodeNotAvail, obstacle{reason: job.Reason_ReqNodeNotAvail})
	add(n.barrier.blocks(st.now, need), obstacle{reason: job.Reason_ReqNodeNotAvail, reserved: true})
	for _, l := range st.site.licensesOf(j.Spec.Shape) {
		add(st.licenses[l.order] < l.count, obstacle{reason: job.Reason_Licenses, license: l})
	}
	first := slices.Contains(st.heads, headline{p, j.Id})
	add(first, obstacle{reason: job.Reason_Resources})
	add(!first, obstacle{reason: job.Reason_Priority})
}

func (st *Standing) noteOf(p *partition, spec *job.Spec) note {
	if classes := st.notes.classes; classes.Len() > 0 {
		for _, user := range [...]int64{int64(spec.Uid), anyUser} {
			if n, ok := classes.Get(string(appendKey(nil, p, cmp.Or(spec.Shape, &job.Shape{}), user))); ok {
				return n
			}
		}
	}
	return note{}
}

// owns reports whether a job's user shares a condo in a partition.
func (st *Standing) owns(p *partition, spec *job.Spec) bool {
	tree := st.charter.tree
	for _, c := range tree.Condos {
		if c.Partition == p.Name && c.InTerm(st.now) && tree.Shares(c, associationOf(spec)) {
			return true
		}
	}
	return false
}

// reservationReason says whether a job waits for the reservation that it names.
func (st *Standing) reservationReason(spec *job.Spec) job.Reason {
	name := spec.Shape.GetReservation()
	if name == "" {
		return job.Reason_None
	}
	r := st.charter.tree.Reservation(name)
	if r == nil {
		return job.Reason_ReservationDeleted
	}
	if start, _, ok := r.Occurrence(st.now, st.charter.Zone); !ok || start > st.now {
		return job.Reason_Reservation
	}
	return job.Reason_None
}

// awaitedBy lists the unavailable nodes that a request names, or else could use.
func (n *notes) awaitedBy(r *request) string {
	if list, ok := n.awaited.Load(r); ok {
		return list.(string)
	}
	var named, usable []string
	for _, m := range n.down {
		if includes(r.required, m) {
			named = append(named, m.name)
		} else if r.allows(m) && r.fit(m.kind, m.capacity, m.capacity).tasks > 0 {
			usable = append(usable, m.name)
		}
	}
	list := cmp.Or(hostlist.Fold(named), hostlist.Fold(usable))
	n.awaited.Store(r, list)
	return list
}
