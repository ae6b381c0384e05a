// Package member is the controller's record of the machines that have joined it:
// the authority, the tokens, the members, the port that they dial and their links.
//
// It establishes which machine a link leads to. Whom that machine may speak for
// is for package auth to say.
package member

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/home"
	"quad/internal/hostlist"
	"quad/internal/link"
	"quad/internal/node"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/store"
)

const (
	authorityKind  store.RecordKind = "authority"
	invitationKind store.RecordKind = "invitation"
	memberKind     store.RecordKind = "member"
)

// Controller is what a Registry needs of package controller.
type Controller interface {
	View() *cluster.View
	Save(records ...store.Record) error
	Reconfigure(context.Context, cluster.Caller, *api.ReconfigureRequest) (*api.Done, error)
}

// Config is what a Registry works with.
type Config struct {
	Home     home.Dir
	Store    *store.Store
	Accounts *account.Directory
	Log      *slog.Logger
}

// Registry knows the members of one cluster. It is safe for concurrent use.
type Registry struct {
	Config
	controller Controller
	// members is replaced, never changed, and only under changing.
	members atomic.Pointer[map[string]*api.Member]
	// authority is nil until the port first opens.
	authority atomic.Pointer[pki.Authority]

	// changing lets one change at a time be stored and put into effect.
	changing    sync.Mutex
	invitations map[string]*api.Invitation
	port        port

	contactsMu sync.Mutex
	contacts   map[string]contact
}

// contact is what came of a member's last greeting.
type contact struct {
	address, version, problem string
	// session is nil while there is no link.
	session *link.Session
}

// Load reads what is stored. Until Start, only Settings may be called.
func Load(ctx context.Context, config Config) (*Registry, error) {
	r := &Registry{Config: config, contacts: map[string]contact{}}
	members, err := decodeAll[api.Member](ctx, config.Store, memberKind)
	if err != nil {
		return nil, err
	}
	r.members.Store(&members)
	if r.invitations, err = decodeAll[api.Invitation](ctx, config.Store, invitationKind); err != nil {
		return nil, err
	}
	authorities, err := config.Store.Records(ctx, authorityKind)
	if err != nil || len(authorities) == 0 {
		return r, err
	}
	identity, err := pki.Decode(authorities[0].Data)
	r.authority.Store(&pki.Authority{Identity: identity})
	return r, err
}

// Settings reads the settings file, and adds the members that run jobs.
func (r *Registry) Settings() (*site.Settings, error) {
	settings, err := site.Load(r.Home.Settings())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, m := range r.sorted() {
		if m.Roles.GetCompute() {
			names = append(names, m.Name)
		}
	}
	settings.AddNodes(names)
	return settings, nil
}

func (r *Registry) sorted() []*api.Member {
	return slices.SortedFunc(maps.Values(*r.members.Load()), func(a, b *api.Member) int { return hostlist.Compare(a.Name, b.Name) })
}

// Member returns the record of that name, revoked or not, or nil. It must not be changed.
func (r *Registry) Member(name string) *api.Member { return (*r.members.Load())[name] }

// Reconfigure has the controller read the settings again, and moves the port if they say so.
func (r *Registry) Reconfigure(ctx context.Context, caller cluster.Caller, request *api.ReconfigureRequest) (*api.Done, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	done, err := r.controller.Reconfigure(ctx, caller, request)
	if err != nil {
		return nil, err
	}
	return done, r.tendPort(false)
}

// ListMembers says where the cluster's nodes are.
func (r *Registry) ListMembers(context.Context, cluster.Caller, *api.ListMembersRequest) (*api.Roll, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	roll := &api.Roll{Listening: r.port.address, Trouble: r.port.trouble}
	for _, stored := range r.sorted() {
		m, c := stored.CloneVT(), r.contact(stored.Name)
		m.Linked, m.Address, m.Version, m.Problem = c.session != nil, c.address, c.version, c.problem
		roll.Members = append(roll.Members, m)
	}
	settings := r.controller.View().Settings
	for _, n := range settings.Nodes {
		switch {
		case r.Member(n.Name) != nil:
		case settings.Network.IsLocal(n.Name):
			roll.Local = append(roll.Local, n.Name)
		default:
			roll.Awaited = append(roll.Awaited, n.Name)
		}
	}
	return roll, nil
}

