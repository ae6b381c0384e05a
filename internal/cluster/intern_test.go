package cluster

import (
	"testing"

	"pgregory.net/rapid"

	"quad/internal/job"
)

func decode(t rapid.TB, in *Interner, spec *job.Spec) *job.Spec {
	record, err := spec.MarshalVT()
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := in.Decode(record)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestInternedSpecsKeepTheirValues(t *testing.T) {
	word := rapid.SampledFrom([]string{"", "a", "b"})
	words := rapid.SliceOfN(word, 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		var in Interner
		var sent, got []*job.Spec
		for id := range rapid.Uint64Range(1, 30).Draw(t, "specs") {
			spec := &job.Spec{
				Id: id, Name: word.Draw(t, "name"), Partitions: words.Draw(t, "partitions"), Shape: &job.Shape{Constraint: word.Draw(t, "constraint")},
				Launch: &job.Launch{WorkDir: word.Draw(t, "folder")}, Arguments: words.Draw(t, "arguments"),
				Details: &job.Details{Comment: word.Draw(t, "comment")}, SubmitLine: word.Draw(t, "line"),
			}
			sent, got = append(sent, spec), append(got, decode(t, &in, spec))
		}
		for i := range sent {
			if !got[i].EqualVT(sent[i]) {
				t.Fatalf("%+v became %+v", sent[i], got[i])
			}
		}
	})
}

func TestLikeSpecsShareTheirParts(t *testing.T) {
	var in Interner
	spec := func(id uint64, name, argument string) *job.Spec {
		return decode(t, &in, &job.Spec{
			Id: id, Name: name, Shape: &job.Shape{Tasks: 2}, Launch: &job.Launch{Script: []byte("digest")}, Arguments: []string{argument},
			Details: &job.Details{Requeue: new(true)}, SubmitLine: "sbatch " + argument,
		})
	}
	a, b, c := spec(1, "a", "x"), spec(2, "b", "x"), spec(3, "c", "y")
	if a.Shape != b.Shape || a.Launch != b.Launch || a.Details != b.Details {
		t.Error("jobs that differ in name alone have parts of their own")
	}
	if a.Shape != c.Shape || a.Launch != c.Launch || a.Details != c.Details {
		t.Error("jobs that differ in an argument have parts of their own")
	}
}

func FuzzInterner(f *testing.F) {
	record, _ := (&job.Spec{Id: 1, Name: "a", Launch: &job.Launch{Command: "x"}, Details: &job.Details{}}).MarshalVT()
	f.Add(record)
	f.Fuzz(func(t *testing.T, record []byte) {
		var in Interner
		if spec, err := in.Decode(record); err == nil && decode(t, &in, spec).SizeVT() != spec.SizeVT() {
			t.Fatalf("%+v changes when it is decoded again", spec)
		}
	})
}
