// Package predict is the judgement behind the responsive policy. It learns from
// the jobs that have ended, and says how much to favour each one that waits.
//
// A second of waiting slows a job down by one over its runtime, so that, and not
// the runtime, is what it estimates; and a job is favoured by that cost for each
// CPU that it would take. Jobs fall into three bands. Express jobs cost the others
// next to nothing, and go first. Overdue jobs come next, as they fell due, and nothing
// may risk delaying them. The rest go by their favour.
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
	// Overdue means that while this job waits, backfill goes by time limits.
	Overdue bool
	// ReviewAt is when the verdict lapses; zero for never. That is no event: the
	// new verdict takes effect with the next one.
	ReviewAt int64
}

const (
	// A job as wide as the machine is overdue after patienceInLimits of the longest
	// limit seen, or mostPatience seconds. A narrow one, which starts soon after it
	// goes first, waits up to narrowPatience of that more.
	patienceInLimits = 3
	mostPatience     = 48 * 3600
	narrowPatience   = 0.5
	// An express job is expected to take less than this many seconds of the whole machine.
	expressSeconds = 1
	overdue        = 1e8
	express        = 2e8
	// Among overdue jobs, a point is worth having fallen due this much sooner.
	secondsPerPoint = 100
	// pointsPerE is the priority that a job gains by being e times smaller.
	pointsPerE = 1000
	// A short limit counts a little by itself: it is a promise, and not a guess.
	limitWeight = 0.25
	// backfillShare is the part of its limit that a job must fit into a gap.
	backfillShare = 0.5

	// A job is taken to run for this share of its limit until more is known.
	usualShare = 1.0 / 3
	// A user's last jobs count for less as they get older, or differ in limit or width.
	memory     = 30
	fading     = 0.9
	otherLimit = 0.1
	otherWidth = 0.2
	// The guess from the limit weighs as much as a part of one job, and allows for
	// a job that fails at once.
	priorWeight = 0.1
	failsAtOnce = 0.01
	shortest    = 10
)

// Model holds each user's latest jobs. The zero Model knows none.
type Model struct {
	// histories holds them newest first. A history is replaced, never changed.
	histories    btree.Map[uint32, []run]
	longestLimit int64
}

type run struct{ width, limit, runtime int64 }

// Snapshot returns an independent copy in constant time.
func (m *Model) Snapshot() *Model { return &Model{*m.histories.Copy(), m.longestLimit} }

// Learn notes how long an ended job ran.
func (m *Model) Learn(j Job, runtime int64) {
	history, _ := m.histories.Get(j.User)
	m.histories.Set(j.User, append([]run{{j.Width, j.Limit, runtime}}, history[:min(len(history), memory-1)]...))
	m.longestLimit = max(m.longestLimit, j.Limit)
}

// Judge ranks a job on a machine of so many CPUs. It only reads the model.
func (m *Model) Judge(j Job, cpus, now int64) Verdict {
	narrowness := max(1-float64(j.Width)/float64(max(cpus, 1)), 0)
	patience := min(patienceInLimits*max(m.longestLimit, j.Limit), mostPatience)
	patience += int64(float64(patience) * narrowPatience * narrowness * narrowness)
	urgency := m.inverseRuntime(j) / float64(j.Width)
	v := Verdict{
		Boost:    pointsPerE * (math.Log(urgency) - limitWeight*math.Log(float64(j.Limit))),
		Expected: max(int64(backfillShare*float64(j.Limit)), 1),
		Overdue:  now-j.Since > patience,
	}
	if v.Overdue {
		v.Boost = overdue - float64(j.Since+patience)/secondsPerPoint
	} else {
		v.ReviewAt = j.Since + patience + 1
	}
	if urgency*float64(cpus)*expressSeconds > 1 {
		v.Boost += express
	}
	return v
}

// inverseRuntime is the expected value of one over the job's runtime.
func (m *Model) inverseRuntime(j Job) float64 {
	prior := (1-failsAtOnce)/max(shortest, usualShare*float64(j.Limit)) + failsAtOnce/shortest
	sum, weights, weight := priorWeight*prior, priorWeight, 1.0
	history, _ := m.histories.Get(j.User)
	for _, r := range history {
		w := weight
		if r.limit != j.Limit {
			w *= otherLimit
		}
		if r.width != j.Width {
			w *= otherWidth
		}
		sum, weights, weight = sum+w/float64(max(shortest, min(r.runtime, j.Limit))), weights+w, weight*fading
	}
	return sum / weights
}
