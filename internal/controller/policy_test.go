package controller

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/store"
	"quad/internal/workspace"
)

const oneNode = "[[node]]\nnames = 'n1'\ncpus = 1\nmemory = '1G'\n"

var (
	admin = cluster.Caller{User: "root", Admin: true}
	ada   = cluster.Caller{UID: 1001, User: "ada"}
)

// got returns a function that fails the test if the call was refused, and gives its reply.
func got[A any](reply A, err error) func(*testing.T) A {
	return func(t *testing.T) A {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
}

// start runs a controller until stop is called, or the test ends.
func start(t *testing.T, dir home.Dir, settings string) (_ *Controller, stop func(), _ error) {
	if err := os.WriteFile(dir.Settings(), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	db := got(store.Open(t.Context(), dir.Store()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	stop = sync.OnceFunc(func() {
		cancel()
		loop.Wait()
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	c, err := New(ctx, Config{
		Home: dir, Store: db, Accounts: account.NewDirectory(), Log: slog.New(slog.DiscardHandler),
		LoadSettings: func() (*site.Settings, error) { return site.Load(dir.Settings()) },
	})
	if err == nil {
		loop.Go(func() { _ = c.Run(ctx) }) // a failure shows in the calls
	}
	return c, stop, err
}

func TestChangeOfRecordsIsMadeOnceAndKept(t *testing.T) {
	dir, ctx := home.Dir(t.TempDir()), t.Context()
	c, stop, err := start(t, dir, oneNode)
	if err != nil {
		t.Fatal(err)
	}
	read := got(c.GetRecords(ctx, ada, nil))(t)
	request := &api.ChangeRecordsRequest{Key: []byte("k"), Version: read.Version, Records: read.Records.CloneVT()}
	request.Records.Reservations = []*workspace.Reservation{{Name: "r", Nodes: []string{"n1"}, Start: read.Now, End: read.Now + 3600, Users: []string{"ada"}}}
	if _, err := c.ChangeRecords(ctx, ada, request); read.MayChange || !refusal.Is(err, refusal.Code_Denied) {
		t.Fatalf("an ordinary user got %v", err)
	}
	first, again := got(c.ChangeRecords(ctx, admin, request))(t), got(c.ChangeRecords(ctx, admin, request))(t)
	stop()

	_, stop, err = start(t, dir, strings.Replace(oneNode, "n1", "n2", 1))
	if stop(); err == nil || !strings.Contains(err.Error(), "n1") {
		t.Errorf("starting without the reserved node: %v", err)
	}
	if c, _, err = start(t, dir, oneNode); err != nil {
		t.Fatal(err)
	}
	if read = got(c.GetRecords(ctx, ada, nil))(t); !read.Records.EqualVT(request.Records) || read.Version != first.Version || again.Version != first.Version {
		t.Errorf("versions %d and %d were made, and %+v is kept", first.Version, again.Version, read)
	}
}

func TestReportsFollowAnArrayThroughItsLife(t *testing.T) {
	ctx := t.Context()
	c, _, err := start(t, home.Dir(t.TempDir()), oneNode)
	if err != nil {
		t.Fatal(err)
	}
	report := func(r *api.Report) {
		got(0, c.write(func() error { c.core.Hear("n1", r); return nil }))(t)
	}
	got(0, c.write(func() error { return c.core.Greet(&api.Report{Hello: &api.Hello{Node: "n1", Agent: &node.Agent{}}}) }))(t)
	id := got(c.Submit(ctx, ada, &api.SubmitRequest{
		Spec: &job.Spec{TimeLimit: 600, Launch: &job.Launch{WorkDir: "/"}}, Script: []byte("#!/bin/sh"), Tasks: got(job.ParseIndexes("1-3"))(t),
	}))(t).Id
	why := func(tasks *job.Indexes) *api.Explanation {
		return got(c.Why(ctx, ada, &api.JobRequest{Job: &job.Ref{Id: id, Tasks: tasks}}))(t)
	}

	if e := why(nil); e.Job.Label() != "1_[2-3]" || e.Waiting.Place != 1 || e.Array.Running != 1 || e.Array.Total != 3 {
		t.Errorf("while it waits: %+v", e)
	}
	var listed []*api.JobPriority
	got(0, c.ListPriorities(ctx, ada, &api.ListPrioritiesRequest{}, func(page *api.PriorityPage) error {
		listed = append(listed, page.Jobs...)
		return nil
	}))(t)
	if len(listed) != 1 || listed[0].Factors[0].Priority != listed[0].Job.Priority {
		t.Errorf("the priorities are %+v", listed)
	}

	first := why(job.Index(1))
	if !strings.Contains(first.Findings[0], "has run on n1") {
		t.Errorf("while it runs: %q", first.Findings)
	}
	report(&api.Report{Ended: []*api.Ended{{Run: first.Job.Run(), Result: &job.Result{Cause: job.Result_TIME_LIMIT}}}})
	if e := why(job.Index(1)); len(e.NextTime) != 1 || e.NextTime[0].Options != "--time=00:20:00" {
		t.Errorf("once it has ended: %+v", e)
	}
	if _, err := c.Why(ctx, ada, &api.JobRequest{}); !refusal.Is(err, refusal.Code_Invalid) {
		t.Errorf("with no job: %v", err)
	}

	rows := got(c.SumUsage(ctx, ada, &api.SumUsageRequest{Keys: []api.SumUsageRequest_Key{api.SumUsageRequest_USER}}))(t).Rows
	if len(rows) != 1 || rows[0].User != "ada" || rows[0].Jobs != 2 {
		t.Errorf("the usage is %+v", rows)
	}
	if s := got(c.GetStatistics(ctx, ada, nil))(t); s.JobsSubmitted != 3 || s.JobsStarted != 2 || s.JobsFailed != 1 || s.JobsWaiting != 1 || s.Commit.Count == 0 {
		t.Errorf("the statistics are %+v", s)
	}
	if _, err := c.ResetStatistics(ctx, ada, nil); !refusal.Is(err, refusal.Code_Denied) {
		t.Errorf("an ordinary user's reset: %v", err)
	}
}
