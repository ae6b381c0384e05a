package workload

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// The fields of a record that are used, counting from zero, and how many it has.
const (
	swfNumber    = 0
	swfSubmitted = 1
	swfRuntime   = 3
	swfGiven     = 4
	swfAsked     = 7
	swfLimit     = 8
	swfUser      = 11
	swfFields    = 18
)

// ReadSWF reads the Standard Workload Format of the Parallel Workloads Archive.
func ReadSWF(r io.Reader) (*Workload, error) {
	w := newWorkload()
	users := map[int64]string{}
	err := eachLine(r, func(line string) error {
		if comment, is := strings.CutPrefix(strings.TrimSpace(line), ";"); is {
			key, value, _ := strings.Cut(comment, ":")
			if words := strings.Fields(value); strings.EqualFold(strings.TrimSpace(key), "MaxProcs") && len(words) > 0 {
				cpus, _ := strconv.ParseUint(words[0], 10, 24) // -1 is unknown
				w.CPUs = uint32(cpus)
			}
			return nil
		}
		field, err := swfRecord(line)
		if err != nil {
			return err
		}
		width := field[swfAsked]
		if width <= 0 {
			width = field[swfGiven]
		}
		if user := field[swfUser]; user >= 0 && users[user] == "" {
			users[user] = fmt.Sprint("user", user)
		}
		return w.add(Job{
			Number: uint64(field[swfNumber]), SubmittedAt: field[swfSubmitted], Runtime: field[swfRuntime], Limit: field[swfLimit],
			CPUs: uint32(max(width, 0)), User: users[field[swfUser]],
		})
	})
	if err != nil {
		return nil, err
	}
	return w.finish()
}

func swfRecord(line string) (field [swfFields]int64, _ error) {
	words := strings.Fields(line)
	if len(words) != swfFields {
		return field, fmt.Errorf("%.60q has %d fields; a record of the Standard Workload Format has %d, separated by spaces, and a comment begins with \";\"",
			line, len(words), swfFields)
	}
	for _, i := range [...]int{swfNumber, swfSubmitted, swfRuntime, swfGiven, swfAsked, swfLimit, swfUser} {
		value, err := strconv.ParseFloat(words[i], 64)
		if err != nil || math.IsNaN(value) || math.Abs(value) >= math.MaxInt32 {
			return field, fmt.Errorf("field %d is %.30q, and must be a number below %d", i+1, words[i], math.MaxInt32)
		}
		field[i] = int64(value)
	}
	return field, nil
}
