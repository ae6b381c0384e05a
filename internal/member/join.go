package member

import (
	"cmp"
	"context"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/hostlist"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/store"
	"quad/internal/timespec"
	"quad/internal/version"
)

const (
	maxTokenLife = 30 * timespec.Day
	// keepStale is how long a token that has expired can be told from one that never was.
	keepStale = 30 * timespec.Day
	// anotherToken is the way forward from a token that is of no use.
	anotherToken = `make another with "quad node token" on the controller`
)

// MakeToken invites machines to join, and opens the port for them.
func (r *Registry) MakeToken(_ context.Context, caller cluster.Caller, request *api.MakeTokenRequest) (*api.MakeTokenReply, error) {
	if err := checkInvitation(request); err != nil {
		return nil, err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	reply, wasOpen := &api.MakeTokenReply{ExpiresAt: time.Now().Unix() + request.Life}, r.port.address != ""
	if err := r.tendPort(true); err != nil {
		return nil, err
	}
	if !wasOpen {
		reply.Opened = r.port.address
	}
	token := r.authority.Load().NewToken()
	hash := pki.Hash(token.Secret[:])
	invitation := &api.Invitation{Roles: request.Roles, Name: request.Name, ExpiresAt: reply.ExpiresAt, UsesLeft: request.Uses}
	records := []store.Record{record(invitationKind, hash, invitation)}
	for hash, old := range r.invitations {
		if old.ExpiresAt+keepStale < time.Now().Unix() {
			records = append(records, store.Record{Kind: invitationKind, Name: hash, Gone: true})
			delete(r.invitations, hash)
		}
	}
	if err := r.controller.Save(records...); err != nil {
		return nil, err
	}
	r.invitations[hash] = invitation
	r.Log.Info("a token was made", "by", caller.User, "role", request.Roles.Word(), "name", request.Name, "uses", request.Uses)
	reply.Token, reply.Address = token.Text(), r.dialAddress()
	return reply, nil
}

func checkInvitation(request *api.MakeTokenRequest) error {
	switch {
	case !request.Roles.GetCompute() && !request.Roles.GetLogin():
		return refusal.New(refusal.Code_Invalid, "a token must give a role").WithHint("choose compute, login or both")
	case request.Life < 1 || request.Life > maxTokenLife:
		return refusal.New(refusal.Code_Invalid, "a token lasts from a second to %d days", maxTokenLife/timespec.Day).WithHint("change --ttl")
	case request.Uses < 1 || request.Uses > hostlist.MaxHosts:
		return refusal.New(refusal.Code_Invalid, "a token admits from 1 to %d machines", hostlist.MaxHosts).WithHint("change --uses")
	case request.Name == "":
		return nil
	case request.Uses > 1:
		return refusal.New(refusal.Code_Invalid, "a token for one name admits one machine").WithHint("leave out --name or --uses")
	}
	return checkName(request.Name)
}

func checkName(name string) error {
	if err := site.CheckName(name); err != nil {
		return refusal.New(refusal.Code_Invalid, "%v", err)
	}
	return nil
}

// join makes a member of a visitor with a good token. A refusal spends no token.
func (r *Registry) join(ctx context.Context, visit *link.Visit) (*api.Member, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	hash := pki.Hash(visit.Secret)
	invitation := r.invitations[hash].CloneVT()
	if err := cmp.Or(checkToken(invitation), checkClock(visit)); err != nil {
		return nil, err
	}
	if visit.Version != version.Quad {
		return nil, refusal.New(refusal.Code_Invalid, "different release: this machine has Quad %.40s, and the controller %s", visit.Version, version.Quad).
			WithHint("install the controller's release here")
	}
	if visit.Insist && invitation.Name != "" && invitation.Name != visit.Name {
		return nil, refusal.New(refusal.Code_Invalid, "the token was made for the name %s", invitation.Name).WithHint("leave out --name")
	}
	m := &api.Member{
		Name: cmp.Or(invitation.Name, visit.Name), Roles: invitation.Roles,
		PublicKey: visit.Certificate.RawSubjectPublicKeyInfo, JoinedAt: time.Now().Unix(),
	}
	if err := r.checkVacancy(m, invitation.Name != ""); err != nil {
		return nil, err
	}
	invitation.UsesLeft, invitation.UsedBy = invitation.UsesLeft-1, m.Name
	if err := r.change(ctx, m.Name, m, record(memberKind, m.Name, m), record(invitationKind, hash, invitation)); err != nil {
		return nil, err
	}
	r.invitations[hash] = invitation
	return m, nil
}

func checkToken(invitation *api.Invitation) error {
	switch {
	case invitation == nil:
		return refusal.New(refusal.Code_Denied, "unknown token: the controller did not make it, or it expired long ago").WithHint(anotherToken)
	case invitation.UsesLeft == 0:
		return refusal.New(refusal.Code_Denied, "used token: %s has joined with it", invitation.UsedBy).WithHint(anotherToken)
	case time.Now().Unix() >= invitation.ExpiresAt:
		age := time.Duration(time.Now().Unix()-invitation.ExpiresAt) * time.Second
		return refusal.New(refusal.Code_Denied, "stale token: it expired %v ago", age).WithHint(anotherToken)
	}
	return nil
}

// checkVacancy refuses a name that another machine has, unless the token was made for it.
func (r *Registry) checkVacancy(m *api.Member, named bool) error {
	if err := checkName(m.Name); err != nil {
		return err
	}
	declared, err := r.declares(m.Name)
	switch taken := r.Member(m.Name) != nil || declared && r.controller.View().Settings.Network.IsLocal(m.Name); {
	case err != nil:
		return err
	case taken && !named:
		return refusal.New(refusal.Code_Denied, "the cluster already has a node named %s", m.Name).
			WithHint(`join with --name and another name, or to replace that node, use a token from "quad node token --name %s"`, m.Name)
	case declared && !m.Roles.Compute:
		return refusal.New(refusal.Code_Invalid, "the settings declare %s as a node that runs jobs, and the token is for a login node", m.Name).
			WithHint("take it out of the settings, or make a token with --role both")
	}
	return r.checkIdle(m.Name)
}
