package sacct

import (
	"cmp"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/describe"
	"quad/internal/job"
)

// LiveTable is sacct's table for steps that are still running, which shows what
// they have used so far.
type LiveTable struct{ settings settings }

// liveFields leaves out the fields that only a job has.
func liveFields() []field {
	return slices.DeleteFunc(fields(), func(f field) bool { return f.traits&onBoth == onJob })
}

// LiveFieldDocs describes the fields of a LiveTable.
func LiveFieldDocs() []option.Doc { return fieldDocs(liveFields()) }

// LiveOptions returns the options that shape a LiveTable.
func LiveOptions() option.Table[LiveTable] {
	shared := slices.DeleteFunc(outputOptions(), func(o option.Option[settings]) bool {
		return !slices.Contains([]string{"format", "noheader", "parsable", "parsable2", "noconvert"}, o.Long)
	})
	return option.Embed(nil, shared, func(t *LiveTable) *settings { return &t.settings })
}

// PrintLiveFields lists the names of a LiveTable's fields.
func PrintLiveFields(p *cli.Process) { printWords(p, fieldNames(liveFields())) }

// Print shows the steps that pick returns for each started job among jobs. The
// format is for when the options give none.
func (t *LiveTable) Print(p *cli.Process, format string, jobs []*job.Ref, pick func(*job.Job) []describe.Step) error {
	l := &listing{p: p, settings: &t.settings, request: &api.ListJobsRequest{
		Filter: &api.Filter{Jobs: jobs, States: describe.StatesWithSteps()}, Parts: &api.Parts{Steps: true},
	}}
	r := &row{listing: l}
	return l.printTable(cmp.Or(strings.Join(l.formats, ","), format), liveFields(), func(each func(*row) error) error {
		return l.eachJob(func(j *job.Job) error {
			for _, step := range pick(j) {
				r.setStep(step)
				r.usage = step.Sample
				if err := each(r); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
