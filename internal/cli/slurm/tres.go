package slurm

import (
	"slices"
	"strconv"
	"strings"

	"quad/internal/job"
)

// Memory writes MiB as Slurm does: in the largest unit of which it is a whole
// number of halves, as in "500M", "4G" and "1.50G".
func Memory(mib uint64) string {
	const units = "MGTP"
	if mib == 0 {
		return "0"
	}
	size, unit := float64(mib), 0
	for size >= 1024 && uint64(size)%512 == 0 && unit < len(units)-1 {
		size /= 1024
		unit++
	}
	decimals := 2
	if size == float64(uint64(size)) {
		decimals = 0
	}
	return strconv.FormatFloat(size, 'f', decimals, 64) + units[unit:unit+1]
}

// Resource is an amount of one of Slurm's "trackable resources", in the shape
// that --json gives it.
type Resource struct {
	Type  string `json:"type"`
	Name  string `json:"name"`
	ID    int    `json:"id"`
	Count uint64 `json:"count"`
}

// Key is the resource's name in text, such as "cpu" or "gres/gpu".
func (r Resource) Key() string {
	if r.Name == "" {
		return r.Type
	}
	return r.Type + "/" + r.Name
}

// TRES is a list of resources. GPUs of every type count as one resource.
type TRES []Resource

// JobTRES lists the totals in the order of scontrol, squeue and --json. A job is
// billed one unit for each CPU. Amounts of zero are left out.
func JobTRES(t *job.Totals) TRES { return newTRES(t, uint64(t.GetCpus())) }

// UnbilledTRES is JobTRES without billing, for a step or the use of a node.
func UnbilledTRES(t *job.Totals) TRES { return newTRES(t, 0) }

func newTRES(t *job.Totals, billing uint64) TRES {
	return slices.DeleteFunc(TRES{
		{"cpu", "", 1, uint64(t.GetCpus())},
		{"mem", "", 2, t.GetMemory()},
		{"node", "", 4, uint64(t.GetNodes())},
		{"billing", "", 5, billing},
		{"gres", "gpu", 1001, uint64(t.GetGpus())},
	}, func(r Resource) bool { return r.Count == 0 })
}

// ByName returns the list in sacct's order.
func (list TRES) ByName() TRES {
	return slices.SortedFunc(slices.Values(list), func(a, b Resource) int { return strings.Compare(a.Type, b.Type) })
}

// String writes the list as in "cpu=4,mem=3G,node=1,billing=4".
func (list TRES) String() string { return list.Format(Memory) }

// Format is String with another way to write MiB.
func (list TRES) Format(memory func(mib uint64) string) string {
	items := make([]string, len(list))
	for i, r := range list {
		if r.Type == "mem" {
			items[i] = "mem=" + memory(r.Count)
		} else {
			items[i] = r.Key() + "=" + strconv.FormatUint(r.Count, 10)
		}
	}
	return strings.Join(items, ",")
}

// Amounts writes amounts of resources in order of name, as in "cpu=16,mem=8G".
func Amounts(amounts map[string]uint64) string {
	var list TRES
	for name, count := range amounts {
		list = append(list, Resource{Type: name, Count: count})
	}
	return list.ByName().String()
}
