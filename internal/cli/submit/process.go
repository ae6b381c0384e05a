// Package submit captures what a job inherits from the process that submits
// it: its folder, host, umask, resource limits and environment. Every front end
// uses it, so that a job starts the same way whichever command sent it.
package submit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/cli"
	"quad/internal/job"
)

// Capture records where a job comes from, its umask and the soft limits of the
// given resources. It makes the launch's WorkDir absolute; an empty one becomes
// the present folder.
func Capture(p *cli.Process, launch *job.Launch, limits Limits) (err error) {
	if launch.SubmitDir, err = syscall.Getwd(); err != nil {
		return fmt.Errorf("cannot find the present folder (%w); cd to one that exists", err)
	}
	launch.WorkDir = Absolute(launch.SubmitDir, launch.WorkDir)

	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return fmt.Errorf("read the host's name: %w", err)
	}
	launch.SubmitHost = unix.ByteSliceToString(system.Nodename[:])

	launch.Umask = new(uint32)
	if *launch.Umask, err = umask(p); err != nil {
		return err
	}
	launch.Limits, err = limits.read()
	return err
}

// Absolute resolves a path against a folder. One that holds ".." is not
// cleaned, as that would change its meaning after a link.
func Absolute(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = strings.TrimSuffix(dir, "/") + "/" + path
	}
	if strings.Contains(path, "..") {
		return path
	}
	return filepath.Clean(path)
}

func umask(p *cli.Process) (uint32, error) {
	if text := p.Getenv("SLURM_UMASK"); text != "" {
		mask, err := strconv.ParseUint(text, 8, 9)
		if err != nil {
			return 0, fmt.Errorf("SLURM_UMASK=%.40q is not an octal mask such as 0027", text)
		}
		return uint32(mask), nil
	}
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return uint32(mask), nil
}

// Line is the process's command line, cut to fit in a job's record.
func Line(p *cli.Process) string {
	line := strings.Join(slices.Concat([]string{p.Name}, p.Args), " ")
	return strings.ToValidUTF8(line[:min(len(line), job.MaxTextBytes)], "")
}
