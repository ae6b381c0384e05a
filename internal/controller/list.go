package controller

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/sched"
	"quad/internal/store"
)

const (
	// A page is sent when it has this many jobs, or with their optional parts
	// this many bytes.
	pageJobs  = 256
	pageBytes = 1 << 20
	// maxNames bounds the directory lookups that one filter can cause.
	maxNames = 1000
)

// ListJobs sends the selected jobs, a page at a time, without troubling the loop.
// A page is only good until send returns.
func (c *Controller) ListJobs(ctx context.Context, caller cluster.Caller, request *api.ListJobsRequest, send func(*api.JobPage) error) error {
	view := c.published.Load()
	page := &api.JobPage{Now: now(), Cluster: view.Settings.Cluster}
	for _, ref := range request.Filter.GetJobs() {
		if !view.Counters.Issued(ref.GetId()) {
			page.Unknown = append(page.Unknown, ref.GetId())
		}
	}
	var estimates map[job.ID]sched.Estimate
	if request.Parts.GetEstimates() {
		estimates = view.Forecast(page.Now)
	}

	var copies []*shownJob
	size, sentAny := 0, false
	for j, err := range c.jobs(ctx, view, caller, request) {
		if err != nil {
			return err
		}
		if len(copies) == len(page.Jobs) {
			copies = append(copies, &shownJob{})
		}
		shown := copies[len(page.Jobs)]
		size += shown.set(view.View, j, request.Parts)
		if request.Parts.GetSteps() {
			if err := c.addSteps(ctx, &shown.job, len(request.Filter.GetJobs()) > 0); err != nil {
				return err
			}
			for _, step := range shown.job.Steps {
				size += step.SizeVT()
			}
		}
		if e, ok := estimates[j.Id]; ok && j.State == job.State_PENDING {
			shown.job.ExpectedStart, shown.job.ExpectedNodes = e.At, e.Allocation.NodeList()
		}
		if page.Jobs = append(page.Jobs, &shown.job); len(page.Jobs) == pageJobs || size >= pageBytes {
			if err := send(page); err != nil {
				return err
			}
			page, size, sentAny = &api.JobPage{Jobs: page.Jobs[:0]}, 0, true
		}
	}
	if sentAny && len(page.Jobs) == 0 {
		return nil
	}
	return send(page)
}

// shownJob is a job as one answer shows it.
type shownJob struct {
	job    job.Job
	spec   job.Spec
	launch job.Launch
}

// set makes s an explained copy of j with only the parts asked for. It returns the size of
// what can be large in it.
func (s *shownJob) set(view *cluster.View, j *job.Job, parts *api.Parts) (size int) {
	s.job, s.spec = *j, *j.Spec
	view.Explain(&s.job) // while it has all its parts
	s.job.Spec, s.spec.Id, s.spec.Launch = &s.spec, 0, nil
	if parts.GetLaunch() {
		s.launch = *j.Spec.Launch
		s.spec.Launch, s.launch.Script, s.launch.Environment = &s.launch, nil, nil
	} else {
		s.spec.Arguments = nil
	}
	if !parts.GetShape() {
		s.spec.Shape = nil
	}
	if !parts.GetDetails() {
		s.spec.Details, s.spec.SubmitLine = nil, ""
	}
	if parts.SizeVT() > 0 {
		size = s.spec.SizeVT()
	}
	return size + j.Allocation.SizeVT() + j.WaitingTasks.SizeVT() + j.Dependencies.SizeVT()
}

