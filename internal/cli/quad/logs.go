package quad

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/job"
)

// lineJSON is one line of a log. logs --json prints one to a line.
type lineJSON struct {
	Job    string `json:"job"`
	Stream stream `json:"stream"`
	Text   string `json:"text"`
}

func logsCommand(c *console) *cobra.Command {
	var follow bool
	command := &cobra.Command{
		Use:   "logs JOB",
		Short: "Show a job's output",
		Long: `Show what a job, an array task or a whole array has written to its log.
A separate error file goes to standard error.`,
		Example: `  quad logs 12
  quad logs -f 12     keep showing it until the job ends
  quad logs 14_3      one task of an array`,
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_RECENT),
		RunE: func(command *cobra.Command, args []string) error {
			refs, err := needRefs(command, args)
			if err != nil {
				return err
			}
			if len(refs) > 1 {
				return errors.New("logs shows one job or array at a time; name only one")
			}
			return c.logs(refs[0], follow)
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing output until the job ends")
	return command
}

func (c *console) logs(ref *job.Ref, follow bool) error {
	f := c.newFollower(ref, passOn(c.Stdout, c.Stderr))
	if c.json {
		f.write, f.wholeLines = c.writeLines, true
	}
	page, err := c.listNamed(ref)
	if err != nil {
		return err
	}
	if follow {
		page, err = f.follow()
	} else {
		err = f.copyAll(page.Jobs)
	}
	if err != nil {
		return err
	}
	for _, t := range f.tails {
		if t.found {
			return nil
		}
	}
	switch j := page.Jobs[0]; {
	case j.StartedAt != 0 && j.State.Ended():
		return fmt.Errorf("job %s has no log at %s; it was removed, or is on a disk that this machine cannot see", j.Label(), j.Stdout())
	case j.State.Ended():
		c.say(faint, "job %s has no output, since it %s before it started", j.Label(), outcome(j.State))
	default:
		c.explainWaiting(page.Jobs)
		c.say(faint, "there is no output yet; \"quad logs -f %s\" waits for it", ref.Label())
	}
	return nil
}

// passOn writes each of a job's streams, untouched, to its own writer.
func passOn(out, errs io.Writer) func(*job.Job, stream, []byte) error {
	return func(_ *job.Job, s stream, text []byte) error {
		w := out
		if s == stderr {
			w = errs
		}
		_, err := w.Write(text)
		return err
	}
}

func (c *console) writeLines(j *job.Job, s stream, text []byte) error {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for line := range strings.Lines(string(text)) {
		if err := encoder.Encode(lineJSON{j.Label(), s, line}); err != nil {
			return err
		}
	}
	_, err := io.WriteString(c.Stdout, lines.String())
	return err
}
