package shepherd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"quad/internal/job"
	"quad/internal/jobenv"
	"quad/internal/pin"
	"quad/internal/stepio"
)

const (
	// The statuses of a task that did not start, which are a shell's where it has one.
	statusFailed, statusNotRunnable, statusNotFound = 1, 126, 127
	// descriptorsPerTask is the most that the shepherd holds for one.
	descriptorsPerTask = 8
	maxPrologOutput    = 1 << 20
)

// stage is which of a task's processes is running, or is next.
type stage int

const (
	prologStage stage = iota
	programStage
	epilogStage
)

// task is one rank of a step.
type task struct {
	rank      uint32
	argv, env []string
	cpus      pin.Set

	// files are its standard streams, and service its way to the MPI server.
	files     [3]int
	service   *os.File
	terminal  bool
	errorFile string
	// input and pumps are the shepherd's ends of its pipes.
	input *os.File
	pumps []*pump

	stage stage
	// printed is the output of its prolog.
	printed *os.File
	// pid and status are its program's.
	pid    int
	status unix.WaitStatus
}

func (t *task) close() {
	stepio.CloseAll(t.files[:])
	t.files = [3]int{-1, -1, -1}
	for _, file := range []*os.File{t.service, t.input, t.printed} {
		_ = file.Close() // it may be nil, or closed
	}
}

// advance does what only the main thread can do for a step: it starts processes.
func (s *shepherd) advance(r *run) {
	st := r.step
	if s.run == r && !st.begun && st.plan != nil && st.setting != nil && r.stop == nil {
		s.prepare(r)
		s.poller.wake()
	}
	if s.run != r || len(st.ready) == 0 {
		return
	}
	defer s.poller.wake()
	tasks := slices.Clone(st.ready)
	children, failures := make([]child, len(tasks)), make([]error, len(tasks))
	s.aside(func() { locate(r, tasks, children, failures) })
	if st.result != nil {
		st.release()
		return
	}
	// While the thread was away, some may have been given up on and others become ready.
	startable := map[*task]bool{}
	for _, t := range st.ready {
		startable[t] = true
	}
	limits, adjust := splitLimits(st.plan.Limits, len(st.tasks))
	unix.Umask(int(st.plan.Umask))
	limitErr := s.limits.with(limits, func() error {
		for i, t := range tasks {
			if startable[t] && failures[i] == nil {
				failures[i] = st.spawn(r, t, children[i], adjust)
			}
		}
		return nil
	})
	unix.Umask(ownUmask)
	if r.group != nil {
		logError(r.group.Leave())
	}
	st.announceStart()
	for i, t := range tasks {
		if err := cmp.Or(limitErr, failures[i]); startable[t] && err != nil {
			st.failStart(r, t, children[i].argv[0], err)
		}
		delete(startable, t)
	}
	st.ready = slices.DeleteFunc(st.ready, func(t *task) bool { return !startable[t] })
}

// locate finds the program of each task's next process, where a dead mount holds
// up only this thread.
func locate(r *run, tasks []*task, children []child, failures []error) {
	type query struct{ name, path string }
	type answer struct {
		program string
		err     error
	}
	plan, known := r.step.plan, map[query]answer{}
	for i, t := range tasks {
		children[i] = child{argv: [...][]string{{plan.TaskProlog}, t.argv, {plan.TaskEpilog}}[t.stage], env: t.env, cpus: t.cpus}
		path, set := jobenv.Lookup(t.env, "PATH")
		if !set {
			path = plan.DefaultPath + ":" + jobenv.DefaultPath
		}
		q := query{children[i].argv[0], strings.TrimPrefix(path, ":")}
		found, asked := known[q]
		if !asked {
			found.err = as(credential(r.Launch), func() (err error) {
				found.program, err = findProgram(q.name, q.path)
				return err
			})
			known[q] = found
		}
		children[i].program, failures[i] = found.program, found.err
	}
}

// splitLimits takes out a limit on open files that the shepherd could not fork
// under, with so many tasks, and returns what sets it on a new process instead.
func splitLimits(limits []*job.Limit, tasks int) ([]*job.Limit, func(pid int)) {
	const spare = 64
	i := slices.IndexFunc(limits, func(l *job.Limit) bool {
		return l.Resource == unix.RLIMIT_NOFILE && l.Soft < uint64(spare+tasks*descriptorsPerTask)
	})
	if i < 0 {
		return limits, func(int) {}
	}
	var own unix.Rlimit
	logError(unix.Getrlimit(unix.RLIMIT_NOFILE, &own))
	own.Cur = min(limits[i].Soft, own.Max)
	return slices.Delete(slices.Clone(limits), i, i+1), func(pid int) {
		_ = unix.Prlimit(pid, unix.RLIMIT_NOFILE, &own, nil) // it may have exited
	}
}

