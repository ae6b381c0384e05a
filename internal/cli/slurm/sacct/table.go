package sacct

import (
	"cmp"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/grid"
)

const (
	defaultFormat = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	briefFormat   = "JobID,State,ExitCode"
	longFormat    = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize," +
		"MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages," +
		"MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode," +
		"AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy," +
		"MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite," +
		"ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask," +
		"TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot," +
		"TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)

// format is the list of fields that the options and SACCT_FORMAT ask for.
func (l *listing) format() string {
	formats := l.formats
	if l.brief {
		formats = append(formats, briefFormat)
	}
	if l.long {
		formats = append(formats, longFormat)
	}
	return cmp.Or(strings.Join(formats, ","), l.p.Getenv("SACCT_FORMAT"), defaultFormat)
}

// columns reads a format, and notes the parts of a job that its fields need.
func columns(format string, known []field, parts *api.Parts) (grid.Fields[*row], error) {
	all := make(grid.Fields[*row], len(known), len(known)+len(formerFields))
	for i := range known {
		f := &known[i]
		if all[i] = (grid.Field[*row]{Name: f.name, Width: f.width, Value: f.cell}); f.traits&figure != 0 {
			all[i].Fit = grid.Whole
		} else if f.traits&instant != 0 {
			all[i].Fit = grid.Cut
		}
	}
	for _, former := range formerFields {
		all = append(all, grid.Field[*row]{Name: former.name, Help: "Slurm dropped it, so use " + former.now})
	}
	chosen, err := all.Select(format, "see --helpformat")
	for _, c := range chosen {
		needs := known[slices.IndexFunc(known, func(f field) bool { return f.name == c.Name })].traits
		parts.Shape = parts.Shape || needs&needsShape != 0
		parts.Launch = parts.Launch || needs&needsLaunch != 0
		parts.Details = parts.Details || needs&needsDetails != 0
	}
	return chosen, err
}

func alphabetical(list []field) []field {
	return slices.SortedFunc(slices.Values(list), func(a, b field) int {
		return strings.Compare(strings.ToLower(a.name), strings.ToLower(b.name))
	})
}

// printTable prints the rows that eachRow hands over, once the request has the
// parts that the format needs.
func (l *listing) printTable(format string, known []field, eachRow func(func(*row) error) error) error {
	chosen, err := columns(format, known, l.request.Parts)
	if err != nil {
		return err
	}
	t := grid.NewTable(l.p.Stdout, chosen, l.style)
	if err := eachRow(t.Add); err != nil {
		return err
	}
	return t.Flush()
}
