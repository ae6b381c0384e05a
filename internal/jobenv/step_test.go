package jobenv

import (
	"testing"

	"quad/internal/job"
)

func TestStepWorksItsValuesOutAgain(t *testing.T) {
	share := &job.Share{Node: "g1", Cpus: 8, Tasks: 2, Gpus: []uint32{1, 3}}
	j := started(&job.Shape{Tasks: 2, CpusPerTask: 4, GpusPerNode: 2}, share, &job.Share{Node: "g2", Cpus: 4, Tasks: 1})
	script := stored(Batch(j, place, stored("SLURM_NTASKS_PER_CORE=1"))...)
	elsewhere := place
	elsewhere.TempDir = "/scratch/second"
	for want, shape := range map[string]*job.StepShape{
		"SLURM_PROCID=2 SLURM_LOCALID=1 SLURM_GTIDS=0,2 SLURM_NTASKS=3 SLURM_TASKS_PER_NODE=2,1 SLURM_STEP_ID=0 ENVIRONMENT": {},
		"OMP_NUM_THREADS=2 SLURM_CPUS_PER_TASK=2 TMPDIR=/scratch/second APPTAINER_BINDPATH=/scratch/second":                  {Exact: true, CpusPerTask: 2},
		"OMP_NUM_THREADS=4 CUDA_VISIBLE_DEVICES=1,3 SLURM_NTASKS_PER_CORE=1 SLURM_GPUS_PER_NODE":                             {External: true, CpusPerTask: 1},
		"CUDA_VISIBLE_DEVICES=3 SLURM_STEP_GPUS=1,3":                                                                         {GpusPerTask: 1},
	} {
		shape.Tasks = 3
		s := &job.Step{Run: &job.Run{Step: new(uint32(0))}, Shape: shape, Shares: []*job.StepShare{
			{Node: "g1", Ranks: []uint32{0, 2}, Gpus: share.Gpus}, {Node: "g2", Ranks: []uint32{1}},
		}}
		expect(t, NewStep(j, share, s, 0, "", elsewhere, script).Task(1), want)
	}
}

func TestAllocationDescribesNoNode(t *testing.T) {
	expect(t, Allocation(started(nil), Place{}, stored("TMPDIR=/mine")), "SLURM_JOB_ID=12 TMPDIR=/mine SLURMD_NODENAME SLURM_PROCID")
}
