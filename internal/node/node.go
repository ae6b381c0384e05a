// Package node is the vocabulary of machines and partitions. As in package job,
// the types come from the schema, and a record is never changed once shared.
package node

import (
	"fmt"
	"strings"
)

// Available reports whether the node takes new jobs.
func (n *Node) Available() bool { return n.Responding && !n.Drain && !n.Down }

// GPUCount is a number of GPUs of one type.
type GPUCount struct {
	Type  string
	Count int
}

// GPUCounts groups the GPUs by type, in order of first appearance.
func (h *Hardware) GPUCounts() []GPUCount {
	var counts []GPUCount
	at := map[string]int{}
	for _, gpu := range h.GetGpus() {
		if _, seen := at[gpu.Type]; !seen {
			at[gpu.Type] = len(counts)
			counts = append(counts, GPUCount{Type: gpu.Type})
		}
		counts[at[gpu.Type]].Count++
	}
	return counts
}

// String writes the count as --gres takes it: "gpu:2" or "gpu:a100:2".
func (g GPUCount) String() string {
	if g.Type == "" {
		return fmt.Sprintf("gpu:%d", g.Count)
	}
	return fmt.Sprintf("gpu:%s:%d", g.Type, g.Count)
}

// Gres lists the GPUs as in "gpu:a100:2,gpu:l40:4". It is empty for none.
func (h *Hardware) Gres() string {
	var items []string
	for _, count := range h.GPUCounts() {
		items = append(items, count.String())
	}
	return strings.Join(items, ",")
}
