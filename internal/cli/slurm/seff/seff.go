// Package seff is the seff command: how much of what a job was given it used.
package seff

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
	"quad/internal/timespec"
)

// Command is seff.
var Command = cli.Command{Name: "seff", Summary: "Show how well a job used its CPUs, memory and GPUs", Run: run, Reference: reference}

const mib = 1 << 20

func syntax() *slurm.Syntax[struct{}] {
	return &slurm.Syntax[struct{}]{
		Usage: `Usage: seff JOB...

Show how much of its CPUs, memory and GPUs a job used, and why it was ended if it was.
JOB is a job (12), an array task (12_3), or an array, for each of its tasks.`,
		Options: option.Table[struct{}]{
			{Long: "debug", Short: 'd', Refuse: `the raw figures come from "sacct -l -j JOB"`},
		},
	}
}

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Arguments", Entries: []option.Doc{{Name: "JOB...", Text: "jobs, array tasks or whole arrays, each with its steps"}}},
		{Title: "Options", Entries: syntax().Options.Docs()},
	}
}

func run(p *cli.Process) error {
	operands, err := syntax().Parse(p, &struct{}{})
	if err != nil {
		return err
	}
	refs, err := job.ParseRefs(strings.Join(operands, " "))
	if err != nil {
		return err
	}
	if len(refs) == 0 {
		return errors.New("no job is named; give its ID, as in: seff 12")
	}
	out := bufio.NewWriter(p.Stdout)
	var missing []error
	reports := 0
	for _, ref := range refs {
		request := &api.ListJobsRequest{
			Filter: &api.Filter{Jobs: []*job.Ref{ref}}, Scope: api.ListJobsRequest_HISTORY,
			Parts: &api.Parts{Shape: true, Details: true, Steps: true},
		}
		before, cluster := reports, ""
		err := p.Client().EachPage(request, func(page *api.JobPage) error {
			if page.Cluster != "" {
				cluster = page.Cluster
			}
			for _, j := range page.Jobs {
				if reports++; reports > 1 {
					fmt.Fprintln(out)
				}
				report(out, j, cluster)
			}
			return out.Flush()
		})
		if err != nil {
			return err
		}
		if reports == before {
			missing = append(missing, fmt.Errorf("Job not found: %s; sacct lists your jobs", ref.Label()))
		}
	}
	return errors.Join(missing...)
}

// report keeps the labels of Slurm's seff, which people and scripts look for.
func report(w io.Writer, j *job.Job, cluster string) {
	fmt.Fprintf(w, "Job ID: %d\n", j.Id)
	if j.ArrayId != 0 {
		fmt.Fprintf(w, "Array Job ID: %s\n", j.Label())
	}
	fmt.Fprintf(w, "Cluster: %s\n", cluster)
	fmt.Fprintf(w, "User/Group: %s/%s\n", cli.Printable(j.Spec.User), cli.Printable(j.Spec.Details.GetGroup()))
	if j.State.Ended() {
		fmt.Fprintf(w, "State: %s (exit code %d)\n", j.State, j.Result.GetExitCode())
	} else {
		fmt.Fprintf(w, "State: %s\n", j.State)
	}
	if why := whyEnded(j); why != "" {
		fmt.Fprintf(w, "Ended because: %s\n", cli.Printable(why))
	}
	totals := j.Totals()
	if totals.GetCpus() == 1 {
		fmt.Fprintln(w, "Cores: 1")
	} else {
		fmt.Fprintf(w, "Nodes: %d\nCores per node: %.4g\n", totals.GetNodes(), ratio(float64(totals.GetCpus()), float64(totals.GetNodes())))
	}
	if totals.GetGpus() > 0 {
		fmt.Fprintf(w, "GPUs: %d\n", totals.Gpus)
	}
	switch {
	case !j.State.Ended():
		fmt.Fprintf(w, "Efficiency not available for jobs in the %s state.\n", j.State)
	case j.StartedAt == 0:
		fmt.Fprintln(w, "Efficiency not available: the job never started.")
	case j.Usage() == nil:
		fmt.Fprintln(w, "Efficiency not available: the job's node reported no figures.")
	default:
		reportUse(w, j, totals)
	}
}

func whyEnded(j *job.Job) string {
	if signal := j.Result.GetSignal(); signal != 0 && j.Explanation() == "" {
		return fmt.Sprintf("its script was killed by signal %d", signal)
	}
	return j.Explanation()
}

func reportUse(w io.Writer, j *job.Job, totals *job.Totals) {
	usage, elapsed := j.Usage(), j.Elapsed(j.EndedAt)
	used, offered := float64(usage.UserMicros+usage.SystemMicros)/1e6, elapsed*int64(totals.Cpus)
	fmt.Fprintf(w, "CPU Utilized: %s\n", timespec.Long(int64(used+0.5)))
	fmt.Fprintf(w, "CPU Efficiency: %.2f%% of %s core-walltime\n", 100*ratio(used, float64(offered)), timespec.Long(offered))
	fmt.Fprintf(w, "Job Wall-clock time: %s\n", timespec.Long(elapsed))

	peak, remark := peakMemory(j)
	memory := float64(totals.Memory) * mib
	count, basis := totals.Nodes, "node"
	switch j.Spec.Shape.GetMemoryBasis() {
	case job.MemoryBasis_PER_CPU:
		count, basis = totals.Cpus, "core"
	case job.MemoryBasis_PER_GPU:
		count, basis = totals.Gpus, "GPU"
	}
	fmt.Fprintf(w, "Memory Utilized: %s%s\n", size(peak), remark)
	fmt.Fprintf(w, "Memory Efficiency: %.2f%% of %s (%s/%s)\n", 100*ratio(peak, memory), size(memory), size(ratio(memory, float64(count))), basis)

	if totals.Gpus > 0 {
		reportGPUs(w, usage, elapsed*int64(totals.Gpus))
	}
}

// peakMemory is the most bytes that the script or any one step held. Only the
// largest task of a step is known, so every task counts as that large.
func peakMemory(j *job.Job) (bytes float64, remark string) {
	bytes = float64(j.Usage().PeakBytes)
	for step := range describe.Steps(j) {
		if all := float64(step.Result.GetUsage().GetPeakBytes()) * float64(step.Tasks); all > bytes {
			bytes, remark = all, " (estimated maximum)"
		}
	}
	return bytes, remark
}

func reportGPUs(w io.Writer, usage *job.Usage, offered int64) {
	if usage.GpuBusyMicros == 0 && usage.GpuPeakBytes == 0 {
		fmt.Fprintln(w, "GPU Efficiency: no use was recorded")
		return
	}
	used := float64(usage.GpuBusyMicros) / 1e6
	fmt.Fprintf(w, "GPU Utilized: %s\n", timespec.Long(int64(used+0.5)))
	fmt.Fprintf(w, "GPU Efficiency: %.2f%% of %s GPU-walltime\n", 100*ratio(used, float64(offered)), timespec.Long(offered))
	fmt.Fprintf(w, "GPU Memory Utilized: %s\n", size(float64(usage.GpuPeakBytes)))
}

// ratio is zero when there is nothing to divide by.
func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

// size writes bytes as seff does: "512.00 MB", "1.50 GB".
func size(bytes float64) string {
	const units = "MGTP"
	amount, unit := bytes/mib, 0
	for amount >= 1024 && unit < len(units)-1 {
		amount /= 1024
		unit++
	}
	return fmt.Sprintf("%.2f %cB", amount, units[unit])
}
