package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Step is a group beneath a job's. It holds whatever one step starts, however
// that detaches, and may have a lower memory limit. The job's limits still bind.
type Step struct {
	memory
	job     *Group
	limited bool
	// entrance is its task list in version 1, and its folder in version 2.
	entrance int
}

// Step makes a group for a step, with a limit in bytes or zero for none of its
// own. Without cgroups, where g is nil, so is the step.
func (g *Group) Step(limit uint64) (*Step, error) {
	if g == nil {
		return nil, nil
	}
	g.steps++
	dir := filepath.Join(g.dir, "step."+strconv.Itoa(g.steps))
	s := &Step{memory: memory{dir: dir, version: g.version, peak: -1, events: -1}, job: g, limited: limit > 0, entrance: -1}
	if err := s.create(limit); err != nil {
		_, closeErr := s.End()
		return nil, errors.Join(fmt.Errorf("set up cgroup %s: %w", dir, err), closeErr)
	}
	return s, nil
}

func (s *Step) create(limit uint64) (err error) {
	entrance, access := "tasks", unix.O_WRONLY
	if s.version == 2 {
		entrance, access = ".", unix.O_RDONLY
	}
	if s.version == 2 && s.job.steps == 1 {
		if err := set(s.job.dir, "cgroup.subtree_control", "+memory"); err != nil {
			return err
		}
	}
	if err := os.Mkdir(s.dir, 0o755); err != nil {
		return err
	}
	if s.entrance, err = open(s.dir, entrance, access); err != nil {
		return err
	}
	if err := s.open(); err != nil || limit == 0 {
		return err
	}
	return s.limit(limit)
}

// Processes lists the step's processes.
func (s *Step) Processes() []int { return Path{s.dir}.Processes() }

// End returns what the step used, and removes its group, which must hold no process.
func (s *Step) End() (Usage, error) {
	usage := s.usage()
	// Version 2 counts a kill in every group above the victim, and version 1 in none.
	if s.version == 2 && s.limited {
		s.job.correction -= int64(usage.OOMKills)
	} else if s.version == 1 && !s.limited {
		s.job.correction += int64(usage.OOMKills)
	}
	closeAll(s.entrance, s.peak, s.events)
	s.entrance, s.peak, s.events = -1, -1, -1
	return usage, Path{s.dir}.Remove()
}
