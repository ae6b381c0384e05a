package sreport

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"quad/internal/api"
	"quad/internal/cli/slurm/grid"
	"quad/internal/workspace"
)

// spread is an account's jobs, or their time, in each group of sizes.
type spread struct {
	account string
	groups  []uint64
	total   uint64
}

// owner is the account on whose line an account's jobs count.
func (q *query) owner(account string) string {
	path := q.lineage(account)
	if q.flat {
		return path[len(path)-1]
	}
	at := max(slices.IndexFunc(path, func(name string) bool { return slices.Contains(q.accounts, name) }), slices.Index(path, workspace.Root))
	if q.asParents {
		at = min(at+1, len(path)-1)
	}
	return path[at]
}

// groupHeadings settles the groups of sizes, and names them.
func (q *query) groupHeadings() (headings []string) {
	if q.eachSize {
		seen := map[uint32]bool{}
		for _, row := range q.usage.Rows {
			seen[row.Cpus] = true
		}
		sizes := slices.Sorted(maps.Keys(seen))
		for _, size := range sizes {
			headings = append(headings, fmt.Sprintf("%d CPUs", size))
		}
		q.bounds = sizes[min(1, len(sizes)):]
		return headings
	}
	var from uint32
	for _, bound := range q.bounds {
		headings, from = append(headings, fmt.Sprintf("%d-%d CPUs", from, bound-1)), bound
	}
	return append(headings, fmt.Sprintf(">= %d CPUs", from))
}

func sizes(q *query) error {
	if len(q.resources) > 1 {
		return errors.New("a report of job sizes is of one resource; give --tres one name")
	}
	if err := q.fetch(api.SumUsageRequest_CPUS); err != nil {
		return err
	}
	measure, format, subtitle := q.chosen()[0].used, q.unit.format, "Time reported in "+q.unit.title
	if q.countJobs {
		measure, format, subtitle = (*api.UsageRow).GetJobs, func(n, _ uint64) string { return fmt.Sprint(n) }, "Units are in number of jobs ran"
	}
	headings, byAccount := q.groupHeadings(), map[string]*spread{}
	var total uint64
	for _, row := range q.usage.Rows {
		account := q.owner(row.Workspace)
		if byAccount[account] == nil {
			byAccount[account] = &spread{account: account, groups: make([]uint64, len(headings))}
		}
		group, _ := slices.BinarySearch(q.bounds, row.Cpus+1)
		byAccount[account].groups[group] += measure(row)
		byAccount[account].total += measure(row)
		total += measure(row)
	}

	columns, err := selectColumns(q, grid.Fields[*spread]{
		{Name: "Cluster", Width: 9, Value: func(*spread) string { return q.usage.Cluster }},
		{Name: "Accounts", Heading: "Account", Width: 9, Value: func(s *spread) string { return s.account }},
	}, "Cluster,Account")
	if err != nil {
		return err
	}
	add := func(heading string, width int, value func(*spread) string) {
		columns = append(columns, grid.Field[*spread]{Heading: heading, Width: width, Fit: grid.Whole, Value: value})
	}
	for i, heading := range headings {
		add(heading, 13, func(s *spread) string { return format(s.groups[i], s.total) })
	}
	if q.countJobs {
		add("Total Count", 12, func(s *spread) string { return fmt.Sprint(s.total) })
	}
	add("% of cluster", 12, func(s *spread) string { return percentage(s.total, total) })
	var rows []*spread
	for _, account := range slices.Sorted(maps.Keys(byAccount)) {
		rows = append(rows, byAccount[account])
	}
	return printReport(q, "Job Sizes "+q.periodAndLength(), subtitle, columns, rows)
}
