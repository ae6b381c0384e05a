package sacctmgr

import (
	"errors"
	"slices"

	"quad/internal/workspace"
)

// deleteAccounts takes with each account its users' associations, and the
// accounts beneath it.
func deleteAccounts(d *draft, c *clauses) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	rows, err := v.accounts(false)
	if err != nil {
		return err
	}
	gone, leavers := map[string]bool{}, map[string]bool{}
	for _, r := range rows {
		gone[r.account.Id] = true
	}
	if gone[workspace.Root] {
		return errors.New("the root account cannot be deleted; name those beneath it")
	}
	for _, r := range v.rows() { // a parent comes before its children
		if gone[r.account.Id] = gone[r.account.Id] || gone[r.account.Parent]; gone[r.account.Id] {
			leavers[r.member.GetUser()] = true
			d.tellAssociation("Deleting accounts...", r)
		}
	}
	d.Workspaces = slices.DeleteFunc(d.Workspaces, func(w *workspace.Workspace) bool { return gone[w.Id] })
	d.forget(leavers)
	return nil
}

func deleteUsers(d *draft, c *clauses) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	rows, err := v.members()
	if err != nil {
		return err
	}
	gone, leavers := map[*workspace.Member]bool{}, map[string]bool{}
	for _, r := range rows {
		gone[r.member], leavers[r.user.Name] = true, true
		if r.account != nil {
			d.tellAssociation("Deleting user associations...", r)
		}
	}
	for _, w := range d.Workspaces {
		w.Members = slices.DeleteFunc(w.Members, func(m *workspace.Member) bool { return gone[m] })
	}
	d.forget(leavers)
	return nil
}

// forget deletes those of some users who are left in no account.
func (d *draft) forget(users map[string]bool) {
	for _, w := range d.Workspaces {
		for _, m := range w.Members {
			delete(users, m.User)
		}
	}
	d.Users = slices.DeleteFunc(d.Users, func(u *workspace.User) bool {
		if users[u.Name] {
			d.tell("Deleting users (No Associations)...", "%s", u.Name)
		}
		return users[u.Name]
	})
	for _, w := range d.Workspaces {
		w.Coordinators = slices.DeleteFunc(w.Coordinators, func(name string) bool { return users[name] })
	}
}

// deleteQOS also takes each QOS from the lists that grant it.
func deleteQOS(d *draft, c *clauses) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	list, err := v.qos()
	if err != nil {
		return err
	}
	gone := map[string]bool{}
	for _, q := range list {
		gone[q.Name] = true
		d.tell("Deleting QOS(s)...", "%s", q.Name)
	}
	d.Qos = slices.DeleteFunc(d.Qos, func(q *workspace.QOS) bool { return gone[q.Name] })
	return d.eachTerms(func(r *row) error {
		if own := r.own(); len(own.Qos) > 0 {
			if own.Qos = slices.DeleteFunc(own.Qos, func(name string) bool { return gone[name] }); len(own.Qos) == 0 {
				d.tellAssociation("Left with no QOS of their own, and so with their parent's...", r)
			}
		}
		return nil
	})
}

func deleteCoordinators(d *draft, c *clauses) error {
	return d.eachCoordinator(c, func(w *workspace.Workspace, user string) {
		if at := slices.Index(w.Coordinators, user); at >= 0 {
			w.Coordinators = slices.Delete(w.Coordinators, at, at+1)
			d.tell("Removing Coordinators...", "%s of %s", user, w.Id)
		}
	})
}
