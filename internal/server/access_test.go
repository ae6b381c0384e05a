package server

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/client"
	"quad/internal/gateway"
	"quad/internal/job"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// everyRoute comes from the table that is served, so that none can be missed.
var everyRoute = routesOf(nil, nil, nil)

// A route that is open to more callers than administrators must be named here.
func TestNoRouteIsOpenedUnawares(t *testing.T) {
	open := map[auth.Role][]string{
		auth.Reader: {
			"ListJobs", "WatchJob", "GetCluster", "ListMembers",
			"GetRecords", "GetShares", "ListPriorities", "Why", "SumUsage", "GetCondoReport", "GetStatistics",
		},
		auth.Tenant:   {"FollowJob", "RunStep", "Tunnel"},
		auth.User:     {"Submit", "ControlJobs", "GetScript", "InspectMembers"},
		auth.Delegate: {"ChangeRecords", "ResetStatistics"},
		auth.Agent:    {"Attend"},
	}
	for name, r := range everyRoute {
		if r.role != auth.Admin && !slices.Contains(open[r.role], path.Base(name)) {
			t.Errorf("%s is served to role %d", name, r.role)
		}
	}
}

// access is a cluster with a login node, and a compute node on which the user daemon has a job.
type access struct {
	*rig
	login, compute *link.Session
	job            job.ID
}

func newAccess(t *testing.T) *access {
	r := newRig(t, "")
	a := &access{rig: r, login: r.link(r.join("login1", login)), compute: r.link(r.join("n1", compute))}
	_, err := caller{a.compute, r.voucher("root")}.open(string(api.Attend), hello("n1"), &api.Orders{})
	r.must(err)
	for _, session := range []*link.Session{a.login, a.compute} {
		go session.Serve(func(*link.Stream) {}) // which runs no errand
	}
	a.job = r.occupy(caller{a.login, r.voucher("daemon")}, job.Kind_BATCH)
	return a
}

func TestEveryRouteGivesEachCallerOnlyItsDue(t *testing.T) {
	a := newAccess(t)
	for who, c := range map[string]struct {
		caller
		holds []auth.Role
	}{
		"a user on a login node":                   {caller{a.login, a.voucher("bin")}, []auth.Role{auth.Reader, auth.Tenant, auth.User}},
		"an administrator on a login node":         {caller{a.login, a.voucher("sys")}, []auth.Role{auth.Reader, auth.Tenant, auth.User, auth.Admin}},
		"root on a login node":                     {caller{a.login, a.voucher("root")}, []auth.Role{auth.Reader}},
		"root on a compute node":                   {caller{a.compute, a.voucher("root")}, []auth.Role{auth.Reader, auth.Agent}},
		"a user with a job on a compute node":      {caller{a.compute, a.voucher("daemon")}, []auth.Role{auth.Reader, auth.Tenant, auth.User}},
		"a user with no job on a compute node":     {caller{a.compute, a.voucher("bin")}, nil},
		"an administrator with no job on the same": {caller{a.compute, a.voucher("sys")}, nil},
	} {
		for name, r := range everyRoute {
			request := wire.Message(&api.Done{})
			if name == string(api.Tunnel) {
				if c.voucher.User != "daemon" && slices.Contains(c.holds, r.role) {
					continue // it also takes a job on the node
				}
				request = &api.TunnelRequest{Node: "n1"}
			}
			err := c.call(name, request, &api.Done{})
			role := r.role
			if role == auth.Delegate {
				role = auth.Admin // since the records grant nobody anything
			}
			if denied, want := refusal.Is(err, refusal.Code_Denied), !slices.Contains(c.holds, role); denied != want {
				t.Errorf("%s, calling %s: denied is %v, want %v (%v)", who, name, denied, want, err)
			}
		}
	}
}

func TestAComputeNodeMakesNobodyAnAdministrator(t *testing.T) {
	a := newAccess(t)
	a.occupy(caller{a.login, a.voucher("sys")}, job.Kind_BATCH)
	for name, r := range everyRoute {
		if r.role == auth.Admin || r.role == auth.Delegate {
			wantRefusal(t, caller{a.compute, a.voucher("sys")}.call(name, &api.Done{}, &api.Done{}), "from a compute node")
		}
	}
}

func TestAnotherUsersJobIsOutOfReach(t *testing.T) {
	a := newAccess(t)
	other, ref := caller{a.login, a.voucher("bin")}, &job.Ref{Id: a.job}
	for route, request := range map[string]wire.Message{
		string(api.GetScript): &api.JobRequest{Job: ref},
		string(api.FollowJob): &api.FollowJobRequest{Job: a.job, Tether: true},
		string(api.RunStep):   &api.RunStepRequest{Key: client.NewKey(), Job: a.job, Shape: &job.StepShape{}},
		string(api.Tunnel):    &api.TunnelRequest{Node: "n1"},
	} {
		if err := other.call(route, request, &api.Done{}); !refusal.Is(err, refusal.Code_Denied) {
			t.Errorf("%s: %v", route, err)
		}
	}
	var reply api.ControlJobsReply
	cancel := &api.ControlJobsRequest{Key: client.NewKey(), Action: api.ControlJobsRequest_CANCEL, Filter: &api.Filter{Jobs: []*job.Ref{ref}}}
	a.must(other.call(string(api.ControlJobs), cancel, &reply))
	if reply.Count != 0 || len(reply.Refusals) != 1 {
		t.Errorf("another user's cancel: %+v", &reply)
	}
}

