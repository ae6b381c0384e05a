// Package sattach is the command that joins the streams of a running step.
package sattach

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/hostlist"
	"quad/internal/job"
)

// Command is sattach.
var Command = cli.Command{
	Name:      "sattach",
	Summary:   "See the output of a running step, and type to it",
	Run:       func(p *cli.Process) error { return launch.Status(p, run(p)) },
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: options.Docs()}} },
}

const usage = `Usage: sattach [OPTION...] JOB.STEP

Shows the recent and further output of a step's tasks, and sends them your input.
Ctrl-C leaves, and the step goes on.

Examples:
  sattach 12.0
  sattach --label --output-filter=3 12.0`

// settings is what the options say.
type settings struct {
	input, output, errors              *uint32
	label, layout, pty, quiet, verbose bool
}

var options = option.Table[settings]{
	{Long: "label", Short: 'l', Help: "put the task's rank before each line",
		Set: func(s *settings, _ string) error { return request.Switch(&s.label) }},
	{Long: "layout", Help: "list the step's nodes and tasks, and do not attach",
		Set: func(s *settings, _ string) error { return request.Switch(&s.layout) }},
	{Long: "output-filter", Arg: "TASK", Help: "show only this task's output",
		Set: func(s *settings, v string) error { return setRank(&s.output, v) }},
	{Long: "error-filter", Arg: "TASK", Help: "show only this task's standard error",
		Set: func(s *settings, v string) error { return setRank(&s.errors, v) }},
	{Long: "input-filter", Arg: "TASK", Help: "send input only to this task, which must be alone on its node",
		Set: func(s *settings, v string) error { return setRank(&s.input, v) }},
	{Long: "pty", Help: "join the terminal of a step that srun --pty started",
		Set: func(s *settings, _ string) error { return request.Switch(&s.pty) }},
	{Long: "quiet", Short: 'Q', Help: "print only errors and warnings",
		Set: func(s *settings, _ string) error { return request.Switch(&s.quiet) }},
	{Long: "verbose", Short: 'v', Help: "say what happens",
		Set: func(s *settings, _ string) error { return request.Switch(&s.verbose) }},
}

func setRank(field **uint32, value string) error {
	n, err := strconv.ParseUint(value, 10, 31)
	if *field = new(uint32(n)); err != nil {
		return fmt.Errorf("%.40q is not the rank of a task, counting from 0", value)
	}
	return nil
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := (&slurm.Syntax[settings]{Usage: usage, Options: options}).Parse(p, s)
	if err != nil {
		return err
	}
	refs, err := slurm.ParseStepRefs(strings.Join(operands, " "))
	if err != nil {
		return err
	}
	if len(refs) != 1 || refs[0].Step == slurm.WholeJob {
		return errors.New(`name one step, as in "sattach 12.0"; "squeue --steps" lists them`)
	}
	caller := &launch.Caller{Process: p, Quiet: s.quiet, Verbose: s.verbose}
	step, err := caller.FindStep(refs[0])
	if err != nil {
		return err
	}
	if s.layout {
		return writeLayout(p.Stdout, step)
	}
	if err := s.check(step); err != nil {
		return err
	}
	plan := &launch.Plan{
		Stdin: p.Stdin, StdinTask: s.input, Label: s.label && !s.pty, Terminal: s.pty,
		Stdout: launch.Sink{Writer: p.Stdout, Task: s.output}, Stderr: launch.Sink{Writer: p.Stderr, Task: s.errors},
	}
	caller.Catch()()
	return caller.Attach(step, plan)
}

func (s *settings) check(step *job.Step) error {
	for _, rank := range [...]*uint32{s.input, s.output, s.errors} {
		switch {
		case rank == nil:
		case s.pty:
			return errors.New("--pty joins task 0 alone; leave out the filters")
		case *rank >= step.Shape.Tasks:
			return fmt.Errorf("the step has no task %d, but only %d tasks; see --layout", *rank, step.Shape.Tasks)
		}
	}
	for _, share := range step.Shares {
		if s.input != nil && slices.Contains(share.Ranks, *s.input) && len(share.Ranks) > 1 {
			return fmt.Errorf("--input-filter: task %d shares its input with the others on %s; start the step with \"srun --input=%[1]d\", and leave the filter out", *s.input, share.Node)
		}
	}
	return nil
}

func writeLayout(w io.Writer, step *job.Step) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Job step layout:\n\t%d tasks, %d nodes (%s)\n\n", step.Shape.Tasks, len(step.Shares), hostlist.Fold(step.Nodes()))
	for i, share := range step.Shares {
		fmt.Fprintf(&text, "\tNode %d (%s), %d task(s): ", i, share.Node, len(share.Ranks))
		for _, rank := range share.Ranks {
			fmt.Fprintf(&text, "%d ", rank)
		}
		text.WriteByte('\n')
	}
	_, err := io.WriteString(w, text.String())
	return err
}
