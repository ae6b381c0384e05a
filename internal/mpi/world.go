package mpi

import "fmt"

// name is what the ranks know their world by.
func (w *World) name() string { return fmt.Sprintf("quad.%d.%d", w.Job, w.Step) }

func (w *World) here() string { return w.Nodes[w.Node] }

// leader is the rank that stands for this node's.
func (w *World) leader() int { return w.Ranks[w.Node][0] }

func (w *World) size() (ranks int) {
	for _, some := range w.Ranks {
		ranks += len(some)
	}
	return ranks
}

// check makes sure that every node has a rank, and that every rank has one node.
func (w *World) check() error {
	if len(w.Ranks) != len(w.Nodes) || w.Node < 0 || w.Node >= len(w.Nodes) {
		return fmt.Errorf("the step has %d nodes and ranks for %d, and this is node %d", len(w.Nodes), len(w.Ranks), w.Node)
	}
	placed := make([]bool, w.size())
	for node, ranks := range w.Ranks {
		if len(ranks) == 0 {
			return fmt.Errorf("the step has no task on its node %s", w.Nodes[node])
		}
		for _, rank := range ranks {
			if rank < 0 || rank >= len(placed) || placed[rank] {
				return fmt.Errorf("rank %d on %s is repeated, or not one of the step's %d", rank, w.Nodes[node], len(placed))
			}
			placed[rank] = true
		}
	}
	return nil
}
