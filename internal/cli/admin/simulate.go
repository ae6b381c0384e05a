package admin

import (
	"errors"

	"github.com/spf13/cobra"
)

// SimulateOptions is the command line of "quad simulate". Exactly one of SWF,
// Sacct and History is set.
type SimulateOptions struct {
	SWF, Sacct string
	History    bool
	Since      string
	Settings   string
	CPUs       uint32
	Policies   []string
	JSON       bool
	HTML       string
}

// maxSimulatedCPUs is the largest pool that one job could ask for the whole of.
const maxSimulatedCPUs = 1 << 24

// Simulate declares "quad simulate".
func Simulate(run func(SimulateOptions) error) *cobra.Command {
	var o SimulateOptions
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Try scheduling policies on past jobs",
		Long: `Replay past jobs through the real scheduler in virtual time, and compare policies.
Nothing runs, and no cluster is changed.`,
		Example: `  quad simulate --history --since now-90days --html report.html
  quad simulate --swf log.swf.gz --policy responsive --json
  quad simulate --sacct jobs.txt --settings quad.toml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			switch {
			case o.SWF == "" && o.Sacct == "" && !o.History:
				return errors.New("there is nothing to replay; give --swf FILE, --sacct FILE or --history")
			case o.Since != "" && !o.History:
				return errors.New("--since is for --history")
			case o.CPUs > maxSimulatedCPUs:
				return errors.New("--cpus is over 16777216")
			}
			return run(o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.SWF, "swf", "", "replay a `FILE` in the Standard Workload Format, plain or gzipped")
	flags.StringVar(&o.Sacct, "sacct", "", "replay a `FILE` that \"sacct -P\" printed")
	flags.BoolVar(&o.History, "history", false, "replay this cluster's own jobs")
	flags.StringVar(&o.Since, "since", "", "with --history, only from this `TIME` on")
	flags.StringVar(&o.Settings, "settings", "", "take the nodes, partitions and weights from this `FILE`")
	flags.Uint32Var(&o.CPUs, "cpus", 0, "replay on one pool of `N` CPUs")
	flags.StringSliceVar(&o.Policies, "policy", nil, "any of easy, fairshare and responsive (default all)")
	flags.BoolVar(&o.JSON, "json", false, "print one object for each policy, one to a line")
	flags.StringVar(&o.HTML, "html", "", "also write a report with charts to this `FILE`")
	command.MarkFlagsMutuallyExclusive("swf", "sacct", "history")
	return command
}
