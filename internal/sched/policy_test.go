package sched

import (
	"cmp"
	"slices"

	"quad/internal/job"
	"quad/internal/workspace"
)

type tres = map[string]uint64

// records returns the initial ones with more workspaces, beneath root unless they say otherwise.
func records(workspaces ...*workspace.Workspace) *workspace.Records {
	r := workspace.Initial()
	for _, w := range workspaces {
		w.Parent, r.Workspaces = cmp.Or(w.Parent, workspace.Root), append(r.Workspaces, w)
		for _, m := range w.Members {
			if !slices.ContainsFunc(r.Users, func(u *workspace.User) bool { return u.Name == m.User }) {
				r.Users = append(r.Users, &workspace.User{Name: m.User, DefaultWorkspace: w.Id})
			}
		}
	}
	return r
}

func lab(id string, users ...string) *workspace.Workspace {
	w := &workspace.Workspace{Id: id, Terms: &workspace.Terms{}}
	for _, user := range users {
		w.Members = append(w.Members, &workspace.Member{User: user, Terms: &workspace.Terms{}})
	}
	return w
}

// governed returns a site under some records, with everything enforced.
func governed(t fataler, cfg Config, r *workspace.Records) Config {
	t.Helper()
	tree, err := workspace.NewTree(r)
	if err != nil {
		t.Fatalf("%v", err)
	}
	cfg.Tree, cfg.Policy.Enforce = tree, Enforcement{Associations: true, Limits: true, QOS: true}
	return cfg
}

func by(user string, spec *job.Spec) *job.Spec {
	spec.User = user
	for _, c := range user {
		spec.Uid = spec.Uid*131 + uint32(c)
	}
	return spec
}

func cpus(n uint32) *job.Shape { return &job.Shape{CpusPerTask: n} }

// adopt changes the records.
func (c *cluster) adopt(r *workspace.Records) {
	c.t.Helper()
	c.cfg = governed(c.t, c.cfg, r)
	if err := Check(c.cfg, c.now); err != nil {
		c.t.Fatalf("%v", err)
	}
	c.SetTree(c.cfg.Tree)
	c.settle()
}

// pass lets time go by. Jobs run to their limits, and victims take all their grace.
func (c *cluster) pass(seconds int64) {
	for until := c.now + seconds; c.now < until; {
		next := min(until, cmp.Or(c.NextAlarm(), never))
		for _, j := range c.started {
			next = min(next, c.endOf(j))
		}
		c.now = next
		c.Advance(c.now)
		for _, j := range byID(c.started) {
			if c.endOf(j) > c.now {
				continue
			}
			delete(c.started, j.Id)
			c.Release(j.Id)
			c.Learn(j)
			if _, preempted := c.stopping[j.Id]; preempted {
				delete(c.stopping, j.Id)
				j.Allocation, j.StartedAt, j.Attempt, c.pending[j.Id] = nil, 0, j.Attempt+1, j
				c.Enqueue(j)
			} else {
				c.Track(j, nil)
			}
		}
		c.settle()
	}
}

func (c *cluster) endOf(j *job.Job) int64 {
	return min(cmp.Or(j.DueAt(c.now), never), cmp.Or(c.stopping[j.Id], never))
}

// situation is what Forecast and Why are given.
func (c *cluster) situation() (Config, []*job.Job, []*job.Job) {
	return c.Resume(c.cfg), byID(c.started), byID(c.pending)
}
