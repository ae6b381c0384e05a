package fairshare

import (
	"math"
	"slices"
)

// Flow is usage that grows at a steady rate, and decays. The zero Flow has none.
type Flow struct {
	value, rate float64
	asOf        int64
	// lifetime is the time in which it decays to 1/e; zero for never.
	lifetime float64
}

// NewFlow returns a flow that stands at a value. A half-life that is not
// positive means that it never decays.
func NewFlow(value float64, now, halfLife int64) Flow {
	return Flow{value: value, asOf: now, lifetime: float64(max(halfLife, 0)) / math.Ln2}
}

// over returns what is left of a value after some time, with what a rate has added.
func (f *Flow) over(value, rate float64, seconds int64) float64 {
	if seconds <= 0 || f.lifetime == 0 {
		return value + rate*float64(max(seconds, 0))
	}
	lost := -math.Expm1(-float64(seconds) / f.lifetime)
	return value*(1-lost) + rate*f.lifetime*lost
}

// At returns the usage at an instant no earlier than the last change.
func (f *Flow) At(now int64) float64 { return f.over(f.value, f.rate, now-f.asOf) }

// dust is the rounding error that a rate may be left with when all its jobs have gone.
const dust = 1e-6

// Add raises the rate as from an instant up to now. A negative rate lowers it.
func (f *Flow) Add(rate float64, from, now int64) {
	f.Set(f.At(now)+f.over(0, rate, now-from), now)
	if f.rate += rate; f.rate < dust {
		f.rate = 0
	}
}

// Set replaces the usage so far, and keeps the rate.
func (f *Flow) Set(value float64, now int64) { f.value, f.asOf = value, max(f.asOf, now) }

// pageSize is how many flows are copied together.
const pageSize = 32

// flowList is a list of flows that shares with its copies what has not changed.
type flowList struct {
	pages []*[pageSize]Flow
	// private says, of each page, that no copy has it.
	private []bool
}

func (l *flowList) at(i int, now int64) float64 { return l.pages[i/pageSize][i%pageSize].At(now) }

// edit returns a flow that may be changed until the next copy. The place after
// the last holds a new one.
func (l *flowList) edit(i int) *Flow {
	page := i / pageSize
	if page == len(l.pages) {
		l.pages, l.private = append(l.pages, new([pageSize]Flow)), append(l.private, true)
	} else if !l.private[page] {
		l.pages[page], l.private[page] = new(*l.pages[page]), true
	}
	return &l.pages[page][i%pageSize]
}

// frozen returns a copy that must not be edited.
func (l *flowList) frozen() flowList {
	clear(l.private)
	return flowList{pages: slices.Clone(l.pages)}
}
