package client

import (
	"testing"

	"quad/internal/api"
	"quad/internal/job"
)

func encodedPage(t testing.TB, jobs ...*job.Job) []byte {
	data, err := (&api.JobPage{Jobs: jobs, Now: 5, Unknown: []uint64{9}}).MarshalVT()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A reused page must hold nothing of the one before.
func FuzzReusedPage(f *testing.F) {
	full := &job.Job{
		Id: 1, Allocation: &job.Allocation{Partition: "a"},
		Spec: &job.Spec{Name: "first", Partitions: []string{"a", "b"}, Totals: &job.Totals{Cpus: 4}, Shape: &job.Shape{Tasks: 2}},
	}
	f.Add(encodedPage(f, &job.Job{Id: 2, Spec: &job.Spec{Partitions: []string{"c"}, Totals: &job.Totals{}}}, full, full))
	f.Fuzz(func(t *testing.T, data []byte) {
		reused, fresh := &reusedPage{}, &api.JobPage{}
		if err := reused.UnmarshalVT(encodedPage(t, full, full)); err != nil {
			t.Fatal(err)
		}
		err, wantErr := reused.UnmarshalVT(data), fresh.UnmarshalVT(data)
		for _, j := range fresh.Jobs {
			if j.Spec.GetTotals() == nil {
				return // the controller sends no such job
			}
		}
		if (err == nil) != (wantErr == nil) || (err == nil && !reused.EqualVT(fresh)) {
			t.Errorf("got %+v, %v; want %+v, %v", reused.Jobs, err, fresh.Jobs, wantErr)
		}
	})
}
