package launch

import (
	"errors"
	"io"
	"slices"

	"quad/internal/stepio"
)

// feed copies the input to the nodes whose tasks read it, at the pace of the
// slowest, until it ends or they all have.
func (s *session) feed() {
	var streams []*stepio.Stream
	for _, n := range s.nodes {
		if s.StdinTask == nil || slices.Contains(n.Ranks, *s.StdinTask) {
			if <-n.settled; n.reached() != nil {
				streams = append(streams, n.reached())
			}
		}
	}
	input := politely(s.Stdin)
	// Most input is none, or a few lines, so the buffer grows only when it is filled.
	buffer := make([]byte, 4096)
	for end := false; !end && len(streams) > 0; {
		size, err := input.Read(buffer)
		if end = err != nil; end && !errors.Is(err, io.EOF) {
			s.trace("the input ends here: %v", err) // as under nohup, which leaves it unreadable
		}
		s.carry(size)
		// Whoever attaches leaves the input open for the command that launched the step.
		m := &stepio.Message{Input: &stepio.Input{Data: slices.Clone(buffer[:size]), End: end && s.Launch != nil}}
		streams = slices.DeleteFunc(streams, func(stream *stepio.Stream) bool { return stream.Send(m) != nil })
		if size == len(buffer) && size < stepio.MaxChunk {
			buffer = make([]byte, stepio.MaxChunk)
		}
	}
}
