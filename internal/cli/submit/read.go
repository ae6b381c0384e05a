package submit

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

// Read returns all of a stream, or refuses it as soon as it passes limit bytes.
// The name is for messages.
func Read(r io.Reader, name string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d bytes; keep data in files that the job reads", name, limit)
	}
	return data, nil
}

// ReadFile is Read for a file.
func ReadFile(path string, limit int) ([]byte, error) {
	// os.Open would offer the file to the runtime's poller, and so start it.
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	return Read(file, path, limit)
}
