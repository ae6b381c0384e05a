package login

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"quad/internal/home"
)

// Caps is what all of one user's logins may take together.
type Caps struct {
	CPUs, Processes uint
	// Memory is in MiB.
	Memory uint64
}

// DropIn is a file of systemd's settings.
type DropIn struct{ Path, Text string }

// The least with which a login still works.
const leastMemory, leastProcesses = 256, 64

// DropIns returns the files that put the caps on every user but root.
func (c Caps) DropIns() ([]DropIn, error) {
	if c.CPUs < 1 || c.Memory < leastMemory || c.Processes < leastProcesses {
		return nil, fmt.Errorf("nobody could log in with so little; allow at least 1 CPU, %dM of memory and %d processes", leastMemory, leastProcesses)
	}
	const name, heading = "50-quad.conf", "# Written by \"quad cap-users\".\n"
	return []DropIn{
		// Of two drop-ins with one name, systemd reads only the more specific.
		{"/etc/systemd/system/user-0.slice.d/" + name, heading + "# Root is not capped.\n"},
		{"/etc/systemd/system/user-.slice.d/" + name, fmt.Sprintf(heading+"[Slice]\nCPUQuota=%d%%\nMemoryMax=%dM\nTasksMax=%d\n", 100*c.CPUs, c.Memory, c.Processes)},
	}, nil
}

// Install writes drop-ins, and has systemd put them into effect.
func Install(files []DropIn) error {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return errors.New("systemd does not run this machine, so it has no user slices to cap; --print shows the files")
	}
	for _, file := range files {
		err := os.MkdirAll(filepath.Dir(file.Path), 0o755)
		if err == nil {
			err = home.Replace(file.Path, []byte(file.Text), 0o644)
		}
		if err != nil {
			return fmt.Errorf("%w; do this as root", err)
		}
	}
	if output, err := exec.Command("systemctl", "daemon-reload").CombinedOutput(); err != nil {
		return fmt.Errorf("the files are written, but systemctl daemon-reload failed (%w): %s", err, output)
	}
	return nil
}
