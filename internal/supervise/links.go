package supervise

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Links is the names that lead to the quad program.
type Links struct {
	// Program is the absolute path of quad.
	Program string
	Names   []string
}

// Install makes the links beside the program, and returns that folder. Where
// they cannot be written there, or would replace or compete with programs of
// the same names on PATH, it makes them in the spare folder and returns that.
func (l Links) Install(spare string) (string, error) {
	beside := filepath.Dir(l.Program)
	if l.complete(beside) || !slices.ContainsFunc(filepath.SplitList(os.Getenv("PATH")), l.foreign) && l.MakeBeside() == nil {
		return beside, nil
	}
	if err := os.MkdirAll(spare, 0o755); err != nil {
		return "", err
	}
	for _, name := range append(slices.Clip(l.Names), filepath.Base(l.Program)) {
		link := filepath.Join(spare, name)
		if l.leadsHere(link) {
			continue
		}
		if target, err := os.Readlink(link); err == nil && filepath.Base(target) == filepath.Base(l.Program) {
			_ = os.Remove(link) // it led to an earlier installation; Symlink reports a failure
		}
		if err := os.Symlink(l.Program, link); err != nil {
			return "", err
		}
	}
	return spare, nil
}

// MakeBeside makes the links beside the program, unless any name is taken there.
func (l Links) MakeBeside() error {
	dir, base := filepath.Split(l.Program)
	if l.foreign(dir) {
		return errors.New(dir + " holds Slurm commands that are not Quad's; install Quad in another folder")
	}
	for _, name := range l.Names {
		if err := os.Symlink(base, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// OnPath reports whether every name, and the program's own, leads to the program.
func (l Links) OnPath() bool {
	return !slices.ContainsFunc(append(slices.Clip(l.Names), filepath.Base(l.Program)), func(name string) bool {
		path, err := exec.LookPath(name)
		return err != nil || !l.leadsHere(path)
	})
}

func (l Links) complete(dir string) bool {
	return !slices.ContainsFunc(l.Names, func(name string) bool { return !l.leadsHere(filepath.Join(dir, name)) })
}

// foreign reports whether a folder has something else under any of the names.
func (l Links) foreign(dir string) bool {
	return slices.ContainsFunc(l.Names, func(name string) bool {
		path := filepath.Join(dir, name)
		_, err := os.Lstat(path)
		return err == nil && !l.leadsHere(path)
	})
}

func (l Links) leadsHere(path string) bool {
	there, err1 := os.Stat(path)
	here, err2 := os.Stat(l.Program)
	return err1 == nil && err2 == nil && os.SameFile(there, here)
}
