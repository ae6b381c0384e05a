package job

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"quad/internal/hostlist"
)

// MaxIndex is the highest array index that any site can allow.
const MaxIndex = 4_000_000

// maxOverlap bounds the work that overlapping ranges can cause.
const maxOverlap = 4 * MaxIndex

// ParseIndexes reads a list of indexes and ranges, such as "1,4,10-20:2", with
// or without brackets around it.
func ParseIndexes(text string) (*Indexes, error) {
	list := text
	if strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]") {
		list = list[1 : len(list)-1]
	}
	set := &Indexes{}
	for item := range strings.SplitSeq(list, ",") {
		r, err := parseRange(item)
		if err != nil {
			return nil, err
		}
		set.Ranges = append(set.Ranges, r)
	}
	if len(set.Ranges) == 1 {
		return set, nil
	}
	if !slices.ContainsFunc(set.Ranges, func(r *Range) bool { return r.Step > 1 }) {
		return mergeRuns(set.Ranges), nil
	}
	if set.Len() > maxOverlap {
		return nil, errors.New("the ranges of the array repeat one another too often; name each index once")
	}
	return IndexesOf(slices.Values(slices.Compact(slices.Sorted(set.All())))), nil
}

// mergeRuns joins ranges whose step is one, without visiting their indexes.
func mergeRuns(runs []*Range) *Indexes {
	slices.SortFunc(runs, func(a, b *Range) int { return cmp.Compare(a.First, b.First) })
	merged := runs[:1]
	for _, r := range runs[1:] {
		if last := merged[len(merged)-1]; r.First <= last.Last+1 {
			last.Last = max(last.Last, r.Last)
		} else {
			merged = append(merged, r)
		}
	}
	return &Indexes{Ranges: merged}
}

func parseRange(item string) (*Range, error) {
	span, stride, hasStep := strings.Cut(item, ":")
	low, high, isRange := strings.Cut(span, "-")
	if !isRange {
		high = low
	}
	if !hasStep {
		stride = "1"
	}
	first, err1 := strconv.ParseUint(low, 10, 64)
	last, err2 := strconv.ParseUint(high, 10, 64)
	step, err3 := strconv.ParseUint(stride, 10, 31)
	switch {
	case errors.Join(err1, err2, err3) != nil || first > last || step == 0:
		return nil, fmt.Errorf("%.40q is not an index or a rising range such as 0-9 or 0-20:4", item)
	case last > MaxIndex:
		return nil, fmt.Errorf("the index %d is above %d, the highest that any site allows", last, MaxIndex)
	}
	return &Range{First: uint32(first), Last: uint32(last - (last-first)%step), Step: uint32(step)}, nil
}

// Index returns the set that holds i alone.
func Index(i uint32) *Indexes { return &Indexes{Ranges: []*Range{{First: i, Last: i, Step: 1}}} }

// IndexesOf collects indexes that are in ascending order. It returns nil for none.
func IndexesOf(ascending iter.Seq[uint32]) *Indexes {
	var ranges []*Range
	for i := range ascending {
		if n := len(ranges); n > 0 && ranges[n-1].Last+1 == i {
			ranges[n-1].Last = i
		} else {
			ranges = append(ranges, &Range{First: i, Last: i, Step: 1})
		}
	}
	return indexesIn(ranges)
}

func indexesIn(ranges []*Range) *Indexes {
	if len(ranges) == 0 {
		return nil
	}
	return &Indexes{Ranges: ranges}
}

// Valid reports whether a set that came from outside keeps the type's rules.
func (s *Indexes) Valid() bool {
	for i, r := range s.Ranges {
		if r == nil || r.Step == 0 || r.Step > 1<<31 || r.First > r.Last || r.Last > MaxIndex ||
			(r.Last-r.First)%r.Step != 0 || (i > 0 && r.First <= s.Ranges[i-1].Last) {
			return false
		}
	}
	return len(s.Ranges) > 0
}

// Len is the number of indexes.
func (s *Indexes) Len() int {
	n := 0
	for _, r := range s.GetRanges() {
		n += int((r.Last-r.First)/r.Step) + 1
	}
	return n
}

