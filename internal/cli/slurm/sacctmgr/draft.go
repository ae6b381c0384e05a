package sacctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/workspace"
)

// draft is records that are being edited, and the story of the edit. They need
// agree with each other only at the end, when the controller checks them.
type draft struct {
	*workspace.Records
	source  *api.Records
	request *api.ChangeRecordsRequest

	// These follow additions, and not deletions.
	accounts map[string]*workspace.Workspace
	members  map[workspace.Association]*workspace.Member
	users    map[string]*workspace.User
	qos      map[string]*workspace.QOS

	accountKeys, memberKeys, clusterKeys keyword.Vocabulary[func(*row, string) error]
	qosKeys                              keyword.Vocabulary[func(*workspace.QOS, string) error]

	story   strings.Builder
	heading string
	warning string
}

func newDraft(records *api.Records, request *api.ChangeRecordsRequest) *draft {
	d := &draft{Records: records.Records, source: records, request: request}
	d.index()
	d.clusterKeys = append(setters(termProperties(), (*row).own), resetKey(d, func(r *row) *workspace.Consumption {
		return &workspace.Consumption{Workspace: r.account.Id, User: r.member.GetUser()}
	}))
	for i, key := range d.clusterKeys {
		if keyword.Title(key.Name) == "QOS" {
			d.clusterKeys[i].Meaning = d.inheritingFirst(key.Meaning)
		}
	}
	d.accountKeys = append(setters(accountProperties(), func(r *row) *workspace.Workspace { return r.account }), d.clusterKeys...)
	d.memberKeys = append(setters(userProperties(), func(r *row) *workspace.User { return r.user }), d.clusterKeys...)
	d.qosKeys = append(setters(qosProperties(), func(q *workspace.QOS) *workspace.QOS { return q }),
		resetKey(d, func(q *workspace.QOS) *workspace.Consumption { return &workspace.Consumption{Qos: q.Name} }))
	return d
}

func (d *draft) index() {
	d.accounts, d.members = map[string]*workspace.Workspace{}, map[workspace.Association]*workspace.Member{}
	d.users, d.qos = map[string]*workspace.User{}, map[string]*workspace.QOS{}
	for _, w := range d.Workspaces {
		d.accounts[w.Id] = w
		for _, m := range w.Members {
			d.members[workspace.Association{Workspace: w.Id, User: m.User}] = m
		}
	}
	for _, u := range d.Users {
		d.users[u.Name] = u
	}
	for _, q := range d.Qos {
		d.qos[q.Name] = q
	}
}

func resetKey[T any](d *draft, whose func(T) *workspace.Consumption) keyword.Word[func(T, string) error] {
	return keyword.Word[func(T, string) error]{Name: "RawUsage", Meaning: func(subject T, value string) error {
		if value != "0" {
			return errors.New("usage can only be reset; write RawUsage=0")
		}
		d.request.ResetUsage = append(d.request.ResetUsage, whose(subject))
		return nil
	}}
}

// inheritingFirst gives an association the QOS list that it inherits before that
// is amended, since a list is stored whole.
func (d *draft) inheritingFirst(set func(*row, string) error) func(*row, string) error {
	return func(r *row, value string) error {
		if own := r.own(); isRelative(value) {
			for w, depth := r.account, 0; w != nil && len(own.Qos) == 0 && depth <= workspace.MaxDepth; w, depth = d.accounts[w.Parent], depth+1 {
				own.Qos = w.Terms.GetQos()
			}
			if len(own.Qos) == 0 {
				own.Qos = []string{workspace.NormalQOS}
			}
		}
		return set(r, value)
	}
}

// tell adds a line to the story, under a heading that is printed when it changes.
func (d *draft) tell(heading, format string, args ...any) {
	if heading != d.heading {
		d.heading = heading
		fmt.Fprintln(&d.story, "", heading)
	}
	fmt.Fprintln(&d.story, " ", cli.Printable(fmt.Sprintf(format, args...)))
}

func (d *draft) tellAssociation(heading string, r *row) {
	if r.member == nil {
		d.tell(heading, "C = %-10s A = %s", d.source.Cluster, r.account.Id)
	} else {
		d.tell(heading, "C = %-10s A = %-20s U = %s", d.source.Cluster, r.account.Id, r.member.User)
	}
}

// tellSettings ends a story, if there is one.
func (d *draft) tellSettings(settings []assignment) {
	for _, a := range settings {
		if d.story.Len() > 0 {
			d.tell("Settings", "%-15s = %s", a.key, a.value)
		}
	}
}

// account returns an account that must exist.
func (d *draft) account(name string) (*workspace.Workspace, error) {
	if w := d.accounts[strings.ToLower(name)]; w != nil {
		return w, nil
	}
	return nil, fmt.Errorf(`there is no account %.40q; add it first, with "sacctmgr add account"`, name)
}

// putAccount gives settings to an account, which it makes if need be.
func (d *draft) putAccount(name string, settings []assignment) error {
	w := d.accounts[name]
	if w == nil {
		w = &workspace.Workspace{Id: name, Parent: workspace.Root, Description: name}
		d.Workspaces, d.accounts[name] = append(d.Workspaces, w), w
	}
	// The parent goes first, since the other settings may build on what it grants.
	parents, rest := extract(settings, "Parent")
	for _, parent := range parents {
		above, err := d.account(parent)
		if err != nil {
			return fmt.Errorf("Parent: %w", err)
		}
		w.Parent = above.Id
	}
	if w.Organization == "" {
		if w.Organization = w.Parent; w.Parent == workspace.Root {
			w.Organization = name
		}
	}
	return apply(d.accountKeys, &row{account: w}, rest)
}

// putMember gives settings to a user and their association with an account, and
// makes those if need be.
func (d *draft) putMember(w *workspace.Workspace, name string, settings []assignment) (*row, error) {
	a := workspace.Association{Workspace: w.Id, User: name}
	if d.members[a] == nil {
		d.members[a] = &workspace.Member{User: name}
		w.Members = append(w.Members, d.members[a])
	}
	if d.users[name] == nil {
		d.users[name] = &workspace.User{Name: name}
		d.Users = append(d.Users, d.users[name])
	}
	r := &row{account: w, member: d.members[a], user: d.users[name]}
	r.user.DefaultWorkspace = cmp.Or(r.user.DefaultWorkspace, w.Id)
	return r, apply(d.memberKeys, r, settings)
}

// putQOS gives settings to a QOS, which it makes if need be.
func (d *draft) putQOS(name string, settings []assignment) error {
	if d.qos[name] == nil {
		d.qos[name] = &workspace.QOS{Name: name, Description: name}
		d.Qos = append(d.Qos, d.qos[name])
	}
	return apply(d.qosKeys, d.qos[name], settings)
}

// putCoordinator reports whether the user was not yet a coordinator of the account.
func (d *draft) putCoordinator(w *workspace.Workspace, user string) bool {
	d.warning = "coordinators are recorded, and have no powers; AdminLevel=Operator lets a user manage accounts"
	if slices.Contains(w.Coordinators, user) {
		return false
	}
	w.Coordinators = append(w.Coordinators, user)
	return true
}

// eachTerms visits every association's own terms.
func (d *draft) eachTerms(visit func(*row) error) error {
	for _, w := range d.Workspaces {
		for _, m := range append([]*workspace.Member{nil}, w.Members...) {
			if err := visit(&row{account: w, member: m}); err != nil {
				return err
			}
		}
	}
	return nil
}
