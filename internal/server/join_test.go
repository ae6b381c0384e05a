package server

import (
	"net"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/daemon"
	"quad/internal/gateway"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/link"
)

func (r *rig) tryJoin(token *api.MakeTokenRequest, name string) error {
	return gateway.Join(r.Context(), home.Dir(r.TempDir()), r.address, r.token(token), name)
}

// wantLayout checks each partition's nodes.
func (r *rig) wantLayout(want string) {
	r.Helper()
	cluster, err := daemon.Ask(r.home)
	r.must(err)
	var got []string
	for _, p := range cluster.Partitions {
		got = append(got, p.Name+"="+strings.Join(p.Nodes, ","))
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the partitions are %q, want %q", got, want)
	}
}

const declared = `local_nodes = "head"
[[node]]
names = "head,g1"
[[partition]]
name = "all"
default = true
[[partition]]
name = "gpu"
nodes = "g1"
`

func TestJoinedNodesEnterAndLeaveThePartitionsThatListNone(t *testing.T) {
	r := newRig(t, declared)
	roll, err := daemon.AskRoll(r.home)
	r.must(err)
	if !slices.Equal(roll.Local, []string{"head"}) || !slices.Equal(roll.Awaited, []string{"g1"}) {
		t.Errorf("the roll is %+v", roll)
	}
	n1 := r.join("n1", compute)
	r.join("g1", compute)
	r.join("login1", login)
	r.wantLayout("all=head,g1,n1 gpu=g1")
	r.stop()
	r.start()
	r.wantLayout("all=head,g1,n1 gpu=g1")

	_, err = administer(r, api.RemoveMember, &api.MemberRequest{Name: "g1"})
	wantRefusal(t, err, "declares node g1")
	_, err = administer(r, api.RemoveMember, &api.MemberRequest{Name: "n1"})
	r.must(err)
	r.wantLayout("all=head,g1 gpu=g1")
	_, err = r.dial(n1)
	wantRefusal(t, err, "node n1 was removed")
}

func TestOnlyATokenMadeForANameTakesItOver(t *testing.T) {
	r := newRig(t, declared)
	old := r.join("n1", compute)
	for _, name := range []string{"n1", "head"} {
		wantRefusal(t, r.tryJoin(&api.MakeTokenRequest{Roles: compute}, name), "already has a node named "+name)
	}
	wantRefusal(t, r.tryJoin(&api.MakeTokenRequest{Roles: compute, Name: "n2"}, "n1"), "made for the name n2")
	wantRefusal(t, r.tryJoin(&api.MakeTokenRequest{Roles: login}, "g1"), "the token is for a login node")
	wantRefusal(t, r.tryJoin(&api.MakeTokenRequest{Roles: login}, "../x"), "cannot be a name")
	session := r.link(old)
	r.must(r.tryJoin(&api.MakeTokenRequest{Roles: compute, Name: "n1"}, ""))
	<-session.Broken()
	_, err := r.dial(old)
	wantRefusal(t, err, "another machine has since joined as node n1")
}

func TestANodeWithAJobIsNeitherReplacedNorRemoved(t *testing.T) {
	a := newAccess(t)
	wantRefusal(t, a.tryJoin(&api.MakeTokenRequest{Roles: compute, Name: "n1"}, ""), "job 1 has not ended")
	_, err := administer(a.rig, api.RemoveMember, &api.MemberRequest{Name: "n1"})
	wantRefusal(t, err, "job 1 has not ended")
}

