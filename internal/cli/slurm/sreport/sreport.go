// Package sreport is Slurm's sreport: usage over a period, by account, user and
// size of job. The controller sums the jobs themselves, so a report is exact to
// the second and takes in the present hour.
package sreport

import (
	"bufio"
	"fmt"
	"slices"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/version"
)

// Command is sreport.
var Command = cli.Command{Name: "sreport", Summary: "Report usage by account, user and size of job", Run: run, Reference: reference}

func reference() []cli.Section {
	sections := []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}, {Title: "Commands", Entries: commands().Docs()}}
	for _, kind := range reports() {
		sections = append(sections, cli.Section{Title: "Reports of " + kind.Name, Entries: kind.Meaning.Docs()})
	}
	return append(sections, cli.Section{Title: "Keys of a report", Entries: queryKeys().Docs()})
}

const usage = `Usage: sreport [OPTION...] [KIND REPORT [KEY=VALUE...]]

Reports usage over a period, by default yesterday. With no report, reads
commands from standard input. "sreport help" lists the reports and their keys.

  sreport -t hours cluster AccountUtilizationByUser Start=2027-01-01 End=now Tree
  sreport -t hours -T gres/gpu user TopUsage Start=now-30days End=now`

// session is the process, with the settings that its reports share.
type session struct {
	*cli.Process
	style    grid.Style
	unit     unit
	clusters string
	// resources is nil unless they were asked for.
	resources []resource
	quiet     bool
}

func syntax() *slurm.Syntax[session] {
	return &slurm.Syntax[session]{Usage: usage, Options: option.Embed(append(option.Table[session]{
		{Short: 't', Arg: "UNIT", Help: "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer", Set: (*session).setUnit},
		{Long: "tres", Short: 'T', Arg: "NAMES", Env: "SREPORT_TRES", Help: "any of cpu, mem, node and gres/gpu, or ALL", Set: (*session).setResources},
		{Long: "cluster", Short: 'M', Arg: "NAME", Env: "SREPORT_CLUSTER", Help: "this cluster's name", Set: slurm.Text(func(s *session) *string { return &s.clusters })},
		{Long: "all_clusters", Short: 'a', Help: "every cluster, which is this one", Set: func(s *session, _ string) error { s.clusters = ""; return nil }},
		{Long: "quiet", Short: 'Q', Help: "print no remarks", Set: slurm.Flag(func(s *session) *bool { return &s.quiet })},
		{Long: "verbose", Short: 'v', Note: "there is nothing more to report"},
		{Long: "sort", Short: 's', Arg: "FIELD", Refuse: "lines go by usage or by name; pipe --parsable2 through sort"},
	}, slurm.FederationOptions[session]()...), grid.Options(), func(s *session) *grid.Style { return &s.style })}
}

// action carries out a command, given the words after its name.
type action func(s *session, args []string) error

func commands() keyword.Vocabulary[action] {
	var all keyword.Vocabulary[action]
	for _, kind := range reports() {
		all = append(all, keyword.Word[action]{Name: kind.Name, Args: "REPORT [KEY=VALUE...]", Help: kind.Help, Meaning: func(s *session, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("name a report, as in: %s %s", kind.Name, kind.Meaning[0].Name)
			}
			write, err := kind.Meaning.Find(args[0], "report")
			if err != nil {
				return err
			}
			q, err := newQuery(s, args[1:])
			if err != nil {
				return err
			}
			return write(q)
		}})
	}
	for _, mode := range grid.Options() {
		all = append(all, keyword.Word[action]{Name: mode.Long, Help: mode.Help, Meaning: func(s *session, _ []string) error { return mode.Set(&s.style, "") }})
	}
	return slices.Concat(all, keyword.Vocabulary[action]{
		{Name: "nonparsable", Help: "line up the columns again", Meaning: func(s *session, _ []string) error { s.style.Parsable = false; return nil }},
		{Name: "time", Args: "UNIT", Help: "the same as -t", Meaning: func(s *session, args []string) error { return s.setUnit(append(args, "")[0]) }},
		{Name: "version", Help: "show the version of Slurm that Quad answers as", Meaning: func(s *session, _ []string) error {
			_, err := fmt.Fprintln(s.Stdout, "slurm", version.Slurm)
			return err
		}},
		{Name: "help", Help: "list the reports and keys", Meaning: func(s *session, _ []string) error {
			keyword.WriteHelp(s.Process, usage, reference())
			return nil
		}},
		{Name: "exit,quit", Help: "stop reading commands", Meaning: func(*session, []string) error { return keyword.ErrQuit }},
	}, keyword.Refuse[action]("reservation", "reservations are not kept once they end; use sacct with the field Reservation"))
}

// report prints one report.
type report func(*query) error

func reports() keyword.Vocabulary[keyword.Vocabulary[report]] {
	return keyword.Vocabulary[keyword.Vocabulary[report]]{
		{Name: "cluster", Help: "report on the cluster", Meaning: append(keyword.Vocabulary[report]{
			{Name: "Utilization", Help: "the time allocated and idle; down and planned time count as idle", Meaning: utilization},
			{Name: "AccountUtilizationByUser", Help: "each account, with all beneath it, and its users", Meaning: accountsByUser},
			{Name: "UserUtilizationByAccount", Help: "each user in each account", Meaning: ranking("Cluster/User/Account Utilization", byAccount)},
			{Name: "UserUtilizationByWCKey", Help: "each user with each key", Meaning: ranking("Cluster/User/WCKey Utilization", byWCKey)},
		}, keyword.Refuse[report]("WCKeyUtilizationByUser AccountUtilizationByQOS", `use UserUtilizationByWCKey, or "quad usage --by workspace,qos"`)...)},
		{Name: "user", Help: "report on users", Meaning: keyword.Vocabulary[report]{
			{Name: "TopUsage", Help: "the users who used most", Meaning: topUsers},
		}},
		{Name: "job", Help: "report on jobs", Meaning: append(keyword.Vocabulary[report]{
			{Name: "SizesByAccount", Help: "each account's use by jobs of each size", Meaning: sizes},
		}, keyword.Refuse[report]("SizesByAccountAndWCKey SizesByWCKey", "use SizesByAccount with WCKeys=")...)},
	}
}

func run(p *cli.Process) error {
	s := &session{Process: p, unit: minutes()}
	words, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	return keyword.Converse(p, words, bufio.NewScanner(p.Stdin), func(words []string) error {
		do, err := commands().Find(words[0], "keyword")
		if err != nil {
			return err
		}
		return do(s, words[1:])
	})
}
