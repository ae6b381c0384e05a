package agent_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"quad/internal/account"
	"quad/internal/agent"
	"quad/internal/api"
	"quad/internal/home"
	"quad/internal/job"
	"quad/internal/wire"
)

const (
	nodeName = "n1"
	// patience only bounds a test that is failing.
	patience = 30 * time.Second
	// agentRole makes the test binary an agent, so that a test can kill it.
	agentRole = "be-agent"
)

var shepherdProgram string

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == agentRole {
		// As under nohup. Jobs must not inherit it.
		signal.Ignore(syscall.SIGHUP, syscall.SIGTSTP)
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		err := agent.Run(ctx, agent.Config{
			Home: home.Dir(os.Args[2]), Node: nodeName, Shepherd: os.Args[3], NoCgroups: os.Args[4] == "true",
			Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		})
		stop()
		if err != nil {
			log.Fatal(err)
		}
		return
	}
	dir, err := os.MkdirTemp("", "quad-agent-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	shepherdProgram = filepath.Join(dir, "quad-shepherd")
	build := exec.Command("go", "build", "-o", shepherdProgram, "quad/cmd/quad-shepherd")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// rig is a real agent, and a test in the controller's place.
type rig struct {
	testing.TB
	home      home.Dir
	work      string
	noCgroups bool
	site      *api.Site
	listener  net.Listener
	agent     *exec.Cmd
	socket    net.Conn
	conn      *wire.Conn
	hello     *api.Hello
	results   map[job.ID]*job.Result
	// stepResults is by job and step.
	stepResults map[[2]uint64]*job.Result
	samples     []*api.Sample
	health      *api.Health
	blobs       map[string][]byte
	lastID      job.ID
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newRig(t testing.TB, noCgroups bool) *rig {
	dir := must(os.MkdirTemp("", "quad-rig"))
	r := &rig{
		TB: t, home: home.Dir(dir), work: filepath.Join(dir, "work"), noCgroups: noCgroups,
		site:    &api.Site{Cluster: "test", ClusterId: rand.Text()[:8], KillWait: 1},
		results: map[job.ID]*job.Result{}, blobs: map[string][]byte{}, stepResults: map[[2]uint64]*job.Result{},
	}
	check(os.Chmod(dir, 0o755))
	check(os.Mkdir(r.work, 0o755))
	r.listener = must(net.Listen("unix", r.home.Socket()))
	t.Cleanup(func() {
		r.stopAgent(syscall.SIGTERM)
		if err := agent.Sweep(r.home, nodeName); err != nil {
			t.Errorf("sweep: %v", err)
		}
		if text, _ := os.ReadFile(filepath.Join(r.home.Spool(nodeName), "shepherds.log")); len(text) > 0 {
			t.Errorf("shepherds logged:\n%s", text)
		}
		check(r.listener.Close())
		check(os.RemoveAll(dir))
	})
	r.startAgent()
	return r
}

// eachIsolation runs a test with whatever cgroups there are, and with none.
func eachIsolation(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for name, noCgroups := range map[string]bool{"best": false, "sampling": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, noCgroups))
		})
	}
}

func (r *rig) startAgent() {
	r.agent = exec.Command(must(os.Executable()), agentRole, string(r.home), shepherdProgram, strconv.FormatBool(r.noCgroups))
	r.agent.Stderr = os.Stderr
	check(r.agent.Start())
	r.accept()
}

func (r *rig) stopAgent(signal syscall.Signal) {
	if r.agent != nil {
		check(r.agent.Process.Signal(signal))
		_ = r.agent.Wait()
		_ = r.conn.Close()
		r.agent = nil
	}
}

func (r *rig) accept() {
	r.socket = must(r.listener.Accept())
	r.conn = wire.NewConn(r.socket)
	if route := must(r.conn.Accept()); route != string(api.Attend) {
		r.Fatalf("the agent called %q", route)
	}
	r.hello = r.receive().Hello
	r.order(&api.Orders{Site: r.site})
}

func (r *rig) order(orders *api.Orders) { check(r.conn.Send(orders)) }

func (r *rig) receive() *api.Report {
	r.Helper()
	check(r.socket.SetReadDeadline(time.Now().Add(patience)))
	report := &api.Report{}
	if err := r.conn.Receive(report); err != nil {
		r.Fatalf("no report: %v", err)
	}
	for _, ended := range report.Ended {
		key := [2]uint64{ended.Run.Job, uint64(ended.Run.GetStep())}
		switch {
		case ended.Run.Step == nil:
			r.results[ended.Run.Job] = ended.Result
		case r.results[ended.Run.Job] != nil && r.stepResults[key] == nil:
			r.Errorf("step %v was reported after its job", key)
			fallthrough
		default:
			r.stepResults[key] = ended.Result
		}
	}
	r.samples, r.health = append(r.samples, report.Samples...), cmp.Or(report.Health, r.health)
	return report
}

