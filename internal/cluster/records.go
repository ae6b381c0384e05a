package cluster

import (
	"cmp"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/refusal"
	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/workspace"
)

// Records are the administrators' records as they are stored: without the
// licences, which the settings give.
type Records struct {
	*workspace.Records
	// Version rises with every change.
	Version uint64
}

// treeOf joins records and the settings' licences.
func treeOf(records *workspace.Records, settings *site.Settings) (*workspace.Tree, error) {
	joined := *cmp.Or(records, workspace.Initial())
	joined.Licenses = settings.Licenses
	return workspace.NewTree(&joined)
}

// Check refuses a loaded cluster whose settings have changed so as to contradict
// its records. Such a cluster must not be run.
func (c *Cluster) Check() error {
	_, err := c.checkSettings(c.settings)
	return err
}

// checkSettings returns the tree that the records make under other settings, if they agree.
func (c *Cluster) checkSettings(settings *site.Settings) (*workspace.Tree, error) {
	tree, err := treeOf(c.records.Records, settings)
	if err != nil {
		return nil, err
	}
	cfg := sched.Config{Partitions: settings.Partitions, Policy: settings.Policy, Tree: tree}
	for _, declared := range settings.Nodes {
		n := *declared
		if m := c.machines[n.Name]; m != nil {
			n.Hardware = hardwareOf(declared.Hardware, m.Agent.GetDetected())
		}
		cfg.Nodes = append(cfg.Nodes, &n)
	}
	return tree, sched.Check(cfg, c.now)
}

// LevelOf is how far a caller may change the records. Whether root is an
// administrator is for the service alone to say.
func LevelOf(caller Caller, tree *workspace.Tree) workspace.User_Level {
	switch {
	case caller.Admin:
		return workspace.User_ADMINISTRATOR
	case caller.UID == 0:
		return workspace.User_NONE
	}
	return tree.User(caller.User).GetLevel()
}

// CheckOperator refuses a caller who may not change the records.
func CheckOperator(caller Caller, tree *workspace.Tree) error {
	if LevelOf(caller, tree) < workspace.User_OPERATOR {
		return refusal.New(refusal.Code_Denied, "Access/permission denied: %s is neither an administrator nor an operator", caller.User).
			WithHint("ask one to make the change")
	}
	return nil
}

// ChangeRecords replaces the records, if the caller has edited the latest.
func (c *Cluster) ChangeRecords(caller Caller, request *api.ChangeRecordsRequest) (*api.ChangeRecordsReply, error) {
	if err := CheckOperator(caller, c.tree); err != nil {
		return nil, err
	}
	if request.Version != c.records.Version {
		return nil, refusal.New(refusal.Code_Conflict, "the records have changed since they were read").WithHint("make the change again")
	}
	records := &workspace.Records{}
	if err := merge(records, request.Records); err != nil {
		return nil, err
	}
	tree, err := c.checkRecords(caller, records, request.NodeCounts)
	if err != nil {
		return nil, err
	}
	if !request.TestOnly {
		c.adoptRecords(tree)
		c.forgetUsage(request.ResetUsage)
	}
	return &api.ChangeRecordsReply{Version: c.records.Version}, nil
}

// checkRecords chooses the nodes that reservations ask for by number, and returns
// the tree of the records if they may replace the present ones.
func (c *Cluster) checkRecords(caller Caller, records *workspace.Records, nodeCounts map[string]uint32) (*workspace.Tree, error) {
	if !slices.EqualFunc(records.Licenses, c.tree.Licenses, (*workspace.License).EqualVT) {
		return nil, refusal.New(refusal.Code_Invalid, "licences are declared in the settings file").WithHint("edit licenses there, and run scontrol reconfigure")
	}
	scheduler := c.scheduler()
	for _, name := range slices.Sorted(maps.Keys(nodeCounts)) {
		at := slices.IndexFunc(records.Reservations, func(r *workspace.Reservation) bool { return r.Name == name })
		if at < 0 || nodeCounts[name] == 0 {
			return nil, refusal.New(refusal.Code_Invalid, "%d nodes cannot be chosen for %.80q", nodeCounts[name], name).
				WithHint("name a reservation among the records, and at least one node")
		}
		var err error
		if records.Reservations[at].Nodes, err = scheduler.PickNodes(records.Reservations[at], int(nodeCounts[name])); err != nil {
			return nil, err
		}
	}
	tree, err := workspace.NewTree(records)
	if err != nil {
		return nil, err
	}
	cfg := c.layout
	cfg.Tree = tree
	if err := cmp.Or(c.checkLevels(caller, tree), c.checkDeletions(tree), sched.Check(cfg, c.now)); err != nil {
		return nil, err
	}
	for _, r := range tree.Reservations {
		if err := c.checkReservation(r); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func (c *Cluster) checkLevels(caller Caller, tree *workspace.Tree) error {
	if LevelOf(caller, c.tree) == workspace.User_ADMINISTRATOR {
		return nil
	}
	for _, u := range slices.Concat(c.tree.Users, tree.Users) {
		if c.tree.User(u.Name).GetLevel() != tree.User(u.Name).GetLevel() {
			return refusal.New(refusal.Code_Denied, "Access/permission denied: that would change the admin level of %s", u.Name).
				WithHint("only an administrator may")
		}
	}
	return nil
}

// checkDeletions refuses a tree that lacks something that a job in the queue names.
func (c *Cluster) checkDeletions(tree *workspace.Tree) error {
	type record struct{ kind, name, member string }
	gone := map[record]bool{}
	for _, w := range c.tree.Workspaces {
		gone[record{"account", w.Id, ""}] = tree.Workspace(w.Id) == nil
		for _, m := range w.Members {
			gone[record{"account", w.Id, m.User}] = tree.Member(workspace.Association{Workspace: w.Id, User: m.User}) == nil
		}
	}
	for _, q := range c.tree.Qos {
		gone[record{"QOS", q.Name, ""}] = tree.QOS(q.Name) == nil
	}
	for _, r := range c.tree.Reservations {
		gone[record{"reservation", r.Name, ""}] = tree.Reservation(r.Name) == nil
	}
	if maps.DeleteFunc(gone, func(_ record, deleted bool) bool { return !deleted }); len(gone) == 0 {
		return nil
	}
	for j := range c.queue.All() {
		spec := j.Spec
		for _, r := range [...]record{
			{"account", spec.Account, ""}, {"account", spec.Account, spec.User}, {"QOS", spec.Qos, ""}, {"reservation", spec.Shape.Reservation, ""},
		} {
			if gone[r] {
				return refusal.New(refusal.Code_InUse, "job %s of %s still uses the %s %q", j.Label(), spec.User, r.kind, r.name).
					WithHint("cancel such jobs, move them, or wait until they have ended")
			}
		}
	}
	return nil
}

// adoptRecords puts checked records into force.
func (c *Cluster) adoptRecords(tree *workspace.Tree) {
	c.noteShortTerms(tree)
	kept := *tree.Records
	kept.Licenses = nil
	c.records = Records{&kept, c.records.Version + 1}
	c.outbox.Records = new(c.records)
	c.scheduler().SetTree(tree)
	c.setTree(tree)
	c.usageIsDue = true
}

func (c *Cluster) setTree(tree *workspace.Tree) {
	c.tree, c.layout.Tree = tree, tree
	c.indexMaintenance()
	c.setCalendar()
}

// LicensesInUse returns how many of each licence running jobs hold.
func (c *Cluster) LicensesInUse() map[string]uint32 { return c.scheduler().LicensesInUse() }
