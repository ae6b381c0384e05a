package sched

import (
	"slices"

	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/timeline"
	"quad/internal/workspace"
)

// license is how many of one licence a job takes. The timeline keeps a licence
// as a machine that has a CPU for each seat, and that every partition shares.
type license struct {
	*machine
	count int64
}

func (s *site) addLicenses(records []*workspace.License) {
	everywhere := &kind{partitions: s.partitions}
	for i, l := range records {
		s.licenses = append(s.licenses, &machine{
			name: l.Name, order: i, license: true, up: true, kind: everywhere, capacity: timeline.Amount{CPUs: int64(l.Count)},
		})
	}
}

// licensesOf returns the known licences that a shape asks for, once each and in order.
func (s *site) licensesOf(shape *job.Shape) []license {
	if len(shape.GetLicenses()) == 0 {
		return nil
	}
	var licenses []license
	for _, m := range s.licenses {
		l := license{machine: m}
		for _, asked := range shape.Licenses {
			if asked.GetName() == m.name {
				l.count += int64(max(asked.Count, 1))
			}
		}
		if l.count > 0 {
			licenses = append(licenses, l)
		}
	}
	return licenses
}

func (s *site) checkLicenses(shape *job.Shape) error {
	if len(shape.Licenses) == 0 {
		return nil
	}
	var names []string
	for _, m := range s.licenses {
		names = append(names, m.name)
	}
	for _, asked := range shape.Licenses {
		if !slices.Contains(names, asked.GetName()) {
			return refusal.New(refusal.Code_UnknownLicense, "Invalid license specification: there is no licence %.80q", asked.GetName()).
				WithHint("leave out --licenses, or choose among %.400s", listOrNone(names))
		}
	}
	for _, l := range s.licensesOf(shape) {
		if l.count > l.capacity.CPUs {
			return refusal.New(refusal.Code_UnknownLicense, "Invalid license specification: the job asks for %d of %q, and the site has %d",
				l.count, l.name, l.capacity.CPUs).WithHint("use --licenses=%s:%d", l.name, l.capacity.CPUs)
		}
	}
	return nil
}

// uses reports whether the job takes any of a licence.
func (sel *selection) uses(m *machine) bool {
	return slices.ContainsFunc(sel.licenses, func(l license) bool { return l.machine == m })
}
