package jobenv

import (
	"strings"

	"quad/internal/home"
	"quad/internal/job"
)

// Place is where a job runs.
type Place struct {
	Cluster  string
	Home     home.Dir
	Shepherd string
	// TempDir replaces any inherited TMPDIR, unless it is empty.
	TempDir string
}

// usualCount is room for the variables that most jobs get.
const usualCount = 80

// Allocation returns the environment of a command, such as salloc's, that uses a
// started job from outside its nodes. It needs only the place's cluster and home.
func Allocation(j *job.Job, place Place, inherited *Inherited) []string {
	return describe(j, place, inherited, j.Spec.Shape.GetCpusPerTask())
}

// Batch returns the environment of a started job's script, as NAME=value.
func Batch(j *job.Job, place Place, inherited *Inherited) []string {
	e, share := list(Allocation(j, place, inherited)), j.Allocation.Shares[0]
	e = append(e, "ENVIRONMENT=BATCH", "SLURM_NODEID=0", "SLURM_PROCID=0", "SLURM_LOCALID=0", "SLURM_GTIDS=0")
	e.node(share)
	e.count("SLURM_CPUS_ON_NODE", share.Cpus)
	e.gpus(share.Gpus)
	return e
}

// Hook returns the environment of one of the site's programs, on the node of a
// share of the job. The context is Slurm's name for the program's role.
func Hook(j *job.Job, share *job.Share, place Place, context string) []string {
	e := list(Site(share.Node, place))
	e.identity(j)
	e.allocation(j.Allocation)
	e.text("SLURM_SCRIPT_CONTEXT", context)
	e.text("SLURM_JOB_WORK_DIR", j.Spec.Launch.GetWorkDir())
	e.text("SLURM_JOB_COMMENT", j.Spec.Details.GetComment())
	e.text("SLURM_JOB_GPUS", numbers(share.Gpus))
	e.gpus(share.Gpus)
	return e
}

// Site returns the environment of a site's program that concerns no job.
func Site(node string, place Place) []string {
	e := list{"PATH=/usr/local/sbin:/usr/sbin:/sbin:" + DefaultPath}
	e.text("SLURMD_NODENAME", node)
	e.place(place)
	return e
}

func (e *list) place(place Place) {
	e.text(home.Variable, string(place.Home))
	e.text(ShepherdVariable, place.Shepherd)
	e.text("SLURM_CLUSTER_NAME", place.Cluster)
}

// describe is what the environments of a job and of its steps have in common.
func describe(j *job.Job, place Place, inherited *Inherited, threads uint32) list {
	e := append(make(list, 0, len(inherited.entries)+usualCount), inherited.entries...)
	if place.TempDir != "" {
		e.drop("TMPDIR")
		e.choose("TMPDIR", place.TempDir)
		// Apptainer passes TMPDIR on, and shows a container only these folders unasked.
		shown := strings.HasPrefix(place.TempDir, "/tmp/") || strings.HasPrefix(place.TempDir, "/var/tmp/")
		if _, set := inherited.values["APPTAINER_BINDPATH"]; !set && !shown {
			e.choose("APPTAINER_BINDPATH", place.TempDir)
		}
	}
	if _, set := inherited.values["OMP_NUM_THREADS"]; !set && threads > 0 {
		e.choose("OMP_NUM_THREADS", decimal(threads))
	}
	e.launchers(inherited)
	e.place(place)
	e.identity(j)
	e.request(j.Spec.Shape, j.Allocation)
	e.allocation(j.Allocation)
	return e
}
