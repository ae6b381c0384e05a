package submit

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/job"
)

// Limits is a set of resource limits, one bit for each RLIMIT number.
type Limits uint32

const (
	// AllLimits is every limit that can be passed on.
	AllLimits = DefaultLimits | 1<<unix.RLIMIT_MEMLOCK
	// DefaultLimits leaves out locked memory, of which a login node allows too
	// little for MPI over InfiniBand.
	DefaultLimits Limits = 1<<unix.RLIMIT_AS | 1<<unix.RLIMIT_CORE | 1<<unix.RLIMIT_CPU | 1<<unix.RLIMIT_DATA |
		1<<unix.RLIMIT_FSIZE | 1<<unix.RLIMIT_NOFILE | 1<<unix.RLIMIT_NPROC | 1<<unix.RLIMIT_RSS | 1<<unix.RLIMIT_STACK
)

var limitNames = [...]string{
	unix.RLIMIT_AS: "AS", unix.RLIMIT_CORE: "CORE", unix.RLIMIT_CPU: "CPU", unix.RLIMIT_DATA: "DATA",
	unix.RLIMIT_FSIZE: "FSIZE", unix.RLIMIT_MEMLOCK: "MEMLOCK", unix.RLIMIT_NOFILE: "NOFILE",
	unix.RLIMIT_NPROC: "NPROC", unix.RLIMIT_RSS: "RSS", unix.RLIMIT_STACK: "STACK",
}

// ParseLimits reads a list such as "STACK,NOFILE", or "ALL" or "NONE".
func ParseLimits(list string) (Limits, error) {
	var limits Limits
	for name := range strings.SplitSeq(strings.ToUpper(list), ",") {
		switch number := slices.Index(limitNames[:], strings.TrimPrefix(name, "RLIMIT_")); {
		case name == "ALL":
			limits |= AllLimits
		case number >= 0:
			limits |= 1 << number
		case name != "NONE":
			return 0, fmt.Errorf("%.40q is not a resource limit; use ALL, NONE or some of %s", name, strings.Join(limitNames[:], ", "))
		}
	}
	return limits, nil
}

// read returns the process's soft limits, as it was given them.
func (l Limits) read() ([]*job.Limit, error) {
	if l&(1<<unix.RLIMIT_NOFILE) != 0 {
		// Go raises the open-file limit before main and keeps the original to
		// itself. It puts it back before an exec, even one that fails.
		_ = syscall.Exec("", nil, nil)
	}
	limits := make([]*job.Limit, 0, len(limitNames))
	for number, name := range limitNames {
		if l&(1<<number) == 0 {
			continue
		}
		var limit syscall.Rlimit
		if err := syscall.Getrlimit(number, &limit); err != nil {
			return nil, fmt.Errorf("read the %s limit: %w", name, err)
		}
		limits = append(limits, &job.Limit{Resource: uint32(number), Soft: limit.Cur})
	}
	return limits, nil
}
