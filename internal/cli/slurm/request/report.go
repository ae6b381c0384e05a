package request

import (
	"errors"
	"fmt"
	"strconv"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/timespec"
)

// ErrorStatus reports a command's own failure with the status that the variable
// names, if it names one. A script can so tell that failure from its job's.
func ErrorStatus(p *cli.Process, variable string, err error) error {
	if _, decided := errors.AsType[cli.Exit](err); err == nil || decided {
		return err
	}
	if status, _ := strconv.ParseUint(p.Getenv(variable), 10, 8); status > 0 && status < 255 {
		p.Complain(err)
		return cli.Exit(status)
	}
	return err
}

// ReportEstimate prints the answer to --test-only.
func ReportEstimate(p *cli.Process, reply *api.SubmitReply) {
	a := reply.ExpectedAllocation
	if a == nil || reply.ExpectedStart == 0 {
		fmt.Fprintf(p.Stderr, "%s: The job would be accepted, but its start cannot be estimated yet\n", p.Name)
		return
	}
	fmt.Fprintf(p.Stderr, "%s: Job %d to start at %s using %d processors on nodes %s in partition %s\n",
		p.Name, reply.Id, timespec.Format(reply.ExpectedStart), a.Totals().Cpus, a.NodeList(), a.Partition)
}

// ReportUse prints an option and where it came from, for --verbose.
func ReportUse[T any](p *cli.Process, use option.Use[T], origin string) {
	text := "--" + use.Long
	if use.Value != "" {
		text += "=" + use.Value
	}
	fmt.Fprintf(p.Stderr, "%s: %s\n", p.Name, cli.Printable(text+" (from "+origin+")"))
}
