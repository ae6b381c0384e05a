// Package login governs what users do on a machine outside the scheduler: on a
// compute node a login needs a job and lands inside it, and on a login node each
// user is capped.
package login

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"quad/internal/account"
	"quad/internal/home"
	"quad/internal/supervise"
)

// Request is what pam_exec says of a login.
type Request struct {
	// Stage is PAM_TYPE, and User is PAM_USER.
	Stage, User string
	// Process is the one whose children the login's processes will be.
	Process int
}

// Admit refuses a user with no job on this machine, and as the session opens,
// moves it into the newest of their jobs. It goes by the shepherds' ledgers, and
// so needs no daemon.
func Admit(dir home.Dir, r Request) error {
	if r.Stage == "close_session" {
		return nil
	}
	if r.Stage != "account" && r.Stage != "open_session" {
		return errors.New(`quad pam is for pam_exec to run, as an account or session module; see "quad pam --help"`)
	}
	user, err := account.NewDirectory().User(r.User)
	if err != nil || user.UID == 0 {
		return err
	}
	runs, err := supervise.Runs(dir)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run supervise.Run) bool { return run.Owner != user.UID })
	if len(runs) == 0 {
		return fmt.Errorf(`Access denied: %s has no job on this node; start one from a login node, as with "salloc"`, user.Name)
	}
	if r.Stage == "account" {
		return nil
	}
	return enter(slices.MaxFunc(runs, func(a, b supervise.Run) int { return cmp.Compare(a.Running.Job, b.Running.Job) }), r.Process)
}

func enter(run supervise.Run, pid int) error {
	for i, dir := range run.Cgroups {
		// Version 2 takes processes only in a leaf.
		if _, err := os.Stat(filepath.Join(dir, "cgroup.subtree_control")); err == nil {
			dir = filepath.Join(dir, "login")
			_ = os.Mkdir(dir, 0o755) // it may be there; the write reports any other failure
		}
		// Of the hierarchies of version 1, a job is only in those that it needs.
		err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0o644)
		if err != nil && (i == 0 || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("Access denied: cannot enter job %d: %w", run.Running.Job, err)
		}
	}
	// A cgroup holds one job after another, and the next may be another user's.
	if ledger, err := run.Folder.ReadLedger(); err != nil || !ledger.Running.EqualVT(run.Running) {
		return errors.Join(fmt.Errorf("Access denied: job %d has just ended", run.Running.Job), err)
	}
	return nil
}
