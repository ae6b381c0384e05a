package launch

import (
	"fmt"

	"quad/internal/stepio"
	"quad/internal/wire"
)

// maxGathered leaves room in a frame for all that surrounds the parts.
const maxGathered = wire.MaxFrame - 1<<20

// exchange is the open all-gather among a step's nodes: the part of each that has given one.
type exchange map[*node][]byte

// settle answers the nodes that wait, once every part is there or one never will be.
func (e exchange) settle(nodes []*node, gone int) {
	if len(e) == 0 || (len(e) < len(nodes) && gone == 0) {
		return
	}
	answer, size := &stepio.Gathered{}, 0
	for _, n := range nodes {
		part, given := e[n]
		if !given && n.gone {
			answer.Failure = fmt.Sprintf("the tasks on %s ended without joining the others", n.Node)
		}
		answer.Parts, size = append(answer.Parts, part), size+len(part)
	}
	switch {
	case answer.Failure != "":
		answer.Parts = nil
	case len(e) < len(nodes):
		return
	case size > maxGathered:
		answer = &stepio.Gathered{Failure: fmt.Sprintf("the tasks exchange %d bytes at once, over the limit of %d; start them with mpirun", size, maxGathered)}
	}
	for n := range e {
		n.post(&stepio.Message{Gathered: answer})
	}
	clear(e)
}
