package quad

import (
	"slices"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/timespec"
)

// notice is how long before its term ends a condo's report says so.
const notice = 90 * timespec.Day

type condoLine struct {
	Name           string     `json:"name"`
	Workspace      string     `json:"workspace"`
	Partition      string     `json:"partition"`
	Feature        string     `json:"feature"`
	Users          []string   `json:"users"`
	Nodes          uint32     `json:"nodes"`
	CPUs           uint32     `json:"cpus"`
	GPUs           uint32     `json:"gpus"`
	Start          *time.Time `json:"start"`
	End            *time.Time `json:"end"`
	Jobs           uint64     `json:"jobs"`
	EntitledHours  float64    `json:"entitled_cpu_hours"`
	UsedHours      float64    `json:"used_cpu_hours"`
	UsedGPUHours   float64    `json:"used_gpu_hours"`
	LentHours      float64    `json:"lent_cpu_hours"`
	LongestWait    int64      `json:"longest_wait_seconds"`
	LongestWaitJob uint64     `json:"longest_wait_job"`
	CapitalCost    float64    `json:"capital_cost"`
	OperatingCost  float64    `json:"operating_cost"`
}

type condosJSON struct {
	Since   *time.Time   `json:"since"`
	Until   *time.Time   `json:"until"`
	Promise int64        `json:"promise_seconds"`
	Condos  []*condoLine `json:"condos"`
}

func newCondoLine(a *api.CondoAccount) *condoLine {
	c := a.Condo
	return &condoLine{
		Name: c.Name, Workspace: c.Workspace, Partition: c.Partition, Feature: c.Feature, Users: append([]string{}, c.Users...),
		Nodes: c.Nodes, CPUs: a.Entitlement.GetCpus(), GPUs: a.Entitlement.GetGpus(), Start: instantJSON(c.Start), End: instantJSON(c.End), Jobs: a.Jobs,
		EntitledHours: hours(a.EntitledCpuSeconds), UsedHours: hours(a.UsedCpuSeconds), UsedGPUHours: hours(a.UsedGpuSeconds), LentHours: hours(a.LentCpuSeconds),
		LongestWait: a.LongestWait, LongestWaitJob: a.LongestWaitJob, CapitalCost: a.CapitalCost, OperatingCost: a.OperatingCost,
	}
}

func (c *console) reportCondos(period *span, names []string) error {
	since, until, err := period.parse()
	if err != nil {
		return err
	}
	report, err := client.Call(c.Client(), api.GetCondoReport, &api.CondoReportRequest{Since: since, Until: until})
	if err != nil {
		return err
	}
	lines := []*condoLine{}
	for _, a := range report.Condos {
		if len(names) == 0 || slices.Contains(names, a.Condo.Name) {
			lines = append(lines, newCondoLine(a))
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(lines, func(l *condoLine) bool { return l.Name == name }) {
			return noSuchCondo(name)
		}
	}
	switch {
	case c.json:
		return writeJSON(c, condosJSON{instantJSON(since), instantJSON(until), report.Promise, lines})
	case c.csv:
		return condoSheet(lines, "longest_wait_seconds").write(c)
	case len(lines) == 0:
		c.say(faint, `no condos; an administrator records one with "quad condo add"`)
		return nil
	}
	c.say(faint, "CPU hours and costs from %s to %s; a job within an entitlement starts within %s", date(since), date(until), roughly(report.Promise))
	err = condoSheet(lines, "longest_wait").write(c)
	for _, l := range lines {
		if l.LongestWait > report.Promise {
			c.say(yellow, "job %d of %s waited %s, which takes in any wait for the owner's own jobs to leave room", l.LongestWaitJob, l.Name, roughly(l.LongestWait))
		}
		if l.End == nil {
			continue
		}
		if left := l.End.Unix() - report.Now; left <= 0 {
			c.say(yellow, "the term of %s has ended, and %s has open access", l.Name, l.Workspace)
		} else if left <= notice {
			c.say(yellow, "the term of %s ends in %s, and %s then has open access", l.Name, roughly(left), l.Workspace)
		}
	}
	return err
}

func condoSheet(lines []*condoLine, waitHeading string) *sheet[*condoLine] {
	type line = *condoLine
	return &sheet[line]{rows: lines, columns: []column[line]{
		textColumn("condo", func(l line) string { return l.Name }),
		textColumn("owner", func(l line) string { return l.Workspace }),
		figureColumn("nodes", whole, func(l line) float64 { return float64(l.Nodes) }),
		textColumn("ends", func(l line) string {
			if l.End == nil {
				return "never"
			}
			return date(l.End.Unix())
		}),
		figureColumn("entitled", amount, func(l line) float64 { return l.EntitledHours }),
		figureColumn("used", amount, func(l line) float64 { return l.UsedHours }),
		figureColumn("lent", amount, func(l line) float64 { return l.LentHours }),
		figureColumn("gpu_hours", amount, func(l line) float64 { return l.UsedGPUHours }),
		figureColumn(waitHeading, func(n float64) string { return roughly(int64(n)) }, func(l line) float64 { return float64(l.LongestWait) }),
		figureColumn("capital", whole, func(l line) float64 { return l.CapitalCost }),
		figureColumn("operating", whole, func(l line) float64 { return l.OperatingCost }),
	}, bar: func(l line) (float64, colour) { return l.UsedHours / l.EntitledHours, cyan }}
}
