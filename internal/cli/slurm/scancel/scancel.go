// Package scancel is the command that cancels and signals jobs.
package scancel

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm/request"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/refusal"
)

// Command is scancel.
var Command = cli.Command{
	Name:      "scancel",
	Summary:   "Cancel or signal jobs",
	Run:       run,
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: syntax.Options.Docs()}} },
}

func run(p *cli.Process) error {
	s := &settings{filter: &api.Filter{}}
	operands, err := syntax.Parse(p, s)
	if err != nil {
		return err
	}
	named, err := parseTargets(operands)
	if err != nil {
		return err
	}
	if len(operands) == 0 && s.filter.SizeVT() == 0 {
		return errors.New("No job identification provided; give job IDs, or a filter such as --me or --name")
	}
	if err := request.CheckClusters(p, s.clusters); err != nil {
		return err
	}
	if !s.quiet {
		for _, step := range named.steps {
			p.Warn("there is no step %s; leave out the part from the dot on to reach the whole job", step)
		}
	}

	c := &canceller{settings: s, p: p}
	if len(operands) == 0 || len(named.jobs) > 0 {
		err = c.control(named.jobs, s.scope())
	}
	if len(named.shells) > 0 {
		err = errors.Join(err, c.control(named.shells, job.SignalScope_BATCH_SHELL))
	}
	return err
}

// targets is what the operands name.
type targets struct {
	// jobs holds whole jobs, and shells those written as ID.batch.
	jobs, shells []*job.Ref
	// steps holds any other step, which no job has.
	steps []string
}

func parseTargets(operands []string) (targets, error) {
	var t targets
	for _, operand := range operands {
		words := hostlist.Split(operand)
		if len(words) == 0 {
			return t, errors.New("Invalid job id: an argument is empty; check the variable that was meant to hold the ID")
		}
		for _, word := range words {
			id, step, hasStep := strings.Cut(word, ".")
			ref, err := job.ParseRef(id)
			if err != nil {
				return t, fmt.Errorf("Invalid job id: %w", err)
			}
			switch _, notNumber := strconv.ParseUint(step, 10, 32); {
			case !hasStep:
				t.jobs = append(t.jobs, ref)
			case step == "batch":
				t.shells = append(t.shells, ref)
			case notNumber == nil || step == "extern" || step == "interactive":
				t.steps = append(t.steps, word)
			default:
				return t, fmt.Errorf("Invalid job id: %.40q is not a step; write it like 12.0 or 12.batch", word)
			}
		}
	}
	return t, nil
}

func (s *settings) scope() job.SignalScope {
	switch {
	case s.full:
		return job.SignalScope_EVERY_PROCESS
	case s.batch:
		return job.SignalScope_BATCH_SHELL
	}
	return job.SignalScope_STEPS
}

// canceller carries out what the settings say.
type canceller struct {
	*settings
	p       *cli.Process
	answers *bufio.Scanner
}

// control cancels or signals, in one call, the jobs that the filters select
// from refs or, when there are none, from the whole queue.
func (c *canceller) control(refs []*job.Ref, scope job.SignalScope) error {
	call := &api.ControlJobsRequest{Filter: c.filter, Action: api.ControlJobsRequest_CANCEL}
	verb, done := "Cancel", "cancelled"
	if kill := c.signal == uint32(syscall.SIGKILL) && scope == job.SignalScope_STEPS; c.signal != 0 && !kill {
		call.Action, call.Signal, call.SignalScope = api.ControlJobsRequest_SIGNAL, c.signal, scope
		verb, done = "Signal", "signalled"
	}
	c.filter.Jobs = refs
	if c.interactive {
		var err error
		if c.filter.Jobs, err = c.confirm(verb); err != nil || len(c.filter.Jobs) == 0 {
			return err
		}
	}
	reply, err := c.p.Client().ControlJobs(call)
	if err != nil {
		return err
	}
	var failures []error
	for _, r := range reply.Refusals {
		failure := fmt.Errorf("Kill job error on job id %s: %w", r.Job, r.Refusal)
		if code := r.Refusal.GetCode(); code != refusal.Code_UnknownJob && code != refusal.Code_JobEnded {
			failures = append(failures, failure)
		} else if c.verbose {
			c.p.Complain(failure)
		}
	}
	if c.verbose {
		fmt.Fprintf(c.p.Stderr, "%s: jobs %s: %d\n", c.p.Name, done, reply.Count)
	}
	return errors.Join(failures...)
}

// confirm asks about each job that the filter selects, and returns those that
// the user says yes to. The end of the input is a no for the rest.
func (c *canceller) confirm(verb string) ([]*job.Ref, error) {
	page, err := c.p.Client().ListJobs(&api.ListJobsRequest{Filter: c.filter})
	if err != nil {
		return nil, err
	}
	if c.answers == nil {
		c.answers = bufio.NewScanner(c.p.Stdin)
	}
	uid := uint32(os.Getuid())
	var chosen []*job.Ref
	for _, j := range page.Jobs {
		if len(c.filter.Jobs) == 0 && len(c.filter.Users) == 0 && uid != 0 && j.Spec.Uid != uid {
			continue
		}
		if !c.ask(fmt.Sprintf("%s job_id=%s name=%s partition=%s", verb, j.Label(), j.Spec.Name, j.Partition())) {
			continue
		}
		ref := &job.Ref{Id: j.Family(), Tasks: j.WaitingTasks}
		if j.IsTask() {
			ref.Tasks = job.Index(j.ArrayTask)
		}
		chosen = append(chosen, ref)
	}
	return chosen, c.answers.Err()
}

func (c *canceller) ask(question string) bool {
	for {
		fmt.Fprintf(c.p.Stdout, "%s [y/n]? ", cli.Printable(question))
		if !c.answers.Scan() {
			fmt.Fprintln(c.p.Stdout)
			return false
		}
		switch strings.ToLower(strings.TrimSpace(c.answers.Text())) {
		case "y", "yes":
			return true
		case "n", "no":
			return false
		}
	}
}
