package launch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"quad/internal/cli"
	"quad/internal/cli/slurm/request"
	"quad/internal/stepio"
)

// signalled is what a shell adds to the number of a signal that ended a command.
const signalled = 128

// notImmediate is the error of giving up on resources that were not free in time.
type notImmediate struct{ error }

// Status gives a command's own failure the exit status that the user's variables ask for.
func Status(p *cli.Process, err error) error {
	if _, busy := errors.AsType[notImmediate](err); busy {
		err = request.ErrorStatus(p, "SLURM_EXIT_IMMEDIATE", err)
	}
	return request.ErrorStatus(p, "SLURM_EXIT_ERROR", err)
}

// Outcome is how a process ended.
type Outcome interface {
	GetExitCode() uint32
	GetSignal() uint32
}

// ShellStatus is an outcome as a shell would give it.
func ShellStatus(o Outcome) uint32 {
	if o.GetSignal() != 0 {
		return signalled + o.GetSignal()
	}
	return o.GetExitCode()
}

// describeExits returns a line for each way in which some of a node's tasks ended.
func describeExits(exits []*stepio.Exit) (lines []string) {
	ranks := map[string][]uint32{}
	for _, exit := range exits {
		how := fmt.Sprintf("Exited with exit code %d", exit.ExitCode)
		if exit.Signal != 0 {
			name := syscall.Signal(exit.Signal).String()
			how = strings.ToUpper(name[:1]) + name[1:]
		}
		ranks[how] = append(ranks[how], exit.Rank)
	}
	for _, how := range slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Compare(ranks[a][0], ranks[b][0]) }) {
		lines = append(lines, nameTasks(ranks[how])+": "+how)
	}
	return lines
}

// nameTasks writes ranks in the short form: "task 3", or "tasks 0-2,5".
func nameTasks(ranks []uint32) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("task %d", ranks[0])
	}
	var items []string
	for ranks = slices.Sorted(slices.Values(ranks)); len(ranks) > 0; {
		run := 1
		for run < len(ranks) && ranks[run] == ranks[0]+uint32(run) {
			run++
		}
		item := strconv.Itoa(int(ranks[0]))
		if run > 1 {
			item += "-" + strconv.Itoa(int(ranks[run-1]))
		}
		items, ranks = append(items, item), ranks[run:]
	}
	return "tasks " + strings.Join(items, ",")
}
