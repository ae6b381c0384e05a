package sched

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"quad/internal/job"
	"quad/internal/predict"
	"quad/internal/timespec"
)

// judging is the state of the responsive policy.
type judging struct {
	model *predict.Model
	// taught lists the users of whom the model has learned since the last review.
	taught []uint32
	// reviews holds the lanes whose verdicts lapse.
	reviews *btree.BTreeG[*lane]
}

// snapshots guards the copying of a model, which readers may share: a copy
// marks the original as copied.
var snapshots sync.Mutex

func newJudging(model *predict.Model) judging {
	snapshots.Lock()
	defer snapshots.Unlock()
	return judging{
		model: cmp.Or(model, &predict.Model{}).Snapshot(),
		reviews: newTree(func(a, b *lane) bool {
			return a.reviewAt < b.reviewAt || a.reviewAt == b.reviewAt && a.serial < b.serial
		}),
	}
}

func predictionOf(j *job.Job) predict.Job {
	return predict.Job{
		User: j.Spec.Uid, Width: int64(max(j.Spec.Totals.GetCpus(), 1)), Limit: cmp.Or(j.Spec.TimeLimit, timespec.Unlimited), Since: eligibleSince(j),
	}
}

// Learn tells the responsive policy of an attempt that has ended. One that was
// cut short by the cluster says nothing of its user's habits.
func (s *Scheduler) Learn(j *job.Job) {
	if s.Order != Responsive || j.Allocation == nil || j.State == job.State_PREEMPTED || j.State == job.State_NODE_FAIL {
		return
	}
	s.model.Learn(predictionOf(j), j.Elapsed(s.now))
	s.taught, s.modelShown = append(s.taught, j.Spec.Uid), nil
}

// judge gets a new verdict for a lane, or drops that of one that is not listed.
func (s *Scheduler) judge(l *lane, listed bool) {
	if s.Order != Responsive || l.line.fixed || l.line.queue.condo != nil {
		return
	}
	var v predict.Verdict
	if listed {
		v = s.model.Judge(predictionOf(s.queued[l.first.id].job), l.class.partition.cpus, s.now)
		if l.boost = v.Boost; s.gambles {
			l.span = min(max(v.Expected, 1), l.limit)
		}
	}
	l.overdue = v.Overdue
	if v.ReviewAt != 0 {
		v.ReviewAt = max(v.ReviewAt, s.now+1)
	}
	if v.ReviewAt == l.reviewAt {
		return
	}
	s.reviews.Delete(l)
	if l.reviewAt = v.ReviewAt; l.reviewAt != 0 {
		s.reviews.Set(l)
	}
}

// review renews the verdicts that have lapsed.
func (s *Scheduler) review() {
	if s.Order != Responsive {
		return
	}
	slices.Sort(s.taught)
	lanes := s.lanes[:0]
	for _, uid := range slices.Compact(s.taught) {
		for _, a := range s.accountsOf[uid] {
			for _, n := range a.lines {
				n.lanes.Scan(func(l listing) bool {
					lanes = append(lanes, l.lane)
					return true
				})
			}
		}
	}
	for _, l := range lanes {
		l.refresh()
	}
	s.taught, s.lanes = s.taught[:0], lanes
	for l, ok := s.reviews.Min(); ok && l.reviewAt <= s.now; l, ok = s.reviews.Min() {
		l.refresh()
	}
}

// cautious reports whether a job that must heed the plans before level is held
// to its time limit, because one of them is for a job that is overdue.
func (o *pool) cautious(level rank) bool {
	return slices.ContainsFunc(o.heads, func(h *head) bool { return h.lane.overdue && h.rank.before(level) })
}