// spawn starts a task's next process.
func (st *step) spawn(r *run, t *task, c child, adjust func(pid int)) error {
	c.files = slices.Clone(t.files[:])
	switch t.stage {
	case prologStage:
		fd, err := unix.MemfdCreate("prolog", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		t.printed, c.files[unix.Stdout] = os.NewFile(uintptr(fd), "prolog"), fd
	case programStage:
		if c.terminal = t.terminal; t.service != nil {
			c.files = append(c.files, int(t.service.Fd()))
			defer t.service.Close()
		}
	case epilogStage:
		c.env = jobenv.Set(slices.Clone(c.env), fmt.Sprintf("SLURM_TASK_PID=%d", t.pid))
	}
	pid, err := r.spawn(c)
	if err != nil {
		return err
	}
	adjust(pid)
	if st.byPID[pid] = t; t.stage == programStage {
		t.pid = pid
	}
	return nil
}

// announceStart sends Started, once.
func (st *step) announceStart() {
	if st.announced {
		return
	}
	started := &stepio.Started{}
	for _, t := range st.tasks {
		started.Pids = append(started.Pids, uint32(t.pid))
	}
	st.announced = true
	st.audience.post(&stepio.Message{Started: started})
}

func exitedWith(code int) unix.WaitStatus { return unix.WaitStatus(code << 8) }

func (st *step) failStart(r *run, t *task, name string, err error) {
	status, why := exitedWith(statusNotRunnable), err.Error()
	if errors.Is(err, unix.ENOENT) {
		status, why = exitedWith(statusNotFound), "No such file or directory; check its path, its interpreter and PATH"
	}
	if t.stage == epilogStage {
		status = t.status
	}
	st.complain(r, t, fmt.Sprintf("cannot run %q: %s", name, why))
	st.finish(r, t, status)
}

// complain tells of a task's failure, unless the last task failed in the same way.
func (st *step) complain(r *run, t *task, text string) {
	if text != st.complaint {
		st.complaint = text
		r.note(fmt.Sprintf("task %d on node %s: %s", t.rank, r.Node, text))
	}
}

// reaped moves a task on, if the process was one's.
func (st *step) reaped(r *run, pid int, status unix.WaitStatus) {
	t := st.byPID[pid]
	if t == nil {
		return
	}
	delete(st.byPID, pid)
	switch {
	case t.stage == prologStage && status != 0:
		st.complain(r, t, fmt.Sprintf("the task prolog %q failed", st.plan.TaskProlog))
		st.finish(r, t, exitedWith(statusFailed))
	case t.stage == prologStage:
		t.heedProlog(r)
		t.stage, st.ready = programStage, append(st.ready, t)
	case t.stage == programStage && st.plan.TaskEpilog != "":
		t.stage, t.status, st.ready = epilogStage, status, append(st.ready, t)
	case t.stage == programStage:
		st.finish(r, t, status)
	default:
		st.finish(r, t, t.status)
	}
}

// heedProlog carries out the lines that a task's prolog printed.
func (t *task) heedProlog(r *run) {
	printed, _ := io.ReadAll(io.NewSectionReader(t.printed, 0, maxPrologOutput)) // it is in memory
	var text []byte
	if t.env, text = applyProlog(t.env, string(printed)); len(text) > 0 {
		// The descriptor may be a pipe that is full, or a file on a dead mount.
		if fd, err := duplicate(t.files[unix.Stdout]); err == nil {
			output := os.NewFile(uintptr(fd), "stdout")
			briefly(credential(r.Launch), func() error {
				_, err := output.Write(text)
				return errors.Join(err, output.Close())
			})
		}
	}
}

func applyProlog(env []string, printed string) (_ []string, text []byte) {
	for line := range strings.Lines(printed) {
		switch verb, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case verb == "export" && strings.Contains(rest, "="), verb == "unset" && !strings.Contains(rest, "="):
			env = jobenv.Set(env, strings.TrimSpace(rest))
		case verb == "print":
			text = append(text, rest+"\n"...)
		}
	}
	return env, text
}

// finish ends a task that will start no other process.
func (st *step) finish(r *run, t *task, status unix.WaitStatus) {
	exit := &stepio.Exit{Rank: t.rank}
	exit.ExitCode, exit.Signal = r.ended(status)
	st.announceStart()
	t.close()
	for _, p := range t.pumps {
		p.hurry()
	}
	st.writers.Go(func() {
		for _, p := range t.pumps {
			<-p.flushed
		}
		st.audience.post(&stepio.Message{Exit: exit})
	})
	shellStatus := exit.ExitCode
	if exit.Signal != 0 {
		shellStatus = 128 + exit.Signal
	}
	st.mpi.Exited(int(t.rank), int(shellStatus))
	st.unfinished--
	r.exited = st.unfinished == 0
}
