package agent_test

import (
	"testing"

	"quad/internal/job"
)

func TestTasksKeepTheirStreamsAndStatusesApart(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.hold()
		s := r.step(j, 3)
		c := r.srun(s, r.plan(`echo out $SLURM_PROCID of $SLURM_NTASKS; printf err >&2; exit $SLURM_PROCID`)).wantEnd(job.Result_EXITED, 2, 0)
		r.wantEqual(c.stdout[1]+c.stderr[2], "out 1 of 3\nerr")
		if c.exits[0].ExitCode != 0 || c.exits[1].ExitCode != 1 || r.awaitStep(s).ExitCode != 2 {
			r.Errorf("exits: %v", c.exits)
		}
		r.release(j)
	})
}
