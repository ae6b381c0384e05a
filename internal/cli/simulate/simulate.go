// Package simulate carries out "quad simulate".
package simulate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/simulate"
	"quad/internal/site"
	"quad/internal/timespec"
	"quad/internal/workload"
)

var policies = []sched.Order{sched.Easy, sched.FairShare, sched.Responsive}

// Run replays a workload under each policy, and reports.
func Run(p *cli.Process, options admin.SimulateOptions) error {
	orders, err := parsePolicies(options.Policies)
	if err != nil {
		return err
	}
	w, title, err := load(p, options)
	if err != nil {
		return err
	}
	s, err := chooseSite(p, options, w)
	if err != nil {
		return err
	}
	if leftOut := w.DescribeLeftOut("left out: "); leftOut != "" {
		p.Warn("%s", leftOut)
	}
	all, err := replayAll(p, s, w, orders)
	if err != nil {
		return err
	}
	if m := all[0]; m.Jobs == 0 && m.Refused > 0 {
		return fmt.Errorf("the site takes none of the jobs: %w", m.FirstRefusal)
	} else if m.Refused > 0 {
		p.Warn("left out: %d that the site would refuse, such as: %v", m.Refused, m.FirstRefusal)
	}
	if options.HTML != "" {
		var page strings.Builder
		if err := simulate.WriteReport(&page, title, all); err != nil {
			return err
		}
		if err := os.WriteFile(options.HTML, []byte(page.String()), 0o644); err != nil {
			return err
		}
	}
	return show(p, all, options.JSON)
}

func parsePolicies(names []string) ([]sched.Order, error) {
	var orders []sched.Order
	for _, name := range names {
		order := sched.Order(strings.ToLower(name))
		if !slices.Contains(policies, order) {
			return nil, fmt.Errorf("there is no policy %.40q; use easy, fairshare or responsive", name)
		} else if !slices.Contains(orders, order) {
			orders = append(orders, order)
		}
	}
	if orders == nil {
		return policies, nil
	}
	return orders, nil
}

func load(p *cli.Process, options admin.SimulateOptions) (w *workload.Workload, title string, err error) {
	switch {
	case options.SWF != "":
		w, err = workload.ReadFile(options.SWF, workload.ReadSWF)
		return w, filepath.Base(options.SWF), err
	case options.Sacct != "":
		w, err = workload.ReadFile(options.Sacct, workload.ReadSacct)
		return w, filepath.Base(options.Sacct), err
	}
	request := &api.ListJobsRequest{Scope: api.ListJobsRequest_HISTORY}
	if options.Since != "" {
		if request.Since, err = timespec.ParseInstant(options.Since, time.Now(), timespec.Past); err != nil {
			return nil, "", fmt.Errorf("--since: %w", err)
		}
	}
	w, err = workload.FromHistory(func(add func(*job.Job) error) error {
		return p.Client().EachPage(request, func(page *api.JobPage) (err error) {
			for _, j := range page.Jobs {
				err = cmp.Or(err, add(j))
			}
			return err
		})
	})
	if err != nil {
		err = fmt.Errorf("the history: %w", err)
	}
	return w, "The cluster's history", err
}

// chooseSite is the nodes of the settings where they are known, and otherwise one pool of CPUs.
func chooseSite(p *cli.Process, options admin.SimulateOptions, w *workload.Workload) (*simulate.Site, error) {
	s, path := &simulate.Site{Detected: map[string]*node.Hardware{}}, options.Settings
	if _, err := os.Stat(path); path != "" && err != nil {
		return nil, err
	}
	if options.History {
		cluster, err := client.Call(p.Client(), api.GetCluster, &api.GetClusterRequest{Nodes: true, Settings: true})
		if err != nil {
			return nil, err
		}
		for _, n := range cluster.Nodes {
			s.Detected[n.Name] = n.Hardware
		}
		path = cmp.Or(path, cluster.Settings.Path)
	}
	var err error
	if s.Settings, err = site.Load(cmp.Or(path, os.DevNull)); err != nil {
		return nil, err
	}
	unknown := slices.Index(s.Hardware(), nil)
	switch cpus := cmp.Or(options.CPUs, w.CPUs); {
	case options.CPUs == 0 && unknown < 0:
		return s, nil
	case options.CPUs == 0 && len(s.Settings.Nodes) > 1:
		return nil, fmt.Errorf("%s leaves the size of node %s to be detected; declare its cpus and memory", path, s.Settings.Nodes[unknown].Name)
	case cpus > 0:
		return simulate.Pool(s.Settings, cpus), nil
	}
	return nil, errors.New(`the log does not say how large its machine was; give --cpus, or --settings with the nodes declared ("quad import" makes them from a slurm.conf)`)
}

func replayAll(p *cli.Process, s *simulate.Site, w *workload.Workload, orders []sched.Order) ([]*simulate.Measures, error) {
	all, arrived := make([]*simulate.Measures, len(orders)), make([]atomic.Int64, len(orders))
	var group errgroup.Group
	for i, order := range orders {
		group.Go(func() error {
			under := s.Under(order)
			outcomes, err := simulate.Replay(under, w, func(n int) { arrived[i].Store(int64(n)) })
			all[i] = simulate.Measure(under, outcomes)
			return err
		})
	}
	done := make(chan error)
	go func() { done <- group.Wait() }()
	if file, ok := p.Stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return all, <-done
	}
	defer fmt.Fprint(p.Stderr, "\r\x1b[K")
	for tick := time.Tick(time.Second / 5); ; {
		select {
		case err := <-done:
			return all, err
		case <-tick:
			fmt.Fprintf(p.Stderr, "\r\x1b[KReplaying %d jobs:", len(w.Jobs))
			for i, order := range orders {
				fmt.Fprintf(p.Stderr, "  %s %d%%", order, 100*arrived[i].Load()/int64(len(w.Jobs)))
			}
		}
	}
}

func show(p *cli.Process, all []*simulate.Measures, asJSON bool) error {
	if asJSON {
		for _, m := range all {
			if err := json.NewEncoder(p.Stdout).Encode(m); err != nil {
				return err
			}
		}
		return nil
	}
	table := tabwriter.NewWriter(p.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range simulate.Table(all) {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	for _, m := range all {
		if m.Unfinished > 0 {
			p.Warn("under %s, %d jobs never started or were cancelled by preemption, and are left out", m.Policy, m.Unfinished)
		}
	}
	return table.Flush()
}
