package sreport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/client"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// query is one report's keys, and then the controller's answer.
type query struct {
	*session
	now          time.Time
	since, until int64
	filter       api.Filter
	// accounts take in those beneath them, unlike the filter's.
	accounts []string
	cluster  string
	format   []string

	indented, grouped, flat, asParents, countJobs, eachSize bool
	top                                                     uint32
	// bounds are the sizes at which each group but the first begins.
	bounds []uint32

	tree  *workspace.Tree
	usage *api.UsageReport
}

type setter = func(*query, string) error

func queryKeys() keyword.Vocabulary[setter] {
	instant := func(field func(*query) *int64) setter {
		return func(q *query, v string) (err error) {
			*field(q), err = timespec.ParseInstant(v, q.now, timespec.Past)
			return err
		}
	}
	return keyword.Vocabulary[setter]{
		{Name: "Start", Args: "TIME", Help: "the period's start (default: the start of yesterday)", Meaning: instant(func(q *query) *int64 { return &q.since })},
		{Name: "End", Args: "TIME", Help: "the period's end (default: the start of today)", Meaning: instant(func(q *query) *int64 { return &q.until })},
		{Name: "Accounts", Args: "NAMES", Help: "only these accounts, and those beneath them", Meaning: slurm.Names(func(q *query) *[]string { return &q.accounts })},
		{Name: "Users", Args: "NAMES", Help: "only these users' jobs", Meaning: slurm.Names(func(q *query) *[]string { return &q.filter.Users })},
		{Name: "GID", Args: "GROUPS", Help: "only these groups' jobs", Meaning: slurm.Names(func(q *query) *[]string { return &q.filter.Groups })},
		{Name: "Partitions", Args: "NAMES", Help: "only jobs in these partitions", Meaning: slurm.Names(func(q *query) *[]string { return &q.filter.Partitions })},
		{Name: "WCKeys", Args: "NAMES", Help: "only jobs with these keys", Meaning: slurm.Names(func(q *query) *[]string { return &q.filter.Wckeys })},
		{Name: "Nodes", Args: "NODES", Help: "only jobs on these nodes", Meaning: func(q *query, v string) (err error) { q.filter.Nodes, err = hostlist.Expand(v); return err }},
		{Name: "Jobs", Args: "IDS", Help: "only these jobs", Meaning: func(q *query, v string) (err error) { q.filter.Jobs, err = job.ParseRefs(v); return err }},
		{Name: "Clusters", Args: "NAME", Help: "this cluster's name", Meaning: slurm.Text(func(q *query) *string { return &q.cluster })},
		{Name: "All_Clusters", Help: "every cluster, which is this one", Meaning: func(q *query, _ string) error { q.cluster = ""; return nil }},
		{Name: "Format", Args: "FIELD[%WIDTH],...", Help: "these fields", Meaning: slurm.Names(func(q *query) *[]string { return &q.format })},
		{Name: "Tree", Help: "set accounts in under their parents", Meaning: slurm.Flag(func(q *query) *bool { return &q.indented })},
		{Name: "TopCount", Args: "N", Help: "how many top users (default: 10)", Meaning: func(q *query, v string) (err error) { q.top, err = parseCount(v); return err }},
		{Name: "Group", Help: "one line for all of a top user's accounts", Meaning: slurm.Flag(func(q *query) *bool { return &q.grouped })},
		{Name: "Grouping", Args: "SIZES|individual", Help: "the CPU counts at which job sizes are cut", Meaning: (*query).setGrouping},
		{Name: "FlatView", Help: "job sizes of each account by itself", Meaning: slurm.Flag(func(q *query) *bool { return &q.flat })},
		{Name: "AcctAsParent", Help: "job sizes of the accounts beneath those named", Meaning: slurm.Flag(func(q *query) *bool { return &q.asParents })},
		{Name: "PrintJobCount", Help: "count jobs of each size, and not their time", Meaning: slurm.Flag(func(q *query) *bool { return &q.countJobs })},
	}
}

func parseCount(text string) (uint32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%.40q is not a whole number above zero", text)
	}
	return uint32(n), nil
}

