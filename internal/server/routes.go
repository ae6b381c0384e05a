package server

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"quad/internal/api"
	"quad/internal/auth"
	"quad/internal/cluster"
	"quad/internal/controller"
	"quad/internal/member"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// routesOf is every route, with who may use it. What is not here is refused.
func routesOf(c *controller.Controller, members *member.Registry, gate *auth.Gate) map[string]*route {
	routes := map[string]*route{}
	for _, r := range append([]*route{
		unary(api.Submit, auth.User, c.Submit),
		stream(api.ListJobs, auth.Reader, c.ListJobs),
		unary(api.ControlJobs, auth.User, c.ControlJobs),
		stream(api.WatchJob, auth.Reader, c.WatchJob),
		stream(api.FollowJob, auth.Tenant, c.FollowJob),
		stream(api.RunStep, auth.Tenant, c.RunStep),
		unary(api.GetScript, auth.User, c.GetScript),
		unary(api.GetCluster, auth.Reader, c.GetCluster),
		unary(api.UpdateNodes, auth.Admin, c.UpdateNodes),
		unary(api.UpdatePartition, auth.Admin, c.UpdatePartition),
		unary(api.Reconfigure, auth.Admin, members.Reconfigure),
		unary(api.MakeToken, auth.Admin, members.MakeToken),
		unary(api.ListMembers, auth.Reader, members.ListMembers),
		unary(api.InspectMembers, auth.User, members.InspectMembers),
		unary(api.RevokeMember, auth.Admin, members.RevokeMember),
		unary(api.RemoveMember, auth.Admin, members.RemoveMember),
		tunnel(members, gate),
		duplex(api.Attend, auth.Agent, attend(c, gate)),
	}, policyRoutes(c)...) {
		routes[r.name] = r
	}
	return routes
}

// route is one handler, fitted to both transports. Neither form is reached
// before the gate has admitted the caller.
type route struct {
	name string
	role auth.Role
	// frames reads the call's request from conn, and answers it.
	frames func(ctx context.Context, caller cluster.Caller, conn channel) error
	// holdsConn means that the connection can carry no further call.
	holdsConn bool
	// connect is nil for a route that exists only in frames.
	connect func(options ...connect.HandlerOption) http.Handler
}

func unary[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](
	name api.Unary[Q, A], role auth.Role, handle func(context.Context, cluster.Caller, PQ) (PA, error),
) *route {
	return &route{
		name: string(name), role: role,
		frames: func(ctx context.Context, caller cluster.Caller, conn channel) error {
			request := PQ(new(Q))
			if err := conn.Receive(request); err != nil {
				return err
			}
			reply, err := handle(ctx, caller, request)
			if err != nil {
				return err
			}
			return conn.Send(reply)
		},
		connect: func(options ...connect.HandlerOption) http.Handler {
			return connect.NewUnaryHandlerSimple(string(name), func(ctx context.Context, request *Q) (*A, error) {
				reply, err := handle(ctx, callerIn(ctx), request)
				return reply, connectError(err)
			}, options...)
		},
	}
}

func stream[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](
	name api.Stream[Q, A], role auth.Role, handle func(context.Context, cluster.Caller, PQ, func(PA) error) error,
) *route {
	return &route{
		name: string(name), role: role,
		frames: func(ctx context.Context, caller cluster.Caller, conn channel) error {
			request := PQ(new(Q))
			if err := conn.Receive(request); err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			conn.OnHangUp(cancel)
			if err := handle(ctx, caller, request, func(reply PA) error { return conn.Send(reply) }); err != nil {
				return err
			}
			return conn.End()
		},
		connect: func(options ...connect.HandlerOption) http.Handler {
			return connect.NewServerStreamHandlerSimple(string(name), func(ctx context.Context, request *Q, out *connect.ServerStream[A]) error {
				return connectError(handle(ctx, callerIn(ctx), request, func(reply PA) error { return out.Send(reply) }))
			}, options...)
		},
	}
}

func duplex[Q, A any, PQ wire.Pointer[Q], PA wire.Pointer[A]](
	name api.Duplex[Q, A], role auth.Role, handle func(context.Context, cluster.Caller, func() (PQ, error), func(PA) error) error,
) *route {
	return &route{
		name: string(name), role: role, holdsConn: true,
		frames: func(ctx context.Context, caller cluster.Caller, conn channel) error {
			receive := func() (PQ, error) {
				request := PQ(new(Q))
				return request, conn.Receive(request)
			}
			return handle(ctx, caller, receive, func(reply PA) error { return conn.Send(reply) })
		},
		connect: func(options ...connect.HandlerOption) http.Handler {
			return connect.NewBidiStreamHandler(string(name), func(ctx context.Context, both *connect.BidiStream[Q, A]) error {
				receive := func() (PQ, error) { return both.Receive() }
				return connectError(handle(ctx, callerIn(ctx), receive, func(reply PA) error { return both.Send(reply) }))
			}, options...)
		},
	}
}

// isOutage reports whether an error says that the call was cut short, and not
// that it failed.
func isOutage(err error) bool {
	return errors.Is(err, controller.ErrStopped) || errors.Is(err, controller.ErrLinkLost) || errors.Is(err, context.Canceled)
}

// admit is the one check in front of every route.
func (s *server) admit(name string, peer auth.Peer) (*route, cluster.Caller, error) {
	r := s.routes[name]
	if r == nil {
		return nil, cluster.Caller{}, refusal.New(refusal.Code_Invalid, "the controller has no route %.80q", name).
			WithHint("run the same release of Quad on both sides")
	}
	caller, err := s.gate.Admit(peer, r.role)
	return r, caller, err
}
