package agent_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"quad/internal/api"
	"quad/internal/job"
)

// program writes a hook, which runs in the work folder.
func (r *rig) program(name, commands string) string {
	check(os.WriteFile(r.path(name), fmt.Appendf(nil, "#!/bin/sh\ncd %s\n%s\n", r.work, commands), 0o755))
	return r.path(name)
}

func (r *rig) setHooks(hooks *api.Hooks) {
	r.site.Hooks = hooks
	r.order(&api.Orders{Site: r.site})
}

func (r *rig) awaitHealth() string {
	for r.health == nil {
		r.receive()
	}
	defer func() { r.health = nil }()
	return r.health.Fault
}

func TestPrologAndEpilogSurroundAJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	hook := r.program("hook", "echo $SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID $SLURMD_NODENAME >>order")
	r.setHooks(&api.Hooks{Prolog: hook, Epilog: hook})
	j := r.hold()
	r.srun(r.step(j, 1), r.plan("echo task >>order")).succeed()
	r.release(j)
	r.wantEqual(r.read("order"), "prolog_slurmd 1 n1\ntask\nepilog_slurmd 1 n1\n")
	if r.health != nil {
		t.Errorf("with no health check, the node said %v", r.health)
	}
}

func TestFailedPrologRunsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	for commands, want := range map[string]string{
		"echo one; echo scratch is full >&2; exit 3": "exit status 3: scratch is full", "sleep 1000": "still running after 1s",
	} {
		r.setHooks(&api.Hooks{Prolog: r.program("prolog", commands), Timeout: 1})
		j := r.job("touch ran")
		r.launch(j)
		r.wantText(r.wantEnd(j, job.Result_PROLOG_FAILED, 0, 0).Message, want)
		r.wantText(r.awaitHealth(), "the prolog failed", want)
	}
	if exists(r.path("ran")) {
		t.Error("the script ran")
	}
}

func TestNextAgentRunsTheEpilog(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.setHooks(&api.Hooks{Epilog: r.program("epilog", "echo job $SLURM_JOB_ID left a mess; exit 1")})
	j := r.job("echo >up; " + gate)
	r.launch(j)
	r.line("up")
	r.stopAgent(syscall.SIGKILL)
	r.touch("go")
	r.startAgent()
	r.wantEnd(j, job.Result_EXITED, 0, 0)
	r.wantText(r.awaitHealth(), "the epilog failed", "job 1 left a mess")
}

func TestHealthCheckIsRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.setHooks(&api.Hooks{HealthCheck: r.program("check", "[ -e well ] || { touch well; echo no fan; exit 1; }"), HealthInterval: 1})
	r.wantText(r.awaitHealth(), "the health check failed", "no fan")
	r.wantEqual(r.awaitHealth(), "")
}

func TestMissingUserIsNamed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root's agent serves other users")
	}
	t.Parallel()
	r := newRig(t, false)
	j := r.hold(func(j *job.Job) { j.Spec.Uid, j.Spec.User = 1_987_654, "ada" })
	r.wantText(r.wantEnd(j, job.Result_LAUNCH_FAILED, 0, 0).Message, "node n1", "user ada (1987654) has no account", "administrator")
}
