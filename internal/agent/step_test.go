package agent_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"quad/internal/job"
	"quad/internal/stepio"
)

func toFile(pattern string) *stepio.Route {
	return &stepio.Route{Kind: stepio.Route_FILE, Pattern: pattern}
}

func input(text string, end bool) *stepio.Message {
	return &stepio.Message{Input: &stepio.Input{Data: []byte(text), End: end}}
}

func TestTasksKeepTheirStreamsAndStatusesApart(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		j := r.hold()
		s := r.step(j, 3)
		c := r.srun(s, r.plan(`echo out $SLURM_PROCID of $SLURM_NTASKS; printf err >&2; exit $SLURM_PROCID`)).wantEnd(job.Result_EXITED, 2, 0)
		r.wantEqual(c.stdout[1]+c.stderr[2], "out 1 of 3\nerr")
		if c.exits[0].ExitCode != 0 || c.exits[1].ExitCode != 1 || r.awaitStep(s).ExitCode != 2 {
			r.Errorf("exits: %v", c.exits)
		}
		r.release(j)
	})
}

func TestInputGoesWhereItIsRouted(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	check(errors.Join(os.WriteFile(r.path("in.0"), []byte("zero"), 0o644), os.WriteFile(r.path("in.1"), []byte("one"), 0o644)))
	for want, route := range map[string]*stepio.Route{
		"sent|sent": nil, "|sent": {Task: new(uint32(1))}, "|": {Kind: stepio.Route_NONE}, "zero|one": toFile("in.%t"),
	} {
		plan := r.plan("cat")
		plan.Stdin = route
		c := r.srun(r.step(j, 2), plan)
		_ = c.Send(input("sent", true)) // a step that reads none may be over
		c.succeed()
		r.wantEqual(c.stdout[0]+"|"+c.stdout[1], want)
	}
}

func TestOutputFilesAreNamedSharedAndLabelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	check(os.WriteFile(r.path("1.0-n1"), []byte("old\n"), 0o644))
	plan := r.plan(`printf 'a '; echo b; printf $SLURM_PROCID >&2`)
	plan.Stdout, plan.Stderr = toFile("%J-%N"), toFile("logs/%2t")
	r.srun(r.step(j, 2), plan).succeed()
	r.wantEqual(r.read("1.0-n1")+r.read("logs/01"), "a b\na b\n1")

	plan = r.plan(`echo a; printf b >&2`)
	plan.Stdout, plan.Label, plan.Append = toFile("logs/%2t"), true, true
	r.srun(r.step(j, 2), plan).succeed()
	r.wantEqual(r.read("logs/01"), "11: a\n1: b\n")
}

func TestNodesOpenASharedFileBeforeAnyWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	plan := r.plan("echo ran")
	plan.Stdout = toFile("all")
	c := r.srun(r.step(r.hold(), 1, func(s *job.Step) {
		s.Shape.Tasks, s.Shares = 2, append(s.Shares, &job.StepShare{Node: "n2", Ranks: []uint32{1}})
	}), plan)
	if m := must(c.Receive(stepio.Lane_CONTROL)); m.Gather == nil || !exists(r.path("all")) || r.read("all") != "" {
		t.Fatalf("got %v, with %q written", m, r.read("all"))
	}
	c.send(&stepio.Message{Gathered: &stepio.Gathered{Parts: make([][]byte, 2)}})
	c.succeed()
	r.wantEqual(r.read("all"), "ran\n")
}

func TestPassedDescriptorIsTheTasksOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	file := must(os.Create(r.path("direct")))
	defer file.Close()
	plan := r.plan("readlink /proc/self/fd/1")
	plan.Stdout = &stepio.Route{Kind: stepio.Route_PASSED}
	c := must(r.dial(r.step(r.hold(), 1), nil, false))
	c.Pass(file)
	c.send(&stepio.Message{Launch: plan})
	c.succeed()
	r.wantEqual(r.read("direct"), r.path("direct")+"\n")
}

func TestProgramThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	j := r.hold()
	r.touch("plain")
	plan := r.plan("")
	plan.Commands = []*stepio.Command{{Argv: []string{"true"}}, {Argv: []string{"absent"}}, {Argv: []string{"./plain"}}}
	c := r.srun(r.step(j, 3), plan).wantEnd(job.Result_EXITED, 127, 0)
	r.wantText(c.notices, `task 1 on node n1: cannot run "absent": No such file`, `"./plain": it is not an executable file`)
	if c.exits[0].ExitCode != 0 || c.exits[2].ExitCode != 126 {
		t.Errorf("exits: %v", c.exits)
	}
	plan = r.plan("true")
	plan.WorkDir = r.path("nowhere")
	r.wantText(r.srun(r.step(j, 1), plan).wantEnd(job.Result_LAUNCH_FAILED, 0, 0).notices, "cannot enter the working directory")
}

func TestManyTasksStartUnderALowLimitOnFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	plan := r.plan("read line; umask; ulimit -Sn")
	plan.Umask, plan.Limits = 0o027, []*job.Limit{{Resource: unix.RLIMIT_NOFILE, Soft: 100}}
	c := r.srun(r.step(r.hold(), 60), plan)
	c.next()
	c.send(input("", true))
	r.wantEqual(c.succeed().stdout[59], "0027\n100\n")
}

func TestTerminalFollowsItsSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	plan := r.plan(`trap 'stty size' WINCH; stty size; while :; do sleep 0.02; done`)
	plan.Terminal = &stepio.Size{Rows: 31, Columns: 101}
	c := r.srun(r.step(r.hold(), 1), plan)
	c.expect("31 101\r\n")
	c.send(&stepio.Message{Size: &stepio.Size{Rows: 50, Columns: 132}})
	c.expect("50 132")
	c.send(input("\x03", false))
	c.wantEnd(job.Result_EXITED, 0, uint32(unix.SIGINT))
}

func TestTaskPrologAndEpilogSurroundEachTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	check(os.WriteFile(r.path("before"), []byte("#!/bin/sh\necho export A=rank $SLURM_PROCID; echo unset B; echo print hello; echo noise"), 0o755))
	check(os.WriteFile(r.path("after"), []byte("#!/bin/sh\necho after $A; exit 9"), 0o755))
	plan := r.plan(`echo $A ${B-unset}; exit 3`)
	plan.Environment, plan.TaskProlog, plan.TaskEpilog = append(plan.Environment, "B=b\x00"...), "./before", "./after"
	c := r.srun(r.step(r.hold(), 2), plan).wantEnd(job.Result_EXITED, 3, 0)
	r.wantEqual(c.stdout[1], "hello\nrank 1 unset\nafter rank 1\n")
}

func TestDisplayReachesTheCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	plan := r.plan(`echo $DISPLAY $XAUTHORITY; exec cat`)
	plan.Display = &stepio.DisplayOffer{Cookie: []byte("sixteen byte key")}
	s := r.step(r.hold(), 1)
	c := r.srun(s, plan)
	go stepio.NewDisplays(c.Stream).Serve(func() (io.ReadWriteCloser, error) {
		near, server := net.Pipe()
		go func() { _, _ = io.Copy(server, server) }()
		return near, nil
	})
	c.expect("\n")
	var number int
	var authority string
	must(fmt.Sscanf(c.stdout[0], "localhost:%d.0 %s", &number, &authority))
	if must(os.Stat(authority)).Mode() != 0o600 || !strings.HasSuffix(string(must(os.ReadFile(authority))), "sixteen byte key") {
		t.Error("the cookie is not in a private file")
	}
	client := must(net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", 6000+number)))
	defer client.Close()
	must(io.WriteString(client, "window"))
	r.wantEqual(string(must(io.ReadAll(io.LimitReader(client, 6)))), "window")
	c.send(input("", true))
	c.succeed()
	if r.awaitStep(s); exists(authority) {
		t.Error("the cookie outlived the step")
	}
}

func TestAttachedCommandJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	s := r.step(r.hold(), 1)
	owner := r.srun(s, r.plan("echo before; cat"))
	owner.expect("before\n")
	guest := must(r.dial(s, nil, true))
	guest.send(input("from a guest\n", true))
	guest.expect("before\nfrom a guest\n")
	guest.Close()
	owner.send(input("last\n", true))
	r.wantEqual(owner.succeed().stdout[0], "before\nfrom a guest\nlast\n")
}
