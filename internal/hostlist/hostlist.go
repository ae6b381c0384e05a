// Package hostlist converts between lists of host names and the short form
// "n[1-3,7],g1".
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxHosts is the most names that one list may expand to.
const MaxHosts = 200_000

// maxName bounds a name as DNS does.
const maxName = 253

// maxBrackets bounds the ranges in one entry, each of which copies every name.
const maxBrackets = 8

func tooMany() error { return fmt.Errorf("it names more than %d hosts", MaxHosts) }

// Expand returns the names in a list, in the order written. Commas or white
// space separate entries, and an entry may hold several bracketed ranges.
func Expand(list string) ([]string, error) {
	var names []string
	for _, entry := range Split(list) {
		more, err := expandEntry(entry, MaxHosts-len(names))
		if err != nil {
			return nil, fmt.Errorf("bad host list %.80q: %w", list, err)
		}
		names = append(names, more...)
	}
	return names, nil
}

// Split cuts a list at the commas and white space that are outside brackets.
func Split(list string) []string {
	inside := false
	return strings.FieldsFunc(list, func(r rune) bool {
		if r == '[' || r == ']' {
			inside = r == '['
		}
		return !inside && strings.ContainsRune(", \t\r\n", r)
	})
}

func expandEntry(entry string, room int) ([]string, error) {
	if strings.Count(entry, "[") > maxBrackets {
		return nil, fmt.Errorf("a name has more than %d bracketed ranges", maxBrackets)
	}
	names := []string{""}
	for entry != "" {
		text, rest, opens := strings.Cut(entry, "[")
		ranges, rest, closes := strings.Cut(rest, "]")
		if opens != closes || strings.Contains(text, "]") {
			return nil, errors.New("its brackets do not match")
		}
		numbers := []string{""}
		if opens {
			var err error
			if numbers, err = expandRanges(ranges, room); err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, tooMany()
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				if len(name)+len(text)+len(number) > maxName {
					return nil, fmt.Errorf("a name is longer than %d characters", maxName)
				}
				longer = append(longer, name+text+number)
			}
		}
		names, entry = longer, rest
	}
	return names, nil
}

func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for item := range strings.SplitSeq(ranges, ",") {
		low, high, isRange := strings.Cut(item, "-")
		if !isRange {
			high = low
		}
		first, err1 := strconv.ParseUint(low, 10, 60)
		last, err2 := strconv.ParseUint(high, 10, 60)
		if err1 != nil || err2 != nil || first > last || len(low) > maxDigits {
			return nil, fmt.Errorf("%.40q is not a number or a rising range such as 1-4", item)
		}
		if last-first >= uint64(max(room-len(numbers), 0)) {
			return nil, tooMany()
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, pad(n, len(low)))
		}
	}
	return numbers, nil
}

func pad(n uint64, width int) string {
	digits := strconv.FormatUint(n, 10)
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}

// maxDigits is the longest number that is read as one.
const maxDigits = 18

// host is a name split before its final number.
type host struct {
	prefix, digits string
	number         uint64
}

func parse(name string) host {
	prefix := strings.TrimRight(name, "0123456789")
	digits := name[len(prefix):]
	number, err := strconv.ParseUint(digits, 10, 60)
	if err != nil || len(digits) > maxDigits {
		return host{prefix: name}
	}
	return host{prefix, digits, number}
}

// Fold writes names in the short form, keeping their order.
func Fold(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	var entries []string
	for len(names) > 0 {
		head := parse(names[0])
		group := []host{head}
		for _, name := range names[1:] {
			next := parse(name)
			if head.digits == "" || next.digits == "" || next.prefix != head.prefix {
				break
			}
			group = append(group, next)
		}
		if len(group) == 1 {
			entries = append(entries, names[0])
		} else {
			entries = append(entries, head.prefix+"["+foldNumbers(group)+"]")
		}
		names = names[len(group):]
	}
	return strings.Join(entries, ",")
}

func foldNumbers(hosts []host) string {
	var ranges []string
	for len(hosts) > 0 {
		first, n := hosts[0], 1
		for n < len(hosts) && hosts[n].digits == pad(first.number+uint64(n), len(first.digits)) {
			n++
		}
		if n == 1 {
			ranges = append(ranges, first.digits)
		} else {
			ranges = append(ranges, first.digits+"-"+hosts[n-1].digits)
		}
		hosts = hosts[n:]
	}
	return strings.Join(ranges, ",")
}

// Compare orders names as people do: n2 comes before n10.
func Compare(a, b string) int {
	x, y := parse(a), parse(b)
	return cmp.Or(cmp.Compare(x.prefix, y.prefix), cmp.Compare(x.number, y.number), cmp.Compare(a, b))
}

// FoldSorted is Fold after sorting a copy of names and dropping repeats.
func FoldSorted(names []string) string {
	return Fold(slices.Compact(slices.SortedFunc(slices.Values(names), Compare)))
}
