package sinfo

import (
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/format"
	"quad/internal/hostlist"
	"quad/internal/node"
)

// row is nodes that share a line. Only a partition's line can have none.
type row struct {
	nodes     []*node.Node
	partition *node.Partition
	// position is the partition's place in the settings file.
	position int
	clock    slurm.Clock
}

// first stands for all the row's nodes in a column that they must agree on.
func (r *row) first() *node.Node {
	if len(r.nodes) == 0 {
		return nil
	}
	return r.nodes[0]
}

func (r *row) markedPartition() string {
	if r.partition.Default {
		return r.partition.Name + "*"
	}
	return r.partition.Name
}

func (s *settings) wants(n *node.Node) bool {
	return (s.nodes == nil || s.nodes[n.Name]) && s.states.matches(n) &&
		(!s.dead || !n.Responding) && (!s.responding || n.Responding) && (!s.reasons || n.Drain || n.Down)
}

// places returns a row for each chosen node in each chosen partition, and an
// empty one for each chosen partition that has no such node.
func (s *settings) places(cluster *api.Cluster, clock slurm.Clock) []*row {
	slices.SortFunc(cluster.Nodes, func(a, b *node.Node) int { return hostlist.Compare(a.Name, b.Name) })
	members := describe.Members(slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *node.Node) bool { return !s.wants(n) }))
	var rows []*row
	for position, p := range cluster.Partitions {
		if named := slices.Contains(s.partitions, p.Name); !named && (len(s.partitions) > 0 || (p.Hidden && !s.all)) {
			continue
		}
		for _, n := range members[p.Name] {
			rows = append(rows, &row{[]*node.Node{n}, p, position, clock})
		}
		if len(members[p.Name]) == 0 {
			rows = append(rows, &row{nil, p, position, clock})
		}
	}
	return rows
}

// join merges the places that agree on every column that cannot sum them up. A
// node that reaches one line through several partitions counts once.
func (s *settings) join(places []*row, layout format.Layout[row]) []*row {
	if s.eachNode || s.reasons || layout.Traits()&ofPartition == 0 {
		places = slices.DeleteFunc(places, func(r *row) bool { return r.nodes == nil })
	}
	if s.eachNode {
		return places
	}
	type member struct {
		line *row
		node *node.Node
	}
	var lines []*row
	byKey, counted := map[string]*row{}, map[member]bool{}
	for _, place := range places {
		var key strings.Builder
		for _, f := range layout.Fields {
			if f.Traits&summed == 0 && (s.exact || f.Traits&ranged == 0) {
				key.WriteString(f.Cell(place))
				key.WriteByte(0)
			}
		}
		line := byKey[key.String()]
		if line == nil {
			line, byKey[key.String()], lines = place, place, append(lines, place)
		} else if !counted[member{line, place.first()}] {
			line.nodes = append(line.nodes, place.nodes...)
		}
		counted[member{line, place.first()}] = true
	}
	return lines
}

// tally counts nodes or CPUs by what they are doing.
type tally struct {
	Allocated uint32 `json:"allocated"`
	Idle      uint32 `json:"idle"`
	Other     uint32 `json:"other"`
	Total     uint32 `json:"total"`
}

func (r *row) nodeTally() (t tally) {
	for _, n := range r.nodes {
		switch t.Total++; {
		case describe.Busy(n):
			t.Allocated++
		case n.Available():
			t.Idle++
		default:
			t.Other++
		}
	}
	return t
}

func (r *row) cpuTally() (t tally) {
	for _, n := range r.nodes {
		t.Total += n.Hardware.GetCpus()
		t.Allocated += n.Use.GetCpus()
		if n.Available() {
			t.Idle += describe.IdleCPUs(n)
		} else {
			t.Other += describe.IdleCPUs(n)
		}
	}
	return t
}

// measure is some number that each node has.
type measure func(*node.Node) int64

// span is the least and the most of a measure.
type span struct {
	Least int64 `json:"minimum"`
	Most  int64 `json:"maximum"`
}

func (r *row) span(of measure) (s span) {
	for i, n := range r.nodes {
		if i == 0 {
			s.Least = of(n)
		}
		s = span{min(s.Least, of(n)), max(s.Most, of(n))}
	}
	return s
}

func (r *row) names(of func(*node.Node) string) []string {
	names := make([]string, len(r.nodes))
	for i, n := range r.nodes {
		names[i] = of(n)
	}
	return names
}
