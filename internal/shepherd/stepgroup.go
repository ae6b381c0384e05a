package shepherd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"quad/internal/cgroup"
)

// confine makes a step's cgroup beneath its job's, whose limits then bind it too.
func (s *shepherd) confine(r *run) error {
	st := r.step
	var path cgroup.Path
	for _, dir := range st.setting.Cgroups {
		// A job has no folder in a hierarchy that it does not need.
		if _, err := os.Stat(dir); err == nil {
			path = append(path, filepath.Join(dir, fmt.Sprintf("step.%d", r.Step.Number())))
		}
	}
	if len(path) == 0 {
		return nil
	}
	s.ledger.StepCgroups = path
	if err := errors.Join(s.save(), writeIfOffered(filepath.Dir(path[0])+"/cgroup.subtree_control", "+memory")); err != nil {
		return err
	}
	group := cgroup.New(path)
	if err := group.Begin(r.Grant.Limits(st.share.Memory<<20, 0)); err != nil {
		return err
	}
	r.group, st.closers = group, append(st.closers, func() { logError(group.Close()) })
	return nil
}

// leaveStep takes the thread that forked tasks out of their cgroup and, where that
// leaves it in the job's, out of that too.
func (s *shepherd) leaveStep(r *run) {
	if r.group == nil {
		return
	}
	logError(r.group.Leave())
	for _, dir := range s.ledger.StepCgroups {
		logError(writeIfOffered(filepath.Dir(filepath.Dir(dir))+"/tasks", "0"))
	}
}

// writeIfOffered writes a control file that only one version of cgroups has.
func writeIfOffered(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
