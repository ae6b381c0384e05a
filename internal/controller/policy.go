package controller

import (
	"context"

	"quad/internal/accounting"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/fairshare"
	"quad/internal/refusal"
	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/workspace"
)

// relearned is how many ended jobs the responsive policy learns from again at a restart.
const relearned = 20_000

// loadCore builds a core from what the store holds.
func (c *Controller) loadCore(ctx context.Context, settings *site.Settings) (*cluster.Cluster, error) {
	saved, err := c.Store.Load(ctx)
	if err == nil && settings.Policy.Order == sched.Responsive {
		saved.Lessons, err = c.Store.Latest(ctx, relearned)
	}
	if err != nil {
		return nil, err
	}
	return cluster.Load(settings, saved, now()), nil
}

// checkSettings refuses to start under settings that contradict the stored records.
func (c *Controller) checkSettings() error {
	if err := c.core.Check(); err != nil {
		return refusal.New(refusal.Code_Invalid, "%s contradicts the stored accounts, reservations or condos: %v", c.Home.Settings(), err).
			WithHint("to change those, start with the earlier settings first")
	}
	return nil
}

// GetRecords returns the administrators' records.
func (c *Controller) GetRecords(_ context.Context, caller cluster.Caller, _ *api.GetRecordsRequest) (*api.Records, error) {
	reply := &api.Records{User: caller.User}
	if err := c.read(func() error { reply.LicensesInUse = c.core.LicensesInUse(); return nil }); err != nil {
		return nil, err
	}
	view := c.View()
	reply.Records, reply.Version, reply.Cluster, reply.Now = view.Layout.Tree.Records, view.RecordsVersion, view.Settings.Cluster, now()
	reply.MayChange = cluster.CheckOperator(caller, view.Layout.Tree) == nil
	return reply, nil
}

// ChangeRecords replaces the records, and returns once they are on the disk.
func (c *Controller) ChangeRecords(_ context.Context, caller cluster.Caller, request *api.ChangeRecordsRequest) (*api.ChangeRecordsReply, error) {
	return once(c, caller, request.Key, func() (*api.ChangeRecordsReply, error) {
		reply, err := c.core.ChangeRecords(caller, request)
		if err == nil && !request.TestOnly {
			c.Log.Info("records changed", "user", caller.User, "version", reply.Version)
		}
		return reply, err
	})
}

// GetShares returns the fair-share tree.
func (c *Controller) GetShares(_ context.Context, caller cluster.Caller, _ *api.GetSharesRequest) (*api.Shares, error) {
	var view *cluster.View
	var usage *workspace.Usage
	if err := c.read(func() error { view, usage = c.core.View(), c.core.Usage(); return nil }); err != nil {
		return nil, err
	}
	return &api.Shares{
		List: fairshare.Shares(view.Layout.Tree, usage), Cluster: view.Settings.Cluster, Now: usage.AsOf, User: caller.User,
		Policy: policyOf(view), Capacity: accounting.Capacity(view.Layout.Nodes),
	}, nil
}

func policyOf(view *cluster.View) *api.Policy {
	p, w := view.Settings.Policy, view.Weights()
	shown := &api.Policy{
		Order: string(p.Order), MaxAge: p.MaxAge, HalfLife: max(p.HalfLife, 0), CalcPeriod: p.CalcPeriod, BackfillDepth: uint32(max(p.Depth, 1)), Promise: p.Promise,
		AgeWeight: w.Age, AssociationWeight: w.Association, FairShareWeight: w.FairShare, JobSizeWeight: w.JobSize, PartitionWeight: w.Partition, QosWeight: w.QOS,
	}
	for _, e := range [...]struct {
		word string
		on   bool
	}{{"associations", p.Enforce.Associations}, {"limits", p.Enforce.Limits}, {"qos", p.Enforce.QOS}} {
		if e.on {
			shown.Enforce = append(shown.Enforce, e.word)
		}
	}
	return shown
}

// ListPriorities sends the factors of the selected jobs that wait for the scheduler.
func (c *Controller) ListPriorities(_ context.Context, caller cluster.Caller, request *api.ListPrioritiesRequest, send func(*api.PriorityPage) error) error {
	selector, err := c.selector(caller, request.Filter, nil)
	if err != nil {
		return err
	}
	view := c.View()
	page, size := &api.PriorityPage{Cluster: view.Settings.Cluster, Policy: policyOf(view)}, 0
	for j := range view.Select(selector) {
		factors := view.Factors(j)
		if factors == nil {
			continue
		}
		if len(page.Jobs) == pageJobs || size >= pageBytes {
			if err := send(page); err != nil {
				return err
			}
			page, size = &api.PriorityPage{}, 0
		}
		shown := &shownJob{}
		size += shown.set(view, j, nil)
		page.Jobs = append(page.Jobs, &api.JobPriority{Job: &shown.job, Factors: factors})
	}
	return send(page)
}
