package quad

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/client"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

type usageFlags struct {
	span
	by, users, workspaces, partitions []string
	per                               string
	everyone                          bool
}

// usageLine has the keys that were asked for, and no others.
type usageLine struct {
	Period    string  `json:"period,omitempty"`
	User      string  `json:"user,omitempty"`
	Workspace string  `json:"workspace,omitempty"`
	Partition string  `json:"partition,omitempty"`
	QOS       string  `json:"qos,omitempty"`
	Jobs      uint64  `json:"jobs"`
	CPUHours  float64 `json:"cpu_hours"`
	GPUHours  float64 `json:"gpu_hours"`
	// CPUEfficiency is the part of their CPU time that ended jobs really used.
	CPUEfficiency *float64 `json:"cpu_efficiency"`
}

type usageJSON struct {
	Since *time.Time   `json:"since"`
	Until *time.Time   `json:"until"`
	Usage []*usageLine `json:"usage"`
}

type usageKey struct {
	name string
	key  api.SumUsageRequest_Key
	of   func(*usageLine) string
}

func usageKeys() []usageKey {
	return []usageKey{
		{"user", api.SumUsageRequest_USER, func(l *usageLine) string { return l.User }},
		{"workspace", api.SumUsageRequest_WORKSPACE, func(l *usageLine) string { return l.Workspace }},
		{"partition", api.SumUsageRequest_PARTITION, func(l *usageLine) string { return l.Partition }},
		{"qos", api.SumUsageRequest_QOS, func(l *usageLine) string { return l.QOS }},
	}
}

func usageCommand(c *console) *cobra.Command {
	var f usageFlags
	command := &cobra.Command{
		Use:     "usage",
		GroupID: groupReports,
		Short:   "Add up CPU and GPU hours by user, workspace, partition and period",
		Long: `Add up the CPU and GPU hours that your jobs held, running ones included.
CPU EFFICIENCY is the part of their CPU time that the ended ones really used.`,
		Example: `  quad usage                                      yours, over the last 30 days
  quad usage --per week --by partition
  quad usage --workspace optics --by user         everyone in a workspace
  quad usage --all-users --by workspace --per month --since 2027-01-01 --csv`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error { return c.usage(&f) },
	}
	f.declare(command, "now-30days")
	flags := command.Flags()
	flags.StringSliceVar(&f.by, "by", []string{"user", "workspace"}, "a line for each of these `keys`: user, workspace, partition, qos")
	flags.StringVar(&f.per, "per", "", "and for each `period`: day, week, month or year")
	flags.StringSliceVarP(&f.users, "user", "u", nil, "the jobs of these `users`")
	flags.BoolVarP(&f.everyone, "all-users", "a", false, "everyone's jobs")
	flags.StringSliceVarP(&f.workspaces, "workspace", "w", nil, "everyone's jobs in these `workspaces`, and those beneath them")
	flags.StringSliceVarP(&f.partitions, "partition", "p", nil, "only jobs in these `partitions`")
	command.MarkFlagsMutuallyExclusive("user", "all-users")
	completeFlag(command, "by", completeWords("user", "workspace", "partition", "qos"))
	completeFlag(command, "per", completeWords("day", "week", "month", "year"))
	completeFlag(command, "user", c.completeRecords(userNames))
	completeFlag(command, "workspace", c.completeRecords(workspaceNames))
	completeFlag(command, "partition", c.completePartitions)
	return c.declareCSV(command)
}

// cuts returns the local midnights at which each period but the first begins. A week begins on Monday.
func cuts(per string, since, until int64) (instants []int64, err error) {
	const most = 10_000
	year, month, day := time.Unix(since, 0).Date()
	var years, months, days int
	switch per {
	case "":
		return nil, nil
	case "day":
		days = 1
	case "week":
		days, day = 7, day-int(time.Unix(since, 0).Weekday()+6)%7
	case "month":
		months, day = 1, 1
	case "year":
		years, month, day = 1, time.January, 1
	default:
		return nil, fmt.Errorf("--per: %.40q is not a period; use day, week, month or year", per)
	}
	for n := 1; n <= most; n++ {
		at := time.Date(year+n*years, month+time.Month(n*months), day+n*days, 0, 0, 0, 0, time.Local).Unix()
		if at >= until {
			return instants, nil
		}
		instants = append(instants, at)
	}
	return nil, fmt.Errorf("that is over %d periods; use longer ones, or a later --since", most)
}

