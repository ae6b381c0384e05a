package client

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"

	"quad/internal/api"
	"quad/internal/job"
)

// NewKey returns a key for one request. It must be unique, and need not be
// secret: the controller keeps each user's keys apart.
func NewKey() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, rand.Uint64()), rand.Uint64())
}

// Submit gives the request a key and submits it.
func (c *Client) Submit(request *api.SubmitRequest) (*api.SubmitReply, error) {
	request.Key = NewKey()
	return Call(c, api.Submit, request)
}

// ControlJobs gives the request a key and sends it.
func (c *Client) ControlJobs(request *api.ControlJobsRequest) (*api.ControlJobsReply, error) {
	request.Key = NewKey()
	return Call(c, api.ControlJobs, request)
}

// Wait returns the final progress of a job or array once all of it has ended,
// through any outage of the controller. If report is not nil, it sees each
// change on the way, and ends the wait by returning an error.
func (c *Client) Wait(ref *job.Ref, report func(*job.Progress) error) (*job.Progress, error) {
	var last *job.Progress
	err := c.retry(string(api.WatchJob), &api.JobRequest{Job: ref}, math.MaxInt64, func() error {
		return receiveAll(c, func(p *job.Progress) error {
			if last = p; report == nil {
				return nil
			}
			return report(p)
		})
	})
	if err == nil && last == nil {
		err = errors.New("the controller ended the wait without an answer")
	}
	return last, err
}
