package sreport

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// unit is how time is written: in so many seconds, as a percentage, or both.
type unit struct {
	title   string
	seconds float64
	percent bool
}

func minutes() unit { return unit{"Minutes", timespec.Minute, false} }

func (s *session) setUnit(word string) (err error) {
	const ofTotal = "Percentage of Total"
	plain := keyword.Vocabulary[unit]{
		{Name: "Seconds", Meaning: unit{"Seconds", 1, false}}, {Name: "Minutes", Meaning: minutes()},
		{Name: "Hours", Meaning: unit{"Hours", timespec.Hour, false}}, {Name: "Percent", Meaning: unit{ofTotal, 0, true}},
	}
	stem, percent := strings.CutSuffix(strings.ToLower(word), "per")
	if stem == "" {
		stem, percent = word, false
	}
	if s.unit, err = plain.Find(stem, "unit"); err != nil {
		s.unit = minutes()
		return fmt.Errorf("%.40q is not a unit; use Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer", word)
	}
	if percent {
		s.unit.title, s.unit.percent = s.unit.title+"/"+ofTotal, true
	}
	return nil
}

func percentage(part, whole uint64) string {
	return fmt.Sprintf("%.2f%%", 100*float64(part)/float64(max(whole, 1)))
}

func (u unit) format(seconds, whole uint64) string {
	if u.seconds == 0 {
		return percentage(seconds, whole)
	}
	text := fmt.Sprintf("%.0f", math.Round(float64(seconds)/u.seconds))
	if u.percent {
		text += "(" + percentage(seconds, whole) + ")"
	}
	return text
}

// resource is one whose use is summed.
type resource struct {
	name     string
	used     func(*api.UsageRow) uint64
	capacity func(*job.Totals) uint64
}

func resources() []resource {
	return []resource{
		{workspace.CPU, (*api.UsageRow).GetCpuSeconds, func(t *job.Totals) uint64 { return uint64(t.GetCpus()) }},
		{workspace.Memory, (*api.UsageRow).GetMemorySeconds, (*job.Totals).GetMemory},
		{workspace.Node, (*api.UsageRow).GetNodeSeconds, func(t *job.Totals) uint64 { return uint64(t.GetNodes()) }},
		{workspace.GPU, (*api.UsageRow).GetGpuSeconds, func(t *job.Totals) uint64 { return uint64(t.GetGpus()) }},
	}
}

func (s *session) setResources(list string) error {
	known := resources()
	if s.resources = nil; strings.EqualFold(list, "all") {
		s.resources = known
		return nil
	}
	for _, name := range slurm.List(strings.ToLower(list)) {
		at := slices.IndexFunc(known, func(r resource) bool { return r.name == name })
		if at < 0 {
			return fmt.Errorf("there are no reports of %.40q; use cpu, mem, node, gres/gpu or ALL", name)
		}
		s.resources = append(s.resources, known[at])
	}
	return nil
}
