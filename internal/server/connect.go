package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"quad/internal/auth"
	"quad/internal/cluster"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// codeHeader carries a refusal's code, which is finer than Connect's.
const codeHeader = "Quad-Refusal"

type (
	peerKey   struct{}
	callerKey struct{}
)

func callerIn(ctx context.Context) cluster.Caller { return ctx.Value(callerKey{}).(cluster.Caller) }

// serveConnect serves the routes by Connect, gRPC and JSON until ctx ends.
func (s *server) serveConnect(ctx context.Context, listener net.Listener) error {
	options := []connect.HandlerOption{
		connect.WithCodec(ProtoCodec{}), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
		connect.WithReadMaxBytes(wire.MaxFrame), connect.WithCompression("gzip", nil, nil),
	}
	handlers := map[*route]http.Handler{}
	for _, r := range s.routes {
		if r.connect != nil {
			handlers[r] = r.connect(options...)
		}
	}
	errorWriter := connect.NewErrorWriter(options...)

	web := &http.Server{
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if peer, err := auth.PeerOf(conn.(*net.UnixConn)); err == nil {
				return context.WithValue(ctx, peerKey{}, peer)
			}
			return ctx
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			peer, known := request.Context().Value(peerKey{}).(auth.Peer)
			if !known {
				panic(http.ErrAbortHandler)
			}
			r, caller, err := s.admit(request.URL.Path, peer)
			if err == nil && r.connect == nil {
				err = refusal.New(refusal.Code_Invalid, "%s is served only in frames, on the command socket", r.name)
			}
			if err != nil {
				_ = errorWriter.Write(w, request, connectError(err)) // nobody is left to tell
				return
			}
			handlers[r].ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), callerKey{}, caller)))
		}),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	context.AfterFunc(ctx, func() { _ = web.Close() })
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func connectError(err error) error {
	if err == nil {
		return nil
	}
	if isOutage(err) {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	r := refusal.From(err)
	answer := connect.NewError(connectCode(r.Code), r)
	answer.Meta().Set(codeHeader, r.Code.String())
	return answer
}

func connectCode(code refusal.Code) connect.Code {
	switch code {
	case refusal.Code_Internal:
		return connect.CodeInternal
	case refusal.Code_Denied:
		return connect.CodePermissionDenied
	case refusal.Code_TooLarge, refusal.Code_QueueFull:
		return connect.CodeResourceExhausted
	case refusal.Code_StoreFailed, refusal.Code_Unreachable:
		return connect.CodeUnavailable
	case refusal.Code_UnknownJob, refusal.Code_UnknownNode:
		return connect.CodeNotFound
	case refusal.Code_JobEnded, refusal.Code_WrongState, refusal.Code_PartitionClosed:
		return connect.CodeFailedPrecondition
	default:
		return connect.CodeInvalidArgument
	}
}

// ProtoCodec is Connect's binary codec for the schema's generated types, which
// do without protobuf's reflection.
type ProtoCodec struct{}

// Name implements connect.Codec.
func (ProtoCodec) Name() string { return "proto" }

// Marshal implements connect.Codec.
func (ProtoCodec) Marshal(message any) ([]byte, error) {
	m, ok := message.(interface{ MarshalVT() ([]byte, error) })
	if !ok {
		return nil, fmt.Errorf("%T is not a message of the schema", message)
	}
	return m.MarshalVT()
}

// Unmarshal implements connect.Codec.
func (ProtoCodec) Unmarshal(data []byte, message any) error {
	m, ok := message.(wire.Message)
	if !ok {
		return fmt.Errorf("%T is not a message of the schema", message)
	}
	return m.UnmarshalVT(data)
}

// jsonCodec is protobuf's JSON mapping, which the generated types implement.
type jsonCodec string

func (c jsonCodec) Name() string                           { return string(c) }
func (jsonCodec) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (jsonCodec) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }
