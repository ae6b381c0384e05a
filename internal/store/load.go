package store

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/node"
)

// Load reads all that a cluster starts from. Only the writer may call it.
func (s *Store) Load(ctx context.Context) (saved cluster.Saved, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("load the store: %w", err)
		}
	}()
	err = s.readers.QueryRowContext(ctx, "SELECT id, next_job, next_spec, sequence FROM cluster").
		Scan(&saved.ID, &saved.Counters.Job, &saved.Counters.Spec, &s.sequence)
	if err != nil {
		return saved, err
	}
	if saved.Jobs, err = s.loadQueue(ctx); err != nil {
		return saved, err
	}
	if saved.Steps, err = s.scanSteps(ctx, "NOT ended"); err != nil {
		return saved, err
	}
	if err := s.loadPolicy(ctx, &saved); err != nil {
		return saved, err
	}
	saved.Tallies = map[job.ID]*job.Tally{}
	for _, j := range saved.Jobs {
		if _, done := saved.Tallies[j.ArrayId]; j.ArrayId != 0 && !done {
			if saved.Tallies[j.ArrayId], err = s.Tally(ctx, j.ArrayId); err != nil {
				return saved, err
			}
		}
	}

	var record sql.RawBytes
	err = scanAll(ctx, s.readers, "SELECT record FROM nodes ORDER BY name", nil, []any{&record}, func() error {
		n := &node.Node{}
		saved.Nodes = append(saved.Nodes, n)
		return n.UnmarshalVT(record)
	})
	if err != nil {
		return saved, err
	}
	var name string
	var state node.Partition_State
	saved.PartitionStates = map[string]node.Partition_State{}
	return saved, scanAll(ctx, s.readers, "SELECT name, state FROM partitions", nil, []any{&name, &state}, func() error {
		saved.PartitionStates[name] = state
		return nil
	})
}

// loadQueue reads the queue in stretches of IDs, side by side.
func (s *Store) loadQueue(ctx context.Context) ([]*job.Job, error) {
	var first, last sql.NullInt64
	if err := s.readers.QueryRowContext(ctx, "SELECT (SELECT min(id) FROM queue), (SELECT max(id) FROM queue)").Scan(&first, &last); err != nil {
		return nil, err
	}
	parts := make([][]*job.Job, min(runtime.GOMAXPROCS(0), maxReaders, 1+int(last.Int64-first.Int64)/leastStretch))
	stretch := (last.Int64-first.Int64)/int64(len(parts)) + 1
	var group errgroup.Group
	for i := range parts {
		from := first.Int64 + int64(i)*stretch
		group.Go(func() (err error) {
			parts[i], err = s.scanJobs(ctx, "queue j CROSS JOIN specs s WHERE s.id = j.spec AND j.id >= ? AND j.id < ? ORDER BY j.id", []any{from, from + stretch})
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(parts...), err
}

// leastStretch is the fewest IDs that are worth a reader of their own.
const leastStretch = 10_000

// scanJobs reads the jobs "j" and specs "s" that the rest of a query gives. The
// tasks of an array share their spec again, and specs share what they repeat.
func (s *Store) scanJobs(ctx context.Context, from string, args []any) ([]*job.Job, error) {
	var jobs []*job.Job
	var specID int64
	var record, specRecord sql.RawBytes
	var interner cluster.Interner
	shared := map[int64]*job.Spec{}
	err := scanAll(ctx, s.readers, "SELECT j.record, j.spec, s.record FROM "+from, args, []any{&record, &specID, &specRecord}, func() error {
		j := &job.Job{Spec: shared[specID]}
		if j.Spec == nil {
			var err error
			if j.Spec, err = interner.Decode(specRecord); err != nil {
				return err
			}
			if j.Spec.Array != nil {
				shared[specID] = j.Spec
			}
		}
		jobs = append(jobs, j)
		return j.UnmarshalVT(record)
	})
	return jobs, err
}

// Steps returns up to count steps of one attempt of a job, from the run's step on.
func (s *Store) Steps(ctx context.Context, run *job.Run, count uint32) ([]*job.Step, error) {
	return s.scanSteps(ctx, "job = ? AND attempt = ? AND number >= ? AND number < ?",
		int64(run.Job), int64(run.Attempt), int64(run.GetStep()), int64(run.GetStep())+int64(count))
}

func (s *Store) scanSteps(ctx context.Context, where string, args ...any) ([]*job.Step, error) {
	var steps []*job.Step
	var record sql.RawBytes
	err := scanAll(ctx, s.readers, "SELECT record FROM steps WHERE "+where+" ORDER BY job, attempt, number", args, []any{&record}, func() error {
		step := &job.Step{}
		steps = append(steps, step)
		return step.UnmarshalVT(record)
	})
	return steps, err
}

// Receipts returns every stored receipt, oldest first.
func (s *Store) Receipts(ctx context.Context) ([]Receipt, error) {
	var receipts []Receipt
	var r Receipt
	err := scanAll(ctx, s.readers, "SELECT at, uid, key, reply FROM receipts ORDER BY at", nil, []any{&r.At, &r.UID, &r.Key, &r.Reply}, func() error {
		receipts = append(receipts, r)
		return nil
	})
	return receipts, err
}

// Blob returns a stored script or environment.
func (s *Store) Blob(ctx context.Context, digest []byte) ([]byte, error) {
	var data []byte
	if err := s.readers.QueryRowContext(ctx, "SELECT data FROM blobs WHERE digest = ?", digest).Scan(&data); err != nil {
		return nil, fmt.Errorf("read the blob %x: %w", digest, err)
	}
	return data, nil
}
