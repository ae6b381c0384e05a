package launch

import (
	"strings"
	"testing"

	"quad/internal/stepio"
)

func TestLabelBeginsALineAfterAnotherTasksUnfinishedOne(t *testing.T) {
	var got strings.Builder
	o := &output{stdout: Sink{Writer: &got}, tasks: 2, labels: map[source]*stepio.Labeler{}}
	o.write(&stepio.Output{Rank: 1, Data: []byte("a")})
	o.write(&stepio.Output{Rank: 0, Data: []byte("b")})
	o.endLines(1)
	o.endLines(0)
	if want := "1: a\n0: b\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}
