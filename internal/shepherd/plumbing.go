package shepherd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"quad/internal/job"
	"quad/internal/stepio"
)

// plumber connects the standard streams of a step's tasks. Its methods are called
// with the user's rights and umask.
type plumber struct {
	*run
	plan   *stepio.Launch
	passed [3]int
	stream outlet
	logs   map[string]*logFile
	pumps  []*pump
}

// logFile is a file that takes tasks' output.
type logFile struct {
	outlet
	file     *os.File
	complain sync.Once
}

func newPlumber(r *run) (*plumber, error) {
	st := r.step
	p := &plumber{run: r, plan: st.plan, logs: map[string]*logFile{}}
	passed := st.passed
	for i := range p.passed {
		if p.route(i).GetKind() != stepio.Route_PASSED {
			continue
		}
		if len(passed) == 0 {
			return nil, errors.New("a descriptor that it was to be passed did not arrive")
		}
		p.passed[i], passed = passed[0], passed[1:]
	}
	return p, nil
}

func (p *plumber) route(stream int) *stepio.Route {
	routes := [...]*stepio.Route{p.plan.Stdin, p.plan.Stdout, p.plan.Stderr}
	if stream == unix.Stderr && p.plan.Stderr == nil && p.plan.Stdout.GetKind() == stepio.Route_FILE {
		return p.plan.Stdout
	}
	return routes[stream]
}

// path is the file that a pattern names for a task on one of the step's nodes.
func (p *plumber) path(pattern string, node int, rank uint32) string {
	name := job.ExpandPattern(pattern, func(letter byte) (string, bool) {
		switch letter {
		case 'J':
			return fmt.Sprintf("%d.%d", p.Job.Id, p.Step.Number()), true
		case 's':
			return strconv.Itoa(int(p.Step.Number())), true
		case 't':
			return strconv.Itoa(int(rank)), true
		case 'n':
			return strconv.Itoa(node), true
		case 'N':
			return p.Step.Shares[node].Node, true
		}
		return p.Job.PatternField(letter)
	})
	if strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(p.plan.WorkDir, "/") + "/" + strings.TrimPrefix(name, "./")
}

// emptiesSharedFile reports whether another node may empty a file that this one writes.
// All the nodes come to the same answer.
func (p *plumber) emptiesSharedFile() bool {
	if shares := p.Step.Shares; len(shares) > 1 && !p.plan.Append && p.plan.Terminal == nil {
		for _, route := range []*stepio.Route{p.plan.Stdout, p.plan.Stderr} {
			if route.GetKind() == stepio.Route_FILE && route.Task == nil &&
				p.path(route.Pattern, 0, shares[0].Ranks[0]) == p.path(route.Pattern, 1, shares[1].Ranks[0]) {
				return true
			}
		}
	}
	return false
}

