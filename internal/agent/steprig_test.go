package agent_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/stepio"
	"quad/internal/wire"
)

// hold gives the node a job with no script.
func (r *rig) hold(changes ...func(*job.Job)) *job.Job {
	j := r.job("")
	j.Spec.Kind, j.Spec.Launch.Script, j.Spec.Launch.Environment = job.Kind_TETHERED, nil, nil
	for _, change := range changes {
		change(j)
	}
	r.order(&api.Orders{Holds: []*job.Job{j}})
	return j
}

func (r *rig) release(j *job.Job) {
	r.control(j, &api.Control{Stop: &job.Stop{State: job.State_COMPLETED}})
	r.await(j)
}

// step orders a job's next step.
func (r *rig) step(j *job.Job, tasks uint32, changes ...func(*job.Step)) *job.Step {
	s := &job.Step{
		Run: &job.Run{Job: j.Id, Step: new(j.StepCount)}, Shape: &job.StepShape{Tasks: tasks, CpusPerTask: 1},
		Shares: []*job.StepShare{{Node: nodeName, Cpus: []uint32{0}}},
	}
	j.StepCount++
	for rank := range tasks {
		s.Shares[0].Ranks = append(s.Shares[0].Ranks, rank)
	}
	for _, change := range changes {
		change(s)
	}
	r.order(&api.Orders{Steps: []*job.Step{s}})
	return s
}

// awaitStep waits for a step's result, and acknowledges it.
func (r *rig) awaitStep(s *job.Step) *job.Result {
	r.Helper()
	key := [2]uint64{s.Run.Job, uint64(s.Number())}
	for r.stepResults[key] == nil {
		r.receive()
	}
	r.order(&api.Orders{Acknowledged: []*job.Run{s.Run}})
	return r.stepResults[key]
}

func (r *rig) plan(commands string) *stepio.Launch {
	return &stepio.Launch{
		Commands:    []*stepio.Command{{Argv: []string{"sh", "-c", commands}}},
		Environment: []byte("PATH=/usr/bin:/bin\x00"), WorkDir: r.work, Umask: 0o022, Mpi: "none",
	}
}

// caller is a test in srun's place.
type caller struct {
	*stepio.Stream
	rig *rig
	// door is a copy of the latest connection, by which a test can break it.
	door atomic.Pointer[os.File]
	// The output is by rank.
	stdout, stderr map[uint32]string
	notices        string
	exits          map[uint32]*stepio.Exit
	result         *job.Result
}

// dial reaches a step, through a relay that vouches for a user if one is given.
func (r *rig) dial(s *job.Step, relayed *uint32, attach bool) (*caller, error) {
	c := &caller{rig: r, stdout: map[uint32]string{}, stderr: map[uint32]string{}, exits: map[uint32]*stepio.Exit{}}
	ctx, cancel := context.WithTimeout(context.Background(), 10*patience)
	r.Cleanup(cancel)
	var err error
	c.Stream, err = stepio.Dial(ctx, func() (*os.File, bool, error) {
		door, err := wire.Dial(r.home.Door(nodeName))
		if err != nil {
			return nil, false, err
		}
		if relayed != nil {
			c.door.Store(os.NewFile(uintptr(must(unix.FcntlInt(door.Fd(), unix.F_DUPFD_CLOEXEC, 0))), "door"))
		}
		return door, relayed == nil, wire.NewConn(door).Send(&api.Knock{Uid: relayed})
	}, s.Run, attach)
	return c, err
}

func (r *rig) srun(s *job.Step, plan *stepio.Launch) *caller {
	c := must(r.dial(s, nil, false))
	c.send(&stepio.Message{Launch: plan})
	return c
}

func (c *caller) send(m *stepio.Message) { check(c.Send(m)) }

// next takes one message, and reports whether there was any.
func (c *caller) next() bool {
	c.rig.Helper()
	m, err := c.Receive(stepio.Lane_DATA)
	switch {
	case errors.Is(err, io.EOF):
		return false
	case err != nil:
		c.rig.Fatalf("the stream failed: %v", err)
	case m.Output != nil && m.Output.Stderr:
		c.stderr[m.Output.Rank] += string(m.Output.Data)
	case m.Output != nil:
		c.stdout[m.Output.Rank] += string(m.Output.Data)
	case m.Notice != nil:
		c.notices += m.Notice.Text + "\n"
	case m.Exit != nil:
		c.exits[m.Exit.Rank] = m.Exit
	case m.Finished != nil:
		c.result = m.Finished.Result
	}
	return true
}

// expect reads until task 0 has written a text.
func (c *caller) expect(text string) {
	c.rig.Helper()
	for !strings.Contains(c.stdout[0], text) {
		if !c.next() {
			c.rig.Fatalf("task 0 wrote %q and not %q\n%s%s", c.stdout[0], text, c.stderr[0], c.notices)
		}
	}
}

func (c *caller) wantEnd(cause job.Result_Cause, code, signal uint32) *caller {
	c.rig.Helper()
	for c.next() {
		continue
	}
	if got := c.result; got == nil || got.Cause != cause || got.ExitCode != code || got.Signal != signal {
		c.rig.Fatalf("the step ended as %v; want %v %d:%d\n%v\n%s", got, cause, code, signal, c.stderr, c.notices)
	}
	return c
}

func (c *caller) succeed() *caller {
	c.rig.Helper()
	return c.wantEnd(job.Result_EXITED, 0, 0)
}

func (r *rig) wantEqual(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got %.300q, want %.300q", got, want)
	}
}
