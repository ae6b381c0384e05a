package sbatch

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
	"quad/internal/job"
)

// settings is what the options say.
type settings struct {
	*request.Request
	export     request.Export
	exportFile string
	// wrap is the command that stands for a script, if one does.
	wrap *string

	ignorePBS, parsable, quiet, verbose, wait bool
}

// options is every option of sbatch.
func options() option.Table[settings] {
	table := append(make(option.Table[settings], 0, len(batchOptions)+len(request.Options)), batchOptions...)
	return option.Embed(table, request.Options, func(s *settings) *request.Request { return s.Request })
}

var batchOptions = option.Table[settings]{
	{Long: "wrap", Arg: "COMMAND", Help: "run this shell command, in place of a script",
		Set: func(s *settings, v string) error { s.wrap = &v; return nil }},
	{Long: "array", Short: 'a', Arg: "INDEXES[%N]", Env: "SBATCH_ARRAY_INX", Help: "run once for each index, N at a time: 0-99%10",
		Set: (*settings).setArray},
	{Long: "output", Short: 'o', Arg: "FILE", Env: "SBATCH_OUTPUT", Help: "the log (slurm-%j.out); %j is the job's ID and %x its name",
		Set: func(s *settings, v string) error { return setFile(&s.Launch.Stdout, v) }},
	{Long: "error", Short: 'e', Arg: "FILE", Env: "SBATCH_ERROR", Help: "send standard error here, not to the log",
		Set: func(s *settings, v string) error { return setFile(&s.Launch.Stderr, v) }},
	{Long: "input", Short: 'i', Arg: "FILE", Env: "SBATCH_INPUT", Help: "read standard input from here",
		Set: func(s *settings, v string) error { return setFile(&s.Launch.Stdin, v) }},
	{Long: "open-mode", Arg: "append|truncate", Env: "SBATCH_OPEN_MODE", Help: "what happens to a log that exists",
		Set: func(s *settings, v string) error { return s.SetOpenMode(v) }},
	{Long: "export", Arg: "LIST", Env: "SBATCH_EXPORT", Help: "the variables to pass on: ALL, NONE, NIL or NAME[=VALUE],...",
		Set: func(s *settings, v string) (err error) { s.export, err = request.ParseExport(v); return err }},
	{Long: "export-file", Arg: "FILE|FD", Help: "pass on this file's variables, each ended by a zero byte",
		Set: func(s *settings, v string) error { return request.SetText(&s.exportFile, v) }},
	{Long: "get-user-env", Arg: "L", Optional: true, Env: "SBATCH_GET_USER_ENV", Help: "start from the login environment",
		Set: func(s *settings, v string) error {
			if mode := strings.ToUpper(strings.TrimLeft(v, "0123456789")); mode != "" && mode != "L" && mode != "S" {
				return fmt.Errorf("%.40q is not a timeout or a mode; leave the value out", v)
			}
			return request.Switch(&s.Launch.LoginEnvironment)
		}},
	{Long: "requeue", Env: "SBATCH_REQUEUE", Help: "allow the job to be run again from its start",
		Set: func(s *settings, _ string) error { s.Details.Requeue = new(true); return nil }},
	{Long: "no-requeue", Env: "SBATCH_NO_REQUEUE", Help: "never run the job again",
		Set: func(s *settings, _ string) error { s.Details.Requeue = new(false); return nil }},
	{Long: "ignore-pbs", Env: "SBATCH_IGNORE_PBS", Help: "treat #PBS and #BSUB lines as comments",
		Set: func(s *settings, _ string) error { return request.Switch(&s.ignorePBS) }},
	{Long: "wait", Short: 'W', Env: "SBATCH_WAIT", Help: "wait for the job to end, and exit with its status",
		Set: func(s *settings, _ string) error { return request.Switch(&s.wait) }},
	{Long: "parsable", Help: "print only the job's ID",
		Set: func(s *settings, _ string) error { return request.Switch(&s.parsable) }},
	{Long: "quiet", Short: 'Q', Help: "print only errors and warnings",
		Set: func(s *settings, _ string) error { return request.Switch(&s.quiet) }},
	{Long: "verbose", Short: 'v', Env: "SBATCH_DEBUG", Help: "list the options given, and where each came from",
		Set: func(s *settings, _ string) error { return request.Switch(&s.verbose) }},
	{Long: "batch", Arg: "FEATURES", Env: "SBATCH_BATCH", Refuse: "the script runs on the job's first node; use --constraint"},
}

func (s *settings) setArray(value string) (err error) {
	list, limit, throttled := strings.Cut(value, "%")
	if strings.HasPrefix(list, "[") && strings.HasSuffix(limit, "]") {
		list, limit = list+"]", strings.TrimSuffix(limit, "]")
	}
	s.Spec.Array = &job.Array{}
	if throttled {
		n, err := strconv.ParseUint(limit, 10, 31)
		if err != nil {
			return fmt.Errorf("%.40q is not a number of tasks to run at once; write it like 0-99%%10", limit)
		}
		s.Spec.Array.Throttle = uint32(n)
	}
	s.Submit.Tasks, err = job.ParseIndexes(list)
	return err
}

func setFile(field *string, value string) error {
	if strings.EqualFold(value, "none") {
		value = os.DevNull
	} else if strings.HasSuffix(value, "/") {
		return fmt.Errorf("%.80q is a folder; name a file in it, such as %.80s%%j.out", value, value)
	}
	return request.SetText(field, value)
}
