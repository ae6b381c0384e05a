package client

import (
	"encoding/binary"
	"errors"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/wire"
)

// EachPage hands each page of a listing to each, as it arrives. If the
// controller restarts meanwhile, the listing carries on after the last job seen.
func (c *Client) EachPage(request *api.ListJobsRequest, each func(*api.JobPage) error) error {
	return c.eachPage(request, each, func() (*api.JobPage, wire.Message) {
		page := &api.JobPage{}
		return page, page
	})
}

// ScanPages is EachPage for a caller that keeps no page or job once each has
// returned. Every page is decoded into the same memory, which halves the cost of
// a long listing.
func (c *Client) ScanPages(request *api.ListJobsRequest, each func(*api.JobPage) error) error {
	reused := &reusedPage{}
	return c.eachPage(request, each, func() (*api.JobPage, wire.Message) { return &reused.JobPage, reused })
}

// eachPage asks next for each page, and for the message that decodes into it.
func (c *Client) eachPage(request *api.ListJobsRequest, each func(*api.JobPage) error, next func() (*api.JobPage, wire.Message)) error {
	var last job.Job
	return c.retry(string(api.ListJobs), request, c.Patience, func() error {
		for seen := last; ; {
			page, message := next()
			if err := c.conn.Receive(message); errors.Is(err, wire.ErrEnd) {
				return nil
			} else if err != nil {
				return err
			}
			for seen.Id != 0 && len(page.Jobs) > 0 && job.Compare(page.Jobs[0], &seen) <= 0 {
				page.Jobs = page.Jobs[1:]
			}
			if n := len(page.Jobs); n > 0 {
				last = *page.Jobs[n-1]
			}
			if err := each(page); err != nil {
				return finalError{err}
			}
		}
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

// reusedPage is a page that decodes its jobs into the records of the one before.
type reusedPage struct {
	api.JobPage
	records []*record
}

// record is a job with the parts that every job has.
type record struct {
	job    job.Job
	spec   job.Spec
	totals job.Totals
}

// jobTag begins each job of an encoded page: field 1, with a length.
const jobTag = 1<<3 | 2

func (p *reusedPage) UnmarshalVT(data []byte) error {
	p.JobPage = api.JobPage{Jobs: p.Jobs[:0]}
	for len(data) > 0 && data[0] == jobTag {
		size, n := binary.Uvarint(data[1:])
		if n <= 0 || size > uint64(len(data)-1-n) {
			break // for the page's own decoder to complain of
		}
		if len(p.Jobs) == len(p.records) {
			p.records = append(p.records, &record{})
		}
		r := p.records[len(p.Jobs)]
		*r = record{job: job.Job{Spec: &r.spec}, spec: job.Spec{Totals: &r.totals, Partitions: r.spec.Partitions[:0]}}
		if err := r.job.UnmarshalVT(data[1+n:][:size]); err != nil {
			return err
		}
		p.Jobs, data = append(p.Jobs, &r.job), data[1+n:][size:]
	}
	return p.JobPage.UnmarshalVT(data)
}
