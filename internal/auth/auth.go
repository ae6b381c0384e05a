// Package auth establishes who is calling, and whether they may use a route.
// Identity comes from the kernel, or from a joined machine's certificate and that
// machine's kernel, never from a caller's message.
package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/refusal"
)

// Role is the least that a route asks of its caller. The zero Role admits nobody.
type Role int

const (
	// Reader is any User, and also root on a joined machine.
	Reader Role = iota + 1
	// Tenant is any User, and also root on a joined machine where a job of root's runs.
	Tenant
	// User is any account that the cluster serves.
	User
	// Delegate is a User who may have been granted powers, and so one for whom a
	// compute node's word is not enough.
	Delegate
	// Admin is the cluster's owner, and the users that the settings name.
	Admin
	// Agent is a node's daemon, which runs as the owner of its machine's daemons.
	Agent
)

// Peer is the process at the other end of a unix socket, here or on a joined machine.
type Peer struct {
	UID, GID uint32
	// Node is the joined machine, by its certificate. The rest is set only with it.
	Node string
	// User is the account's name on that machine, if it has one.
	User string
	// Owner means that the process runs as that machine's daemons do.
	Owner bool
}

// PeerOf asks the kernel who connected.
func PeerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var cred *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) { cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, credErr); err != nil {
		return Peer{}, err
	}
	return Peer{UID: cred.Uid, GID: cred.Gid}, nil
}

// Gate admits callers to one cluster.
type Gate struct {
	// Owner is the user that the daemons run as. Root's cluster serves every
	// account, and anyone else's that one user.
	Owner    uint32
	Accounts *account.Directory
	View     func() *cluster.View
	// Member returns the record of a joined machine, or nil.
	Member func(name string) *api.Member

	presence presence
}

func denied(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_Denied, "Access/permission denied: "+format, args...)
}

// Admit returns who a peer is, if it holds the role.
func (g *Gate) Admit(peer Peer, role Role) (cluster.Caller, error) {
	isAgent, computeOnly := peer.UID == g.Owner, false
	if peer.Node != "" {
		m := g.Member(peer.Node)
		if m == nil || m.RevokedAt != 0 {
			return cluster.Caller{}, denied("node %s is revoked", peer.Node)
		}
		isAgent, computeOnly = peer.Owner && m.Roles.GetCompute(), !m.Roles.GetLogin()
	}
	switch {
	case role == Agent && isAgent:
		return cluster.Caller{UID: peer.UID, GID: peer.GID, Node: peer.Node}, nil
	case role < Reader || role > Admin:
		return cluster.Caller{}, denied("only a node's agent may do that")
	case peer.Node != "" && peer.UID == 0:
		// A job of root's would hand this machine all the others.
		if role != Reader && (role != Tenant || !g.hasJobOn(0, peer.Node)) {
			return cluster.Caller{}, denied("root on %s may only read", peer.Node).
				WithHint("run jobs from an ordinary account, and administer on the controller's machine")
		}
		return cluster.Caller{User: "root", Group: "root", Node: peer.Node}, nil
	case g.Owner != 0 && peer.UID != g.Owner:
		return cluster.Caller{}, denied("this cluster serves only the user who started it").WithHint(`start your own with "quad up"`)
	case computeOnly && (role != Reader || !peer.Owner) && !g.hasJobOn(peer.UID, peer.Node):
		return cluster.Caller{}, denied("%s is a compute node, and you have no job on it", peer.Node).WithHint("use a login node")
	}
	caller, err := g.identify(peer)
	caller.Admin = caller.Admin && !computeOnly
	switch {
	case err != nil:
	case role >= Delegate && computeOnly:
		err = denied("the cluster cannot be administered from a compute node").WithHint("use a login node, or the controller's machine")
	case role == Admin && !caller.Admin:
		err = denied("only an administrator may do that")
	}
	return caller, err
}

// AdmitAgent refuses an agent that speaks for a node which is not on its machine.
func (g *Gate) AdmitAgent(caller cluster.Caller, node string) error {
	if caller.Node != "" && caller.Node != node {
		return denied("the machine that joined as %s cannot be node %.80q", caller.Node, node)
	}
	if caller.Node == "" && g.Member(node) != nil {
		return denied("node %s is another machine, which has joined", node).WithHint(`"quad up" stops this agent`)
	}
	return nil
}

// AdmitVisitor refuses the way to a node's door to a user with no job there.
func (g *Gate) AdmitVisitor(caller cluster.Caller, node string) error {
	if !g.hasJobOn(caller.UID, node) {
		return denied("you have no job on node %.80q", node)
	}
	return nil
}

// hasJobOn reports whether a job of the user's holds part of the node now.
func (g *Gate) hasJobOn(uid uint32, node string) bool {
	return g.presence.has(g.View(), tenant{uid, node})
}

func (g *Gate) identify(peer Peer) (cluster.Caller, error) {
	user, err := g.Accounts.UserByID(peer.UID)
	switch {
	case errors.Is(err, account.ErrUnknown) && peer.UID == g.Owner:
		user = &account.User{Name: number(peer.UID)} // as in a container
	case errors.Is(err, account.ErrUnknown) && peer.User != "":
		return cluster.Caller{}, g.mismatch(peer, "no account")
	case errors.Is(err, account.ErrUnknown):
		return cluster.Caller{}, refusal.New(refusal.Code_UnknownUser, "Invalid user id: the controller's machine has no account with UID %d", peer.UID).
			WithHint(`"getent passwd %d" must find it there`, peer.UID)
	case err != nil:
		return cluster.Caller{}, err
	case peer.Node == "":
	case peer.User != user.Name:
		return cluster.Caller{}, g.mismatch(peer, user.Name)
	case !slices.Contains(user.Groups, peer.GID):
		// Jobs run in this group, so a machine may not name just any.
		return cluster.Caller{}, refusal.New(refusal.Code_UnknownUser, "Invalid group id: %s has GID %d on %s, and is not in that group on the controller's machine", user.Name, peer.GID, peer.Node).
			WithHint("an administrator must give the account the same groups on both")
	}
	settings := g.View().Settings
	caller := cluster.Caller{
		UID: peer.UID, GID: peer.GID, User: user.Name, Group: number(peer.GID), Node: peer.Node,
		Admin: peer.UID == g.Owner && peer.Node == "" || slices.Contains(settings.Admins, user.Name),
	}
	if group, err := g.Accounts.Group(caller.Group); err == nil {
		caller.Group = group.Name
	}
	for _, p := range settings.Partitions {
		for _, name := range p.AllowGroups {
			if group, err := g.Accounts.Group(name); err == nil && (group.GID == peer.GID || slices.Contains(user.Groups, group.GID)) {
				caller.Groups = append(caller.Groups, name)
			}
		}
	}
	return caller, nil
}

// mismatch refuses a peer whose UID stands for something else here.
func (g *Gate) mismatch(peer Peer, here string) error {
	r := refusal.New(refusal.Code_UnknownUser, "Invalid user id: UID %d is %.80s on %s, but %s on the controller's machine", peer.UID, cmp.Or(peer.User, "no account"), peer.Node, here)
	if namesake, err := g.Accounts.User(peer.User); err == nil {
		r.Msg += fmt.Sprintf(", where %s has UID %d", namesake.Name, namesake.UID)
	}
	return r.WithHint("an administrator must give each account the same name and UID on every machine")
}

func number(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
