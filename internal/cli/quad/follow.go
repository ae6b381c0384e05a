package quad

import (
	"context"
	"maps"
	"slices"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/home"
	"quad/internal/job"
)

const (
	// readInterval is how often the logs of running jobs are read, and the most
	// often that the controller is asked which those are.
	readInterval = 50 * time.Millisecond
	// quietWait is how long a job may wait before the user is told why.
	quietWait  = time.Second
	readBuffer = 256 << 10
)

// stream is one of a job's two outputs.
type stream string

const (
	stdout stream = "stdout"
	stderr stream = "stderr"
)

// follower copies the logs of a job, or of the tasks of an array.
type follower struct {
	*console
	ref   *job.Ref
	write func(j *job.Job, s stream, text []byte) error
	// wholeLines and stale, by path, are passed on to each tail.
	wholeLines bool
	stale      map[string]time.Time

	// tails is by path, since tasks and attempts may share a file.
	tails   map[string]*tail
	running map[job.ID]*job.Job
	// listedAt is the controller's time at the last listing.
	listedAt int64
	buffer   []byte
}

func (c *console) newFollower(ref *job.Ref, write func(*job.Job, stream, []byte) error) *follower {
	return &follower{
		console: c, ref: ref, write: write,
		tails: map[string]*tail{}, running: map[job.ID]*job.Job{}, buffer: make([]byte, readBuffer),
	}
}

// newClient is a connection for a goroutine of its own.
func newClient() *client.Client { return client.New(home.Find()) }

// follow copies until everything has ended, and returns the ended jobs.
func (f *follower) follow() (*api.JobPage, error) {
	if err := f.copyUntilEnded(); err != nil {
		return nil, err
	}
	page, err := f.listNamed(f.ref)
	if err != nil {
		return nil, err
	}
	return page, f.copyAll(page.Jobs)
}

// copyUntilEnded polls only the files: the controller pushes each start and end.
func (f *follower) copyUntilEnded() error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	changed, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		watcher := newClient()
		defer watcher.Close()
		_, err := watcher.Wait(f.ref, func(*job.Progress) error {
			select {
			case changed <- struct{}{}:
			default:
			}
			return ctx.Err()
		})
		ended <- err
	}()

	ticks, quiet := time.NewTicker(readInterval), time.After(quietWait)
	defer ticks.Stop()
	for listen := changed; ; {
		var err error
		select {
		case err = <-ended:
			return err
		case <-listen:
			listen = nil // until the next tick
			_, err = f.catchUp()
		case <-quiet:
			var jobs []*job.Job
			if jobs, err = f.catchUp(); len(f.tails) == 0 {
				f.explainWaiting(jobs)
			}
		case <-ticks.C:
			listen = changed
			err = f.readRunning()
		}
		if err != nil {
			return err
		}
	}
}

// catchUp learns what has started or ended since it last did, and copies that.
// It leaves out the tasks that ended well before then, or a large array would
// cost its whole size at every change.
func (f *follower) catchUp() ([]*job.Job, error) {
	const slack = 2 // seconds, for a change that was made but not yet visible
	page, err := f.list(&api.ListJobsRequest{
		Filter: &api.Filter{Jobs: []*job.Ref{f.ref}}, Scope: api.ListJobsRequest_HISTORY,
		Since: max(f.listedAt-slack, 0), Parts: &api.Parts{Launch: true},
	})
	if err != nil {
		return nil, err
	}
	f.listedAt = page.Now
	clear(f.running)
	return page.Jobs, f.copyAll(page.Jobs)
}

// copyAll copies what is new in the logs of those jobs that have started.
func (f *follower) copyAll(jobs []*job.Job) error {
	for _, j := range jobs {
		if j.StartedAt == 0 {
			continue
		}
		if j.State.Active() {
			f.running[j.Id] = j
		}
		if err := f.copy(j); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) readRunning() error {
	return f.copyAll(slices.SortedFunc(maps.Values(f.running), job.Compare))
}

func (f *follower) copy(j *job.Job) error {
	if err := f.tail(j, stdout, j.Stdout()).read(f.buffer, j.State.Ended()); err != nil || j.Stderr() == j.Stdout() {
		return err
	}
	return f.tail(j, stderr, j.Stderr()).read(f.buffer, j.State.Ended())
}

func (f *follower) tail(j *job.Job, s stream, path string) *tail {
	if f.tails[path] == nil {
		f.tails[path] = &tail{
			path: path, write: func(text []byte) error { return f.write(j, s, text) },
			wholeLines: f.wholeLines || (j.ArrayId != 0 && f.ref.Tasks.Len() != 1), stale: f.stale[path],
		}
	}
	return f.tails[path]
}