// connect gives a task its streams: the logs first, so that they can tell of any later failure.
func (p *plumber) connect(t *task) (err error) {
	if p.plan.Terminal != nil && t.rank == 0 {
		return p.connectTerminal(t)
	}
	for _, stream := range []int{unix.Stderr, unix.Stdout, unix.Stdin} {
		route := cmp.Or(p.route(stream), &stepio.Route{})
		switch {
		case route.Kind == stepio.Route_NONE, route.Task != nil && *route.Task != t.rank, p.plan.Terminal != nil:
			t.files[stream], err = open(os.DevNull, unix.O_RDWR)
		case route.Kind == stepio.Route_PASSED:
			t.files[stream], err = duplicate(p.passed[stream])
		case route.Kind == stepio.Route_FILE && stream == unix.Stdin:
			t.files[stream], err = openInput(p.path(route.Pattern, p.step.node, t.rank))
		case route.Kind == stepio.Route_FILE:
			t.files[stream], err = p.toFile(t, stream, route)
		case stream == unix.Stdin:
			if t.files[stream], t.input, err = newPipe(0); err == nil {
				p.step.input.pipes = append(p.step.input.pipes, t.input)
			}
		default:
			t.files[stream], err = p.pipeTo(t, &p.stream, p.toStream(t, stream == unix.Stderr))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plumber) toStream(t *task, stderr bool) func([]byte) {
	return func(data []byte) {
		if data != nil {
			p.step.audience.send(&stepio.Message{Output: &stepio.Output{Rank: t.rank, Stderr: stderr, Data: data}})
		}
	}
}

func (p *plumber) toFile(t *task, stream int, route *stepio.Route) (int, error) {
	path := p.path(route.Pattern, p.step.node, t.rank)
	if t.errorFile == path {
		return duplicate(t.files[unix.Stderr]) // so that the two keep their order
	}
	log := p.logs[path]
	if log == nil {
		flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
		if !p.plan.Append {
			flags |= unix.O_TRUNC
		}
		fd, err := openLog(path, flags)
		if err != nil {
			return -1, err
		}
		log = &logFile{file: os.NewFile(uintptr(fd), path)}
		p.logs[path] = log
	}
	if stream == unix.Stderr {
		t.errorFile = path
	}
	alone := p.Step.Shape.Tasks == 1 || route.Task != nil || path != p.path(route.Pattern, p.step.node, t.rank+1)
	if !p.plan.Label && (alone || p.plan.Unbuffered) {
		return duplicate(int(log.file.Fd()))
	}
	labeler := stepio.NewLabeler(t.rank, p.Step.Shape.Tasks)
	return p.pipeTo(t, &log.outlet, func(data []byte) {
		if p.plan.Label && data == nil {
			data = labeler.End(nil)
		} else if p.plan.Label {
			data = labeler.Append(nil, data)
		}
		if _, err := log.file.Write(data); err != nil && len(data) > 0 {
			log.complain.Do(func() {
				p.step.audience.notify(fmt.Sprintf("%soutput on node %s is being lost: %v", notePrefix, p.Node, err))
			})
		}
	})
}

func (p *plumber) pipeTo(t *task, outlet *outlet, write func([]byte)) (int, error) {
	fd, source, err := newPipe(1)
	if err == nil {
		p.addPump(t, &pump{source: source, outlet: outlet, write: write, wholeLines: !p.plan.Unbuffered})
	}
	return fd, err
}

func (p *plumber) addPump(t *task, pump *pump) {
	pump.flushed = make(chan struct{})
	t.pumps, p.pumps = append(t.pumps, pump), append(p.pumps, pump)
}

func (p *plumber) connectTerminal(t *task) error {
	master, err := open("/dev/ptmx", unix.O_RDWR|unix.O_NONBLOCK)
	if err != nil {
		return fmt.Errorf("cannot make a terminal: %w", err)
	}
	terminal := os.NewFile(uintptr(master), "terminal")
	p.addPump(t, &pump{source: terminal, outlet: &p.stream, write: p.toStream(t, false)})
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	for i := 0; i < len(t.files) && err == nil; i++ {
		t.files[i], err = open(fmt.Sprintf("/dev/pts/%d", number), unix.O_RDWR)
	}
	if err != nil {
		return fmt.Errorf("cannot make a terminal: %w", err)
	}
	setSize(terminal, p.plan.Terminal)
	t.terminal, p.step.input.terminal = true, terminal
	return nil
}

// start sets the pumps going, and has the files closed after them.
func (p *plumber) start() {
	var pumping sync.WaitGroup
	for _, pump := range p.pumps {
		pumping.Go(pump.run)
	}
	p.step.pumps = p.pumps
	p.step.writers.Go(func() {
		pumping.Wait()
		p.close()
	})
}

func (p *plumber) close() {
	for _, pump := range p.pumps {
		_ = pump.source.Close() // one that has run has closed it
	}
	for _, log := range p.logs {
		_ = log.file.Close()
	}
}

// newPipe returns one end of a pipe, as it is, for a task, and the other for the poller.
func newPipe(taskEnd int) (int, *os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, nil, fmt.Errorf("cannot make a pipe: %w", err)
	}
	own := ends[1-taskEnd]
	_, _ = unix.FcntlInt(uintptr(own), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new pipe
	return ends[taskEnd], os.NewFile(uintptr(own), "pipe"), nil
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
