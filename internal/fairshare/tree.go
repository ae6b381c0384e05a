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

// branch is a workspace or a member, with those that compete beneath it.
type branch struct {
	*workspace.Share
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
	rows := rank(tree, func(a workspace.Association) float64 { return used[a][workspace.Billing] })
	var path []*workspace.Share
	for _, row := range rows {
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

// ranking is the state of one walk of the tree.
type ranking struct {
	tree   *workspace.Tree
	billed func(workspace.Association) float64
	rows   []*workspace.Share
	// left counts the members that have no factor yet.
	left int
}

func rank(tree *workspace.Tree, billed func(workspace.Association) float64) []*workspace.Share {
	r := &ranking{tree: tree, billed: billed, left: tree.MemberCount()}
	root := r.grow(tree.Workspace(workspace.Root), 0)
	root.NormShares, root.EffectiveUsage = 1, 1
	root.compare()
	r.descend(root.rivals)
	for _, row := range r.rows {
		row.NormUsage = part(row.RawUsage, root.RawUsage)
	}
	return r.rows
}

func (r *ranking) add(a workspace.Association, terms *workspace.Terms, depth uint32) *branch {
	row := &workspace.Share{
		Workspace: a.Workspace, User: a.User, Depth: depth,
		RawShares: terms.ShareCount(), ParentShares: terms.GetParentShares(), RawUsage: r.billed(a),
	}
	r.rows = append(r.rows, row)
	return &branch{Share: row}
}

func (r *ranking) grow(w *workspace.Workspace, depth uint32) *branch {
	b := r.add(workspace.Association{Workspace: w.Id}, w.Terms, depth)
	for _, m := range w.Members {
		member := r.add(workspace.Association{Workspace: w.Id, User: m.User}, m.Terms, depth+1)
		b.rivals, b.RawUsage = append(b.rivals, member), b.RawUsage+member.RawUsage
	}
	for _, c := range r.tree.Children(w.Id) {
		child := r.grow(c, depth+1)
		if b.RawUsage += child.RawUsage; child.ParentShares {
			b.rivals = append(b.rivals, child.rivals...)
		} else {
			b.rivals = append(b.rivals, child)
		}
	}
	return b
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
		level, factor := rivals[0].Level, float64(r.left)/float64(r.tree.MemberCount())
		var pooled []*branch
		members := 0
		for ; len(rivals) > 0 && rivals[0].Level == level; rivals = rivals[1:] {
			if pooled = append(pooled, rivals[0].rivals...); rivals[0].User != "" {
				rivals[0].Factor = factor
				members++
			}
		}
		r.descend(pooled)
		r.left -= members
	}
}
