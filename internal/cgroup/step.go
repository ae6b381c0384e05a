package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// NewStep returns a group beneath a running job's, for one of its steps. It
// holds whatever the step starts, however that detaches, and may have a lower
// limit on memory. The job's limits bind it, and Begin sets none but that one.
//
// A job's End counts the kills in its steps in version 2, but not in version 1.
func NewStep(job Path, number uint32) *Group {
	g := New(Path{filepath.Join(job[0], fmt.Sprintf("step.%d", number))})
	g.job = job
	return g
}

// createStep makes a folder only for memory. In version 1's other hierarchies,
// a step's processes are in the job's own folders.
func (g *Group) createStep() error {
	if g.version == 2 {
		if err := set(g.job[0], "cgroup.subtree_control", "+memory"); err != nil {
			return err
		}
	}
	if err := g.createFolder(g.dir, filepath.Dir(g.job[0])); err != nil {
		return err
	}
	for _, dir := range g.job[1:] {
		// A job has no folder in a hierarchy that it does not need.
		if err := g.openDoors(dir, filepath.Dir(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return g.open()
}
