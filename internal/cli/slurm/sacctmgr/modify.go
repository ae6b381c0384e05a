package sacctmgr

import (
	"slices"

	"quad/internal/workspace"
)

func modifyAccounts(d *draft, c *clauses) error {
	return modifyBranches(d, c, func(v *view) ([]*row, error) { return v.accounts(false) })
}

func modifyCluster(d *draft, c *clauses) error { return modifyBranches(d, c, (*view).clusterRow) }

// modifyBranches changes accounts. An amendment of their QOS lists also goes to
// whatever has a list of its own beneath them.
func modifyBranches(d *draft, c *clauses, pick func(*view) ([]*row, error)) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	rows, err := pick(v)
	if err != nil {
		return err
	}
	changed := map[*workspace.Workspace]bool{}
	for _, r := range rows {
		if err := d.putAccount(r.account.Id, c.set); err != nil {
			return err
		}
		changed[r.account] = true
		d.tellAssociation("Modified account associations...", r)
	}
	d.tellSettings(c.set)

	amendments := slices.DeleteFunc(slices.Clone(c.set), func(a assignment) bool {
		_, others := extract([]assignment{a}, "QOSLevel")
		return len(others) > 0 || !isRelative(a.value)
	})
	if _, err := workspace.NewTree(d.Records); err != nil || len(amendments) == 0 {
		return err // past here, every lineage ends
	}
	return d.eachTerms(func(r *row) error {
		for w := range v.Lineage(r.account.Id) {
			if changed[w] && len(r.own().Qos) > 0 {
				return apply(d.clusterKeys, r, amendments)
			}
		}
		return nil
	})
}

func modifyUsers(d *draft, c *clauses) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	rows, err := v.members()
	if err != nil {
		return err
	}
	for _, r := range rows {
		if r.account == nil {
			err = apply(setters(userProperties(), func(u *workspace.User) *workspace.User { return u }), r.user, c.set)
			d.tell("Modified users...", "%s", r.user.Name)
		} else {
			_, err = d.putMember(r.account, r.member.User, c.set)
			d.tellAssociation("Modified user associations...", r)
		}
		if err != nil {
			return err
		}
	}
	d.tellSettings(c.set)
	return nil
}

func modifyQOS(d *draft, c *clauses) error {
	v, err := newView(d.source, c)
	if err != nil {
		return err
	}
	list, err := v.qos()
	if err != nil {
		return err
	}
	for _, q := range list {
		if err := d.putQOS(q.Name, c.set); err != nil {
			return err
		}
		d.tell("Modified qos...", "%s", q.Name)
	}
	d.tellSettings(c.set)
	return nil
}
