package cluster

import (
	"cmp"
	"slices"

	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// Usage is stored now and then, as it stands at one instant, in the same commit
// as the jobs that it counts. What jobs used after that instant is charged again
// from their records at a restart, so nothing is lost and nothing counts twice.

const (
	// Usage is stored after this many attempts have ended, or as many as there
	// are members if that is more, so that its cost for each job is bounded.
	usageEveryJobs = 1000
	// It is also stored with any commit this long after the last.
	usageEvery = 5 * timespec.Minute
)

// Usage returns what has been used up to the present, at a cost that grows with
// the number of members.
func (c *Cluster) Usage() *workspace.Usage {
	usage := c.scheduler().Usage()
	usage.AsOf = c.now
	return usage
}

// offerUsage adds the usage to changes that are to be stored, if that is due.
func (c *Cluster) offerUsage(changes *Changes) {
	c.endedSinceUsage += len(changes.History)
	overdue := c.endedSinceUsage >= max(usageEveryJobs, c.tree.MemberCount()) || c.now-c.usageStoredAt >= usageEvery
	if c.usageIsDue || (overdue && changes.NeedStoring()) {
		changes.Usage = c.Usage()
		c.usageIsDue, c.usageStoredAt, c.endedSinceUsage = false, c.now, 0
	}
}

// forgetUsage drops the usage of the QOS, members and workspaces named.
func (c *Cluster) forgetUsage(named []*workspace.Consumption) {
	if len(named) == 0 {
		return
	}
	type owner struct{ workspace, user, qos string }
	forget := map[owner]bool{}
	for _, n := range named {
		forget[owner{n.GetWorkspace(), n.GetUser(), n.GetQos()}] = true
	}
	usage := c.Usage()
	usage.List = slices.DeleteFunc(usage.List, func(used *workspace.Consumption) bool {
		found := forget[owner{used.Workspace, used.User, used.Qos}]
		for w := range c.tree.Lineage(used.Workspace) {
			found = found || forget[owner{workspace: w.Id}]
		}
		return found
	})
	c.scheduler().SetUsage(usage)
}

// replay takes a new scheduler from the instant of the stored usage to the
// present, through the runs of the attempts that have ended since and of the
// jobs that still hold their nodes.
func (c *Cluster) replay(since int64, ended []*job.Job) {
	type event struct {
		at   int64
		ends bool
		job  *job.Job
	}
	var events []event
	for _, j := range ended {
		if from, to := max(j.StartedAt, since), min(j.EndedAt, c.now); j.Allocation != nil && from < to {
			events = append(events, event{from, false, j}, event{to, true, j})
		}
	}
	for j := range c.queue.All() {
		if active(j) {
			events = append(events, event{min(max(j.StartedAt, since), c.now), false, j})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	for _, e := range events {
		if c.sched.Advance(e.at); e.ends {
			c.sched.Release(e.job.Id)
		} else {
			c.sched.Occupy(e.job, e.at)
		}
	}
	c.sched.Advance(c.now)
}
