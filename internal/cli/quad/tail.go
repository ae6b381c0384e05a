package quad

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// tail copies what is added to a log file. It opens the file for each read,
// which is what makes NFS show another machine's writes, and lets one command
// follow any number of files.
type tail struct {
	path   string
	write  func([]byte) error
	offset int64
	// wholeLines holds back the start of a line until its end is written, so
	// that the lines of several files do not run into one another.
	wholeLines bool
	// stale is when a file that was there before the job was last changed.
	// Until that changes, the file holds an earlier job's output.
	stale time.Time
	found bool
}

// read copies what is new, through buffer. With last, nothing is held back. A
// file that is not there yet is no error.
func (t *tail) read(buffer []byte, last bool) error {
	file, err := os.OpenFile(t.path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO would block
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if t.found = true; !info.Mode().IsRegular() || info.ModTime().Equal(t.stale) {
		return nil
	}
	if info.Size() < t.offset {
		t.offset = 0 // it was truncated, and begun again
	}
	// Stopping at the size seen above keeps a busy file from starving the others.
	for t.offset < info.Size() {
		n, err := file.ReadAt(buffer, t.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		text := buffer[:n]
		if t.wholeLines {
			// Only a line too long for the buffer, or the file's very last, goes out unfinished.
			if end := bytes.LastIndexByte(text, '\n') + 1; end > 0 || (n < len(buffer) && !last) {
				text = text[:end]
			}
		}
		if len(text) == 0 {
			break
		}
		if err := t.write(text); err != nil {
			return err
		}
		t.offset += int64(len(text))
	}
	return nil
}
