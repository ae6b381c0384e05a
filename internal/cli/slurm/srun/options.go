package srun

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"quad/internal/cli/launch"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
	"quad/internal/job"
	"quad/internal/mpi/mpikind"
)

// settings is what the options say.
type settings struct {
	request.Interactive
	export request.Export
	mpi    mpikind.Kind
	// listMPI asks for the kinds of MPI, and for no step.
	listMPI   bool
	relative  *uint32
	wait      time.Duration
	interrupt launch.Interrupt

	prolog, epilog, taskProlog, taskEpilog string

	exact, overlap, external, interactive bool
	label, unbuffered, pty                bool
	killOnBadExit, multiProg, preserveEnv bool
}

// options is every option of srun.
func options() option.Table[settings] {
	return request.Extend(ownOptions, func(s *settings) *request.Interactive { return &s.Interactive }, "SLURM_", map[string]string{
		"nodes": "SLURM_JOB_NUM_NODES", "ntasks": "SLURM_NTASKS", "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
		"ntasks-per-socket": "SLURM_NTASKS_PER_SOCKET", "ntasks-per-core": "SLURM_NTASKS_PER_CORE", "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
		"cpus-per-task": "SRUN_CPUS_PER_TASK", "cpu-bind": "SLURM_CPU_BIND", "cpu-freq": "SLURM_CPU_FREQ_REQ", "chdir": "SLURM_REMOTE_CWD",
		"dependency": "SLURM_DEPENDENCY", "container": "SRUN_CONTAINER", "container-id": "SRUN_CONTAINER_ID",
	})
}

