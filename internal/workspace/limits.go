package workspace

import (
	"cmp"
	"maps"
	"strings"
)

// The trackable resources, by Slurm's names.
const (
	CPU     = "cpu"
	Memory  = "mem"
	Node    = "node"
	Billing = "billing"
	GPU     = "gres/gpu"
	// GPUPrefix and LicensePrefix come before a GPU's type and a licence's name.
	GPUPrefix     = "gres/gpu:"
	LicensePrefix = "license/"
	// Wall is no resource: in usage it stands for the jobs' running time.
	Wall = "wall"
)

// IsTRES reports whether a name is that of a trackable resource.
func IsTRES(name string) bool {
	switch name {
	case CPU, Memory, Node, Billing, GPU:
		return true
	case GPUPrefix, LicensePrefix:
		return false
	}
	return strings.HasPrefix(name, GPUPrefix) || strings.HasPrefix(name, LicensePrefix)
}

// Over returns l's limits, and under's where l sets none. Either may be nil.
func (l *Limits) Over(under *Limits) *Limits {
	if l == nil || under == nil {
		return cmp.Or(l, under)
	}
	return &Limits{
		Jobs: cmp.Or(l.Jobs, under.Jobs), SubmittedJobs: cmp.Or(l.SubmittedJobs, under.SubmittedJobs), Wall: cmp.Or(l.Wall, under.Wall),
		Tres: over(l.Tres, under.Tres), TresRunMinutes: over(l.TresRunMinutes, under.TresRunMinutes), TresMinutes: over(l.TresMinutes, under.TresMinutes),
	}
}

// Over returns l's limits, and under's where l sets none. Either may be nil.
func (l *JobLimits) Over(under *JobLimits) *JobLimits {
	if l == nil || under == nil {
		return cmp.Or(l, under)
	}
	return &JobLimits{
		Wall: cmp.Or(l.Wall, under.Wall), Tres: over(l.Tres, under.Tres), TresPerNode: over(l.TresPerNode, under.TresPerNode),
		TresMinutes: over(l.TresMinutes, under.TresMinutes), MinTres: over(l.MinTres, under.MinTres),
	}
}

func over(top, under map[string]uint64) map[string]uint64 {
	if len(under) == 0 {
		return top
	}
	both := maps.Clone(under)
	maps.Copy(both, top)
	return both
}
