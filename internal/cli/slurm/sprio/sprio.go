// Package sprio is Slurm's sprio: the terms that make up waiting jobs' priorities.
package sprio

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/format"
	"quad/internal/job"
)

// Command is sprio.
var Command = cli.Command{Name: "sprio", Summary: "Show what waiting jobs' priorities are made of", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}, {Title: "Fields", Entries: allColumns().Docs()}}
}

const usage = `Usage: sprio [OPTION...]

Shows each waiting job's priority, and the terms that add up to it. "quad why"
says what a job waits for.

  sprio -u ada -l
  sprio -S -Y          highest first
  sprio -w             the weights`

type settings struct {
	filter                              api.Filter
	format, sort, clusters              string
	long, normalized, noHeader, weights bool
}

func syntax() *slurm.Syntax[settings] {
	return &slurm.Syntax[settings]{Usage: usage, Options: append(option.Table[settings]{
		{Long: "jobs", Short: 'j', Arg: "IDS", Help: "only these jobs", Set: func(s *settings, v string) (err error) {
			s.filter.Jobs, err = job.ParseRefs(v)
			return err
		}},
		{Long: "user", Short: 'u', Aliases: []string{"users"}, Arg: "USERS", Help: "only these users' jobs", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Users })},
		{Long: "partition", Short: 'p', Arg: "NAMES", Help: "only in these partitions", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Partitions })},
		{Long: "format", Short: 'o', Arg: "FORMAT", Env: "SPRIO_FORMAT", Help: "the fields to show, each as %[.][WIDTH]LETTER", Set: slurm.Text(func(s *settings) *string { return &s.format })},
		{Long: "sort", Short: 'S', Arg: "FIELDS", Help: `the fields to sort by; "-" reverses one`, Set: slurm.Text(func(s *settings) *string { return &s.sort })},
		{Long: "long", Short: 'l', Help: "show more fields", Set: slurm.Flag(func(s *settings) *bool { return &s.long })},
		{Long: "norm", Short: 'n', Help: "show the factors, from 0 to 1, before they are weighted", Set: slurm.Flag(func(s *settings) *bool { return &s.normalized })},
		{Long: "noheader", Short: 'h', Help: "leave out the header", Set: slurm.Flag(func(s *settings) *bool { return &s.noHeader })},
		{Long: "weights", Short: 'w', Help: "show the weights, and no job", Set: slurm.Flag(func(s *settings) *bool { return &s.weights })},
		{Long: "clusters", Short: 'M', Arg: "NAME", Env: "SLURM_CLUSTERS", Help: "this cluster's name", Set: slurm.Text(func(s *settings) *string { return &s.clusters })},
		{Long: "verbose", Short: 'v', Note: "there is nothing more to report"},
	}, slurm.FederationOptions[settings]()...)}
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return fmt.Errorf("unexpected argument %.40q; name jobs with -j, as in: sprio -j 12", operands[0])
	}
	page, err := p.Client().ListPriorities(&api.ListPrioritiesRequest{Filter: &s.filter})
	if err != nil {
		return err
	}
	all := allColumns()
	layout, badFormat := all.Layout(format.Spec{Text: cmp.Or(s.format, s.usualFormat(page.Policy))})
	order, badSort := all.Order(cmp.Or(s.sort, "i"))
	if err := cmp.Or(badFormat, badSort, slurm.CheckClusters(s.clusters, page.Cluster)); err != nil {
		return err
	}
	table := format.NewTable(layout, order)
	switch {
	case s.weights:
		table.Add(&row{Factors: weightsOf(page.Policy)})
		page.Jobs = nil
	case len(page.Jobs) == 0 && len(s.filter.Jobs)+len(s.filter.Users) > 0:
		_, err := fmt.Fprintln(p.Stdout, "Unable to find jobs matching user/id(s) specified")
		return err
	}
	for _, j := range page.Jobs {
		for _, factors := range j.Factors {
			if len(s.filter.Partitions) == 0 || slices.Contains(s.filter.Partitions, factors.Partition) {
				table.Add(&row{Factors: factors, job: j.Job, cluster: page.Cluster})
			}
		}
	}
	return table.Write(p.Stdout, !s.noHeader)
}

// usualFormat has the terms that have any weight, or with --long all of them.
func (s *settings) usualFormat(policy *api.Policy) string {
	fields, normalized := []string{"%.15i %9r"}, s.normalized && !s.weights
	if s.long || len(s.filter.Users) > 0 {
		fields = append(fields, "%.8u")
	}
	if s.long {
		fields = append(fields, "%.8o")
	}
	if normalized {
		fields = append(fields, "%10y")
	} else {
		fields = append(fields, "%.10Y %.10S")
	}
	for _, t := range terms() {
		switch {
		case !s.long && t.of(weightsOf(policy)).Weight == 0:
		case normalized:
			fields = append(fields, "%10"+string(t.normalized))
		case s.long && t.weighted == 'Q':
			fields = append(fields, "%.11n %.10Q")
		default:
			fields = append(fields, "%.10"+string(t.weighted))
		}
	}
	if s.long {
		fields = append(fields, "%.11N %.20T")
	}
	return strings.Join(fields, " ")
}
