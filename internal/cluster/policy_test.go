package cluster_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/cluster/simtest"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/workspace"
)

const (
	day      = 24 * time.Hour
	enforced = `[policy]
		enforce = ["associations", "limits", "qos"]`
	noDecay = `[policy]
		half_life = "never"`
	tiers = `[[partition]]
		name = "general"
		default = true
		tier = 2
		max_time = "12h"
		[[partition]]
		name = "spare"
		preempt_mode = "requeue"
		grace_time = "2m"`
)

func maxJobs(n uint32) *workspace.Terms {
	return &workspace.Terms{PerUser: &workspace.Limits{Jobs: &n}}
}

func wantBilled(t *testing.T, c *simtest.Cluster, user string, want float64) {
	t.Helper()
	if got := c.Billed(user); math.Abs(got-want) > want*1e-6 {
		t.Fatalf("%s has been billed %v, want %v", user, got, want)
	}
}

func TestJobGetsItsUsersDefaultsAndNoOneElses(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4", enforced)
	c.Edit(func(r *workspace.Records) { r.Qos = append(r.Qos, &workspace.QOS{Name: "gold"}) })
	c.AddWorkspace("home", &workspace.Terms{Qos: []string{"gold"}, DefaultQos: "gold"}, "user1")
	c.AddWorkspace("away", nil, "user2")
	c.Restart()

	if spec := c.Jobs(c.Submit("user1", ""))[0].Spec; spec.Account != "home" || spec.Qos != "gold" {
		t.Errorf("the job has account %q and QOS %q", spec.Account, spec.Qos)
	}
	for user, options := range map[string]string{"user1": "-A away", "user2": "-q gold", "user3": ""} {
		if _, err := c.TrySubmit(user, options); err == nil {
			t.Errorf("%s could submit with %q", user, options)
		}
	}
}

func TestLimitBindsAcrossARestartUntilItIsLifted(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4")
	c.AddWorkspace("lab", maxJobs(1), "user1")
	c.Submit("user1", "")
	second := c.Submit("user1", "")
	c.Restart()
	c.Want(second, "AssocMaxJobsLimit")
	c.Edit(func(r *workspace.Records) { r.Workspaces[1].Terms = nil })
	c.Want(second, "RUNNING")
}

func TestSubmissionLimitCannotBeDodged(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4")
	c.AddWorkspace("capped", &workspace.Terms{PerUser: &workspace.Limits{SubmittedJobs: new(uint32(2))}}, "user1")
	c.AddWorkspace("free", nil, "user1")
	ended := c.Submit("user1", "")
	c.Exit(0, ended)
	c.Submit("user1", "--hold --array=1-2")
	elsewhere := c.Submit("user1", "--hold -A free")
	c.Restart()

	_, submitted := c.TrySubmit("user1", "")
	moved := c.Control("user1", update(&api.JobUpdate{Account: new("capped")}), simtest.Ref(elsewhere))
	revived := c.Control("user1", &api.ControlJobsRequest{Action: requeue}, simtest.Ref(ended))
	if submitted == nil || moved == nil || revived == nil {
		t.Errorf("a third job got in: submitted (%v), moved (%v) or requeued (%v)", submitted, moved, revived)
	}
}

func TestRecordsChangeOnlyFromTheLatestVersion(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	stale := &api.ChangeRecordsRequest{Version: c.Core.View().RecordsVersion, Records: c.Records()}
	c.AddWorkspace("lab", nil)
	c.Restart()
	_, err := c.Core.ChangeRecords(simtest.Caller("root"), stale)
	wantRefusal(t, err, refusal.Code_Conflict)

	for name, edit := range map[string]func(*workspace.Records){
		"no records":   func(r *workspace.Records) { *r = workspace.Records{} },
		"a nil record": func(r *workspace.Records) { r.Workspaces = append(r.Workspaces, nil) },
		"a licence":    func(r *workspace.Records) { r.Licenses = []*workspace.License{{Name: "a", Count: 1}} },
	} {
		if err := c.TryEdit("root", edit); !refusal.Is(err, refusal.Code_Invalid) || len(c.Records().Workspaces) != 2 {
			t.Errorf("with %s: %v", name, err)
		}
	}
}