// jobs yields what a listing selects from the queue and the history, in order.
func (c *Controller) jobs(ctx context.Context, view *snapshot, caller cluster.Caller, request *api.ListJobsRequest) iter.Seq2[*job.Job, error] {
	return func(yield func(*job.Job, error) bool) {
		var window *cluster.Window
		if request.Scope == api.ListJobsRequest_HISTORY {
			window = &cluster.Window{Since: request.Since, Until: cmp.Or(request.Until, math.MaxInt64)}
		}
		selector, err := c.selector(caller, request.Filter, window)
		if err != nil {
			yield(nil, err)
			return
		}
		nextEnded, stop := iter.Pull2(c.ended(ctx, view, selector, request))
		defer stop()
		ended, err, more := nextEnded()
		// yieldEnded yields the ended jobs that come before j, or with nil, all.
		yieldEnded := func(j *job.Job) bool {
			for ; more && (err != nil || j == nil || job.Compare(ended, j) < 0); ended, err, more = nextEnded() {
				if !yield(ended, err) || err != nil {
					return false
				}
			}
			return true
		}
		for j := range view.Select(selector) {
			if !yieldEnded(j) || !yield(j, nil) {
				return
			}
		}
		yieldEnded(nil)
	}
}

// ended yields the listing's jobs from the history, as it was when the view was taken.
func (c *Controller) ended(ctx context.Context, view *snapshot, selector *cluster.Selector, request *api.ListJobsRequest) iter.Seq2[*job.Job, error] {
	return func(yield func(*job.Job, error) bool) {
		if request.Scope == api.ListJobsRequest_QUEUE || !selector.WantsEnded() {
			return
		}
		q := store.Query{Sequence: view.sequence, Refs: selector.Refs(), UIDs: selector.UIDs(), AllAttempts: request.AllAttempts}
		if request.Scope == api.ListJobsRequest_HISTORY {
			q.EndedSince = request.Since
		} else if len(q.Refs) == 0 {
			q.EndedSince = now() - view.Settings.Jobs.KeepListed
		}
		for j, err := range c.Store.History(ctx, q) {
			if err == nil {
				j = selector.Match(j)
			}
			if (j != nil || err != nil) && !yield(j, err) {
				return
			}
		}
	}
}

// selector looks up a filter's users and groups.
func (c *Controller) selector(caller cluster.Caller, filter *api.Filter, window *cluster.Window) (*cluster.Selector, error) {
	uids, err := lookUpIDs("user", filter.GetUsers(), func(name string) (uint32, error) {
		if name == caller.User {
			return caller.UID, nil
		}
		user, err := c.Accounts.User(name)
		if err != nil {
			return 0, err
		}
		return user.UID, nil
	})
	if err != nil {
		return nil, err
	}
	gids, err := lookUpIDs("group", filter.GetGroups(), func(name string) (uint32, error) {
		group, err := c.Accounts.Group(name)
		return group.GID, err
	})
	if err != nil {
		return nil, err
	}
	if filter.GetMine() {
		uids = onlyCaller(uids, caller.UID)
	}
	return cluster.NewSelector(filter, uids, gids, window)
}

// nobody is a user ID that Linux gives to no one.
const nobody = math.MaxUint32

// onlyCaller narrows a list of users, where none means all, to the caller.
func onlyCaller(uids []uint32, caller uint32) []uint32 {
	if len(uids) == 0 || slices.Contains(uids, caller) {
		return []uint32{caller}
	}
	return []uint32{nobody}
}

// lookUpIDs turns names into numbers. A number stands for itself, since the
// history outlives accounts.
func lookUpIDs(kind string, names []string, lookUp func(string) (uint32, error)) ([]uint32, error) {
	if len(names) > maxNames {
		return nil, refusal.New(refusal.Code_TooLarge, "a filter may name at most %d %ss", maxNames, kind)
	}
	var ids []uint32
	for _, name := range names {
		if n, err := strconv.ParseUint(name, 10, 32); err == nil {
			ids = append(ids, uint32(n))
			continue
		}
		id, err := lookUp(name)
		if errors.Is(err, account.ErrUnknown) {
			return nil, refusal.New(refusal.Code_UnknownUser, "Invalid %s: there is no %s %.80q", kind, kind, name)
		} else if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}
