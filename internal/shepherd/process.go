package shepherd

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/home"
	"quad/internal/job"
)

// The descriptors that a shepherd is started with. Its log is not its standard
// error, which a job could name as /dev/stderr.
const (
	listenerFD = 3
	logFD      = 4
)

// Config is what a shepherd is told when it starts.
type Config struct {
	Home   home.Dir
	Folder Folder
	// Cgroup is empty on a node without cgroups.
	Cgroup cgroup.Path
}

// Command returns the command that starts a shepherd, in a session of its own.
// It is given its socket already listening, so that it can be dialled at once.
func (c Config) Command(program string, listener, logFile *os.File) *exec.Cmd {
	cmd := exec.Command(program, append([]string{string(c.Home), string(c.Folder)}, c.Cgroup...)...)
	cmd.Dir, cmd.Env = "/", []string{"GOMAXPROCS=1", "TMPDIR=" + os.TempDir()}
	if zone, set := os.LookupEnv("TZ"); set {
		cmd.Env = append(cmd.Env, "TZ="+zone)
	}
	cmd.ExtraFiles = []*os.File{listener, logFile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// ParseArguments reads the arguments that Command gave.
func ParseArguments(args []string) (Config, error) {
	if listening, _ := unix.GetsockoptInt(listenerFD, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); len(args) < 2 || listening != 1 {
		return Config{}, errors.New(`a node's agent starts this program; to start a cluster, run "quad up"`)
	}
	return Config{Home: home.Dir(args[0]), Folder: Folder(args[1]), Cgroup: args[2:]}, nil
}

// prepareProcess makes the process a subreaper, and rids it and the calling
// thread of whatever they inherited that a job should not.
func prepareProcess() error {
	logFile := os.NewFile(logFD, "log")
	log.SetOutput(logFile)
	log.SetPrefix(fmt.Sprintf("shepherd %d: ", os.Getpid()))
	if err := debug.SetCrashOutput(logFile, debug.CrashOptions{}); err != nil {
		return err
	}
	unix.CloseOnExec(listenerFD)
	unix.CloseOnExec(logFD)
	_ = unix.CloseRange(logFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // Linux 5.11 and later
	unix.Umask(ownUmask)
	heedIgnoredSignals()
	liftRestrictions()
	return errors.Join(
		unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil),
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// liftRestrictions undoes how the daemon was tuned, as far as its user may.
func liftRestrictions() {
	locked := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &locked) != nil && unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked) == nil {
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: locked.Max, Max: locked.Max})
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	var every unix.CPUSet
	every.Fill()
	// The first thread's too, to which pin.Unbind returns.
	_, _ = unix.SchedSetaffinity(0, &every), unix.SchedSetaffinity(os.Getpid(), &every)
}

// adapt suits the process to steps or to scripts. A step's goroutines must run
// while the loop waits in the kernel, and its children are many.
func (s *shepherd) adapt(stepwise bool) {
	if stepwise == s.stepwise {
		return
	}
	s.stepwise = stepwise
	if s.poller.watchChildren(stepwise); stepwise {
		runtime.GOMAXPROCS(2)
	} else {
		runtime.GOMAXPROCS(1)
	}
}

// heedIgnoredSignals restores the default action of each ignored signal, since
// exec would leave it ignored. Package signal can only do so by catching it.
func heedIgnoredSignals() {
	const ignore, maskBytes = 1, job.MaxSignal / 8
	type action struct {
		handler uintptr
		_       [3]uint64
	}
	for signal := uintptr(1); signal <= job.MaxSignal; signal++ {
		var present, standard action
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&present)), maskBytes, 0, 0)
		if present.handler == ignore {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&standard)), 0, maskBytes, 0, 0)
		}
	}
}

func logError(err error) {
	if err != nil {
		log.Print(err)
	}
}
