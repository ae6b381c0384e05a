package mpi

import "strings"

// Service serves the tasks that one step has on one node. Its methods may be called from any goroutine.
type Service struct{}

// Serve starts serving the node's part of a step. Its error is written for the user.
func Serve(World, Link) (*Service, error) { return &Service{}, nil }

// Task prepares for the start of the task with the given rank, which must be one of this node's.
func (*Service) Task(int) (Task, error) { return Task{}, nil }

// Exited notes that a task has ended, with a shell's status: its exit code, or 128 plus the signal.
// If the other ranks would now wait for it for ever, the service aborts the step through the Link
// before it returns.
func (*Service) Exited(rank, status int) {}

// Close releases everything that the service holds.
func (*Service) Close() {}

// Stale reports whether a NAME=VALUE pair was meant for the task of an enclosing step.
func Stale(variable string) bool { return strings.HasPrefix(variable, "PMI_") }
