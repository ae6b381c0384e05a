package client

import "quad/internal/api"

// ListPriorities returns a whole listing as one page.
func (c *Client) ListPriorities(request *api.ListPrioritiesRequest) (all *api.PriorityPage, err error) {
	err = c.retry(string(api.ListPriorities), request, c.Patience, func() error {
		all = nil
		return receiveAll(c, func(page *api.PriorityPage) error {
			if all == nil {
				all = page
			} else {
				all.Jobs = append(all.Jobs, page.Jobs...)
			}
			return nil
		})
	})
	return all, err
}
