// Package api is the controller's contract: its messages, which come from the
// schema, and its routes.
package api

import "quad/internal/job"

// Unary is a route that answers a request with one reply.
type Unary[Request, Reply any] string

// Stream is a route that answers a request with any number of replies.
type Stream[Request, Reply any] string

// Duplex is a route on which both sides send for as long as they like.
type Duplex[Request, Reply any] string

// The routes, by the paths that Connect gives them. The schema describes each.
const (
	Submit          Unary[SubmitRequest, SubmitReply]           = "/quad.api.Quad/Submit"
	ListJobs        Stream[ListJobsRequest, JobPage]            = "/quad.api.Quad/ListJobs"
	ControlJobs     Unary[ControlJobsRequest, ControlJobsReply] = "/quad.api.Quad/ControlJobs"
	WatchJob        Stream[JobRequest, job.Progress]            = "/quad.api.Quad/WatchJob"
	FollowJob       Stream[FollowJobRequest, job.Job]           = "/quad.api.Quad/FollowJob"
	RunStep         Stream[RunStepRequest, StepNews]            = "/quad.api.Quad/RunStep"
	GetScript       Unary[JobRequest, Script]                   = "/quad.api.Quad/GetScript"
	GetCluster      Unary[GetClusterRequest, Cluster]           = "/quad.api.Quad/GetCluster"
	UpdateNodes     Unary[UpdateNodesRequest, Done]             = "/quad.api.Quad/UpdateNodes"
	UpdatePartition Unary[UpdatePartitionRequest, Done]         = "/quad.api.Quad/UpdatePartition"
	Reconfigure     Unary[ReconfigureRequest, Done]             = "/quad.api.Quad/Reconfigure"

	// Tunnel exists only in plain frames.
	Tunnel Unary[TunnelRequest, Done] = "/quad.api.Quad/Tunnel"

	Attend Duplex[Report, Orders] = "/quad.api.Nodes/Attend"
)
