package sched

import (
	"strings"
	"testing"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/workspace"
)

const hour = 60 * minute

func (c *cluster) wantRefused(spec *job.Spec, text string) {
	c.t.Helper()
	if _, err := c.Admit(spec); err == nil || !strings.Contains(err.Error(), text) {
		c.t.Fatalf("got %v, want a refusal with %q", err, text)
	}
}

func (c *cluster) wantBlocker(j *job.Job, text string) {
	c.t.Helper()
	cfg, running, waiting := c.situation()
	var all string
	for _, b := range Why(cfg, running, waiting, j, c.now).Blockers {
		all += b.Text + "\n"
	}
	if !strings.Contains(all, text) {
		c.t.Fatalf("job %d is blocked by\n%swant %q", j.Id, all, text)
	}
}

// preemptible is campus, where the jobs of "low" yield after a minute.
func preemptible() Config {
	cfg := campus()
	cfg.Partitions[3].PreemptMode, cfg.Partitions[3].GraceTime = node.Partition_REQUEUE, minute
	return cfg
}

func TestUsagePutsWholeWorkspaceBehind(t *testing.T) {
	c := newCluster(t, governed(t, campus(), records(lab("busy", "ann", "bob"), lab("idle", "cat"))))
	c.submit(by("ann", ask("", 10, whole(4))))
	ann, bob, cat := c.submit(by("ann", ask("", 5, whole(4)))), c.submit(by("bob", ask("", 5, whole(4)))), c.submit(by("cat", ask("", 5, whole(4))))
	c.pass(6 * minute)
	if st := c.Standing(); st.Priority(cat) <= st.Priority(bob) || st.Priority(bob) <= st.Priority(ann) {
		t.Errorf("the priorities are %d, %d and %d, want falling", st.Priority(cat), st.Priority(bob), st.Priority(ann))
	}
	c.pass(4 * minute)
	c.want(cat, "n[1-4]")
}

func TestQOSNiceAndFixedPriority(t *testing.T) {
	w := lab("lab", "ann")
	w.Terms.Qos = []string{"normal", "urgent"}
	r := records(w)
	r.Qos = append(r.Qos, &workspace.QOS{Name: "urgent", Priority: 100})
	cfg := governed(t, campus(), r)
	cfg.Policy.Weights = Weights{Age: 1000, FairShare: 10_000, Partition: 100_000, QOS: 50_000}
	c := newCluster(t, cfg)
	submit := func(spec *job.Spec) *job.Job {
		spec.Shape = whole(4)
		return c.submit(by("ann", spec))
	}
	running, niced, plain := submit(&job.Spec{}), submit(&job.Spec{Nice: 500}), submit(&job.Spec{})
	urgent, fixed := submit(&job.Spec{Qos: "urgent"}), submit(&job.Spec{Priority: 1_000_000})
	if f := c.Standing().Factors(urgent)[0]; f.Qos.Points() != 50_000 || f.Priority != 160_000 {
		t.Errorf("the urgent job has the priority %d, of which %v for its QOS", f.Priority, f.Qos.Points())
	}
	for _, j := range []*job.Job{fixed, urgent, plain, niced} {
		c.end(running)
		c.want(j, "n[1-4]")
		running = j
	}
}

func TestTotalLimitCoversWorkspacesBeneath(t *testing.T) {
	dept, team := lab("dept", "ann"), lab("team", "bob")
	dept.Terms.Total, team.Parent = &workspace.Limits{Tres: tres{"cpu": 8}}, "dept"
	c := newCluster(t, governed(t, campus(), records(dept, team, lab("other", "cat"))))
	c.submit(by("ann", ask("", 60, cpus(6))))
	held := c.submit(by("bob", ask("", 60, cpus(3))))
	c.want(held, "AssocGrpCpuLimit")
	c.wantBlocker(held, `GrpTRES of account "dept" is 8 CPUs, with 6 CPUs in use, and the job asks for 3 CPUs`)
	c.want(c.submit(by("bob", ask("", 60, cpus(2)))), "n1")
	c.want(c.submit(by("cat", ask("", 60, cpus(8)))), "n2")
	c.adopt(records(lab("dept", "ann"), lab("team", "bob")))
	c.want(held, "n3")
}