func TestOperatorChangesRecordsButNotLevels(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	c.AddWorkspace("lab", nil, "user1", "user2")
	c.Edit(func(r *workspace.Records) { r.Users[1].Level = workspace.User_OPERATOR })
	describe := func(r *workspace.Records) { r.Workspaces[1].Description = "optics" }

	wantRefusal(t, c.TryEdit("user2", describe), refusal.Code_Denied)
	must(t, c.TryEdit("user1", describe))
	wantRefusal(t, c.TryEdit("user1", func(r *workspace.Records) { r.Users[1].Level = workspace.User_ADMINISTRATOR }), refusal.Code_Denied)
	wantRefusal(t, cluster.CheckOperator(cluster.Caller{User: "root", Node: "n1"}, c.Core.View().Layout.Tree), refusal.Code_Denied)
}

func TestWhatJobsUseCannotBeDeleted(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	c.AddWorkspace("lab", nil, "user1")
	c.Edit(func(r *workspace.Records) { r.Qos = append(r.Qos, &workspace.QOS{Name: "gold"}) })
	c.Reserve("class", "n1", time.Hour, time.Hour, "user1")
	id := c.Submit("user1", "-q gold --reservation=class -t 10")
	edits := []func(*workspace.Records){
		func(r *workspace.Records) { r.Reservations = nil },
		func(r *workspace.Records) { r.Qos = r.Qos[:1] },
		func(r *workspace.Records) { r.Workspaces[1].Members, r.Users = nil, r.Users[:1] },
		func(r *workspace.Records) { r.Workspaces, r.Users = r.Workspaces[:1], r.Users[:1] },
	}
	for _, edit := range edits {
		wantRefusal(t, c.TryEdit("root", edit), refusal.Code_InUse)
	}
	c.Do("user1", cancel, id)
	for _, edit := range edits {
		c.Edit(edit)
	}
}

func TestOnlyAnAdministratorSetsAPriority(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	blocker, _, late := c.Submit("user1", ""), c.Submit("user1", ""), c.Submit("user1", "")
	boost := update(&api.JobUpdate{Priority: new(uint32(100_000_000))})
	wantRefusal(t, c.Control("user1", boost, simtest.Ref(late)), refusal.Code_Denied)
	must(t, c.Control("root", boost, simtest.Ref(late)))
	c.Exit(0, blocker)
	c.Want(late, "RUNNING")
}

func TestUsageSurvivesRestartsAndCountsOnce(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8", noDecay)
	c.AddWorkspace("lab", nil, "user1")
	c.Submit("user1", "-c2")
	short := c.Submit("user1", "-c3")
	c.Advance(100 * time.Second)
	c.Exit(0, short) // too soon for the usage to be stored again
	c.Advance(100 * time.Second)
	for range 2 {
		wantBilled(t, c, "user1", 2*200+3*100)
		c.Restart()
	}
	c.Advance(time.Hour)
	c.Submit("user1", "--hold") // and now it is
	c.Now += 50                 // an outage
	c.Restart()
	wantBilled(t, c, "user1", 2*3850+3*100)
}

func TestJobThatEndsOutOfTouchIsChargedOnlyForItsRun(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8", noDecay)
	c.AddWorkspace("lab", nil, "user1")
	id := c.Submit("user1", "-c2")
	c.Advance(100 * time.Second)
	c.Cut("n1")
	c.Exit(0, id)
	c.Advance(time.Hour) // long enough for the usage to be stored meanwhile
	c.Join("n1")
	for range 2 {
		wantBilled(t, c, "user1", 2*100)
		c.Restart()
	}
}

