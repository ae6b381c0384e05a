package client

import (
	"errors"
	"io/fs"
	"math"
	"os"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/wire"
)

// FollowJob hands each change of a job to each, through any outage, until the
// job has ended or each returns an error. That error closes the connection, and
// so lets go of a tether.
func (c *Client) FollowJob(request *api.FollowJobRequest, each func(*job.Job) error) error {
	return c.retry(string(api.FollowJob), request, math.MaxInt64, func() error { return receiveAll(c, each) })
}

// RunStep asks for a step, and hands each piece of news to each, through any
// outage, until the step has ended or each returns an error.
func (c *Client) RunStep(request *api.RunStepRequest, each func(*api.StepNews) error) error {
	request.Key = NewKey()
	return c.retry(string(api.RunStep), request, math.MaxInt64, func() error {
		return receiveAll(c, func(news *api.StepNews) error {
			if news.Step != nil {
				request.Resume = news.Step.Run.Step
			}
			return each(news)
		})
	})
}

// OpenDoor connects to a node's door, and knocks: directly if the node is on this
// machine, and else through the controller. Only a direct connection can carry
// file descriptors. It makes one attempt, and may be called from any goroutine.
func (c *Client) OpenDoor(node string) (door *os.File, direct bool, err error) {
	if door, err = wire.Dial(c.home.Door(node)); err == nil {
		direct, err = true, wire.NewConn(door).Send(&api.Knock{})
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	} else if door, err = wire.Dial(c.home.Socket()); err == nil {
		// The node says nothing until it is spoken to, so no byte is left in conn.
		conn := wire.NewConn(door)
		conn.Call(string(api.Tunnel))
		if err = conn.Send(&api.TunnelRequest{Node: node}); err == nil {
			err = conn.Receive(&api.Done{})
		}
	}
	if err != nil && door != nil {
		_ = door.Close()
		door = nil
	}
	return door, direct, err
}