func (r *rig) blob(text string) []byte {
	digest := sha256.Sum256([]byte(text))
	r.blobs[string(digest[:])] = []byte(text)
	return digest[:]
}

// job describes a job that runs shell commands and logs to "log".
func (r *rig) job(commands string) *job.Job {
	r.lastID++
	return &job.Job{
		Id: r.lastID, State: job.State_RUNNING, StartedAt: time.Now().Unix(),
		Spec: &job.Spec{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid()), User: ownName(), Name: "test", Shape: &job.Shape{}, Launch: &job.Launch{
			Script: r.blob("#!/bin/sh\n" + commands + "\n"), Environment: r.blob("PATH=/usr/bin:/bin\x00"),
			WorkDir: r.work, Stdout: "log", Umask: new(uint32(0o022)),
		}},
		Allocation: &job.Allocation{Partition: "main", TimeLimit: 3600, Shares: []*job.Share{{Node: nodeName, Cpus: 1, Tasks: 1, Memory: 500}}},
	}
}

func (r *rig) launch(jobs ...*job.Job) {
	orders, sent := &api.Orders{Launches: jobs}, map[string]bool{}
	for _, j := range jobs {
		for _, digest := range [][]byte{j.Spec.Launch.Script, j.Spec.Launch.Environment} {
			if !sent[string(digest)] {
				sent[string(digest)] = true
				orders.Blobs = append(orders.Blobs, &api.Blob{Digest: digest, Data: r.blobs[string(digest)]})
			}
		}
	}
	r.order(orders)
}

func (r *rig) control(j *job.Job, control *api.Control) {
	control.Run = j.Run()
	r.order(&api.Orders{Controls: []*api.Control{control}})
}

func (r *rig) cancel(j *job.Job) {
	r.control(j, &api.Control{Stop: &job.Stop{State: job.State_CANCELLED, Message: "cancelled by a test"}})
}

// await waits for a job's result, and acknowledges it.
func (r *rig) await(j *job.Job) *job.Result {
	r.Helper()
	for r.results[j.Id] == nil {
		r.receive()
	}
	r.order(&api.Orders{Acknowledged: []*job.Run{j.Run()}})
	return r.results[j.Id]
}

func (r *rig) wantEnd(j *job.Job, cause job.Result_Cause, code, signal uint32) *job.Result {
	r.Helper()
	got := r.await(j)
	if got.Cause != cause || got.ExitCode != code || got.Signal != signal {
		r.Fatalf("job %d ended as %v; want %v %d:%d\n%s", j.Id, got, cause, code, signal, r.read("log"))
	}
	return got
}

// run runs a job that must succeed, and returns its log.
func (r *rig) run(j *job.Job) string {
	r.Helper()
	r.launch(j)
	r.wantEnd(j, job.Result_EXITED, 0, 0)
	return r.read("log")
}

func (r *rig) path(name string) string { return filepath.Join(r.work, name) }
func (r *rig) touch(name string)       { check(os.WriteFile(r.path(name), nil, 0o644)) }

func (r *rig) read(name string) string {
	text, _ := os.ReadFile(r.path(name))
	return string(text)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never true: %s", what)
		}
	}
}

// line waits for a job to write a line to a file.
func (r *rig) line(name string) string {
	r.Helper()
	r.eventually(name+" is written", func() bool { return strings.HasSuffix(r.read(name), "\n") })
	return strings.TrimSpace(r.read(name))
}

func (r *rig) wantText(got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// state is the letter that ps shows for a process; Z for one that has gone.
func state(pid string) string {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	if _, rest, found := strings.Cut(string(stat), ") "); found {
		return rest[:1]
	}
	return "Z"
}

func (r *rig) wantGone(pid string) {
	r.Helper()
	if state(pid) != "Z" {
		r.Errorf("process %s is still there", pid)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// gate is a command that waits for the file "go".
const gate = "until [ -e go ]; do sleep 0.02; done"

var ownName = sync.OnceValue(func() string {
	user, err := account.NewDirectory().UserByID(uint32(os.Getuid()))
	if err != nil {
		return "" // only root's agent checks names
	}
	return user.Name
})
