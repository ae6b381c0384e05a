package member

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/link"
	"quad/internal/refusal"
	"quad/internal/wire"
)

const (
	errandWithin = 20 * time.Second
	// maxInspected is the most accounts that one inspection looks up.
	maxInspected  = 100
	inspectAtOnce = 64
)

// errand opens a stream to a member, and returns it with the answer read.
func (r *Registry) errand(name string, errand *api.Errand, answer wire.Message) (*link.Stream, error) {
	unlinked := refusal.New(refusal.Code_Unreachable, "node %s has no link to the controller at present", name).WithHint(`see "quad doctor"`)
	session := r.contact(name).session
	if session == nil {
		return nil, unlinked
	}
	stream, err := session.Open()
	if err != nil {
		return nil, unlinked
	}
	// The machine says no more until it is spoken to, so no byte is left in conn.
	conn := wire.NewConn(stream)
	_ = stream.SetDeadline(time.Now().Add(errandWithin))
	if err = conn.Send(errand); err == nil {
		err = conn.Receive(answer)
	}
	if err == nil {
		return stream, stream.SetDeadline(time.Time{})
	}
	stream.Release()
	if refusal.From(err).Code == refusal.Code_Internal {
		return nil, unlinked
	}
	return nil, err
}

// OpenDoor connects to a node's door, on whichever machine that is. Closing the
// connection is enough only once all that it brought has been read.
func (r *Registry) OpenDoor(node string) (io.ReadWriteCloser, error) {
	if r.Member(node) == nil {
		return link.DialDoor(r.Home, node)
	}
	return r.errand(node, &api.Errand{}, &api.Done{})
}

// InspectMembers asks every linked machine for its clock, its disk and some accounts.
func (r *Registry) InspectMembers(_ context.Context, caller cluster.Caller, request *api.InspectRequest) (*api.Inspections, error) {
	users, err := r.usersToInspect(caller, request.Users)
	if err != nil {
		return nil, err
	}
	reply := &api.Inspections{Users: users, Controller: link.Inspect(r.Home, r.Accounts, users)}
	reply.Controller.Clock = 0
	var group errgroup.Group
	group.SetLimit(inspectAtOnce)
	for _, m := range r.sorted() {
		if r.contact(m.Name).session == nil {
			continue
		}
		report := &api.Inspection{}
		reply.Members = append(reply.Members, report)
		group.Go(func() error {
			if stream, err := r.errand(m.Name, &api.Errand{Inspect: &api.InspectRequest{Users: users}}, report); err != nil {
				report.Problem = err.Error()
			} else {
				report.Clock -= time.Now().UnixMilli()
				stream.Release()
			}
			report.Name = m.Name
			return nil
		})
	}
	return reply, group.Wait()
}

func (r *Registry) usersToInspect(caller cluster.Caller, asked []string) ([]string, error) {
	if len(asked) > 0 && !caller.Admin {
		return nil, refusal.New(refusal.Code_Denied, "Access/permission denied: only an administrator may look up other accounts")
	}
	if len(asked) > maxInspected {
		return nil, refusal.New(refusal.Code_TooLarge, "at most %d accounts can be looked up at once", maxInspected)
	}
	users := map[string]bool{caller.User: true}
	for _, name := range asked {
		users[name] = true
	}
	if caller.Admin {
		for j := range r.controller.View().All() {
			if len(users) >= maxInspected {
				break
			}
			users[j.Spec.User] = true
		}
	}
	return slices.Sorted(maps.Keys(users)), nil
}
