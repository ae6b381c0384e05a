package shepherd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/jobenv"
	"quad/internal/mpi"
	"quad/internal/mpi/mpikind"
	"quad/internal/pin"
)

// prepare readies all of a step's tasks to be started, or ends the step with the reason why not.
func (s *shepherd) prepare(r *run) {
	st := r.step
	st.begun = true
	r.startClock()
	pipes, err := newPlumber(r)
	if err == nil {
		err = s.confine(r)
	}
	if err != nil {
		r.failLaunch(fmt.Errorf("node %s could not prepare for it: %w", r.Node, err))
		return
	}
	var tasks []*task
	var closers []func()
	s.aside(func() { tasks, closers, err = s.makeTasks(r, pipes) })
	st.closers = append(st.closers, closers...)
	if len(tasks) > 0 {
		st.errorFile = tasks[0].errorFile
	}
	if st.result != nil { // it was ended meanwhile
		pipes.close()
		st.release()
		return
	}
	switch pipes.start(); {
	case err != nil:
		r.failLaunch(fmt.Errorf("on node %s, %w", r.Node, err))
	case r.stop == nil:
		st.tasks, st.ready, st.unfinished, r.started = tasks, slices.Clone(tasks), len(tasks), true
		st.input.open()
	}
}

// confine makes a step's cgroup beneath its job's, whose limits then bind it too.
func (s *shepherd) confine(r *run) error {
	st := r.step
	if len(st.setting.Cgroups) == 0 {
		return nil
	}
	group := cgroup.NewStep(st.setting.Cgroups, r.Step.Number())
	s.ledger.StepCgroups = group.Path()
	if err := s.save(); err != nil {
		return err
	}
	if err := group.Begin(r.Grant.Limits(st.share.Memory<<20, 0)); err != nil {
		return err
	}
	r.group, st.closers = group, append(st.closers, func() { logError(group.Close()) })
	return nil
}

// makeTasks does all that touches the user's paths or other nodes, and so may
// block. Whatever it returns, the closers must be called.
func (s *shepherd) makeTasks(r *run, pipes *plumber) (tasks []*task, closers []func(), err error) {
	st := r.step
	plan, inherited := st.plan, jobenv.Inherit(st.plan.Environment)
	if tasks, err = newTasks(r); err != nil {
		return nil, nil, err
	}
	closers = append(closers, leaveFolder, func() {
		for _, t := range tasks {
			t.close()
		}
	})
	if st.mpi, err = s.serveMPI(r); err != nil {
		return nil, closers, err
	}
	closers = append(closers, st.mpi.Close)

	tempDir, extra := st.setting.TempDir, []string(nil)
	unix.Umask(int(plan.Umask))
	defer unix.Umask(ownUmask)
	err = as(credential(r.Launch), func() error {
		if err := enterFolder(plan.WorkDir); err != nil {
			return err
		}
		if usableDir(inherited.Get("TMPDIR")) {
			tempDir = ""
		}
		for _, t := range tasks {
			if err := pipes.connect(t); err != nil {
				return err
			}
		}
		if plan.Display == nil {
			return nil
		}
		display, err := offerDisplay(st.audience.owner, plan.Display.Cookie, st.setting.TempDir)
		if err == nil {
			closers, extra = append(closers, func() { briefly(credential(r.Launch), display.close) }), display.variables()
		}
		return err
	})
	if err == nil && pipes.emptiesSharedFile() {
		// None may write before all have opened it. A node that failed tells of that itself.
		_, _ = st.exchange.AllGather(st.alive, nil)
	}
	if err != nil {
		return tasks, closers, err
	}

	environment := jobenv.NewStep(r.Job, r.share(), r.Step, st.node, plan.LaunchAddress, s.place(r, tempDir), inherited.Without(mpi.Stale))
	for local, t := range tasks {
		served, err := st.mpi.Task(int(t.rank))
		if err != nil {
			return tasks, closers, err
		}
		t.env = jobenv.Set(environment.Task(local), slices.Concat(extra, served.Env)...)
		t.env, t.service = r.Grant.GetGpus().Environment(t.env, environment.GPUs(local)), served.File
	}
	return tasks, closers, nil
}

// newTasks says what each of the node's tasks runs, and on which CPUs.
func newTasks(r *run) ([]*task, error) {
	st, shape := r.step, r.Step.Shape
	plan, ranks, bind := st.plan, st.share.Ranks, st.plan.CpuBind
	if shape.External {
		bind = cmp.Or(bind, "none")
	}
	binding, err := pin.ParseBinding(bind)
	if err != nil {
		return nil, err
	}
	sets, err := binding.Tasks(r.Grant.GetCpus(), pin.Step{CPUs: st.share.Cpus, Tasks: len(ranks), CPUsPerTask: int(shape.CpusPerTask)})
	if err != nil {
		return nil, err
	}
	tasks := make([]*task, len(ranks))
	for local, rank := range ranks {
		t := &task{rank: rank, files: [3]int{-1, -1, -1}, cpus: sets[local]}
		if len(plan.Commands) == 1 {
			t.argv = plan.Commands[0].Argv
		} else if int(rank) < len(plan.Commands) {
			t.argv = plan.Commands[rank].Argv
		}
		if len(t.argv) == 0 {
			return nil, fmt.Errorf("task %d has no command", rank)
		}
		if plan.TaskProlog == "" {
			t.stage = programStage
		}
		if binding.Verbose {
			mask := "none, as the node's CPUs are not pinned"
			if len(t.cpus) > 0 {
				mask = t.cpus.Mask()
			}
			st.audience.notify(fmt.Sprintf("cpu-bind=MASK - %s, task %2d %2d: mask %s", r.Node, rank, local, mask))
		}
		tasks[local] = t
	}
	return tasks, nil
}

func (s *shepherd) serveMPI(r *run) (*mpi.Service, error) {
	kind, err := mpikind.Parse(r.step.plan.Mpi)
	if err != nil {
		return nil, err
	}
	world := mpi.World{
		Job: r.Job.Id, Step: r.Step.Number(), UID: r.Job.Spec.Uid, GID: r.Job.Spec.Gid, Kind: kind, Nodes: r.Step.Nodes(), Node: r.step.node,
		Dir: r.step.setting.TempDir, Spool: s.Home.Spool(r.Node), Programs: filepath.Dir(os.Args[0]),
	}
	for _, share := range r.Step.Shares {
		ranks := make([]int, len(share.Ranks))
		for i, rank := range share.Ranks {
			ranks[i] = int(rank)
		}
		world.Ranks = append(world.Ranks, ranks)
	}
	return mpi.Serve(world, &r.step.exchange)
}

// findProgram looks for a program as a shell does, and then in the working
// directory. The caller has the user's rights.
func findProgram(name, path string) (string, error) {
	if strings.Contains(name, "/") {
		return name, runnable(name)
	}
	var failure error = unix.ENOENT
	for dir := range strings.SplitSeq(path+":.", ":") {
		program := cmp.Or(dir, ".") + "/" + name
		if err := runnable(program); err == nil {
			return program, nil
		} else if errors.Is(err, errNotExecutable) {
			failure = err
		}
	}
	return "", failure
}

var errNotExecutable = errors.New("it is not an executable file")

func runnable(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS) != nil {
		return errNotExecutable
	}
	return nil
}
