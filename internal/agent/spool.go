package agent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"quad/internal/home"
	"quad/internal/shepherd"
)

// spool is the folder of a node's agent and shepherds.
type spool string

// passable lets a job's owner reach their script, and list nothing.
const passable = 0o711

func (s spool) shepherds() string { return filepath.Join(string(s), "shepherds") }
func (s spool) log() string       { return filepath.Join(string(s), "shepherds.log") }

// prepare makes the spool, and returns the node's incarnation.
func (s spool) prepare() (string, error) {
	for _, dir := range []string{filepath.Dir(string(s)), string(s), s.shepherds()} {
		if err := makePassable(dir); err != nil {
			return "", err
		}
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	// A link is made whole or not at all, and lives beside the ledgers that it vouches for.
	link := filepath.Join(s.shepherds(), "incarnation")
	if err := os.Symlink(rand.Text(), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	id, err := os.Readlink(link)
	return strings.TrimSpace(string(boot)) + "/" + id, err
}

func makePassable(dir string) error {
	if err := os.MkdirAll(dir, passable); err != nil {
		return err
	}
	return os.Chmod(dir, passable) // whatever the umask
}

func (s spool) newFolder() shepherd.Folder {
	return shepherd.Folder(filepath.Join(s.shepherds(), strings.ToLower(rand.Text()[:12])))
}

func (s spool) folders() ([]shepherd.Folder, error) {
	entries, err := os.ReadDir(s.shepherds())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var folders []shepherd.Folder
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, shepherd.Folder(filepath.Join(s.shepherds(), entry.Name())))
		}
	}
	return folders, nil
}

// Sweep ends a node's shepherds and their jobs, and removes their cgroups and
// temporary folders. The node's agent must have stopped. The next agent reports
// the jobs that were running as lost, and any result that was not yet delivered.
func Sweep(dir home.Dir, node string) error {
	const atOnce = 16
	if err := os.RemoveAll(dir.Door(node)); err != nil {
		return err
	}
	folders, err := spool(dir.Spool(node)).folders()
	if err != nil {
		return err
	}
	var sweepers errgroup.Group
	sweepers.SetLimit(atOnce)
	for _, folder := range folders {
		sweepers.Go(func() error { return sweep(folder) })
	}
	return sweepers.Wait()
}

func sweep(folder shepherd.Folder) error {
	if err := folder.Kill(); err != nil {
		return err
	}
	ledger, err := folder.ReadLedger()
	if err != nil {
		return err
	}
	if err := folder.Clear(ledger); err != nil || !ledger.Empty() {
		return err
	}
	return folder.Remove()
}
