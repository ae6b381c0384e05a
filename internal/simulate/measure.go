package simulate

import (
	"math"
	"slices"

	"quad/internal/sched"
)

// slowdownFloor is the runtime that shorter jobs count as, in seconds.
const slowdownFloor = 10

// Measures sums up one replay. Waits are in seconds.
type Measures struct {
	Policy    sched.Order `json:"policy"`
	Jobs      int         `json:"jobs"`
	TotalWait int64       `json:"total_wait"`
	MeanWait  float64     `json:"mean_wait"`
	MaxWait   int64       `json:"max_wait"`
	// MeanBoundedSlowdown is the mean of max(1, (wait + runtime) / max(runtime, 10)).
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
	// Utilization is the share of CPU time in use, from the first submission to the last end.
	Utilization float64 `json:"utilization"`

	// Refused counts the jobs that the site would not take, and Unfinished those
	// that never started or were cancelled by preemption. Neither is in the figures.
	Refused    int `json:"refused"`
	Unfinished int `json:"unfinished"`
	// FirstRefusal is an example.
	FirstRefusal error `json:"-"`

	// waits is every job's, in rising order.
	waits []int64
	// bands has the jobs of each of runtimeBands.
	bands [len(runtimeBands)]band
}

type band struct {
	jobs     int
	slowdown float64
}

var runtimeBands = [...]struct {
	below int64
	name  string
}{{60, "under 1 min"}, {600, "1–10 min"}, {3600, "10–60 min"}, {8 * 3600, "1–8 h"}, {math.MaxInt64, "over 8 h"}}

// Measure sums up the outcomes of a replay on a site.
func Measure(s *Site, outcomes []Outcome) *Measures {
	m := &Measures{Policy: s.Settings.Policy.Order}
	first, last, work, slowdowns := int64(math.MaxInt64), int64(0), 0.0, 0.0
	for _, o := range outcomes {
		if o.Refusal != nil {
			if m.Refused++; m.Refused == 1 {
				m.FirstRefusal = o.Refusal
			}
			continue
		} else if !o.ran {
			m.Unfinished++
			continue
		}
		wait := o.StartedAt - o.SubmittedAt
		slowdown := max(1, float64(wait+o.Runtime)/float64(max(o.Runtime, slowdownFloor)))
		m.Jobs, m.TotalWait, m.MaxWait, m.waits = m.Jobs+1, m.TotalWait+wait, max(m.MaxWait, wait), append(m.waits, wait)
		first, last = min(first, o.SubmittedAt), max(last, o.StartedAt+o.Runtime)
		work, slowdowns = work+float64(o.CPUs)*float64(o.Runtime), slowdowns+slowdown
		for i, b := range runtimeBands {
			if o.Runtime < b.below {
				m.bands[i] = band{m.bands[i].jobs + 1, m.bands[i].slowdown + slowdown}
				break
			}
		}
	}
	if m.Jobs > 0 {
		slices.Sort(m.waits)
		m.MeanWait, m.MeanBoundedSlowdown = float64(m.TotalWait)/float64(m.Jobs), slowdowns/float64(m.Jobs)
		m.Utilization = work / (float64(s.CPUs()) * float64(last-first))
	}
	return m
}

// Percentile is the wait that so many jobs in a hundred did not exceed.
func (m *Measures) Percentile(percent int) int64 {
	if m.Jobs == 0 {
		return 0
	}
	return m.waits[max((m.Jobs*percent+99)/100-1, 0)]
}

// startedWithin is the share of jobs that waited no longer than that.
func (m *Measures) startedWithin(wait int64) float64 {
	n, _ := slices.BinarySearch(m.waits, wait+1)
	return float64(n) / float64(max(m.Jobs, 1))
}
