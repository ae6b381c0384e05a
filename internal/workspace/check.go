package workspace

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"quad/internal/refusal"
)

const (
	// MaxNameBytes bounds the name of every record.
	MaxNameBytes = 128
	// MaxDepth bounds how far beneath the root a workspace lies.
	MaxDepth = 32
)

func invalid(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_Invalid, format, args...)
}

func (t *Tree) check() error {
	if root := t.workspaces[Root]; root == nil || root.Parent != "" || t.qos[NormalQOS] == nil {
		return invalid("the account %q, at the top, and the QOS %q must always exist", Root, NormalQOS)
	}
	return cmp.Or(
		checkEach("account", t.Workspaces, (*Workspace).GetId, t.checkWorkspace),
		checkEach("user", t.Users, (*User).GetName, t.checkUser),
		checkEach("QOS", t.Qos, (*QOS).GetName, checkQOS),
		checkEach("reservation", t.Reservations, (*Reservation).GetName, t.checkReservation),
		checkEach("licence", t.Licenses, (*License).GetName, func(*License) error { return nil }),
		checkEach("condo", t.Condos, (*Condo).GetName, t.checkCondo))
}

// checkEach checks the names of one kind of record, and then each record.
func checkEach[T any](kind string, records []*T, nameOf func(*T) string, check func(*T) error) error {
	seen := make(map[string]bool, len(records))
	for _, r := range records {
		name := nameOf(r)
		unfit := func(c rune) bool {
			return !unicode.IsGraphic(c) || unicode.IsSpace(c) || strings.ContainsRune(`,|='"`, c)
		}
		if name == "" || len(name) > MaxNameBytes || strings.ContainsFunc(name, unfit) {
			return invalid("%.80q cannot be the name of any %s", name, kind).
				WithHint("use 1 to %d characters, with no space, comma, quote, | or =", MaxNameBytes)
		}
		if seen[name] {
			return invalid("the %s %q exists already", kind, name).WithHint("choose another name")
		}
		seen[name] = true
		if err := check(r); err != nil {
			cause := refusal.From(err)
			return invalid("%s %q: %s", kind, name, cause.Msg).WithHint("%s", cause.Hint)
		}
	}
	return nil
}

func (t *Tree) checkWorkspace(w *Workspace) error {
	if w.Id != Root && t.workspaces[w.Parent] == nil {
		return invalid("its parent %.80q does not exist", w.Parent).WithHint("add the parent first, and delete it last")
	}
	depth := 0
	for range t.Lineage(w.Id) {
		if depth++; depth > MaxDepth {
			return invalid("it would lie beneath itself, or more than %d levels down", MaxDepth).WithHint("choose another parent")
		}
	}
	return cmp.Or(t.checkTerms(w.Terms),
		checkEach("member", w.Members, (*Member).GetUser, func(m *Member) error { return t.checkTerms(m.Terms) }))
}

func (t *Tree) checkTerms(terms *Terms) error {
	if terms == nil {
		return nil
	}
	for _, name := range append([]string{cmp.Or(terms.DefaultQos, NormalQOS)}, terms.Qos...) {
		if t.qos[name] == nil {
			return invalid("it names the QOS %.80q, which would not exist", name).WithHint("add the QOS first, and take it from everyone before deleting it")
		}
	}
	if l := terms.PerUser; len(l.GetTres())+len(l.GetTresRunMinutes()) > 0 {
		return invalid("only a QOS can limit each user's resources").WithHint("set GrpTRES on the user")
	}
	return checkLimits(terms.PerJob, terms.Total, terms.PerUser)
}

func checkLimits(job *JobLimits, total *Limits, parts ...*Limits) error {
	lists := []map[string]uint64{job.GetTres(), job.GetTresPerNode(), job.GetTresMinutes(), job.GetMinTres()}
	for _, l := range parts {
		if l != nil && (len(l.TresMinutes) > 0 || l.Wall != nil) {
			return invalid("past usage can be limited only in total").WithHint("use GrpTRESMins or GrpWall")
		}
	}
	for _, l := range append(parts, total) {
		lists = append(lists, l.GetTres(), l.GetTresRunMinutes(), l.GetTresMinutes())
	}
	for _, list := range lists {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if !IsTRES(name) {
				return invalid("%.80q is no trackable resource", name).WithHint("use cpu, mem, node, billing, gres/gpu, gres/gpu:TYPE or license/NAME")
			}
		}
	}
	if min(job.GetWall(), total.GetWall()) < 0 {
		return invalid("a time limit is negative").WithHint("clear it instead")
	}
	return nil
}

func (t *Tree) checkUser(u *User) error {
	if u.DefaultWorkspace != "" && t.members[Association{u.DefaultWorkspace, u.Name}] == nil {
		return invalid("they would not be in their default account, %.80q", u.DefaultWorkspace).WithHint("add them to it, or change the default first")
	}
	return nil
}

func checkQOS(q *QOS) error {
	if f := q.Factor(); f < 0 || math.IsNaN(f) || math.IsInf(f, 0) {
		return invalid("its usage factor is %v", f).WithHint("give zero or more")
	}
	return checkLimits(q.PerJob, q.Total, q.PerUser, q.PerWorkspace)
}

// maxInstant is far beyond any date that a record means, and safe to add to.
const maxInstant = 1 << 38

func (t *Tree) checkReservation(r *Reservation) error {
	switch period := int64(r.Repeat.days()) * day; {
	case len(r.Nodes) == 0:
		return invalid("it has no nodes").WithHint("give Nodes or NodeCnt")
	case r.Start <= 0 || r.End <= r.Start || r.End > maxInstant:
		return invalid("it must end after it starts").WithHint("give StartTime, and EndTime or Duration")
	case period > 0 && r.End-r.Start > period:
		return invalid("it would not end before it repeats").WithHint("shorten it")
	case len(r.Users)+len(r.Workspaces) == 0:
		return invalid("nobody may use it").WithHint("give Users or Accounts")
	}
	return nil
}

func (t *Tree) checkCondo(c *Condo) error {
	switch {
	case t.workspaces[c.Workspace] == nil:
		return invalid("its owner, the account %.80q, would not exist", c.Workspace).WithHint("add the account first, and delete it last")
	case c.Nodes == 0:
		return invalid("it has no nodes").WithHint("give the number bought")
	case c.End != 0 && c.End <= c.Start:
		return invalid("its term must end after it starts")
	}
	return nil
}
