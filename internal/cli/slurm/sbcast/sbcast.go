// Package sbcast is the command that copies a file to the nodes of a job. It has
// no protocol of its own: it runs a step whose tasks store their input.
package sbcast

import (
	"cmp"
	_ "embed" // for the receiver
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"quad/internal/cli"
	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/hostlist"
	"quad/internal/job"
)

// Command is sbcast.
var Command = cli.Command{
	Name:      "sbcast",
	Summary:   "Copy a file to each node of a job",
	Run:       func(p *cli.Process) error { return launch.Status(p, run(p)) },
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: options.Docs()}} },
}

const usage = `Usage: sbcast [OPTION...] SOURCE DESTINATION

Copies a file to every node of the job that it is run in. The copy appears whole
or not at all, with the mode of the source.

Example:
  sbcast solver /tmp/solver && srun /tmp/solver`

//go:embed receive.sh
var receiver string

// settings is what the options say.
type settings struct {
	job, nodes               string
	force, preserve, verbose bool
}

var options = option.Table[settings]{
	{Long: "force", Short: 'f', Env: "SBCAST_FORCE", Help: "replace a file that exists",
		Set: func(s *settings, _ string) error { return request.Switch(&s.force) }},
	{Long: "preserve", Short: 'p', Env: "SBCAST_PRESERVE", Help: "keep the times of the source too",
		Set: func(s *settings, _ string) error { return request.Switch(&s.preserve) }},
	{Long: "jobid", Short: 'j', Arg: "JOB[.STEP]", Env: "SLURM_JOB_ID", Help: "copy to the nodes of this job or step",
		Set: func(s *settings, v string) error { s.job = v; return nil }},
	{Long: "nodelist", Short: 'w', Arg: "NODES", Help: "copy only to these of its nodes",
		Set: func(s *settings, v string) error { s.nodes = v; return nil }},
	{Long: "verbose", Short: 'v', Help: "say what happens",
		Set: func(s *settings, _ string) error { return request.Switch(&s.verbose) }},
	{Long: "compress", Short: 'C', Arg: "TYPE", Optional: true, Env: "SBCAST_COMPRESS", Note: "nothing is compressed"},
	{Long: "treewidth", Short: 'F', Aliases: []string{"fanout"}, Arg: "N", Env: "SBCAST_FANOUT", Note: "all nodes are sent the file at once"},
	{Long: "size", Short: 's', Arg: "BYTES", Env: "SBCAST_SIZE", Note: "the file is sent as a stream"},
	{Long: "timeout", Short: 't', Arg: "SECONDS", Env: "SBCAST_TIMEOUT", Note: "a slow node is waited for"},
	{Long: "send-libs", Arg: "no", Optional: true, Env: "SBCAST_SEND_LIBS", Help: "only no: the program's libraries are not copied",
		Set: func(_ *settings, v string) error {
			if !strings.EqualFold(v, "no") && !strings.EqualFold(v, "n") {
				return errors.New(noLibraries)
			}
			return nil
		}},
	{Long: "exclude", Arg: "PATHS", Refuse: noLibraries},
	{Long: "no-allocation", Short: 'Z', Refuse: "files go only to the nodes of a job; use scp"},
}

const noLibraries = "libraries are not looked for; sbcast each that ldd lists, or link the program statically"

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := (&slurm.Syntax[settings]{Usage: usage, Options: options}).Parse(p, s)
	switch {
	case err != nil:
		return err
	case len(operands) != 2 || operands[1] == "":
		return errors.New(`give a source and a destination, as in "sbcast data /tmp/data"`)
	case s.job == "":
		return errors.New("there is no job to copy to; run sbcast inside one, or give --jobid")
	}
	info, err := os.Stat(operands[0])
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%.200s is not a plain file; pack a folder with tar first", operands[0])
	}
	source, err := os.Open(operands[0])
	if err != nil {
		return err
	}
	defer source.Close()

	caller := &launch.Caller{Process: p, Quiet: !s.verbose, Verbose: s.verbose}
	j, shape, err := s.target(caller)
	if err != nil {
		return err
	}
	caller.Catch()()
	step, tasks, err := caller.Enter(j, p.Name, shape, s.command(j, info, operands[1]))
	if err != nil {
		return err
	}
	return step.Launch(&launch.Plan{
		Launch: tasks, Stdin: io.LimitReader(source, info.Size()), Stdout: launch.Sink{Writer: p.Stdout}, Stderr: launch.Sink{Writer: p.Stderr},
		Interrupt: launch.Quit, SilentExits: true,
	})
}

// target finds the job, and lays one task on each node that gets the file.
func (s *settings) target(c *launch.Caller) (*job.Job, *job.StepShape, error) {
	refs, err := slurm.ParseStepRefs(s.job)
	if err != nil || len(refs) != 1 {
		return nil, nil, cmp.Or(err, errors.New("--jobid: name one job"))
	}
	shape := &job.StepShape{TasksPerNode: 1, RequiredNodes: s.nodes}
	j, err := c.FindJob(refs[0].Job)
	switch {
	case err != nil || s.nodes != "":
	case refs[0].Step == slurm.BatchStep:
		shape.RequiredNodes = j.Allocation.Head()
	case refs[0].Step != slurm.WholeJob:
		var step *job.Step
		if step, err = c.FindStep(refs[0]); err == nil {
			shape.RequiredNodes = hostlist.Fold(step.Nodes())
		}
	}
	return j, shape, err
}

// command is what each node runs.
func (s *settings) command(j *job.Job, source os.FileInfo, destination string) []string {
	var accessed, modified string
	if stat := source.Sys().(*syscall.Stat_t); s.preserve {
		accessed, modified = fmt.Sprintf("@%d.%09d", stat.Atim.Sec, stat.Atim.Nsec), fmt.Sprintf("@%d.%09d", stat.Mtim.Sec, stat.Mtim.Nsec)
	}
	destination = job.ExpandPattern(destination, func(letter byte) (string, bool) {
		if strings.IndexByte("jAaux", letter) < 0 {
			return "", false
		}
		return j.PatternField(letter)
	})
	if !filepath.IsAbs(destination) {
		destination = "./" + destination // and so no option
	}
	return []string{
		"/bin/sh", "-c", receiver, "sbcast", destination, source.Name(),
		fmt.Sprint(source.Size()), fmt.Sprintf("%o", source.Mode().Perm()), fmt.Sprint(s.force), accessed, modified,
	}
}
