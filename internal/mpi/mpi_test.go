package mpi

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"quad/internal/mpi/mpikind"
	"quad/internal/mpi/pmix"
)

func eachMPI(t *testing.T, test func(t *testing.T, s *site, program string)) {
	t.Run("mpich", func(t *testing.T) { test(t, newSite(t), worldProgram(t, "mpich")) })
	t.Run("openmpi", func(t *testing.T) { test(t, newSite(t).withPMIx(), worldProgram(t, "openmpi")) })
}

func TestTasksFormOneWorld(t *testing.T) {
	eachMPI(t, func(t *testing.T, s *site, program string) {
		s.run(mpikind.Default, [][]int{{0, 1}}, program).want(t, "rank 0 of 2, sum 1, 2 here", "rank 1 of 2, sum 1, 2 here")
		s.run(mpikind.Default, [][]int{{0, 3}, {1}, {2}}, program).want(t,
			"rank 0 of 4, sum 6, 2 here", "rank 1 of 4, sum 6, 1 here", "rank 2 of 4, sum 6, 1 here", "rank 3 of 4, sum 6, 2 here")
		s.withPMIx().run(mpikind.PMIx, [][]int{{0}}, program).want(t, "rank 0 of 1, sum 0, 1 here")
	})
}

func TestMPICHIsServedBesidePMIx(t *testing.T) {
	newSite(t).withPMIx().run(mpikind.PMIx, [][]int{{0}, {1}}, worldProgram(t, "mpich")).
		want(t, "rank 0 of 2, sum 1, 1 here", "rank 1 of 2, sum 1, 1 here")
}

func TestTaskRunsOneOpenMPIProgramAfterAnother(t *testing.T) {
	newSite(t).withPMIx().run(mpikind.Default, [][]int{{0}, {1}}, "sh", "-c", "$0 && $0", worldProgram(t, "openmpi")).want(t,
		"rank 0 of 2, sum 1, 1 here", "rank 0 of 2, sum 1, 1 here", "rank 1 of 2, sum 1, 1 here", "rank 1 of 2, sum 1, 1 here")
}

func TestOpenMPISharesMemoryWithinANode(t *testing.T) {
	newSite(t).withPMIx().run(mpikind.Default, [][]int{{0, 1}}, "env", "OMPI_MCA_btl=vader,self", worldProgram(t, "openmpi")).want(t,
		"rank 0 of 2, sum 1, 2 here", "rank 1 of 2, sum 1, 2 here")
}

func TestNoRankIsLeftWaiting(t *testing.T) {
	eachMPI(t, func(t *testing.T, s *site, program string) {
		apart, together := [][]int{{0}, {1}}, [][]int{{0, 1}}
		s.run(mpikind.Default, apart, program, "abort").wantAbort(t, 3, "rank 1 on n2 ")
		s.run(mpikind.Default, apart, program, "crash").wantAbort(t, 137, "rank 1 on n2 ended with status 137 before it called MPI_Finalize")
		if o := s.run(mpikind.Default, apart, program, "spawn"); o.abort == "" {
			t.Errorf("a spawn gave %+v", o)
		}
		const shirk = `[ $PMI_RANK = 1 ] && exit 7; exec $0`
		s.run(mpikind.Default, together, "sh", "-c", shirk, program).wantAbort(t, 7, "rank 1 on n1 ended with status 7 before it called MPI_Init")
		s.run(mpikind.Default, apart, "sh", "-c", shirk, program).wantAbort(t, 1, "cannot pass: a node has left")
	})
}

func TestTwoMPIsInOneStepAreNamed(t *testing.T) {
	newSite(t).withPMIx().run(mpikind.Default, [][]int{{0}, {1}}, "sh", "-c", `[ $PMI_RANK = 0 ] && exec $0; exec $1`,
		worldProgram(t, "mpich"), worldProgram(t, "openmpi")).wantAbort(t, 1, "the same MPI")
}

func TestPMI2Library(t *testing.T) {
	program := build(t, "pmi2", []string{"cc", "-E", "testdata/pmi2.c"}, "cc", "testdata/pmi2.c", "-lpmi2")
	newSite(t).run(mpikind.PMI2, [][]int{{0, 1}, {2, 3}}, program).want(t,
		"0 of 4 (vector,(0,2,2)) v=2 leader k0 between k3 k1", "1 of 4 (vector,(0,2,2)) v=3 leader k0 between k0 k2",
		"2 of 4 (vector,(0,2,2)) v=0 leader k2 between k1 k3", "3 of 4 (vector,(0,2,2)) v=1 leader k2 between k2 k0")
}

func TestOtherProgramsAreLeftAlone(t *testing.T) {
	o := newSite(t).run(mpikind.Default, [][]int{{0, 1}, {2}}, "sh", "-c", "exit $PMI_RANK")
	if o.status != 2 || o.abort != "" {
		t.Errorf("got %+v, want status 2 and no abort", o)
	}
	newSite(t).run(mpikind.None, [][]int{{0, 1}}, "sh", "-c", "env | grep PMI; test ! -e /proc/$$/fd/3").want(t)
}

func TestMissingPMIxSaysWhatToInstall(t *testing.T) {
	s := newSite(t)
	if _, err := Serve(s.world(mpikind.PMIx, [][]int{{0}}, 0), nil); err == nil || !strings.Contains(err.Error(), "libpmix-dev") {
		t.Errorf("--mpi=pmix gave %v", err)
	}
	o := s.run(mpikind.Default, [][]int{{0, 1}, {2}}, worldProgram(t, "openmpi"))
	if o.wantAbort(t, 1, "quad-pmix is not installed"); len(o.lines) > 0 {
		t.Errorf("tasks ran alone: %q", o.lines)
	}
}

