package simtest

import (
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/hostlist"
	"quad/internal/site"
	"quad/internal/workspace"
)

// Records returns a copy of the records in force.
func (c *Cluster) Records() *workspace.Records { return c.Core.View().Layout.Tree.CloneVT() }

// TryEdit changes the records as a user, and returns the refusal if there is one.
func (c *Cluster) TryEdit(user string, edit func(*workspace.Records)) error {
	defer c.Settle()
	request := &api.ChangeRecordsRequest{Version: c.Core.View().RecordsVersion, Records: c.Records()}
	edit(request.Records)
	_, err := c.Core.ChangeRecords(Caller(user), request)
	return err
}

// Edit makes a change to the records that must be accepted.
func (c *Cluster) Edit(edit func(*workspace.Records)) {
	c.t.Helper()
	c.must(c.TryEdit("root", edit))
}

// AddWorkspace adds "lab" beneath the root, or "dept/lab" beneath another, with
// terms that may be nil. It becomes the default of those members who have none.
func (c *Cluster) AddWorkspace(path string, terms *workspace.Terms, members ...string) {
	c.t.Helper()
	c.Edit(func(r *workspace.Records) {
		w := &workspace.Workspace{Id: path, Parent: workspace.Root, Terms: terms}
		if parent, id, nested := strings.Cut(path, "/"); nested {
			w.Parent, w.Id = parent, id
		}
		for _, name := range members {
			w.Members = append(w.Members, &workspace.Member{User: name})
			if !slices.ContainsFunc(r.Users, func(u *workspace.User) bool { return u.Name == name }) {
				r.Users = append(r.Users, &workspace.User{Name: name, DefaultWorkspace: w.Id})
			}
		}
		r.Workspaces = append(r.Workspaces, w)
	})
}

// TryReserve keeps a host list for some users, or with none for maintenance,
// beginning some time from now.
func (c *Cluster) TryReserve(name, nodes string, in, length time.Duration, users ...string) error {
	c.t.Helper()
	names, err := hostlist.Expand(nodes)
	c.must(err)
	added := &workspace.Reservation{Name: name, Nodes: names, Start: c.In(in), End: c.In(in + length), Users: users}
	if len(users) == 0 {
		added.Users, added.Maintenance = []string{workspace.Root}, true
	}
	return c.TryEdit("root", func(r *workspace.Records) { r.Reservations = append(r.Reservations, added) })
}

// Reserve is TryReserve for a reservation that must be accepted.
func (c *Cluster) Reserve(name, nodes string, in, length time.Duration, users ...string) {
	c.t.Helper()
	c.must(c.TryReserve(name, nodes, in, length, users...))
}

// In is the instant that long from now.
func (c *Cluster) In(d time.Duration) int64 { return c.Now + int64(d.Seconds()) }

// TryReconfigure adopts other settings for the same nodes, written as for New.
func (c *Cluster) TryReconfigure(lines ...string) error {
	c.t.Helper()
	settings, err := site.Parse([]byte(settingsText(lines)))
	c.must(err)
	if err = c.Core.Reconfigure(settings); err == nil {
		c.Settings = settings
	}
	c.Settle()
	return err
}

// Billed is a user's decayed usage in all workspaces, in billing seconds.
func (c *Cluster) Billed(user string) (seconds float64) {
	for _, used := range c.Core.Usage().List {
		if used.User == user && used.Qos == "" {
			seconds += used.Seconds[workspace.Billing]
		}
	}
	return seconds
}
