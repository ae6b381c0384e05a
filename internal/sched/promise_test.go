package sched

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/workspace"
)

// drawRecords returns two workspaces, one beneath the other, with any limits.
func drawRecords(t *rapid.T) *workspace.Records {
	limits := func() *workspace.Limits {
		return &workspace.Limits{Jobs: rarely(t, new(uint32(2))), Tres: oneOf(t, nil, tres{"cpu": 6}, tres{"cpu": 12, "mem": 2500}, tres{"gres/gpu:y": 1})}
	}
	dept, team := lab("dept", "ann"), lab("team", "bob", "cat")
	team.Parent, dept.Terms.Total, team.Terms.Total, team.Members[0].Terms.Total = "dept", limits(), limits(), limits()
	r := records(dept, team)
	r.Qos[0].PerUser, r.Licenses = limits(), []*workspace.License{{Name: "l", Count: 2}}
	if rarely(t, true) {
		r.Reservations = []*workspace.Reservation{{Name: "r", Nodes: []string{"n1"}, Start: 1_000_000 + hour, End: 1_000_000 + 2*hour, Users: []string{"ann"}}}
	}
	return r
}

func drawGoverned(t *rapid.T) *cluster {
	cfg := drawSite(t)
	cfg.Partitions[0].PreemptMode, cfg.Partitions[0].GraceTime = oneOf(t, node.Partition_OFF, node.Partition_REQUEUE), minute
	cfg.Policy = Policy{Order: oneOf(t, FairShare, Responsive, Easy), Depth: oneOf(t, 1, 3)}
	return newCluster(t, governed(t, cfg, drawRecords(t)))
}

func drawOwnedSpec(t *rapid.T) *job.Spec {
	spec := drawSpec(t)
	spec.Uid, spec.TimeLimit, spec.Shape.Reservation = 0, cmp.Or(spec.TimeLimit, hour), rarely(t, "r")
	spec.Shape.Licenses = rarely(t, []*job.License{{Name: "l"}}, []*job.License{{Name: "l", Count: 2}})
	return by(oneOf(t, "ann", "bob", "cat"), spec)
}

func (c *cluster) governedChurn() map[string]func(*rapid.T) {
	events := c.churn(drawOwnedSpec)
	events["wait"] = func(t *rapid.T) { c.pass(oneOf[int64](t, 1, 5, 20) * minute) }
	return events
}

// checkStart fails if a start passes a limit, by sums of its own.
func (c *cluster) checkStart(j *job.Job, a *job.Allocation) {
	check := func(l *workspace.Limits, counts func(*job.Spec) bool) {
		if l == nil || !counts(j.Spec) {
			return
		}
		sum, own, jobs := tres{}, tres{}, uint32(0)
		for _, other := range append(byID(c.started), &job.Job{Spec: j.Spec, Allocation: a}) {
			if !counts(other.Spec) {
				continue
			}
			jobs, own = jobs+1, tres{}
			for _, share := range other.Allocation.Shares {
				own["cpu"], own["mem"] = own["cpu"]+uint64(share.Cpus), own["mem"]+share.Memory
				for _, gpu := range share.Gpus {
					own["gres/gpu:"+c.node(share.Node).Hardware.Gpus[gpu].Type]++
				}
			}
			for _, l := range other.Spec.Shape.Licenses {
				own["license/l"] += uint64(max(l.Count, 1))
			}
			for name, n := range own {
				sum[name] += n
			}
		}
		for name, most := range l.Tres {
			if own[name] > 0 && sum[name] > most {
				c.t.Fatalf("job %d makes %d of %s, over %d", j.Id, sum[name], name, most)
			}
		}
		if l.Jobs != nil && jobs > *l.Jobs {
			c.t.Fatalf("job %d makes %d jobs", j.Id, jobs)
		}
	}
	tree := c.cfg.Tree
	check(tree.Workspace("dept").Terms.Total, func(*job.Spec) bool { return true })
	check(&workspace.Limits{Tres: tres{"license/l": 2}}, func(*job.Spec) bool { return true })
	check(tree.Workspace("team").Terms.Total, func(s *job.Spec) bool { return s.Account == "team" })
	check(tree.Workspace("team").Members[0].Terms.Total, func(s *job.Spec) bool { return s.User == "bob" })
	check(tree.Qos[0].PerUser, func(s *job.Spec) bool { return s.User == j.Spec.User })
	if r := tree.Reservation("r"); r != nil && j.Spec.Shape.Reservation == "" && slices.Contains(a.Nodes(), "n1") &&
		c.now < r.End && c.now+a.TimeLimit > r.Start {
		c.t.Fatalf("job %d runs into the reservation", j.Id)
	}
}

func TestNoLimitIsExceededAndNoStartMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawGoverned(t)
		c.onStart = func(j *job.Job, a *job.Allocation) { c.checkStart(j, a) }
		events := c.governedChurn()
		events["records"] = func(t *rapid.T) { c.adopt(drawRecords(t)) }
		events[""] = func(*rapid.T) {
			c.checkUse()
			c.checkNothingMissed()
		}
		t.Repeat(events)
	})
}

func TestBackfillDelaysNoPlannedJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := drawSite(t)
		cfg.Policy.Depth = oneOf(t, 1, 2, 4)
		c := newCluster(t, governed(t, cfg, records(lab("dept", "ann"), lab("team", "bob", "cat"))))
		c.onStart = func(j *job.Job, a *job.Allocation) {
			at := c.queued[j.Id].spots[0]
			o, planned := at.lane.class.partition.pool, map[*head]*plan{}
			for _, h := range o.heads {
				if h.rank.before(at.lane.rankOf(at.ticket)) {
					planned[h] = h.plan
				}
			}
			c.Occupy(&job.Job{Id: j.Id, Spec: j.Spec, Allocation: a, StartedAt: c.now}, c.now)
			for h, pl := range planned {
				if pl == nil || h.plan != pl {
					t.Fatalf("job %d on %s starts before job %d, and breaks or ignores its plan", j.Id, layout(a), h.rank.id)
				}
			}
		}
		t.Repeat(c.governedChurn())
	})
}

// The wide job's user keeps the cluster busy too, and so is last in fair share.
func TestNoJobStarves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := uniformSite(3, 4)
		cfg.Policy = Policy{Order: oneOf(t, FairShare, Responsive, Easy), MaxAge: hour, CalcPeriod: hour}
		c := newCluster(t, governed(t, cfg, records(lab("dept", "ann"), lab("team", "bob", "cat"))))
		c.submit(by("ann", ask("", 600, whole(2))))
		wide := c.submit(by("ann", ask("", 600, whole(3))))
		for range 100 {
			for wide.Allocation == nil && len(c.pending) < 4 {
				c.submit(by(oneOf(t, "ann", "bob", "cat"), ask("", oneOf[int64](t, 90, 200, 330), cpus(oneOf[uint32](t, 2, 3, 4)))))
			}
			c.pass(hour)
		}
		if wide.Allocation == nil {
			t.Fatalf("the wide job has not started")
		}
	})
}

func TestOwnersStartWithinThePromise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := records(lab("a", "ann"), lab("b", "bob"), lab("open", "cat"))
		bought := map[string]uint32{"ann": 2, "bob": oneOf[uint32](t, 1, 2)}
		r.Condos = []*workspace.Condo{
			{Name: "a", Workspace: "a", Partition: "general", Nodes: bought["ann"]}, {Name: "b", Workspace: "b", Partition: "general", Nodes: bought["bob"]},
		}
		cfg := governed(t, preemptible(), r)
		if err := Check(cfg, 1); err != nil {
			t.Fatal(err)
		}
		c := newCluster(t, cfg)
		open := func(t *rapid.T) {
			for range 4 {
				shape := oneOf(t, cpus(1), cpus(3), cpus(8), whole(2), whole(4))
				c.submit(by("cat", ask(oneOf(t, "general", "low"), oneOf[int64](t, 720, 719, 300, 30), shape)))
			}
		}
		own := func(t *rapid.T) {
			user, shape := oneOf(t, "ann", "bob"), oneOf(t, cpus(1), cpus(5), whole(1), whole(2))
			nodes := max(shape.MinNodes, 1)
			for _, j := range append(byID(c.pending), byID(c.started)...) {
				if j.Spec.User == user {
					nodes += j.Spec.Totals.Nodes
				}
			}
			if nodes <= bought[user] {
				c.submit(by(user, ask("general", oneOf[int64](t, 60, 720, 10_000), shape)))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": open, "own": own,
			"exit": func(t *rapid.T) {
				if len(c.started) > 0 {
					c.end(oneOf(t, byID(c.started)...))
				}
			},
			"wait": func(t *rapid.T) { c.pass(oneOf[int64](t, 1, 30, 12*hour-30, 12*hour, 5*hour)) },
			"": func(t *rapid.T) {
				c.checkUse()
				for _, j := range append(byID(c.pending), byID(c.started)...) {
					if wait := cmp.Or(j.StartedAt, c.now+1) - j.EligibleAt; j.Spec.User != "cat" && wait > DefaultPromise {
						t.Fatalf("job %d of %s waits %d s", j.Id, j.Spec.User, wait)
					}
				}
			},
		})
	})
}

func TestFollowingAdviceDoesWhatItSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, governed(t, drawSite(t), drawRecords(t)))
		for range 6 {
			c.governedChurn()["submit"](t)
		}
		if len(c.pending) == 0 {
			return
		}
		j := oneOf(t, byID(c.pending)...)
		cfg, running, waiting := c.situation()
		answer := Why(cfg, running, waiting, j, c.now)
		if len(answer.Blockers) == 0 {
			t.Fatalf("nothing is said to block job %d, which waits for %v", j.Id, answer)
		}
		want := answer.ExpectedStart
		if len(answer.Advice) > 0 {
			advice, spec := oneOf(t, answer.Advice...), new(*j.Spec)
			if want != 0 && advice.Start >= want {
				t.Fatalf("%s is no sooner", advice.Options)
			}
			spec.TimeLimit, spec.Partitions, spec.Shape, want = advice.TimeLimit, advice.Partitions, advice.Shape, advice.Start
			if _, err := c.Admit(spec); err != nil {
				t.Fatalf("%s is refused: %v", advice.Options, err)
			}
			j = &job.Job{Id: j.Id, Spec: spec, EligibleAt: j.EligibleAt}
			c.pending[j.Id] = j
			c.Enqueue(j)
			c.settle()
		}
		if c.pass(max(want-c.now, 0)); want != 0 && j.StartedAt != want {
			t.Fatalf("job %d started at %d, want %d", j.Id, j.StartedAt, want)
		}
	})
}
