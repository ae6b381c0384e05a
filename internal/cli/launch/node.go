package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"quad/internal/job"
	"quad/internal/stepio"
)

// node is the command's link to the tasks of a step on one node.
type node struct {
	*job.StepShare
	// hangUp ends the attempts to reach the node, and then its stream.
	hangUp context.CancelCauseFunc
	// settled is closed once there is a stream, or will never be one.
	settled chan struct{}

	mu     sync.Mutex
	stream *stepio.Stream
	// early is what was posted before there was a stream.
	early []*stepio.Message

	// The rest belongs to the session's own goroutine.

	exited map[uint32]bool
	// unreported holds failures that the user has yet to hear of.
	unreported []*stepio.Exit
	result     *job.Result
	gone       bool
}

// event is a message from a node that is not output, or with none the end of its stream.
type event struct {
	node    *node
	message *stepio.Message
	// err is why the stream ended, if the node did not finish it.
	err error
}

// post sends a small message now, or as soon as the node is reached.
func (n *node) post(m *stepio.Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stream == nil {
		n.early = append(n.early, m)
	} else {
		_ = n.stream.Post(m) // the reader finds a stream that is over
	}
}

func (n *node) reached() *stepio.Stream {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stream
}

// serve opens a node's stream, and reads all its lanes to their end.
func (s *session) serve(ctx context.Context, n *node) {
	stream, err := s.open(ctx, n)
	if close(n.settled); err == nil {
		var control sync.WaitGroup
		control.Go(func() { _ = s.receive(n, stream, stepio.Lane_CONTROL) }) // both lanes end alike
		err = s.receive(n, stream, stepio.Lane_DATA)
		control.Wait()
	}
	s.events <- event{node: n, err: err}
}

func (s *session) open(ctx context.Context, n *node) (*stepio.Stream, error) {
	door := func() (*os.File, bool, error) { return s.doors.OpenDoor(n.Node) }
	stream, err := stepio.Dial(ctx, door, s.step.Run, s.Launch == nil)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stream = stream; s.Launch != nil {
		_ = stream.Post(&stepio.Message{Launch: s.launchOn(n, stream)})
	}
	for _, m := range n.early {
		_ = stream.Post(m)
	}
	return stream, nil
}

// launchOn adds to the launch what depends on the node, and the way to it.
func (s *session) launchOn(n *node, stream *stepio.Stream) *stepio.Launch {
	launch := *s.Launch
	if !stream.Direct() || len(s.nodes) > 1 {
		launch.LaunchAddress = s.address()
	}
	if pipe := s.passablePipe(); pipe != nil && stream.Direct() {
		launch.Stdout = &stepio.Route{Kind: stepio.Route_PASSED}
		stream.Pass(pipe)
	}
	if d := s.Display; d != nil && d.offeredTo(n == s.nodes[0], n == s.nodes[len(s.nodes)-1]) {
		launch.Display = &stepio.DisplayOffer{Cookie: d.offered}
		go stepio.NewDisplays(stream).Serve(func() (io.ReadWriteCloser, error) {
			conn, err := d.dial()
			if err != nil {
				s.complain("%v", err)
			}
			return conn, err
		})
	}
	return &launch
}

func (s *session) receive(n *node, stream *stepio.Stream, lane stepio.Lane) error {
	for {
		m, err := stream.Receive(lane)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.Output != nil:
			s.carry(len(m.Output.Data))
			s.output.write(m.Output)
		case m.Notice != nil:
			for line := range strings.SplitSeq(m.Notice.Text, "\n") {
				s.print(line)
			}
		default:
			if m.Exit != nil {
				s.output.endLines(m.Exit.Rank)
			}
			s.events <- event{node: n, message: m}
		}
	}
}
