package format

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
)

// Report is the settings that squeue and sinfo have in common.
type Report struct {
	Format   Spec
	Sort     string
	Long     bool
	NoHeader bool
	JSON     bool
	// ListFields asks for the fields' descriptions in place of the report.
	ListFields bool

	clusters string
	interval time.Duration
}

// Options returns the options that fill in a Report. The names of their
// variables begin with prefix.
func Options(prefix string) option.Table[Report] {
	set := func(record func(r *Report, value string)) func(*Report, string) error {
		return func(r *Report, value string) error { record(r, value); return nil }
	}
	listFields := set(func(r *Report, _ string) { r.ListFields = true })
	return append(slurm.FederationOptions[Report](), option.Table[Report]{
		{Long: "format", Short: 'o', Arg: "FORMAT", Env: prefix + "_FORMAT", Help: "the fields to show, each as %[.][WIDTH]LETTER",
			Set: set(func(r *Report, v string) { r.Format = Spec{Text: v} })},
		{Long: "Format", Short: 'O', Arg: "FIELDS", Env: prefix + "_FORMAT2", Help: "the fields to show, each as NAME[:[.][WIDTH][SUFFIX]]",
			Set: set(func(r *Report, v string) { r.Format = Spec{Text: v, ByName: true} })},
		{Long: "helpformat", Help: "list the fields", Set: listFields},
		{Long: "helpFormat", Help: "list the fields", Set: listFields},
		{Long: "sort", Short: 'S', Arg: "FIELDS", Env: prefix + "_SORT", Help: `the fields to sort by; "-" reverses one`,
			Set: set(func(r *Report, v string) { r.Sort = v })},
		{Long: "long", Short: 'l', Help: "show more fields", Set: set(func(r *Report, _ string) { r.Long = true })},
		{Long: "noheader", Short: 'h', Help: "leave out the header", Set: set(func(r *Report, _ string) { r.NoHeader = true })},
		{Long: "json", Arg: "VERSION", Optional: true, Help: "answer in JSON", Set: func(r *Report, v string) error {
			r.JSON = true
			return slurm.CheckJSONVersion(v)
		}},
		{Long: "clusters", Short: 'M', Arg: "NAMES", Env: "SLURM_CLUSTERS", Help: `this cluster's name, or "all"`,
			Set: set(func(r *Report, v string) { r.clusters = v })},
		{Long: "iterate", Short: 'i', Arg: "SECONDS", Help: "repeat at this interval", Set: func(r *Report, v string) error {
			seconds, err := strconv.ParseUint(v, 10, 31)
			if err != nil || seconds == 0 {
				return errors.New("give a whole number of seconds, at least 1")
			}
			r.interval = time.Duration(seconds) * time.Second
			return nil
		}},
		{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: "use --json, which YAML parsers also read"},
		{Long: "verbose", Short: 'v', Note: "there is nothing more to report"},
	}...)
}

// Repeat calls show once or, with --iterate, until it fails.
func (r *Report) Repeat(p *cli.Process, show func() error) error {
	for {
		if err := show(); err != nil || r.interval == 0 {
			return err
		}
		if _, err := fmt.Fprintln(p.Stdout); err != nil {
			return err
		}
		time.Sleep(r.interval)
	}
}

// Begin checks that the cluster that answered is the one asked for, and prints
// the lines that go before a table's header.
func (r *Report) Begin(p *cli.Process, cluster string, now int64) error {
	if err := slurm.CheckClusters(r.clusters, cluster); err != nil || r.NoHeader || r.JSON {
		return err
	}
	if r.Long || r.interval > 0 {
		fmt.Fprintln(p.Stdout, time.Unix(now, 0).Format("Mon Jan 02 15:04:05 2006"))
	}
	if r.clusters != "" {
		fmt.Fprintln(p.Stdout, "CLUSTER:", cluster)
	}
	return nil
}
