package sacctmgr

import (
	"cmp"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/grid"
	"quad/internal/workspace"
)

// row is an association with its account and its user, if it has one. A row
// that stands for an account or a user alone has no terms.
type row struct {
	account *workspace.Workspace
	member  *workspace.Member
	user    *workspace.User
	terms   *workspace.Terms
	depth   int
}

func (r *row) association() workspace.Association {
	return workspace.Association{Workspace: r.account.GetId(), User: r.member.GetUser()}
}

// own returns the terms that the association sets itself.
func (r *row) own() *workspace.Terms {
	if r.member != nil {
		return made(&r.member.Terms)
	}
	return made(&r.account.Terms)
}

// view is the records as one command's clauses see them.
type view struct {
	*clauses
	*workspace.Tree
	cluster string
}

func newView(records *api.Records, c *clauses) (*view, error) {
	tree, err := workspace.NewTree(records.Records)
	return &view{c, tree, records.Cluster}, err
}

// rows lists every association depth first, with an account's users before its
// sub-accounts.
func (v *view) rows() (rows []*row) {
	add := func(r *row) {
		if r.terms = v.Terms(r.association()); v.ownLimits {
			r.terms = r.own()
		}
		if !v.onlyDefaults || r.user.GetDefaultWorkspace() == r.account.Id {
			rows = append(rows, r)
		}
	}
	var visit func(w *workspace.Workspace, depth int)
	visit = func(w *workspace.Workspace, depth int) {
		add(&row{account: w, depth: depth})
		for _, m := range slices.SortedFunc(slices.Values(w.Members), func(a, b *workspace.Member) int { return strings.Compare(a.User, b.User) }) {
			add(&row{account: w, member: m, user: cmp.Or(v.User(m.User), &workspace.User{Name: m.User}), depth: depth + 1})
		}
		for _, child := range v.Children(w.Id) {
			visit(child, depth+1)
		}
	}
	visit(v.Workspace(workspace.Root), 0)
	return rows
}

func (v *view) fields() grid.Fields[*row] {
	return slices.Concat(grid.Fields[*row]{
		{Name: "Account,Accounts,Acct", Width: 10, Value: func(r *row) string { return r.account.GetId() }},
		{Name: "User,Users", Width: 10, Value: func(r *row) string { return r.user.GetName() }},
		{Name: "Cluster,Clusters", Width: 10, Value: func(*row) string { return v.cluster }},
		{Name: "ParentName,Parent,Parents", Width: 10, Value: func(r *row) string {
			if r.member != nil {
				return ""
			}
			return r.account.GetParent()
		}},
	},
		fields(termProperties(), func(r *row) *workspace.Terms { return r.terms }),
		fields(userProperties(), func(r *row) *workspace.User { return r.user }),
		fields(accountProperties(), func(r *row) *workspace.Workspace { return r.account }),
	)
}

// selected returns the rows that meet the conditions, in which a name alone is
// a value of the field named.
func (v *view) selected(rows []*row, name string) ([]*row, error) {
	known := v.fields()
	if v.withSubaccounts {
		known.Find("Account").Value = func(r *row) string {
			var lineage []string
			for w := range v.Lineage(r.account.GetId()) {
				lineage = append(lineage, w.Id)
			}
			return strings.Join(lineage, ",")
		}
	}
	return sift(rows, known, name, v.where)
}

// accounts returns the selected accounts' own associations, and their users' too
// if so asked.
func (v *view) accounts(withMembers bool) ([]*row, error) {
	return v.selected(slices.DeleteFunc(v.rows(), func(r *row) bool { return r.member != nil && !withMembers }), "Account")
}

// members returns the selected associations of users, in order of user. A user
// who has none has a row without an account.
func (v *view) members() ([]*row, error) {
	rows := slices.DeleteFunc(v.rows(), func(r *row) bool { return r.member == nil })
	placed := map[string]bool{}
	for _, r := range rows {
		placed[r.user.Name] = true
	}
	for _, u := range v.Users {
		if !placed[u.Name] {
			rows = append(rows, &row{user: u})
		}
	}
	slices.SortStableFunc(rows, func(a, b *row) int { return strings.Compare(a.user.Name, b.user.Name) })
	return v.selected(rows, "User")
}

func (v *view) qosFields() grid.Fields[*workspace.QOS] {
	return append(grid.Fields[*workspace.QOS]{{Name: "Name,QOS", Width: 10, Value: (*workspace.QOS).GetName}},
		fields(qosProperties(), func(q *workspace.QOS) *workspace.QOS { return q })...)
}

func (v *view) qos() ([]*workspace.QOS, error) {
	return sift(slices.Clone(v.Qos), v.qosFields(), "Name", v.where)
}
