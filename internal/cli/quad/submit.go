package quad

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
	"quad/internal/cli/submit"
	"quad/internal/job"
	"quad/internal/timespec"
)

// script runs its arguments as a command. No shell ever reads them, so they
// reach the command exactly as they were given.
const script = "#!/bin/sh\nexec \"$@\"\n"

// plainFlags are run's names for options that sbatch has too.
var plainFlags = [...]struct{ name, short, slurm, help string }{
	{"cpus", "c", "cpus-per-task", "the `number` of CPUs (default 1)"},
	{"memory", "m", "mem", "the `size` of memory, such as 500M or 4G (default: the partition's)"},
	{"gpus", "g", "gpus-per-node", "the `number` of GPUs, or TYPE:NUMBER"},
	{"time", "t", "time", "the `limit` on running time, such as 30m, 2h, 1d or 1:30:00 (default: the partition's)"},
	{"partition", "p", "partition", "the `partition` to run in"},
	{"name", "n", "job-name", "the job's `name` (default: the command's)"},
	{"account", "", "account", "the `account` to record the job under"},
}

// plainName lets sbatch's name stand for a flag, since the controller's advice
// uses those.
func plainName(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	for _, plain := range plainFlags {
		if name == plain.slurm {
			return pflag.NormalizedName(plain.name)
		}
	}
	return pflag.NormalizedName(name)
}

type runFlags struct {
	array          string
	atOnce         uint32
	output, errors string
	detach         bool
}

// newSubmission builds the request to run a command, from the flags and the process.
func newSubmission(p *cli.Process, command *cobra.Command, f *runFlags, args []string) (*api.SubmitRequest, error) {
	r := request.New()
	var uses []option.Use[request.Request]
	for _, plain := range plainFlags {
		flag := command.Flags().Lookup(plain.name)
		if !flag.Changed {
			continue
		}
		at := slices.IndexFunc(request.Options, func(o option.Option[request.Request]) bool { return o.Long == plain.slurm })
		use := option.Use[request.Request]{Option: &request.Options[at], Value: flag.Value.String(), Written: "--" + plain.name}
		if plain.name == "time" {
			use.Value = slurmDuration(use.Value)
		}
		uses = append(uses, use)
	}
	if _, err := option.Apply(r, uses); err != nil {
		return nil, err
	}
	warnings, err := r.Finish()
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		p.Warn("%s", warning)
	}
	if err := f.setArray(r.Submit); err != nil {
		return nil, err
	}
	if err := submit.Capture(p, r.Launch, r.Limits); err != nil {
		return nil, err
	}
	r.Spec.Name = cmp.Or(r.Spec.Name, filepath.Base(args[0]))
	r.Spec.Arguments, r.Launch.Stdout, r.Launch.Stderr = args, f.output, f.errors
	r.Spec.SubmitLine = submit.Line(p)
	r.Submit.Script = []byte(script)
	r.Submit.Environment, err = submit.Environment(p.Env, r.Variables...)
	return r.Submit, err
}

func (f *runFlags) setArray(submission *api.SubmitRequest) (err error) {
	switch {
	case f.array == "" && f.atOnce > 0:
		return errors.New("--at-once limits the tasks of an array; give --array too")
	case f.array == "":
		return nil
	case strings.Contains(f.array, "%"):
		return errors.New("--array takes only indexes; limit how many run with --at-once")
	}
	if submission.Tasks, err = job.ParseIndexes(f.array); err != nil {
		return fmt.Errorf("--array: %w", err)
	}
	submission.Spec.Array = &job.Array{Throttle: f.atOnce}
	return nil
}

// slurmDuration rewrites "90s", "1h30m" or "2d" in Slurm's form, and leaves
// anything else to be read as Slurm's.
func slurmDuration(text string) string {
	if days, isDays := strings.CutSuffix(text, "d"); isDays {
		if _, err := strconv.ParseUint(days, 10, 32); err == nil {
			return days + "-0"
		}
	}
	if length, err := time.ParseDuration(text); err == nil && length > 0 {
		return timespec.Long(max(int64(length/time.Second), 1))
	}
	return text
}
