// Package jobenv works out the environment that a job's script or a step's task
// starts with: what it inherits from its user, and the variables that describe it.
package jobenv

import (
	"slices"
	"strings"

	"quad/internal/home"
)

// ShepherdVariable names the shepherd of a job. It lets the job's processes be
// found after that shepherd has died, on a node without cgroups.
const ShepherdVariable = "QUAD_SHEPHERD"

// defaultPrefix starts a second copy of each value that Quad chose and a user
// could have. A job submitted from inside the job can then tell whose it is.
const defaultPrefix = "QUAD_DEFAULT_"

// DefaultPath is where programs are found when nothing else says.
const DefaultPath = "/usr/local/bin:/usr/bin:/bin"

// Variables that describe a job are never inherited: they would be another job's.
var (
	describingPrefixes = []string{
		"SLURM_ARRAY_", "SLURM_CPUS_", "SLURM_GPUS", "SLURM_JOB_", "SLURM_MEM_PER_", "SLURM_NTASKS", "SLURM_PTY_",
		"SLURM_SRUN_COMM_", "SLURM_STEP", "SLURM_SUBMIT_", "SLURM_TOPOLOGY_", defaultPrefix,
	}
	describingNames = []string{
		"CUDA_VISIBLE_DEVICES", "ENVIRONMENT", "GPU_DEVICE_ORDINAL", "HOSTNAME", "ROCR_VISIBLE_DEVICES",
		"SLURMD_NODENAME", "SLURM_CLUSTER_NAME", "SLURM_GTIDS", "SLURM_JOBID", "SLURM_LAUNCH_NODE_IPADDR",
		"SLURM_LOCALID", "SLURM_NNODES", "SLURM_NODEID", "SLURM_NODELIST", "SLURM_NPROCS", "SLURM_OVERCOMMIT",
		"SLURM_PRIO_PROCESS", "SLURM_PROCID", "SLURM_RESTART_COUNT", "SLURM_SCRIPT_CONTEXT", "SLURM_TASKS_PER_NODE",
		"SLURM_TASK_PID", "SLURM_THREADS_PER_CORE", "SLURM_TRES_PER_TASK", home.Variable, ShepherdVariable,
	}
	// passedNames repeat options of which a job keeps no record, so the submitting command sets them.
	passedNames = []string{"SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_JOB_DEPENDENCY", "SLURM_NTASKS_PER_CORE"}
)

// Inherited is the variables that a job takes from its user. It never changes.
type Inherited struct {
	entries []string
	values  map[string]string
}

// Inherit reads NAME=value entries, each ended by a zero byte, and leaves out
// those that belong to a job from which this one was submitted.
func Inherit(stored []byte) *Inherited {
	all := collect(strings.Split(string(stored), "\x00"))
	return collect(slices.DeleteFunc(all.entries, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		chosen, isDefault := all.values[defaultPrefix+name]
		return isDefault && chosen == value || describesJob(name) && !Passed(name)
	}))
}

// Passed reports whether a variable describes a job and yet is inherited. A
// command that submits a job sends it only if the option was given.
func Passed(name string) bool { return slices.Contains(passedNames, name) }

func describesJob(name string) bool {
	return slices.Contains(describingNames, name) ||
		slices.ContainsFunc(describingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// collect keeps the last entry of each name.
func collect(entries []string) *Inherited {
	in := &Inherited{values: make(map[string]string, len(entries))}
	for _, entry := range slices.Backward(entries) {
		name, value, ok := strings.Cut(entry, "=")
		if _, seen := in.values[name]; ok && name != "" && !seen {
			in.values[name] = value
			in.entries = append(in.entries, entry)
		}
	}
	slices.Reverse(in.entries)
	return in
}

// Login is what a login shell starts with.
func Login(user, homeDir, shell string) *Inherited {
	return collect([]string{"USER=" + user, "LOGNAME=" + user, "HOME=" + homeDir, "SHELL=" + shell, "PATH=" + DefaultPath})
}

// Over adds the variables of another set that this one lacks.
func (in *Inherited) Over(beneath *Inherited) *Inherited {
	return collect(slices.Concat(beneath.entries, in.entries))
}

// Finding puts a folder first on PATH, unless it is there already.
func (in *Inherited) Finding(dir string) *Inherited {
	path := in.Get("PATH")
	if slices.Contains(strings.Split(path, ":"), dir) {
		return in
	}
	return collect(append(in.Entries(), "PATH="+dir+":"+path))
}

// Without leaves out the NAME=value entries that a function picks.
func (in *Inherited) Without(unwanted func(entry string) bool) *Inherited {
	if !slices.ContainsFunc(in.entries, unwanted) {
		return in
	}
	return collect(slices.DeleteFunc(in.Entries(), unwanted))
}

// Get returns a variable's value; empty if it is not set.
func (in *Inherited) Get(name string) string { return in.values[name] }

// Entries returns the variables as NAME=value.
func (in *Inherited) Entries() []string { return slices.Clone(in.entries) }
