package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/workspace"
)

// The administrators' records are one row, and the usage another.
const policyKind RecordKind = "policy"

const recordsName, usageName = "records", "usage"

func (s *Store) putPolicy(changes *cluster.Changes) {
	if r := changes.Records; r != nil {
		s.putRecords([]Record{{Kind: policyKind, Name: recordsName, Data: s.write.encode(&api.Records{Records: r.Records, Version: r.Version})}})
	}
	if changes.Usage != nil {
		s.putRecords([]Record{{Kind: policyKind, Name: usageName, Data: s.write.encode(changes.Usage)}})
	}
}

func (s *Store) loadPolicy(ctx context.Context, saved *cluster.Saved) error {
	rows, err := s.Records(ctx, policyKind)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.Name == usageName {
			saved.Usage = &workspace.Usage{}
			err = saved.Usage.UnmarshalVT(row.Data)
		} else {
			var stored api.Records
			err = stored.UnmarshalVT(row.Data)
			saved.Records = cluster.Records{Records: stored.Records, Version: stored.Version}
		}
		if err != nil {
			return err
		}
	}
	for j, err := range s.History(ctx, Query{Sequence: math.MaxInt64, EndedSince: saved.Usage.GetAsOf() + 1, AllAttempts: true}) {
		if err != nil {
			return err
		}
		saved.Uncharged = append(saved.Uncharged, j)
	}
	return nil
}

// Latest returns those that ran of the last so many attempts in the history, in
// the order in which they ended.
func (s *Store) Latest(ctx context.Context, count int) ([]*job.Job, error) {
	jobs, err := s.scanJobs(ctx, "history j CROSS JOIN specs s WHERE s.id = j.spec ORDER BY family DESC, position DESC, attempt DESC LIMIT ?", []any{count})
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool { return j.Allocation == nil })
	slices.SortFunc(jobs, func(a, b *job.Job) int { return cmp.Or(cmp.Compare(a.EndedAt, b.EndedAt), job.Compare(a, b)) })
	return jobs, err
}
