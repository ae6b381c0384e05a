package simulate

import (
	_ "embed" // the report's template
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"

	"quad/internal/timespec"
)

// Table sets replays side by side. Its first row is the header.
func Table(all []*Measures) [][]string {
	wait := func(of func(*Measures) int64) func(*Measures) string {
		return func(m *Measures) string { return timespec.Long(of(m)) }
	}
	var rows [][]string
	for _, row := range []struct {
		name  string
		value func(*Measures) string
	}{
		{"Policy", func(m *Measures) string { return string(m.Policy) }},
		{"Jobs", func(m *Measures) string { return fmt.Sprint(m.Jobs) }},
		{"Mean bounded slowdown", func(m *Measures) string { return fmt.Sprintf("%.2f", m.MeanBoundedSlowdown) }},
		{"Mean wait", wait(func(m *Measures) int64 { return int64(math.Round(m.MeanWait)) })},
		{"Median wait", wait(func(m *Measures) int64 { return m.Percentile(50) })},
		{"95th percentile", wait(func(m *Measures) int64 { return m.Percentile(95) })},
		{"Longest wait", wait(func(m *Measures) int64 { return m.MaxWait })},
		{"Utilisation", func(m *Measures) string { return fmt.Sprintf("%.2f%%", 100*m.Utilization) }},
	} {
		cells := []string{row.name}
		for _, m := range all {
			cells = append(cells, row.value(m))
		}
		rows = append(rows, cells)
	}
	return rows
}

//go:embed report.html
var reportText string

// The size of a chart's plot, in SVG units.
const plotWidth, plotHeight = 600, 240

type (
	tick struct {
		At    float64
		Label string
	}
	bar struct {
		X, Y, Width, Height float64
		Series              int
		Label               string
	}
)

// WriteReport writes a page that compares replays, and needs no other file.
func WriteReport(w io.Writer, title string, all []*Measures) error {
	page, err := template.New("report").Parse(reportText)
	if err != nil {
		return err
	}
	data := struct {
		Title                string
		Table                [][]string
		Measures             []*Measures
		Curves               []string
		WaitTicks, BandTicks []tick
		Bars                 []bar
	}{Title: title, Table: Table(all), Measures: all}
	data.Curves, data.WaitTicks = waitCurves(all)
	data.Bars, data.BandTicks = slowdownBars(all)
	return page.Execute(w, data)
}

// waitCurves plots the share of jobs started against the wait, on a log scale.
func waitCurves(all []*Measures) (curves []string, ticks []tick) {
	longest := float64(timespec.Hour)
	for _, m := range all {
		longest = max(longest, float64(m.MaxWait))
	}
	for _, m := range all {
		var points strings.Builder
		for x := 0; x <= plotWidth; x += 4 {
			wait := math.Round(math.Pow(longest, float64(x)/plotWidth))
			fmt.Fprintf(&points, "%d,%.1f ", x, plotHeight*(1-m.startedWithin(int64(wait))))
		}
		curves = append(curves, points.String())
	}
	for _, t := range []tick{{1, "1 s"}, {timespec.Minute, "1 min"}, {timespec.Hour, "1 h"}, {timespec.Day, "1 day"}, {7 * timespec.Day, "1 week"}} {
		if t.At <= longest {
			ticks = append(ticks, tick{math.Round(plotWidth * math.Log(t.At) / math.Log(longest)), t.Label})
		}
	}
	return curves, ticks
}

// slowdownBars plots the mean slowdown of each band of runtimes.
func slowdownBars(all []*Measures) (bars []bar, ticks []tick) {
	mean := func(b band) float64 { return b.slowdown / float64(max(b.jobs, 1)) }
	highest := 1.0
	for _, m := range all {
		for _, b := range m.bands {
			highest = max(highest, mean(b))
		}
	}
	group := float64(plotWidth) / float64(len(runtimeBands))
	width := group / float64(len(all)+1)
	for i, named := range runtimeBands {
		ticks = append(ticks, tick{group * (float64(i) + 0.5), named.name})
		for series, m := range all {
			height := math.Round(plotHeight * mean(m.bands[i]) / highest)
			bars = append(bars, bar{group*float64(i) + width*(float64(series)+0.5), plotHeight - height, width - 2, height, series, fmt.Sprintf("%.1f", mean(m.bands[i]))})
		}
	}
	return bars, ticks
}
