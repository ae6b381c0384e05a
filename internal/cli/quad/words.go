package quad

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/cli/slurm"
	"quad/internal/job"
	"quad/internal/timespec"
)

// stateWords holds each state's everyday name, at the state's number.
var stateWords = [...]string{
	job.State_PENDING: "waiting", job.State_RUNNING: "running", job.State_SUSPENDED: "suspended",
	job.State_COMPLETING: "stopping", job.State_COMPLETED: "completed", job.State_FAILED: "failed",
	job.State_CANCELLED: "cancelled", job.State_TIMEOUT: "out-of-time", job.State_OUT_OF_MEMORY: "out-of-memory",
	job.State_NODE_FAIL: "node-failed", job.State_PREEMPTED: "preempted", job.State_DEADLINE: "past-deadline",
	job.State_REQUEUED: "requeued",
}

func stateColour(s job.State) colour {
	switch {
	case s == job.State_RUNNING:
		return cyan
	case s == job.State_COMPLETED:
		return green
	case !s.Ended():
		return yellow
	case s == job.State_CANCELLED:
		return faint
	}
	return red
}

// parseStates reads everyday names of states, or Slurm's.
func parseStates(names []string) ([]job.State, error) {
	var states []job.State
	for _, name := range names {
		if at := slices.Index(stateWords[:], strings.ToLower(name)); at >= 0 {
			states = append(states, job.State(at))
		} else if parsed, err := slurm.ParseStates(name); err == nil && len(parsed) > 0 {
			states = append(states, parsed...)
		} else {
			return nil, fmt.Errorf("--state: %.40q is not a state; use %s", name, strings.Join(stateWords[:], ", "))
		}
	}
	return states, nil
}

// remark says what a job waits for, or what went wrong with it. It is empty for a
// job that runs or completed.
func remark(j *job.Job) string {
	switch signal := syscall.Signal(j.Result.GetSignal()); {
	case j.State == job.State_PENDING:
		return whyWaiting(j)
	case j.Explanation() != "":
		return j.Explanation()
	case signal != 0:
		return "killed by " + cmp.Or(unix.SignalName(signal), signal.String())
	case j.Result.GetExitCode() != 0:
		return fmt.Sprintf("exit status %d", j.Result.ExitCode)
	}
	return ""
}

func whyWaiting(j *job.Job) string {
	switch j.Reason {
	case job.Reason_None:
		return "about to be considered"
	case job.Reason_Priority:
		return "other jobs are ahead of it"
	case job.Reason_Resources:
		return "it is next, once enough CPUs, memory and GPUs are free"
	case job.Reason_Dependency:
		return "other jobs must go first (" + j.Dependencies.Text() + ")"
	case job.Reason_DependencyNeverSatisfied:
		return "a job that it depends on did not end as required, so it will never start; cancel it"
	case job.Reason_BeginTime:
		return "it may not start before " + timespec.Format(j.BeginAt)
	case job.Reason_JobHeldUser:
		return fmt.Sprintf("it is on hold, until \"scontrol release %d\"", j.Id)
	case job.Reason_JobHeldAdmin:
		return "an administrator has put it on hold"
	case job.Reason_JobArrayTaskLimit:
		return "the array may run only " + count(j.Spec.Array.GetThrottle(), "task") + " at once"
	case job.Reason_Licenses:
		return "the licences that it needs are in use"
	case job.Reason_Reservation:
		return "its reservation has not begun, or has no room"
	case job.Reason_ReservationDeleted:
		return "its reservation is gone; cancel it, or move it with scontrol update"
	case job.Reason_InvalidAccount:
		return "its owner is no longer in the account " + j.Spec.Account
	case job.Reason_InvalidQOS:
		return "it may no longer use the QOS " + j.Spec.Qos
	case job.Reason_Preempted:
		return "it gave way to a more urgent job, and will run again"
	case job.Reason_ReqNodeNotAvail:
		if j.Maintenance != "" {
			return "it would run into the maintenance " + j.Maintenance
		}
		return "nodes that it needs are out of service (" + cmp.Or(j.UnavailableNodes, `see "quad nodes"`) + ")"
	case job.Reason_PartitionDown, job.Reason_PartitionInactive:
		return "partition " + j.Partition() + " is not starting jobs"
	case job.Reason_PartitionConfig:
		return "partition " + j.Partition() + " has changed and can no longer hold it"
	}
	if j.Reason >= job.Reason_AssocMaxJobsLimit {
		return fmt.Sprintf(`%s; see "quad why %d"`, limitWords(j), j.Family())
	}
	return j.Reason.String()
}

// limitWords spells out the name of a limit, which is made of whose it is, what
// it covers and what it counts.
func limitWords(j *job.Job) string {
	name := strings.ToLower(j.Reason.String())
	first := func(otherwise string, pairs ...string) string {
		for pair := range slices.Chunk(pairs, 2) {
			if strings.Contains(name, pair[0]) {
				return pair[1]
			}
		}
		return otherwise
	}
	whose := first("QOS "+j.Spec.Qos, "assoc", "account "+j.Spec.Account)
	what := first("resources", "cpu", "CPUs", "mem", "memory", "gres", "GPUs", "billing", "billed resources", "license", "licences",
		"wall", "time", "node", "nodes", "jobs", "jobs", "submit", "jobs")
	if strings.Contains(name, "minutes") {
		what = "the time of " + what
	}
	switch {
	case strings.HasPrefix(name, "qosmin"):
		return fmt.Sprintf("it asks for less than %s requires (%s)", whose, what)
	case strings.Contains(name, "perjob") || strings.Contains(name, "pernode"):
		return fmt.Sprintf("it is over the limit of %s on %s for one job", whose, what)
	}
	return fmt.Sprintf("it would pass the limit of %s on %s%s", whose, what, first("", "peruser", " for each user", "peraccount", " for each account"))
}

// signalled is what a shell adds to the number of a signal that ended a command.
const signalled = 128

// exitStatus is an ended job's outcome as a shell would give it.
func exitStatus(j *job.Job) uint32 {
	if signal := j.Result.GetSignal(); signal != 0 {
		return signalled + signal
	}
	return j.ExitStatus()
}
