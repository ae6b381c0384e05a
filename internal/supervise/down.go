package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"quad/internal/agent"
	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/daemon"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/refusal"
)

// Fate is what becomes of running jobs when the cluster is taken down.
type Fate int

const (
	// Refuse leaves the cluster up if any job runs.
	Refuse Fate = iota
	// Cancel cancels them, and waits until they have ended.
	Cancel
	// Keep lets them carry on under their shepherds.
	Keep
)

const (
	// closedReason marks the nodes that were drained only so that no job starts
	// while the cluster goes down.
	closedReason = "quad down"
	// cancelWithin is how long cancelled jobs may take to end.
	cancelWithin = 10 * time.Minute
)

// ErrNotUp is what Down returns when there was nothing to take down.
var ErrNotUp = errors.New("no cluster is running")

// Down stops the daemons and removes the sockets. Waiting jobs stay stored.
func (c *Cluster) Down(fate Fate) error {
	front, joined, err := daemon.Front(c.Home)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(c.Home.Lock("controller")); joined == nil && errors.Is(err, fs.ErrNotExist) {
		return ErrNotUp
	}
	if err := checkOwner(c.Home); err != nil {
		return err
	}
	turn, err := daemon.TakeTurn(c.Home)
	if err != nil {
		return err
	}
	defer turn.Close()
	if up, err := c.isUp(front); err != nil {
		return err
	} else if !up {
		return ErrNotUp
	}

	if fate == Keep {
		return c.stop(front)
	}
	if joined == nil {
		err = c.empty(fate)
	} else if fate == Refuse {
		err = c.withdraw(joined)
	}
	if err != nil {
		return err
	}
	if err := c.stop(front); err != nil {
		return err
	}
	agents, err := daemon.Agents(c.Home)
	for _, d := range agents {
		err = errors.Join(err, agent.Sweep(c.Home, d.Node))
	}
	return err
}

// isUp reports whether anything is left of the last "quad up", even a socket.
func (c *Cluster) isUp(front daemon.Daemon) (bool, error) {
	if _, err := os.Lstat(c.Home.Socket()); err == nil {
		return true, nil
	}
	agents, err := daemon.Agents(c.Home)
	if err != nil {
		return false, err
	}
	for _, d := range append(agents, front) {
		if pid, err := d.Pid(); pid != 0 || err != nil {
			return pid != 0, err
		}
	}
	return false, nil
}

// empty stops the agents at a moment when no job runs. Only the daemons know
// what runs, so any that has died is started again first.
func (c *Cluster) empty(fate Fate) (err error) {
	cluster, err := c.awaitController()
	if err == nil {
		err = c.findLocal()
	}
	if err != nil {
		return cannotTell(err)
	}
	// A job on a silent node may have ended unreported, so that count must wait.
	if c.findAgent(cluster, false) == nil {
		if err := permits(fate, cluster); err != nil {
			return err
		}
	}

	if err := c.close(cluster); err != nil {
		return err
	}
	defer func() {
		cluster, askErr := daemon.Ask(c.Home)
		if askErr != nil {
			return
		}
		// The agents of other machines run on, so their nodes stay closed until the next "quad up".
		if err == nil {
			cluster.Nodes = c.localNodes(cluster)
		}
		err = errors.Join(err, c.reopen(cluster.Nodes))
	}()
	if err := c.endJobs(fate); err != nil {
		return err
	}
	if err := c.stopAgents(); err != nil {
		return err
	}
	// Until the controller has missed its agents, it would give them work.
	_, err = c.await(stopGrace, func(cluster *api.Cluster) (*daemon.Daemon, error) { return c.findAgent(cluster, true), nil })
	return err
}

func cannotTell(cause error) error {
	return fmt.Errorf("%w\ncannot tell whether jobs are running; \"quad down --keep-jobs\" stops the daemons regardless", cause)
}

// findAgent returns an agent of this machine that is responding, or one that is not, or nil.
func (c *Cluster) findAgent(cluster *api.Cluster, responding bool) *daemon.Daemon {
	for _, n := range c.localNodes(cluster) {
		if n.Responding == responding {
			return &daemon.Daemon{Home: c.Home, Node: n.Name}
		}
	}
	return nil
}

func permits(fate Fate, cluster *api.Cluster) error {
	if fate == Cancel || cluster.RunningJobs == 0 {
		return nil
	}
	return stillRunning(cluster.RunningJobs)
}

func stillRunning(count uint64) error {
	jobs := fmt.Sprintf("%d jobs are", count)
	if count == 1 {
		jobs = "1 job is"
	}
	return refusal.New(refusal.Code_WrongState, "%s running", jobs).
		WithHint("wait, or add --cancel to cancel running jobs, or --keep-jobs to let them carry on")
}

// endJobs returns once no job runs. The nodes must be closed.
func (c *Cluster) endJobs(fate Fate) error {
	cluster, err := daemon.Ask(c.Home)
	if err != nil || cluster.RunningJobs == 0 {
		return err
	}
	if cluster, err = c.awaitNodes(); err != nil {
		return cannotTell(err)
	}
	if err := permits(fate, cluster); err != nil {
		return err
	}
	conn := client.New(c.Home)
	defer conn.Close()
	running := &api.Filter{States: []job.State{job.State_RUNNING, job.State_SUSPENDED}}
	if _, err := conn.ControlJobs(&api.ControlJobsRequest{Action: api.ControlJobsRequest_CANCEL, Filter: running}); err != nil {
		return err
	}
	for deadline := time.Now().Add(cancelWithin); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if cluster, err = client.Call(conn, api.GetCluster, &api.GetClusterRequest{}); err != nil || cluster.RunningJobs == 0 {
			return err
		}
	}
	return fmt.Errorf(`%d cancelled jobs have not ended after %v; see "quad jobs", or stop the daemons regardless with --keep-jobs`, cluster.RunningJobs, cancelWithin)
}

// close drains the nodes that take jobs, or waiting jobs would replace those that end.
func (c *Cluster) close(cluster *api.Cluster) error {
	request := &api.UpdateNodesRequest{Action: api.UpdateNodesRequest_DRAIN, Reason: closedReason}
	for _, n := range cluster.Nodes {
		if !n.Drain && !n.Down {
			request.Nodes = append(request.Nodes, n.Name)
		}
	}
	return c.updateNodes(request)
}

// reopen undoes close, even one that an interrupted "quad down" left.
func (c *Cluster) reopen(nodes []*node.Node) error {
	request := &api.UpdateNodesRequest{Action: api.UpdateNodesRequest_UNDRAIN}
	for _, n := range nodes {
		if n.Drain && n.Reason == closedReason {
			request.Nodes = append(request.Nodes, n.Name)
		}
	}
	return c.updateNodes(request)
}

func (c *Cluster) updateNodes(request *api.UpdateNodesRequest) error {
	if len(request.Nodes) == 0 {
		return nil
	}
	// A controller that cannot write starts no job either.
	if err := call(c, api.UpdateNodes, request); !refusal.Is(err, refusal.Code_StoreFailed) {
		return err
	}
	return nil
}

func (c *Cluster) stopAgents() error {
	agents, err := daemon.Agents(c.Home)
	if err != nil {
		return err
	}
	return stopAll(agents)
}

// stop ends the daemons. Without the sockets, commands know not to wait for them.
func (c *Cluster) stop(front daemon.Daemon) error {
	if err := errors.Join(c.stopAgents(), front.Stop(stopGrace)); err != nil {
		return err
	}
	for _, socket := range []string{c.Home.APISocket(), c.Home.Socket(), c.Home.LinkState()} {
		if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
