package quad

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// usualTermYears is how long a condo lasts unless its end is given.
const usualTermYears = 5

func condoCommand(c *console) *cobra.Command {
	var period span
	command := &cobra.Command{
		Use:     "condo [NAME...]",
		GroupID: groupReports,
		Short:   "Report on owners' entitlements, or change them",
		Long: `A condo entitles a workspace to some nodes' worth of a partition. Its jobs within
that go first, and start within the site's promise. Others use what it leaves idle.

The report gives each condo's entitlement, use, hours lent to others, longest
wait, and the part of its capital cost and of the site's costs that falls in the period.`,
		Example: `  quad condo
  quad condo --since 2027-01-01 --csv
  quad condo add optics-2027 --workspace optics --partition general --nodes 4 --cost 48000
  quad condo change optics-2027 --users ada,grace`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: c.completeRecords(condoNames),
		RunE:              func(_ *cobra.Command, names []string) error { return c.reportCondos(&period, names) },
	}
	period.declare(command, "now-30days")
	add := c.condoEditor("add NAME", "Record a purchase", func(all *workspace.Records, name string) (*workspace.Condo, error) {
		all.Condos = append(all.Condos, &workspace.Condo{Name: name})
		return all.Condos[len(all.Condos)-1], nil
	})
	add.Example = "  quad condo add optics-2027 --workspace optics --partition general --nodes 4 --feature amd --cost 48000"
	add.ValidArgsFunction = cobra.NoFileCompletions
	for _, flag := range []string{"workspace", "partition", "nodes"} {
		_ = add.MarkFlagRequired(flag) // each is declared
	}
	change := c.condoEditor("change NAME", "Change a condo", func(all *workspace.Records, name string) (*workspace.Condo, error) {
		at, err := findCondo(all, name)
		if err != nil {
			return nil, err
		}
		return all.Condos[at], nil
	})
	change.Example = "  quad condo change optics-2027 --nodes 6 --end 2032-06-30"
	command.AddCommand(add, change, &cobra.Command{
		Use: "remove NAME", Short: "Remove a condo, and with it its report", Example: "  quad condo remove optics-2027",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeRecords(condoNames),
		RunE: func(_ *cobra.Command, args []string) error { return c.removeCondo(args[0]) },
	})
	return c.declareCSV(command)
}

func noSuchCondo(name string) error {
	return fmt.Errorf(`there is no condo %.40q; "quad condo" lists them`, name)
}

func findCondo(all *workspace.Records, name string) (int, error) {
	at := slices.Index(condoNames(all), name)
	if at < 0 {
		return 0, noSuchCondo(name)
	}
	return at, nil
}

// condoFlags is a condo as the flags give it.
type condoFlags struct {
	workspace.Condo
	start, end string
}

// condoEditor is a command that gives its flags to the condo that pick returns.
func (c *console) condoEditor(use, short string, pick func(*workspace.Records, string) (*workspace.Condo, error)) *cobra.Command {
	var f condoFlags
	command := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeRecords(condoNames)}
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().NFlag() == 0 {
			return fmt.Errorf(`say what to change; see "%s --help"`, command.CommandPath())
		}
		var condo *workspace.Condo
		err := slurm.EditRecords(c.Process, func(records *api.Records, _ *api.ChangeRecordsRequest) (err error) {
			if condo, err = pick(records.Records, args[0]); err != nil {
				return err
			}
			return f.apply(condo, command.Flags(), time.Unix(records.Now, 0))
		})
		if err == nil {
			c.say(green, "condo %s entitles %s to %s of %s, %s", condo.Name, condo.Workspace, count(condo.Nodes, "node"), condo.Partition, termOf(condo))
		}
		return err
	}
	flags := command.Flags()
	flags.StringVarP(&f.Workspace, "workspace", "w", "", "the `workspace` that owns it")
	flags.StringVarP(&f.Partition, "partition", "p", "", "the `partition` that its nodes are in")
	flags.Uint32VarP(&f.Nodes, "nodes", "N", 0, "the `number` of nodes bought")
	flags.StringVar(&f.Feature, "feature", "", "the `feature` of the nodes that are equivalent to those (default: all are)")
	flags.StringSliceVarP(&f.Users, "users", "u", nil, "the `users` who share it (default: all of the workspace's)")
	flags.StringVar(&f.start, "start", "", "the `time` at which its term starts (default: now)")
	flags.StringVar(&f.end, "end", "", "the `time` at which it ends, or never (default: after five years)")
	flags.Float64Var(&f.CapitalCost, "cost", 0, "the `amount` paid for it")
	completeFlag(command, "workspace", c.completeRecords(workspaceNames))
	completeFlag(command, "users", c.completeRecords(userNames))
	completeFlag(command, "partition", c.completePartitions)
	return command
}

func (f *condoFlags) apply(condo *workspace.Condo, flags *pflag.FlagSet, now time.Time) (err error) {
	if f.CapitalCost < 0 || math.IsNaN(f.CapitalCost) || math.IsInf(f.CapitalCost, 0) {
		return errors.New("--cost: give an amount of zero or more")
	}
	isNew := condo.Start == 0 && condo.Nodes == 0
	for name, set := range map[string]func(){
		"workspace": func() { condo.Workspace = f.Workspace }, "partition": func() { condo.Partition = f.Partition },
		"nodes": func() { condo.Nodes = f.Nodes }, "feature": func() { condo.Feature = f.Feature },
		"users": func() { condo.Users = f.Users }, "cost": func() { condo.CapitalCost = f.CapitalCost },
	} {
		if flags.Changed(name) {
			set()
		}
	}
	if flags.Changed("start") {
		if condo.Start, err = timespec.ParseInstant(f.start, now, timespec.Past); err != nil {
			return fmt.Errorf("--start: %w", err)
		}
	} else if isNew {
		condo.Start = now.Unix()
	}
	switch {
	case f.end == "never":
		condo.End = 0
	case flags.Changed("end"):
		if condo.End, err = timespec.ParseInstant(f.end, now, timespec.Future); err != nil {
			return fmt.Errorf("--end: %w", err)
		}
	case isNew:
		condo.End = time.Unix(condo.Start, 0).AddDate(usualTermYears, 0, 0).Unix()
	}
	return nil
}

func termOf(condo *workspace.Condo) string {
	if condo.End == 0 {
		return "from " + date(condo.Start) + " on"
	}
	return "from " + date(condo.Start) + " to " + date(condo.End)
}

func (c *console) removeCondo(name string) error {
	err := slurm.EditRecords(c.Process, func(records *api.Records, _ *api.ChangeRecordsRequest) error {
		at, err := findCondo(records.Records, name)
		if err == nil {
			records.Records.Condos = slices.Delete(records.Records.Condos, at, at+1)
		}
		return err
	})
	if err == nil {
		c.say(green, "removed condo %s", name)
	}
	return err
}
