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

// EachPage hands each page of a listing to each, as it arrives. If the
// controller restarts meanwhile, the listing carries on after the last job seen.
func (c *Client) EachPage(request *api.ListJobsRequest, each func(*api.JobPage) error) error {
	var last *job.Job
	return c.retry(string(api.ListJobs), request, c.Patience, func() error {
		seen := last
		return receiveAll(c, func(page *api.JobPage) error {
			for seen != nil && len(page.Jobs) > 0 && job.Compare(page.Jobs[0], seen) <= 0 {
				page.Jobs = page.Jobs[1:]
			}
			if n := len(page.Jobs); n > 0 {
				last = page.Jobs[n-1]
			}
			return each(page)
		})
	})
}

// ListJobs returns a whole listing as one page.
func (c *Client) ListJobs(request *api.ListJobsRequest) (*api.JobPage, error) {
	var all *api.JobPage
	err := c.EachPage(request, func(page *api.JobPage) error {
		if all == nil {
			all = page
		} else {
			all.Jobs = append(all.Jobs, page.Jobs...)
		}
		return nil
	})
	return all, err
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
