package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// The records that time alone acts on: reservations, and the terms of condos.

// termNotice is how long before a condo's term ends its owner is warned.
const termNotice = 90 * timespec.Day

// endingSoon reports whether a condo's owner is to be warned at that instant.
func endingSoon(condo *workspace.Condo, now int64) bool {
	return condo.GetEnd() > now && condo.End-termNotice <= now
}

// setCalendar works out when the records next need attention.
func (c *Cluster) setCalendar() {
	c.calendarAt = 0
	for _, r := range c.tree.Reservations {
		if r.Repeat == workspace.Reservation_ONCE {
			c.calendarAt = earlier(c.calendarAt, r.End)
		}
	}
	for _, condo := range c.tree.Condos {
		if at := condo.End - termNotice; at > c.noticesUntil {
			c.calendarAt = earlier(c.calendarAt, at)
		}
	}
}

// earlier returns the first of two instants, where zero is never.
func earlier(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// tendCalendar warns the owners whose notice has come due, and drops the
// reservations that are over.
func (c *Cluster) tendCalendar() {
	c.giveNotices()
	c.noticesUntil = c.now
	records := *c.tree.Records
	records.Reservations = slices.DeleteFunc(slices.Clone(records.Reservations), func(r *workspace.Reservation) bool {
		return r.Repeat == workspace.Reservation_ONCE && r.End <= c.now
	})
	if tree, err := workspace.NewTree(&records); err == nil { // no record rests on a reservation
		c.adoptRecords(tree)
	}
}

func (c *Cluster) giveNotices() {
	for _, condo := range c.tree.Condos {
		if endingSoon(condo, c.now) && !endingSoon(condo, c.noticesUntil) {
			c.note(Event{Kind: TermEnding, Condo: condo})
		}
	}
}

// noteShortTerms warns the owners whom a change of records leaves with less than the notice.
func (c *Cluster) noteShortTerms(tree *workspace.Tree) {
	for _, condo := range tree.Condos {
		known := func(old *workspace.Condo) bool { return old.Name == condo.Name && old.End == condo.End }
		if endingSoon(condo, c.now) && !slices.ContainsFunc(c.tree.Condos, known) {
			c.note(Event{Kind: TermEnding, Condo: condo})
		}
	}
}

// termWarnings tells a job's user of the entitlements that they are about to lose.
func (c *Cluster) termWarnings(spec *job.Spec) (warnings []string) {
	for _, condo := range c.tree.Condos {
		if endingSoon(condo, c.now) && c.tree.Shares(condo, workspace.Association{Workspace: spec.Account, User: spec.User}) {
			warnings = append(warnings, fmt.Sprintf("the term of %s's condo %s ends at %s; after that its jobs wait as open-access jobs do",
				condo.Workspace, condo.Name, timespec.Format(condo.End)))
		}
	}
	return warnings
}

// checkReservation refuses a new or moved reservation that is already over, or
// that running jobs reach into.
func (c *Cluster) checkReservation(r *workspace.Reservation) error {
	old := c.tree.Reservation(r.Name)
	switch {
	case old != nil && old.Start == r.Start && old.End == r.End && old.Repeat == r.Repeat && slices.Equal(old.Nodes, r.Nodes):
		return nil
	case r.Repeat == workspace.Reservation_ONCE && r.End <= c.now:
		return refusal.New(refusal.Code_Invalid, "the reservation %q would have ended at %s", r.Name, timespec.Format(r.End)).
			WithHint("give a later start or a longer duration")
	case r.IgnoreJobs:
		return nil
	}
	return c.scheduler().CheckRunning(r)
}

// markReserved sets the reservations in force on copies of the layout's nodes.
func (c *Cluster) markReserved(nodes []*node.Node) {
	for _, r := range c.tree.Reservations {
		if start, _, ok := r.Occurrence(c.now, c.settings.Policy.Zone); !ok || start > c.now {
			continue
		}
		for _, name := range r.Nodes {
			if m := c.machines[name]; m != nil {
				n := nodes[m.place]
				n.Reservation, n.Maintenance = cmp.Or(n.Reservation, r.Name), n.Maintenance || r.Maintenance
			}
		}
	}
}

// indexMaintenance lists the maintenance reservations by the partitions that they touch.
func (c *Cluster) indexMaintenance() {
	c.maintenance = map[string][]*workspace.Reservation{}
	for _, r := range c.tree.Reservations {
		for _, name := range r.Nodes {
			if m := c.machines[name]; m != nil && r.Maintenance {
				for _, p := range m.Partitions {
					if list := c.maintenance[p]; len(list) == 0 || list[len(list)-1] != r {
						c.maintenance[p] = append(list, r)
					}
				}
			}
		}
	}
}

// maintenanceAhead names a maintenance reservation that j would run into if it started now.
func (v *View) maintenanceAhead(j *job.Job) string {
	for _, p := range j.Spec.Partitions {
		for _, r := range v.maintenance[p] {
			start, _, ok := r.Occurrence(v.now, v.Settings.Policy.Zone)
			if ok && start < v.now+j.TimeLimit() && r.Name != j.Spec.Shape.GetReservation() {
				return r.Name
			}
		}
	}
	return ""
}
