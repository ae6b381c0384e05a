package scancel

import (
	"errors"

	"quad/internal/api"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/job"
)

// settings is what the options say.
type settings struct {
	filter   *api.Filter
	clusters string
	// signal is zero when none is given.
	signal uint32

	batch, full, interactive, quiet, verbose bool
}

var syntax = slurm.Syntax[settings]{
	Usage: `Usage: scancel [OPTION...] [JOB[_TASK][.STEP]...]

Cancels or signals the jobs that match every ID and filter given.

Examples:
  scancel 12 13_4 14_[1-9]
  scancel --signal=USR1 12.0
  scancel --me --state=PENDING
  scancel --batch --signal=USR1 12`,
	Options: option.Table[settings]{
		{Long: "me", Help: "only your own jobs",
			Set: func(s *settings, _ string) error { return request.Switch(&s.filter.Mine) }},
		{Long: "user", Short: 'u', Arg: "LIST", Env: "SCANCEL_USER", Help: "only these users' jobs",
			Set: func(s *settings, v string) error { return setList(&s.filter.Users, slurm.List(v)) }},
		{Long: "name", Short: 'n', Aliases: []string{"jobname"}, Arg: "NAME", Env: "SCANCEL_NAME", Help: "only jobs of this name",
			Set: func(s *settings, v string) error { return setList(&s.filter.Names, []string{v}) }},
		{Long: "partition", Short: 'p', Arg: "LIST", Env: "SCANCEL_PARTITION", Help: "only jobs in these partitions",
			Set: func(s *settings, v string) error { return setList(&s.filter.Partitions, slurm.List(v)) }},
		{Long: "state", Short: 't', Arg: "LIST", Env: "SCANCEL_STATE", Help: "only jobs that are PENDING, RUNNING or SUSPENDED",
			Set: func(s *settings, v string) (err error) {
				if s.filter.States, err = slurm.ParseStates(v); err == nil && len(s.filter.States) == 0 {
					return errEmpty
				}
				return err
			}},
		{Long: "account", Short: 'A', Arg: "LIST", Env: "SCANCEL_ACCOUNT", Help: "only jobs of these accounts",
			Set: func(s *settings, v string) error { return setList(&s.filter.Accounts, slurm.List(v)) }},
		{Long: "qos", Short: 'q', Arg: "LIST", Env: "SCANCEL_QOS", Help: "only jobs with these qualities of service",
			Set: func(s *settings, v string) error { return setList(&s.filter.Qos, slurm.List(v)) }},
		{Long: "reservation", Short: 'R', Arg: "LIST", Help: "only jobs in these reservations",
			Set: func(s *settings, v string) error { return setList(&s.filter.Reservations, slurm.List(v)) }},
		{Long: "wckey", Arg: "LIST", Env: "SCANCEL_WCKEY", Help: "only jobs with these keys",
			Set: func(s *settings, v string) error { return setList(&s.filter.Wckeys, slurm.List(v)) }},
		{Long: "nodelist", Short: 'w', Arg: "NODES", Help: "only jobs on any of these nodes",
			Set: func(s *settings, v string) error {
				nodes, err := request.ParseHosts(v)
				if err != nil {
					return err
				}
				return setList(&s.filter.Nodes, nodes)
			}},
		{Long: "signal", Short: 's', Arg: "SIGNAL", Help: "send this signal to the job's steps, and let it run on",
			Set: func(s *settings, v string) (err error) { s.signal, err = job.ParseSignal(v); return err }},
		{Long: "batch", Short: 'b', Env: "SCANCEL_BATCH", Help: "send the signal to the batch shell alone",
			Set: func(s *settings, _ string) error { return request.Switch(&s.batch) }},
		{Long: "full", Short: 'f', Env: "SCANCEL_FULL", Help: "send the signal to every process of the job",
			Set: func(s *settings, _ string) error { return request.Switch(&s.full) }},
		{Long: "interactive", Short: 'i', Env: "SCANCEL_INTERACTIVE", Help: "ask about each job",
			Set: func(s *settings, _ string) error { return request.Switch(&s.interactive) }},
		{Long: "quiet", Short: 'Q', Help: "say nothing of jobs and steps that are already gone",
			Set: func(s *settings, _ string) error { s.quiet, s.verbose = true, false; return nil }},
		{Long: "verbose", Short: 'v', Env: "SCANCEL_VERBOSE", Help: "say what was done, and which jobs had already ended",
			Set: func(s *settings, _ string) error { s.quiet, s.verbose = false, true; return nil }},
		{Long: "clusters", Short: 'M', Aliases: []string{"cluster"}, Arg: "NAME", Env: "SLURM_CLUSTERS", Help: "this cluster's name, or all",
			Set: func(s *settings, v string) error { return request.SetText(&s.clusters, v) }},
		{Long: "ctld", Env: "SCANCEL_CTLD", Help: "go through the controller, as every request does",
			Set: func(*settings, string) error { return nil }},
		{Long: "hurry", Short: 'H', Env: "SCANCEL_HURRY", Note: "there are no burst buffers to wait for"},
		{Long: "cron", Short: 'c', Env: "SCANCEL_CRON", Refuse: "there are no scrontab jobs; cancel by ID or name"},
		{Long: "sibling", Arg: "CLUSTER", Refuse: "there is one cluster; cancel the job itself"},
	},
}

// errEmpty keeps an unset shell variable from widening a filter to every job.
var errEmpty = errors.New("the value is empty; give one, or leave the option out")

func setList(field *[]string, values []string) error {
	if len(values) == 0 || values[0] == "" {
		return errEmpty
	}
	*field = values
	return nil
}
