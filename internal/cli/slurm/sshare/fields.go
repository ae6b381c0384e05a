package sshare

import (
	"fmt"
	"math"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

func (r row) association() workspace.Association {
	return workspace.Association{Workspace: r.Workspace, User: r.User}
}

func fraction(f float64) string {
	if math.IsInf(f, 0) {
		return "inf"
	}
	return fmt.Sprintf("%f", f)
}

// belowRoot leaves a field empty for the root, which has no siblings.
func belowRoot(value func(row) string) func(row) string {
	return func(r row) string {
		if r.Depth == 0 {
			return ""
		}
		return value(r)
	}
}

func fields(more *extras) grid.Fields[row] {
	return grid.Fields[row]{
		{Name: "Account", Width: -20, Help: "the account, set in under its parent", Value: func(r row) string { return strings.Repeat(" ", r.indent) + r.Workspace }},
		{Name: "User", Width: 10, Help: "the user", Value: func(r row) string { return r.User }},
		{Name: "Cluster", Width: 10, Help: "the cluster", Value: func(r row) string { return r.cluster }},
		{Name: "Partition", Width: 12, Help: "empty: an association holds in every partition", Value: func(row) string { return "" }},
		{Name: "RawShares", Width: 10, Help: "its shares", Value: belowRoot(func(r row) string {
			if r.ParentShares {
				return "parent"
			}
			return fmt.Sprint(r.RawShares)
		})},
		{Name: "NormShares", Width: 11, Help: "its part of its siblings' shares", Value: func(r row) string {
			if r.Depth == 0 {
				return fraction(0)
			}
			return fraction(r.NormShares)
		}},
		{Name: "RawUsage", Width: 11, Fit: grid.Whole, Help: "its decayed usage, in billed seconds", Value: func(r row) string { return fmt.Sprintf("%.0f", r.RawUsage) }},
		{Name: "NormUsage", Width: 11, Help: "its part of the cluster's usage", Value: belowRoot(func(r row) string { return fraction(r.NormUsage) })},
		{Name: "EffectvUsage", Width: 13, Help: "its part of its siblings' usage", Value: func(r row) string { return fraction(r.EffectiveUsage) }},
		{Name: "FairShare", Width: 10, Help: "a user's rank, from 1 down towards 0", Value: func(r row) string {
			if r.User == "" {
				return ""
			}
			return fraction(r.Factor)
		}},
		{Name: "LevelFS", Width: 10, Fit: grid.Whole, Help: "NormShares over EffectvUsage; above 1 is under-served", Value: belowRoot(func(r row) string {
			if r.ParentShares {
				return ""
			}
			return fraction(r.Level)
		})},
		{Name: "GrpTRESMins", Width: 30, Help: "its limit on usage, in minutes",
			Value: func(r row) string { return slurm.Amounts(more.tree.Terms(r.association()).Total.GetTresMinutes()) }},
		{Name: "GrpTRESRaw", Width: 30, Help: "its decayed usage of each resource, in minutes", Value: func(r row) string { return minutes(r.Seconds) }},
		{Name: "TRESRunMins", Width: 30, Help: "what its running jobs hold, times their minutes left",
			Value: func(r row) string { return minutes(more.running[r.association()]) }},
		{Name: "ID", Help: "associations have no numbers; use Account and User"},
	}
}

func minutes(seconds map[string]float64) string {
	var items []string
	for _, name := range []string{workspace.CPU, workspace.Memory, workspace.Node, workspace.Billing, workspace.GPU} {
		if amount, counted := seconds[name]; counted || name != workspace.Billing {
			items = append(items, fmt.Sprintf("%s=%.0f", name, math.Floor(amount/timespec.Minute)))
		}
	}
	return strings.Join(items, ",")
}

// extras is what a few fields need beyond the shares.
type extras struct {
	tree *workspace.Tree
	// running is the seconds of each resource that running jobs have left.
	running map[workspace.Association]map[string]float64
}

func (e *extras) fetch(p *cli.Process, columns grid.Fields[row]) error {
	if columns.Find("GrpTRESMins") == nil && columns.Find("TRESRunMins") == nil {
		return nil
	}
	records, err := slurm.Records(p)
	if err != nil {
		return err
	}
	if e.tree, err = workspace.NewTree(records.Records); err != nil {
		return err
	}
	e.running = map[workspace.Association]map[string]float64{}
	return p.Client().EachPage(&api.ListJobsRequest{Filter: &api.Filter{States: []job.State{job.State_RUNNING}}}, func(page *api.JobPage) error {
		for _, j := range page.Jobs {
			left := float64(max(j.DueAt(records.Now)-records.Now, 0))
			e.add(workspace.Association{Workspace: j.Spec.Account, User: j.Spec.User}, j.Totals(), left)
			for w := range e.tree.Lineage(j.Spec.Account) {
				e.add(workspace.Association{Workspace: w.Id}, j.Totals(), left)
			}
		}
		return nil
	})
}

func (e *extras) add(a workspace.Association, held *job.Totals, seconds float64) {
	if e.running[a] == nil {
		e.running[a] = map[string]float64{}
	}
	for _, r := range slurm.UnbilledTRES(held) {
		e.running[a][r.Key()] += float64(r.Count) * seconds
	}
}
