package squeue

import (
	"errors"
	"fmt"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/format"
	"quad/internal/hostlist"
)

// settings is what the command line asks for.
type settings struct {
	format.Report
	filter *api.Filter
	// ids is the lists given to --jobs and --steps. Either may be given none.
	ids        []string
	takesIDs   bool
	licenses   []string
	notMine    bool
	hide       bool
	steps      bool
	start      bool
	onlyState  bool
	eachTask   bool
	eachQueue  bool
	memoryAsIs bool
	choice     slurm.StepChoice
}

const usage = `Usage: squeue [OPTION...]

Lists the jobs that are waiting or running.

  squeue --me                      your jobs
  squeue --me --start              when your waiting jobs should start
  squeue -j 12 -o '%T %r'          one job's state, and why it waits`

func syntax() *slurm.Syntax[settings] {
	list := func(field func(*settings) *[]string) func(*settings, string) error {
		return func(s *settings, v string) error { *field(s) = slurm.List(v); return nil }
	}
	return &slurm.Syntax[settings]{Usage: usage, Options: option.Embed(option.Table[settings]{
		{Long: "jobs", Short: 'j', Arg: "IDS", Optional: true, Help: "only these jobs", Set: (*settings).addIDs},
		{Long: "steps", Short: 's', Arg: "IDS", Optional: true, Help: "list steps, or only these",
			Set: func(s *settings, v string) error { s.steps = true; return s.addIDs(v) }},
		{Long: "me", Help: "only your jobs", Set: func(s *settings, _ string) error {
			s.filter.Mine, s.filter.Users = true, nil
			return nil
		}},
		{Long: "notme", Help: "only other users' jobs", Set: slurm.Flag(func(s *settings) *bool { return &s.notMine })},
		{Long: "user", Short: 'u', Aliases: []string{"users"}, Arg: "USERS", Env: "SQUEUE_USERS", Help: "only these users' jobs",
			Set: func(s *settings, v string) error { s.filter.Mine, s.filter.Users = false, slurm.List(v); return nil }},
		{Long: "states", Short: 't', Arg: "STATES", Env: "SQUEUE_STATES", Help: `only jobs in these states, or "all"`,
			Set: func(s *settings, v string) (err error) { s.filter.States, err = slurm.ParseStates(v); return err }},
		{Long: "name", Short: 'n', Aliases: []string{"names"}, Arg: "NAMES", Env: "SQUEUE_NAMES", Help: "only jobs with these names",
			Set: list(func(s *settings) *[]string { return &s.filter.Names })},
		{Long: "partition", Short: 'p', Aliases: []string{"partitions"}, Arg: "NAMES", Env: "SQUEUE_PARTITION", Help: "only jobs in these partitions",
			Set: list(func(s *settings) *[]string { return &s.filter.Partitions })},
		{Long: "account", Short: 'A', Aliases: []string{"accounts"}, Arg: "NAMES", Env: "SQUEUE_ACCOUNT", Help: "only jobs of these accounts",
			Set: list(func(s *settings) *[]string { return &s.filter.Accounts })},
		{Long: "qos", Short: 'q', Arg: "NAMES", Env: "SQUEUE_QOS", Help: "only jobs with these qualities of service",
			Set: list(func(s *settings) *[]string { return &s.filter.Qos })},
		{Long: "reservation", Short: 'R', Arg: "NAMES", Help: "only jobs in these reservations",
			Set: list(func(s *settings) *[]string { return &s.filter.Reservations })},
		{Long: "licenses", Short: 'L', Arg: "NAMES", Env: "SQUEUE_LICENSES", Help: "only jobs that ask for these licences",
			Set: list(func(s *settings) *[]string { return &s.licenses })},
		{Long: "nodelist", Short: 'w', Aliases: []string{"nodes"}, Arg: "NODES", Help: "only jobs on these nodes",
			Set: func(s *settings, v string) (err error) { s.filter.Nodes, err = hostlist.Expand(v); return err }},
		{Long: "all", Short: 'a', Env: "SQUEUE_ALL", Help: "include jobs in hidden partitions, as is the default",
			Set: func(s *settings, _ string) error { s.hide = false; return nil }},
		{Long: "hide", Help: "leave out jobs in hidden partitions", Set: slurm.Flag(func(s *settings) *bool { return &s.hide })},
		{Long: "start", Help: "show when waiting jobs should start", Set: slurm.Flag(func(s *settings) *bool { return &s.start })},
		{Long: "only-job-state", Help: "show only each job's ID and state", Set: slurm.Flag(func(s *settings) *bool { return &s.onlyState })},
		{Long: "array", Short: 'r', Env: "SQUEUE_ARRAY", Help: "give each task of an array its own line",
			Set: slurm.Flag(func(s *settings) *bool { return &s.eachTask })},
		{Long: "priority", Short: 'P', Env: "SQUEUE_PRIORITY", Help: "list a waiting job once for each of its partitions",
			Set: slurm.Flag(func(s *settings) *bool { return &s.eachQueue })},
		{Long: "noconvert", Help: "show memory in MiB", Set: slurm.Flag(func(s *settings) *bool { return &s.memoryAsIs })},
		{Long: "expand-patterns", Help: "fill in the % fields of file names, as is the default", Set: func(*settings, string) error { return nil }},
		{Long: "array-unique", Refuse: "use --array, which gives each task its own line"},
	}, format.Options("SQUEUE"), func(s *settings) *format.Report { return &s.Report })}
}

func (s *settings) addIDs(list string) error {
	if s.takesIDs = true; list != "" {
		s.ids = append(s.ids, list)
	}
	return nil
}

func parse(p *cli.Process) (*settings, error) {
	s := &settings{filter: &api.Filter{}}
	operands, err := syntax().Parse(p, s)
	if err != nil {
		return nil, err
	}
	if len(operands) > 0 && !s.takesIDs {
		return nil, fmt.Errorf("unexpected argument %.40q; name jobs with -j, and users with -u", operands[0])
	}
	if s.ids = append(s.ids, operands...); len(s.ids) == 0 {
		return s, nil
	}
	if err := s.choice.Add(strings.Join(s.ids, ",")); err != nil {
		return nil, err
	}
	if s.filter.Jobs = s.choice.Jobs; len(s.filter.Jobs) == 0 {
		return nil, errors.New("Invalid job id: the list of jobs is empty")
	}
	return s, nil
}

// defaults returns the format and the order for a command line that gives none.
func (s *settings) defaults() (letters, order string) {
	switch {
	case s.steps:
		return "%.15i %.8j %.9P %.8u %.9M %N", "P,i"
	case s.onlyState:
		return "%.18i %.2t", "i"
	case s.start:
		return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R", "S"
	case s.Long:
		return "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R", "P,t,-p"
	}
	return "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R", "P,t,-p"
}