func TestAdmissionUnderLimits(t *testing.T) {
	w := lab("lab", "ann")
	w.Terms.Qos, w.Terms.PerUser = []string{"normal", "lenient", "strict"}, &workspace.Limits{SubmittedJobs: new(uint32(2))}
	r, brief := records(w), &workspace.JobLimits{Wall: new(int64(20 * minute))}
	r.Qos = append(r.Qos, &workspace.QOS{Name: "lenient", PerJob: brief}, &workspace.QOS{Name: "gold"},
		&workspace.QOS{Name: "strict", PerJob: brief, Flags: []workspace.QOS_Flag{workspace.QOS_DenyOnLimit}})
	c := newCluster(t, governed(t, campus(), r))
	c.wantRefused(by("bob", &job.Spec{}), "in no account")
	c.wantRefused(by("ann", &job.Spec{Account: "root"}), "one of lab")
	c.wantRefused(by("ann", &job.Spec{Qos: "gold"}), "not been granted")
	c.wantRefused(by("ann", &job.Spec{Qos: "strict", TimeLimit: 21 * minute}), "use --time=00:20:00")

	long := by("ann", &job.Spec{Qos: "lenient", TimeLimit: 21 * minute})
	if warnings, err := c.Admit(long); err != nil || len(warnings) != 1 {
		t.Errorf("got %q and %v, want a warning", warnings, err)
	}
	c.want(c.submit(long), "QOSMaxWallDurationPerJobLimit")
	if j := c.submit(by("ann", &job.Spec{Qos: "strict"})); j.TimeLimit() != 20*minute || j.Spec.Account != "lab" {
		t.Errorf("by default a job gets %d s in %q", j.TimeLimit(), j.Spec.Account)
	}
	if err := c.AdmitCount(nil, long, 1); !refusal.Is(err, refusal.Code_QueueFull) {
		t.Errorf("a third job got %v", err)
	}
}

func TestBudgetOfMinutes(t *testing.T) {
	r := records(lab("lab", "ann"))
	r.Qos[0].Total, r.Qos[0].Flags = &workspace.Limits{TresMinutes: tres{"cpu": 100}}, []workspace.QOS_Flag{workspace.QOS_NoDecay}
	c := newCluster(t, governed(t, campus(), r))
	c.submit(by("ann", ask("", 60, nil)))
	second := c.submit(by("ann", ask("", 60, nil)))
	c.pass(2 * hour)
	c.want(second, "QOSGrpCPUMinutesLimit")
	c.SetUsage(nil)
	c.settle()
	c.want(second, "n1")
}

func TestMaintenance(t *testing.T) {
	c, r := newCluster(t, campus()), workspace.Initial()
	r.Reservations = []*workspace.Reservation{{
		Name: "upgrade", Nodes: []string{"n1", "n2", "n3", "n4"}, Start: c.now + 2*hour, End: c.now + 6*hour, Users: []string{"root"}, Maintenance: true,
	}}
	c.adopt(r)
	long, longer := c.submit(by("root", ask("", 180, nil))), c.submit(by("root", ask("", 240, nil)))
	c.want(long, "ReqNodeNotAvail")
	c.want(longer, "ReqNodeNotAvail")
	c.wantBlocker(long, `runs into the maintenance "upgrade"`)
	if j := c.submit(by("root", ask("", 180, &job.Shape{TimeMin: hour}))); j.TimeLimit() != 2*hour {
		t.Errorf("the limit shrank to %d s, want two hours", j.TimeLimit())
	}
	c.pass(6 * hour)
	c.want(long, "n1")
	c.want(longer, "n1")
}

func TestDailyReservation(t *testing.T) {
	c, r := newCluster(t, campus()), records(lab("lab", "ann", "bob"))
	r.Reservations = []*workspace.Reservation{{
		Name: "class", Nodes: []string{"n3", "n4"}, Start: c.now - 23*hour, End: c.now - 22*hour, Repeat: workspace.Reservation_DAILY, Users: []string{"ann"},
	}}
	c.adopt(r)
	c.wantRefused(by("bob", ask("", 5, &job.Shape{Reservation: "class"})), "Access denied")
	inside := c.submit(by("ann", ask("", 90, &job.Shape{Reservation: "class", MinNodes: 2})))
	c.want(inside, "Reservation")
	c.pass(hour)
	c.want(inside, "n[3-4]")
	if inside.TimeLimit() != hour {
		t.Errorf("the job may run for %d s, past its reservation", inside.TimeLimit())
	}
	wide := c.submit(by("ann", ask("", 5, whole(3))))
	c.want(wide, "ReqNodeNotAvail")
	c.pass(hour)
	c.want(wide, "n[1-3]")
}

func TestLicencesArePlanned(t *testing.T) {
	r := records(lab("lab", "ann"))
	r.Licenses = []*workspace.License{{Name: "matlab", Count: 3}}
	c := newCluster(t, governed(t, campus(), r))
	licensed := func(partition string, minutes int64, count uint32) *job.Spec {
		return by("ann", ask(partition, minutes, &job.Shape{Licenses: []*job.License{{Name: "matlab", Count: count}}}))
	}
	c.wantRefused(licensed("", 5, 4), "the site has 3")
	c.submit(licensed("gpu", 60, 2))
	all, long := c.submit(licensed("", 60, 3)), c.submit(licensed("gpu", 90, 1))
	c.want(all, "Licenses")
	c.want(long, "Resources")
	c.want(c.submit(licensed("", 30, 1)), "n1")
	c.pass(hour)
	c.want(all, "n1")
}

func TestPreemptionLosesLeastWork(t *testing.T) {
	c := newCluster(t, preemptible())
	c.submit(ask("", 600, whole(2)))
	old := c.submit(ask("low", 600, whole(1)))
	c.pass(hour)
	young := c.submit(ask("low", 600, cpus(4)))
	c.pass(minute)
	youngest := c.submit(ask("low", 600, cpus(4)))
	urgent := c.submit(ask("", 60, cpus(3)))
	c.want(urgent, "Resources")
	c.pass(minute)
	for j, want := range map[*job.Job]string{urgent: "n4", old: "n3", young: "n4", youngest: "Resources"} {
		c.want(j, want)
	}
}

