package sacct

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/timespec"
)

// settings is what the command line asks for.
type settings struct {
	now time.Time

	filter       api.Filter
	allUsers     bool
	clusters     string
	duplicates   bool
	since, until int64
	// sinceGiven tells a start at the epoch from none.
	sinceGiven         bool
	steps              slurm.StepChoice
	nodes, cpus        *span
	limitMin, limitMax int64
	reasons            []job.Reason
	features           []string

	allocations, expandArrays, expandPatterns, truncate bool

	formats     []string
	brief, long bool
	style       grid.Style
	sizes       sizes

	json, script, verbose bool
	// words is a list to print in place of any job.
	words []string
}

// already is for an option that asks for what sacct does anyway.
func already(*settings, string) error { return nil }

func syntax() *slurm.Syntax[settings] {
	return &slurm.Syntax[settings]{
		Usage: `Usage: sacct [OPTION...]

Show your jobs since midnight, or those that the options select.

  sacct -j 12 -o JobID,State,Elapsed,MaxRSS,SystemComment%60
  sacct -X -S now-7days -E now -s FAILED,TIMEOUT,OUT_OF_MEMORY

SACCT_FORMAT replaces the default fields, SLURM_TIME_FORMAT sets how times are
written, and SLURM_BITSTR_LEN how much of a list of array tasks is (0 for all).`,
		Options: slices.Concat(selectionOptions(), outputOptions()),
	}
}

func selectionOptions() option.Table[settings] {
	return option.Table[settings]{
		{Long: "jobs", Short: 'j', Arg: "JOB[.STEP],...", Help: "these jobs, array tasks or steps, of any user and age", Set: (*settings).addJobs},
		{Long: "user", Short: 'u', Aliases: []string{"uid"}, Arg: "USERS", Help: "jobs of these users", Set: func(s *settings, v string) error {
			s.filter.Users, s.allUsers = append(s.filter.Users, slurm.List(v)...), s.allUsers || v == "-1"
			return nil
		}},
		{Long: "allusers", Short: 'a', Help: "jobs of every user", Set: slurm.Flag(func(s *settings) *bool { return &s.allUsers })},
		{Long: "group", Short: 'g', Aliases: []string{"gid"}, Arg: "GROUPS", Help: "jobs of these groups", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Groups })},
		{Long: "accounts", Short: 'A', Arg: "ACCOUNTS", Help: "jobs of these accounts", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Accounts })},
		{Long: "name", Arg: "NAMES", Help: "jobs with these names", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Names })},
		{Long: "partition", Short: 'r', Arg: "PARTITIONS", Help: "jobs in these partitions", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Partitions })},
		{Long: "qos", Short: 'q', Arg: "NAMES", Help: "jobs with these QOS", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Qos })},
		{Long: "wckeys", Short: 'W', Arg: "KEYS", Help: "jobs with these wckeys", Set: slurm.Names(func(s *settings) *[]string { return &s.filter.Wckeys })},
		{Long: "nodelist", Short: 'N', Arg: "NODES", Help: "jobs of any user that ran on one of these nodes", Set: func(s *settings, v string) error {
			nodes, err := hostlist.Expand(v)
			s.filter.Nodes = append(s.filter.Nodes, nodes...)
			return err
		}},
		{Long: "state", Short: 's', Arg: "STATES", Help: "jobs that were in one of these states now, or from -S to -E", Set: func(s *settings, v string) error {
			states, err := slurm.ParseStates(v)
			s.filter.States = append(s.filter.States, states...)
			return err
		}},
		{Long: "starttime", Short: 'S', Arg: "TIME", Help: "start of the window (default: midnight; now with -s; none with -j)", Set: func(s *settings, v string) error {
			since, err := timespec.ParseInstant(v, s.now, timespec.Past)
			s.since, s.sinceGiven = max(since, 0), true
			return err
		}},
		{Long: "endtime", Short: 'E', Arg: "TIME", Help: "end of the window (default: now; with -s, its start)", Set: func(s *settings, v string) error {
			until, err := timespec.ParseInstant(v, s.now, timespec.Past)
			s.until = max(until, 1)
			return err
		}},
		{Long: "reason", Short: 'R', Arg: "REASONS", Help: "jobs that wait, or ended, for one of these reasons", Set: (*settings).addReasons},
		{Long: "constraints", Short: 'C', Arg: "FEATURES", Help: "jobs that asked for all of these features", Set: slurm.Names(func(s *settings) *[]string { return &s.features })},
		{Long: "nnodes", Short: 'i', Arg: "MIN[-MAX]", Help: "jobs with this many nodes", Set: func(s *settings, v string) (err error) {
			s.nodes, err = parseSpan(v)
			return err
		}},
		{Long: "ncpus", Short: 'I', Arg: "MIN[-MAX]", Help: "jobs with this many CPUs", Set: func(s *settings, v string) (err error) {
			s.cpus, err = parseSpan(v)
			return err
		}},
		{Long: "timelimit-min", Short: 'k', Arg: "TIME", Help: "jobs with this time limit, or with -K at least this", Set: func(s *settings, v string) (err error) {
			s.limitMin, err = timespec.ParseLimit(v)
			return err
		}},
		{Long: "timelimit-max", Short: 'K', Arg: "TIME", Help: "jobs with at most this time limit", Set: func(s *settings, v string) (err error) {
			s.limitMax, err = timespec.ParseLimit(v)
			return err
		}},
		{Long: "duplicates", Short: 'D', Help: "include the earlier runs of requeued jobs", Set: slurm.Flag(func(s *settings) *bool { return &s.duplicates })},
		{Long: "clusters", Short: 'M', Arg: "NAMES", Help: "this cluster's name, or all", Set: func(s *settings, v string) error { s.clusters = v; return nil }},
		{Long: "allclusters", Short: 'L', Help: "jobs of every cluster, which is this one", Set: already},
		{Long: "local", Env: "SACCT_LOCAL", Help: "jobs of this cluster alone, as always", Set: already},
		{Long: "federation", Env: "SACCT_FEDERATION", Note: "this cluster is in no federation"},
		{Long: "whole-hetjob", Arg: "yes|no", Optional: true, Note: "there are no heterogeneous jobs"},
		{Long: "associations", Short: 'x', Arg: "IDS", Refuse: "associations have no numbers; select with --user and --accounts"},
		{Long: "flags", Short: 'F', Arg: "FLAGS", Refuse: "one scheduler starts every job, so there are no flags to select by"},
		{Long: "completion", Short: 'c', Refuse: "there is one history and no completion log; leave the option out"},
		{Long: "file", Short: 'f', Arg: "FILE", Refuse: "the history is in the controller's store and not in a file; leave the option out"},
	}
}

