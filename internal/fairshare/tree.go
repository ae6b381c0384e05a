// Package fairshare keeps decaying usage, and ranks members by Fair Tree: the
// members of a workspace that is owed more all come before those of a sibling
// that is owed less.
package fairshare

import (
	"cmp"
	"math"
	"slices"

	"quad/internal/workspace"
)

// branch is a workspace or a member.
type branch struct {
	workspace.Share
	// billed is its own usage, without that of its members and children, its parts.
	billed float64
	parts  []*branch
	// rivals compete beneath it. They stay as last sorted, so are soon sorted again.
	rivals []*branch
}

// Shares returns the tree depth first, each workspace before its members and
// then its children.
func Shares(tree *workspace.Tree, usage *workspace.Usage) []*workspace.Share {
	used := map[workspace.Association]map[string]float64{}
	for _, c := range usage.GetList() {
		if c.Qos == "" {
			used[workspace.Association{Workspace: c.Workspace, User: c.User}] = c.Seconds
		}
	}
	r := newRanking(tree)
	for a, row := range r.rowOf {
		r.rows[row].billed = used[a][workspace.Billing]
	}
	r.rank()
	var rows, path []*workspace.Share
	for _, b := range r.rows {
		row := &b.Share
		rows, row.NormUsage = append(rows, row), part(row.RawUsage, r.rows[0].RawUsage)
		row.Seconds = map[string]float64{}
		path = append(path[:row.Depth], row)
		for name, seconds := range used[workspace.Association{Workspace: row.Workspace, User: row.User}] {
			for _, above := range path {
				above.Seconds[name] += seconds
			}
		}
	}
	return rows
}

// ranking is a tree laid out to be ranked again and again.
type ranking struct {
	// rows is depth first. rowOf never changes.
	rows    []*branch
	rowOf   map[workspace.Association]int
	members int
	// left counts the members that have no factor yet.
	left int
}

func newRanking(tree *workspace.Tree) *ranking {
	r := &ranking{rowOf: map[workspace.Association]int{}, members: tree.MemberCount()}
	root := r.grow(tree, tree.Workspace(workspace.Root), 0)
	root.NormShares, root.EffectiveUsage = 1, 1
	return r
}

func (r *ranking) add(a workspace.Association, terms *workspace.Terms, depth uint32) *branch {
	b := &branch{Share: workspace.Share{
		Workspace: a.Workspace, User: a.User, Depth: depth, RawShares: terms.ShareCount(), ParentShares: terms.GetParentShares(),
	}}
	r.rowOf[a], r.rows = len(r.rows), append(r.rows, b)
	return b
}

func (r *ranking) grow(tree *workspace.Tree, w *workspace.Workspace, depth uint32) *branch {
	b := r.add(workspace.Association{Workspace: w.Id}, w.Terms, depth)
	for _, m := range w.Members {
		member := r.add(workspace.Association{Workspace: w.Id, User: m.User}, m.Terms, depth+1)
		b.parts, b.rivals = append(b.parts, member), append(b.rivals, member)
	}
	for _, c := range tree.Children(w.Id) {
		child := r.grow(tree, c, depth+1)
		if b.parts = append(b.parts, child); child.ParentShares {
			b.rivals = append(b.rivals, child.rivals...)
		} else {
			b.rivals = append(b.rivals, child)
		}
	}
	return b
}

// rank works out the factors from what each row has been billed.
func (r *ranking) rank() {
	for _, b := range slices.Backward(r.rows) { // parts come after their whole
		b.RawUsage = b.billed
		for _, p := range b.parts {
			b.RawUsage += p.RawUsage
		}
	}
	root := r.rows[0]
	root.compare()
	r.left = r.members
	r.descend(root.rivals)
}

func part(of, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return of / whole
}

// compare works out the level of everything beneath b.
func (b *branch) compare() {
	var shares float64
	for _, rival := range b.rivals {
		if !rival.ParentShares {
			shares += float64(rival.RawShares)
		}
	}
	for _, rival := range b.rivals {
		rival.NormShares, rival.EffectiveUsage = part(float64(rival.RawShares), shares), part(rival.RawUsage, b.RawUsage)
		switch {
		case rival.ParentShares:
			rival.NormShares, rival.Level = b.NormShares, math.Inf(1)
		case rival.RawShares > 0:
			rival.Level = rival.NormShares / rival.EffectiveUsage
		}
		rival.compare()
	}
}

// descend gives out factors from the highest level down. Members that tie share
// one, as does the best of a workspace that ties with them, and workspaces that
// tie pool their children.
func (r *ranking) descend(rivals []*branch) {
	slices.SortStableFunc(rivals, func(a, b *branch) int { return cmp.Compare(b.Level, a.Level) })
	for len(rivals) > 0 {
		level, factor := rivals[0].Level, float64(r.left)/float64(r.members)
		var pooled []*branch
		members := 0
		for ; len(rivals) > 0 && rivals[0].Level == level; rivals = rivals[1:] {
			switch b := rivals[0]; {
			case b.User != "":
				b.Factor = factor
				members++
			case pooled == nil:
				pooled = slices.Clip(b.rivals) // so that pooling makes a copy
			default:
				pooled = append(pooled, b.rivals...)
			}
		}
		if len(pooled) > 0 {
			r.descend(pooled)
		}
		r.left -= members
	}
}
