// Package workload reads logs of past jobs, to be replayed: the Standard
// Workload Format, the output of Slurm's sacct, and Quad's own history.
package workload

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"quad/internal/job"
)

const (
	// MaxJobs is the most jobs in one workload.
	MaxJobs      = 20_000_000
	maxLineBytes = 1 << 20
	// maxBytes bounds a log after it is unpacked.
	maxBytes = 8 << 30
)

// Workload is the jobs that can be replayed, in order of arrival.
type Workload struct {
	Jobs []Job
	// CPUs is the size of the machine, if the log gives it.
	CPUs uint32
	// LeftOut counts the other records, by the reason.
	LeftOut map[string]int
}

// Job is one past job. Times are in seconds, and memory is its total in MiB.
type Job struct {
	Number      uint64
	SubmittedAt int64
	// Runtime is at most Limit.
	Runtime, Limit int64
	// Only CPUs need be given.
	CPUs, Nodes, GPUs uint32
	Memory            uint64
	// User is empty when it is not known.
	User, Account, Partition string
}

func newWorkload() *Workload { return &Workload{LeftOut: map[string]int{}} }

// add keeps a job if it can be replayed.
func (w *Workload) add(j Job) error {
	switch {
	case len(w.Jobs) == MaxJobs:
		return fmt.Errorf("it has more than %d jobs; replay a part of it", MaxJobs)
	case j.SubmittedAt < 0:
		w.LeftOut["had no time of submission"]++
	case j.Runtime <= 0:
		w.LeftOut["never ran, or ran for under a second"]++
	case j.Limit <= 0:
		w.LeftOut["had no time limit"]++
	case j.CPUs == 0:
		w.LeftOut["had no CPUs"]++
	default:
		j.Runtime = min(j.Runtime, j.Limit)
		w.Jobs = append(w.Jobs, j)
	}
	return nil
}

func (w *Workload) finish() (*Workload, error) {
	if len(w.Jobs) == 0 {
		return nil, errors.New("it has no job that can be replayed" + w.DescribeLeftOut(": "))
	}
	slices.SortStableFunc(w.Jobs, func(a, b Job) int {
		return cmp.Or(cmp.Compare(a.SubmittedAt, b.SubmittedAt), cmp.Compare(a.Number, b.Number))
	})
	return w, nil
}

// DescribeLeftOut says what was left out, after a prefix; or is empty.
func (w *Workload) DescribeLeftOut(prefix string) string {
	var parts []string
	for reason, count := range w.LeftOut {
		parts = append(parts, fmt.Sprintf("%d %s", count, reason))
	}
	if parts == nil {
		return ""
	}
	slices.Sort(parts)
	return prefix + strings.Join(parts, "; ")
}

// FromHistory collects Quad's own ended jobs.
func FromHistory(each func(func(*job.Job) error) error) (*Workload, error) {
	w := newWorkload()
	err := each(func(j *job.Job) error {
		if !j.State.Ended() {
			w.LeftOut["have not ended"] += j.Count()
			return nil
		}
		totals := j.Totals()
		return w.add(Job{
			Number: j.Id, SubmittedAt: cmp.Or(j.EligibleAt, j.SubmittedAt), Runtime: j.Elapsed(j.EndedAt), Limit: j.TimeLimit(),
			CPUs: totals.Cpus, Nodes: totals.Nodes, GPUs: totals.Gpus, Memory: totals.Memory,
			User: j.Spec.User, Account: j.Spec.Account, Partition: j.Partition(),
		})
	})
	if err != nil {
		return nil, err
	}
	return w.finish()
}

// ReadFile reads a log, plain or gzipped, with ReadSWF or ReadSacct.
func ReadFile(path string, read func(io.Reader) (*Workload, error)) (*Workload, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var source io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if source, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	w, err := read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return w, nil
}

// eachLine hands on each line that is not blank, trimmed, and adds its number to an error.
func eachLine(r io.Reader, handle func(line string) error) error {
	bounded := &io.LimitedReader{R: r, N: maxBytes}
	lines := bufio.NewScanner(transform.NewReader(bounded, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan(); number++ {
		line := strings.Trim(lines.Text(), " \r")
		if strings.Contains(line, "\r") {
			return errors.New("its lines end in a bare carriage return; save it with Unix or Windows line ends")
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		if err := handle(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) || bounded.N == 0 {
		return fmt.Errorf("it has a line of over %d bytes, or over %d in all; check that this is the right file", maxLineBytes, maxBytes)
	}
	return lines.Err()
}
