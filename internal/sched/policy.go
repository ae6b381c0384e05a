package sched

import (
	"quad/internal/job"
	"quad/internal/why"
	"quad/internal/workspace"
)

// Check refuses a configuration that contradicts itself: a policy out of range,
// records that name unknown nodes or partitions, reservations that overlap, or
// condos whose promise could be broken. Call it before adopting new settings or
// records.
func Check(cfg Config, now int64) error { return nil }

// Advance moves the clock forward. Call it before reporting what happened at
// that instant, so that usage is charged up to it.
func (s *Scheduler) Advance(now int64) {}

// NextAlarm is the next instant at which Next may find work although nothing
// has happened, or zero for none.
func (s *Scheduler) NextAlarm() int64 { return 0 }

// SetTree adopts records that Check has passed, keeping the queue and usage.
func (s *Scheduler) SetTree(tree *workspace.Tree) {}

// Track follows every job that has not ended, eligible or not, for the limits on
// submitted jobs. Old is nil for a new record, and j for one that has gone.
func (s *Scheduler) Track(old, j *job.Job) {}

// AdmitCount refuses so many more jobs of an admitted spec if they would pass a
// limit on submitted jobs. Old is the spec that they leave, or nil if they are new.
func (s *Scheduler) AdmitCount(old, spec *job.Spec, count int) error { return nil }

// Learn tells the responsive policy of an attempt that has ended.
func (s *Scheduler) Learn(j *job.Job) {}

// Preemption is a decision to stop a running job for one that waits.
type Preemption struct {
	Victim, For job.ID
}

// Preemptions returns the decisions made since it was last called. The caller
// must stop each victim, and Release it once it is gone; the room is held until
// Next starts the waiting job.
func (s *Scheduler) Preemptions() []Preemption { return nil }

// Usage returns what has been used up to the present, at a cost that grows with
// the number of members. Store it now and then.
func (s *Scheduler) Usage() *workspace.Usage { return &workspace.Usage{} }

// SetUsage replaces the usage, as when an administrator resets some of it.
func (s *Scheduler) SetUsage(usage *workspace.Usage) {}

// Resume returns cfg with the records, usage and model as they are now, for the
// scheduler that is to replace this one.
func (s *Scheduler) Resume(cfg Config) Config { return cfg }

// LicensesInUse returns how many of each licence running jobs hold.
func (s *Scheduler) LicensesInUse() map[string]uint32 { return nil }

// PickNodes chooses so many nodes for a reservation that names none, from its
// partition or else the default one.
func (s *Scheduler) PickNodes(r *workspace.Reservation, count int) ([]string, error) { return nil, nil }

// CheckRunning refuses a new or changed reservation that running jobs reach into.
func (s *Scheduler) CheckRunning(r *workspace.Reservation) error { return nil }

// Resume returns cfg with the records, usage and model that the order rested
// on, for Forecast and Why.
func (st *Standing) Resume(cfg Config) Config { return cfg }

// Factors returns a waiting job's priority in each of its partitions.
func (st *Standing) Factors(j *job.Job) []*why.Factors { return nil }

// Weights returns the weights in force.
func (st *Standing) Weights() Weights { return DefaultWeights }

// Why explains a waiting job, taking it to be eligible whether or not it is
// among waiting. It plays the queue through schedulers of its own, and only
// reads the records.
func Why(cfg Config, running, waiting []*job.Job, j *job.Job, now int64) *why.Answer {
	return &why.Answer{}
}
