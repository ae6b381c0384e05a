// Package pmi serves versions 1 and 2 of the Process Management Interface, by which MPICH and its
// descendants learn their rank and exchange their addresses.
//
// A Server holds the keys of one step on one node. What a task puts reaches the other nodes at the
// next barrier, so that every get is answered locally.
package pmi

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

// The limits on what tasks may send, in bytes.
const (
	maxName    = 256
	maxKey     = 256
	maxValue   = 1024
	maxCommand = 4096
	// MaxShare is the most that a node's tasks may put between two barriers.
	MaxShare = 4 << 20
	// maxStore is the most that a step may hold.
	maxStore = 128 << 20
	// entryCost is charged for each key, on top of its text.
	entryCost = 32
)

const mappingKey = "PMI_process_mapping"

var errClosed = errors.New("the step has ended")

// Host is the step that a Server works for.
type Host interface {
	// Joined and Finished say that a rank has begun or ended its use of the interface.
	Joined(rank int)
	Finished(rank int)
	// Aborted says that a rank asks for the end of the step.
	Aborted(rank, status int, message string)
	// Failed says that the step cannot go on because of what a rank did.
	Failed(rank int, err error)
	// Gather exchanges data with the step's other nodes.
	Gather(data []byte) ([][]byte, error)
}

// Server answers the tasks that one step has on one node.
type Server struct {
	host    Host
	name    string
	size    int
	local   int
	mapping func() string

	mu      sync.Mutex
	changed sync.Cond
	shared  table // as of the last barrier
	fresh   table // put here since then
	node    table // PMI-2's node attributes
	waiting int   // ranks in the barrier
	passed  int   // barriers so far
	gone    int   // a rank that will reach no more barriers, or -1
	err     error // why no barrier can pass any more
}

// NewServer returns the server of one node. ranks[i] holds the ranks on the step's node i.
func NewServer(name string, ranks [][]int, node int, host Host) *Server {
	s := &Server{host: host, name: name, local: len(ranks[node]), gone: -1}
	for _, some := range ranks {
		s.size += len(some)
	}
	s.mapping = sync.OnceValue(func() string { return processMapping(ranks, s.size) })
	s.changed.L = &s.mu
	return s
}

// Serve answers one task until its stream ends.
func (s *Server) Serve(rank int, stream io.ReadWriter) {
	c := &client{Server: s, rank: rank, in: bufio.NewReaderSize(stream, maxCommand), out: stream}
	if broken, is := errors.AsType[protocolError](c.serve1()); is {
		s.host.Failed(rank, fmt.Errorf("rank %d wrote what is not PMI to the descriptor that PMI_FD names: %w; "+
			"if the program uses that descriptor for something else, give srun --mpi=none", rank, broken))
	}
}

// Exited says that a rank's task has ended, which fails any barrier that would wait for it.
func (s *Server) Exited(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gone = rank
	s.checkBarrier()
}

// Close ends every wait.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(errClosed)
}

// client is one task's connection.
type client struct {
	*Server
	rank int
	in   *bufio.Reader
	out  io.Writer
}

// protocolError is input that no PMI library would send.
type protocolError string

func (e protocolError) Error() string { return string(e) }

func (s *Server) fail(err error) {
	s.err = err
	s.changed.Broadcast()
}

func (s *Server) checkBarrier() {
	if s.waiting > 0 && s.gone >= 0 && s.err == nil {
		s.fail(fmt.Errorf("rank %d has exited, and other ranks wait for it in a barrier", s.gone))
		s.host.Failed(s.gone, s.err)
	}
}

// barrier returns once every rank of the step has called it.
func (s *Server) barrier(rank int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	passed := s.passed
	s.waiting++
	s.checkBarrier()
	if s.waiting == s.local && s.err == nil {
		s.waiting = 0
		s.exchange(rank)
	}
	for s.passed == passed {
		if s.err != nil {
			return s.err
		}
		s.changed.Wait()
	}
	return nil
}

// exchange trades keys with the other nodes, and then lets the barrier pass. It drops the lock meanwhile.
func (s *Server) exchange(rank int) {
	share := s.fresh.encode()
	s.fresh = table{}
	s.mu.Unlock()
	shares, err := s.host.Gather(share)
	s.mu.Lock()
	for i := 0; err == nil && i < len(shares); i++ {
		err = s.shared.merge(shares[i])
	}
	if err != nil {
		s.fail(err)
		s.host.Failed(rank, fmt.Errorf("rank %d waits in a barrier that cannot pass: %w", rank, err))
		return
	}
	s.passed++
	s.changed.Broadcast()
}

func (s *Server) put(key, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fresh.set(key, value, MaxShare)
}

func (s *Server) get(key string) (string, bool) {
	if key == mappingKey {
		return s.jobAttribute(key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if value, found := s.shared.values[key]; found {
		return value, true
	}
	value, found := s.fresh.values[key]
	return value, found
}

func (s *Server) jobAttribute(key string) (string, bool) {
	switch key {
	case mappingKey:
		return s.mapping(), s.mapping() != ""
	case "universeSize":
		return strconv.Itoa(s.size), true
	}
	return "", false
}

func (s *Server) putNodeAttribute(key, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
	return s.node.set(key, value, MaxShare)
}

func (s *Server) nodeAttribute(key string, wait bool) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if value, found := s.node.values[key]; found || !wait || s.err != nil {
			return value, found
		}
		s.changed.Wait()
	}
}

// table is keys and values of a bounded size. Neither holds a NUL, which separates them when encoded.
type table struct {
	values map[string]string
	bytes  int
}

func (t *table) set(key, value string, limit int) error {
	size := t.bytes + len(key) + len(value) + entryCost
	if old, found := t.values[key]; found {
		size -= len(key) + len(old) + entryCost
	}
	switch {
	case key == "" || len(key) > maxKey:
		return fmt.Errorf("a key must have from 1 to %d bytes", maxKey)
	case len(value) > maxValue:
		return fmt.Errorf("a value may have at most %d bytes", maxValue)
	case strings.ContainsRune(key, 0) || strings.ContainsRune(value, 0):
		return errors.New("keys and values must be text")
	case size > limit:
		return fmt.Errorf("the keys and values are over the limit of %d MiB", limit>>20)
	}
	if t.values == nil {
		t.values = map[string]string{}
	}
	// A clone does not keep the whole command alive.
	t.values[strings.Clone(key)], t.bytes = strings.Clone(value), size
	return nil
}

func (t *table) encode() []byte {
	var data []byte
	for key, value := range t.values {
		data = fmt.Appendf(data, "%s\x00%s\x00", key, value)
	}
	return data
}

func (t *table) merge(data []byte) error {
	for len(data) > 0 {
		key, rest, _ := bytes.Cut(data, []byte{0})
		value, rest, whole := bytes.Cut(rest, []byte{0})
		if !whole {
			return errors.New("another node's keys were cut short")
		}
		if err := t.set(string(key), string(value), maxStore); err != nil {
			return err
		}
		data = rest
	}
	return nil
}
