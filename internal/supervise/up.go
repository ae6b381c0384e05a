// Package supervise brings this machine's part of a cluster up, and takes it down.
package supervise

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/daemon"
	"quad/internal/home"
	"quad/internal/node"
	"quad/internal/refusal"
	"quad/internal/site"
	"quad/internal/wire"
)

const (
	// MaxNodes is the most agents that are started on one machine.
	MaxNodes = 512
	// readyWithin allows for a controller that has millions of jobs to load.
	readyWithin = 2 * time.Minute
	// stopGrace is how long a daemon has to end before it is killed.
	stopGrace = 10 * time.Second
)

// Cluster is the daemons of one folder.
type Cluster struct {
	Home home.Dir
	// Program is the path of quadd.
	Program string
	// Warn is told of whatever is amiss, and stops nothing.
	Warn func(format string, args ...any)

	started map[daemon.Daemon]*daemon.Started
	// local is the nodes whose agents belong on this machine.
	local map[string]bool
}

func (c *Cluster) controller() daemon.Daemon { return daemon.Daemon{Home: c.Home} }

// Up checks the settings, puts them into effect, starts each daemon that is not
// running, and describes the cluster once every node of this machine responds.
func (c *Cluster) Up() (*api.Cluster, error) {
	if joined, err := c.Home.Joined(); err != nil {
		return nil, err
	} else if joined != nil {
		return c.upJoined(joined)
	}
	settings, err := site.Load(c.Home.Settings())
	if err != nil {
		return nil, err
	}
	elsewhere := func(n *node.Node) bool { return !settings.Network.IsLocal(n.Name) }
	if n := len(slices.DeleteFunc(settings.Nodes, elsewhere)); n > MaxNodes {
		return nil, fmt.Errorf("%s has %d nodes, and one machine runs the agents of at most %d; declare fewer, or if they are other machines, set listen under [network]",
			c.Home.Settings(), n, MaxNodes)
	}
	if err := PrepareHome(c.Home, c.Warn); err != nil {
		return nil, err
	}
	turn, err := daemon.TakeTurn(c.Home)
	if err != nil {
		return nil, err
	}
	defer turn.Close()

	if _, err := c.awaitController(); err != nil {
		return nil, err
	}
	if c.started[c.controller()] == nil {
		if err := call(c, api.Reconfigure, &api.ReconfigureRequest{}); refusal.Is(err, refusal.Code_StoreFailed) {
			c.Warn("the settings were not read again: %v", err)
		} else if err != nil {
			return nil, err
		}
	}
	if err := c.findLocal(); err != nil {
		return nil, err
	}
	cluster, err := c.awaitNodes()
	if err != nil {
		return nil, err
	}
	return cluster, errors.Join(c.retireAgents(), c.reopen(cluster.Nodes))
}

// findLocal asks the controller which nodes are on this machine.
func (c *Cluster) findLocal() error {
	roll, err := daemon.AskRoll(c.Home)
	c.local = map[string]bool{}
	for _, name := range roll.GetLocal() {
		c.local[name] = true
	}
	return err
}

// localNodes returns the nodes that are on this machine.
func (c *Cluster) localNodes(cluster *api.Cluster) []*node.Node {
	return slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *node.Node) bool { return !c.local[n.Name] })
}

// call makes one call whose reply says only that it was done.
func call[Q any, PQ wire.Pointer[Q]](c *Cluster, route api.Unary[Q, api.Done], request PQ) error {
	conn := client.New(c.Home)
	defer conn.Close()
	_, err := client.Call(conn, route, request)
	return err
}

// ensure starts a daemon that is not running, once, and reports whether it runs.
func (c *Cluster) ensure(d daemon.Daemon) (running bool, err error) {
	if pid, err := d.Pid(); pid != 0 || err != nil {
		return pid != 0, err
	}
	if started := c.started[d]; started != nil {
		return false, started.Failure()
	}
	started, err := d.Start(c.Program)
	if err != nil {
		return false, err
	}
	if c.started == nil {
		c.started = map[daemon.Daemon]*daemon.Started{}
	}
	c.started[d] = started
	return false, nil
}

// await keeps the controller running, and describes the cluster to pending
// until that names no daemon that is still to be waited for.
func (c *Cluster) await(within time.Duration, pending func(*api.Cluster) (*daemon.Daemon, error)) (*api.Cluster, error) {
	deadline := time.Now().Add(within)
	for pause := time.Millisecond; ; pause = min(pause*3/2, time.Second/10) {
		if _, err := c.ensure(c.controller()); err != nil {
			return nil, err
		}
		late := new(c.controller())
		if cluster, err := daemon.Ask(c.Home); err == nil {
			if late, err = pending(cluster); late == nil || err != nil {
				return cluster, err
			}
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("gave up on %s after %v%s", late, within, late.LogTail(0))
		}
		time.Sleep(pause)
	}
}

func (c *Cluster) awaitController() (*api.Cluster, error) {
	return c.await(readyWithin, func(*api.Cluster) (*daemon.Daemon, error) { return nil, nil })
}

// awaitNodes starts the agents that are missing, and waits for all to respond.
func (c *Cluster) awaitNodes() (*api.Cluster, error) {
	return c.await(readyWithin, func(cluster *api.Cluster) (late *daemon.Daemon, err error) {
		for _, n := range c.localNodes(cluster) {
			agent := daemon.Daemon{Home: c.Home, Node: n.Name}
			running, err := c.ensure(agent)
			if err != nil {
				return nil, err
			}
			if !running || !n.Responding {
				late = &agent
			}
		}
		return late, nil
	})
}

// retireAgents stops the agents of nodes that this machine no longer has.
func (c *Cluster) retireAgents() error {
	agents, err := daemon.Agents(c.Home)
	if err != nil {
		return err
	}
	return stopAll(slices.DeleteFunc(agents, func(d daemon.Daemon) bool { return c.local[d.Node] }))
}

func stopAll(daemons []daemon.Daemon) error {
	var group errgroup.Group
	for _, d := range daemons {
		group.Go(func() error { return d.Stop(stopGrace) })
	}
	return group.Wait()
}
