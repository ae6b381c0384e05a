// Package resource reads and writes amounts of what jobs consume.
package resource

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxMemory is the largest amount of memory that can be written, in MiB: an
// exbibyte. It keeps sums over nodes and CPUs from overflowing.
const MaxMemory = 1 << 40

const units = "KMGTP"

// ParseMemory reads a size such as "4000", "4G", "1.5gb" or "4GiB" as MiB,
// rounding up. A bare number is MiB, and every unit is a power of 1,024.
func ParseMemory(text string) (uint64, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	number := strings.TrimRight(upper, units+"IB ")
	suffix := strings.TrimSpace(upper[len(number):])
	if suffix == "" {
		suffix = "M"
	}
	unit := strings.IndexByte(units, suffix[0])
	amount, err := strconv.ParseFloat(number, 64)
	knownSuffix := unit >= 0 && (suffix[1:] == "" || suffix[1:] == "B" || suffix[1:] == "IB")
	if err != nil || !knownSuffix || strings.Trim(number, "0123456789.") != "" {
		return 0, fmt.Errorf("%.40q is not a size; write it like 500M or 4G", text)
	}
	mib := math.Ceil(math.Ldexp(amount, 10*(unit-1)))
	if mib > MaxMemory {
		return 0, fmt.Errorf("%.40q is too large; the most is 1024P", text)
	}
	return uint64(mib), nil
}

// FormatMemory writes MiB in the largest unit that keeps it whole: "4G", "1500M".
func FormatMemory(mib uint64) string {
	if mib == 0 {
		return "0"
	}
	unit := 1
	for mib%1024 == 0 && unit < len(units)-1 {
		mib /= 1024
		unit++
	}
	return strconv.FormatUint(mib, 10) + units[unit:unit+1]
}

// FormatBytes writes a measured size for people to read: "812K", "1.4G".
func FormatBytes(bytes uint64) string {
	size, unit := float64(bytes)/1024, 0
	for size >= 1024 && unit < len(units)-1 {
		size /= 1024
		unit++
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + units[unit:unit+1]
}
