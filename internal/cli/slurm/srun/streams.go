package srun

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"quad/internal/cli/launch"
	"quad/internal/cli/submit"
	"quad/internal/job"
	"quad/internal/stepio"
)

// route leads the tasks' standard streams where the options say.
func (in *invocation) route(plan *launch.Plan, step *launch.Step) error {
	tasks := plan.Launch
	tasks.Unbuffered, tasks.Append = in.unbuffered, in.Launch.OpenMode == job.OpenMode_APPEND
	plan.Stdin, plan.Stdout.Writer, plan.Stderr.Writer = in.Stdin, in.Stdout, in.Stderr
	if file, ok := in.Stdin.(*os.File); in.pty && ok && term.IsTerminal(int(file.Fd())) {
		plan.UseTerminal()
		return nil
	} else if in.pty {
		in.Warn("--pty has no effect: standard input is not a terminal")
	}
	tasks.Label, plan.Label = in.label, in.label

	stdin, err1 := in.destination("--input", in.Launch.Stdin, step)
	stdout, err2 := in.destination("--output", in.Launch.Stdout, step)
	stderr, err3 := in.destination("--error", cmp.Or(in.Launch.Stderr, in.Launch.Stdout), step)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return err
	}
	tasks.Stdin, tasks.Stdout, tasks.Stderr, plan.StdinTask = stdin.Route, stdout.Route, stderr.Route, stdin.Task
	if stderr.Kind == stepio.Route_FILE && stderr.Pattern == stdout.Pattern {
		tasks.Stderr = nil
	}

	var err error
	if stdin.Kind != stepio.Route_STREAM {
		plan.Stdin = nil
	} else if stdin.path != "" {
		if plan.Stdin, err = os.Open(stdin.path); err != nil {
			return fmt.Errorf("--input: %w", err)
		}
	}
	if plan.Stdout.Writer, err = stdout.create(in.Stdout, tasks.Append); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	// Both files are written at their end, so they may be one.
	if plan.Stderr.Writer, err = stderr.create(in.Stderr, tasks.Append); err != nil {
		return fmt.Errorf("--error: %w", err)
	}
	return nil
}

// destination is where a stream leads: the route for the nodes, and the file on
// this machine that stands for srun's own stream, if one does.
type destination struct {
	*stepio.Route
	path string
}

// destination reads "all", "none", a rank, or a file name. The nodes open a file
// whose name differs among them. srun opens any other, as only one may empty it.
func (in *invocation) destination(name, mode string, step *launch.Step) (destination, error) {
	rank, err := strconv.ParseUint(mode, 10, 31)
	switch {
	case mode == "" || strings.EqualFold(mode, "all"):
		return destination{Route: &stepio.Route{}}, nil
	case strings.EqualFold(mode, "none") || mode == os.DevNull:
		return destination{Route: &stepio.Route{Kind: stepio.Route_NONE}}, nil
	case err == nil && uint32(rank) >= step.Shape.Tasks:
		return destination{}, fmt.Errorf("%s=%s names a task, and the step has only %d; write ./%[2]s for a file", name, mode, step.Shape.Tasks)
	case err == nil:
		return destination{Route: &stepio.Route{Task: new(uint32(rank))}}, nil
	}
	local := true
	path := job.ExpandPattern(mode, func(letter byte) (string, bool) {
		switch letter {
		case 't', 'n', 'N':
			local = false
		case 's':
			return strconv.Itoa(int(step.Number())), true
		case 'J':
			return step.Label(), true
		}
		return step.Job.PatternField(letter)
	})
	if !local {
		return destination{Route: &stepio.Route{Kind: stepio.Route_FILE, Pattern: mode}}, nil
	}
	return destination{&stepio.Route{}, submit.Absolute(in.Launch.SubmitDir, path)}, nil
}

// create opens the destination's file, and any folders that it lacks, or else returns own.
func (d destination) create(own io.Writer, keep bool) (io.Writer, error) {
	if d.path == "" {
		return own, nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !keep {
		flags |= os.O_TRUNC
	}
	folder := d.path[:strings.LastIndexByte(d.path, '/')+1]
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(d.path, flags, 0o666)
}
