// Package sdiag is Slurm's sdiag: how the controller has fared since it started.
package sdiag

import (
	"fmt"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/client"
)

// Command is sdiag.
var Command = cli.Command{Name: "sdiag", Summary: "Show the controller's counts and timings", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}}
}

type settings struct {
	reset    bool
	clusters string
}

func syntax() *slurm.Syntax[settings] {
	const (
		unsorted = "requests are not counted by kind"
		asJSON   = "call GetStatistics on the API socket"
	)
	return &slurm.Syntax[settings]{
		Usage: "Usage: sdiag [OPTION...]\n\nShows how many jobs the controller has handled, and how long its work takes.",
		Options: option.Table[settings]{
			{Long: "all", Short: 'a', Help: "show the statistics, as is the default", Set: func(s *settings, _ string) error { s.reset = false; return nil }},
			{Long: "reset", Short: 'r', Help: "start the statistics afresh", Set: slurm.Flag(func(s *settings) *bool { return &s.reset })},
			{Long: "cluster", Short: 'M', Arg: "NAME", Env: "SLURM_CLUSTERS", Help: "this cluster's name", Set: slurm.Text(func(s *settings) *string { return &s.clusters })},
			{Long: "sort-by-id", Short: 'i', Note: unsorted},
			{Long: "sort-by-time", Short: 't', Note: unsorted},
			{Long: "sort-by-time2", Short: 'T', Note: unsorted},
			{Long: "json", Arg: "VERSION", Optional: true, Refuse: asJSON},
			{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: asJSON},
		},
	}
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return fmt.Errorf("unexpected argument %.40q; see --help", operands[0])
	}
	if err := request.CheckClusters(p, s.clusters); err != nil {
		return err
	}
	if s.reset {
		if _, err = client.Call(p.Client(), api.ResetStatistics, &api.GetStatisticsRequest{}); err == nil {
			_, err = fmt.Fprintln(p.Stdout, "Reset scheduling statistics")
		}
		return err
	}
	stats, err := client.Call(p.Client(), api.GetStatistics, &api.GetStatisticsRequest{})
	if err == nil {
		_, err = fmt.Fprint(p.Stdout, report(stats))
	}
	return err
}

// report uses Slurm's labels wherever Quad counts the same thing, since monitors read them.
func report(s *api.Statistics) string {
	var text strings.Builder
	stamp := func(at int64) string {
		return fmt.Sprintf("%s (%d)", time.Unix(at, 0).Format("Mon Jan 02 15:04:05 2006"), at)
	}
	fmt.Fprintf(&text, "%s\nsdiag output at %s\nData since      %s\n%[1]s\n", strings.Repeat("*", 55), stamp(s.Now), stamp(s.Since))
	fmt.Fprintf(&text, "Server thread count:  %d\nRequest queue size:   %d\nRequests handled:     %d\nConnected nodes:      %d\n\n", s.Goroutines, s.Backlog, s.Requests, s.Agents)
	fmt.Fprintf(&text, "Jobs submitted: %d\nJobs started:   %d\nJobs completed: %d\nJobs canceled:  %d\nJobs failed:    %d\nJobs preempted: %d\n\n",
		s.JobsSubmitted, s.JobsStarted, s.JobsCompleted, s.JobsCancelled, s.JobsFailed, s.JobsPreempted)
	fmt.Fprintf(&text, "Job states ts:  %s\nJobs pending:   %d\nJobs running:   %d\n", stamp(s.Now), s.JobsWaiting, s.JobsRunning)
	for _, part := range []struct {
		title  string
		timing *api.Timing
	}{{"Main schedule", s.Schedule}, {"Request", s.Apply}, {"Commit", s.Commit}} {
		t := part.timing
		fmt.Fprintf(&text, "\n%s statistics (microseconds):\n\tLast cycle:   %d\n\tMax cycle:    %d\n\tTotal cycles: %d\n\tMean cycle:   %d\n",
			part.title, t.GetLastMicros(), t.GetMaxMicros(), t.GetCount(), t.GetTotalMicros()/max(t.GetCount(), 1))
	}
	return text.String()
}