var ownOptions = option.Table[settings]{
	// The step's part of its job.
	{Long: "jobid", Arg: "JOB", Env: "SLURM_JOB_ID", Help: "run in this job, and not in a new one",
		Set: func(_ *settings, v string) error { _, err := job.ParseRef(v); return err }},
	{Long: "exact", Env: "SLURM_EXACT", Help: "hold only the CPUs that the tasks need, so that steps run side by side",
		Set: func(s *settings, _ string) error { return request.Switch(&s.exact) }},
	{Long: "whole", Help: "hold all of the job's CPUs on each node, which undoes --exact",
		Set: func(s *settings, _ string) error { s.exact = false; return nil }},
	{Long: "overlap", Env: "SLURM_OVERLAP", Help: "share CPUs, memory and GPUs with the job's other steps",
		Set: func(s *settings, _ string) error { return request.Switch(&s.overlap) }},
	{Long: "external-launcher", Help: "start the daemons of mpirun, which get all that the job has on each node",
		Set: func(s *settings, _ string) error { return request.Switch(&s.external) }},
	{Long: "interactive", Help: "start one task, such as a shell, that holds nothing against other steps",
		Set: func(s *settings, _ string) error { return request.Switch(&s.interactive) }},
	{Long: "relative", Short: 'r', Arg: "N", Help: "begin at this node of the job, counting from 0",
		Set: func(s *settings, v string) error {
			n, err := strconv.ParseUint(v, 10, 31)
			if s.relative = new(uint32(n)); err != nil {
				return fmt.Errorf("%.40q is not the number of a node, counting from 0", v)
			}
			return nil
		}},

	// The tasks.
	{Long: "multi-prog", Help: `the command is a file of lines such as "0-3 ./worker %t"`,
		Set: func(s *settings, _ string) error { return request.Switch(&s.multiProg) }},
	{Long: "mpi", Arg: "KIND", Env: "SLURM_MPI_TYPE", Help: "how MPI ranks find each other: pmix, pmi2, none, or list",
		Set: func(s *settings, v string) (err error) {
			if s.listMPI = v == "list"; !s.listMPI {
				s.mpi, err = mpikind.Parse(v)
			}
			return err
		}},
	{Long: "export", Arg: "LIST", Env: "SLURM_EXPORT_ENV", Help: "the variables to pass on: ALL, NONE or NAME[=VALUE],...",
		Set: func(s *settings, v string) (err error) { s.export, err = request.ParseExport(v); return err }},
	{Long: "preserve-env", Short: 'E', Help: "leave SLURM_NTASKS and SLURM_NNODES as they are",
		Set: func(s *settings, _ string) error { return request.Switch(&s.preserveEnv) }},
	{Long: "prolog", Arg: "PROGRAM", Env: "SLURM_PROLOG", Help: "run this here before the tasks, with the command as its arguments",
		Set: func(s *settings, v string) error { return setHook(&s.prolog, v) }},
	{Long: "epilog", Arg: "PROGRAM", Env: "SLURM_EPILOG", Help: "run this here after them",
		Set: func(s *settings, v string) error { return setHook(&s.epilog, v) }},
	{Long: "task-prolog", Arg: "PROGRAM", Env: "SLURM_TASK_PROLOG", Help: `run this before each task; it may print "export NAME=value"`,
		Set: func(s *settings, v string) error { return setHook(&s.taskProlog, v) }},
	{Long: "task-epilog", Arg: "PROGRAM", Env: "SLURM_TASK_EPILOG", Help: "run this after each task",
		Set: func(s *settings, v string) error { return setHook(&s.taskEpilog, v) }},

	// Their streams.
	{Long: "output", Short: 'o', Arg: "FILE|TASK|none", Env: "SLURM_STDOUTMODE", Help: "where output goes; %t makes a file for each task, %N for each node",
		Set: func(s *settings, v string) error { return request.SetText(&s.Launch.Stdout, v) }},
	{Long: "error", Short: 'e', Arg: "FILE|TASK|none", Env: "SLURM_STDERRMODE", Help: "where standard error goes, if not with the output",
		Set: func(s *settings, v string) error { return request.SetText(&s.Launch.Stderr, v) }},
	{Long: "input", Short: 'i', Arg: "FILE|TASK|none", Env: "SLURM_STDINMODE", Help: "what tasks read, or which one reads standard input",
		Set: func(s *settings, v string) error { return request.SetText(&s.Launch.Stdin, v) }},
	{Long: "open-mode", Arg: "append|truncate", Env: "SLURM_OPEN_MODE", Help: "what happens to an output file that exists",
		Set: func(s *settings, v string) error { return s.SetOpenMode(v) }},
	{Long: "label", Short: 'l', Env: "SLURM_LABELIO", Help: "put the task's rank before each line",
		Set: func(s *settings, _ string) error { return request.Switch(&s.label) }},
	{Long: "unbuffered", Short: 'u', Env: "SLURM_UNBUFFEREDIO", Help: "pass output on as it comes, not in whole lines",
		Set: func(s *settings, _ string) error { return request.Switch(&s.unbuffered) }},
	{Long: "pty", Help: "join this terminal to task 0, as for a shell",
		Set: func(s *settings, _ string) error { return request.Switch(&s.pty) }},

	// Their end.
	{Long: "kill-on-bad-exit", Short: 'K', Arg: "0|1", Optional: true, Env: "SLURM_KILL_BAD_EXIT", Help: "end all tasks when one fails",
		Set: func(s *settings, v string) error {
			if s.killOnBadExit = v != "0"; v != "" && v != "0" && v != "1" {
				return fmt.Errorf("%.40q is neither 0 nor 1", v)
			}
			return nil
		}},
	{Long: "wait", Short: 'W', Arg: "SECONDS", Env: "SLURM_WAIT", Help: "end all tasks this long after the first ends; 0 for never",
		Set: func(s *settings, v string) (err error) { s.wait, err = request.ParseSeconds(v); return err }},
	{Long: "disable-status", Short: 'X', Env: "SLURM_DISABLE_STATUS", Help: "pass Ctrl-C on to the tasks",
		Set: func(s *settings, _ string) error { s.interrupt = launch.Forward; return nil }},
	{Long: "quit-on-interrupt", Help: "end the tasks on the first Ctrl-C",
		Set: func(s *settings, _ string) error { s.interrupt = launch.Quit; return nil }},

	// Hints.
	{Long: "msg-timeout", Arg: "SECONDS", Note: "srun waits for as long as a node or the controller may come back"},
	{Long: "threads", Short: 'T', Arg: "N", Env: "SLURM_THREADS", Note: "all nodes are started at once"},
	{Long: "slurmd-debug", Arg: "LEVEL", Note: "a node always says why a task did not start"},
	{Long: "compress", Arg: "TYPE", Optional: true, Env: "SLURM_COMPRESS", Note: "nothing is compressed"},
	{Long: "mem-bind", Arg: "TYPE", Env: "SLURM_MEM_BIND", Note: "the kernel gives each task the memory nearest to its CPUs"},
	{Long: "accel-bind", Arg: "FLAGS", Note: "devices are chosen without regard to the nearest CPU"},
	{Long: "resv-ports", Arg: "N", Optional: true, Env: "SLURM_RESV_PORTS", Note: "MPI libraries find ports of their own"},

	// Not supported.
	{Long: "bcast", Arg: "PATH", Optional: true, Env: "SLURM_BCAST", Refuse: noBroadcast},
	{Long: "bcast-exclude", Arg: "PATHS", Refuse: noBroadcast},
	{Long: "send-libs", Arg: "yes|no", Optional: true, Refuse: noBroadcast},
	{Long: "het-group", Aliases: []string{"pack-group"}, Arg: "LIST", Refuse: "there are no heterogeneous jobs; use --multi-prog, or steps side by side"},
	{Long: "no-allocate", Short: 'Z', Refuse: "every task runs in a job; remove the option"},
	{Long: "wait-for-children", Refuse: "a task ends with its first process; end its script with \"wait\""},
}

const noBroadcast = "srun copies no programs; run sbcast first"

func setHook(field *string, value string) error {
	switch value {
	case "":
		return errors.New("no program is named; give one, or none")
	case "none":
		value = ""
	}
	return request.SetText(field, value)
}
