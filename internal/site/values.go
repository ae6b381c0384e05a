package site

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"quad/internal/hostlist"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// maxName bounds the names that become parts of file names.
const maxName = 64

// reader turns a decoded TOML value into a setting.
type reader[T any] func(raw any) (T, error)

// typed reads a value that must be of one TOML type, described by want.
func typed[T any](want string) reader[T] {
	return func(raw any) (T, error) {
		value, ok := raw.(T)
		if !ok {
			return value, fmt.Errorf("it must be %s", want)
		}
		return value, nil
	}
}

func boolean(raw any) (bool, error) { return typed[bool]("true or false, without quotes")(raw) }

func number[T uint32 | uint64](least, most int64) reader[T] {
	return func(raw any) (T, error) {
		n, err := typed[int64]("a whole number, without quotes")(raw)
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("%d is out of range; give a number from %d to %d", n, least, most)
		}
		return T(n), err
	}
}

func listOf[T any](read reader[T]) reader[[]T] {
	return func(raw any) ([]T, error) {
		items, err := typed[[]any](`a list in brackets, such as ["a", "b"]`)(raw)
		if err != nil {
			return nil, err
		}
		list := make([]T, len(items))
		for i, item := range items {
			if list[i], err = read(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
}

// CheckName refuses text that cannot name a cluster, node, partition or GPU
// type. A name must be safe in a path, a host list and a command line.
func CheckName(text string) error {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if text == "" || len(text) > maxName || text[0] == '.' || text[0] == '-' || strings.Trim(text, alphabet) != "" {
		return fmt.Errorf(`%.80q cannot be a name; use 1 to %d letters, digits and "_-.", and do not start with "-" or "."`, text, maxName)
	}
	return nil
}

func name(raw any) (string, error) {
	text, err := typed[string]("a name in quotes")(raw)
	if err != nil {
		return "", err
	}
	return text, CheckName(text)
}

// word reads the name of a user, group or account. A directory's may hold spaces.
func word(raw any) (string, error) {
	text, err := typed[string]("a list of names, each in quotes")(raw)
	odd := func(r rune) bool { return r == ',' || !unicode.IsPrint(r) }
	if err == nil && (text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, odd)) {
		err = fmt.Errorf(`%.80q is not one name; list them like ["a", "b"]`, text)
	}
	return text, err
}

// feature reads a name that --constraint can ask for.
func feature(raw any) (string, error) {
	const operators = " &|*()[]"
	text, err := word(raw)
	if err == nil && strings.ContainsAny(text, operators) {
		err = fmt.Errorf("--constraint could not ask for %.80q; leave out spaces and %s", text, operators[1:])
	}
	return text, err
}

func hosts(raw any) ([]string, error) {
	text, err := typed[string](`a host list in quotes, such as "n[1-4],g1"`)(raw)
	if err != nil {
		return nil, err
	}
	return hostlist.Expand(text)
}

// size reads an amount of memory or disk, which must carry its unit.
func size(raw any) (uint64, error) {
	text, err := typed[string](`a size with its unit, in quotes, such as "500M" or "16G"`)(raw)
	if err != nil {
		return 0, err
	}
	mib, err := resource.ParseMemory(text)
	switch {
	case err != nil:
		return 0, err
	case mib == 0:
		return 0, errors.New("it cannot be zero; leave it out to have the default")
	case !strings.ContainsFunc(text, unicode.IsLetter):
		return 0, fmt.Errorf(`%.40q has no unit; write it like "500M" or "16G"`, text)
	}
	return mib, nil
}

const durationForms = `"30s", "90m", "12h", "2d", "1h30m", "12:00:00" or "2-00:00:00"`

// duration reads a length of time in a form that leaves no doubt about its
// unit, which "30" and "1:30" do.
func duration(raw any) (int64, error) {
	text, err := typed[string]("a length of time in quotes, such as " + durationForms)(raw)
	if err != nil {
		return 0, err
	}
	seconds, ok := parseDuration(text)
	if !ok {
		return 0, fmt.Errorf("%.40q is not a length of time with clear units; write it like %s", text, durationForms)
	}
	if seconds >= timespec.Unlimited {
		return 0, fmt.Errorf(`%.40q is too long; the most is "%dd"`, text, timespec.Unlimited/timespec.Day)
	}
	return seconds, nil
}

func parseDuration(text string) (int64, bool) {
	if strings.Count(text, ":") == 2 {
		seconds, err := timespec.ParseDuration(text)
		return seconds, err == nil
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0s"
	}
	n, dayErr := strconv.ParseUint(days, 10, 32)
	d, err := time.ParseDuration(rest)
	return int64(n)*timespec.Day + int64(d/time.Second), dayErr == nil && err == nil && d >= 0 && d%time.Second == 0
}

//nolint:unparam // the bound reads best where each setting is declared
func atLeast(seconds int64, read reader[int64]) reader[int64] {
	return func(raw any) (int64, error) {
		value, err := read(raw)
		if err == nil && value < seconds {
			err = fmt.Errorf(`it must be at least "%ds"`, seconds)
		}
		return value, err
	}
}

// timeLimit reads a limit on a job's time, and "unlimited" as zero.
func timeLimit(raw any) (int64, error) {
	if text, ok := raw.(string); ok && strings.EqualFold(text, "unlimited") {
		return 0, nil
	}
	return atLeast(1, duration)(raw)
}
