package scontrol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/client"
	"quad/internal/hostlist"
	"quad/internal/node"
)

// setter records one key's value in a request of type R.
type setter[R any] func(request *R, value string) error

// assignment is one KEY=VALUE of an update.
type assignment struct{ key, value string }

// parseAssignments also takes "job 12" for "job=12", and "KEY+=N" for "KEY=+N".
func parseAssignments(args []string) ([]assignment, error) {
	if len(args) > 1 && !strings.Contains(args[0]+args[1], "=") {
		args = append([]string{args[0] + "=" + args[1]}, args[2:]...)
	}
	assignments := make([]assignment, len(args))
	for i, arg := range args {
		key, value, found := strings.Cut(arg, "=")
		if !found && strings.EqualFold(key, "Nice") {
			value = defaultNice
		} else if !found {
			return nil, fmt.Errorf("%.40q is not KEY=VALUE; put quotation marks around a value with spaces", arg)
		}
		name := strings.TrimRight(key, "+-")
		assignments[i] = assignment{name, key[len(name):] + keyword.Unquote(value)}
	}
	return assignments, nil
}

// apply records every assignment in a request that has not been sent yet.
func apply[R any](keys keyword.Vocabulary[setter[R]], assignments []assignment, request *R) error {
	for _, a := range assignments {
		set, err := keys.Find(a.key, "key")
		if err != nil {
			return err
		}
		if err := set(request, a.value); err != nil {
			return fmt.Errorf("%s: %w", a.key, err)
		}
	}
	return nil
}

func update(s *session, args []string) error {
	assignments, err := parseAssignments(args)
	if err != nil {
		return err
	}
	has := func(key string) bool {
		return slices.ContainsFunc(assignments, func(a assignment) bool { return keyword.Abbreviates(a.key, key) })
	}
	switch {
	case len(assignments) < 2:
	case has("JobId") || has("JobName") || has("Name"):
		return updateJobs(s, assignments)
	case has(reservationKey):
		return updateReservation(s, assignments)
	case has("NodeName") || has("Nodes") && !has("PartitionName"):
		return updateNodes(s, assignments)
	case has("PartitionName"):
		return updatePartition(s, assignments)
	}
	return errors.New("update needs JobId=, NodeName=, PartitionName= or ReservationName=, and something to change, as in JobId=12 TimeLimit=30")
}

const inSettings = `change it in the settings file, then run "scontrol reconfigure"`

func nodeKeys() keyword.Vocabulary[setter[api.UpdateNodesRequest]] {
	type request = api.UpdateNodesRequest
	return append(keyword.Vocabulary[setter[request]]{
		{Name: "NodeName,Nodes", Help: "the nodes to change", Meaning: func(r *request, v string) (err error) { r.Nodes, err = hostlist.Expand(v); return err }},
		{Name: "State", Help: "DRAIN, DOWN, RESUME or UNDRAIN", Meaning: func(r *request, v string) (err error) {
			r.Action, err = nodeActions().Find(v, "node state")
			return err
		}},
		{Name: "Reason", Help: "why the nodes are drained or down", Meaning: func(r *request, v string) error { r.Reason = v; return nil }},
		{Name: "Comment", Help: "any text", Meaning: func(r *request, v string) error { r.Comment = &v; return nil }},
	}, slices.Concat(
		keyword.Refuse[setter[request]]("Features AvailableFeatures ActiveFeatures Gres Weight", inSettings),
		keyword.Refuse[setter[request]]("NodeAddr NodeHostname", "a node's agent dials the controller, which needs no address"),
		keyword.Refuse[setter[request]]("ResumeAfter", "set State=RESUME when the time comes"),
		keyword.Refuse[setter[request]]("CpuBind Extra InstanceId InstanceType Topology", "Quad has no such thing"),
	)...)
}

func nodeActions() keyword.Vocabulary[api.UpdateNodesRequest_Action] {
	return append(keyword.Vocabulary[api.UpdateNodesRequest_Action]{
		{Name: "DRAIN,DRAINED,DRAINING", Meaning: api.UpdateNodesRequest_DRAIN},
		{Name: "DOWN", Meaning: api.UpdateNodesRequest_DOWN},
		{Name: "RESUME,IDLE", Meaning: api.UpdateNodesRequest_RESUME},
		{Name: "UNDRAIN", Meaning: api.UpdateNodesRequest_UNDRAIN},
	}, keyword.Refuse[api.UpdateNodesRequest_Action]("FAIL FUTURE NoResp CANCEL_REBOOT POWER_DOWN POWER_DOWN_ASAP POWER_DOWN_FORCE POWER_UP",
		"use DRAIN, DOWN, RESUME or UNDRAIN")...)
}

func updateNodes(s *session, assignments []assignment) error {
	request := &api.UpdateNodesRequest{}
	if err := apply(nodeKeys(), assignments, request); err != nil {
		return err
	}
	if slices.Equal(request.Nodes, []string{"ALL"}) {
		cluster, err := s.cluster(&api.GetClusterRequest{Nodes: true})
		if err != nil {
			return err
		}
		request.Nodes = nil
		for _, n := range cluster.Nodes {
			request.Nodes = append(request.Nodes, n.Name)
		}
	}
	if len(request.Nodes) == 0 {
		return errors.New("NodeName names no node; give a host list such as n[1-4], or ALL")
	}
	_, err := client.Call(s.Client(), api.UpdateNodes, request)
	return err
}

// partitionChange is an update of a partition, whose one subject is its state.
type partitionChange struct {
	name  string
	state *node.Partition_State
}

func partitionKeys() keyword.Vocabulary[setter[partitionChange]] {
	states := keyword.Vocabulary[node.Partition_State]{
		{Name: "UP", Meaning: node.Partition_UP}, {Name: "DOWN", Meaning: node.Partition_DOWN},
		{Name: "DRAIN", Meaning: node.Partition_DRAIN}, {Name: "INACTIVE", Meaning: node.Partition_INACTIVE},
	}
	return append(keyword.Vocabulary[setter[partitionChange]]{
		{Name: "PartitionName", Help: "the partition to change", Meaning: func(c *partitionChange, v string) error { c.name = v; return nil }},
		{Name: "State", Help: "UP, DOWN, DRAIN or INACTIVE", Meaning: func(c *partitionChange, v string) error {
			state, err := states.Find(v, "partition state")
			c.state = &state
			return err
		}},
	}, slices.Concat(
		keyword.Refuse[setter[partitionChange]](`AllowAccounts AllowGroups Default DefaultTime DefMemPerCPU DefMemPerNode DenyAccounts Hidden
			MaxCPUsPerNode MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime MinNodes Nodes OverSubscribe PriorityTier
			AllowQos DenyQos GraceTime PreemptMode PriorityJobFactor QOS TRESBillingWeights`, inSettings),
		keyword.Refuse[setter[partitionChange]](`AllocNodes Alternate DisableRootJobs ExclusiveUser JobDefaults LLN OverTimeLimit ReqResv RootOnly`, "Quad has no such thing"),
	)...)
}

func updatePartition(s *session, assignments []assignment) error {
	var change partitionChange
	if err := apply(partitionKeys(), assignments, &change); err != nil {
		return err
	}
	if change.state == nil {
		return errors.New("give the partition a State: UP, DOWN, DRAIN or INACTIVE")
	}
	_, err := client.Call(s.Client(), api.UpdatePartition, &api.UpdatePartitionRequest{Name: change.name, State: *change.state})
	return err
}
