// Package sched decides which waiting jobs start, and where.
package sched

import (
	"quad/internal/job"
	"quad/internal/node"
)

// Config is the site to schedule.
type Config struct {
	Nodes      []*node.Node
	Partitions []*node.Partition
}

// Scheduler holds the queue and what is free.
type Scheduler struct{}

// Standing is a snapshot of the queue.
type Standing struct{}

// Estimate is when and where a job is expected to start.
type Estimate struct {
	At         int64
	Allocation *job.Allocation
}

func New(Config) *Scheduler                                                { panic("unbuilt") }
func (s *Scheduler) Admit(*job.Spec) (warnings []string, err error)        { panic("unbuilt") }
func (s *Scheduler) SetAvailable(string, bool)                             { panic("unbuilt") }
func (s *Scheduler) Enqueue(*job.Job)                                      { panic("unbuilt") }
func (s *Scheduler) Dequeue(job.ID)                                        { panic("unbuilt") }
func (s *Scheduler) Next(int64) (id job.ID, a *job.Allocation, ok bool)    { panic("unbuilt") }
func (s *Scheduler) Occupy(*job.Job, int64)                                { panic("unbuilt") }
func (s *Scheduler) Release(job.ID)                                        { panic("unbuilt") }
func (s *Scheduler) Use(string) *node.Use                                  { panic("unbuilt") }
func (s *Scheduler) Standing() *Standing                                   { panic("unbuilt") }
func (*Standing) Explain(*job.Job) (reason job.Reason, unavailable string) { panic("unbuilt") }
func (*Standing) Priority(*job.Job) uint32                                 { panic("unbuilt") }
func Forecast(cfg Config, running, waiting []*job.Job, now int64) map[job.ID]Estimate {
	panic("unbuilt")
}
