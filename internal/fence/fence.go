// Package fence runs the site's fence program on nodes that have fallen silent.
// Its success proves that nothing runs there, so their jobs can start elsewhere.
package fence

import (
	"context"
	"log/slog"
	"os/exec"
	"slices"
	"time"

	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/node"
)

const (
	retryEvery = time.Minute
	// shownOutput is how much of a failed program's output is logged.
	shownOutput = 500
)

// Fencer fences the nodes of one cluster.
type Fencer struct {
	View func() *cluster.View
	// Fenced is told of each success.
	Fenced func(node string) error
	Log    *slog.Logger
}

// Observe starts fencing each node that the events report lost. It does not block.
func (f *Fencer) Observe(ctx context.Context, events []cluster.Event) {
	for _, e := range events {
		if e.Kind == cluster.NodeLost && f.View().Settings.Hooks.Fence != "" {
			go f.fence(ctx, e.Node.Name)
		}
	}
}

// fence tries until it succeeds, or is no longer needed.
func (f *Fencer) fence(ctx context.Context, name string) {
	for needed(f.View(), name) {
		output, err := f.run(ctx, name)
		if err == nil {
			err = f.Fenced(name)
		}
		if err == nil {
			f.Log.Info("node fenced", "node", name)
			return
		}
		f.Log.Warn("node not fenced", "node", name, "error", err, "output", string(output[:min(len(output), shownOutput)]))
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryEvery):
		}
	}
}

func (f *Fencer) run(ctx context.Context, name string) ([]byte, error) {
	hooks := f.View().Settings.Hooks
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hooks.OnNodes.Timeout)*time.Second)
	defer cancel()
	program := exec.CommandContext(ctx, hooks.Fence, name)
	program.WaitDelay = time.Second
	return program.CombinedOutput()
}

// needed reports whether a job waits to run again on word from a node that is
// still silent. A node is never fenced, which may power it off, for less.
func needed(view *cluster.View, name string) bool {
	silent := slices.ContainsFunc(view.Layout.Nodes, func(n *node.Node) bool { return n.Name == name && !n.Responding })
	if !silent || view.Settings.Hooks.Fence == "" {
		return false
	}
	for j := range view.All() {
		if j.State == job.State_COMPLETING && slices.Contains(j.Allocation.Nodes(), name) {
			return true
		}
	}
	return false
}
