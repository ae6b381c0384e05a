package shepherd

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/job"
	"quad/internal/jobenv"
	"quad/internal/mpi"
	"quad/internal/pin"
)

const (
	// processesPerCPU stops a fork bomb, and is far above what real work needs.
	processesPerCPU = 4096
	loginTimeout    = time.Minute
	// loginCommand marks where the environment starts, since profiles print things.
	loginCommand = `/usr/bin/printf '\0QUAD-LOGIN\0'; /usr/bin/env -0`
	loginMark    = "\x00QUAD-LOGIN\x00"
)

// begin takes on a run, without starting it.
func (s *shepherd) begin(l *Launch, fds descriptors) {
	s.run = newRun(l)
	s.adapt(l.Step != nil)
	if l.Step != nil {
		s.beginStep(s.run, fds.take(l.Tether.GetFd()))
		return
	}
	if l.Script != nil {
		s.script.set(l.Script)
	}
	if l.Environment != nil || s.environment == nil {
		s.environment = jobenv.Inherit(l.Environment).Without(mpi.Stale)
	}
	s.run.group, s.ledger.Running, s.ledger.Owner, s.ledger.Grant = s.group, l.Job.Run(), l.Job.Spec.Uid, l.Grant
	if l.Epilog != nil {
		s.ledger.Epilogs = append(s.ledger.Epilogs, l.Epilog)
	}
}

// start starts a job's script or its hold, or ends the run with the reason why not.
func (s *shepherd) start(r *run) {
	if err := s.provide(r); err != nil {
		r.failLaunch(fmt.Errorf("node %s could not prepare for it: %w", r.Node, err))
		return
	}
	r.provided = true
	for _, tether := range r.tethers {
		s.introduce(r, tether)
	}
	if r.Hold {
		r.started = true
		return
	}
	files := streams{-1, -1, -1}
	defer files.close()
	defer leaveFolder()
	unix.Umask(int(r.Job.Spec.Launch.GetUmask()))
	defer unix.Umask(ownUmask)

	environment, program, tempDir := s.environment, interpreter(s.script.text), s.ledger.TempDir
	var err error
	s.aside(func() { environment, err = s.enter(r, &files, program, &tempDir, environment) })
	if s.run != r || r.stop != nil {
		return // stopped meanwhile
	}
	if err == nil {
		argv := append([]string{s.script.path}, r.Job.Spec.Arguments...)
		env := r.Grant.GetGpus().Environment(jobenv.Batch(r.Job, s.place(r, tempDir), environment), r.share().Gpus)
		err = s.limits.with(r.Job.Spec.Launch.Limits, func() (err error) {
			if r.pid, err = r.spawn(child{program: argv[0], argv: argv, env: env, files: files[:], pidfd: &r.pidfd}); err != nil {
				return fmt.Errorf("cannot run %s with %q: %w", s.script.path, program, err)
			}
			return nil
		})
	}
	if r.started = err == nil; err != nil {
		r.failLaunch(err)
	}
}

// leaveFolder sees that the shepherd keeps no mount busy.
func leaveFolder() { logError(unix.Chdir("/")) }

// enterFolder moves the shepherd to where its next children are to start.
func enterFolder(path string) error {
	if err := unix.Chdir(path); err != nil {
		return fmt.Errorf("cannot enter the working directory %q: %w", path, err)
	}
	return nil
}

func (r *run) failLaunch(err error) {
	what := r.noun()
	if r.Step == nil && !r.Hold {
		what = "script"
	}
	r.condemn(&Verdict{Cause: job.Result_LAUNCH_FAILED, Message: "the " + what + " did not start: " + err.Error()})
}

// provide writes a job's run down, and readies all that it needs of the node's own.
func (s *shepherd) provide(r *run) error {
	uid := r.Job.Spec.Uid
	fresh := !pristine(s.ledger.TempDir, uid)
	if fresh {
		logError(removeTree(s.ledger.TempDir))
		s.ledger.TempDir = filepath.Join(os.TempDir(), "quad-"+rand.Text()[:12])
	}
	if err := s.save(); err != nil {
		return err
	}
	if fresh {
		if err := os.Mkdir(s.ledger.TempDir, 0o700); err != nil {
			s.ledger.TempDir = ""
			return err
		}
		if err := os.Lchown(s.ledger.TempDir, int(uid), -1); err != nil {
			return err
		}
	}
	if !r.Hold {
		if err := s.script.provide(uid); err != nil {
			return err
		}
	}
	if s.group == nil {
		return nil
	}
	return s.group.Begin(r.Grant.Limits(r.memoryLimit(), uint64(r.share().Cpus)*processesPerCPU))
}