func TestUsageThatWasResetStaysSo(t *testing.T) {
	c := simtest.New(t, "n1 cpus=8", noDecay)
	c.AddWorkspace("dept", nil)
	c.AddWorkspace("dept/lab", nil, "user1")
	c.AddWorkspace("other", nil, "user2")
	c.Submit("user1", "-t 1")
	c.Submit("user2", "-t 1")
	c.Advance(2 * time.Minute)
	_, err := c.Core.ChangeRecords(simtest.Caller("root"), &api.ChangeRecordsRequest{
		Version: c.Core.View().RecordsVersion, Records: c.Records(), ResetUsage: []*workspace.Consumption{{Workspace: "dept"}},
	})
	must(t, err)
	c.Settle()
	c.Restart()
	wantBilled(t, c, "user1", 0)
	wantBilled(t, c, "user2", 60)
}

func TestHeavyUserStillGoesLastAfterARestart(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	c.AddWorkspace("lab", nil, "user1", "user2")
	first := c.Submit("user1", "")
	heavy, light := c.Submit("user1", ""), c.Submit("user2", "")
	c.Advance(time.Hour)
	c.Restart()
	c.Exit(0, first)
	c.Want(light, "RUNNING")
	c.Want(heavy, "Resources")
}

func TestPreemptedJobHoldsItsRoomThroughItsGraceAndRunsAgain(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1", tiers)
	c.Lingering = true
	low := c.Submit("user1", "-p spare")
	high := c.Submit("user2", "")
	c.Restart()
	c.Want(low, "COMPLETING")
	if grace := c.Jobs(low)[0].Stop.Grace; grace != 120 {
		t.Errorf("the grace is %d s", grace)
	}
	c.Exit(0, low) // it saved its work
	c.Want(high, "RUNNING")
	c.Exit(0, high)
	c.Want(low, "RUNNING")
	if first := c.History()[0]; first.State != job.State_PREEMPTED || c.Jobs(low)[0].Attempt != 1 {
		t.Errorf("the first attempt ended as %s, and this is attempt %d", first.State, c.Jobs(low)[0].Attempt)
	}
}

func TestPreemptionEndsAJobThatMayNotRunAgain(t *testing.T) {
	for options, settings := range map[string]string{"--no-requeue": tiers, "": strings.Replace(tiers, `"requeue"`, `"cancel"`, 1)} {
		c := simtest.New(t, "n1 cpus=1", settings)
		low := c.Submit("user1", "-p spare "+options)
		c.Want(c.Submit("user2", ""), "RUNNING")
		c.Want(low, "PREEMPTED")
	}
}

func TestOnlyNodeFailuresUseUpAJobsRequeues(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1", tiers)
	low := c.Submit("user1", "-p spare")
	for range 6 {
		c.Exit(0, c.Submit("user2", ""))
	}
	for range 5 {
		c.Reboot("n1")
	}
	c.Want(low, "RUNNING")
	c.Reboot("n1")
	c.Want(low, "NODE_FAIL")
}

func TestLicencesAreCountedAndFollowTheSettings(t *testing.T) {
	c := simtest.New(t, "n1 cpus=4", "\nlicenses = ['matlab:3']")
	c.Submit("user1", "-L matlab:2")
	second := c.Submit("user1", "-L matlab:2")
	c.Restart()
	c.Want(second, "Licenses")
	must(t, c.TryReconfigure("n1 cpus=4", "\nlicenses = ['matlab:4']"))
	c.Want(second, "RUNNING")
	if used := c.Core.LicensesInUse()["matlab"]; used != 4 {
		t.Errorf("%d licences are in use", used)
	}
}

func TestMaintenanceComesAndGoesByItself(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=4")
	c.Reserve("repairs", "n[1-2]", time.Hour, time.Hour)
	long := c.Submit("user1", "-t 90")
	c.Want(c.Submit("user1", "-t 30"), "RUNNING")
	c.Want(long, "ReqNodeNotAvail")
	if name := c.Jobs(long)[0].Maintenance; name != "repairs" || c.Core.Nodes()[0].Maintenance {
		t.Errorf("before it begins, the job names %q and the node is %+v", name, c.Core.Nodes()[0])
	}
	c.Advance(time.Hour)
	c.Restart()
	if n := c.Core.Nodes()[1]; !n.Maintenance || n.Reservation != "repairs" {
		t.Errorf("during it, the node is %+v", n)
	}
	c.Advance(time.Hour)
	c.Want(long, "RUNNING")
	if c.Restart(); len(c.Records().Reservations) > 0 {
		t.Error("the reservation outlived its end")
	}
}

