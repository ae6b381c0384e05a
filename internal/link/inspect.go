package link

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/home"
)

// Inspect says how this machine is, for the other end of a link to compare with its own.
func Inspect(dir home.Dir, accounts *account.Directory, users []string) *api.Inspection {
	report := &api.Inspection{Uids: map[string]uint32{}}
	for _, name := range users {
		if user, err := accounts.User(name); err == nil {
			report.Uids[name] = user.UID
		} else if !errors.Is(err, account.ErrUnknown) {
			return &api.Inspection{Problem: err.Error()}
		}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(string(dir), &disk); err != nil {
		return &api.Inspection{Problem: "cannot measure " + string(dir) + ": " + err.Error()}
	}
	report.FreeBytes, report.Clock = disk.Bavail*uint64(disk.Bsize), time.Now().UnixMilli()
	return report
}

// SkewRemedy is the way forward from a clock that is wrong.
const SkewRemedy = `keep both clocks right, as with "timedatectl set-ntp true"`

// DescribeSkew words how far a machine's clock is ahead of the controller's.
func DescribeSkew(machine string, skew time.Duration) string {
	direction := "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("clock skew: the clock of %s is %v %s the controller's", machine, skew.Abs().Round(time.Second), direction)
}
