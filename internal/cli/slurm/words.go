package slurm

import (
	"fmt"
	"strings"

	"quad/internal/job"
)

// List splits a comma-separated value, dropping empty entries.
func List(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}

// stateCodes holds each state's short name, at the state's number.
var stateCodes = [...]string{"PD", "R", "S", "CG", "CD", "F", "CA", "TO", "OOM", "NF", "PR", "DL", "RQ"}

// neverStates are Slurm's other states, long and short. No job is ever in one.
const neverStates = " BOOT_FAIL BF CONFIGURING CF REQUEUE_FED RF REQUEUE_HOLD RH RESIZING RS RESV_DEL_HOLD RD " +
	"REVOKED RV SIGNALING SI SPECIAL_EXIT SE STAGE_OUT SO STOPPED ST "

// noState matches no job. It keeps a list of states that never occur from
// becoming the empty list, which matches every job.
const noState job.State = -1

// StateCode is a state's short name, such as "PD".
func StateCode(s job.State) string { return stateCodes[s] }

// ParseStates reads a list of long or short state names in any case, or "all".
func ParseStates(list string) ([]job.State, error) {
	var states []job.State
	for _, name := range List(strings.ToUpper(list)) {
		before := len(states)
		for i, code := range stateCodes {
			if state := job.State(i); name == "ALL" || name == code || name == state.String() {
				states = append(states, state)
			}
		}
		if strings.Contains(neverStates, " "+name+" ") {
			states = append(states, noState)
		}
		if len(states) == before {
			return nil, fmt.Errorf("%.40q is not a job state; use PENDING, RUNNING, COMPLETED, FAILED and so on, their short forms, or all", name)
		}
	}
	return states, nil
}

// CheckClusters refuses a -M list that leaves out the one cluster there is, or
// names another. An empty list passes.
func CheckClusters(list, cluster string) error {
	for _, name := range List(list) {
		if !strings.EqualFold(name, cluster) && name != "all" && name != "-1" {
			return fmt.Errorf("there is no cluster %.40q; this one is %q", name, cluster)
		}
	}
	return nil
}

// ExitCode writes how a script ended as "STATUS:SIGNAL".
func ExitCode(r *job.Result) string {
	if r.GetExitCode() == 0 && r.GetSignal() == 0 {
		return "0:0"
	}
	return fmt.Sprintf("%d:%d", r.ExitCode, r.Signal)
}

// OrNull is Slurm's word for an empty value.
func OrNull(value string) string {
	if value == "" {
		return "(null)"
	}
	return value
}

// AppendSpaces pads a line of a table.
func AppendSpaces(line []byte, n int) []byte {
	const spaces = "                                "
	for ; n > len(spaces); n -= len(spaces) {
		line = append(line, spaces...)
	}
	return append(line, spaces[:n]...)
}
