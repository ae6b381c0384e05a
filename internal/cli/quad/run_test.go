package quad

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/timespec"
)

// write adds to a file.
func write(t testing.TB, path, text string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		t.Error(err)
	}
}

// stage is a controller whose one job starts when it is submitted, writes a
// line to each stream, and runs until it is ended or cancelled.
type stage struct {
	home       string
	submission atomic.Pointer[api.SubmitRequest]
	job        atomic.Pointer[job.Job]
	once       sync.Once
	ended      chan struct{}
}

func newStage(t *testing.T) *stage {
	s := &stage{home: t.TempDir(), ended: make(chan struct{})}
	t.Chdir(s.home)
	t.Cleanup(func() { s.once.Do(func() { close(s.ended) }) })
	c := clitest.Start(t)
	clitest.Handle(c, api.Submit, func(q *api.SubmitRequest) (*api.SubmitReply, error) {
		j := record(1, job.State_RUNNING, nil)
		j.Spec = q.Spec
		s.submission.Store(q)
		s.job.Store(j)
		write(t, j.Stdout(), "out\n")
		write(t, j.Stderr(), "err\n")
		return &api.SubmitReply{Id: j.Id}, nil
	})
	clitest.HandleStream(c, api.ListJobs, func(_ *api.ListJobsRequest, send func(*api.JobPage) error) error {
		return send(&api.JobPage{Jobs: []*job.Job{s.job.Load()}})
	})
	clitest.HandleStream(c, api.WatchJob, func(_ *api.JobRequest, send func(*job.Progress) error) error {
		if err := send(&job.Progress{Total: 1, Running: 1}); err != nil {
			return err
		}
		<-s.ended
		return send(&job.Progress{Total: 1, Ended: 1})
	})
	clitest.Handle(c, api.ControlJobs, func(*api.ControlJobsRequest) (*api.ControlJobsReply, error) {
		s.end(job.State_CANCELLED, &job.Result{Cause: job.Result_STOPPED, Signal: 15})
		return &api.ControlJobsReply{Count: 1}, nil
	})
	return s
}

func (s *stage) end(state job.State, result *job.Result) {
	s.once.Do(func() {
		j := *s.job.Load()
		j.State, j.Result = state, result
		s.job.Store(&j)
		close(s.ended)
	})
}

// reactor is a standard output that acts when it is first written to, which
// shows that output arrives while the job still runs.
type reactor struct {
	text  bytes.Buffer
	react func() error
}

func (r *reactor) Write(text []byte) (int, error) {
	if r.text.Len() == 0 {
		if err := r.react(); err != nil {
			return 0, err
		}
	}
	return r.text.Write(text)
}

func (s *stage) run(react func() error, args ...string) clitest.Outcome {
	out, errs := &reactor{react: react}, &bytes.Buffer{}
	p := &cli.Process{Name: "quad", Args: append([]string{"run"}, args...), Env: []string{"HOME=" + s.home}, Stdout: out, Stderr: errs}
	status := p.Status(Command(nil).Run(p))
	return clitest.Outcome{Stdout: out.text.String(), Stderr: errs.String(), Status: status}
}

func (s *stage) wantFiles(t *testing.T, names ...string) {
	t.Helper()
	if found, _ := filepath.Glob("*"); !slices.Equal(found, names) {
		t.Errorf("the files left are %q, want %q", found, names)
	}
}

