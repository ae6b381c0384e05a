package sacctmgr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/grid"
	"quad/internal/client"
	"quad/internal/workspace"
)

const (
	perJobColumns = "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
	treeWidth     = -20
)

func printTable[R any](s *session, c *clauses, known grid.Fields[R], usual string, rows []R) error {
	columns, err := known.Select(cmp.Or(c.format, usual), `"sacctmgr help" lists the keys, and each is a field`)
	if err != nil {
		return err
	}
	return grid.Print(s.Stdout, columns, s.style, rows)
}

// printRows adds the columns that the clauses ask for.
func (v *view) printRows(s *session, usual string, rows []*row, coordinators func(*row) []string) error {
	known := append(v.fields(), grid.Field[*row]{Name: "Coordinators", Heading: "Coord Accounts", Width: 20,
		Value: func(r *row) string { return strings.Join(coordinators(r), ",") }})
	if v.withCoordinators {
		usual += ",Coordinators"
	}
	if account := known.Find("Account"); v.tree {
		account.Width = treeWidth
		account.Value = func(r *row) string { return strings.Repeat(" ", r.depth) + r.account.GetId() }
	}
	return printTable(s, v.clauses, known, usual, rows)
}

func accountCoordinators(r *row) []string { return r.account.Coordinators }

// coordinated returns the accounts that each user is a coordinator of.
func coordinated(records *workspace.Records) map[string][]string {
	accounts := map[string][]string{}
	for _, w := range records.Workspaces {
		for _, name := range w.Coordinators {
			accounts[name] = append(accounts[name], w.Id)
		}
	}
	return accounts
}

func showAssociations(s *session, records *api.Records, c *clauses) error {
	v, err := newView(records, c)
	if err != nil {
		return err
	}
	rows, err := v.accounts(true)
	if err != nil {
		return err
	}
	usual := "Cluster,Account,User,Partition"
	if !c.noLimits {
		usual += ",Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins"
	}
	return v.printRows(s, usual, rows, accountCoordinators)
}

func showAccounts(s *session, records *api.Records, c *clauses) error {
	v, err := newView(records, c)
	if err != nil {
		return err
	}
	rows, err := v.accounts(true)
	if err != nil {
		return err
	}
	if !c.tree {
		slices.SortStableFunc(rows, func(a, b *row) int { return strings.Compare(a.account.Id, b.account.Id) })
	}
	usual := "Account,Description,Organization"
	if c.withAssociations {
		usual += ",Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,GrpCPUMins," + perJobColumns
	} else {
		rows = slices.CompactFunc(rows, func(a, b *row) bool { return a.account == b.account })
		for _, r := range rows {
			*r = row{account: r.account, depth: r.depth}
		}
	}
	return v.printRows(s, usual, rows, accountCoordinators)
}

func showUsers(s *session, records *api.Records, c *clauses) error {
	v, err := newView(records, c)
	if err != nil {
		return err
	}
	rows, err := v.members()
	if err != nil {
		return err
	}
	usual := "User,DefaultAccount,AdminLevel"
	if c.withAssociations {
		usual += ",Cluster,Account,Partition,Share,Priority," + perJobColumns
	} else {
		rows = slices.CompactFunc(rows, func(a, b *row) bool { return a.user.Name == b.user.Name })
		for _, r := range rows {
			*r = row{user: r.user}
		}
	}
	accounts := coordinated(v.Records)
	return v.printRows(s, usual, rows, func(r *row) []string { return accounts[r.user.Name] })
}

func showQOS(s *session, records *api.Records, c *clauses) error {
	v, err := newView(records, c)
	if err != nil {
		return err
	}
	list, err := v.qos()
	if err != nil {
		return err
	}
	return printTable(s, c, v.qosFields(), "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThreshold,UsageFactor,"+
		"GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,"+
		"MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxTRESRunMinsPA,MaxTRESRunMinsPU,MaxJobsPA,MaxSubmitPA,MinTRES", list)
}

// clusterRow is the root account's association, if the conditions select it.
func (v *view) clusterRow() ([]*row, error) {
	root := &row{account: v.Workspace(workspace.Root), terms: v.Terms(workspace.Association{Workspace: workspace.Root})}
	return v.selected([]*row{root}, "Cluster")
}

func showCluster(s *session, records *api.Records, c *clauses) error {
	v, err := newView(records, c)
	if err != nil {
		return err
	}
	rows, err := v.clusterRow()
	if err != nil {
		return err
	}
	cluster, err := client.Call(s.Client(), api.GetCluster, &api.GetClusterRequest{})
	if err != nil {
		return err
	}
	blank := func(*row) string { return "" }
	known := append(v.fields(), grid.Fields[*row]{
		{Name: "ControlHost", Width: 15, Value: func(*row) string { return cluster.ControllerHost }},
		{Name: "ControlPort", Width: 12, Value: blank},
		{Name: "RPC", Width: 5, Value: blank},
	}...)
	return printTable(s, c, known, "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS", rows)
}

// tres is a trackable resource, with the number that Slurm would give it.
type tres struct {
	kind, name string
	id         int
}

func showTRES(s *session, records *api.Records, c *clauses) error {
	cluster, err := client.Call(s.Client(), api.GetCluster, &api.GetClusterRequest{Nodes: true})
	if err != nil {
		return err
	}
	var others []string
	for _, n := range cluster.Nodes {
		for _, gpus := range n.Hardware.GPUCounts() {
			if gpus.Type != "" {
				others = append(others, workspace.GPUPrefix+gpus.Type)
			}
		}
	}
	for _, l := range records.Records.Licenses {
		others = append(others, workspace.LicensePrefix+l.Name)
	}
	slices.Sort(others)
	const firstOther = 1001
	all := []tres{{workspace.CPU, "", 1}, {workspace.Memory, "", 2}, {workspace.Node, "", 4}, {workspace.Billing, "", 5}}
	for i, other := range append([]string{workspace.GPU}, slices.Compact(others)...) {
		kind, name, _ := strings.Cut(other, "/")
		all = append(all, tres{kind, name, firstOther + i})
	}
	known := grid.Fields[tres]{
		{Name: "Type", Width: 8, Value: func(t tres) string { return t.kind }},
		{Name: "Name", Width: 15, Value: func(t tres) string { return t.name }},
		{Name: "ID", Width: 6, Value: func(t tres) string { return fmt.Sprint(t.id) }},
	}
	if all, err = sift(all, known, "Name", c.where); err != nil {
		return err
	}
	return printTable(s, c, known, "Type,Name,ID", all)
}
