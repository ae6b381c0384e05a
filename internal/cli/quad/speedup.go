package quad

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/timespec"
)

// worthwhile is the least parallel efficiency at which more CPUs are advised.
const worthwhile = 0.7

// scale is the runs of one program on one number of CPUs.
type scale struct {
	Name string `json:"name"`
	CPUs uint32 `json:"cpus"`
	Runs int    `json:"runs"`
	// Seconds is the median.
	Seconds    float64 `json:"seconds"`
	Speedup    float64 `json:"speedup"`
	Efficiency float64 `json:"efficiency"`
	CPUHours   float64 `json:"cpu_hours"`
}

type speedupJSON struct {
	Scales []*scale `json:"speedup"`
}

func speedupCommand(c *console) *cobra.Command {
	var period span
	var names []string
	var user string
	command := &cobra.Command{
		Use:     "speedup [JOB...]",
		GroupID: groupReports,
		Short:   "Compare runs of one program on different numbers of CPUs",
		Long: `Compare completed runs of one program: the jobs named, or else your jobs of each name.
Speedup is the time on the fewest CPUs over the time on more, and efficiency is
the speedup over the increase in CPUs. Of several runs on as many CPUs, the median counts.`,
		Example: `  for n in 1 2 4 8; do quad run --detach --name fit --cpus $n -- ./fit; done
  quad speedup --name fit
  quad speedup 12 13 14 15 --csv`,
		ValidArgsFunction: c.completeJobs(api.ListJobsRequest_RECENT),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			request := &api.ListJobsRequest{Filter: &api.Filter{Names: names}, Scope: api.ListJobsRequest_HISTORY}
			if request.Filter.Jobs, err = parseRefs(args); err != nil {
				return fmt.Errorf("%w; to choose jobs by name, use --name", err)
			}
			if user != "" {
				request.Filter.Users = []string{user}
			}
			if len(args) == 0 {
				request.Filter.Mine = user == ""
				if request.Since, request.Until, err = period.parse(); err != nil {
					return err
				}
			}
			return c.speedup(request)
		},
	}
	period.declare(command, "now-30days")
	command.Flags().StringArrayVarP(&names, "name", "n", nil, "only jobs with this `name`")
	command.Flags().StringVarP(&user, "user", "u", "", "the jobs of this `user`")
	completeFlag(command, "user", c.completeRecords(userNames))
	return c.declareCSV(command)
}

// scalesOf compares the runs that have the same name, for each name that ran on
// two numbers of CPUs or more.
func scalesOf(jobs []*job.Job, name func(*job.Job) string) []*scale {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job.Job) bool { return j.State != job.State_COMPLETED || j.Elapsed(j.EndedAt) == 0 })
	type key struct {
		name string
		cpus uint32
	}
	times := map[key][]int64{}
	for _, j := range jobs {
		k := key{name(j), j.Totals().GetCpus()}
		times[k] = append(times[k], j.Elapsed(j.EndedAt))
	}
	var scales []*scale
	counts := map[string]int{}
	for k, seconds := range times {
		slices.Sort(seconds)
		median := float64(seconds[len(seconds)/2]+seconds[(len(seconds)-1)/2]) / 2
		scales = append(scales, &scale{Name: k.name, CPUs: k.cpus, Runs: len(seconds), Seconds: median, CPUHours: hours(median * float64(k.cpus))})
		counts[k.name]++
	}
	scales = slices.DeleteFunc(scales, func(s *scale) bool { return counts[s.Name] < 2 })
	slices.SortFunc(scales, func(a, b *scale) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.CPUs, b.CPUs)) })
	var base *scale
	for _, s := range scales {
		if base == nil || base.Name != s.Name {
			base = s
		}
		s.Speedup, s.Efficiency = base.Seconds/s.Seconds, base.CPUHours/s.CPUHours
	}
	return scales
}

func (c *console) speedup(request *api.ListJobsRequest) error {
	page, err := c.list(request)
	if err != nil {
		return err
	}
	scales := scalesOf(page.Jobs, func(j *job.Job) string {
		if len(request.Filter.Jobs) > 0 {
			j = page.Jobs[0]
		}
		return j.Spec.Name
	})
	if len(scales) == 0 {
		return errors.New(`no program has completed runs, of a second or more, on two different numbers of CPUs; "quad speedup --help" shows how to make some`)
	}
	if c.json {
		return writeJSON(c, speedupJSON{scales})
	}
	fastest, best := map[string]float64{}, map[string]*scale{}
	for _, s := range scales {
		fastest[s.Name] = max(fastest[s.Name], s.Speedup)
		if s.Efficiency >= worthwhile && (best[s.Name] == nil || s.Speedup > best[s.Name].Speedup) {
			best[s.Name] = s
		}
	}
	timeColumn := figureColumn("time", func(n float64) string { return timespec.Short(int64(n)) }, func(s *scale) float64 { return s.Seconds })
	if c.csv {
		timeColumn.name = "seconds"
	}
	err = (&sheet[*scale]{rows: scales, columns: []column[*scale]{
		textColumn("name", func(s *scale) string { return s.Name }),
		figureColumn("cpus", whole, func(s *scale) float64 { return float64(s.CPUs) }),
		figureColumn("runs", whole, func(s *scale) float64 { return float64(s.Runs) }),
		timeColumn,
		figureColumn("cpu_hours", amount, func(s *scale) float64 { return s.CPUHours }),
		figureColumn("efficiency", percent, func(s *scale) float64 { return s.Efficiency }),
		figureColumn("speedup", func(n float64) string { return fmt.Sprintf("%.2fx", n) }, func(s *scale) float64 { return s.Speedup }),
	}, bar: func(s *scale) (float64, colour) {
		if s.Efficiency < worthwhile {
			return s.Speedup / fastest[s.Name], yellow
		}
		return s.Speedup / fastest[s.Name], green
	}}).write(c)
	for _, s := range scales {
		if s == best[s.Name] && !c.csv {
			c.say(faint, "%s is fastest on %s, among the runs that are at least %s efficient", s.Name, count(s.CPUs, "CPU"), percent(worthwhile))
		}
	}
	return err
}
