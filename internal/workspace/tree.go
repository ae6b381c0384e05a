// Package workspace is the vocabulary of policy: workspaces and their members,
// qualities of service, reservations, licences and condos.
//
// Records that have been handed to anyone else are never changed. To change
// them, edit a copy and make a new Tree of it.
package workspace

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

const (
	// Root is the workspace at the top of every tree, and the user who is always in it.
	Root = "root"
	// NormalQOS is the quality of service that every site has.
	NormalQOS = "normal"
)

// Initial returns the records of a site that has added none.
func Initial() *Records {
	return &Records{
		Workspaces: []*Workspace{{Id: Root, Description: "default root account", Organization: Root, Members: []*Member{{User: Root}}}},
		Users:      []*User{{Name: Root, DefaultWorkspace: Root, Level: User_ADMINISTRATOR}},
		Qos:        []*QOS{{Name: NormalQOS, Description: "Normal QOS default"}},
	}
}

// Tree is records that agree with each other, indexed by name. It never
// changes. A look-up returns nil for a name that is not there.
type Tree struct {
	*Records
	workspaces   map[string]*Workspace
	children     map[string][]*Workspace
	members      map[Association]*Member
	users        map[string]*User
	qos          map[string]*QOS
	reservations map[string]*Reservation
	licenses     map[string]*License
}

// Association names a member, or a workspace itself if User is empty.
type Association struct{ Workspace, User string }

// NewTree indexes records, and refuses those that contradict each other. Nil
// stands for Initial.
func NewTree(records *Records) (*Tree, error) {
	if records == nil {
		records = Initial()
	}
	t := &Tree{
		Records: records, children: map[string][]*Workspace{}, members: map[Association]*Member{},
		workspaces:   index(records.Workspaces, (*Workspace).GetId),
		users:        index(records.Users, (*User).GetName),
		qos:          index(records.Qos, (*QOS).GetName),
		reservations: index(records.Reservations, (*Reservation).GetName),
		licenses:     index(records.Licenses, (*License).GetName),
	}
	for _, w := range records.Workspaces {
		t.children[w.Parent] = append(t.children[w.Parent], w)
		for _, m := range w.Members {
			t.members[Association{w.Id, m.User}] = m
		}
	}
	for _, siblings := range t.children {
		slices.SortFunc(siblings, func(a, b *Workspace) int { return strings.Compare(a.Id, b.Id) })
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	return t, nil
}

// InitialTree returns the tree of Initial.
func InitialTree() *Tree {
	t, _ := NewTree(nil) // the initial records agree
	return t
}

func index[T any](records []*T, name func(*T) string) map[string]*T {
	named := make(map[string]*T, len(records))
	for _, r := range records {
		named[name(r)] = r
	}
	return named
}

// Workspace looks up a workspace.
func (t *Tree) Workspace(id string) *Workspace { return t.workspaces[id] }

// Children returns the workspaces directly beneath one, in order of ID.
func (t *Tree) Children(id string) []*Workspace { return t.children[id] }

// Member looks up a user's place in a workspace.
func (t *Tree) Member(a Association) *Member { return t.members[a] }

// MemberCount is the number of members of all workspaces.
func (t *Tree) MemberCount() int { return len(t.members) }

// User looks up a user.
func (t *Tree) User(name string) *User { return t.users[name] }

// QOS looks up a quality of service.
func (t *Tree) QOS(name string) *QOS { return t.qos[name] }

// Reservation looks up a reservation.
func (t *Tree) Reservation(name string) *Reservation { return t.reservations[name] }

// License looks up a licence.
func (t *Tree) License(name string) *License { return t.licenses[name] }

// Lineage yields a workspace and then those above it, up to the root.
func (t *Tree) Lineage(id string) iter.Seq[*Workspace] {
	return func(yield func(*Workspace) bool) {
		for w := t.workspaces[id]; w != nil && yield(w); {
			w = t.workspaces[w.Parent]
		}
	}
}

// Within reports whether a workspace is one of those named, or beneath one.
func (t *Tree) Within(id string, ancestors ...string) bool {
	for w := range t.Lineage(id) {
		if slices.Contains(ancestors, w.Id) {
			return true
		}
	}
	return slices.Contains(ancestors, id)
}

// Terms returns the terms in force for a member or a workspace: its own, with
// what it inherits filled in. The result shares its parts with the records.
func (t *Tree) Terms(a Association) *Terms {
	own := t.members[a].GetTerms()
	if a.User == "" {
		own = t.workspaces[a.Workspace].GetTerms()
	}
	terms := &Terms{}
	if own != nil {
		*terms = *own
	}
	for w := range t.Lineage(a.Workspace) {
		above := cmp.Or(w.Terms, &Terms{})
		terms.Priority, terms.DefaultQos = cmp.Or(terms.Priority, above.Priority), cmp.Or(terms.DefaultQos, above.DefaultQos)
		terms.PerUser, terms.PerJob = terms.PerUser.Over(above.PerUser), terms.PerJob.Over(above.PerJob)
		if len(terms.Qos) == 0 {
			terms.Qos = above.Qos
		}
	}
	if len(terms.Qos) == 0 {
		terms.Qos = []string{NormalQOS}
	}
	return terms
}

// ShareCount is the shares held against siblings.
func (t *Terms) ShareCount() uint32 {
	if t == nil || t.Shares == nil {
		return 1
	}
	return *t.Shares
}

// Has reports whether the QOS, which may be nil, has a flag.
func (q *QOS) Has(flag QOS_Flag) bool { return slices.Contains(q.GetFlags(), flag) }

// Factor is what the usage of the QOS's jobs is multiplied by.
func (q *QOS) Factor() float64 {
	if q == nil || q.UsageFactor == nil {
		return 1
	}
	return *q.UsageFactor
}

// Shares reports whether a member's jobs may use a condo's entitlement.
func (t *Tree) Shares(c *Condo, a Association) bool {
	return t.Within(a.Workspace, c.Workspace) && (len(c.Users) == 0 || slices.Contains(c.Users, a.User))
}

// InTerm reports whether the condo's term includes an instant.
func (c *Condo) InTerm(now int64) bool { return c.Start <= now && (c.End == 0 || now < c.End) }
