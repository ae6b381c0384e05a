package quad

import (
	"errors"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
)

type cancelJSON struct {
	Cancelled uint64        `json:"cancelled"`
	Refused   []refusalJSON `json:"refused"`
}

type refusalJSON struct {
	Job     string `json:"job"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func cancelCommand(c *console) *cobra.Command {
	var (
		chosen selection
		all    bool
	)
	command := &cobra.Command{
		Use:   "cancel [JOB...]",
		Short: "Cancel jobs",
		Long: `Cancel the jobs named, or those of your own that the flags select.
A running job gets SIGTERM, and SIGKILL if it is still there a little later.`,
		Example: `  quad cancel 12 13
  quad cancel '14_[5-9]'        some tasks of an array
  quad cancel --state waiting
  quad cancel --all`,
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_QUEUE),
		RunE: func(_ *cobra.Command, args []string) error {
			filter, err := chosen.filter(args)
			switch {
			case err != nil:
				return err
			case all && len(args) > 0:
				return errors.New("--all is for all of your jobs; leave it out to cancel only those named")
			case !all && len(filter.Jobs)+len(filter.Names)+len(filter.Partitions)+len(filter.States) == 0:
				return errors.New(`no job is named; give its ID, as in "quad cancel 12", or cancel all of yours with --all`)
			}
			return c.cancel(filter)
		},
	}
	chosen.declare(c, command)
	command.Flags().BoolVar(&all, "all", false, "all of your own jobs")
	return command
}

func (c *console) cancel(filter *api.Filter) error {
	reply, err := c.Client().ControlJobs(&api.ControlJobsRequest{Filter: filter, Action: api.ControlJobsRequest_CANCEL})
	if err != nil {
		return err
	}
	document := cancelJSON{Cancelled: reply.Count, Refused: []refusalJSON{}}
	for _, r := range reply.Refusals {
		document.Refused = append(document.Refused, refusalJSON{r.Job, r.Refusal.Code.String(), r.Refusal.Error()})
		c.Complain(r.Refusal)
	}
	if c.json {
		err = writeJSON(c, document)
	} else if reply.Count > 0 || len(reply.Refusals) == 0 {
		c.say(plain, "cancelled %s", count(reply.Count, "job"))
	}
	if err == nil && len(reply.Refusals) > 0 {
		return cli.Exit(1)
	}
	return err
}
