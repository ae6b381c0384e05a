package request

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/submit"
	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// Options is the options that ask for an allocation. The variables are sbatch's.
// Each entry is a constant, so that the table costs nothing at start-up.
var Options = option.Table[Request]{
	// Who, where and when.
	{Long: "job-name", Short: 'J', Arg: "NAME", Env: "SBATCH_JOB_NAME", Help: "name the job",
		Set: func(r *Request, v string) error { return SetText(&r.Spec.Name, v) }},
	{Long: "partition", Short: 'p', Arg: "LIST", Env: "SBATCH_PARTITION", Help: "run in whichever of these partitions has room first",
		Set: func(r *Request, v string) error { r.Spec.Partitions = slurm.List(v); return nil }},
	{Long: "account", Short: 'A', Arg: "NAME", Env: "SBATCH_ACCOUNT", Help: "record the job under this account",
		Set: func(r *Request, v string) error { return SetText(&r.Spec.Account, v) }},
	{Long: "qos", Short: 'q', Arg: "NAME", Env: "SBATCH_QOS", Help: "record the job under this quality of service",
		Set: func(r *Request, v string) error { return SetText(&r.Spec.Qos, v) }},
	{Long: "reservation", Arg: "NAME", Env: "SBATCH_RESERVATION", Help: "run in this reservation",
		Set: func(r *Request, v string) error { return SetText(&r.Shape.Reservation, v) }},
	{Long: "clusters", Short: 'M', Aliases: []string{"cluster"}, Arg: "NAME", Env: "SBATCH_CLUSTERS", Help: "this cluster's name, or all",
		Set: func(r *Request, v string) error { return SetText(&r.Clusters, v) }},
	{Long: "time", Short: 't', Arg: "TIME", Env: "SBATCH_TIMELIMIT", Help: "the time limit: minutes, H:M:S or D-H:M:S",
		Set: func(r *Request, v string) (err error) { r.Spec.TimeLimit, err = timespec.ParseLimit(v); return err }},
	{Long: "time-min", Arg: "TIME", Help: "accept a limit as short as this, to start sooner",
		Set: func(r *Request, v string) (err error) {
			if r.Shape.TimeMin, err = timespec.ParseLimit(v); r.Shape.TimeMin == timespec.Unlimited {
				r.Shape.TimeMin = 0
			}
			return err
		}},
	{Long: "begin", Short: 'b', Arg: "WHEN", Help: "start no sooner: 16:00, now+1hour, 2027-03-04T05:06",
		Set: func(r *Request, v string) error { return setFuture(&r.Submit.BeginAt, v) }},
	{Long: "deadline", Arg: "WHEN", Help: "drop the job once it cannot end by then",
		Set: func(r *Request, v string) error { return setFuture(&r.Details.Deadline, v) }},
	{Long: "dependency", Short: 'd', Arg: "LIST", Help: "wait for other jobs: afterok:ID, afterany:ID, singleton",
		Set: (*Request).setDependencies},
	{Long: "kill-on-invalid-dep", Arg: "yes|no", Help: "cancel the job once its dependencies can never be met",
		Set: func(r *Request, v string) error {
			if r.Details.KillOnInvalidDependency = strings.EqualFold(v, "yes"); !r.Details.KillOnInvalidDependency && !strings.EqualFold(v, "no") {
				return fmt.Errorf("%.40q is neither yes nor no", v)
			}
			return nil
		}},
	{Long: "hold", Short: 'H', Help: `hold the job until "scontrol release"`,
		Set: func(r *Request, _ string) error { return Switch(&r.Submit.Hold) }},
	{Long: "nice", Arg: "N", Optional: true, Help: "let other jobs go first (100 unless given)",
		Set: (*Request).setNice},
	{Long: "test-only", Help: "say when and where the job would start, and submit nothing",
		Set: func(r *Request, _ string) error { return Switch(&r.Submit.TestOnly) }},

	// Nodes, tasks and CPUs.
	{Long: "nodes", Short: 'N', Arg: "MIN[-MAX]", Help: "the number of nodes",
		Set: func(r *Request, v string) (err error) {
			r.Shape.MinNodes, r.Shape.MaxNodes, err = ParseNodes(v)
			return err
		}},
	{Long: "use-min-nodes", Env: "SBATCH_USE_MIN_NODES", Help: "take the low end of a range of nodes",
		Set: func(r *Request, _ string) error { return Switch(&r.useMinNodes) }},
	{Long: "ntasks", Short: 'n', Arg: "N", Help: "the number of tasks, such as MPI ranks",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.Tasks, v) }},
	{Long: "ntasks-per-node", Aliases: []string{"tasks-per-node"}, Arg: "N", Help: "tasks on each node",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.TasksPerNode, v) }},
	{Long: "ntasks-per-socket", Arg: "N", Help: "the most tasks on each socket",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.TasksPerSocket, v) }},
	{Long: "ntasks-per-core", Arg: "N", Help: "the most tasks on each core",
		Set: func(r *Request, v string) error {
			r.pass("SLURM_NTASKS_PER_CORE", v)
			return setCount(&r.tasksPerCore, v)
		}},
	{Long: "cpus-per-task", Short: 'c', Arg: "N", Help: "CPUs for each task's threads",
		Set: (*Request).setCPUsPerTask},
	{Long: "mincpus", Arg: "N", Help: "the fewest CPUs on each node",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.MinCpusPerNode, v) }},
	{Long: "overcommit", Short: 'O', Env: "SBATCH_OVERCOMMIT", Help: "let the job's tasks share CPUs",
		Set: func(r *Request, _ string) error { return Switch(&r.Shape.Overcommit) }},
	{Long: "exclusive", Arg: "user", Optional: true, Env: "SBATCH_EXCLUSIVE", Help: "share nodes with no other job, or no other user",
		Set: (*Request).setExclusive},
	{Long: "oversubscribe", Short: 's', Help: "share nodes with other jobs, which undoes --exclusive",
		Set: func(r *Request, _ string) error { return r.setExclusive("oversubscribe") }},

	// Memory, GPUs and other resources.
	{Long: "mem", Arg: "SIZE", Env: "SBATCH_MEM_PER_NODE", Help: "memory on each node, such as 500M or 4G; 0 for all of it",
		Set: func(r *Request, v string) error { return r.setMemory("--mem", job.MemoryBasis_PER_NODE, v) }},
	{Long: "mem-per-cpu", Arg: "SIZE", Env: "SBATCH_MEM_PER_CPU", Help: "memory for each CPU",
		Set: func(r *Request, v string) error { return r.setMemory("--mem-per-cpu", job.MemoryBasis_PER_CPU, v) }},
	{Long: "mem-per-gpu", Arg: "SIZE", Env: "SBATCH_MEM_PER_GPU", Help: "memory for each GPU",
		Set: func(r *Request, v string) error { return r.setMemory("--mem-per-gpu", job.MemoryBasis_PER_GPU, v) }},
	{Long: "gres", Arg: "gpu[:TYPE][:N]", Env: "SBATCH_GRES", Help: "GPUs on each node",
		Set: func(r *Request, v string) (err error) { r.gres, err = ParseGres(v); return err }},
	{Long: "gpus", Short: 'G', Arg: "[TYPE:]N", Env: "SBATCH_GPUS", Help: "GPUs in all",
		Set: func(r *Request, v string) (err error) { r.gpus, err = ParseGPUs(v); return err }},
	{Long: "gpus-per-node", Arg: "[TYPE:]N", Env: "SBATCH_GPUS_PER_NODE", Help: "GPUs on each node",
		Set: func(r *Request, v string) error { return r.passGPUs("SLURM_GPUS_PER_NODE", &r.gpusPerNode, v) }},
	{Long: "gpus-per-socket", Arg: "[TYPE:]N", Env: "SBATCH_GPUS_PER_SOCKET", Help: "GPUs for each of --sockets-per-node",
		Set: func(r *Request, v string) error { return r.passGPUs("SLURM_GPUS_PER_SOCKET", &r.gpusPerSocket, v) }},
	{Long: "gpus-per-task", Arg: "[TYPE:]N", Env: "SBATCH_GPUS_PER_TASK", Help: "GPUs for each task",
		Set: func(r *Request, v string) (err error) { r.gpusPerTask, err = ParseGPUs(v); return err }},
	{Long: "gpu-memory", Arg: "SIZE", Env: "SBATCH_GPU_MEMORY", Help: "the smallest GPUs with this much memory each; one unless a count is given",
		Set: (*Request).setGPUMemory},
	{Long: "cpus-per-gpu", Arg: "N", Env: "SBATCH_CPUS_PER_GPU", Help: "CPUs for each GPU",
		Set: (*Request).setCPUsPerGPU},
	{Long: "ntasks-per-gpu", Arg: "N", Help: "tasks for each GPU",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.TasksPerGpu, v) }},
	{Long: "tres-per-task", Arg: "LIST", Env: "SBATCH_TRES_PER_TASK", Help: "CPUs and GPUs for each task: cpu=4,gres/gpu=1",
		Set: (*Request).setPerTask},
	{Long: "tmp", Arg: "SIZE", Help: "use only nodes with this much temporary disk",
		Set: func(r *Request, v string) (err error) { r.Shape.TmpDisk, err = resource.ParseMemory(v); return err }},
	{Long: "licenses", Short: 'L', Arg: "NAME[:N],...", Help: "licences that the job needs",
		Set: func(r *Request, v string) (err error) { r.Shape.Licenses, err = ParseLicenses(v); return err }},

	// Which nodes.
	{Long: "constraint", Short: 'C', Arg: "FEATURES", Env: "SBATCH_CONSTRAINT", Help: `use only nodes with these features: "(intel|amd)&ib"`,
		Set: func(r *Request, v string) error { return SetText(&r.Shape.Constraint, v) }},
	{Long: "prefer", Arg: "FEATURES", Help: "use nodes with these features, if some are free",
		Set: func(r *Request, v string) error { return SetText(&r.Shape.Prefer, v) }},
	{Long: "nodelist", Short: 'w', Arg: "NODES", Help: "use these nodes",
		Set: func(r *Request, v string) error { return setHosts(&r.Shape.RequiredNodes, v, ParseHosts) }},
	{Long: "nodefile", Short: 'F', Arg: "FILE", Help: "use the nodes that this file names",
		Set: func(r *Request, v string) error { return setHosts(&r.Shape.RequiredNodes, v, readHosts) }},
	{Long: "exclude", Short: 'x', Arg: "NODES", Help: "avoid these nodes",
		Set: func(r *Request, v string) error { return setHosts(&r.Shape.ExcludedNodes, v, ParseHosts) }},
	{Long: "contiguous", Help: "use consecutive nodes",
		Set: func(r *Request, _ string) error { return Switch(&r.Shape.Contiguous) }},
	{Long: "spread-job", Env: "SBATCH_SPREAD_JOB", Help: "use as many nodes as the job may",
		Set: func(r *Request, _ string) error { return Switch(&r.Shape.Spread) }},
	{Long: "sockets-per-node", Arg: "N", Help: "use only nodes with at least this many sockets",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.SocketsPerNode, v) }},
	{Long: "cores-per-socket", Arg: "N", Help: "use only nodes with at least this many cores to a socket",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.CoresPerSocket, v) }},
	{Long: "threads-per-core", Arg: "N", Env: "SBATCH_THREADS_PER_CORE", Help: "use this many hardware threads of each core",
		Set: func(r *Request, v string) error { return setCount(&r.Shape.ThreadsPerCore, v) }},
	{Long: "extra-node-info", Short: 'B', Arg: "S[:C[:T]]", Help: "sockets, cores and threads in one option",
		Set: (*Request).setNodeInfo},
	{Long: "wait-all-nodes", Arg: "0|1", Env: "SBATCH_WAIT_ALL_NODES", Help: "either way, a job starts only on nodes that are ready",
		Set: func(_ *Request, v string) error {
			if v != "0" && v != "1" {
				return fmt.Errorf("%.40q is neither 0 nor 1", v)
			}
			return nil
		}},
	{Long: "no-kill", Short: 'k', Arg: "off", Optional: true, Env: "SBATCH_NO_KILL", Help: "only off: the failure of any node ends the job",
		Set: func(_ *Request, v string) error {
			if !strings.EqualFold(v, "off") && !strings.EqualFold(v, "no") {
				return errors.New("a job cannot outlive one of its nodes; remove the option, and use --requeue to run again after a failure")
			}
			return nil
		}},

	// How steps place their tasks.
	{Long: "hint", Arg: "HINT", Env: "SBATCH_HINT", Help: "nomultithread uses one hardware thread of each core",
		Set: (*Request).setHint},
	{Long: "distribution", Short: 'm', Arg: "METHOD", Env: "SBATCH_DISTRIBUTION", Help: "how steps deal out tasks; sets SLURM_DISTRIBUTION",
		Set: (*Request).setDistribution},
	{Long: "cpu-bind", Aliases: []string{"cpu_bind"}, Arg: "TYPE", Help: "how steps bind tasks to CPUs; sets SLURM_CPU_BIND",
		Set: func(r *Request, v string) error { return r.passBinding("SLURM_CPU_BIND", cpuBindings, v) }},
	{Long: "mem-bind", Arg: "TYPE", Env: "SBATCH_MEM_BIND", Help: "how steps bind tasks to memory; sets SLURM_MEM_BIND",
		Set: func(r *Request, v string) error { return r.passBinding("SLURM_MEM_BIND", memoryBindings, v) }},
	{Long: "gpu-bind", Arg: "TYPE", Env: "SBATCH_GPU_BIND", Help: "how steps bind tasks to GPUs; sets SLURM_GPU_BIND",
		Set: func(r *Request, v string) error { return r.passBinding("SLURM_GPU_BIND", gpuBindings, v) }},
	{Long: "tres-bind", Arg: "gres/gpu:TYPE", Env: "SBATCH_TRES_BIND", Help: "like --gpu-bind; sets SLURM_TRES_BIND",
		Set: (*Request).setResourceBinding},

	// While it runs.
	{Long: "chdir", Short: 'D', Arg: "FOLDER", Help: "start in this folder",
		Set: func(r *Request, v string) error { return SetText(&r.Launch.WorkDir, v) }},
	{Long: "propagate", Arg: "LIMITS", Optional: true, Help: "the ulimits to pass on: ALL, NONE or a list such as STACK,NOFILE",
		Set: func(r *Request, v string) (err error) {
			r.Limits, err = submit.ParseLimits(cmp.Or(v, "ALL"))
			return err
		}},
	{Long: "signal", Arg: "[B:]SIG[@SECONDS]", Env: "SBATCH_SIGNAL", Help: "warn the steps, or with B: the script, before the time limit",
		Set: func(r *Request, v string) (err error) { r.Launch.Warning, err = ParseWarning(v); return err }},

	// For the record.
	{Long: "comment", Arg: "TEXT", Help: "keep this text with the job",
		Set: func(r *Request, v string) error { return SetText(&r.Details.Comment, v) }},
	{Long: "extra", Arg: "TEXT", Help: "keep this text with the job too",
		Set: func(r *Request, v string) error { return SetText(&r.Details.Extra, v) }},
	{Long: "wckey", Arg: "KEY", Env: "SBATCH_WCKEY", Help: "record the job under this key",
		Set: func(r *Request, v string) error { return SetText(&r.Details.Wckey, v) }},
	{Long: "mail-type", Arg: "EVENTS", Help: "record which events to mail about, such as END,FAIL",
		Set: func(r *Request, v string) (err error) {
			r.Details.MailEvents, err = addMailEvents(r.Details.MailEvents, v)
			return err
		}},
	{Long: "mail-user", Arg: "ADDRESS", Help: "record where mail goes",
		Set: func(r *Request, v string) error { return SetText(&r.Details.MailUser, v) }},

	// Hints.
	{Long: "acctg-freq", Arg: "LIST", Env: "SBATCH_ACCTG_FREQ", Note: "usage is always recorded in full"},
	{Long: "profile", Arg: "LIST", Env: "SBATCH_PROFILE", Note: "no profiles are collected; seff shows what a job used"},
	{Long: "cpu-freq", Arg: "SPEED", Note: "CPUs run at the speed that the node sets"},
	{Long: "gpu-freq", Arg: "SPEED", Env: "SBATCH_GPU_FREQ", Note: "GPUs run at the speed that the node sets"},
	{Long: "power", Arg: "FLAGS", Env: "SBATCH_POWER", Note: "power is not managed"},
	{Long: "gres-flags", Arg: "FLAGS", Env: "SBATCH_GRES_FLAGS", Note: "CPUs are chosen without regard to the nearest GPU"},
	{Long: "switches", Arg: "N[@TIME]", Env: "SBATCH_REQ_SWITCH", Note: "nodes are chosen without regard to switches"},
	{Long: "network", Arg: "TYPE", Env: "SBATCH_NETWORK", Note: "the network is not set up for each job"},
	{Long: "delay-boot", Arg: "MINUTES", Env: "SBATCH_DELAY_BOOT", Note: "nodes are never rebooted for a job"},
	{Long: "stepmgr", Note: "there is no step manager to move"},

	// Not supported.
	{Long: "bb", Arg: "SPEC", Refuse: noBurstBuffers},
	{Long: "bbf", Arg: "FILE", Refuse: noBurstBuffers},
	{Long: "cluster-constraint", Arg: "FEATURES", Refuse: "there is one cluster; choose its nodes with --constraint"},
	{Long: "container", Arg: "BUNDLE", Env: "SBATCH_CONTAINER", Refuse: noContainers},
	{Long: "container-id", Arg: "NAME", Env: "SBATCH_CONTAINER_ID", Refuse: noContainers},
	{Long: "container-type", Arg: "TYPE", Refuse: noContainers},
	{Long: "core-spec", Short: 'S', Arg: "N", Env: "SBATCH_CORE_SPEC", Refuse: noSpecialCores},
	{Long: "thread-spec", Arg: "N", Env: "SBATCH_THREAD_SPEC", Refuse: noSpecialCores},
	{Long: "uid", Arg: "USER", Refuse: "a job runs as whoever submits it; submit it with runuser or sudo -u"},
	{Long: "gid", Arg: "GROUP", Refuse: "a job runs in its submitter's group; submit it with sg or after newgrp"},
	{Long: "mcs-label", Arg: "LABEL", Refuse: "there are no security labels; keep other users off the nodes with --exclusive=user"},
	{Long: "mem-update", Arg: "MARGIN@DELAY", Refuse: "a running job's memory does not shrink; set --mem from what seff shows"},
	{Long: "oom-kill-step", Arg: "0|1", Optional: true, Refuse: "a job that passes its memory limit always fails as a whole; remove the option"},
	{Long: "priority", Arg: "N", Refuse: "priority is not set directly; use --nice"},
	{Long: "reboot", Refuse: "nodes are never rebooted for a job; ask an administrator"},
	{Long: "resources", Arg: "LIST", Refuse: "there are no hierarchical resources; use --gres or --licenses"},
	{Long: "segment", Arg: "SIZE", Env: "SBATCH_SEGMENT_SIZE", Refuse: noBlocks},
	{Long: "consolidate-segments", Refuse: noBlocks},
	{Long: "spread-segments", Refuse: noBlocks},
	{Long: "share", Refuse: "Slurm renamed it; use --oversubscribe"},
	{Long: "workdir", Arg: "FOLDER", Refuse: "Slurm renamed it; use --chdir"},
}

const (
	// NoHeterogeneousJobs answers a ":" between the components of a job.
	NoHeterogeneousJobs = "heterogeneous jobs are not supported; submit each component as a job of its own"

	noBurstBuffers = "there are no burst buffers; copy the data in the script"
	noContainers   = "jobs do not start in containers; call apptainer or podman in the script"
	noSpecialCores = "no cores are set aside for the system; use --exclusive, and run fewer tasks"
	noBlocks       = "nodes are not grouped in blocks; choose them with --constraint or --contiguous"
)
