package sacct

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/timespec"
)

const (
	units = "KMGTP"
	kib   = 1 << 10
	mib   = 1 << 20
)

// sizes writes amounts of memory and data as --units and --noconvert ask.
type sizes struct {
	// unit is one letter of units, or empty.
	unit string
	raw  bool
}

func (s *sizes) setUnit(text string) error {
	unit := strings.TrimSuffix(strings.ToUpper(text), "B")
	if len(unit) != 1 || !strings.Contains(units, unit) {
		return fmt.Errorf("%.40q is not a unit; use K, M, G, T or P", text)
	}
	s.unit = unit
	return nil
}

// memory writes an amount that was asked for or allocated, given in MiB.
func (s sizes) memory(amount uint64) string {
	switch {
	case s.unit != "":
		return inUnit(float64(amount)*mib, s.unit)
	case s.raw:
		return number(amount) + "M"
	}
	return slurm.Memory(amount)
}

// resident writes a measured amount of memory.
func (s sizes) resident(bytes uint64) string { return s.measured(bytes/kib*kib, "K") }

// transferred writes an amount read or written.
func (s sizes) transferred(bytes uint64) string { return s.measured(bytes, "M") }

func (s sizes) measured(bytes uint64, usual string) string {
	switch {
	case s.unit != "":
		return inUnit(float64(bytes), s.unit)
	case s.raw:
		return number(bytes)
	}
	return inUnit(float64(bytes), usual)
}

func inUnit(bytes float64, unit string) string {
	if bytes == 0 {
		return "0"
	}
	size, decimals := math.Ldexp(bytes, -10*(strings.Index(units, unit)+1)), 2
	if size == math.Trunc(size) {
		decimals = 0
	}
	return strconv.FormatFloat(size, 'f', decimals, 64) + unit
}

func number[N ~int32 | ~int64 | ~uint32 | ~uint64](n N) string {
	return strconv.FormatInt(int64(n), 10)
}

const microsPerSecond = 1_000_000

// cpuTime writes used CPU time, with milliseconds when it is under an hour.
func cpuTime(micros uint64) string {
	seconds := int64(micros / microsPerSecond)
	text := timespec.Long(seconds)
	if micros == 0 || seconds >= timespec.Hour {
		return text
	}
	const padding = 1000 // its digit is dropped, which leaves three
	return text[len("00:"):] + "." + number(padding + micros%microsPerSecond/1000)[1:]
}
