package server

import (
	"context"

	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/cluster"
	"quad/internal/controller"
	"quad/internal/link"
	"quad/internal/member"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// attend is the controller's Attend for an agent that is the node it says it is.
func attend(c *controller.Controller, gate *auth.Gate) func(context.Context, cluster.Caller, func() (*api.Report, error), func(*api.Orders) error) error {
	return func(ctx context.Context, caller cluster.Caller, receive func() (*api.Report, error), send func(*api.Orders) error) error {
		return c.Attend(ctx, caller, func() (*api.Report, error) {
			report, err := receive()
			if err == nil && report.Hello != nil {
				err = gate.AdmitAgent(caller, report.Hello.Node)
			}
			return report, err
		}, send)
	}
}

// tunnel joins a caller's connection to a node's door. Its bytes pass through
// goroutines of their own, and never through the core's.
func tunnel(members *member.Registry, gate *auth.Gate) *route {
	return &route{
		name: string(api.Tunnel), role: auth.Tenant, holdsConn: true,
		frames: func(ctx context.Context, caller cluster.Caller, conn channel) error {
			var request api.TunnelRequest
			if err := conn.Receive(&request); err != nil {
				return err
			}
			if err := gate.AdmitVisitor(caller, request.Node); err != nil {
				return err
			}
			if conn.Buffered() {
				return refusal.New(refusal.Code_Invalid, "nothing may be sent into a tunnel before it is open")
			}
			door, err := members.OpenDoor(request.Node)
			if err != nil {
				return err
			}
			defer context.AfterFunc(ctx, func() { _ = door.Close() })()
			// If either write fails, that side has gone, and the splice winds up the other.
			_ = wire.NewConn(door).Send(&api.Knock{Uid: &caller.UID})
			_ = conn.Send(&api.Done{})
			link.Splice(conn.bytes, door)
			return nil
		},
	}
}
