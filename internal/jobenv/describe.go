package jobenv

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"quad/internal/job"
)

// launcherHints make MPI launchers start their daemons through srun, in a step
// that takes none of the job's CPUs.
var launcherHints = [][2]string{
	{"HYDRA_BOOTSTRAP", "slurm"},
	{"HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher"},
	{"I_MPI_HYDRA_BOOTSTRAP", "slurm"},
	{"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "--external-launcher"},
	{"OMPI_MCA_plm_slurm_args", "--external-launcher"},
	{"PRTE_MCA_plm_slurm_args", "--external-launcher"},
}

func (e *list) launchers(inherited *Inherited) {
	// A launcher that the user pointed elsewhere must not be given srun's options.
	for _, hint := range launcherHints {
		bootstrap := "slurm"
		if family, _, isHydra := strings.Cut(hint[0], "HYDRA_"); isHydra {
			bootstrap = cmp.Or(inherited.values[family+"HYDRA_BOOTSTRAP"], bootstrap)
		}
		if _, set := inherited.values[hint[0]]; !set && bootstrap == "slurm" {
			e.text(hint[0], hint[1])
		}
	}
}

type list []string

// text sets a variable, unless the value is empty.
func (e *list) text(name, value string) {
	if value != "" {
		*e = append(*e, name+"="+value)
	}
}

// count sets a variable, unless the number is zero.
func (e *list) count(name string, n uint32) {
	if n > 0 {
		e.text(name, decimal(n))
	}
}

func (e *list) choose(name, value string) {
	e.text(name, value)
	e.text(defaultPrefix+name, value)
}

// drop unsets variables.
func (e *list) drop(names ...string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return sets(entry, name) })
	})
}

func sets(entry, name string) bool {
	return len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name)
}

func decimal[N uint32 | uint64 | int64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func (e *list) identity(j *job.Job) {
	spec := j.Spec
	e.text("SLURM_JOB_ID", decimal(j.Id))
	e.text("SLURM_JOBID", decimal(j.Id))
	e.text("SLURM_JOB_NAME", spec.Name)
	e.text("SLURM_JOB_USER", spec.User)
	e.text("SLURM_JOB_UID", decimal(spec.Uid))
	e.text("SLURM_JOB_GID", decimal(spec.Gid))
	e.text("SLURM_JOB_ACCOUNT", spec.Account)
	e.text("SLURM_JOB_QOS", spec.Qos)
	e.text("SLURM_SUBMIT_DIR", spec.Launch.GetSubmitDir())
	e.text("SLURM_SUBMIT_HOST", spec.Launch.GetSubmitHost())
	e.count("SLURM_RESTART_COUNT", j.Attempt)
	e.text("SLURM_JOB_START_TIME", decimal(j.StartedAt))
	if due := j.DueAt(j.StartedAt); due != 0 {
		e.text("SLURM_JOB_END_TIME", decimal(due))
	}
	if j.IsTask() {
		e.text("SLURM_ARRAY_JOB_ID", decimal(j.ArrayId))
		e.text("SLURM_ARRAY_TASK_ID", decimal(j.ArrayTask))
		e.text("SLURM_ARRAY_TASK_COUNT", decimal(spec.Array.GetCount()))
		e.text("SLURM_ARRAY_TASK_MIN", decimal(spec.Array.GetMin()))
		e.text("SLURM_ARRAY_TASK_MAX", decimal(spec.Array.GetMax()))
		e.text("SLURM_ARRAY_TASK_STEP", decimal(max(spec.Array.GetStep(), 1)))
	}
}

// request sets the variables that exist only if their option was given.
func (e *list) request(shape *job.Shape, a *job.Allocation) {
	if shape == nil {
		return
	}
	if shape.Tasks > 0 || shape.TasksPerNode > 0 || shape.TasksPerGpu > 0 {
		e.count("SLURM_NTASKS", a.Tasks())
		e.count("SLURM_NPROCS", a.Tasks())
	}
	e.count("SLURM_NTASKS_PER_NODE", shape.TasksPerNode)
	e.count("SLURM_NTASKS_PER_SOCKET", shape.TasksPerSocket)
	e.count("SLURM_NTASKS_PER_GPU", shape.TasksPerGpu)
	e.count("SLURM_CPUS_PER_TASK", shape.CpusPerTask)
	e.count("SLURM_CPUS_PER_GPU", shape.CpusPerGpu)
	e.count("SLURM_THREADS_PER_CORE", shape.ThreadsPerCore)
	e.text("SLURM_JOB_RESERVATION", shape.Reservation)
	if shape.Overcommit {
		e.text("SLURM_OVERCOMMIT", "1")
	}
	gpus := func(name string, n uint32) {
		if n > 0 {
			e.text(name, strings.TrimPrefix(shape.GpuType+":"+decimal(n), ":"))
		}
	}
	gpus("SLURM_GPUS", shape.Gpus)
	gpus("SLURM_GPUS_PER_TASK", shape.GpusPerTask)
	switch shape.MemoryBasis {
	case job.MemoryBasis_PER_NODE:
		e.text("SLURM_MEM_PER_NODE", decimal(cmp.Or(shape.Memory, a.Shares[0].Memory)))
	case job.MemoryBasis_PER_CPU:
		e.text("SLURM_MEM_PER_CPU", decimal(shape.Memory))
	case job.MemoryBasis_PER_GPU:
		e.text("SLURM_MEM_PER_GPU", decimal(shape.Memory))
	}
}

func (e *list) allocation(a *job.Allocation) {
	nodes, count := a.NodeList(), uint32(len(a.Shares))
	e.text("SLURM_JOB_PARTITION", a.Partition)
	e.text("SLURM_JOB_NODELIST", nodes)
	e.text("SLURM_NODELIST", nodes)
	e.count("SLURM_JOB_NUM_NODES", count)
	e.count("SLURM_NNODES", count)
	e.text("SLURM_JOB_CPUS_PER_NODE", perNode(a.Shares, (*job.Share).GetCpus))
	e.text("SLURM_TASKS_PER_NODE", perNode(a.Shares, (*job.Share).GetTasks))
}

// node describes the node that a script or a task runs on.
func (e *list) node(share *job.Share) {
	*e = append(*e, "SLURM_PRIO_PROCESS=0", "SLURM_TOPOLOGY_ADDR_PATTERN=node")
	e.text("HOSTNAME", share.Node)
	e.text("SLURMD_NODENAME", share.Node)
	e.text("SLURM_TOPOLOGY_ADDR", share.Node)
	e.text("SLURM_JOB_GPUS", numbers(share.Gpus))
}

// gpus says which GPUs a script or a task may use.
func (e *list) gpus(gpus []uint32) {
	e.count("SLURM_GPUS_ON_NODE", uint32(len(gpus)))
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"} {
		e.text(name, numbers(gpus))
	}
}

func numbers(list []uint32) string {
	items := make([]string, len(list))
	for i, n := range list {
		items[i] = decimal(n)
	}
	return strings.Join(items, ",")
}

// perNode writes one count for each node, with repeats folded: "4(x3),2".
func perNode[S any](shares []S, count func(S) uint32) string {
	var items []string
	for len(shares) > 0 {
		same := 1
		for same < len(shares) && count(shares[same]) == count(shares[0]) {
			same++
		}
		item := decimal(count(shares[0]))
		if same > 1 {
			item += "(x" + strconv.Itoa(same) + ")"
		}
		items, shares = append(items, item), shares[same:]
	}
	return strings.Join(items, ",")
}
