package supervise

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"quad/internal/api"
	"quad/internal/daemon"
	"quad/internal/home"
	"quad/internal/node"
)

// faultFor is how long the link must fail before that is reported: time enough
// for a gateway that is running already to try once more.
const faultFor = 3 * time.Second

// upJoined starts the daemons of a machine that has joined a cluster.
func (c *Cluster) upJoined(joined *home.Membership) (*api.Cluster, error) {
	if err := PrepareHome(c.Home, c.Warn); err != nil {
		return nil, err
	}
	turn, err := daemon.TakeTurn(c.Home)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	daemons := []daemon.Daemon{{Home: c.Home, Gateway: true}}
	if joined.Compute {
		daemons = append(daemons, daemon.Daemon{Home: c.Home, Node: joined.Name})
	}
	serving := func(n *node.Node) bool { return n.Name == joined.Name && n.Responding }
	for start := time.Now(); time.Since(start) < readyWithin; time.Sleep(10 * time.Millisecond) {
		ready := true
		for _, d := range daemons {
			running, err := c.ensure(d)
			if err != nil {
				return nil, err
			}
			ready = ready && running
		}
		cluster, err := daemon.Ask(c.Home)
		if ready && err == nil && (!joined.Compute || slices.ContainsFunc(cluster.Nodes, serving)) {
			return cluster, nil
		}
		link, _ := c.Home.Link()
		if err != nil && link != nil && time.Since(start) > faultFor {
			return nil, errors.New(daemon.Diagnose(c.Home, err) + "\nthis machine's daemons are running, and keep trying")
		}
	}
	late := daemons[len(daemons)-1]
	return nil, fmt.Errorf("gave up on %s after %v%s", late, readyWithin, late.LogTail(0))
}

// withdraw stops a joined machine's agent, if no job runs there. The machine has
// no right to drain its node, so a job may start until the agent has stopped.
func (c *Cluster) withdraw(joined *home.Membership) error {
	if err := c.checkIdle(); err != nil {
		return err
	}
	if err := c.stopAgents(); err != nil {
		return err
	}
	err := c.checkIdle()
	if err != nil {
		_, restartErr := c.ensure(daemon.Daemon{Home: c.Home, Node: joined.Name})
		err = errors.Join(err, restartErr)
	}
	return err
}

func (c *Cluster) checkIdle() error {
	runs, err := Runs(c.Home)
	if err == nil && len(runs) > 0 {
		return stillRunning(uint64(len(runs)))
	}
	return err
}

// Join has enrol make this machine a member of a cluster, if nothing here stands
// in the way. It leaves the daemons stopped.
func (c *Cluster) Join(enrol func() error) error {
	if err := PrepareHome(c.Home, c.Warn); err != nil {
		return err
	}
	turn, err := daemon.TakeTurn(c.Home)
	if err != nil {
		return err
	}
	defer turn.Close()
	front, joined, err := daemon.Front(c.Home)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(c.Home.Store()); err == nil && joined == nil {
		return fmt.Errorf(`%s holds a cluster of its own; to give that up, run "quad down" and move the folder away, or else set %s to another folder`, c.Home, home.Variable)
	}
	if runs, err := Runs(c.Home); err != nil {
		return err
	} else if len(runs) > 0 {
		return errors.New(`jobs are running on this machine; wait for them, or end them with "quad down --cancel"`)
	}
	if err := enrol(); err != nil {
		return err
	}
	return c.stop(front)
}
