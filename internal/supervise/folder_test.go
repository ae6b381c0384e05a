package supervise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"quad/internal/home"
)

func TestNewHomeHasItsPermissionsWhateverTheUmask(t *testing.T) {
	want := fs.FileMode(0o700)
	if os.Geteuid() == 0 {
		want = 0o755
	}
	defer syscall.Umask(syscall.Umask(0))
	for _, umask := range []int{0, 0o077} {
		syscall.Umask(umask)
		for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "state", "quad")} {
			if err := PrepareHome(home.Dir(dir), t.Logf); err != nil {
				t.Fatal(err)
			}
			if info, _ := os.Stat(dir); info.Mode().Perm() != want {
				t.Errorf("with umask %o, %s is %v, want %v", umask, dir, info.Mode().Perm(), want)
			}
		}
	}
}

func TestFolderWithOtherUsesKeepsItsPermissions(t *testing.T) {
	for mode, refused := range map[fs.FileMode]bool{0o750: false, 0o777: true} {
		dir := t.TempDir()
		if err := errors.Join(os.WriteFile(filepath.Join(dir, "thesis"), nil, 0o600), os.Chmod(dir, mode)); err != nil {
			t.Fatal(err)
		}
		err := PrepareHome(home.Dir(dir), t.Logf)
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "anyone can write") {
			t.Errorf("with mode %v: %v", mode, err)
		}
		if info, _ := os.Stat(dir); info.Mode().Perm() != mode {
			t.Errorf("mode %v became %v", mode, info.Mode().Perm())
		}
	}
}
