// Package predict is the judgement behind the responsive policy. It learns from
// the jobs that have ended, and says how much to favour each one that waits.
//
// It is never told how long a job runs before the job has ended. One goroutine
// owns a Model.
package predict

import (
	"math"

	"github.com/tidwall/btree"
)

// Job is all that may be known of a job before it ends.
type Job struct {
	User uint32
	// Width is the CPUs asked for, and Limit the time.
	Width, Limit int64
	// Since is when the job became eligible to start.
	Since int64
}

// Verdict is how the scheduler is to treat a waiting job.
//
// Of one user's jobs with the same shape and limit, only the first is judged,
// and the rest follow it in turn. It is judged again whenever one of that
// user's jobs ends, and at ReviewAt.
type Verdict struct {
	// Boost is added to the job's priority, in place of the age factor. Jobs that
	// tie go in order of submission.
	Boost float64
	// Expected is the runtime that backfill assumes, from 1 up to the limit.
	Expected int64
	// ReviewAt is when the verdict lapses; zero for never. That is no event: the
	// new verdict takes effect with the next one.
	ReviewAt int64
}

const (
	// patience is the wait after which a job goes before all that have waited less.
	patience = 200_000
	overdue  = 1e8
	// pointsPerE is the priority that a job gains by being e times smaller.
	pointsPerE = 1000

	memory      = 30
	fading      = 0.8
	unlike      = 0.2
	priorWeight = 0.2
	shortest    = 10
)

// Model holds each user's latest jobs. The zero Model knows none.
type Model struct {
	// histories holds them newest first. A history is replaced, never changed.
	histories btree.Map[uint32, []run]
}

type run struct{ width, limit, runtime int64 }

// Snapshot returns an independent copy in constant time.
func (m *Model) Snapshot() *Model { return &Model{*m.histories.Copy()} }

// Learn notes how long an ended job ran.
func (m *Model) Learn(j Job, runtime, now int64) {
	history, _ := m.histories.Get(j.User)
	m.histories.Set(j.User, append([]run{{j.Width, j.Limit, runtime}}, history[:min(len(history), memory-1)]...))
}

// Judge favours a job by the slowdown that each second of its wait is expected
// to cost, for each CPU. It only reads the model.
func (m *Model) Judge(j Job, now int64) Verdict {
	if now-j.Since > patience {
		return Verdict{Boost: overdue, Expected: j.Limit}
	}
	sum, weights, weight := priorWeight/max(shortest, float64(j.Limit)/3), priorWeight, 1.0
	history, _ := m.histories.Get(j.User)
	for _, r := range history {
		w := weight
		if r.limit != j.Limit {
			w *= unlike
		}
		if r.width != j.Width {
			w *= unlike
		}
		sum, weights, weight = sum+w/float64(max(shortest, min(r.runtime, j.Limit))), weights+w, weight*fading
	}
	return Verdict{Boost: pointsPerE * math.Log(sum/weights/float64(j.Width)), Expected: j.Limit, ReviewAt: j.Since + patience + 1}
}

// Runtime is how long plans assume that a running job lasts in all. It is asked
// when the job starts, and again whenever the job outlives the answer, which
// must be more than elapsed or else the limit.
func (m *Model) Runtime(j Job, elapsed int64) int64 { return j.Limit }
