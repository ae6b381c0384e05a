package helper

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/mpi/pmix"
	"quad/internal/wire"
)

func TestDoorClosesWhenUnwantedButNotUnderACaller(t *testing.T) {
	for name, dismiss := range map[string]func(*door){
		"idle":       func(d *door) { d.idle = 0 },
		"orphaned":   func(d *door) { d.parent = -1 },
		"spool gone": func(d *door) { _ = os.Remove(d.entry.Name()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			socket := filepath.Join(t.TempDir(), "s")
			file, err := wire.Listen(socket, 0o600)
			must(t, err)
			defer file.Close()
			listener, err := net.FileListener(file)
			must(t, err)
			defer listener.Close()
			entry, err := os.OpenFile(socket, unix.O_PATH, 0)
			must(t, err)
			defer entry.Close()
			caller, err := wire.Dial(socket)
			must(t, err)

			d := &door{listener: listener.(*net.UnixListener), entry: entry, parent: os.Getppid(), idle: time.Hour}
			dismiss(d)
			ended := make(chan error, 1)
			go func() { ended <- d.serve(func(conn *wire.Conn) { _ = conn.Receive(&pmix.User{}) }) }()
			select {
			case err := <-ended:
				t.Fatalf("it left its caller: %v", err)
			case <-time.After(checkEvery * 3 / 2):
			}
			must(t, caller.Close())
			must(t, <-ended)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