func TestBrokenHelperFailsOnlyStepsThatAskForIt(t *testing.T) {
	s := newSite(t)
	if err := os.Symlink("/bin/false", filepath.Join(s.programs, pmix.Program)); err != nil {
		t.Fatal(err)
	}
	s.run(mpikind.Default, [][]int{{0, 1}}, "true").want(t)
	w := s.world(mpikind.PMIx, [][]int{{0, 1}}, 0)
	if _, err := Serve(w, nil); err == nil || !strings.Contains(err.Error(), pmix.Spool(w.Spool).Log()) {
		t.Errorf("--mpi=pmix gave %v", err)
	}
}

// serverOf starts a step, and returns the variables of its first task and the address in them.
func serverOf(t *testing.T, s *site) (env []string, address string) {
	service, err := Serve(s.world(mpikind.PMIx, [][]int{{0}}, 0), quietLink{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	task, err := service.Task(0)
	if err != nil {
		t.Fatal(err)
	}
	_ = task.File.Close()
	for _, variable := range task.Env {
		if !Stale(variable) {
			t.Errorf("%s would reach the tasks of a nested step", variable)
		}
		if _, after, found := strings.Cut(variable, "tcp4://"); found {
			address = after
		}
	}
	return task.Env, address
}

type quietLink struct{}

func (quietLink) AllGather(context.Context, []byte) ([][]byte, error) {
	return nil, errors.New("no other node")
}
func (quietLink) Abort(int, int, string) {}

func TestServersAreStartedAgain(t *testing.T) {
	s, program := newSite(t).withPMIx(), worldProgram(t, "openmpi")
	for range 2 {
		s.run(mpikind.PMIx, [][]int{{0}}, program).want(t, "rank 0 of 1, sum 0, 1 here")
		if err := os.RemoveAll(filepath.Join(s.dir, "n1")); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRequeuedJobUsesItsNamesAgain(t *testing.T) {
	s, program := newSite(t).withPMIx(), worldProgram(t, "openmpi")
	s.run(mpikind.Default, [][]int{{0, 1}}, program, "crash").wantAbort(t, 137, "rank 1")
	s.steps--
	s.run(mpikind.Default, [][]int{{0}, {1}}, program).want(t, "rank 0 of 2, sum 1, 1 here", "rank 1 of 2, sum 1, 1 here")
}

func TestStepsOfAUserShareAServer(t *testing.T) {
	s := newSite(t).withPMIx()
	_, first := serverOf(t, s)
	s.steps++
	if _, second := serverOf(t, s); first != second || !strings.HasPrefix(first, "127.") {
		t.Errorf("the servers are at %q and %q", first, second)
	}
}

func TestServerAdmitsOnlyItsUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root has two users")
	}
	const nobody = 65534
	s := newSite(t).withPMIx()
	_, ours := serverOf(t, s)
	s.uid, s.gid, s.steps = nobody, nobody, 1
	env, theirs := serverOf(t, s)
	if ours == theirs {
		t.Fatalf("two users share the server at %s", ours)
	}
	// The library itself would wait for a greeting.
	stranger, err := net.Dial("tcp", theirs)
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	if n, err := stranger.Read(make([]byte, 1)); err == nil {
		t.Errorf("another user was sent %d bytes", n)
	}

	flags, err := exec.Command("pkg-config", "--cflags", "--libs", "pmix").Output()
	if err != nil {
		t.Fatal(err)
	}
	program := build(t, "pmix", []string{"cc", "--version"}, append([]string{"cc", "testdata/pmix.c"}, strings.Fields(string(flags))...)...)
	client := exec.Command(program)
	client.Env, client.SysProcAttr = env, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := client.CombinedOutput(); err != nil {
		t.Errorf("the user's own client: %v\n%s", err, output)
	}
}

func TestBadLayoutIsRefused(t *testing.T) {
	for _, ranks := range [][][]int{{{0, 0}}, {{1}}, {{-1}}, {{0}, {}}} {
		if _, err := Serve(newSite(t).world(mpikind.Default, ranks, 0), nil); err == nil {
			t.Errorf("%v was accepted", ranks)
		}
	}
}

func TestUsersSettingsAreNotStale(t *testing.T) {
	if settings := []string{"PMIX_MCA_gds=hash", "PMI_DEBUG=1", "PMIX_INSTALL_PREFIX=/opt", "PATH=PMI_FD"}; slices.ContainsFunc(settings, Stale) {
		t.Errorf("one of %q is stale", settings)
	}
}

// BenchmarkStep is what one node's eight tasks pay when they are not MPI programs.
func BenchmarkStep(b *testing.B) {
	s := newSite(b).withPMIx()
	ranks := make([][]int, 4)
	for rank := range 32 {
		ranks[rank/8] = append(ranks[rank/8], rank)
	}
	step := func() {
		s.steps++
		service, err := Serve(s.world(mpikind.PMIx, ranks, 0), quietLink{})
		if err != nil {
			b.Fatal(err)
		}
		defer service.Close()
		for _, rank := range ranks[0] {
			task, err := service.Task(rank)
			if err != nil {
				b.Fatal(err)
			}
			_ = task.File.Close()
			service.Exited(rank, 0)
		}
	}
	step()
	for b.Loop() {
		step()
	}
}
