package launch

import (
	"io/fs"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"quad/internal/stepio"
)

const (
	// bulkChunk is the size of message that shows a stream to be bulk data.
	bulkChunk = 32 << 10
	// bulkGCPercent is shared among the nodes, since each keeps a window of data alive.
	bulkGCPercent = 800
	widePipe      = 1 << 20
)

// carry notes that a message of that size passes, and fits the process for more.
func (s *session) carry(size int) {
	if size < bulkChunk {
		return
	}
	s.bulk.Do(func() {
		debug.SetGCPercent(max(bulkGCPercent/len(s.nodes), 100))
		if file, ok := s.Stdout.Writer.(*os.File); ok {
			_, _ = unix.FcntlInt(file.Fd(), unix.F_SETPIPE_SZ, widePipe) // it may be no pipe
		}
	})
}

// passablePipe returns the pipe that the output goes to, if the step's one task may
// as well write to it itself. Other output passes the node, where sattach can see it.
func (s *session) passablePipe() *os.File {
	file, ok := s.Stdout.Writer.(*os.File)
	if !ok || s.Launch == nil || s.step.Shape.Tasks > 1 || s.Label || s.Terminal || s.Launch.Stdout.GetKind() != stepio.Route_STREAM {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return nil
	}
	return file
}