func TestAComputeNodeStopsVouchingWhenTheJobEnds(t *testing.T) {
	a := newAccess(t)
	ask := func() error {
		return caller{a.compute, a.voucher("daemon")}.call(string(api.GetCluster), &api.Done{}, &api.Cluster{})
	}
	a.must(ask())
	report := hello("n1")
	report.Ended = []*api.Ended{{Run: &job.Run{Job: a.job}, Result: &job.Result{}}}
	a.must(caller{a.compute, a.voucher("root")}.call(string(api.Attend), report, &api.Orders{}))
	wantRefusal(t, ask(), "you have no job on it")
}

func TestAnAgentIsOnlyItsOwnNode(t *testing.T) {
	a := newAccess(t)
	a.join("n2", compute)
	wantRefusal(t, caller{a.compute, a.voucher("root")}.call(string(api.Attend), hello("n2"), &api.Orders{}), "joined as n1 cannot be node")
}

func TestAccountsMustAgreeWithTheControllers(t *testing.T) {
	a := newAccess(t)
	bin := a.voucher("bin")
	for want, voucher := range map[string]*api.Voucher{
		"is ada on login1, but no account on the controller's machine":       {Uid: 4_000_000, User: "ada"},
		"is daemon on login1, but bin on the controller's machine, where da": {Uid: bin.Uid, Gid: bin.Gid, User: "daemon"},
		"is no account on login1, but bin":                                   {Uid: bin.Uid, Gid: bin.Gid},
		"bin has GID 0 on login1, and is not in that group":                  {Uid: bin.Uid, User: "bin"},
	} {
		wantRefusal(t, caller{a.login, voucher}.call(string(api.Submit), &api.Done{}, &api.Done{}), want)
	}
}

func TestARevokedNodeGetsNothing(t *testing.T) {
	r := newRig(t, "")
	dir := r.join("n1", &api.Roles{Compute: true, Login: true})
	session := r.link(dir)
	agent, err := caller{session, r.voucher("root")}.open(string(api.Attend), hello("n1"), &api.Orders{})
	r.must(err)
	_, err = administer(r, api.RevokeMember, &api.MemberRequest{Name: "n1"})
	r.must(err)
	for name := range everyRoute {
		for _, user := range []string{"root", "sys"} {
			if err := (caller{session, r.voucher(user)}).call(name, &api.Done{}, &api.Done{}); err == nil || isRefusal(err) {
				t.Errorf("%s still reaches %s: %v", user, name, err)
			}
		}
	}
	_, _ = io.Copy(io.Discard, agent) // which ends with the stream
	_, err = r.dial(dir)
	wantRefusal(t, err, "node n1 is revoked")
	r.stop()
	r.start()
	_, err = r.dial(dir)
	wantRefusal(t, err, "node n1 is revoked")
}

func TestAnAnonymousCallerGetsNothing(t *testing.T) {
	r := newRig(t, "")
	member, err := gateway.Identity(r.join("n1", login))
	r.must(err)
	key, err := pki.NewKey()
	r.must(err)
	// Another cluster's n1.
	foreign, err := gateway.Identity(newRig(t, "").join("n1", login))
	r.must(err)
	for _, identity := range []pki.Identity{key, foreign} {
		_, err := link.Dial(t.Context(), r.address, identity, pki.PinOf(member.Authority()), &api.Greeting{Purpose: api.Greeting_LINK})
		wantRefusal(t, err, "has not joined")
	}
	for name := range everyRoute {
		for _, wrap := range []func(net.Conn) net.Conn{
			func(socket net.Conn) net.Conn { return socket },
			func(socket net.Conn) net.Conn { return tls.Client(socket, &tls.Config{InsecureSkipVerify: true}) },
		} {
			socket, err := net.Dial("tcp", r.address)
			r.must(err)
			conn := wire.NewConn(wrap(socket))
			conn.Call(name)
			if err := errors.Join(conn.Send(&api.Done{}), conn.Receive(&api.Done{})); err == nil || isRefusal(err) && !refusal.Is(err, refusal.Code_TooLarge) {
				t.Errorf("a caller with no certificate reaches %s: %v", name, err)
			}
			r.must(socket.Close())
		}
	}
}

func wantRefusal(t testing.TB, err error, text string) {
	t.Helper()
	if !isRefusal(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal that says %q", err, text)
	}
}
