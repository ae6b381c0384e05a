package controller

import (
	"context"
	"iter"

	"quad/internal/accounting"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
)

// attempts yields every selected attempt that existed during a span.
func (c *Controller) attempts(ctx context.Context, view *snapshot, caller cluster.Caller, filter *api.Filter, since, until int64) iter.Seq2[*job.Job, error] {
	return c.jobs(ctx, view, caller, &api.ListJobsRequest{Filter: filter, Scope: api.ListJobsRequest_HISTORY, Since: since, Until: until, AllAttempts: true})
}

// SumUsage adds up what jobs held during a span of time.
func (c *Controller) SumUsage(ctx context.Context, caller cluster.Caller, request *api.SumUsageRequest) (*api.UsageReport, error) {
	view := c.published.Load()
	reply := &api.UsageReport{Cluster: view.Settings.Cluster, Now: now(), Capacity: accounting.Capacity(view.Layout.Nodes)}
	sums, err := accounting.NewSums(request, reply.Now)
	if err != nil {
		return nil, err
	}
	for j, err := range c.attempts(ctx, view, caller, request.Filter, request.Since, request.Until) {
		if err == nil {
			err = sums.Add(j)
		}
		if err != nil {
			return nil, err
		}
	}
	reply.Rows = sums.Rows()
	return reply, nil
}

// GetCondoReport says how each condo fared during a span of time.
func (c *Controller) GetCondoReport(ctx context.Context, caller cluster.Caller, request *api.CondoReportRequest) (*api.CondoReport, error) {
	view := c.published.Load()
	reply := &api.CondoReport{Cluster: view.Settings.Cluster, Now: now(), Promise: view.Settings.Policy.Promise}
	span, err := accounting.SpanOf(request.Since, request.Until, reply.Now)
	if err != nil || len(view.Layout.Tree.Condos) == 0 {
		return reply, err
	}
	report := accounting.NewCondos(view.Layout.Tree.Condos, view.Layout.Nodes, view.Settings.NodeCostPerYear, span, reply.Now)
	for j, err := range c.attempts(ctx, view, caller, nil, span.Since, span.Until) {
		if err != nil {
			return nil, err
		}
		report.Add(j)
	}
	reply.Condos = report.Accounts()
	return reply, nil
}
