package sched

import (
	"time"

	"quad/internal/node"
	"quad/internal/predict"
	"quad/internal/workspace"
)

// Config is the site to schedule. Its order of nodes breaks ties, and is what
// "contiguous" refers to. Only Nodes and Partitions are needed.
type Config struct {
	Nodes      []*node.Node
	Partitions []*node.Partition
	Policy     Policy

	// Tree is the administrators' records; nil for a site that has added none.
	Tree *workspace.Tree
	// Usage is what Scheduler.Usage last returned. Jobs that still run are
	// charged from its instant on.
	Usage *workspace.Usage
	// Model is what the responsive policy has learned; nil for nothing. The
	// scheduler works on a copy.
	Model *predict.Model
}

// Order is a way of ordering the jobs of one tier.
type Order string

const (
	// FairShare goes by the weighted factors, and then by age. It is the default.
	FairShare Order = "fairshare"
	// Easy is first in, first out, with one planned start in each partition.
	Easy Order = "easy"
	// Responsive is FairShare, and also favours the jobs expected to be small.
	Responsive Order = "responsive"
)

// The values that a Policy's zero fields stand for. Times are in seconds.
const (
	DefaultHalfLife   = 7 * 24 * 3600
	DefaultMaxAge     = 7 * 24 * 3600
	DefaultCalcPeriod = 300
	DefaultPromise    = 12 * 3600
)

// MaxDepth bounds Policy.Depth.
const MaxDepth = 100

// Policy is the site's settings for scheduling. The zero Policy is the default.
type Policy struct {
	Order Order
	// Weights that are all zero stand for DefaultWeights, once the site has accounts.
	Weights Weights
	// MaxAge is the wait at which the age factor reaches 1.
	MaxAge int64
	// HalfLife is that of usage. A negative one means that usage never decays.
	HalfLife int64
	// CalcPeriod is how often fair share follows usage.
	CalcPeriod int64
	// Depth is how many blocked jobs of each partition hold a planned start.
	Depth int
	// Promise is the longest that a job within a condo's entitlement waits.
	Promise int64
	Enforce Enforcement
	// Zone is where reservations repeat at the same time of day; nil for UTC.
	Zone *time.Location
}

// Weights are the points that each factor adds to a priority when it is 1.
type Weights struct{ Age, Association, FairShare, JobSize, Partition, QOS uint32 }

// DefaultWeights order jobs by QOS, then fair share, then age.
var DefaultWeights = Weights{Age: 1000, FairShare: 10_000, QOS: 500_000}

// Enforcement says which records bind, as Slurm's AccountingStorageEnforce does.
type Enforcement struct {
	// Associations refuses a job whose user is no member of its workspace.
	Associations bool
	// Limits applies the limits of workspaces, members and QOS.
	Limits bool
	// QOS refuses a QOS that does not exist, or that the member was not granted.
	QOS bool
}
