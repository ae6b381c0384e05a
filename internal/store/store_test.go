package store

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/workspace"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // a test may have closed it
	return s
}

func fresh(t *testing.T) *Store { return open(t, filepath.Join(t.TempDir(), "quad.db")) }

func load(t *testing.T, s *Store) cluster.Saved {
	t.Helper()
	saved, err := s.Load(t.Context())
	check(t, err)
	return saved
}

func specOf(id uint64) *job.Spec {
	return &job.Spec{Id: id, Uid: uint32(id), Name: fmt.Sprint("spec", id), Launch: &job.Launch{WorkDir: "/"}, Details: &job.Details{}}
}

func labels(t *testing.T, s *Store, q Query) string {
	t.Helper()
	var found []string
	for j, err := range s.History(t.Context(), q) {
		check(t, err)
		found = append(found, j.Label())
	}
	return strings.Join(found, " ")
}

func TestWhatIsCommittedIsLoadedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "quad.db")
	s, spec := open(t, path), specOf(1)
	id := load(t, s).ID
	changes := &cluster.Changes{
		Counters: cluster.Counters{Job: 40_000, Spec: 1}, Specs: []*job.Spec{spec},
		Steps:           []*job.Step{{Run: &job.Run{Job: 1, Step: new(uint32(0))}, State: job.State_COMPLETED}, {Run: &job.Run{Job: 1, Step: new(uint32(1))}}},
		Nodes:           []*node.Node{{Name: "n1", Drain: true}},
		PartitionStates: map[string]node.Partition_State{"main": node.Partition_DOWN},
		Records:         &cluster.Records{Records: workspace.Initial(), Version: 3},
		Usage:           &workspace.Usage{AsOf: 60, List: []*workspace.Consumption{{User: "ada", Seconds: map[string]float64{"cpu": 1.5}}}},
		History:         []*job.Job{{Id: 2, Spec: spec, EndedAt: 60}, {Id: 3, Spec: spec, EndedAt: 61, Superseded: true}},
	}
	for id := job.ID(4); id < 40_000; id += 999 { // far enough apart to be read side by side
		changes.Queued = append(changes.Queued, &job.Job{Id: id, Spec: spec, BeginAt: int64(id)})
	}
	check(t, s.Commit(Batch{Changes: changes, Blobs: []*api.Blob{{Digest: []byte("d"), Data: []byte("#!")}}}))
	check(t, s.Commit(Batch{Changes: &cluster.Changes{Counters: changes.Counters, Left: []job.ID{4}}}))
	check(t, s.Close())

	s = open(t, path)
	saved := load(t, s)
	blob, err := s.Blob(t.Context(), []byte("d"))
	for part, same := range map[string]bool{
		"identity":   saved.ID == id && saved.Counters == changes.Counters && s.Sequence() == 2,
		"queue":      slices.EqualFunc(saved.Jobs, changes.Queued[1:], (*job.Job).EqualVT),
		"live steps": slices.EqualFunc(saved.Steps, changes.Steps[1:], (*job.Step).EqualVT),
		"nodes":      slices.EqualFunc(saved.Nodes, changes.Nodes, (*node.Node).EqualVT) && saved.PartitionStates["main"] == node.Partition_DOWN,
		"records":    saved.Records.Version == 3 && saved.Records.EqualVT(workspace.Initial()),
		"usage":      saved.Usage.EqualVT(changes.Usage) && slices.EqualFunc(saved.Uncharged, changes.History[1:], (*job.Job).EqualVT),
		"blob":       err == nil && string(blob) == "#!",
	} {
		if !same {
			t.Errorf("the %s came back changed", part)
		}
	}
}

func TestFailedCommitLeavesNothingAndTheStoreUsable(t *testing.T) {
	s, spec := fresh(t), specOf(1)
	changes := &cluster.Changes{Counters: cluster.Counters{Job: 2}, Specs: []*job.Spec{spec, spec}, Queued: []*job.Job{{Id: 1, Spec: spec}}}
	if s.Commit(Batch{Changes: changes}) == nil {
		t.Fatal("two specs were stored under one ID")
	}
	if saved := load(t, s); saved.Counters.Job != 0 || len(saved.Jobs) > 0 || s.Sequence() != 0 {
		t.Fatalf("this is left: %+v", saved)
	}
	changes.Specs = changes.Specs[:1]
	check(t, s.Probe())
	check(t, s.Commit(Batch{Changes: changes}))
}