func TestBadTokensAreNamed(t *testing.T) {
	r := newRig(t, "")
	dir, twice := home.Dir(t.TempDir()), r.token(&api.MakeTokenRequest{Roles: compute, Uses: 2})
	r.must(gateway.Join(t.Context(), dir, r.address, twice, "n1"))
	wantRefusal(t, gateway.Join(t.Context(), dir, r.address, twice, "n1"), "already has") // which spends no use
	r.must(gateway.Join(t.Context(), dir, r.address, twice, "n2"))
	r.stop()
	for _, file := range []string{r.home.Store(), r.home.Store() + "-wal"} {
		if stored, _ := os.ReadFile(file); strings.Contains(string(stored), string(twice.Secret[:])) {
			t.Errorf("%s holds a token's secret", file)
		}
	}
	r.start()
	wantRefusal(t, gateway.Join(t.Context(), dir, r.address, twice, "n3"), "used token: n2 has joined")
	twice.Secret[0]++
	wantRefusal(t, gateway.Join(t.Context(), dir, r.address, twice, "n3"), "unknown token")

	brief := r.token(&api.MakeTokenRequest{Roles: compute, Life: 1})
	time.Sleep(time.Second) // its whole life
	wantRefusal(t, gateway.Join(t.Context(), dir, r.address, brief, "n3"), "stale token")
}

func TestWrongAddressesAreNamed(t *testing.T) {
	r, other := newRig(t, ""), newRig(t, "")
	token := r.token(&api.MakeTokenRequest{Roles: compute})
	web := httptest.NewServer(nil)
	defer web.Close()
	r.stop()
	for address, want := range map[string]string{
		r.address: "nothing listens", other.address: "not this cluster's controller", web.Listener.Addr().String(): "did not greet as Quad does",
	} {
		err := gateway.Join(t.Context(), home.Dir(t.TempDir()), address, token, "n1")
		if err == nil || !strings.HasPrefix(err.Error(), "wrong address") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATakenPortIsReportedAndStopsNothingElse(t *testing.T) {
	r := newRig(t, "")
	r.stop()
	squatter, err := net.Listen("tcp", r.address)
	r.must(err)
	r.start()
	if roll, err := daemon.AskRoll(r.home); err != nil || !strings.Contains(roll.Trouble, "cannot open its port") {
		t.Errorf("the roll is %+v, %v", roll, err)
	}
	r.must(squatter.Close())
	_, err = administer(r, api.Reconfigure, &api.ReconfigureRequest{})
	r.must(err)
	r.join("n1", compute)
}

func TestNothingListensUntilItIsAskedFor(t *testing.T) {
	r := &rig{TB: t, home: home.Dir(t.TempDir())}
	r.start()
	if roll, err := daemon.AskRoll(r.home); err != nil || roll.Listening != "" || len(roll.Local) != 1 {
		t.Errorf("the roll is %+v, %v", roll, err)
	}
}

func TestABrokenLinkIsNoHangUp(t *testing.T) {
	a := newAccess(t)
	follow := func(session *link.Session) (job.ID, *link.Stream) {
		c := caller{session, a.voucher("bin")}
		id := a.occupy(c, job.Kind_TETHERED)
		stream, err := c.open(string(api.FollowJob), &api.FollowJobRequest{Job: id, Tether: true}, &job.Job{})
		a.must(err)
		return id, stream
	}
	running := func(id job.ID) bool {
		var page api.JobPage
		request := &api.ListJobsRequest{Filter: &api.Filter{Jobs: []*job.Ref{{Id: id}}, States: []job.State{job.State_RUNNING}}}
		a.must(caller{a.login, a.voucher("bin")}.call(string(api.ListJobs), request, &page))
		return len(page.Jobs) == 1
	}
	doomed := a.link(a.join("login2", login))
	cutOff, _ := follow(doomed)
	doomed.Close()
	a.eventually("the link to be missed", func() bool {
		roll, err := daemon.AskRoll(a.home)
		return err == nil && !roll.Members[1].Linked
	})
	// Had the break counted as a hang-up, its job would end before this one.
	abandoned, stream := follow(a.login)
	stream.Release()
	a.eventually("the abandoned job to end", func() bool { return !running(abandoned) })
	if !running(cutOff) {
		t.Error("a job was ended because its command's link broke")
	}
}