func (q *query) setGrouping(list string) error {
	if q.bounds, q.eachSize = nil, keyword.Abbreviates(list, "individual"); q.eachSize {
		return nil
	}
	for _, item := range slurm.List(list) {
		bound, err := parseCount(item)
		if err != nil {
			return err
		}
		q.bounds = append(q.bounds, bound)
	}
	slices.Sort(q.bounds)
	q.bounds = slices.Compact(q.bounds)
	return nil
}

func newQuery(s *session, words []string) (*query, error) {
	now := time.Now()
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	q := &query{session: s, now: now, since: today.AddDate(0, 0, -1).Unix(), until: today.Unix(), cluster: s.clusters, top: 10, bounds: []uint32{50, 250, 500, 1000}}
	keys := queryKeys()
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		set, err := keys.Find(key, "key")
		if err != nil {
			return nil, err
		}
		if err := set(q, keyword.Unquote(value)); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	for i, name := range q.accounts {
		q.accounts[i] = strings.ToLower(name)
	}
	if q.since >= q.until {
		return nil, errors.New("the period ends before it starts; End is the start of today unless it is given, so add End=now")
	}
	return q, nil
}

// fetch sums the usage by workspace and the other keys.
func (q *query) fetch(keys ...api.SumUsageRequest_Key) error {
	records, err := slurm.Records(q.Process)
	if err != nil {
		return err
	}
	if err := slurm.CheckClusters(q.cluster, records.Cluster); err != nil {
		return err
	}
	if q.tree, err = workspace.NewTree(records.Records); err != nil {
		return err
	}
	request := &api.SumUsageRequest{Filter: &q.filter, Since: q.since, Until: q.until, Keys: append(keys, api.SumUsageRequest_WORKSPACE)}
	if q.usage, err = client.Call(q.Client(), api.SumUsage, request); err != nil {
		return err
	}
	q.usage.Rows = slices.DeleteFunc(q.usage.Rows, func(r *api.UsageRow) bool {
		return len(q.accounts) > 0 && !slices.ContainsFunc(q.lineage(r.Workspace), func(name string) bool { return slices.Contains(q.accounts, name) })
	})
	return nil
}

// lineage is an account and those above it, from the root down. One that has
// been deleted, or never existed, lies directly beneath the root.
func (q *query) lineage(account string) (names []string) {
	for w := range q.tree.Lineage(cmp.Or(account, workspace.Root)) {
		names = append(names, w.Id)
	}
	if len(names) == 0 {
		names = []string{account, workspace.Root}
	}
	slices.Reverse(names)
	return names
}

// chosen is the resources to report on.
func (q *query) chosen() []resource {
	if q.resources == nil {
		return resources()[:1]
	}
	return q.resources
}

// available is how much of a resource the cluster had in the period so far.
func (q *query) available(r resource) uint64 {
	return r.capacity(q.usage.Capacity) * uint64(max(min(q.until, q.usage.Now)-q.since, 0))
}

func (q *query) period() string { return timespec.Format(q.since) + " - " + timespec.Format(q.until-1) }

func (q *query) periodAndLength() string {
	return fmt.Sprintf("%s (%d secs)", q.period(), q.until-q.since)
}

// printReport prints a title and a table, with columns of figures as wide as they need.
func printReport[R any](q *query, title, subtitle string, columns grid.Fields[R], rows []R) error {
	if rule := strings.Repeat("-", 80); !q.style.NoHeader {
		fmt.Fprintf(q.Stdout, "%s\n%s\n%s\n%[1]s\n", rule, title, subtitle)
	}
	for i := range columns {
		if c := &columns[i]; c.Fit == grid.Whole && c.Width > 0 {
			for _, row := range rows {
				c.Width = max(c.Width, len(c.Value(row)))
			}
		}
	}
	return grid.Print(q.Stdout, columns, q.style, rows)
}

func selectColumns[R any](q *query, known grid.Fields[R], usual string) (grid.Fields[R], error) {
	var names []string
	for _, f := range known {
		names = append(names, keyword.Title(f.Name))
	}
	return known.Select(cmp.Or(strings.Join(q.format, ","), usual), "this report has "+strings.Join(names, ", "))
}