// enter does all that touches the user's paths, and so may block: it opens the
// job's files, moves to its folder, and completes its inherited environment.
func (s *shepherd) enter(r *run, files *streams, program string, tempDir *string, stored *jobenv.Inherited) (*jobenv.Inherited, error) {
	launch := r.Job.Spec.Launch
	err := as(credential(r.Launch), func() error {
		// Before the logs, whose folders would otherwise make a missing one.
		if err := enterFolder(launch.WorkDir); err != nil {
			return err
		}
		if err := files.open(r.Job); err != nil {
			return err
		}
		// Looked at here, where a dead mount holds up only this thread.
		if err := unix.Stat(program, &unix.Stat_t{}); err != nil {
			return fmt.Errorf("cannot run the interpreter %q, which its first line names: %w", program, err)
		}
		if usableDir(stored.Get("TMPDIR")) {
			*tempDir = ""
		}
		return nil
	})
	if err != nil || !launch.LoginEnvironment {
		return stored, err
	}
	basics := jobenv.Login(r.Account.Name, r.Account.Home, r.Account.Shell)
	login, err := s.logIn(r, basics)
	return stored.Over(jobenv.Inherit(login).Over(basics).Finding(s.commandsDir(r))), err
}

// commandsDir is where srun and the other command names are: in the cluster's
// folder if they had to go there, and else beside this program.
func (s *shepherd) commandsDir(r *run) string {
	if spare := s.place(r, "").Home.Links(); unix.Access(filepath.Join(spare, "srun"), unix.X_OK) == nil {
		return spare
	}
	return filepath.Dir(os.Args[0])
}

// logIn returns the environment that the user's login shell sets up. A shell
// that refuses, such as nologin, sets up none.
func (s *shepherd) logIn(r *run, basics *jobenv.Inherited) ([]byte, error) {
	null, err := open(os.DevNull, unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	// Not a pipe, which a daemon that a profile starts would hold open.
	fd, err := unix.MemfdCreate("login", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	output := os.NewFile(uintptr(fd), "login")
	defer output.Close()

	env := append(basics.Entries(), jobenv.ShepherdVariable+"="+s.Folder.Name())
	argv := []string{"-" + filepath.Base(r.Account.Shell), "-c", loginCommand}
	pid, err := r.spawn(child{program: r.Account.Shell, argv: argv, env: env, files: []int{null, fd, null}})
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run the login shell %q: %w", r.Account.Shell, err)
	}
	if s.group != nil {
		logError(s.group.Leave())
	}
	shell, _ := os.FindProcess(pid) // never fails on Linux
	timeout := time.AfterFunc(loginTimeout, func() { _ = shell.Kill() })
	_, _ = shell.Wait()
	if !timeout.Stop() {
		return nil, fmt.Errorf("the login shell %q was still starting after %v; look for a command that waits in your profile", r.Account.Shell, loginTimeout)
	}
	printed, err := io.ReadAll(io.NewSectionReader(output, 0, 4*job.MaxEnvironmentBytes))
	_, environment, _ := bytes.Cut(printed, []byte(loginMark))
	return environment, err
}

// child is a process for a run to start.
type child struct {
	program   string
	argv, env []string
	files     []int
	// cpus is empty for all of the job's.
	cpus  pin.Set
	pidfd *int
	// terminal says that its standard input is to be its controlling terminal.
	terminal bool
}

// spawn starts a process of the run: as its user, in its cgroup, and in a
// session of its own.
func (r *run) spawn(c child) (int, error) {
	attr := &syscall.ProcAttr{Env: c.env, Sys: &syscall.SysProcAttr{
		Credential: credential(r.Launch), Setsid: true, Setctty: c.terminal, PidFD: c.pidfd,
	}}
	for _, fd := range c.files {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if len(c.cpus) == 0 {
		c.cpus = pin.SetOf(r.Grant.GetCpus())
	}
	return r.group.Start(cgroup.Process{Program: c.program, Argv: c.argv, Attr: attr, CPUs: c.cpus})
}