// RevokeMember shuts a machine out. Its node stays in the cluster, and is silent.
func (r *Registry) RevokeMember(_ context.Context, caller cluster.Caller, request *api.MemberRequest) (*api.Done, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	m := r.Member(request.Name).CloneVT()
	if m == nil {
		return nil, notMember(request.Name)
	}
	if m.RevokedAt == 0 {
		m.RevokedAt = time.Now().Unix()
	}
	if err := r.controller.Save(record(memberKind, m.Name, m)); err != nil {
		return nil, err
	}
	r.set(m.Name, m)
	r.forget(m.Name)
	r.Log.Warn("a machine was revoked", "node", m.Name, "by", caller.User)
	return &api.Done{}, nil
}

// RemoveMember shuts a machine out, and takes its node out of the cluster.
func (r *Registry) RemoveMember(ctx context.Context, caller cluster.Caller, request *api.MemberRequest) (*api.Done, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	name := request.Name
	if r.Member(name) == nil {
		return nil, notMember(name)
	}
	if declared, err := r.declares(name); err != nil {
		return nil, err
	} else if declared {
		return nil, refusal.New(refusal.Code_WrongState, "%s declares node %s", r.Home.Settings(), name).
			WithHint(`take it out there first; "quad node revoke %s" shuts the machine out at once`, name)
	}
	if err := r.checkIdle(name); err != nil {
		return nil, err
	}
	if err := r.change(ctx, name, nil, store.Record{Kind: memberKind, Name: name, Gone: true}); err != nil {
		return nil, err
	}
	r.Log.Warn("a machine was removed", "node", name, "by", caller.User)
	return &api.Done{}, nil
}

func notMember(name string) error {
	return refusal.New(refusal.Code_UnknownNode, "no machine has joined as %.80q", name).WithHint(`see "quad node list"`)
}

// declares reports whether the settings file, as it now stands, has the node.
func (r *Registry) declares(name string) (bool, error) {
	settings, err := site.Load(r.Home.Settings())
	if err != nil {
		return false, refusal.New(refusal.Code_Invalid, "the controller's settings are faulty: %v", err)
	}
	return slices.ContainsFunc(settings.Nodes, func(n *node.Node) bool { return n.Name == name }), nil
}

// checkIdle refuses to replace or drop a node that may still run something.
func (r *Registry) checkIdle(name string) error {
	for j := range r.controller.View().All() {
		if j.State.Active() && slices.Contains(j.Allocation.Nodes(), name) {
			return refusal.New(refusal.Code_WrongState, "job %s has not ended on node %s", j.Label(), name).
				WithHint(`wait for it, or if that machine is off, say so with "scontrol update NodeName=%s State=DOWN Reason=off"`, name)
		}
	}
	return nil
}

// change replaces a member, or with nil removes it, in the cluster and then in
// the store. If either refuses, both are as before.
func (r *Registry) change(ctx context.Context, name string, m *api.Member, records ...store.Record) error {
	apply := func(m *api.Member) error {
		r.set(name, m)
		_, err := r.controller.Reconfigure(ctx, cluster.Caller{}, &api.ReconfigureRequest{})
		return err
	}
	old := r.Member(name)
	if err := apply(m); err != nil {
		r.set(name, old)
		return err
	}
	if err := r.controller.Save(records...); err != nil {
		if err := apply(old); err != nil {
			r.Log.Warn("the nodes may be out of date until the settings are next read", "node", name, "error", err)
		}
		return err
	}
	r.forget(name)
	return nil
}

func (r *Registry) set(name string, m *api.Member) {
	members := maps.Clone(*r.members.Load())
	if members[name] = m; m == nil {
		delete(members, name)
	}
	r.members.Store(&members)
}

func (r *Registry) contact(name string) contact {
	r.contactsMu.Lock()
	defer r.contactsMu.Unlock()
	return r.contacts[name]
}

// forget breaks a member's link.
func (r *Registry) forget(name string) {
	r.contactsMu.Lock()
	session := r.contacts[name].session
	delete(r.contacts, name)
	r.contactsMu.Unlock()
	if session != nil {
		session.Close()
	}
}
