package daemon

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/home"
)

// Started is a daemon that this process started.
type Started struct {
	Daemon
	ended  chan struct{}
	state  *os.ProcessState
	logged int64 // the length of the log before the start
}

// Start runs the daemon from that program, detached from the caller's terminal,
// folder, environment and signal settings. It does not wait for it to be ready.
func (d Daemon) Start(program string) (*Started, error) {
	log, err := d.OpenLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	s := &Started{Daemon: d, ended: make(chan struct{})}
	if s.logged, err = log.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}

	words := []string{program, d.name()}
	if d.Node != "" {
		words = slices.Concat(scope(), []string{program, "agent", d.Node})
	}
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env = "/", environment(d.Home)
	command.Stdout, command.Stderr = log, log // where a crash is reported
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := startClean(command); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", d, err)
	}
	go func() {
		s.state, _ = command.Process.Wait()
		close(s.ended)
	}()
	return s, nil
}

// Failure says how the daemon ended, with the end of its log, or is nil while it runs.
func (s *Started) Failure() error {
	select {
	case <-s.ended:
		return fmt.Errorf("%s ended as it started (%v)%s", s.Daemon, s.state, s.LogTail(s.logged))
	default:
		return nil
	}
}

// LogTail describes the last lines that the log holds past an offset, as the
// end of an error message.
func (d Daemon) LogTail(offset int64) string {
	const mostBytes, mostLines = 4096, 15
	var tail []byte
	if log, err := os.Open(d.Log()); err == nil {
		defer log.Close()
		end, _ := log.Seek(0, io.SeekEnd)
		tail, _ = io.ReadAll(io.NewSectionReader(log, max(offset, end-mostBytes), mostBytes))
	}
	lines := slices.Collect(strings.Lines(string(tail)))
	if len(lines) == 0 {
		return "; it wrote nothing to " + d.Log()
	}
	return "; " + d.Log() + " ends with:\n  " + strings.Join(lines[max(len(lines)-mostLines, 0):], "  ")
}

// passedOn is the variables that a daemon inherits, besides Quad's own.
var passedOn = []string{
	"PATH", "HOME", "TZ",
	"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", // where a user's systemd is
	"GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
}

func environment(dir home.Dir) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasPrefix(name, "QUAD_") && !slices.Contains(passedOn, name)
	})
	return append(env, home.Variable+"="+string(dir))
}

// scope is the command that puts an agent in a cgroup of its own to divide
// among jobs. It is empty where systemd does not run, or grants none.
var scope = sync.OnceValue(func() []string {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil
	}
	args := []string{"--scope", "--quiet", "--collect", "--no-ask-password", "--property=Delegate=yes", "--description=Quad agent"}
	if os.Geteuid() != 0 {
		args = append(args, "--user")
	}
	if exec.Command("systemd-run", append(args, "true")...).Run() != nil {
		return nil
	}
	return append([]string{"systemd-run"}, args...)
})

// startClean starts a command with no signal ignored or blocked, and none of
// the descriptors that this process inherited. Jobs would inherit them in turn.
func startClean(command *exec.Cmd) error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}

	// A handled signal has its default action after exec. Go handles all but these.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	defer signal.Stop(caught)

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return err
	}
	return command.Start()
}
