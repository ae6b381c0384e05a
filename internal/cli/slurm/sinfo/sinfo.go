// Package sinfo is Slurm's sinfo: the partitions, and the state of their nodes.
package sinfo

import (
	"cmp"
	"fmt"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/format"
	"quad/internal/client"
	"quad/internal/hostlist"
)

// Command is sinfo.
var Command = cli.Command{Name: "sinfo", Summary: "List partitions and the state of their nodes", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}, {Title: "Fields", Entries: allColumns().Docs()}}
}

// settings is what the command line asks for.
type settings struct {
	format.Report
	partitions []string
	// nodes is nil for all of them.
	nodes  map[string]bool
	states stateFilter

	all, dead, responding, exact               bool
	eachNode, summarize, reasons, reservations bool
}

const usage = `Usage: sinfo [OPTION...]

Lists the partitions, and the state of their nodes.

  sinfo -s                         one line for each partition
  sinfo -N -o '%N %C %m %G'        each node's CPUs, memory and GPUs
  sinfo -R                         why nodes are out of service`

func syntax() *slurm.Syntax[settings] {
	return &slurm.Syntax[settings]{Usage: usage, Options: option.Embed(option.Table[settings]{
		{Long: "partition", Short: 'p', Aliases: []string{"partitions"}, Arg: "NAMES", Env: "SINFO_PARTITION", Help: "only these partitions",
			Set: func(s *settings, v string) error { s.partitions = slurm.List(v); return nil }},
		{Long: "nodes", Short: 'n', Arg: "NODES", Help: "only these nodes", Set: func(s *settings, v string) error {
			names, err := hostlist.Expand(v)
			s.nodes = make(map[string]bool, len(names))
			for _, name := range names {
				s.nodes[name] = true
			}
			return err
		}},
		{Long: "states", Short: 't', Arg: "STATES", Help: `only nodes in these states; "&" means all of them, and "~" not`,
			Set: func(s *settings, v string) (err error) { s.states, err = parseStates(v); return err }},
		{Long: "dead", Short: 'd', Help: "only nodes that do not respond", Set: slurm.Flag(func(s *settings) *bool { return &s.dead })},
		{Long: "responding", Short: 'r', Help: "only nodes that respond", Set: slurm.Flag(func(s *settings) *bool { return &s.responding })},
		{Long: "all", Short: 'a', Env: "SINFO_ALL", Help: "include hidden partitions", Set: slurm.Flag(func(s *settings) *bool { return &s.all })},
		{Long: "hide", Help: "leave out hidden partitions", Set: func(s *settings, _ string) error { s.all = false; return nil }},
		{Long: "exact", Short: 'e', Help: "join only nodes of the same size", Set: slurm.Flag(func(s *settings) *bool { return &s.exact })},
		{Long: "Node", Short: 'N', Help: "one line for each node in each partition", Set: slurm.Flag(func(s *settings) *bool { return &s.eachNode })},
		{Long: "summarize", Short: 's', Help: "one line for each partition", Set: slurm.Flag(func(s *settings) *bool { return &s.summarize })},
		{Long: "list-reasons", Short: 'R', Help: "say why nodes are drained or down", Set: slurm.Flag(func(s *settings) *bool { return &s.reasons })},
		{Long: "reservation", Short: 'T', Help: "list reservations", Set: slurm.Flag(func(s *settings) *bool { return &s.reservations })},
		{Long: "noconvert", Help: "show memory in MiB, as is the default", Set: func(*settings, string) error { return nil }},
		{Long: "future", Short: 'F', Note: "no node is in the FUTURE state"},
	}, format.Options("SINFO"), func(s *settings) *format.Report { return &s.Report })}
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return fmt.Errorf("unexpected argument %.40q; name partitions with -p, and nodes with -n", operands[0])
	}
	if s.ListFields {
		option.WriteHelp(p.Stdout, allColumns().Docs())
		return nil
	}
	return s.Repeat(p, func() error {
		cluster, err := client.Call(p.Client(), api.GetCluster, &api.GetClusterRequest{Nodes: true})
		if err != nil {
			return err
		}
		return s.write(p, cluster)
	})
}

func (s *settings) write(p *cli.Process, cluster *api.Cluster) error {
	all, places := allColumns(), s.places(cluster, slurm.NewClock(p, cluster.Now))
	letters, keys := s.defaults(places)
	spec := cmp.Or(s.Format, format.Spec{Text: letters})
	if s.JSON {
		spec = format.Spec{Text: jsonGrouping, ByName: true}
	}
	layout, err := all.Layout(spec)
	if err != nil {
		return err
	}
	order, err := all.Order(cmp.Or(s.Sort, keys))
	if err != nil {
		return err
	}
	if err := s.Begin(p, cluster.Name, cluster.Now); err != nil {
		return err
	}
	switch {
	case s.reservations:
		return s.writeReservations(p, cluster)
	case s.JSON:
		return writeJSON(p, s.join(places, layout), cluster)
	}
	table := format.NewTable(layout, order)
	for _, r := range s.join(places, layout) {
		table.Add(r)
	}
	return table.Write(p.Stdout, !s.NoHeader)
}

// defaults returns the format and the order for a command line that gives none.
// The columns of partitions and of single nodes are as wide as their names need.
func (s *settings) defaults(places []*row) (letters, order string) {
	partitionWidth, nodeWidth := len("PARTITION"), len("NODELIST")
	for _, r := range places {
		partitionWidth = max(partitionWidth, len(r.markedPartition()))
		nodeWidth = max(nodeWidth, len(r.first().GetName()))
	}
	if order = "#P,-t"; s.eachNode {
		order = "N"
	} else if s.reasons {
		order = "E"
	}
	byPartition := fmt.Sprintf("%%%dP %%.5a %%.10l ", partitionWidth)
	byNode := fmt.Sprintf("%%%dN %%.6D %%.%dP ", nodeWidth+1, partitionWidth)
	switch {
	case s.summarize:
		return byPartition + "%.16F %N", order
	case s.eachNode && s.Long:
		return byNode + "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", order
	case s.eachNode:
		return byNode + "%6t", order
	case s.reasons && s.Long:
		return "%20E %12U %19H %6t %N", order
	case s.reasons:
		return "%20E %9u %19H %N", order
	case s.Long:
		return byPartition + "%.10s %.4r %.8h %.10g %.6D %.11T %.11i %N", order
	}
	return byPartition + "%.6D %.6t %N", order
}
