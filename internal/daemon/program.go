package daemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program returns the path of one of Quad's programs: beside this one, or else on PATH.
func Program(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf(`cannot find %s in %s or on PATH; install all of Quad's programs, with "go install ./cmd/..."`, name, filepath.Dir(self))
}
