package job

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxSignal is the highest signal number.
const MaxSignal = 64

// ParseSignal reads a signal's number or name: "10", "usr1", "SIGUSR1".
func ParseSignal(text string) (uint32, error) {
	if n, err := strconv.ParseUint(text, 10, 8); err == nil && n >= 1 && n <= MaxSignal {
		return uint32(n), nil
	}
	if n := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); n != 0 {
		return uint32(n), nil
	}
	return 0, fmt.Errorf("%.40q is not a signal; give a name such as USR1, or a number from 1 to %d", text, MaxSignal)
}