func TestRunReportsHowTheJobEnded(t *testing.T) {
	for _, c := range []struct {
		state  job.State
		result *job.Result
		status int
		said   string
	}{
		{job.State_COMPLETED, &job.Result{}, 0, ""},
		{job.State_FAILED, &job.Result{ExitCode: 3}, 3, ""},
		{job.State_FAILED, &job.Result{Signal: 11}, 139, "quad: job 1 failed: killed by SIGSEGV\n"},
		{job.State_TIMEOUT, &job.Result{Signal: 15, Message: "1:00 is up"}, 143, "quad: job 1 was stopped: 1:00 is up\n"},
		{job.State_OUT_OF_MEMORY, &job.Result{Message: "over 1G"}, 1, "quad: job 1 was stopped: over 1G\n"},
	} {
		t.Run(c.state.String(), func(t *testing.T) {
			s := newStage(t)
			got := s.run(func() error {
				write(t, s.job.Load().Stdout(), "last")
				s.end(c.state, c.result)
				return nil
			}, "--", "true")
			if want := (clitest.Outcome{Stdout: "out\nlast", Stderr: "err\n" + c.said, Status: c.status}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			s.wantFiles(t)
		})
	}
}

func TestRunCancelsItsJobWhenItMustEnd(t *testing.T) {
	for status, react := range map[int]func() error{
		128 + int(syscall.SIGTERM): func() error { return syscall.Kill(os.Getpid(), syscall.SIGTERM) },
		128 + int(syscall.SIGPIPE): func() error { return syscall.EPIPE },
		1:                          func() error { return io.ErrShortWrite },
	} {
		s := newStage(t)
		if got := s.run(react, "sleep", "100"); got.Status != status || s.job.Load().State != job.State_CANCELLED {
			t.Errorf("got %+v with the job %s, want status %d", got, s.job.Load().State, status)
		}
		s.wantFiles(t)
	}
}

func TestRunKeepsTheLogAskedFor(t *testing.T) {
	s := newStage(t)
	got := s.run(func() error { s.end(job.State_COMPLETED, nil); return nil }, "-o", "%j.log", "true")
	if got != (clitest.Outcome{Stdout: "out\nerr\n"}) {
		t.Errorf("got %+v", got)
	}
	s.wantFiles(t, "1.log")
}

func TestRunDetachedSubmitsWhatWasAsked(t *testing.T) {
	s := newStage(t)
	command := []string{"./bin/fit", "--cpus", "$(a b); 'c", ""}
	flags := strings.Fields("-d -c 4 --mem 2G -g a100:2 -t 2h -p gpu -a 1-9 --at-once 3")
	if got := s.run(func() error { return nil }, append(flags, command...)...); got != (clitest.Outcome{Stdout: "1\n"}) {
		t.Fatalf("got %+v", got)
	}
	q := s.submission.Load()
	spec, shape := q.Spec, q.Spec.Shape
	if !slices.Equal(spec.Arguments, command) || spec.Name != "fit" || spec.Launch.Stdout != "quad-%A_%a.out" ||
		shape.CpusPerTask != 4 || shape.Memory != 2048 || shape.GpusPerNode != 2 || shape.GpuType != "a100" ||
		spec.TimeLimit != 2*timespec.Hour || spec.Partitions[0] != "gpu" || q.Tasks.Len() != 9 || spec.Array.Throttle != 3 {
		t.Errorf("submitted %v", q)
	}
}

func TestTimeLimits(t *testing.T) {
	for text, minutes := range map[string]int64{"90": 90, "1ms": 1, "90s": 2, "1h30m": 90, "36h": 2160, "2d": 2880, "1:30:00": 90} {
		if got, err := timespec.ParseLimit(slurmDuration(text)); err != nil || got != minutes*timespec.Minute {
			t.Errorf("%s is %d seconds (%v), want %d minutes", text, got, err, minutes)
		}
	}
}

func FuzzSlurmDuration(f *testing.F) {
	for _, seed := range []string{"2d", "1h30m", "-5m", "d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rewritten := slurmDuration(text); rewritten != text {
			if _, err := timespec.ParseLimit(rewritten); err != nil {
				t.Errorf("%q became %q: %v", text, rewritten, err)
			}
		}
	})
}

func TestTailCopiesEveryByteOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(r *rapid.T) {
		_ = os.Remove(path)
		var copied strings.Builder
		buffer, last := make([]byte, 8), false
		log := &tail{path: path, wholeLines: rapid.Bool().Draw(r, "wholeLines")}
		log.write = func(text []byte) error {
			if log.wholeLines && !last && len(text) < len(buffer) && text[len(text)-1] != '\n' {
				r.Fatalf("%q is part of a line", text)
			}
			_, err := copied.Write(text)
			return err
		}
		pieces := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("ab\n"))), 1, 8).Draw(r, "pieces")
		for i, piece := range pieces {
			write(t, path, piece)
			last = i == len(pieces)-1
			if err := log.read(buffer, last); err != nil {
				r.Fatal(err)
			}
		}
		if copied.String() != strings.Join(pieces, "") {
			r.Fatalf("copied %q", copied.String())
		}
	})
}

func TestTailPassesOverAnEarlierJobsLog(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "log")
	write(t, path, "old\n")
	log := &tail{path: path, stale: lastChanges(dir, "log")[path], write: func(text []byte) error {
		t.Errorf("copied %q", text)
		return nil
	}}
	if err := log.read(make([]byte, 8), true); err != nil {
		t.Error(err)
	}
}