func TestReservationMustBeClearAndStillToCome(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=4")
	c.Submit("user1", "-w n1 -t 120")
	if c.TryReserve("a", "n1", time.Hour, time.Hour, "user2") == nil || c.TryReserve("a", "n2", -2*time.Hour, time.Hour, "user2") == nil {
		t.Fatal("a reservation was made over a running job, or in the past")
	}
	records := c.Records()
	records.Reservations = []*workspace.Reservation{{Name: "a", Start: c.Now, End: c.In(time.Hour), Users: []string{"user2"}}}
	_, err := c.Core.ChangeRecords(simtest.Caller("root"), &api.ChangeRecordsRequest{Records: records, NodeCounts: map[string]uint32{"a": 1}})
	must(t, err)
	if nodes := c.Records().Reservations[0].Nodes; !slices.Equal(nodes, []string{"n2"}) {
		t.Errorf("the nodes chosen are %v", nodes)
	}
}

func addCondo(c *simtest.Cluster, term time.Duration) {
	c.AddWorkspace("lab", nil, "user1")
	c.Edit(func(r *workspace.Records) {
		r.Condos = []*workspace.Condo{{Name: "bought", Workspace: "lab", Partition: "general", Nodes: 1, Start: c.Now, End: c.In(term)}}
	})
}

func TestSettingsThatWouldBreakThePromiseAreRefused(t *testing.T) {
	c := simtest.New(t, "n[1-2] cpus=4", tiers)
	addCondo(c, 1000*day)
	if c.TryReconfigure("n[1-2] cpus=4", strings.Replace(tiers, `"12h"`, `"13h"`, 1)) == nil {
		t.Fatal("open-access jobs may now outlast the promise")
	}
	must(t, c.Core.Check())
	c.Settings.Policy.Promise = 3600
	if c.Reload(); c.Core.Check() == nil {
		t.Error("the same, changed while the controller was away, passes")
	}
}

func TestOwnerIsWarnedOnceBeforeTheTermEnds(t *testing.T) {
	for _, outage := range []bool{false, true} {
		c := simtest.New(t, "n1 cpus=4", tiers)
		addCondo(c, 100*day)
		if c.Submit("user1", "--hold"); len(c.Warnings) > 0 {
			t.Fatalf("with 100 days left: %q", c.Warnings)
		}
		if outage {
			c.Now = c.In(11 * day)
			c.Restart()
		}
		for range 2 {
			c.Advance(11 * day)
			c.Restart()
		}
		notices := slices.DeleteFunc(c.Events, func(e cluster.Event) bool { return e.Kind != cluster.TermEnding })
		if c.Submit("user1", "--hold"); len(notices) != 1 || !strings.Contains(fmt.Sprint(c.Warnings), "condo bought ends") {
			t.Errorf("there were %d notices, and the warnings are %q", len(notices), c.Warnings)
		}
	}
}

func TestWhyNamesEveryBlocker(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	first := c.Submit("user1", "-t 60")
	next := c.Submit("user1", "-t 60")
	held := c.Submit("user1", fmt.Sprintf("--hold --begin=2h -d afterok:%d", first))
	view := c.Core.View()

	if answer := view.Why(c.Core.Job(next), c.Now); answer.Place != 1 || answer.ExpectedStart != c.In(time.Hour) {
		t.Errorf("the next job gets %+v", answer)
	}
	answer := view.Why(c.Core.Job(held), c.Now)
	var got []string
	for _, b := range answer.Blockers {
		got = append(got, b.Reason.String())
	}
	if !slices.Equal(got, []string{"JobHeldUser", "Dependency", "BeginTime"}) || answer.ExpectedStart != 0 ||
		!strings.Contains(answer.Blockers[1].Text, "job 1 to succeed, and that is running") {
		t.Errorf("the held job gets %v, %+v", got, answer.Blockers[1])
	}
}
