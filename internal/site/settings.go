// Package site reads the settings file, and converts a slurm.conf into one.
package site

import (
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/workspace"
)

// Settings is a site's settings file, checked, with its defaults filled in and
// its host lists expanded. Durations are in seconds and memory is in MiB.
type Settings struct {
	// Cluster is the cluster's name.
	Cluster string
	// Admins are the users who may do what root may, by name.
	Admins   []string
	Jobs     Jobs
	Hooks    Hooks
	Mail     Mail
	Webhooks []Webhook
	Network  Network
	// Policy has zero weights, and a zero depth, where the file gives none.
	Policy   sched.Policy
	Licenses []*workspace.License
	// NodeCostPerYear is what running one node costs the site, for the condo report.
	NodeCostPerYear float64
	// NodeTimeout is how long a node may stay silent before it is marked down.
	NodeTimeout int64
	// Nodes have a name, features, a weight, their partitions, and whatever
	// hardware was declared; a zero is left for the agent to detect.
	Nodes []*node.Node
	// Partitions has at least one entry, and at most one default. One that sets
	// no default memory has the site's, if the site has one.
	Partitions []*node.Partition
}

// Jobs is the settings that apply to every job.
type Jobs struct {
	// DefaultMemoryPerCPU is zero when each CPU gets its share of the node.
	DefaultMemoryPerCPU uint64
	// KillWait is the time from SIGTERM to SIGKILL.
	KillWait int64
	// MaxArraySize is one more than the highest array index.
	MaxArraySize uint32
	// MaxJobs is the most jobs and array tasks that may wait or run at once.
	MaxJobs uint64
	// KeepListed is how long an ended job stays in "squeue -t all".
	KeepListed int64
	FirstID    uint64
	// Requeue says whether a job may be requeued, unless it says otherwise.
	Requeue bool
}
