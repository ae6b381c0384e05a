package workspace

import (
	"slices"
	"time"
)

const day = 24 * 60 * 60

// days is the time from one occurrence to the next; zero if there is only one.
func (r Reservation_Repeat) days() int {
	switch r {
	case Reservation_DAILY:
		return 1
	case Reservation_WEEKLY:
		return 7
	}
	return 0
}

// Occurrence returns the first occurrence that ends after an instant, if there
// is one. A reservation repeats at the same time of day in zone.
func (r *Reservation) Occurrence(after int64, zone *time.Location) (start, end int64, ok bool) {
	days := r.Repeat.days()
	if days == 0 || after < r.End {
		return r.Start, r.End, after < r.End
	}
	first := time.Unix(r.Start, 0).In(zone)
	for n := int((after - r.End) / int64(days*day)); ; n++ {
		start = first.AddDate(0, 0, n*days).Unix()
		if end = start + r.End - r.Start; end > after {
			return start, end, true
		}
	}
}

// Overlaps reports whether two reservations hold at the same time after an instant.
func (r *Reservation) Overlaps(other *Reservation, after int64, zone *time.Location) bool {
	after = max(after, r.Start, other.Start)
	for horizon := after + 15*day; after < horizon; { // by then any pattern has repeated
		start, end, ok := r.Occurrence(after, zone)
		otherStart, otherEnd, otherOK := other.Occurrence(after, zone)
		if !ok || !otherOK {
			return false
		}
		if start < otherEnd && otherStart < end {
			return true
		}
		after = min(end, otherEnd)
	}
	return false
}

// MayUse reports whether a member's jobs may run in a reservation.
func (t *Tree) MayUse(r *Reservation, a Association) bool {
	return (len(r.Users) == 0 || slices.Contains(r.Users, a.User)) && (len(r.Workspaces) == 0 || t.Within(a.Workspace, r.Workspaces...))
}
