package cluster

import (
	"iter"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
)

// Selector is a filter made ready to test jobs, in the queue or in the history.
type Selector struct {
	filter *api.Filter
	// tasks has an entry for each ID named: nil for all of it.
	tasks map[job.ID]*job.Indexes

	uids, gids                                                    set[uint32]
	names, partitions, accounts, qos, reservations, wckeys, nodes set[string]
	states                                                        set[job.State]
	window                                                        *Window
}

// Window is a span of time, with both ends included.
type Window struct{ Since, Until int64 }

// set is nil when it is to match everything.
type set[T comparable] map[T]struct{}

func setOf[T comparable](items []T) set[T] {
	if len(items) == 0 {
		return nil
	}
	s := make(set[T], len(items))
	for _, item := range items {
		s[item] = struct{}{}
	}
	return s
}

func (s set[T]) admits(item T) bool {
	if s == nil {
		return true
	}
	_, ok := s[item]
	return ok
}

// NewSelector prepares a filter. The caller has looked up its users and groups.
// With a window, the filter's states are those that a job was in during it.
func NewSelector(filter *api.Filter, uids, gids []uint32, window *Window) (*Selector, error) {
	s := &Selector{
		filter: filter, uids: setOf(uids), gids: setOf(gids), window: window,
		names: setOf(filter.GetNames()), partitions: setOf(filter.GetPartitions()), accounts: setOf(filter.GetAccounts()),
		qos: setOf(filter.GetQos()), reservations: setOf(filter.GetReservations()), wckeys: setOf(filter.GetWckeys()),
		nodes: setOf(filter.GetNodes()), states: setOf(filter.GetStates()),
	}
	if len(filter.GetJobs()) == 0 {
		return s, nil
	}
	parts, named := map[job.ID][]*job.Indexes{}, 0
	for _, ref := range filter.Jobs {
		if ref == nil || ref.Id >= 1<<63 || (ref.Tasks != nil && !ref.Tasks.Valid()) {
			return nil, refusal.New(refusal.Code_Invalid, "a reference to a job is malformed")
		}
		if named += ref.Tasks.Len(); named > job.MaxIndex+1 {
			return nil, refusal.New(refusal.Code_TooLarge, "more than %d array tasks are named", job.MaxIndex).WithHint("name whole arrays instead")
		}
		parts[ref.Id] = append(parts[ref.Id], ref.Tasks)
	}
	s.tasks = make(map[job.ID]*job.Indexes, len(parts))
	for id, sets := range parts {
		s.tasks[id] = union(sets)
	}
	return s, nil
}

// union joins sets of tasks, where nil stands for all.
func union(sets []*job.Indexes) *job.Indexes {
	if slices.Contains(sets, nil) {
		return nil
	}
	if len(sets) == 1 {
		return sets[0]
	}
	var all []uint32
	for _, tasks := range sets {
		all = slices.AppendSeq(all, tasks.All())
	}
	slices.Sort(all)
	return job.IndexesOf(slices.Values(slices.Compact(all)))
}

// Refs returns what the filter names, once for each ID, in rising order.
func (s *Selector) Refs() []*job.Ref {
	refs := make([]*job.Ref, 0, len(s.tasks))
	for _, id := range slices.Sorted(maps.Keys(s.tasks)) {
		refs = append(refs, &job.Ref{Id: id, Tasks: s.tasks[id]})
	}
	return refs
}

// UIDs returns the users that the filter names, in rising order.
func (s *Selector) UIDs() []uint32 { return slices.Sorted(maps.Keys(s.uids)) }

// WantsEnded reports whether a job that has ended could match.
func (s *Selector) WantsEnded() bool {
	return s.window != nil || s.states == nil || slices.ContainsFunc(s.filter.States, job.State.Ended)
}

// Match returns j if it is selected, and nil if not. When only some of an
// array's waiting tasks are, it returns a copy that holds those.
func (s *Selector) Match(j *job.Job) *job.Job {
	spec := j.Spec
	if !s.uids.admits(spec.Uid) || !s.gids.admits(spec.Gid) || !s.names.admits(spec.Name) || !s.accounts.admits(spec.Account) ||
		!s.qos.admits(spec.Qos) || !s.matchState(j) || !s.matchPlace(j) ||
		(s.reservations != nil && !s.reservations.admits(spec.Shape.Reservation)) || (s.wckeys != nil && !s.wckeys.admits(spec.Details.Wckey)) {
		return nil
	}
	return s.narrow(j)
}

// narrow is Match for the filter's references alone.
func (s *Selector) narrow(j *job.Job) *job.Job {
	if s.tasks == nil {
		return j
	}
	if own, named := s.tasks[j.Id]; named && own == nil {
		return j
	}
	tasks, named := s.tasks[j.ArrayId]
	switch {
	case !named || j.ArrayId == 0:
		return nil
	case tasks == nil || (j.IsTask() && tasks.Has(j.ArrayTask)):
		return j
	case j.IsTask():
		return nil
	}
	part := edit(j)
	if part.WaitingTasks = j.WaitingTasks.Intersect(tasks); part.WaitingTasks == nil {
		return nil
	}
	if part.Count() == 1 {
		part.WaitingTasks, part.ArrayTask = nil, part.WaitingTasks.First()
	}
	return part
}

func (s *Selector) matchPlace(j *job.Job) bool {
	if j.Allocation == nil {
		return s.nodes == nil && (s.partitions == nil || slices.ContainsFunc(j.Spec.Partitions, s.partitions.admits))
	}
	return s.partitions.admits(j.Allocation.Partition) &&
		slices.ContainsFunc(j.Allocation.Shares, func(share *job.Share) bool { return s.nodes.admits(share.Node) })
}

func (s *Selector) matchState(j *job.Job) bool {
	w := s.window
	if w == nil {
		return s.states.admits(j.State)
	}
	// during reports whether a span, whose end is zero while it lasts, meets the window.
	during := func(from, to int64) bool { return from != 0 && from <= w.Until && (to == 0 || to >= w.Since) }
	if s.states == nil {
		return during(j.SubmittedAt, j.EndedAt)
	}
	waitedUntil := j.StartedAt
	if waitedUntil == 0 {
		waitedUntil = j.EndedAt
	}
	// A span that ended at the window's first second is over by then: the window
	// of "what runs now" must not show what has just ended.
	before := func(to int64) bool { return to == 0 || to > w.Since }
	switch {
	case s.states.admits(job.State_PENDING) && during(j.SubmittedAt, waitedUntil) && before(waitedUntil):
		return true
	case s.states.admits(job.State_RUNNING) && during(j.StartedAt, j.EndedAt) && before(j.EndedAt):
		return true
	case j.State.Ended():
		return s.states.admits(j.State) && during(j.EndedAt, j.EndedAt)
	}
	return s.states.admits(j.State) && during(j.StartedAt, 0)
}

// Select yields the queue's jobs that match, in order.
func (q Queue) Select(s *Selector) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		for j := range q.candidates(s) {
			if j = s.Match(j); j != nil && !yield(j) {
				return
			}
		}
	}
}

// candidates yields, in order, the records that the selector's references may name.
func (q Queue) candidates(s *Selector) iter.Seq[*job.Job] {
	if s.tasks == nil {
		return q.All()
	}
	var named []*job.Job
	for id, tasks := range s.tasks {
		if tasks.Len() != 1 {
			named = slices.AppendSeq(named, q.Named(id))
		} else if j := q.task(id, tasks.First()); j != nil {
			named = append(named, j)
		}
	}
	slices.SortFunc(named, job.Compare)
	return slices.Values(slices.Compact(named))
}
