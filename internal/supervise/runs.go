package supervise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"quad/internal/daemon"
	"quad/internal/home"
	"quad/internal/shepherd"
)

// Run is a job that a shepherd on this machine is running.
type Run struct {
	*shepherd.Ledger
	Node   string
	Folder shepherd.Folder
}

// Runs finds the jobs on this machine, whether or not any daemon is running.
func Runs(dir home.Dir) ([]Run, error) {
	agents, err := daemon.Agents(dir)
	if err != nil {
		return nil, err
	}
	var runs []Run
	for _, agent := range agents {
		folders := filepath.Join(dir.Spool(agent.Node), "shepherds")
		entries, err := os.ReadDir(folders)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			folder := shepherd.Folder(filepath.Join(folders, entry.Name()))
			ledger, err := folder.ReadLedger()
			if err != nil {
				return nil, err
			}
			if ledger.Running != nil && ledger.Running.Step == nil {
				runs = append(runs, Run{ledger, agent.Node, folder})
			}
		}
	}
	return runs, nil
}
