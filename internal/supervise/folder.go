package supervise

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"quad/internal/home"
)

// PrepareHome makes the cluster's folder: one that every account can enter if
// root runs the cluster, and otherwise a private one. It also sets the process's
// umask, so that what is made later has the permissions asked for.
func PrepareHome(dir home.Dir, warn func(format string, args ...any)) error {
	syscall.Umask(0o022)
	path, mode := string(dir), fs.FileMode(0o700)
	if os.Geteuid() == 0 {
		mode = 0o755
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return fmt.Errorf("cannot make the cluster's folder: %w; set %s to a folder that you can write", err, home.Variable)
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	// A folder that holds anything but settings is either set up already or has
	// other uses, and keeps its permissions.
	files, err := os.ReadDir(path)
	if err == nil && (len(files) == 0 || len(files) == 1 && files[0].Name() == filepath.Base(dir.Settings())) {
		err = os.Chmod(path, mode)
	}
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode()&0o002 != 0 {
		return fmt.Errorf("anyone can write to %s, and so take over the cluster; set %s to a folder of its own, or use chmod o-w", path, home.Variable)
	}
	WarnIfHidden(path, warn)
	return nil
}

// WarnIfHidden tells root when other accounts cannot reach a folder.
func WarnIfHidden(path string, warn func(format string, args ...any)) {
	if os.Geteuid() != 0 {
		return
	}
	for at := path; at != filepath.Dir(at); at = filepath.Dir(at) {
		if info, err := os.Stat(at); err == nil && info.Mode()&0o001 == 0 {
			warn("other accounts cannot use %s, because they may not enter %s; to serve them, put it elsewhere", path, at)
			return
		}
	}
}

// checkOwner refuses another user's folder, whose owner could steer this
// process's writes with links.
func checkOwner(dir home.Dir) error {
	info, err := os.Stat(string(dir))
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("%s belongs to the user with ID %d; do this as that user, or set %s to a folder of your own", dir, owner, home.Variable)
	}
	return nil
}
