package shepherd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/job"
)

// scriptFile is the copy of a script that jobs run. The tasks of an array share it.
type scriptFile struct {
	path string
	text []byte
	// written is how the file looked when it was made; nil if it is another script's.
	written *unix.Stat_t
}

func (f *scriptFile) set(text []byte) {
	if !bytes.Equal(text, f.text) {
		f.text, f.written = text, nil
	}
}

// provide makes sure that the file is whole, and for that user alone.
func (f *scriptFile) provide(uid uint32) error {
	var now unix.Stat_t
	if was := f.written; was != nil && unix.Lstat(f.path, &now) == nil &&
		now.Uid == uid && now.Mode == was.Mode && now.Mtim == was.Mtim && now.Ctim == was.Ctim {
		return nil
	}
	f.written = nil
	if err := os.RemoveAll(f.path); err != nil {
		return err
	}
	// Backdated, so that a change within the same tick of the clock shows.
	past := time.Now().Add(-time.Second)
	err := errors.Join(os.WriteFile(f.path, f.text, 0o500), os.Chtimes(f.path, past, past),
		os.Lchown(f.path, int(uid), -1), unix.Lstat(f.path, &now))
	if err == nil {
		f.written = &now
	}
	return err
}

// interpreter returns the program that a script's first line names.
func interpreter(script []byte) string {
	line, _, _ := bytes.Cut(bytes.TrimPrefix(script, []byte("#!")), []byte("\n"))
	line = bytes.TrimLeft(line, " \t")
	if end := bytes.IndexAny(line, " \t\x00"); end >= 0 {
		line = line[:end]
	}
	return string(line)
}

// streams is a job's standard input, output and error.
type streams [3]int

func (s *streams) close() {
	for i, fd := range s {
		if fd >= 0 && (i < 2 || fd != s[1]) {
			_ = unix.Close(fd)
		}
	}
}

// open opens a job's files, the logs first, so that they can tell of any later
// failure. The caller has the user's rights and umask.
func (s *streams) open(j *job.Job) (err error) {
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
	if mode := j.Spec.Launch.OpenMode; mode == job.OpenMode_TRUNCATE || mode == job.OpenMode_OPEN_DEFAULT && j.Attempt == 0 {
		flags |= unix.O_TRUNC
	}
	stdout, stderr := j.Stdout(), j.Stderr()
	if s[2], err = openLog(stderr, flags); err != nil {
		return err
	}
	if s[1] = s[2]; stdout != stderr {
		if s[1], err = openLog(stdout, flags); err != nil {
			return err
		}
	}
	s[0], err = openInput(j.Stdin())
	return err
}

func openInput(path string) (int, error) {
	fd, err := open(path, unix.O_RDONLY)
	if err != nil {
		return -1, fmt.Errorf("cannot read the input file %q: %w", path, err)
	}
	return fd, nil
}

func openLog(path string, flags int) (int, error) {
	fd, err := open(path, flags)
	if errors.Is(err, unix.ENOENT) {
		dir, _ := filepath.Split(path)
		if err = os.MkdirAll(dir, 0o777); err == nil {
			fd, err = open(path, flags)
		}
	}
	if err != nil {
		return -1, fmt.Errorf("cannot write the log %q: %w", path, err)
	}
	return fd, nil
}

func open(path string, flags int) (int, error) {
	for {
		if fd, err := unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOCTTY, 0o666); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// usableDir reports whether the calling thread can make files in a folder.
func usableDir(path string) bool {
	return path != "" && unix.Faccessat(unix.AT_FDCWD, path+"/.", unix.W_OK|unix.X_OK, unix.AT_EACCESS) == nil
}

// pristine reports whether a path is an empty folder that only its owner can enter.
func pristine(path string, owner uint32) bool {
	fd, err := open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Uid != owner || stat.Mode&0o7777 != 0o700 {
		return false
	}
	var entries [512]byte
	n, err := unix.Getdents(fd, entries[:])
	if err != nil {
		return false
	}
	_, count, _ := syscall.ParseDirent(entries[:n], 1, nil)
	return count == 0
}

// removeTree removes a temporary folder, even one with read-only parts.
func removeTree(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) || ownUID == 0 {
		return err
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

const (
	notePrefix = "quad: error: "
	// noteTimeout is how long the loop waits for a line to reach a job's log.
	noteTimeout = time.Second
)

// appendLine adds to a user's file.
func appendLine(user *syscall.Credential, path, text string) {
	briefly(user, func() error {
		fd, err := open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		_, err = unix.Write(fd, []byte(text+"\n"))
		return err
	})
}

// briefly calls a function that touches a user's file, as that user. Neither its
// failure nor its slowness is a reason to hold up the run.
func briefly(user *syscall.Credential, call func() error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = as(user, call)
	}()
	select {
	case <-done:
	case <-time.After(noteTimeout):
	}
}
