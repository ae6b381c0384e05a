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
func (s *shepherd) begin(l *Launch) {
	if l.Script != nil {
		s.script.set(l.Script)
	}
	if l.Environment != nil || s.environment == nil {
		s.environment = jobenv.Inherit(l.Environment)
	}
	s.run, s.ledger.Running = newRun(l), l.Job.Run()
}

// start starts the run's script, or ends the run with the reason why not.
func (s *shepherd) start(r *run) {
	if err := s.provide(r); err != nil {
		r.failLaunch(fmt.Errorf("node %s could not prepare for it: %w", r.Job.Allocation.Head(), err))
		return
	}
	files := streams{-1, -1, -1}
	defer files.close()
	defer func() { logError(unix.Chdir("/")) }() // so as not to keep a mount busy
	unix.Umask(int(r.Job.Spec.Launch.Umask))
	defer unix.Umask(ownUmask)

	environment, program := s.environment, interpreter(s.script.text)
	var err error
	s.aside(func() { environment, err = s.enter(r, &files, program, environment) })
	if s.run != r {
		return // stopped meanwhile
	}
	if err == nil {
		argv := append([]string{s.script.path}, r.Job.Spec.Launch.Arguments...)
		env := jobenv.Batch(r.Job, s.place(r), environment)
		err = s.limits.with(r.Job.Spec.Launch.Limits, func() (err error) {
			if r.pid, err = s.spawn(r, argv[0], argv, env, files, &r.pidfd); err != nil {
				return fmt.Errorf("cannot run %s with %q: %w", s.script.path, program, err)
			}
			return nil
		})
	}
	if err != nil {
		r.failLaunch(err)
	}
}

func (r *run) failLaunch(err error) {
	r.stop = &verdict{cause: job.Result_LAUNCH_FAILED, message: "the script did not start: " + err.Error()}
}

// provide writes the run down, and readies all that it needs of the node's own.
func (s *shepherd) provide(r *run) error {
	uid, share := r.Job.Spec.Uid, r.Job.Allocation.Shares[0]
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
	r.tempDir = s.ledger.TempDir
	if err := s.script.provide(uid); err != nil || s.group == nil {
		return err
	}
	return s.group.Begin(cgroup.Limits{Memory: r.memoryLimit(), Processes: uint64(share.Cpus) * processesPerCPU})
}

// enter does all that touches the user's paths, and so may block: it opens the
// job's files, moves to its folder, and completes its inherited environment.
func (s *shepherd) enter(r *run, files *streams, program string, stored *jobenv.Inherited) (*jobenv.Inherited, error) {
	launch := r.Job.Spec.Launch
	err := as(credential(r.Launch), func() error {
		// Before the logs, whose folders would otherwise make a missing one.
		if err := unix.Chdir(launch.WorkDir); err != nil {
			return fmt.Errorf("cannot enter the working directory %q: %w", launch.WorkDir, err)
		}
		if err := files.open(r.Job); err != nil {
			return err
		}
		// Looked at here, where a dead mount holds up only this thread.
		if err := unix.Stat(program, &unix.Stat_t{}); err != nil {
			return fmt.Errorf("cannot run the interpreter %q, which its first line names: %w", program, err)
		}
		if usableDir(stored.Get("TMPDIR")) {
			r.tempDir = ""
		}
		return nil
	})
	if err != nil || !launch.LoginEnvironment {
		return stored, err
	}
	basics := jobenv.Login(r.Account.Name, r.Account.Home, r.Account.Shell)
	login, err := s.logIn(r, basics)
	return stored.Over(jobenv.Inherit(login).Over(basics)), err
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
	pid, err := s.spawn(r, r.Account.Shell, argv, env, streams{null, fd, null}, nil)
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

// spawn starts a process of the run: as its user, in its cgroup, and in a
// session of its own.
func (s *shepherd) spawn(r *run, program string, argv, env []string, files streams, pidfd *int) (int, error) {
	attr := &syscall.SysProcAttr{Credential: credential(r.Launch), Setsid: true, PidFD: pidfd}
	if s.group != nil {
		if err := s.group.Adopt(attr); err != nil {
			return 0, err
		}
	}
	return syscall.ForkExec(program, argv, &syscall.ProcAttr{
		Env: env, Files: []uintptr{uintptr(files[0]), uintptr(files[1]), uintptr(files[2])}, Sys: attr,
	})
}