func outputOptions() option.Table[settings] {
	return option.Embed(option.Table[settings]{
		{Long: "format", Short: 'o', Aliases: []string{"fields"}, Arg: "FIELD[%WIDTH],...", Help: "these fields; a negative width aligns left", Set: func(s *settings, v string) error {
			s.formats = append(s.formats, v)
			return nil
		}},
		{Long: "brief", Short: 'b', Help: "the fields JobID, State and ExitCode", Set: slurm.Flag(func(s *settings) *bool { return &s.brief })},
		{Long: "long", Short: 'l', Help: "the fields that describe use of resources", Set: slurm.Flag(func(s *settings) *bool { return &s.long })},
		{Long: "allocations", Short: 'X', Help: "jobs alone, without their steps", Set: slurm.Flag(func(s *settings) *bool { return &s.allocations })},
		{Long: "array", Help: "one line for each waiting task of an array", Set: slurm.Flag(func(s *settings) *bool { return &s.expandArrays })},
		{Long: "expand-patterns", Help: "fill in the % fields of StdIn, StdOut and StdErr", Set: slurm.Flag(func(s *settings) *bool { return &s.expandPatterns })},
		{Long: "truncate", Short: 'T', Help: "cut start, end and elapsed times to the window", Set: slurm.Flag(func(s *settings) *bool { return &s.truncate })},
		{Long: "delimiter", Arg: "TEXT", Help: `what -p and -P use in place of "|"`, Set: func(s *settings, v string) error { s.style.Delimiter = &v; return nil }},
		{Long: "units", Arg: "K|M|G|T|P", Help: "write sizes in this unit", Set: func(s *settings, v string) error { return s.sizes.setUnit(v) }},
		{Long: "noconvert", Help: "write requests in M and measurements in bytes", Set: slurm.Flag(func(s *settings) *bool { return &s.sizes.raw })},
		{Long: "json", Arg: "VERSION", Optional: true, Help: "every field, as JSON", Set: func(s *settings, v string) error {
			s.json = true
			return slurm.CheckJSONVersion(v)
		}},
		{Long: "batch-script", Short: 'B', Help: "the scripts of the jobs named with -j", Set: slurm.Flag(func(s *settings) *bool { return &s.script })},
		{Long: "use-local-uid", Help: "show this cluster's user IDs, as always", Set: already},
		{Long: "verbose", Short: 'v', Help: "also show the time window", Set: slurm.Flag(func(s *settings) *bool { return &s.verbose })},
		{Long: "helpformat", Short: 'e', Aliases: []string{"help-fields"}, Help: "list the fields", Set: func(s *settings, _ string) error { s.words = fieldNames(fields()); return nil }},
		{Long: "helpstate", Help: "list the states", Set: func(s *settings, _ string) error { s.words = enumNames(job.State_name); return nil }},
		{Long: "helpreason", Help: "list the reasons", Set: func(s *settings, _ string) error { s.words = enumNames(job.Reason_name); return nil }},
		{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: "use --json, which any YAML reader takes"},
		{Long: "env-vars", Refuse: `environments hold secrets and are never shown; run "env" in the job to keep a copy`},
	}, grid.Options(), func(s *settings) *grid.Style { return &s.style })
}

func enumNames(names map[int32]string) []string { return slices.Sorted(maps.Values(names)) }

func (s *settings) addReasons(list string) error {
	names := slurm.List(list)
	if len(names) == 0 {
		return errors.New("no reason is named; see --helpreason")
	}
	for _, name := range names {
		before := len(s.reasons)
		for number, known := range job.Reason_name {
			if strings.EqualFold(name, known) {
				s.reasons = append(s.reasons, job.Reason(number))
			}
		}
		if len(s.reasons) == before {
			return fmt.Errorf("%.40q is not a reason; see --helpreason", name)
		}
	}
	return nil
}
