package submit

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/jobenv"
)

// Environment packs NAME=value entries for a new job, but for those that repeat
// the options of a job that it is submitted from.
func Environment(entries []string, overrides ...string) ([]byte, error) {
	return Pack(slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return jobenv.Passed(variableName(entry)) }), overrides...)
}

// Pack ends each NAME=value entry with a zero byte. An override replaces any
// earlier entry of its name.
func Pack(entries []string, overrides ...string) ([]byte, error) {
	last := make(map[string]int, len(overrides))
	for i, entry := range overrides {
		last[variableName(entry)] = i
	}
	kept := make([]string, 0, len(entries)+len(overrides))
	for _, entry := range entries {
		if _, replaced := last[variableName(entry)]; !replaced {
			kept = append(kept, entry)
		}
	}
	for i, entry := range overrides {
		if last[variableName(entry)] == i {
			kept = append(kept, entry)
		}
	}

	size, largest := 0, ""
	for _, entry := range kept {
		if size += len(entry) + 1; len(entry) > len(largest) {
			largest = entry
		}
	}
	if size > job.MaxEnvironmentBytes {
		return nil, fmt.Errorf("the environment is %d bytes, over the limit of %d; unset large variables such as %.40s (%d bytes)",
			size, job.MaxEnvironmentBytes, variableName(largest), len(largest))
	}
	packed := make([]byte, 0, size)
	for _, entry := range kept {
		// execve lets through strings that are no variables.
		if strings.IndexByte(entry, '=') > 0 {
			packed = append(append(packed, entry...), 0)
		}
	}
	return packed, nil
}

func variableName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}