func TestCheckRefusesPromiseThatCannotBeKept(t *testing.T) {
	for want, change := range map[string]func(*Config, *workspace.Condo){
		"could keep n1":   func(cfg *Config, _ *workspace.Condo) { cfg.Partitions[0].MaxTime = 13 * hour },
		"entitled to 5":   func(_ *Config, c *workspace.Condo) { c.Nodes = 5 },
		"GPUs differ":     func(_ *Config, c *workspace.Condo) { c.Partition = "gpu" },
		"only some":       func(_ *Config, c *workspace.Condo) { c.Feature = "amd" },
		"does not exist":  func(_ *Config, c *workspace.Condo) { c.Partition = "gone" },
		"a preempted job": func(cfg *Config, _ *workspace.Condo) { cfg.Partitions[3].GraceTime = 13 * hour },
	} {
		cfg, r := preemptible(), records(lab("lab"))
		cfg.Partitions[2].MaxTime = hour
		r.Condos = []*workspace.Condo{{Name: "a", Workspace: "lab", Partition: "general", Nodes: 1}, {Name: "b", Workspace: "lab", Partition: "general", Nodes: 1}}
		change(&cfg, r.Condos[0])
		if err := Check(governed(t, cfg, r), 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestOwnerIsOpenAccessBeyondEntitlement(t *testing.T) {
	r := records(lab("lab", "ann"), lab("other", "bob"))
	r.Condos = []*workspace.Condo{{Name: "bought", Workspace: "lab", Partition: "general", Nodes: 1, End: 1_000_000 + 24*hour}}
	c := newCluster(t, governed(t, campus(), r))
	c.wantRefused(by("bob", ask("", 6000, nil)), "exceeds")
	c.wantRefused(by("ann", ask("", 6000, whole(2))), "exceeds")
	within, beyond := c.submit(by("ann", ask("", 6000, whole(1)))), c.submit(by("ann", ask("", 60, whole(1))))
	if within.Allocation.GetCondo() != "bought" || beyond.Allocation == nil || beyond.Allocation.Condo != "" {
		t.Errorf("the jobs got %+v and %+v", within.Allocation, beyond.Allocation)
	}
	c.pass(24 * hour)
	c.wantRefused(by("ann", ask("", 6000, nil)), "exceeds")
}

func TestFewestSwitches(t *testing.T) {
	cfg := uniformSite(9, 4)
	for i, n := range cfg.Nodes {
		n.Switch = "abcbcbccc"[i : i+1]
	}
	for nodes, want := range map[uint32]string{3: "n[1,3,5]", 4: "n[2,4,6-7]", 6: "n[0,2,4,6-8]"} {
		c := newCluster(t, cfg)
		c.want(c.submit(ask("", 5, whole(nodes))), want)
	}
}

func TestSmallestGPUThatFits(t *testing.T) {
	cfg := campus()
	for i, memory := range []uint64{80 << 10, 48 << 10} {
		for _, gpu := range cfg.Nodes[4+i].Hardware.Gpus {
			gpu.Memory = memory
		}
	}
	c := newCluster(t, cfg)
	c.wantRefused(ask("gpu", 5, &job.Shape{Gpus: 1, GpuMemory: 81 << 10}), "use --gpu-memory=80G")
	c.want(c.submit(ask("gpu", 5, &job.Shape{Gpus: 1, GpuMemory: 60 << 10})), "g1")
	for _, want := range []string{"g2", "g2", "g2", "g2", "g1"} {
		c.want(c.submit(ask("gpu", 5, &job.Shape{Gpus: 1, GpuMemory: 40 << 10})), want)
	}
}

func TestEarlierJobsUseTheirUsersPrivateNodes(t *testing.T) {
	c := newCluster(t, uniformSite(1, 8))
	blocker, earlier := c.submit(by("bob", ask("", 5, whole(1)))), c.submit(by("ann", ask("", 5, nil)))
	private := by("ann", ask("", 5, &job.Shape{Sharing: job.Sharing_SAME_USER}))
	private.Nice = -1
	c.submit(private)
	c.end(blocker)
	c.want(earlier, "n0")
}

func TestWhy(t *testing.T) {
	c := newCluster(t, campus())
	c.submit(ask("", 60, whole(3)))
	wide, long := c.submit(ask("", 60, whole(4))), c.submit(ask("", 90, nil))
	c.wantBlocker(wide, "it needs 4 nodes to itself, and of the 4 nodes that could run it, 1 is idle")
	c.wantBlocker(long, "01:00:00 from now, when job 2 is planned to start there")
	cfg, running, waiting := c.situation()
	answer := Why(cfg, running, waiting, long, c.now)
	if answer.Place != 2 || answer.ExpectedStart != c.now+2*hour || answer.Advice[0].Options != "--time=01:00:00" || answer.Advice[0].Start != c.now {
		t.Errorf("got %+v, with the advice %+v", answer, answer.Advice[0])
	}
}
