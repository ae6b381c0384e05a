package mpi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"quad/internal/mpi/mpikind"
	"quad/internal/mpi/pmix"
)

// built holds the programs that tests compile, each once.
var built string

func TestMain(m *testing.M) {
	var err error
	if built, err = os.MkdirTemp("", "quad-mpi"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(built)
	if err := os.Chmod(built, 0o755); err != nil {
		panic(err)
	}
	m.Run()
}

// build runs a compiler, with -o after its first argument, or skips the test if a tool or header is missing.
func build(t testing.TB, name string, needs []string, command ...string) string {
	t.Helper()
	program := filepath.Join(built, name)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	if exec.Command(needs[0], needs[1:]...).Run() != nil {
		t.Skipf("%q fails", needs)
	}
	compile := exec.Command(command[0], slices.Insert(command[1:], 1, "-o", program)...)
	compile.Env = append(os.Environ(), "CGO_ENABLED=1")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
	return program
}

// worldProgram is testdata/world.c, built with "mpich" or "openmpi".
func worldProgram(t testing.TB, flavour string) string {
	compiler := "mpicc." + flavour
	return build(t, flavour, []string{compiler, "-E", "testdata/world.c"}, compiler, "testdata/world.c")
}

// site is some nodes on this machine.
type site struct {
	t             testing.TB
	dir, programs string
	uid, gid      uint32
	steps         uint32
}

func newSite(t testing.TB) *site {
	return &site{t: t, dir: t.TempDir(), programs: t.TempDir(), uid: uint32(os.Geteuid()), gid: uint32(os.Getegid())}
}

func (s *site) withPMIx() *site {
	s.programs = filepath.Dir(build(s.t, pmix.Program, []string{"pkg-config", "pmix >= 4.2"}, "go", "build", "-tags=pmix", "-buildvcs=false", "quad/cmd/quad-pmix"))
	return s
}

func (s *site) world(kind mpikind.Kind, ranks [][]int, node int) World {
	w := World{Job: uint64(os.Getpid()), Step: s.steps, UID: s.uid, GID: s.gid, Kind: kind, Ranks: ranks, Node: node, Dir: s.dir, Programs: s.programs}
	for i := range ranks {
		w.Nodes = append(w.Nodes, fmt.Sprint("n", i+1))
	}
	w.Spool = filepath.Join(s.dir, w.here())
	return w
}

// outcome is how a step went.
type outcome struct {
	lines  []string // of standard output, sorted
	errors string
	status int    // of the abort, or else the highest
	abort  string // the first abort's message
}

// hub does what srun does for the nodes of a step.
type hub struct {
	kill context.CancelFunc

	mu      sync.Mutex
	changed sync.Cond
	shares  [][][]byte // by node, then by call
	left    []bool
	outcome
}

type link struct {
	*hub
	node int
}

func (l link) AllGather(_ context.Context, data []byte) ([][]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call := len(l.shares[l.node])
	l.shares[l.node] = append(l.shares[l.node], data)
	l.changed.Broadcast()
	var all [][]byte
	for node := range l.shares {
		for len(l.shares[node]) <= call {
			if l.left[node] {
				return nil, errors.New("a node has left")
			}
			l.changed.Wait()
		}
		all = append(all, l.shares[node][call])
	}
	return all, nil
}

func (l link) Abort(_, status int, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.abort == "" {
		l.status, l.abort = status, message
	}
	l.kill()
}

// run runs a step to its end.
func (s *site) run(kind mpikind.Kind, ranks [][]int, command ...string) outcome {
	s.t.Helper()
	s.steps++
	ctx, kill := context.WithTimeout(context.Background(), 2*time.Minute)
	defer kill()
	h := &hub{kill: kill, shares: make([][][]byte, len(ranks)), left: make([]bool, len(ranks))}
	h.changed.L = &h.mu
	var nodes sync.WaitGroup
	for node := range ranks {
		service, err := Serve(s.world(kind, ranks, node), link{h, node})
		if err != nil {
			s.t.Fatal(err)
		}
		nodes.Go(func() {
			var tasks sync.WaitGroup
			for _, rank := range ranks[node] {
				tasks.Go(func() { service.Exited(rank, s.runTask(ctx, h, service, rank, command)) })
			}
			tasks.Wait()
			service.Close()
			h.mu.Lock()
			defer h.mu.Unlock()
			h.left[node] = true
			h.changed.Broadcast()
		})
	}
	nodes.Wait()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.t.Fatalf("the step hung: %s", h.errors)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.Sort(h.lines)
	return h.outcome
}

func (s *site) runTask(ctx context.Context, h *hub, service *Service, rank int, command []string) int {
	task, err := service.Task(rank)
	if err != nil {
		s.t.Error(err)
		return 1
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &stdout, &stderr, []*os.File{task.File}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = append(task.Env, "PATH=/usr/bin:/bin", "HOME="+s.dir, "TMPDIR="+s.dir, //nolint:gocritic // the task is not used again
		// Open MPI behaves differently in a step.
		"SLURM_NODELIST=n1", "SLURM_JOBID=1", "SLURM_STEP_ID=0",
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=tcp,self", "OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_mpi_yield_when_idle=1",
		"UCX_TLS=self,posix", "UCX_POSIX_DIR="+s.dir)
	err = cmd.Start()
	_ = task.File.Close()
	if err != nil {
		return 127
	}
	_ = cmd.Wait()
	status := cmd.ProcessState.ExitCode()
	if ended := cmd.ProcessState.Sys().(syscall.WaitStatus); ended.Signaled() {
		status = 128 + int(ended.Signal())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for line := range strings.Lines(stdout.String()) {
		h.lines = append(h.lines, strings.TrimSpace(line))
	}
	h.errors += stderr.String()
	if h.abort == "" {
		h.status = max(h.status, status)
	}
	return status
}

func (o outcome) want(t testing.TB, lines ...string) {
	t.Helper()
	if o.status != 0 || o.errors != "" || !slices.Equal(o.lines, lines) {
		t.Errorf("got %+v\nwant the lines %q", o, lines)
	}
}

func (o outcome) wantAbort(t testing.TB, status int, words string) {
	t.Helper()
	if o.status != status || !strings.Contains(o.abort, words) {
		t.Errorf("got %+v\nwant an abort with status %d and %q", o, status, words)
	}
}
