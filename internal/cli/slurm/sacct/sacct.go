// Package sacct is the sacct command: the history of jobs and their steps.
//
// The controller selects and orders the jobs. Each becomes one row for itself
// and one for each step, and rows are printed as their page arrives.
package sacct

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/refusal"
)

// Command is sacct.
var Command = cli.Command{Name: "sacct", Summary: "Show the history of jobs and what they used", Run: run, Reference: reference}

// gcPercent lets a long listing finish in a few collections. Little is live
// beyond the page in hand, so the heap stays small all the same.
const gcPercent = 400

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Options", Entries: syntax().Options.Docs()},
		{Title: "Fields", Entries: append(fieldDocs(fields()), formerFieldDocs()...)},
	}
}

func run(p *cli.Process) error {
	s := &settings{now: time.Now()}
	operands, err := syntax().Parse(p, s)
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return fmt.Errorf("unexpected argument %.40q; name jobs with -j, as in: sacct -j 12", operands[0])
	case s.words != nil:
		printWords(p, s.words)
		return nil
	}
	request, err := s.request(os.Getuid() == 0)
	if err != nil {
		return err
	}
	if s.verbose {
		clock := slurm.NewClock(p, s.now.Unix())
		fmt.Fprintf(p.Stderr, "%s: jobs from %s to %s\n", p.Name, clock.Format(request.Since, "the beginning"), clock.Format(request.Until, "now"))
	}
	debug.SetGCPercent(gcPercent)
	l := &listing{p: p, settings: s, request: request}
	if l.taskLimit, err = slurm.NewTaskLimit(p); err != nil {
		return err
	}
	switch {
	case s.script:
		return l.printScripts()
	case s.json:
		return l.printJSON()
	}
	return l.printTable(l.format(), fields(), l.eachRow)
}

// printWords lists names four to a line, as --helpformat and its kin do.
func printWords(p *cli.Process, words []string) {
	var text strings.Builder
	for i, word := range words {
		separator := " "
		if i%4 == 3 || i == len(words)-1 {
			separator = "\n"
		}
		fmt.Fprintf(&text, "%-19s%s", word, separator)
	}
	fmt.Fprint(p.Stdout, text.String())
}

// listing is one run of the command.
type listing struct {
	*settings
	p         *cli.Process
	request   *api.ListJobsRequest
	taskLimit slurm.TaskLimit

	// Set by the first page.
	cluster string
	clock   slurm.Clock
}

// eachRow hands over the selected rows in order. A row is good only until each
// returns.
func (l *listing) eachRow(each func(*row) error) error {
	r := &row{listing: l}
	l.request.Parts.Steps = !l.allocations
	return l.eachJob(func(j *job.Job) error { return r.visit(j, each) })
}

func (l *listing) eachJob(each func(*job.Job) error) error {
	first := true
	return l.p.Client().ScanPages(l.request, func(page *api.JobPage) error {
		if first {
			first, l.cluster, l.clock = false, page.Cluster, slurm.NewClock(l.p, page.Now)
			if err := slurm.CheckClusters(l.clusters, l.cluster); err != nil {
				return err
			}
		}
		for _, j := range page.Jobs {
			if !l.keeps(j) {
				continue
			}
			if err := each(j); err != nil {
				return err
			}
		}
		return nil
	})
}

// visit moves the row over a job, or with --array over each task that it stands
// for, and then over its steps.
func (r *row) visit(j *job.Job, each func(*row) error) error {
	if r.expandArrays && j.WaitingTasks != nil {
		task := *j
		task.WaitingTasks = nil
		for task.ArrayTask = range j.WaitingTasks.All() {
			if err := r.visit(&task, each); err != nil {
				return err
			}
		}
		return nil
	}
	// JSON nests steps in their job, so there a step cannot stand alone.
	if r.allocations || r.json || r.steps.Has(j, slurm.WholeJob) {
		r.setJob(j)
		if err := each(r); err != nil {
			return err
		}
	}
	if r.allocations {
		return nil
	}
	for step := range describe.Steps(j) {
		if !r.steps.Has(j, step.ID) {
			continue
		}
		r.setStep(step)
		if err := each(r); err != nil {
			return err
		}
	}
	return nil
}

// printScripts prints each selected job's script under a heading.
func (l *listing) printScripts() error {
	var refs []*job.Ref
	l.allocations = true
	err := l.eachRow(func(r *row) error {
		if n := len(refs); n == 0 || refs[n-1].Id != r.job.Family() {
			refs = append(refs, &job.Ref{Id: r.job.Family()})
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, ref := range refs {
		script, err := client.Call(l.p.Client(), api.GetScript, &api.JobRequest{Job: ref})
		if refusal.Is(err, refusal.Code_UnknownJob) {
			script.Text = []byte("NONE\n")
		} else if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(l.p.Stdout, "Batch Script for %d\n%s\n%s\n", ref.Id, strings.Repeat("-", 80), script.Text); err != nil {
			return err
		}
	}
	return nil
}
