package store

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"

	"quad/internal/job"
	"quad/internal/timespec"
)

// Query narrows the history by what is quick to look up. It may let through more
// than its caller wants, who then tests each job.
type Query struct {
	// Sequence hides what later commits added, so that the history agrees with
	// a view of the queue taken at that commit.
	Sequence int64
	// Refs name jobs, tasks and arrays. None means all.
	Refs []*job.Ref
	UIDs []uint32
	// EndedSince is an instant, or zero.
	EndedSince  int64
	AllAttempts bool
}

const (
	// pageRows is how many rows are read at a time. No query stays open between
	// pages, so a slow reader holds nothing.
	pageRows = 1000
	// maxUIDs is the most users that a query selects by.
	maxUIDs = 100
)

// span is a stretch of the history's key, with both ends included.
type span struct{ firstFamily, firstPosition, lastFamily, lastPosition int64 }

const endOfKeys = 1<<63 - 1

// History yields ended attempts in the order of job.Compare.
func (s *Store) History(ctx context.Context, q Query) iter.Seq2[*job.Job, error] {
	return func(yield func(*job.Job, error) bool) {
		spans, err := s.spans(ctx, q)
		for _, sp := range spans {
			for attempt, more := int64(-1), true; more && err == nil; {
				var page []*job.Job
				page, err = s.page(ctx, q, sp, attempt)
				for _, j := range page {
					if err == nil && !yield(j, nil) {
						return
					}
					sp.firstFamily, sp.firstPosition, attempt = int64(j.Family()), int64(j.Position()), int64(j.Attempt)
				}
				more = len(page) == pageRows
			}
		}
		if err != nil {
			yield(nil, fmt.Errorf("read the history: %w", err))
		}
	}
}

// page reads the rows of a span that follow its first job's given attempt.
func (s *Store) page(ctx context.Context, q Query, sp span, attempt int64) ([]*job.Job, error) {
	from := `history j CROSS JOIN specs s
		WHERE s.id = j.spec AND (family, position, attempt) > (?, ?, ?) AND (family, position) <= (?, ?)
		AND sequence <= ? AND ended_at >= ? AND (? OR NOT superseded)`
	args := []any{sp.firstFamily, sp.firstPosition, attempt, sp.lastFamily, sp.lastPosition, q.Sequence, q.EndedSince, q.AllAttempts}
	if n := len(q.UIDs); n > 0 && n <= maxUIDs {
		from += " AND uid IN (" + placeholders(n) + ")"
		for _, uid := range q.UIDs {
			args = append(args, int64(uid))
		}
	}
	return s.scanJobs(ctx, from+" ORDER BY family, position, attempt LIMIT ?", append(args, pageRows))
}

// spans returns the stretches of the history that a query must read, in order.
func (s *Store) spans(ctx context.Context, q Query) ([]span, error) {
	if len(q.Refs) == 0 {
		var first sql.NullInt64
		err := s.readers.QueryRowContext(ctx, "SELECT min(first_family) FROM history_minutes WHERE minute >= ?", q.EndedSince/timespec.Minute).Scan(&first)
		if err != nil || !first.Valid {
			return nil, err
		}
		return []span{{first.Int64, 0, endOfKeys, endOfKeys}}, nil
	}
	var spans []span
	for _, ref := range q.Refs {
		family, position, err := s.place(ctx, ref.Id)
		switch {
		case err != nil:
			return nil, err
		case family != int64(ref.Id):
			spans = append(spans, span{family, position, family, position})
		case ref.Tasks == nil:
			spans = append(spans, span{family, 0, family, endOfKeys})
		default: // the tasks, and the records of tasks that were cancelled together
			spans = append(spans, span{family, int64(ref.Tasks.First()), family, int64(ref.Tasks.Last())}, span{family, job.MaxIndex + 1, family, endOfKeys})
		}
	}
	return joinSpans(spans), nil
}

// joinSpans sorts spans that each lie within one family, and joins those that overlap.
func joinSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int {
		return slices.Compare([]int64{a.firstFamily, a.firstPosition}, []int64{b.firstFamily, b.firstPosition})
	})
	var joined []span
	for _, sp := range spans {
		if n := len(joined) - 1; n >= 0 && joined[n].lastFamily == sp.firstFamily && joined[n].lastPosition >= sp.firstPosition {
			joined[n].lastPosition = max(joined[n].lastPosition, sp.lastPosition)
		} else {
			joined = append(joined, sp)
		}
	}
	return joined
}

// place returns where in the history the job with that ID stands. The family is
// the ID itself unless that is a task's own.
func (s *Store) place(ctx context.Context, id job.ID) (family, position int64, err error) {
	family = int64(id)
	err = scanAll(ctx, s.readers, "SELECT family, position FROM history WHERE id = ? AND id <> family LIMIT 1",
		[]any{int64(id)}, []any{&family, &position}, func() error { return nil })
	return family, position, err
}

// Tally sums up how a job ended, or the ended tasks of an array. It returns nil
// if nothing of that ID has.
func (s *Store) Tally(ctx context.Context, id job.ID) (*job.Tally, error) {
	var tally *job.Tally
	var record sql.RawBytes
	const query = `SELECT record FROM history WHERE family = ?1 AND NOT superseded
		UNION ALL SELECT record FROM history WHERE id = ?1 AND id <> family AND NOT superseded`
	err := scanAll(ctx, s.readers, query, []any{int64(id)}, []any{&record}, func() error {
		j := &job.Job{}
		if err := j.UnmarshalVT(record); err != nil {
			return err
		}
		if tally == nil {
			tally = &job.Tally{}
		}
		tally.Add(j)
		return nil
	})
	return tally, err
}
