package squeue

import (
	"cmp"
	"math"

	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
	"quad/internal/timespec"
)

// instant completes a column that shows a time. Unknown times sort last.
func instant(c column, at func(*row) int64) column {
	c.Text = func(r *row) string { return r.clock.Format(at(r), "N/A") }
	c.Number = func(r *row) int64 { return cmp.Or(at(r), math.MaxInt64) }
	return c
}

// duration completes a column that shows a length of time.
func duration(c column, seconds func(*row) int64) column {
	c.Text, c.Number = func(r *row) string { return timespec.Short(seconds(r)) }, seconds
	return c
}

func (r *row) reasonOrNodes() string {
	switch r.State {
	case job.State_PENDING, job.State_FAILED, job.State_TIMEOUT, job.State_OUT_OF_MEMORY, job.State_DEADLINE:
		return "(" + describe.Reason(r.Job) + ")"
	}
	return r.Allocation.NodeList()
}

func (r *row) timeLeft() int64 {
	if r.TimeLimit() == timespec.Unlimited {
		return timespec.Unlimited
	}
	return max(r.TimeLimit()-r.Elapsed(r.clock.Now), 0)
}
