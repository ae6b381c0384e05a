package daemon

import (
	"errors"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/home"
)

// answerWithin is how long a live controller may take to describe the cluster.
const answerWithin = 5 * time.Second

// Ask has the controller describe the cluster and its nodes. Unlike other
// calls, it does not wait for a controller that is dead, or long for one that hangs.
func Ask(dir home.Dir) (*api.Cluster, error) {
	type answer struct {
		cluster *api.Cluster
		err     error
	}
	answered := make(chan answer, 1)
	go func() {
		c := client.New(dir)
		defer c.Close()
		c.Patience = 0
		cluster, err := client.Call(c, api.GetCluster, &api.GetClusterRequest{Nodes: true})
		answered <- answer{cluster, err}
	}()
	select {
	case a := <-answered:
		return a.cluster, a.err
	case <-time.After(answerWithin):
		return nil, errors.New("the controller has not answered in " + answerWithin.String())
	}
}
