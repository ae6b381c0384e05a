package jobenv

import (
	"slices"
	"strings"
	"testing"

	"quad/internal/job"
)

var place = Place{Cluster: "test", Home: "/quad", Shepherd: "s", TempDir: "/tmp/first"}

func started(shape *job.Shape, shares ...*job.Share) *job.Job {
	if shares == nil {
		shares = []*job.Share{{Node: "n1", Cpus: 1, Tasks: 1, Memory: 500}}
	}
	return &job.Job{
		Id: 12, StartedAt: 1000, Spec: &job.Spec{Name: "test", User: "ada", Shape: shape},
		Allocation: &job.Allocation{Partition: "main", TimeLimit: 60, Shares: shares},
	}
}

func stored(entries ...string) *Inherited {
	return Inherit([]byte(strings.Join(entries, "\x00") + "\x00"))
}

// expect checks for each NAME=value, and that each bare NAME is unset.
func expect(t *testing.T, env []string, wanted string) {
	t.Helper()
	all := collect(env)
	if len(all.entries) != len(env) {
		t.Errorf("a name is repeated in %q", env)
	}
	for want := range strings.FieldsSeq(wanted) {
		name, value, wantSet := strings.Cut(want, "=")
		if got, set := all.values[name]; set != wantSet || got != value {
			t.Errorf("want %s; got %q (set: %v)", want, got, set)
		}
	}
}

func TestVariablesDescribeTheJob(t *testing.T) {
	task := started(nil)
	task.ArrayId, task.Attempt, task.Spec.Array = 10, 2, &job.Array{Count: 3, Max: 6, Step: 3}
	share := func(node string, tasks uint32) *job.Share {
		return &job.Share{Node: node, Cpus: 2 * tasks, Tasks: tasks}
	}
	for want, j := range map[string]*job.Job{
		"SLURM_JOB_ID=12 SLURM_JOB_UID=0 SLURM_JOB_END_TIME=1060 QUAD_HOME=/quad SLURM_NTASKS OMP_NUM_THREADS CUDA_VISIBLE_DEVICES SLURM_RESTART_COUNT": started(&job.Shape{}),

		"SLURM_ARRAY_JOB_ID=10 SLURM_ARRAY_TASK_ID=0 SLURM_ARRAY_TASK_MIN=0 SLURM_ARRAY_TASK_STEP=3 SLURM_RESTART_COUNT=2": task,

		"SLURM_NTASKS=5 SLURM_JOB_NODELIST=n[1-2,4] SLURM_TASKS_PER_NODE=2(x2),1 SLURM_JOB_CPUS_PER_NODE=4(x2),2 OMP_NUM_THREADS=2": started(
			&job.Shape{Tasks: 5, CpusPerTask: 2}, share("n1", 2), share("n2", 2), share("n4", 1)),

		"SLURM_GPUS=a100:2 CUDA_VISIBLE_DEVICES=1,3 SLURM_GPUS_ON_NODE=2 SLURM_MEM_PER_GPU=100 SLURM_MEM_PER_NODE": started(
			&job.Shape{Gpus: 2, GpuType: "a100", MemoryBasis: job.MemoryBasis_PER_GPU, Memory: 100}, &job.Share{Node: "g1", Gpus: []uint32{1, 3}}),
	} {
		expect(t, Batch(j, place, stored()), want)
	}
}

func TestNestedJobInheritsOnlyWhatItsUserSet(t *testing.T) {
	parent := Batch(started(&job.Shape{Tasks: 1, CpusPerTask: 4}), place, stored("A=1", "SLURM_HINT=nomultithread"))
	next := place
	next.TempDir = ""
	expect(t, Batch(started(nil), next, stored(parent...)), "A=1 SLURM_HINT=nomultithread SLURM_NTASKS SLURM_CPUS_PER_TASK OMP_NUM_THREADS TMPDIR")
	expect(t, Batch(started(&job.Shape{CpusPerTask: 2}), next, stored(append(parent, "OMP_NUM_THREADS=7")...)), "OMP_NUM_THREADS=7")
}

func TestLauncherPointedElsewhereIsLeftAlone(t *testing.T) {
	expect(t, Batch(started(nil), place, stored("I_MPI_HYDRA_BOOTSTRAP=ssh")),
		"I_MPI_HYDRA_BOOTSTRAP=ssh I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher")
}

func TestStoredVariablesWinOverLogin(t *testing.T) {
	expect(t, stored("PATH=/mine").Over(Login("ada", "/home/ada", "/bin/sh")).Entries(), "PATH=/mine USER=ada HOME=/home/ada")
}

func FuzzInherit(f *testing.F) {
	f.Add([]byte("A=1\x00A=2\x00=\x00SLURM_JOB_ID=3\x00TMPDIR=/t\x00QUAD_DEFAULT_TMPDIR=/t"))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := Inherit(data)
		expect(t, Batch(started(nil), place, in), "SLURM_JOB_ID=12 TMPDIR=/tmp/first")
		if again := stored(in.Entries()...); !slices.Equal(again.entries, in.entries) {
			t.Errorf("%q became %q", in.entries, again.entries)
		}
	})
}
