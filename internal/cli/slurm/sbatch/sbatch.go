// Package sbatch is the command that submits a script. It reads the script, its
// directives, the SBATCH_* variables and the command line into one request, and
// sends that in one round trip.
package sbatch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// Command is sbatch.
var Command = cli.Command{
	Name:      "sbatch",
	Summary:   "Submit a batch script",
	Run:       run,
	Reference: func() []cli.Section { return []cli.Section{{Title: "Options", Entries: options().Docs()}} },
}

const usage = `Usage: sbatch [OPTION...] [SCRIPT [ARGUMENT...]]

Submits a script, or standard input, as a job. Options may also stand at the top
of the script, on lines that begin with #SBATCH.

Examples:
  sbatch job.sh
  sbatch --time=1:00:00 --cpus-per-task=4 --mem=8G job.sh input.dat
  sbatch --array=1-100%10 --wrap 'python fit.py $SLURM_ARRAY_TASK_ID'`

func run(p *cli.Process) error {
	s, err := prepare(p)
	if err == nil {
		err = send(p, s)
	}
	return request.ErrorStatus(p, "SLURM_EXIT_ERROR", err)
}

// prepare builds the whole request, without calling the controller.
func prepare(p *cli.Process) (*settings, error) {
	syntax := slurm.Syntax[settings]{Usage: usage, Options: options(), Order: option.OptionsFirst}
	uses, operands, err := syntax.Scan(p)
	if err != nil {
		return nil, err
	}
	// The command line says where the script is, and its mistakes should not
	// wait for standard input to end. It is applied again after the directives.
	early := &settings{Request: request.New()}
	if _, err := option.Apply(early, slices.DeleteFunc(slices.Clone(uses), readsFile)); err != nil {
		return nil, err
	}
	script, err := findScript(p, early, operands)
	if err != nil {
		return nil, err
	}
	r := reader{settings: &settings{Request: request.New(), wrap: early.wrap}, table: syntax.Options}
	if err := r.read(p, script, uses); err != nil {
		return nil, err
	}
	r.report(p)
	return r.settings, r.complete(p, script, operands)
}

// readsFile reports whether an option may read a file, which if it is a pipe
// can be done only once.
func readsFile(use option.Use[settings]) bool {
	return use.Long == "nodefile" || use.Long == "nodelist" || use.Long == "exclude"
}

func findScript(p *cli.Process, s *settings, operands []string) (*script, error) {
	switch {
	case len(operands) > 0 && operands[0] == ":":
		return nil, errors.New(request.NoHeterogeneousJobs)
	case s.wrap != nil && len(operands) > 0:
		return nil, fmt.Errorf("--wrap takes no script or arguments, but %.40q follows; quote the whole command, as in --wrap 'echo hello'", operands[0])
	case s.wrap != nil:
		return wrapScript(*s.wrap), nil
	case len(operands) == 0:
		return readStdin(p)
	}
	return readFile(p, operands[0], s.Launch.WorkDir)
}

// complete adds to the request what the options do not give.
func (s *settings) complete(p *cli.Process, script *script, operands []string) (err error) {
	if err := submit.Capture(p, s.Launch, s.Limits); err != nil {
		return err
	}
	if script.path != "" {
		s.Launch.Command, s.Spec.Arguments = submit.Absolute(s.Launch.SubmitDir, script.path), operands[1:]
	}
	s.Spec.Name = cmp.Or(s.Spec.Name, script.jobName)
	s.Spec.SubmitLine = submit.Line(p)
	s.Launch.LoginEnvironment = s.Launch.LoginEnvironment || s.export.Login
	s.Submit.Script = script.text
	if size := s.Spec.SizeVT(); size > job.MaxSpecBytes {
		return fmt.Errorf("the arguments and options come to %d bytes, over the limit of %d; put long lists in a file that the job reads", size, job.MaxSpecBytes)
	}
	s.Submit.Environment, err = s.environment(p)
	return err
}

func send(p *cli.Process, s *settings) error {
	if err := request.CheckClusters(p, s.Clusters); err != nil {
		return fmt.Errorf("Batch job submission failed: %w", err)
	}
	reply, err := p.Client().Submit(s.Submit)
	if err != nil {
		return fmt.Errorf("Batch job submission failed: %w", err)
	}
	// Warnings come first: some tools take the last word of both streams as the ID.
	for _, warning := range reply.Warnings {
		p.Warn("%s", warning)
	}
	if s.Submit.TestOnly {
		request.ReportEstimate(p, reply)
		return nil
	}
	if err := s.announce(p, reply); err != nil || !s.wait {
		return err
	}
	progress, err := p.Client().Wait(&job.Ref{Id: reply.Id}, nil)
	if err != nil {
		return fmt.Errorf("job %d was submitted, but waiting for it failed: %w", reply.Id, err)
	}
	if progress.ExitStatus != 0 {
		return cli.Exit(progress.ExitStatus)
	}
	return nil
}

func (s *settings) announce(p *cli.Process, reply *api.SubmitReply) error {
	if s.quiet {
		return nil
	}
	line, beforeCluster := "Submitted batch job ", " on cluster "
	if s.parsable {
		line, beforeCluster = "", ";"
	}
	if line += strconv.FormatUint(reply.Id, 10); s.Clusters != "" {
		line += beforeCluster + reply.Cluster
	}
	if _, err := io.WriteString(p.Stdout, line+"\n"); err != nil {
		return fmt.Errorf("job %d was submitted, but its ID could not be printed: %w", reply.Id, err)
	}
	return nil
}
