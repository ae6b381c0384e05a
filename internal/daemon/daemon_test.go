package daemon

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"quad/internal/home"
)

// TestMain lets the test program act as a daemon, in the way that its node names.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "agent" {
		os.Exit(m.Run())
	}
	d := Daemon{Home: home.Own(), Node: os.Args[2]}
	switch d.Node {
	case "failing":
		fmt.Fprintln(os.Stderr, "no room")
		os.Exit(3)
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
	}
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Printf("%s\n%s\n", os.Environ(), status)
	lock, err := d.Claim()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	time.Sleep(time.Minute)
	_ = lock.Close()
}

func start(t *testing.T, d Daemon) *Started {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s, err := d.Start(self)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Stop(time.Second) })
	return s
}

// running starts a daemon, and waits until it holds its lock.
func running(t *testing.T, node string) *Started {
	t.Helper()
	s := start(t, Daemon{Home: home.Dir(t.TempDir()), Node: node})
	for poll := time.Tick(time.Millisecond); ; <-poll {
		if pid, _ := s.Pid(); pid != 0 {
			return s
		}
		if err := s.Failure(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestStop(t *testing.T) {
	for node, want := range map[string]syscall.Signal{"willing": syscall.SIGTERM, "stubborn": syscall.SIGKILL} {
		s := running(t, node)
		if err := s.Stop(time.Second); err != nil {
			t.Fatal(err)
		}
		if pid, err := s.Pid(); pid != 0 || err != nil {
			t.Errorf("%s: after Stop, Pid = %d, %v", node, pid, err)
		}
		<-s.ended
		if got := s.state.Sys().(syscall.WaitStatus).Signal(); got != want {
			t.Errorf("%s ended by %v, want %v", node, got, want)
		}
		if agents, err := Agents(s.Home); err != nil || !slices.Equal(agents, []Daemon{s.Daemon}) {
			t.Errorf("Agents = %v, %v", agents, err)
		}
	}
}

func TestOnlyOneRunsAtATime(t *testing.T) {
	first := running(t, "n1")
	second := start(t, first.Daemon)
	<-second.ended
	if err := second.Failure(); !strings.Contains(err.Error(), "the agent of n1 is already running") {
		t.Errorf("the second ended with %v", err)
	}
	if err := first.Failure(); err != nil {
		t.Error(err)
	}
}

func TestFailureShowsOnlyThisStartsLog(t *testing.T) {
	d := Daemon{Home: home.Dir(t.TempDir()), Node: "failing"}
	<-start(t, d).ended
	s := start(t, d)
	<-s.ended
	if text := s.Failure().Error(); !strings.Contains(text, "exit status 3") || strings.Count(text, "no room") != 1 {
		t.Errorf("the failure reads %q", text)
	}
}

func TestDaemonInheritsNothingOfTheCallers(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	signal.Ignore(syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil { // open across exec, as a shell leaves one
		t.Fatal(err)
	}
	reader := os.NewFile(uintptr(pipe[0]), "pipe")
	defer reader.Close()

	s := running(t, "n1")
	_ = syscall.Close(pipe[1])
	if _, err := io.ReadAll(reader); err != nil || s.Failure() != nil {
		t.Errorf("the daemon held the pipe open until it ended: %v", err)
	}
	log, err := os.ReadFile(s.Log())
	if err != nil {
		t.Fatal(err)
	}
	// Signals 32 and 33 are the C library's, which ignores them in what it spawns.
	noneIgnored := regexp.MustCompile(`SigIgn:\t0000000[01][08]0000000`)
	if text := string(log); strings.Contains(text, "SLURM_JOB_ID") || !noneIgnored.MatchString(text) {
		t.Errorf("the daemon started with\n%s", text)
	}
}
