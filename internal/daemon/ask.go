package daemon

import (
	"errors"
	"fmt"
	"os"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/home"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// answerWithin is how long a live controller may take to describe the cluster.
const answerWithin = 5 * time.Second

// Ask has the controller describe the cluster and its nodes. Unlike other
// calls, it does not wait for a controller that is dead, or long for one that hangs.
func Ask(dir home.Dir) (*api.Cluster, error) {
	return ask(dir, api.GetCluster, &api.GetClusterRequest{Nodes: true})
}

// AskRoll is Ask for which machine each node is on.
func AskRoll(dir home.Dir) (*api.Roll, error) {
	return ask(dir, api.ListMembers, &api.ListMembersRequest{})
}

func ask[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](dir home.Dir, route api.Unary[Q, A], request PQ) (PA, error) {
	var reply PA
	answered := make(chan error, 1)
	go func() {
		c := client.New(dir)
		defer c.Close()
		c.Patience = 0
		var err error
		reply, err = client.Call[Q, A, PQ, PA](c, route, request)
		answered <- err
	}()
	select {
	case err := <-answered:
		return reply, err
	case <-time.After(answerWithin):
		return nil, errors.New("the controller has not answered in " + answerWithin.String())
	}
}

// Diagnose says why Ask failed, and what to do.
func Diagnose(dir home.Dir, failure error) string {
	front, joined, err := Front(dir)
	if err != nil {
		return err.Error()
	}
	pid, pidErr := front.Pid()
	_, socketErr := os.Lstat(dir.Socket())
	link, _ := dir.Link()
	switch {
	case os.IsPermission(socketErr) || refusal.Is(failure, refusal.Code_Denied) || refusal.Is(failure, refusal.Code_UnknownUser):
		return failure.Error()
	case (pid != 0 || pidErr != nil) && link != nil && link.Problem != "":
		return link.Problem
	case pid != 0 && joined != nil:
		return fmt.Sprintf("the controller at %s is not answering; see %s", joined.Address, front.Log())
	case pid != 0:
		return fmt.Sprintf("the controller, process %d, is not answering; see %s", pid, front.Log())
	case socketErr != nil && joined != nil:
		return `this machine's daemons are not running; start them with "quad up"`
	case socketErr != nil:
		return `no cluster is running; start one with "quad up"`
	case pidErr != nil:
		return "the controller is not answering; tell the cluster's administrator"
	default:
		return fmt.Sprintf(`%s has stopped; see %s, and start it with "quad up"`, front, front.Log())
	}
}
