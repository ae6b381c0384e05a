package sreport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/grid"
)

// tally is the usage of an account, a user, or both.
type tally struct {
	account, user, wckey string
	depth                int
	rows                 []*api.UsageRow
}

func (t *tally) used(r resource) (seconds uint64) {
	for _, row := range t.rows {
		seconds += r.used(row)
	}
	return seconds
}

// line is a tally's use of one resource.
type line struct {
	*tally
	resource
	seconds uint64
}

func (q *query) fields() grid.Fields[line] {
	amount := func(name, heading string, seconds func(line) uint64) grid.Field[line] {
		return grid.Field[line]{Name: name, Heading: heading, Width: max(len(heading), 8), Fit: grid.Whole,
			Value: func(l line) string { return q.unit.format(seconds(l), q.available(l.resource)) }}
	}
	used, untracked := func(l line) uint64 { return l.seconds }, func(line) uint64 { return 0 }
	account := grid.Field[line]{Name: "Accounts", Heading: "Account", Width: 15, Value: func(l line) string { return l.account }}
	if q.indented {
		account.Width, account.Value = -20, func(l line) string { return strings.Repeat(" ", l.depth) + l.account }
	}
	return grid.Fields[line]{
		{Name: "Cluster", Width: 9, Value: func(line) string { return q.usage.Cluster }},
		account,
		{Name: "WCKey", Width: 15, Value: func(l line) string { return l.wckey }},
		{Name: "Login", Width: 9, Value: func(l line) string { return l.user }},
		{Name: "Proper", Heading: "Proper Name", Width: 15, Value: func(line) string { return "" }},
		{Name: "TresName", Heading: "TRES Name", Width: 14, Value: func(l line) string { return l.name }},
		{Name: "TresCount", Heading: "TRES Count", Width: 10, Value: func(l line) string { return fmt.Sprint(l.capacity(q.usage.Capacity)) }},
		amount("Used", "Used", used),
		amount("Allocated", "Allocated", used),
		amount("Idle", "Idle", func(l line) uint64 { return max(q.available(l.resource), l.seconds) - l.seconds }),
		amount("Reported", "Reported", func(l line) uint64 { return q.available(l.resource) }),
		amount("Energy", "Energy", untracked),
		amount("Down", "Down", untracked),
		amount("Planned", "Planned", untracked),
		amount("PlannedDown,PLNDDown", "PLND Down", untracked),
	}
}

// printUsage prints a line for each resource of each tally. The usual fields are
// those that name a tally, and then those with its figures.
func (q *query) printUsage(title, naming, figures string, tallies []*tally) error {
	subtitle := "Usage reported in CPU "
	if q.resources != nil {
		subtitle, naming, figures = "Usage reported in TRES ", naming+",TresName", strings.TrimSuffix(figures, ",Energy")
	}
	columns, err := selectColumns(q, q.fields(), naming+","+figures)
	if err != nil {
		return err
	}
	var lines []line
	for _, t := range tallies {
		for _, r := range q.chosen() {
			lines = append(lines, line{t, r, t.used(r)})
		}
	}
	return printReport(q, title, subtitle+q.unit.title, columns, lines)
}

func utilization(q *query) error {
	if err := q.fetch(); err != nil {
		return err
	}
	if !q.quiet && !q.style.NoHeader {
		q.Warn("down and planned time are not recorded, and count as idle")
	}
	return q.printUsage("Cluster Utilization "+q.period(), "Cluster", "Allocated,Down,PlannedDown,Idle,Planned,Reported", []*tally{{rows: q.usage.Rows}})
}

const usedFigures = "Used,Energy"

func accountsByUser(q *query) error {
	if err := q.fetch(api.SumUsageRequest_USER); err != nil {
		return err
	}
	// A tally's key is its path from the root. An empty step before a user's name
	// sorts an account's users before the accounts beneath it.
	const separator = "\x00"
	byPath := map[string]*tally{}
	add := func(path []string, t tally, row *api.UsageRow) {
		key := strings.Join(path, separator)
		byPath[key] = cmp.Or(byPath[key], &t)
		byPath[key].rows = append(byPath[key].rows, row)
	}
	for _, row := range q.usage.Rows {
		path := q.lineage(row.Workspace)
		top := max(slices.IndexFunc(path, func(name string) bool { return slices.Contains(q.accounts, name) }), 0)
		for i := top; i < len(path) && len(q.filter.Users) == 0; i++ {
			add(path[:i+1], tally{account: path[i], depth: i - top}, row)
		}
		add(append(path, "", row.User), tally{account: path[len(path)-1], user: row.User, depth: len(path) - top}, row)
	}
	var tallies []*tally
	for _, key := range slices.Sorted(maps.Keys(byPath)) {
		tallies = append(tallies, byPath[key])
	}
	return q.printUsage("Cluster/Account/User Utilization "+q.periodAndLength(), "Cluster,Account,Login,Proper", usedFigures, tallies)
}

// split is what, beside the user, a ranking has a line for.
type split int

const (
	byAccount split = iota
	byWCKey
	byUserAlone
)

// rank returns users' tallies, the heaviest first.
func (q *query) rank(by split) ([]*tally, error) {
	keys := []api.SumUsageRequest_Key{api.SumUsageRequest_USER}
	if by == byWCKey {
		keys = append(keys, api.SumUsageRequest_WCKEY)
	}
	if err := q.fetch(keys...); err != nil {
		return nil, err
	}
	var tallies []*tally
	byKey := map[[2]string]*tally{}
	for _, row := range q.usage.Rows {
		key := [2]string{row.User, row.Wckey}
		if by == byAccount {
			key[1] = row.Workspace
		}
		if byKey[key] == nil {
			byKey[key] = &tally{user: row.User, wckey: row.Wckey}
			tallies = append(tallies, byKey[key])
		}
		t := byKey[key]
		t.rows, t.account = append(t.rows, row), strings.TrimPrefix(t.account+", "+row.Workspace, ", ")
	}
	first := q.chosen()[0]
	slices.SortStableFunc(tallies, func(a, b *tally) int { return cmp.Compare(b.used(first), a.used(first)) })
	return tallies, nil
}

func ranking(title string, by split) report {
	return func(q *query) error {
		tallies, err := q.rank(by)
		if err != nil {
			return err
		}
		if by == byWCKey {
			return q.printUsage(title+" "+q.periodAndLength(), "Cluster,Login,Proper,WCKey", "Used", tallies)
		}
		return q.printUsage(title+" "+q.periodAndLength(), "Cluster,Login,Proper,Account", usedFigures, tallies)
	}
}

func topUsers(q *query) error {
	by := byAccount
	if q.grouped {
		by = byUserAlone
	}
	tallies, err := q.rank(by)
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Top %d Users %s", q.top, q.periodAndLength())
	return q.printUsage(title, "Cluster,Login,Proper,Account", usedFigures, tallies[:min(len(tallies), int(q.top))])
}
