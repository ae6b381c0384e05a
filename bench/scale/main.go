// Scale measures the core and the store on a very large cluster: 10,000 nodes,
// 100,000 running jobs, and 1,000,000 waiting from 5,000 users under fair share
// and limits. It prints each figure beside its target, and fails if any misses.
//
// Times are by the wall clock. So that a busy machine can be told from slow code,
// the CPU time of the measuring thread is given too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/account"
	"quad/internal/controller"
	"quad/internal/home"
	"quad/internal/site"
	"quad/internal/store"
)

const (
	// events is how many submissions, and how many exits, are timed one by one.
	events = 10_000
	// Starts are timed in so many bursts, each of which follows a batch of exits.
	bursts = 50
)

var (
	divisor = flag.Int("divide", 1, "make the nodes, users and jobs so many times fewer")
	order   = flag.String("order", "fairshare", "the `policy` to schedule by")
	profile = flag.String("cpuprofile", "", "write a CPU profile, labelled by phase, to this `file`")
	keep    = flag.String("keep", "", "build the cluster in this new `folder`, and leave it there")
	reload  = flag.String("restart", "", "only restart a controller on the cluster in this `folder`")
)

var errMissed = errors.New("some targets were missed")

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	runtime.LockOSThread()
	if *divisor < 1 || *divisor > 100 {
		return errors.New("-divide must be from 1 to 100")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if *reload != "" {
		return restart(ctx, home.Dir(*reload))
	}
	dir := *keep
	if dir != "" {
		err = os.Mkdir(dir, 0o700)
	} else if dir, err = os.MkdirTemp("", "quad-scale"); err == nil {
		defer os.RemoveAll(dir)
	}
	if err != nil {
		return err
	}
	if err = measure(ctx, home.Dir(dir)); err != nil && !errors.Is(err, errMissed) {
		return err
	}
	self, selfErr := os.Executable()
	if selfErr != nil {
		return selfErr
	}
	child := exec.CommandContext(ctx, self, "-restart", dir)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	return errors.Join(err, child.Run())
}

func measure(ctx context.Context, dir home.Dir) error {
	controller.PaceCollector()
	w, err := newWorld(ctx, dir, *divisor, *order)
	if err != nil {
		return err
	}
	phase := func(name string, work func()) {
		pprof.Do(ctx, pprof.Labels("phase", name), func(context.Context) { work() })
	}
	var short, long struct{ submits, exits timings }
	var starts timings
	var started int
	phase("fill", func() { w.fill(waitingJobs / *divisor / 10) })
	phase("short", func() { short.submits, short.exits = w.timeEvents(events) })
	phase("fill", func() { w.fill(waitingJobs / *divisor) })
	fmt.Printf("%d nodes, %d users, %d jobs running and %d waiting, by %s\n", len(w.settings.Nodes), len(w.users), w.view.Active, w.view.Waiting, *order)
	phase("long", func() { long.submits, long.exits = w.timeEvents(events) })
	phase("starts", func() { started, starts = w.timeStarts(bursts) })
	if err := errors.Join(w.err, w.store.Close()); err != nil {
		return err
	}

	var s scores
	for _, kind := range []struct {
		name        string
		short, long timings
	}{{"a submission", short.submits, long.submits}, {"an exit", short.exits, long.exits}} {
		slow := kind.long.percentile(99)
		s.under(kind.name+", 99th percentile (ms)", 1, slow.wall.Seconds()*1e3, slow.cpu.Seconds()*1e3)
		before, after := kind.short.total(), kind.long.total()
		s.note(kind.name+", mean (ms)", after.wall.Seconds()*1e3/events, after.cpu.Seconds()*1e3/events)
		s.under(kind.name+", cost of ten times the queue", 2, float64(after.wall)/float64(before.wall), float64(after.cpu)/float64(before.cpu))
	}
	took := starts.total()
	s.over("starts a second, with the exits before them", 20_000, float64(started)/took.wall.Seconds(), float64(started)/took.cpu.Seconds())
	s.under("peak memory (GB)", 2, peakMemory())
	return s.err
}

// restart times a new controller on a stored cluster. It needs a process of its
// own, whose memory is the controller's alone.
func restart(ctx context.Context, dir home.Dir) (err error) {
	var db *store.Store
	took := timed(func() {
		if db, err = store.Open(ctx, dir.Store()); err == nil {
			_, err = controller.New(ctx, controller.Config{
				Home: dir, Store: db, Accounts: account.NewDirectory(), Log: slog.Default(),
				LoadSettings: func() (*site.Settings, error) { return site.Load(dir.Settings()) },
			})
		}
	})
	if err != nil {
		return err
	}
	var s scores
	s.under("restart (s)", 10, took.wall.Seconds(), took.cpu.Seconds())
	s.under("peak memory in a restart (GB)", 2, peakMemory())
	return errors.Join(s.err, db.Close())
}

// peakMemory is the most that this program has had resident, in GB.
func peakMemory() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		panic("the kernel does not give this process's peak memory")
	}
	return kib * 1024 / 1e9
}

type timing struct{ wall, cpu time.Duration }

type timings []timing

func timed(work func()) timing {
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // Linux always has this clock
	began := time.Now()
	work()
	wall := time.Since(began)
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return timing{wall, time.Duration(after.Nano() - before.Nano())}
}

func (ts timings) total() (sum timing) {
	for _, t := range ts {
		sum.wall, sum.cpu = sum.wall+t.wall, sum.cpu+t.cpu
	}
	return sum
}

func (ts timings) percentile(p int) timing {
	var wall, cpu []time.Duration
	for _, t := range ts {
		wall, cpu = append(wall, t.wall), append(cpu, t.cpu)
	}
	slices.Sort(wall)
	slices.Sort(cpu)
	return timing{wall[len(ts)*p/100], cpu[len(ts)*p/100]}
}

// scores prints figures, each with its like in CPU time if it has one.
type scores struct{ err error }

func (s *scores) note(name string, figures ...float64) { s.print(name, "", true, figures) }

func (s *scores) under(name string, target float64, figures ...float64) {
	s.print(name, fmt.Sprint("under ", target), figures[0] < target, figures)
}

func (s *scores) over(name string, target float64, figures ...float64) {
	s.print(name, fmt.Sprint("over ", target), figures[0] >= target, figures)
}

func (s *scores) print(name, target string, met bool, figures []float64) {
	byCPU := ""
	if len(figures) > 1 {
		byCPU = fmt.Sprintf("(%.3f by CPU time)", figures[1])
	}
	if !met {
		s.err, target = errMissed, target+": MISSED"
	}
	fmt.Printf("%-44s %10.3f  %-25s %s\n", name, figures[0], byCPU, target)
}
