package site

import (
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// These are far more than any settings file has. The decoder takes time by the
// square of a table's keys, and much memory for each part of a dotted one.
const (
	maxDifferentKeys = 200
	maxKeyParts      = 8
)

// tooManyKeys reports whether a document is too intricate to be worth decoding.
func tooManyKeys(text []byte) bool {
	seen := map[string]bool{}
	var exceeds func(*unstable.Node) bool
	exceeds = func(n *unstable.Node) bool {
		parts := 0
		for children := n.Children(); children.Next(); {
			child := children.Node()
			if child.Kind == unstable.Key {
				seen[string(child.Data)] = true
				parts++
			}
			if parts > maxKeyParts || len(seen) > maxDifferentKeys || exceeds(child) {
				return true
			}
		}
		return false
	}
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		if exceeds(parser.Expression()) {
			return true
		}
	}
	return false
}

// lineOf returns the line of a valid document that sets the key at a path, or
// else the line that opens the innermost table around it.
func lineOf(text []byte, path string) int {
	var (
		parser  unstable.Parser
		section string
		opened  = map[string]int{}
		best    string
		at      unstable.Range
	)
	path += "."
	for parser.Reset(text); parser.NextExpression(); {
		expression := parser.Expression()
		var key strings.Builder
		var start unstable.Range
		for parts := expression.Key(); parts.Next(); {
			key.Write(parts.Node().Data)
			key.WriteByte('.')
			start = parts.Node().Raw
		}
		here := key.String()
		switch expression.Kind {
		case unstable.Table:
			section = here
		case unstable.ArrayTable:
			section = here + strconv.Itoa(opened[here]) + "."
			opened[here]++
			here = section
		default:
			here = section + here
		}
		if strings.HasPrefix(here, path) {
			return parser.Shape(start).Start.Line
		}
		if strings.HasPrefix(path, here) && len(here) > len(best) {
			best, at = here, start
		}
	}
	if best == "" {
		return 0
	}
	return parser.Shape(at).Start.Line
}
