package sched

import (
	"iter"

	"quad/internal/timeline"
	"quad/internal/timespec"
)

// forever is when a job with no time limit ends, as far as plans go. A plan for
// the job after it begins then, and ends at twice forever, and so on.
const forever = 1 << 40

// endOf returns when a job with a time limit ends, if it begins at an instant.
func endOf(begin, limit int64) int64 {
	if limit == timespec.Unlimited {
		return (begin/forever + 1) * forever
	}
	return begin + limit
}

// reachOf is endOf, but a job with no limit reaches into the plans that await
// other such jobs. Otherwise a stream of small ones could starve a wide one.
func reachOf(begin, limit int64) int64 {
	if limit == timespec.Unlimited {
		return endOf(begin, limit) + 1
	}
	return endOf(begin, limit)
}

// tag describes a booking's job.
type tag struct {
	partition *partition
	user      int64
	// private keeps other users off the job's nodes.
	private bool
	// planned is set, with rank, for a plan.
	planned bool
	rank    rank
}

type booking = timeline.Booking[tag]

// view is the timeline as one waiting job sees it, for one window.
type view struct {
	class  *class
	rank   rank
	window timeline.Window
}

// viewNow is for a job that begins now. With a limit of zero it sees no plans.
func viewNow(c *class, r rank, now, limit int64) view {
	return view{c, r, timeline.Window{From: timeline.Present, Until: reachOf(now, limit)}}
}

// heeds reports whether the job must keep clear of a booking.
func (v *view) heeds(t *tag) bool {
	return !t.planned || t.rank.before(v.rank) && t.rank.id != v.rank.id
}

// room returns what the job may have of a machine.
func (v *view) room(m *machine) timeline.Amount {
	if !m.up {
		return timeline.Amount{}
	}
	c, line := v.class, m.pool.line
	if c.private() || m.private > 0 {
		strangers := func(t *tag) bool { return v.heeds(t) && t.user != c.user && (t.private || c.private()) }
		if line.Peak(m.slot, v.window, strangers).CPUs > 0 {
			return timeline.Amount{}
		}
	}
	free := line.Free(m.slot, v.window, v.heeds)
	if p := c.partition; p.MaxCpusPerNode > 0 && !c.exclusive {
		siblings := func(t *tag) bool { return v.heeds(t) && t.partition == p }
		free.CPUs = min(free.CPUs, int64(p.MaxCpusPerNode)-line.Peak(m.slot, v.window, siblings).CPUs)
	}
	return free
}

func (v *view) offer(m *machine) offer { return v.class.offerOn(m, v.room(m)) }

// vacancies surveys the machines that have room now, fullest first.
func (v *view) vacancies(k *kind) iter.Seq[offer] {
	return func(yield func(offer) bool) {
		ask := func(m *machine) bool {
			o := v.offer(m)
			return o.machine == nil || yield(o)
		}
		if v.class.onlyListed {
			for _, m := range v.class.listed {
				if m.kind == k && !ask(m) {
					return
				}
			}
			return
		}
		least := v.class.least
		if v.class.exclusive {
			least.cpus = k.cpus
		}
		// The index is by GPUs and then CPUs, so seek once for each number of GPUs.
		for more, most := true, k.gpus[""].Len(); more && least.gpus <= most; least.gpus++ {
			k.vacant.Ascend(least, func(at vacancy) bool {
				if at.gpus > least.gpus {
					return false
				}
				more = at.memory < least.memory || ask(at.machine)
				return more
			})
		}
	}
}

// place lays out a job that begins now, or returns nil.
func (v *view) place() []portion { return v.class.place(v.vacancies) }
