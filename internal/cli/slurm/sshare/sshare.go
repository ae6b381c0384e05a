// Package sshare is Slurm's sshare: the tree of shares, usage and fair-share factors.
package sshare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/client"
	"quad/internal/workspace"
)

// Command is sshare.
var Command = cli.Command{Name: "sshare", Summary: "Show shares, usage and fair-share factors", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}, {Title: "Fields", Entries: fields(nil).Docs()}}
}

const usage = `Usage: sshare [OPTION...]

Shows every account's shares and usage, and your own. "quad share" gives the
same in hours.

  sshare -U              your own lines alone
  sshare -a -l -A optics every user of one account, with more fields`

type settings struct {
	style                                        grid.Style
	accounts, users, format                      []string
	clusters                                     string
	all, onlyUsers, long, partitions, listFields bool
}

func syntax() *slurm.Syntax[settings] {
	const asJSON = `use --parsable2, or "quad share --json"`
	return &slurm.Syntax[settings]{Usage: usage, Options: option.Embed(option.Table[settings]{
		{Long: "accounts", Short: 'A', Arg: "NAMES", Help: "only these accounts", Set: slurm.Names(func(s *settings) *[]string { return &s.accounts })},
		{Long: "users", Short: 'u', Arg: "NAMES", Help: "these users, in place of you", Set: slurm.Names(func(s *settings) *[]string { return &s.users })},
		{Long: "all", Short: 'a', Help: "every user", Set: slurm.Flag(func(s *settings) *bool { return &s.all })},
		{Long: "Users", Short: 'U', Help: "leave out the accounts' own lines", Set: slurm.Flag(func(s *settings) *bool { return &s.onlyUsers })},
		{Long: "long", Short: 'l', Help: "show more fields", Set: slurm.Flag(func(s *settings) *bool { return &s.long })},
		{Long: "partition", Short: 'm', Help: "add the field Partition", Set: slurm.Flag(func(s *settings) *bool { return &s.partitions })},
		{Long: "format", Short: 'o', Arg: "FIELD[%WIDTH],...", Help: "these fields", Set: slurm.Names(func(s *settings) *[]string { return &s.format })},
		{Long: "helpformat", Short: 'e', Help: "list the fields", Set: slurm.Flag(func(s *settings) *bool { return &s.listFields })},
		{Long: "clusters", Short: 'M', Arg: "NAMES", Help: "this cluster's name, or all", Set: slurm.Text(func(s *settings) *string { return &s.clusters })},
		{Long: "verbose", Short: 'v', Note: "there is nothing more to report"},
		{Long: "json", Arg: "VERSION", Optional: true, Refuse: asJSON},
		{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: asJSON},
	}, grid.Options(), func(s *settings) *grid.Style { return &s.style })}
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := syntax().Parse(p, s)
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return fmt.Errorf("unexpected argument %.40q; name users with -u, and accounts with -A", operands[0])
	case s.listFields:
		option.WriteHelp(p.Stdout, fields(nil).Docs())
		return nil
	}
	more := &extras{}
	columns, err := fields(more).Select(cmp.Or(strings.Join(s.format, ","), s.usualFormat()), "see --helpformat")
	if err != nil {
		return err
	}
	shares, err := client.Call(p.Client(), api.GetShares, &api.GetSharesRequest{})
	if err != nil {
		return err
	}
	if err := cmp.Or(slurm.CheckClusters(s.clusters, shares.Cluster), more.fetch(p, columns)); err != nil {
		return err
	}
	if s.clusters != "" && !s.style.NoHeader {
		fmt.Fprintln(p.Stdout, "CLUSTER:", shares.Cluster)
	}
	return grid.Print(p.Stdout, columns, s.style, s.rows(shares))
}

func (s *settings) usualFormat() string {
	format := "Account,User,"
	if s.partitions {
		format += "Partition,"
	}
	if s.long {
		return format + "RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins"
	}
	return format + "RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
}

// row is a line of the tree, set in by one for each line above it that is shown.
type row struct {
	*workspace.Share
	cluster string
	indent  int
}

func (s *settings) rows(shares *api.Shares) (rows []row) {
	if len(s.users) == 0 {
		s.users = []string{shares.User}
	}
	var indents [workspace.MaxDepth + 2]int // by depth
	for _, share := range shares.List {
		wanted := !s.onlyUsers
		if share.User != "" {
			wanted = s.all || slices.Contains(s.users, share.User) || s.users[0] == "-1"
		}
		indents[share.Depth+1] = 0
		if wanted && (len(s.accounts) == 0 || slices.ContainsFunc(s.accounts, func(name string) bool { return strings.EqualFold(name, share.Workspace) })) {
			rows = append(rows, row{share, shares.Cluster, indents[share.Depth]})
			indents[share.Depth+1] = indents[share.Depth] + 1
		}
	}
	return rows
}
