package shepherd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"quad/internal/job"
)

const (
	// ownUmask is the shepherd's, between launches.
	ownUmask = 0o022
	// spareHeap is more than it takes to fork with the largest environment and arguments.
	spareHeap = 8 << 20
)

var ownUID, ownGID = uint32(os.Geteuid()), uint32(os.Getegid())

// credential is who a job runs as; nil when the shepherd can only be itself.
func credential(l *Launch) *syscall.Credential {
	if ownUID != 0 {
		return nil
	}
	return &syscall.Credential{Uid: l.Job.Spec.Uid, Gid: l.Job.Spec.Gid, Groups: l.Account.GetGroups()}
}

// as calls a function with a user's rights and none of root's. The goroutine
// must be locked to its thread, which alone is changed: package syscall would
// change them all.
func as(user *syscall.Credential, call func() error) error {
	if user == nil {
		return call()
	}
	defer func() {
		if err := errors.Join(setEffective(unix.SYS_SETRESUID, ownUID), setEffective(unix.SYS_SETRESGID, ownGID), setGroups(nil)); err != nil {
			panic(fmt.Sprintf("cannot become root again: %v", err))
		}
	}()
	if err := errors.Join(setGroups(user.Groups), setEffective(unix.SYS_SETRESGID, user.Gid), setEffective(unix.SYS_SETRESUID, user.Uid)); err != nil {
		return fmt.Errorf("cannot become user %d: %w", user.Uid, err)
	}
	return call()
}

func setEffective(trap uintptr, id uint32) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(trap, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

func setGroups(groups []uint32) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0); errno != 0 {
		return errno
	}
	return nil
}

// ownLimits is the shepherd's resource limits, by number.
type ownLimits [unix.RLIMIT_RTTIME + 1]syscall.Rlimit

func readOwnLimits() (limits ownLimits, err error) {
	for resource := range limits {
		if err := syscall.Getrlimit(resource, &limits[resource]); err != nil {
			return limits, err
		}
	}
	// Until this one is set, Go gives children the value that it found at start.
	return limits, syscall.Setrlimit(unix.RLIMIT_NOFILE, &limits[unix.RLIMIT_NOFILE])
}

// stopsHeapGrowth reports whether a limit may be below what Go has reserved, so
// that the shepherd would die if it needed more heap while under it.
func stopsHeapGrowth(limit *job.Limit) bool {
	return (limit.Resource == unix.RLIMIT_AS || limit.Resource == unix.RLIMIT_DATA) && limit.Soft < 2<<30
}

// with calls a function under a job's soft limits, as far as the hard ones
// allow. Go has no hook between fork and exec, so a child can only inherit them.
func (own *ownLimits) with(limits []*job.Limit, call func() error) error {
	if slices.ContainsFunc(limits, stopsHeapGrowth) {
		runtime.KeepAlive(make([]byte, spareHeap))
		runtime.GC()
	}
	for _, limit := range limits {
		resource := int(limit.Resource)
		if limit.Resource >= uint32(len(own)) || min(limit.Soft, own[resource].Max) == own[resource].Cur {
			continue
		}
		hard := own[resource].Max
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(limit.Soft, hard), Max: hard}); err != nil {
			return fmt.Errorf("set resource limit %d: %w", resource, err)
		}
		defer func() { logError(syscall.Setrlimit(resource, &own[resource])) }()
	}
	return call()
}