// First is the lowest index.
func (s *Indexes) First() uint32 { return s.Ranges[0].First }

// Last is the highest index.
func (s *Indexes) Last() uint32 { return s.Ranges[len(s.Ranges)-1].Last }

// All yields the indexes in ascending order.
func (s *Indexes) All() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for _, r := range s.GetRanges() {
			for i := r.First; i <= r.Last; i += r.Step {
				if !yield(i) {
					return
				}
			}
		}
	}
}

func (s *Indexes) find(i uint32) (at int, found bool) {
	ranges := s.GetRanges()
	at = sort.Search(len(ranges), func(k int) bool { return ranges[k].Last >= i })
	return at, at < len(ranges) && ranges[at].First <= i && (i-ranges[at].First)%ranges[at].Step == 0
}

// Has reports whether i is in the set. A nil set is empty.
func (s *Indexes) Has(i uint32) bool {
	_, found := s.find(i)
	return found
}

// Without returns the set less one index, or nil if that leaves none.
func (s *Indexes) Without(i uint32) *Indexes {
	at, found := s.find(i)
	if !found {
		return s
	}
	r := s.Ranges[at]
	var parts []*Range
	if i > r.First {
		parts = append(parts, &Range{First: r.First, Last: i - r.Step, Step: r.Step})
	}
	if i < r.Last {
		parts = append(parts, &Range{First: i + r.Step, Last: r.Last, Step: r.Step})
	}
	if at == 0 && parts == nil {
		return indexesIn(s.Ranges[1:])
	}
	return indexesIn(slices.Concat(s.Ranges[:at], parts, s.Ranges[at+1:]))
}

// Where returns the indexes for which keep is true, or nil for none.
func (s *Indexes) Where(keep func(uint32) bool) *Indexes {
	return IndexesOf(func(yield func(uint32) bool) {
		for i := range s.All() {
			if keep(i) && !yield(i) {
				return
			}
		}
	})
}

// Intersect returns the indexes that are in both sets, or nil for none.
func (s *Indexes) Intersect(other *Indexes) *Indexes {
	if other.Len() < s.Len() {
		return other.Where(s.Has)
	}
	return s.Where(other.Has)
}

// Text writes the set as ParseIndexes reads it.
func (s *Indexes) Text() string {
	var text []byte
	for i, r := range s.GetRanges() {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendUint(text, uint64(r.First), 10)
		if r.Last > r.First {
			text = strconv.AppendUint(append(text, '-'), uint64(r.Last), 10)
			if r.Step > 1 {
				text = strconv.AppendUint(append(text, ':'), uint64(r.Step), 10)
			}
		}
	}
	return string(text)
}

// ParseRef reads "12", "12_3", "12_[3-5,9]" or "12_*". A throttle, as listings
// print it, is passed over.
func ParseRef(text string) (*Ref, error) {
	number, tasks, hasTasks := strings.Cut(text, "_")
	id, err := strconv.ParseUint(number, 10, 63)
	if err != nil || id == 0 {
		return nil, fmt.Errorf("%.40q is not a job ID; write it like 12, 12_3 or 12_[3-5]", text)
	}
	ref := &Ref{Id: id}
	if hasTasks && tasks != "*" {
		if list, throttle, found := strings.Cut(tasks, "%"); found {
			tasks = list + strings.TrimLeft(throttle, "0123456789")
		}
		if ref.Tasks, err = ParseIndexes(tasks); err != nil {
			return nil, fmt.Errorf("job %d: %w", id, err)
		}
	}
	return ref, nil
}

// ParseRefs reads references separated by commas or spaces.
func ParseRefs(list string) ([]*Ref, error) {
	var refs []*Ref
	for _, text := range hostlist.Split(list) {
		ref, err := ParseRef(text)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// Label writes the reference as ParseRef reads it.
func (r *Ref) Label() string {
	switch r.Tasks.Len() {
	case 0:
		return strconv.FormatUint(r.Id, 10)
	case 1:
		return fmt.Sprintf("%d_%d", r.Id, r.Tasks.First())
	}
	return fmt.Sprintf("%d_[%s]", r.Id, r.Tasks.Text())
}
