package sacctmgr

import (
	"errors"
	"fmt"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/workspace"
)

// maxNewAssociations bounds the users times the accounts of one command.
const maxNewAssociations = 1_000_000

// additions splits an add into the names of what to add, and its settings.
func (d *draft) additions(c *clauses, nameKeys string) (names []string, settings []assignment, err error) {
	names, settings = extract(c.where, nameKeys)
	clusters, settings := extract(settings, "Clusters")
	if len(names) == 0 {
		return nil, nil, errors.New("name what to add, as in: add account optics")
	}
	return names, settings, slurm.CheckClusters(strings.Join(clusters, ","), d.source.Cluster)
}

// addNamed adds each account or QOS that does not exist yet.
func addNamed[T any](d *draft, c *clauses, nameKeys, heading string, existing map[string]*T, put func(string, []assignment) error) error {
	names, settings, err := d.additions(c, nameKeys)
	if err != nil {
		return err
	}
	for _, name := range names {
		if name = strings.ToLower(name); existing[name] != nil {
			continue
		}
		if err := put(name, settings); err != nil {
			return err
		}
		d.tell(heading, "%s", name)
	}
	d.tellSettings(settings)
	return nil
}

func addAccounts(d *draft, c *clauses) error {
	return addNamed(d, c, "Names,Accounts,Acct", "Adding Account(s)", d.accounts, d.putAccount)
}

func addQOS(d *draft, c *clauses) error {
	return addNamed(d, c, "Names,QOS", "Adding QOS(s)", d.qos, d.putQOS)
}

func addUsers(d *draft, c *clauses) error {
	names, settings, err := d.additions(c, "Names,Users")
	if err != nil {
		return err
	}
	accounts, settings := extract(settings, "Accounts,Acct")
	if len(accounts) == 0 {
		accounts, _ = extract(settings, "DefaultAccount")
	}
	if len(accounts) == 0 {
		return errors.New("a user needs an account; add Account=NAME")
	}
	if len(accounts)*len(names) > maxNewAssociations {
		return fmt.Errorf("that is over %d associations; add fewer at a time", maxNewAssociations)
	}
	for _, account := range accounts {
		w, err := d.account(account)
		if err != nil {
			return err
		}
		for _, name := range names {
			if d.members[workspace.Association{Workspace: w.Id, User: name}] != nil {
				continue
			}
			r, err := d.putMember(w, name, settings)
			if err != nil {
				return err
			}
			d.tellAssociation("Adding User(s)", r)
		}
	}
	d.tellSettings(settings)
	return nil
}

// addCluster has nothing to add: the one cluster exists from the start.
func addCluster(d *draft, c *clauses) error {
	names, _ := extract(c.where, "Names,Clusters")
	return slurm.CheckClusters(strings.Join(names, ","), d.source.Cluster)
}

// eachCoordinator visits each account that the clauses name with each user.
func (d *draft) eachCoordinator(c *clauses, visit func(w *workspace.Workspace, user string)) error {
	users, rest := extract(c.where, "Names,Users")
	accounts, rest := extract(rest, "Accounts")
	if len(users) == 0 || len(accounts) == 0 || len(rest) > 0 {
		return errors.New("give Account= and Names=, and nothing else")
	}
	for _, account := range accounts {
		w, err := d.account(account)
		if err != nil {
			return err
		}
		for _, user := range users {
			if d.users[user] == nil {
				return fmt.Errorf(`there is no user %.40q; add them first, with "sacctmgr add user"`, user)
			}
			visit(w, user)
		}
	}
	return nil
}

func addCoordinators(d *draft, c *clauses) error {
	return d.eachCoordinator(c, func(w *workspace.Workspace, user string) {
		if d.putCoordinator(w, user) {
			d.tell("Adding Coordinator User(s)", "%s of %s", user, w.Id)
		}
	})
}
