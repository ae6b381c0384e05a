package mpi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// stage is how far a rank has come.
type stage uint8

const (
	outside  stage = iota // it has not spoken, and may not be an MPI program
	joined                // it is between MPI_Init and MPI_Finalize
	finished              // it is past MPI_Finalize
)

// ending is how a rank's task ended.
type ending struct{ rank, status int }

// roster follows a node's ranks, and aborts the step when some would wait for ever for another.
// It is the host of the servers of every protocol.
type roster struct {
	world *World
	link  Link
	ctx   context.Context // ends when the service closes

	// gathering keeps to one exchange at a time.
	gathering sync.Mutex

	mu      sync.Mutex
	stages  map[int]stage
	absent  *ending // the first rank that ended without ever joining
	aborted bool
}

func (r *roster) Joined(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stages[rank] = joined
	r.checkAbsent()
}

func (r *roster) Finished(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stages[rank] = finished
}

func (r *roster) Aborted(rank, status int, message string) {
	const mostShown = 500
	text := fmt.Sprintf("rank %d on %s called MPI_Abort with status %d", rank, r.world.here(), status)
	// Open MPI sends N/A for no message.
	if message != "" && message != "N/A" {
		text += fmt.Sprintf(": %.*s", mostShown, message)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort(ending{rank, status}, text)
}

func (r *roster) Failed(rank int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort(ending{rank, 1}, err.Error())
}

func (r *roster) exited(rank, status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch end := (ending{rank, status}); {
	case r.stages[rank] == joined && r.world.size() > 1:
		r.abort(end, fmt.Sprintf("rank %d on %s ended with status %d before it called MPI_Finalize", rank, r.world.here(), status))
	case r.stages[rank] == outside && r.absent == nil:
		r.absent = &end
		r.checkAbsent()
	}
}

// checkAbsent aborts the step if ranks have begun a world that another will never join.
func (r *roster) checkAbsent() {
	if end := r.absent; end != nil && len(r.stages) > 0 {
		r.abort(*end, fmt.Sprintf("rank %d on %s ended with status %d before it called MPI_Init, where the other ranks wait for it",
			end.rank, r.world.here(), end.status))
	}
}

func (r *roster) abort(end ending, message string) {
	if r.aborted || r.ctx.Err() != nil {
		return
	}
	r.aborted = true
	r.link.Abort(end.rank, max(end.status&0xff, 1), message)
}

// protocol marks a node's share of an exchange, since the protocols cannot read each other's.
type protocol byte

const (
	viaPMI protocol = iota + 1
	viaPMIx
)

func (r *roster) gather(via protocol, data []byte) ([][]byte, error) {
	if len(r.world.Nodes) == 1 {
		return [][]byte{data}, nil
	}
	if len(data) >= MaxContribution {
		return nil, fmt.Errorf("the ranks on %s have %d bytes to exchange, and the limit is %d", r.world.here(), len(data), MaxContribution-1)
	}
	r.gathering.Lock()
	defer r.gathering.Unlock()
	marked, err := r.link.AllGather(r.ctx, append([]byte{byte(via)}, data...))
	if err != nil {
		return nil, err
	}
	shares := make([][]byte, len(marked))
	for node, share := range marked {
		if len(share) == 0 || protocol(share[0]) != via {
			return nil, errors.New("some ranks speak PMI and others PMIx; build every program of the step with the same MPI")
		}
		shares[node] = share[1:]
	}
	return shares, nil
}

type pmiHost struct{ *roster }

func (h pmiHost) Gather(data []byte) ([][]byte, error) { return h.gather(viaPMI, data) }

type pmixHost struct {
	*roster
	// used is set once a task has reached the server.
	used *atomic.Bool
}

func (h pmixHost) Joined(rank int) {
	h.used.Store(true)
	h.roster.Joined(rank)
}

func (h pmixHost) Gather(data []byte) ([][]byte, error) {
	shares, err := h.gather(viaPMIx, data)
	if err != nil {
		h.Failed(h.world.leader(), fmt.Errorf("rank %d waits in a fence that cannot pass: %w", h.world.leader(), err))
	}
	return shares, err
}

// Lost leaves alone a step that has no need of PMIx.
func (h pmixHost) Lost(err error) {
	if h.used.Load() {
		h.Failed(h.world.leader(), fmt.Errorf("rank %d on %s has lost its PMIx server: %w", h.world.leader(), h.world.here(), err))
	}
}
