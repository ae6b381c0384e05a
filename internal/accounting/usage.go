// Package accounting sums what jobs held over a span of time: by user,
// workspace and the like, and for the owners of condos.
//
// It reads no store and no clock. The caller hands it each attempt once.
package accounting

import (
	"cmp"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/refusal"
)

const (
	// MaxCuts bounds the periods of one report.
	MaxCuts = 10_000
	// MaxRows keeps a report within one answer.
	MaxRows = 100_000
)

// Span is the time from Since up to Until.
type Span struct{ Since, Until int64 }

// SpanOf is the span that a request names, in which a zero until is now.
func SpanOf(since, until, now int64) (Span, error) {
	s := Span{since, cmp.Or(until, now)}
	if s.Since < 0 || s.Until < s.Since {
		return s, refusal.New(refusal.Code_Invalid, "the report would end before it begins").WithHint("give an earlier start, or a later end")
	}
	return s, nil
}

// within returns the part of s that lies in other, which may be empty.
func (s Span) within(other Span) Span {
	since := max(s.Since, other.Since)
	return Span{since, max(min(s.Until, other.Until), since)}
}

func (s Span) seconds() uint64 { return uint64(s.Until - s.Since) }

func runOf(j *job.Job, now int64) Span {
	return Span{j.StartedAt, max(cmp.Or(j.SuspendedAt, j.EndedAt, now), j.StartedAt)}
}

// ranDuring returns for how long an attempt ran within a span, and whether it
// ran then at all. Its record does not say when it was suspended, so that time is
// taken evenly from the whole run.
func ranDuring(j *job.Job, s Span, now int64) (seconds uint64, ran bool) {
	run := runOf(j, now)
	if seconds = run.within(s).seconds(); seconds == 0 {
		return 0, j.Allocation != nil && s.Since <= run.Since && run.Since < s.Until
	}
	return seconds * uint64(j.Elapsed(now)) / run.seconds(), j.Allocation != nil
}

// Sums gathers the rows of a usage report.
type Sums struct {
	keys []api.SumUsageRequest_Key
	// bounds are the span's ends, with the cuts between them.
	bounds []int64
	now    int64
	rows   map[rowKey]*api.UsageRow
}

type rowKey struct {
	period                                 int64
	user, workspace, partition, qos, wckey string
	cpus                                   uint32
}

// NewSums checks a request, and returns its empty sums.
func NewSums(request *api.SumUsageRequest, now int64) (*Sums, error) {
	span, err := SpanOf(request.Since, request.Until, now)
	if err != nil {
		return nil, err
	}
	if len(request.Cuts) > MaxCuts {
		return nil, refusal.New(refusal.Code_TooLarge, "%d periods are over the limit of %d", len(request.Cuts), MaxCuts).WithHint("use longer ones")
	}
	keys := slices.Compact(slices.Sorted(slices.Values(request.Keys)))
	s := &Sums{keys: keys, bounds: slices.Concat([]int64{span.Since}, request.Cuts, []int64{span.Until}), now: now, rows: map[rowKey]*api.UsageRow{}}
	if !slices.IsSorted(s.bounds) || (len(keys) > 0 && (keys[0] < api.SumUsageRequest_USER || keys[len(keys)-1] > api.SumUsageRequest_WCKEY)) {
		return nil, refusal.New(refusal.Code_Invalid, "the keys must be known ones, and the cuts must rise from since to until")
	}
	if request.Until == 0 {
		s.bounds[len(s.bounds)-1]++ // to take in what has started this second
	}
	s.bounds = slices.Compact(s.bounds)
	return s, nil
}

// Add counts one attempt.
func (s *Sums) Add(j *job.Job) error {
	if j.Allocation == nil {
		return nil
	}
	held, run := j.Totals(), runOf(j, s.now)
	key := s.keyOf(j, held)
	next, _ := slices.BinarySearch(s.bounds, run.Since+1)
	for i := max(next, 1); i < len(s.bounds) && s.bounds[i-1] <= run.Until; i++ {
		key.period = s.bounds[i-1]
		seconds, ran := ranDuring(j, Span{key.period, s.bounds[i]}, s.now)
		if !ran {
			continue
		}
		row := s.rows[key]
		if row == nil {
			if len(s.rows) == MaxRows {
				return refusal.New(refusal.Code_TooLarge, "the report would have more than %d rows", MaxRows).WithHint("use fewer keys or periods, or a filter")
			}
			row = &api.UsageRow{Period: key.period, User: key.user, Workspace: key.workspace, Partition: key.partition, Qos: key.qos, Cpus: key.cpus, Wckey: key.wckey}
			s.rows[key] = row
		}
		row.Jobs++
		row.Seconds += seconds
		row.CpuSeconds += seconds * uint64(held.Cpus)
		row.GpuSeconds += seconds * uint64(held.Gpus)
		row.NodeSeconds += seconds * uint64(held.Nodes)
		row.MemorySeconds += seconds * held.Memory
		if used := j.Usage(); j.State.Ended() && used != nil && seconds > 0 {
			row.UsedCpuSeconds += float64(used.UserMicros+used.SystemMicros) / 1e6 * float64(seconds) / float64(j.Elapsed(s.now))
			row.EndedCpuSeconds += seconds * uint64(held.Cpus)
		}
	}
	return nil
}

func (s *Sums) keyOf(j *job.Job, held *job.Totals) (key rowKey) {
	for _, k := range s.keys {
		switch k {
		case api.SumUsageRequest_USER:
			key.user = j.Spec.User
		case api.SumUsageRequest_WORKSPACE:
			key.workspace = j.Spec.Account
		case api.SumUsageRequest_PARTITION:
			key.partition = j.Allocation.Partition
		case api.SumUsageRequest_QOS:
			key.qos = j.Spec.Qos
		case api.SumUsageRequest_CPUS:
			key.cpus = held.Cpus
		case api.SumUsageRequest_WCKEY:
			key.wckey = j.Spec.Details.GetWckey()
		}
	}
	return key
}

// Rows returns the sums, by period and then by key.
func (s *Sums) Rows() []*api.UsageRow {
	return slices.SortedFunc(maps.Values(s.rows), func(a, b *api.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Period, b.Period), cmp.Compare(a.User, b.User), cmp.Compare(a.Workspace, b.Workspace),
			cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Qos, b.Qos), cmp.Compare(a.Cpus, b.Cpus), cmp.Compare(a.Wckey, b.Wckey))
	})
}
