package quad

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/job"
)

// mostExplained is how many jobs a command explains one by one.
const mostExplained = 10

func waitCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait for jobs to end",
		Long: `Wait for jobs and arrays to end, and exit with the highest of their statuses.
A terminal shows an array's progress. Ctrl-C stops waiting, and leaves the jobs alone.`,
		Example: `  quad wait 12 13 && echo both completed
  quad wait $(quad run --detach --array 1-100 -- ./simulate)`,
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_QUEUE),
		RunE: func(command *cobra.Command, args []string) error {
			refs, err := needRefs(command, args)
			if err != nil {
				return err
			}
			return c.wait(refs)
		},
	}
}

func (c *console) wait(refs []*job.Ref) error {
	// This also refuses a mistyped ID now, and not after hours spent on those before it.
	queue, err := c.list(&api.ListJobsRequest{Filter: &api.Filter{Jobs: refs}})
	if err != nil {
		return err
	}
	c.explainWaiting(queue.Jobs)
	for _, ref := range refs {
		bar := progressBar{console: c, label: shorten(ref.Label()), visible: c.isTerminal(c.Stderr)}
		_, err := c.Client().Wait(ref, bar.draw)
		bar.finish()
		if err != nil {
			return err
		}
	}
	page, err := c.listNamed(refs...)
	if err != nil {
		return err
	}
	c.explainFailures(page.Jobs)
	return c.conclude(page)
}

// explainWaiting says what the waiting jobs among these wait for.
func (c *console) explainWaiting(jobs []*job.Job) {
	explained := 0
	for _, j := range jobs {
		if j.State == job.State_PENDING && j.Reason != job.Reason_None && explained < mostExplained {
			explained++
			c.say(faint, "job %s is waiting: %s", shorten(j.Label()), remark(j))
		}
	}
}

// explainFailures says what became of the ended jobs that did not complete.
func (c *console) explainFailures(jobs []*job.Job) {
	failures := 0
	for _, j := range jobs {
		if j.State == job.State_COMPLETED {
			continue
		}
		if failures++; failures > mostExplained {
			continue
		}
		text := fmt.Sprintf("job %s %s", shorten(j.Label()), outcome(j.State))
		if reason := remark(j); reason != "" {
			text += ": " + reason
		}
		c.say(red, "%s", text)
	}
	if failures > mostExplained {
		c.say(red, "%d more did not complete; \"quad jobs JOB\" lists every task", failures-mostExplained)
	}
}

// outcome finishes a sentence that begins with a job.
func outcome(s job.State) string {
	switch s {
	case job.State_FAILED:
		return "failed"
	case job.State_TIMEOUT, job.State_OUT_OF_MEMORY:
		return "was stopped" // its explanation names the limit
	case job.State_NODE_FAIL:
		return "lost a node"
	case job.State_DEADLINE:
		return "missed its deadline"
	}
	return "was " + stateWords[s]
}

// conclude prints ended jobs if JSON was asked for, and returns their highest status.
func (c *console) conclude(page *api.JobPage) error {
	if c.json {
		if err := c.writeJobs(page.Jobs, page.Now); err != nil {
			return err
		}
	}
	var status uint32
	for _, j := range page.Jobs {
		status = max(status, exitStatus(j))
	}
	if status == 0 {
		return nil
	}
	return cli.Exit(status)
}

// progressBar shows how far an array has got, on one line of a terminal.
type progressBar struct {
	*console
	label          string
	visible, drawn bool
}

func (b *progressBar) draw(p *job.Progress) error {
	if b.visible && p.Total > 1 {
		b.drawn = true
		fmt.Fprintf(b.Stderr, "\r%s %s\x1b[K", b.label, progressText(p, b.painter(b.Stderr)))
	}
	return nil
}

func (b *progressBar) finish() {
	if b.drawn {
		fmt.Fprintln(b.Stderr)
	}
}

func progressText(p *job.Progress, paint func(colour, string) string) string {
	const width = 24
	filled := int(uint64(p.Ended) * width / uint64(p.Total))
	text := fmt.Sprintf("[%s%s] %d/%d ended", paint(green, strings.Repeat("#", filled)), strings.Repeat(".", width-filled), p.Ended, p.Total)
	if p.Running > 0 {
		text += fmt.Sprintf(", %d running", p.Running)
	}
	if p.Failed > 0 {
		text += ", " + paint(red, fmt.Sprintf("%d failed", p.Failed))
	}
	return text
}
