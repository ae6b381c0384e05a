// Package scancel is the command that cancels and signals jobs and steps.
package scancel

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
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

	c := &canceller{settings: s, p: p}
	if len(operands) == 0 {
		return c.control(nil, s.scope(), nil)
	}
	for _, step := range slices.Sorted(maps.Keys(named)) {
		err = errors.Join(err, c.controlStep(named[step], step))
	}
	return err
}

// parseTargets groups the jobs named by the step that is named in each.
func parseTargets(operands []string) (map[slurm.StepID][]*job.Ref, error) {
	targets := map[slurm.StepID][]*job.Ref{}
	for _, operand := range operands {
		refs, err := slurm.ParseStepRefs(operand)
		if err != nil {
			return nil, err
		}
		if len(refs) == 0 {
			return nil, errors.New("Invalid job id: an argument is empty; check the variable that was meant to hold the ID")
		}
		for _, ref := range refs {
			targets[ref.Step] = append(targets[ref.Step], ref.Job)
		}
	}
	return targets, nil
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

// controlStep cancels or signals the same step of each job.
func (c *canceller) controlStep(refs []*job.Ref, step slurm.StepID) error {
	switch number, numbered := step.Number(); {
	case numbered:
		return c.control(refs, job.SignalScope_STEPS, &number)
	case step == slurm.WholeJob:
		return c.control(refs, c.scope(), nil)
	case step == slurm.BatchStep:
		return c.control(refs, job.SignalScope_BATCH_SHELL, nil)
	case !c.quiet:
		c.p.Warn("no job has an %s step; leave out the part from the dot on to reach the whole job", step)
	}
	return nil
}

// control cancels or signals, in one call, the jobs that the filters select
// from refs or, when there are none, from the whole queue. Given a step's
// number, it reaches that step of each instead.
func (c *canceller) control(refs []*job.Ref, scope job.SignalScope, step *uint32) error {
	call := &api.ControlJobsRequest{Filter: c.filter, Action: api.ControlJobsRequest_CANCEL, Step: step}
	verb, done := "Cancel", "cancelled"
	if kill := c.signal == uint32(syscall.SIGKILL) && scope == job.SignalScope_STEPS; c.signal != 0 && !kill {
		call.Action, call.Signal, call.SignalScope = api.ControlJobsRequest_SIGNAL, c.signal, scope
		verb, done = "Signal", "signalled"
	}
	noun, id := "job", slurm.WholeJob
	if step != nil {
		noun, id = "job step", slurm.NumberedStep(*step)
		verb += " step " + string(id) + " of"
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
		failure := fmt.Errorf("Kill job error on %s id %s: %w", noun, id.Of(r.Job), r.Refusal)
		// What is not there to be ended is no failure, but a mistyped step is pointed out.
		switch code := r.Refusal.GetCode(); {
		case code != refusal.Code_UnknownJob && code != refusal.Code_JobEnded && code != refusal.Code_UnknownStep:
			failures = append(failures, failure)
		case c.verbose || (code == refusal.Code_UnknownStep && !c.quiet):
			c.p.Complain(failure)
		}
	}
	if c.verbose {
		fmt.Fprintf(c.p.Stderr, "%s: %ss %s: %d\n", c.p.Name, noun, done, reply.Count)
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
