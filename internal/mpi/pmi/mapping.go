package pmi

import (
	"fmt"
	"strings"
)

// processMapping says which node each rank is on, or is empty if that does not fit in a value.
// Clients repeat a mapping that covers too few ranks, which keeps a cyclic one short.
func processMapping(ranks [][]int, size int) string {
	nodes := make([]int, size)
	for node, some := range ranks {
		for _, rank := range some {
			nodes[rank] = node
		}
	}
	for _, length := range []int{size, period(nodes)} {
		if mapping := vector(nodes[:length]); len(mapping) < maxValue {
			return mapping
		}
	}
	return ""
}

// vector writes blocks of (first node, number of nodes, ranks on each).
func vector(nodes []int) string {
	type block struct{ first, count, each int }
	var blocks []block
	for len(nodes) > 0 {
		run := 1
		for run < len(nodes) && nodes[run] == nodes[0] {
			run++
		}
		if last := len(blocks) - 1; last >= 0 && blocks[last].each == run && blocks[last].first+blocks[last].count == nodes[0] {
			blocks[last].count++
		} else {
			blocks = append(blocks, block{nodes[0], 1, run})
		}
		nodes = nodes[run:]
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.count, b.each)
	}
	return "(vector" + text.String() + ")"
}

// period is the length of the shortest prefix that gives the whole sequence when repeated.
func period(sequence []int) int {
	// border[i] is the length of the longest proper prefix of sequence[:i] that is also its suffix.
	border := make([]int, len(sequence)+1)
	for i := 1; i < len(sequence); i++ {
		length := border[i]
		for length > 0 && sequence[i] != sequence[length] {
			length = border[length]
		}
		if sequence[i] == sequence[length] {
			length++
		}
		border[i+1] = length
	}
	return len(sequence) - border[len(sequence)]
}
