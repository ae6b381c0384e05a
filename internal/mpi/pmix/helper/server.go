package helper

import (
	"log"
	"os"
	"slices"
	"sync"

	"quad/internal/mpi/pmix"
	"quad/internal/wire"
)

// StartLibrary starts the PMIx library of a node.
type StartLibrary func(node, dir string, handler Handler) (Library, error)

// Library is the PMIx library. It carries out calls later and in order, so none of them waits for it.
type Library interface {
	// Env is the variables by which any client finds the library.
	Env() []string
	Register(*pmix.Namespace) error
	Deregister(namespace string)
}

// Done ends a request. The data is that of all nodes, for a fence.
type Done func(data []byte, succeeded bool)

// Handler is what the library calls, on its own threads.
type Handler interface {
	// Admit reports whether a new connection may be served.
	Admit(connection int) bool
	// Relay passes a request to the step's shepherd.
	Relay(namespace string, request *pmix.Request, done Done)
	// Fence begins a fence among some ranks, or among all if none are given. It reports false, and
	// never calls done, for one that cannot be served.
	Fence(namespace string, ranks []uint32, share []byte, done Done) bool
}

// server joins one user's steps to the library.
type server struct {
	library Library

	mu     sync.Mutex
	steps  map[string]*step
	lastID uint64
}

type step struct {
	*pmix.Namespace
	shepherd *pmix.Sender
	// registered is false until some client connects, so that most steps cost the library nothing.
	registered bool
	pending    map[uint64]Done
	ended      chan struct{}
}

// serve keeps a step for as long as its shepherd stays connected.
func (s *server) serve(conn *wire.Conn) {
	namespace := &pmix.Namespace{}
	if conn.Receive(namespace) != nil {
		return
	}
	st := &step{Namespace: namespace, shepherd: pmix.NewSender(conn), pending: map[uint64]Done{}, ended: make(chan struct{})}
	// A requeued job uses its names again, perhaps before the end of the last run has been read.
	for earlier := s.add(st); earlier != nil; earlier = s.add(st) {
		<-earlier.ended
	}
	defer s.remove(st)
	st.shepherd.Send(&pmix.Contact{Env: s.library.Env()})

	gathered := map[uint64][]byte{}
	for {
		answer := &pmix.Answer{}
		if conn.Receive(answer) != nil {
			return
		}
		data := append(gathered[answer.Id], answer.Data...) //nolint:gocritic // stored again below
		if answer.More {
			gathered[answer.Id] = data
			continue
		}
		delete(gathered, answer.Id)
		s.mu.Lock()
		done := st.pending[answer.Id]
		delete(st.pending, answer.Id)
		s.mu.Unlock()
		if done != nil {
			done(data, !answer.Failed)
		}
	}
}

// add adds a step, or returns the one that has its name.
func (s *server) add(st *step) *step {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := s.steps[st.Name]
	if earlier == nil {
		s.steps[st.Name] = st
	}
	return earlier
}

func (s *server) remove(st *step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, done := range st.pending {
		done(nil, false)
	}
	if st.registered {
		s.library.Deregister(st.Name)
	}
	delete(s.steps, st.Name)
	close(st.ended)
}

// Admit also registers the steps that are new, since the client has yet to say which is its own.
func (s *server) Admit(connection int) bool {
	uid, err := pmix.PeerUID(connection)
	if err != nil || int(uid) != os.Geteuid() {
		logRefusal.Do(func() {
			log.Printf("refused a client that is not of user %d (user %d, error %v)", os.Geteuid(), uid, err)
		})
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.steps {
		if st.registered {
			continue
		}
		st.registered = true
		if err := s.library.Register(st.Namespace); err != nil {
			log.Printf("%s: %v", st.Name, err)
		}
	}
	return true
}

// logRefusal keeps other users from filling the log.
var logRefusal sync.Once

func (s *server) Relay(namespace string, request *pmix.Request, done Done) {
	s.mu.Lock()
	st := s.steps[namespace]
	if st != nil {
		s.lastID++
		request.Id, st.pending[s.lastID] = s.lastID, done
	}
	s.mu.Unlock()
	if st == nil {
		done(nil, false)
		return
	}
	st.shepherd.Send(request)
}

// Fence serves a fence among the ranks of this node, or of all. The nodes of a step can only
// exchange data all together.
func (s *server) Fence(namespace string, ranks []uint32, share []byte, done Done) bool {
	s.mu.Lock()
	st := s.steps[namespace]
	s.mu.Unlock()
	if st == nil {
		return false
	}
	size := 0
	for _, node := range st.Nodes {
		size += len(node.Ranks)
	}
	isRemote := func(rank uint32) bool { return !slices.Contains(st.Nodes[st.Here].Ranks, rank) }
	switch {
	case len(ranks) == 0 || len(ranks) == size:
		s.Relay(namespace, &pmix.Request{Kind: pmix.Request_Fence, Data: share}, done)
	case slices.ContainsFunc(ranks, isRemote):
		return false
	default:
		done(share, true)
	}
	return true
}
