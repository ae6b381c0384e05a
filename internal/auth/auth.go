// Package auth establishes who is calling, and whether they may use a route.
// Identity comes from the kernel, never from a message.
package auth

import (
	"errors"
	"net"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"quad/internal/account"
	"quad/internal/cluster"
	"quad/internal/refusal"
	"quad/internal/site"
)

// Role is the least that a route asks of its caller. The zero Role admits nobody.
type Role int

const (
	// User is any account that the cluster serves.
	User Role = iota + 1
	// Admin is the cluster's owner, and the users that the settings name.
	Admin
	// Agent is a node's daemon, which runs as the cluster's owner.
	Agent
)

// Peer is the process at the other end of a unix socket.
type Peer struct{ UID, GID uint32 }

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
	return Peer{cred.Uid, cred.Gid}, nil
}

// Gate admits callers to one cluster.
type Gate struct {
	// Owner is the user that the daemons run as. Root's cluster serves every
	// account, and anyone else's that one user.
	Owner    uint32
	Accounts *account.Directory
	Settings func() *site.Settings
}

// Admit returns who a peer is, if it holds the role.
func (g *Gate) Admit(peer Peer, role Role) (cluster.Caller, error) {
	isOwner := peer.UID == g.Owner
	switch {
	case role == Agent && isOwner:
		return cluster.Caller{UID: peer.UID, GID: peer.GID}, nil
	case role != User && role != Admin:
		return cluster.Caller{}, refusal.New(refusal.Code_Denied, "Access/permission denied: only a node's agent may do that")
	case g.Owner != 0 && !isOwner:
		return cluster.Caller{}, refusal.New(refusal.Code_Denied, "Access/permission denied: this cluster serves only the user who started it").
			WithHint(`start your own with "quad up"`)
	}
	caller, err := g.identify(peer)
	if err == nil && role == Admin && !caller.Admin {
		err = refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may do that")
	}
	return caller, err
}

func (g *Gate) identify(peer Peer) (cluster.Caller, error) {
	user, err := g.Accounts.UserByID(peer.UID)
	switch {
	case errors.Is(err, account.ErrUnknown) && peer.UID == g.Owner:
		user = &account.User{Name: number(peer.UID)} // as in a container
	case errors.Is(err, account.ErrUnknown):
		return cluster.Caller{}, refusal.New(refusal.Code_UnknownUser, "Invalid user id: the controller's machine has no account with UID %d", peer.UID).
			WithHint(`"getent passwd %d" must find it there`, peer.UID)
	case err != nil:
		return cluster.Caller{}, err
	}
	settings := g.Settings()
	caller := cluster.Caller{
		UID: peer.UID, GID: peer.GID, User: user.Name, Group: number(peer.GID),
		Admin: peer.UID == g.Owner || slices.Contains(settings.Admins, user.Name),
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

func number(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
