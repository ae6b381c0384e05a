package sched

import (
	"maps"
	"math"
	"slices"

	"quad/internal/timeline"
)

// eagerTries is how often a search lays a job out whenever it might fit. After
// that it does so more rarely, which keeps it linear for shapes whose tally says
// little, at the price of a plan that may be later than it could be.
const eagerTries = 64

// manyEnds is how many bookings a search sees end at one instant before it asks
// whether those are enough, as a whole array may end together.
const manyEnds = 128

// plan is the earliest start of a head. It counts on preempting what it may.
//
// Its view is a cursor on the timeline, which rests just before the start, and
// offers follows what each machine offers there. So an event shows at once
// whether the job could start sooner, and the search resumes where it stopped.
type plan struct {
	view
	// booking is nil while plans ahead of this one leave no room at any time.
	booking *booking

	offers map[*machine]offer
	sum    tally
	// grew says that an offer has grown since the last search.
	grew bool
}

// planAhead makes the plans that a job must heed, where they are missing, and
// reports whether there are any. An owner's job has none: it holds nodes instead.
func (o *pool) planAhead(r rank, now int64) (planned bool) {
	for _, h := range o.heads {
		if !h.rank.before(r) {
			break
		}
		if planned = true; h.plan == nil && h.queue().condo == nil {
			h.plan = newPlan(h, now)
			h.plan.advance(now)
		}
	}
	return planned
}

// revisePlans drops the plans whose time has come, and brings others forward.
func (o *pool) revisePlans(now int64) {
	for _, h := range o.heads {
		if h.plan != nil {
			o.planAhead(h.rank, now) // a newcomer ahead may displace this plan
		}
		switch {
		case h.plan == nil:
		case h.plan.at() <= now:
			o.drop(h)
		case h.plan.grew && h.plan.hopeful():
			h.plan.advance(now)
		}
	}
}

// newPlan returns a plan with no start yet, and its cursor in the next second.
func newPlan(h *head, now int64) *plan {
	c := h.lane.class
	pl := &plan{view: view{class: c, rank: h.rank, self: h.rank.id, limit: h.span, sight: seesNoPrey}, offers: map[*machine]offer{}}
	pl.window = pl.windowAt(now + 1)
	for _, k := range c.partition.kinds {
		for o := range pl.vacancies(k) {
			pl.note(o.machine, o)
		}
	}
	pl.lookAtEnds(timeline.Present, now+1)
	return pl
}

func (pl *plan) at() int64 {
	if pl.booking == nil {
		return math.MaxInt64
	}
	return pl.booking.From
}

func (pl *plan) windowAt(begin int64) timeline.Window {
	return timeline.Window{From: begin, Until: reachOf(begin, pl.limit)}
}

// hopeful is false when the job cannot start at the cursor.
func (pl *plan) hopeful() bool { return pl.class.enough(pl.sum) && pl.licensed() }

// holdsOn reports whether a machine still has room for its part of the plan.
func (pl *plan) holdsOn(m *machine) bool {
	part := partOn(pl.booking, m)
	if part.CPUs == 0 {
		return true
	}
	v := pl.view
	v.window = pl.booking.Window
	return v.room(m).Covers(part)
}

// look notes what a machine offers at the cursor.
func (pl *plan) look(m *machine) {
	if m.license {
		pl.grew = pl.grew || pl.class.uses(m)
	} else if pl.class.allows(m) {
		pl.note(m, pl.offer(m))
	}
}

func (pl *plan) note(m *machine, is offer) {
	c, was := pl.class, pl.offers[m]
	if was == is {
		return
	}
	pl.sum = c.with(c.with(pl.sum, was, -1), is, 1)
	pl.grew = pl.grew || is.tasks > was.tasks || is.gpus > was.gpus
	if is.machine == nil {
		delete(pl.offers, m)
	} else {
		pl.offers[m] = is
	}
}

func (pl *plan) lookAtParts(b *booking) {
	for _, part := range b.Parts {
		pl.look(pl.class.partition.pool.slots[part.Node])
	}
}

// lookAtEnds looks at the machines where a booking ends in a span of time.
func (pl *plan) lookAtEnds(after, through int64) {
	for b := range pl.class.partition.pool.line.EndingAfter(after) {
		if b.Until > through {
			return
		}
		pl.lookAtParts(b)
	}
}

// seek moves the cursor.
func (pl *plan) seek(to int64) {
	from := pl.window.From
	pl.window = pl.windowAt(to)
	if to < from && len(pl.offers) <= manyEnds { // going back, no machine comes to offer more
		for m := range pl.offers {
			pl.look(m)
		}
		return
	}
	pl.lookAtEnds(min(from, to), max(from, to))
}

// advance moves the plan to an earlier start, if there is one. A job that is
// overdue is expected to end in the next second.
func (pl *plan) advance(now int64) {
	o := pl.class.partition.pool
	for pl.hopeful() && pl.window.From > now+1 {
		pl.seek(max(o.line.LastEnd(pl.window.From), now+2) - 1)
	}
	if pl.window.From <= now {
		pl.seek(now + 1)
	}
	if portions := pl.search(); portions != nil {
		pl.book(portions)
	}
	if pl.booking != nil {
		pl.seek(pl.at() - 1)
	}
	pl.grew = false
}

// search moves the cursor on, from one end of a booking to the next, until the
// job fits. It returns nil if that is no sooner than planned.
func (pl *plan) search() []portion {
	tries, ends := 0, 0
	for b := range pl.class.partition.pool.line.EndingAfter(pl.window.From) {
		if b.Until >= pl.at() {
			break
		}
		if b.Until > pl.window.From {
			if pl.hopeful() && (tries < eagerTries || ends >= len(pl.offers)) {
				if portions := pl.layOut(); portions != nil {
					return portions
				}
				tries, ends = tries+1, 0
			}
			pl.window = pl.windowAt(b.Until)
		}
		pl.lookAtParts(b)
		if ends++; ends%manyEnds == 0 && tries < eagerTries && pl.hopeful() {
			if portions := pl.layOut(); portions != nil {
				return portions
			}
			tries++
		}
	}
	if pl.window.From >= pl.at() || !pl.hopeful() {
		return nil
	}
	return pl.layOut()
}

// layOut places the job at the cursor, or returns nil.
func (pl *plan) layOut() []portion {
	// An offer shrinks unseen when the window slides into a plan ahead of this one.
	for m := range pl.offers {
		pl.look(m)
	}
	if !pl.hopeful() {
		return nil
	}
	look := surveyOf(slices.Collect(maps.Values(pl.offers)))
	return pl.class.underFewSwitches(pl.class.place(look), look)
}

// book makes the cursor the planned start.
func (pl *plan) book(portions []portion) {
	c, old := pl.class, pl.booking
	pl.booking = &booking{
		Window: timeline.Window{From: pl.window.From, Until: endOf(pl.window.From, pl.limit)},
		Parts:  make([]timeline.Part, len(portions)),
		Tag:    tag{partition: c.partition, user: c.user, private: c.private(), plan: pl},
	}
	for i, p := range portions {
		pl.booking.Parts[i] = timeline.Part{Node: p.on.machine.slot, Amount: c.amountOn(p)}
	}
	for _, l := range c.licenses {
		pl.booking.Parts = append(pl.booking.Parts, timeline.Part{Node: l.slot, Amount: timeline.Amount{CPUs: l.count}})
	}
	if old == nil {
		c.partition.pool.book(pl.booking)
	} else {
		c.partition.pool.replace(old, pl.booking)
	}
}
