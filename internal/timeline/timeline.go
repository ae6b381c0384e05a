// Package timeline answers "what is free, when" for a fixed set of nodes.
//
// It holds bookings, each of which takes parts of some nodes for a window of
// time. It reads no clock and refuses no booking: the caller asks what is free
// before adding one. One goroutine owns a Timeline.
package timeline

import (
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/tidwall/btree"
)

// Present is the From of a window that has already begun. It precedes every
// instant, so a begun booking counts in the present even when it is overdue.
const Present = math.MinInt64

// Window is the time from From up to, but not including, Until.
type Window struct{ From, Until int64 }

func (w Window) overlaps(other Window) bool { return w.From < other.Until && other.From < w.Until }

// Part is what a booking takes of one node.
type Part struct {
	Node int
	Amount
}

// Booking takes parts of nodes for a window. It must not change while it is on
// a timeline.
type Booking[T any] struct {
	Window
	// Parts names no node twice.
	Parts []Part
	// Tag is the caller's own, to tell bookings apart in queries.
	Tag T

	serial uint64
}

// claim is a booking's part, as its node keeps it.
type claim[T any] struct {
	until   int64
	amount  Amount
	booking *Booking[T]
}

// track is one node's bookings.
type track[T any] struct {
	capacity Amount
	held     Amount     // the sum of begun
	begun    []claim[T] // by end
	coming   []claim[T]
}

// end places a booking in the order of ends.
type end[T any] struct {
	until   int64
	serial  uint64
	booking *Booking[T]
}

// Timeline holds bookings tagged with a T.
type Timeline[T any] struct {
	tracks []track[T]
	ends   *btree.BTreeG[end[T]]
	serial uint64
}

// New returns an empty timeline. Nodes are known by their index in capacities.
func New[T any](capacities []Amount) *Timeline[T] {
	t := &Timeline[T]{tracks: make([]track[T], len(capacities))}
	for i, capacity := range capacities {
		t.tracks[i].capacity = capacity
	}
	t.ends = btree.NewBTreeGOptions(func(a, b end[T]) bool {
		return a.until < b.until || a.until == b.until && a.serial < b.serial
	}, btree.Options{NoLocks: true})
	return t
}

// Add puts a booking on the timeline.
func (t *Timeline[T]) Add(b *Booking[T]) {
	t.serial++
	b.serial = t.serial
	t.ends.Set(end[T]{b.Until, b.serial, b})
	for _, part := range b.Parts {
		k, c := &t.tracks[part.Node], claim[T]{b.Until, part.Amount, b}
		if b.From != Present {
			k.coming = append(k.coming, c)
			continue
		}
		at := sort.Search(len(k.begun), func(i int) bool { return k.begun[i].until > b.Until })
		k.begun = slices.Insert(k.begun, at, c)
		k.held = k.held.Plus(part.Amount)
	}
}

// Remove takes off a booking that was added.
func (t *Timeline[T]) Remove(b *Booking[T]) {
	t.ends.Delete(end[T]{until: b.Until, serial: b.serial})
	for _, part := range b.Parts {
		k := &t.tracks[part.Node]
		if b.From != Present {
			k.coming = without(k.coming, b)
			continue
		}
		k.begun = without(k.begun, b)
		k.held = k.held.Minus(part.Amount)
		if part.GPUs != 0 {
			for _, c := range k.begun { // another booking may name the same GPU
				k.held.GPUs |= c.amount.GPUs
			}
		}
	}
}

func without[T any](claims []claim[T], b *Booking[T]) []claim[T] {
	at := slices.IndexFunc(claims, func(c claim[T]) bool { return c.booking == b })
	return slices.Delete(claims, at, at+1)
}

// Held returns what the begun bookings take of a node, and how many they are.
func (t *Timeline[T]) Held(node int) (amount Amount, bookings int) {
	return t.tracks[node].held, len(t.tracks[node].begun)
}

// Free returns what a node has free throughout a window. Every begun booking
// counts, and of those still to come, the ones for which heed is true.
func (t *Timeline[T]) Free(node int, w Window, heed func(*T) bool) Amount {
	k := &t.tracks[node]
	if w.From == Present && len(k.coming) == 0 {
		return k.capacity.Minus(k.held)
	}
	return k.capacity.Minus(k.peak(w, nil, heed))
}

// Peak returns the most of each resource that the bookings for which match is
// true, begun or not, take of a node during a window.
func (t *Timeline[T]) Peak(node int, w Window, match func(*T) bool) Amount {
	return t.tracks[node].peak(w, match, match)
}

// peak looks only at the window's start and where a booking begins, since use
// rises nowhere else. A nil begun counts every begun booking.
func (k *track[T]) peak(w Window, begun, coming func(*T) bool) Amount {
	most := k.takenAt(w.From, begun, coming)
	for _, c := range k.coming {
		if b := c.booking; b.From > w.From && b.overlaps(w) && coming(&b.Tag) {
			most = most.envelope(k.takenAt(b.From, begun, coming))
		}
	}
	return most
}

func (k *track[T]) takenAt(instant int64, begun, coming func(*T) bool) Amount {
	if instant == Present && begun == nil {
		return k.held
	}
	var sum Amount
	for i := len(k.begun) - 1; i >= 0 && k.begun[i].until > instant; i-- {
		if c := &k.begun[i]; begun == nil || begun(&c.booking.Tag) {
			sum = sum.Plus(c.amount)
		}
	}
	for _, c := range k.coming {
		if c.booking.From <= instant && instant < c.until && coming(&c.booking.Tag) {
			sum = sum.Plus(c.amount)
		}
	}
	return sum
}

// EndingAfter yields the bookings that end after an instant, soonest first.
// The timeline must not change meanwhile.
func (t *Timeline[T]) EndingAfter(instant int64) iter.Seq[*Booking[T]] {
	return func(yield func(*Booking[T]) bool) {
		t.ends.Ascend(end[T]{until: instant, serial: math.MaxUint64}, func(e end[T]) bool { return yield(e.booking) })
	}
}

// LastEnd returns the latest instant, up to and including limit, at which a
// booking ends. It is Present if there is none.
func (t *Timeline[T]) LastEnd(limit int64) int64 {
	last := int64(Present)
	t.ends.Descend(end[T]{until: limit, serial: math.MaxUint64}, func(e end[T]) bool {
		last = e.until
		return false
	})
	return last
}

// Begun yields the begun bookings of a node, latest end first. The timeline must
// not change meanwhile.
func (t *Timeline[T]) Begun(node int) iter.Seq[*Booking[T]] {
	return func(yield func(*Booking[T]) bool) {
		for _, c := range slices.Backward(t.tracks[node].begun) {
			if !yield(c.booking) {
				return
			}
		}
	}
}
