// Package squeue is Slurm's squeue: the list of waiting and running jobs.
package squeue

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/format"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/refusal"
)

// Command is squeue.
var Command = cli.Command{Name: "squeue", Summary: "List waiting and running jobs", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Options", Entries: syntax().Options.Docs()},
		{Title: "Fields of jobs", Entries: jobColumns().Docs()},
		{Title: "Fields of steps", Entries: stepColumns().Docs()},
	}
}

// Nearly all that a listing allocates is pages that it has done with. Once it
// proves long, it collects them less often; a short one is spared the call,
// which stops the world.
const (
	longListing          = 500
	longListingGCPercent = 400
)

// row is one line of the listing, with what all its lines share.
type row struct {
	*job.Job
	// position counts rows, which arrive in the order of their IDs.
	position  int64
	cluster   string
	clock     slurm.Clock
	memory    func(mib uint64) string
	taskLimit slurm.TaskLimit
	// step is set only in a list of steps.
	step *describe.Step
}

func run(p *cli.Process) error {
	err := report(p)
	if refusal.Is(err, refusal.Code_Unreachable) {
		// JupyterHub takes these words to mean "unknown", and any others "gone".
		return fmt.Errorf("slurm_load_jobs error: %w", err)
	}
	return err
}

func report(p *cli.Process) error {
	s, err := parse(p)
	if err != nil {
		return err
	}
	columns := jobColumns
	if s.steps {
		columns = stepColumns
	}
	all := columns()
	if s.ListFields {
		option.WriteHelp(p.Stdout, all.Docs())
		return nil
	}
	if s.JSON {
		return s.Repeat(p, func() error { return s.writeJSON(p) })
	}
	letters, keys := s.defaults()
	layout, err := all.Layout(cmp.Or(s.Format, format.Spec{Text: letters}))
	if err != nil {
		return err
	}
	order, err := all.Order(cmp.Or(s.Sort, keys))
	if err != nil {
		return err
	}
	return s.Repeat(p, func() error {
		table := format.NewTable(layout, order)
		if _, err := s.list(p, layout.Traits()|order.Traits(), table.Add); err != nil {
			return err
		}
		return table.Write(p.Stdout, !s.NoHeader)
	})
}

func (s *settings) request(needs format.Traits) *api.ListJobsRequest {
	request := &api.ListJobsRequest{Filter: s.filter, Parts: &api.Parts{
		Shape: needs&shape != 0 || len(s.licenses) > 0, Launch: needs&launch != 0,
		Details: needs&details != 0, Estimates: needs&estimates != 0, Steps: s.steps,
	}}
	if s.steps {
		s.filter.States = describe.StatesWithSteps()
	} else if s.start && len(s.filter.States) == 0 {
		s.filter.States = []job.State{job.State_PENDING}
	}
	if slices.ContainsFunc(s.filter.States, job.State.Ended) {
		request.Scope = api.ListJobsRequest_RECENT
	}
	return request
}

// list hands each row to add while later pages are still on their way. There is
// only one row, which changes between calls, and which list returns.
func (s *settings) list(p *cli.Process, needs format.Traits, add func(*row)) (*row, error) {
	wanted, err := s.selector(p)
	if err != nil {
		return nil, err
	}
	r := &row{memory: slurm.Memory}
	if s.memoryAsIs {
		r.memory = func(mib uint64) string {
			if mib == 0 {
				return "0"
			}
			return strconv.FormatUint(mib, 10) + "M"
		}
	}
	if r.taskLimit, err = slurm.NewTaskLimit(p); err != nil {
		return nil, err
	}
	emit := func() {
		if r.position++; r.position == longListing {
			debug.SetGCPercent(longListingGCPercent)
		}
		add(r)
	}
	begun := false
	return r, p.Client().ScanPages(s.request(needs), func(page *api.JobPage) error {
		if !begun {
			if len(page.Unknown) > 0 && len(s.filter.Jobs) == 1 {
				return describe.UnknownJob(s.filter.Jobs[0])
			}
			begun, r.cluster, r.clock = true, page.Cluster, slurm.NewClock(p, page.Now)
			if err := s.Begin(p, page.Cluster, page.Now); err != nil {
				return err
			}
		}
		for _, j := range page.Jobs {
			switch {
			case !wanted(j):
			case s.steps:
				s.unfoldSteps(r, j, emit)
			default:
				s.unfold(r, j, emit)
			}
		}
		return nil
	})
}

// selector returns the part of the filter that the controller does not apply.
func (s *settings) selector(p *cli.Process) (func(*job.Job) bool, error) {
	var hidden []string
	if s.hide {
		cluster, err := client.Call(p.Client(), api.GetCluster, &api.GetClusterRequest{})
		if err != nil {
			return nil, err
		}
		for _, partition := range cluster.Partitions {
			if partition.Hidden {
				hidden = append(hidden, partition.Name)
			}
		}
	}
	me := uint32(os.Geteuid())
	visible := func(partition string) bool { return !slices.Contains(hidden, partition) }
	listed := func(l *job.License) bool { return slices.Contains(s.licenses, l.Name) }
	return func(j *job.Job) bool {
		return (!s.notMine || j.Spec.Uid != me) &&
			(hidden == nil || slices.ContainsFunc(slurm.List(j.Partition()), visible)) &&
			(len(s.licenses) == 0 || slices.ContainsFunc(j.Spec.Shape.GetLicenses(), listed))
	}, nil
}

// unfoldSteps makes r each of a job's steps, and calls emit. Slurm's squeue puts
// the script last.
func (s *settings) unfoldSteps(r *row, j *job.Job, emit func()) {
	steps := describe.LiveSteps(j, &s.choice)
	if len(steps) > 0 && steps[0].ID == slurm.BatchStep {
		steps = append(steps[1:], steps[0])
	}
	for i := range steps {
		r.Job, r.step = j, &steps[i]
		emit()
	}
}

// unfold makes r each of the rows that one record stands for, and calls emit.
func (s *settings) unfold(r *row, j *job.Job, emit func()) {
	if r.Job = j; j.WaitingTasks != nil || s.eachQueue {
		r.Job = j.CloneVT() // the client resumes a broken listing from j
		describe.SingleOut(r.Job, s.filter.Jobs)
	}
	tasks, partitions := r.WaitingTasks, j.Spec.Partitions
	byPartition := s.eachQueue && j.Allocation == nil && len(partitions) > 1
	emitPartitions := func() {
		if !byPartition {
			emit()
			return
		}
		for i, name := range partitions {
			if len(s.filter.Partitions) == 0 || slices.Contains(s.filter.Partitions, name) {
				r.Spec.Partitions = partitions[i : i+1]
				emit()
			}
		}
	}
	if tasks == nil || !s.eachTask {
		emitPartitions()
		return
	}
	r.WaitingTasks = nil
	for r.ArrayTask = range tasks.All() {
		emitPartitions()
	}
}
