// Package timespec reads and writes durations and instants in the forms that
// job scripts use. A duration is in seconds, and an instant in Unix seconds.
package timespec

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Lengths of time, in seconds.
const (
	Minute = 60
	Hour   = 60 * Minute
	Day    = 24 * Hour
)

// Unlimited is the duration that never runs out. It is longer than any other,
// and safe to add to an instant.
const Unlimited = math.MaxInt32

// ParseDuration reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, or "UNLIMITED".
func ParseDuration(text string) (int64, error) {
	if strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") || text == "-1" {
		return Unlimited, nil
	}
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	fields := append([]string{days}, strings.Split(clock, ":")...)
	scale := []int64{Day, Hour, Minute, 1}
	if !hasDays && len(fields) < 4 {
		scale = []int64{Day, Minute, 1}
	}
	var seconds int64
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 32)
		if err != nil || i >= len(scale) {
			return 0, fmt.Errorf("%.40q is not a length of time; write minutes (90), H:M:S (1:30:00) or D-H:M:S (2-00:00:00)", text)
		}
		seconds += int64(n) * scale[i]
	}
	return min(seconds, Unlimited), nil
}

// ParseLimit reads a time limit: a duration rounded up to whole minutes, where
// zero asks for no limit.
func ParseLimit(text string) (int64, error) {
	seconds, err := ParseDuration(text)
	if err != nil {
		return 0, err
	}
	if seconds == 0 {
		return Unlimited, nil
	}
	return min((seconds+Minute-1)/Minute*Minute, Unlimited), nil
}

// Short writes a duration without leading zeros: "0:07", "1:30:00", "2-00:00:00".
func Short(seconds int64) string {
	long := Long(seconds)
	if seconds < Hour {
		long = long[len("00:"):]
	}
	return strings.TrimPrefix(long, "0")
}

// Long writes a duration as [D-]HH:MM:SS.
func Long(seconds int64) string {
	if seconds == Unlimited {
		return "UNLIMITED"
	}
	seconds = max(seconds, 0)
	text := make([]byte, 0, 24)
	if seconds >= Day {
		text = append(strconv.AppendInt(text, seconds/Day, 10), '-')
	}
	for _, n := range [...]int64{seconds % Day / Hour, seconds % Hour / Minute, seconds % Minute} {
		text = append(text, byte('0'+n/10), byte('0'+n%10), ':')
	}
	return string(text[:len(text)-1])
}