// beneath returns some workspaces, and all those beneath them.
func (c *console) beneath(names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	records, err := slurm.Records(c.Process)
	if err != nil {
		return nil, err
	}
	tree, err := workspace.NewTree(records.Records)
	if err != nil {
		return nil, err
	}
	// A name that is not in the tree may still be in the history.
	return append(slices.DeleteFunc(workspaceNames(tree.Records), func(id string) bool { return !tree.Within(id, names...) }), names...), nil
}

func (c *console) usage(f *usageFlags) (err error) {
	request := &api.SumUsageRequest{Filter: &api.Filter{Users: f.users, Partitions: f.partitions, Mine: !f.everyone && len(f.users)+len(f.workspaces) == 0}}
	s := &sheet[*usageLine]{}
	if f.per != "" {
		s.columns = append(s.columns, textColumn(f.per, func(l *usageLine) string { return l.Period }))
	}
	for _, name := range f.by {
		keys := usageKeys()
		at := slices.IndexFunc(keys, func(k usageKey) bool { return k.name == strings.Replace(name, "account", "workspace", 1) })
		if at < 0 {
			return fmt.Errorf("--by: %.40q is not a key; use user, workspace, partition or qos, and --per for periods", name)
		}
		request.Keys, s.columns = append(request.Keys, keys[at].key), append(s.columns, textColumn(keys[at].name, keys[at].of))
	}
	if request.Since, request.Until, err = f.parse(); err != nil {
		return err
	}
	if request.Cuts, err = cuts(f.per, request.Since, request.Until); err != nil {
		return err
	}
	if request.Filter.Accounts, err = c.beneath(f.workspaces); err != nil {
		return err
	}
	report, err := client.Call(c.Client(), api.SumUsage, request)
	if err != nil {
		return err
	}
	slices.SortStableFunc(report.Rows, func(a, b *api.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Period, b.Period), cmp.Compare(b.CpuSeconds, a.CpuSeconds))
	})
	var most float64
	s.rows = make([]*usageLine, len(report.Rows))
	for i, row := range report.Rows {
		if s.rows[i] = newUsageLine(row); f.per != "" {
			s.rows[i].Period = date(row.Period)
		}
		most = max(most, s.rows[i].CPUHours)
	}
	if c.json {
		return writeJSON(c, usageJSON{instantJSON(request.Since), instantJSON(request.Until), s.rows})
	}
	s.columns = append(s.columns,
		figureColumn("jobs", whole, func(l *usageLine) float64 { return float64(l.Jobs) }),
		figureColumn("cpu_hours", amount, func(l *usageLine) float64 { return l.CPUHours }),
		figureColumn("gpu_hours", amount, func(l *usageLine) float64 { return l.GPUHours }),
		figureColumn("cpu_efficiency", percent, func(l *usageLine) float64 { return orNaN(l.CPUEfficiency) }))
	s.bar = func(l *usageLine) (float64, colour) { return l.CPUHours / most, cyan }
	if !c.csv {
		c.summarize(request, report)
	}
	if len(s.rows) == 0 && !c.csv {
		return nil
	}
	return s.write(c)
}

func newUsageLine(row *api.UsageRow) *usageLine {
	l := &usageLine{
		User: row.User, Workspace: row.Workspace, Partition: row.Partition, QOS: row.Qos,
		Jobs: row.Jobs, CPUHours: hours(row.CpuSeconds), GPUHours: hours(row.GpuSeconds),
	}
	if row.EndedCpuSeconds > 0 {
		l.CPUEfficiency = new(row.UsedCpuSeconds / float64(row.EndedCpuSeconds))
	}
	return l
}

func (c *console) summarize(request *api.SumUsageRequest, report *api.UsageReport) {
	var cpu, gpu uint64
	for _, row := range report.Rows {
		cpu, gpu = cpu+row.CpuSeconds, gpu+row.GpuSeconds
	}
	c.say(faint, "%s CPU hours and %s GPU hours from %s to %s", amount(hours(cpu)), amount(hours(gpu)), timespec.Format(request.Since), timespec.Format(request.Until))
}