func TestHistoryQueries(t *testing.T) {
	s, mine, theirs := fresh(t), specOf(1), specOf(2)
	ran := &job.Allocation{}
	check(t, s.Commit(Batch{Changes: &cluster.Changes{Specs: []*job.Spec{mine, theirs}, History: []*job.Job{
		{Id: 1, Spec: mine, EndedAt: 500, Superseded: true, Allocation: ran},
		{Id: 1, Attempt: 1, Spec: mine, EndedAt: 600},
		{Id: 3, ArrayId: 2, ArrayTask: 7, Spec: theirs, EndedAt: 100, State: job.State_FAILED, Allocation: ran},
	}}}))
	check(t, s.Commit(Batch{Changes: &cluster.Changes{History: []*job.Job{{Id: 2, ArrayId: 2, ArrayTask: 8, Spec: theirs, EndedAt: 200, State: job.State_COMPLETED}}}}))

	for want, q := range map[string]Query{
		"1 2_7 2_8": {Sequence: 2},
		"1 2_7":     {Sequence: 1},
		"1 1":       {Sequence: 2, AllAttempts: true, UIDs: []uint32{1}},
		"1 2_8":     {Sequence: 2, EndedSince: 101},
		"2_7":       {Sequence: 2, Refs: []*job.Ref{{Id: 3}}},
		"2_8":       {Sequence: 2, Refs: []*job.Ref{{Id: 2, Tasks: job.Index(8)}}},
		"2_7 2_8":   {Sequence: 2, Refs: []*job.Ref{{Id: 2}, {Id: 3}}},
	} {
		if got := labels(t, s, q); got != want {
			t.Errorf("%+v finds %q, want %q", q, got, want)
		}
	}
	tally, err := s.Tally(t.Context(), 2)
	check(t, err)
	if p := tally.Progress(nil); p.Ended != 2 || p.Failed != 1 {
		t.Errorf("the array's tally is %+v", p)
	}
	latest, err := s.Latest(t.Context(), 10)
	if err != nil || len(latest) != 2 || latest[0].Id != 3 {
		t.Errorf("the latest that ran are %v, %v", latest, err)
	}
}

func TestHistoryIsWholeAcrossPages(t *testing.T) {
	s, spec := fresh(t), specOf(1)
	changes := &cluster.Changes{Specs: []*job.Spec{spec}}
	for i := range uint32(2*pageRows + 1) {
		changes.History = append(changes.History, &job.Job{Id: job.ID(1 + i/3), Attempt: i % 3, Spec: spec})
	}
	check(t, s.Commit(Batch{Changes: changes}))
	if got := strings.Fields(labels(t, s, Query{Sequence: math.MaxInt64, AllAttempts: true})); len(got) != len(changes.History) {
		t.Errorf("%d of %d attempts were read", len(got), len(changes.History))
	}
}

func TestRecordsAndReceiptsComeAndGo(t *testing.T) {
	s, none := fresh(t), &cluster.Changes{}
	check(t, s.Commit(Batch{
		Changes:  none,
		Records:  []Record{{Kind: "a", Name: "x"}, {Kind: "a", Name: "y"}, {Kind: "b", Name: "x"}},
		Receipts: []Receipt{{At: 1, Key: []byte("old")}, {At: 2, Key: []byte("new")}},
	}))
	check(t, s.Commit(Batch{Changes: none, Records: []Record{{Kind: "a", Name: "x", Gone: true}, {Kind: "a", Name: "y", Data: []byte("2")}}}))
	check(t, s.ForgetReceipts(2))

	if records, err := s.Records(t.Context(), "a"); err != nil || len(records) != 1 || string(records[0].Data) != "2" {
		t.Errorf("the records are %v, %v", records, err)
	}
	if receipts, err := s.Receipts(t.Context()); err != nil || len(receipts) != 1 || string(receipts[0].Key) != "new" {
		t.Errorf("the receipts are %v, %v", receipts, err)
	}
}

func TestStoreOfANewerReleaseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "quad.db")
	s := open(t, path)
	check(t, s.write.transaction(func() { s.write.exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)") }))
	check(t, s.Close())
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "a newer Quad") {
		t.Errorf("got %v", err)
	}
}
