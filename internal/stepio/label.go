package stepio

import (
	"bytes"
	"fmt"
	"strconv"
)

// Labeler puts a task's rank before each line of one of its streams.
type Labeler struct {
	label  string
	inLine bool
}

// NewLabeler pads the rank to the width of the step's highest.
func NewLabeler(rank, tasks uint32) *Labeler {
	return &Labeler{label: fmt.Sprintf("%*d: ", len(strconv.Itoa(int(tasks)-1)), rank)}
}

// Append adds the next piece of the task's output, labelled, to a buffer.
func (l *Labeler) Append(buffer, data []byte) []byte {
	for line := range bytes.Lines(data) {
		if !l.inLine {
			buffer = append(buffer, l.label...)
		}
		buffer, l.inLine = append(buffer, line...), line[len(line)-1] != '\n'
	}
	return buffer
}

// End adds the newline that the task's last line lacks, if it does.
func (l *Labeler) End(buffer []byte) []byte {
	if l.inLine {
		buffer, l.inLine = append(buffer, '\n'), false
	}
	return buffer
}
