package controller

import (
	"context"
	"os"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/refusal"
	"quad/internal/version"
)

// GetCluster describes the cluster.
func (c *Controller) GetCluster(_ context.Context, _ cluster.Caller, request *api.GetClusterRequest) (*api.Cluster, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	reply := &api.Cluster{Version: version.Quad, ControllerHost: host, StartedAt: c.startedAt, Now: now()}
	if request.Nodes {
		if err := c.read(func() error { reply.Nodes = c.core.Nodes(); return nil }); err != nil {
			return nil, err
		}
	}
	view := c.published.Load()
	reply.Name, reply.Partitions = view.Settings.Cluster, view.Layout.Partitions
	reply.WaitingJobs, reply.RunningJobs = view.Waiting, view.Active
	if view.trouble != nil {
		reply.Trouble = view.trouble.Error()
	}
	if jobs := view.Settings.Jobs; request.Settings {
		reply.Settings = &api.Settings{
			Path: c.Home.Settings(), StateDir: string(c.Home), NodeTimeout: view.Settings.NodeTimeout,
			DefaultMemoryPerCpu: jobs.DefaultMemoryPerCPU, KillWait: jobs.KillWait, MaxArraySize: jobs.MaxArraySize, MaxJobs: jobs.MaxJobs,
			KeepListed: jobs.KeepListed, FirstJobId: jobs.FirstID, NextJobId: max(view.Counters.Job, jobs.FirstID), Requeue: jobs.Requeue,
			Policy: policyOf(view.View),
		}
	}
	return reply, nil
}

// UpdateNodes changes the state of nodes.
func (c *Controller) UpdateNodes(_ context.Context, caller cluster.Caller, request *api.UpdateNodesRequest) (*api.Done, error) {
	return &api.Done{}, c.write(func() error { return c.core.UpdateNodes(caller, request) })
}

// Fenced takes the fence program's word that nothing runs on a lost node.
func (c *Controller) Fenced(node string) error {
	return c.write(func() error { c.core.Fenced(node); return nil })
}

// UpdatePartition changes the state of a partition.
func (c *Controller) UpdatePartition(_ context.Context, _ cluster.Caller, request *api.UpdatePartitionRequest) (*api.Done, error) {
	return &api.Done{}, c.write(func() error { return c.core.UpdatePartition(request) })
}

// Reconfigure reads the settings file again.
func (c *Controller) Reconfigure(context.Context, cluster.Caller, *api.ReconfigureRequest) (*api.Done, error) {
	settings, err := c.LoadSettings()
	if err != nil {
		return nil, refusal.New(refusal.Code_Invalid, "%v", err)
	}
	return &api.Done{}, c.write(func() error { return c.core.Reconfigure(settings) })
}
