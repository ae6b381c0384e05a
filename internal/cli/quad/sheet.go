package quad

import (
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/timespec"
)

// column is one column of a report whose lines are Rs. It has text or a figure.
type column[R any] struct {
	// name heads it in CSV, and in capitals in a table.
	name   string
	text   func(R) string
	figure func(R) float64
	// show writes a figure for people; CSV has the number. NaN is no figure.
	show func(float64) string
}

func textColumn[R any](name string, text func(R) string) column[R] {
	return column[R]{name: name, text: text}
}

func figureColumn[R any](name string, show func(float64) string, figure func(R) float64) column[R] {
	return column[R]{name: name, figure: figure, show: show}
}

// sheet is a report, as a table or as CSV.
type sheet[R any] struct {
	columns []column[R]
	rows    []R
	// bar is the length, from 0 to 1, of the bar that ends a line on a terminal.
	bar func(R) (float64, colour)
}

// declareCSV gives a command the flag --csv.
func (c *console) declareCSV(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&c.csv, "csv", false, "answer in CSV, for a spreadsheet")
	return command
}

func (s *sheet[R]) write(c *console) error {
	if c.csv {
		return s.writeCSV(c)
	}
	lines := [][]string{nil}
	for _, col := range s.columns {
		lines[0] = append(lines[0], strings.ToUpper(strings.ReplaceAll(col.name, "_", " ")))
	}
	for _, row := range s.rows {
		lines = append(lines, s.cells(row, cli.Printable, func(col column[R], n float64) string { return col.show(n) }))
	}
	widths := make([]int, len(s.columns))
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var out strings.Builder
	paint, bars := c.painter(c.Stdout), s.bar != nil && c.isTerminal(c.Stdout)
	for n, cells := range lines {
		for i, cell := range cells {
			if s.columns[i].text != nil {
				cells[i] = fmt.Sprintf("%-*s", widths[i], cell)
			} else {
				cells[i] = fmt.Sprintf("%*s", widths[i], cell)
			}
		}
		if bars && n > 0 {
			length, code := s.bar(s.rows[n-1])
			cells = append(cells, paint(code, drawBar(length)))
		}
		fmt.Fprintln(&out, strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	_, err := fmt.Fprint(c.Stdout, out.String())
	return err
}

func (s *sheet[R]) cells(row R, text func(string) string, figure func(column[R], float64) string) []string {
	cells := make([]string, len(s.columns))
	for i, col := range s.columns {
		if col.text != nil {
			cells[i] = text(col.text(row))
		} else if n := col.figure(row); !math.IsNaN(n) {
			cells[i] = figure(col, n)
		}
	}
	return cells
}

func (s *sheet[R]) writeCSV(c *console) error {
	records := [][]string{nil}
	for _, col := range s.columns {
		records[0] = append(records[0], col.name)
	}
	for _, row := range s.rows {
		records = append(records, s.cells(row, inert, func(_ column[R], n float64) string {
			return strconv.FormatFloat(math.Round(n*1e4)/1e4, 'f', -1, 64)
		}))
	}
	return csv.NewWriter(c.Stdout).WriteAll(records)
}

// inert keeps a spreadsheet from taking text for a formula.
func inert(text string) string {
	if text = cli.Printable(text); strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// drawBar is exact to an eighth of a character, and shows something for any length above zero.
func drawBar(length float64) string {
	const width = 20
	if !(length > 0) {
		return ""
	}
	eighths := max(int(math.Round(min(length, 1)*width*8)), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// orNaN is a figure that may be absent.
func orNaN(n *float64) float64 {
	if n == nil {
		return math.NaN()
	}
	return *n
}

func hours[N uint64 | float64](seconds N) float64 { return float64(seconds) / timespec.Hour }

// whole writes a figure with commas between its thousands.
func whole(n float64) string {
	text := strconv.FormatFloat(n, 'f', 0, 64)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// amount writes a figure to about three digits, or all that it has before the point.
func amount(n float64) string {
	switch {
	case n == 0 || n >= 100:
		return whole(n)
	case n >= 10:
		return fmt.Sprintf("%.1f", n)
	case n < 0.005:
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", n)
}

func percent(n float64) string { return fmt.Sprintf("%.0f%%", 100*n) }

// roughly writes a length of time in its two largest units.
func roughly(seconds int64) string {
	two := func(n int64, unit string, m int64, smaller string) string {
		if m == 0 {
			return fmt.Sprint(n, " ", unit)
		}
		return fmt.Sprint(n, " ", unit, " ", m, " ", smaller)
	}
	switch minutes := (seconds + timespec.Minute/2) / timespec.Minute; {
	case seconds < timespec.Minute:
		return fmt.Sprint(max(seconds, 0), " s")
	case minutes < 60:
		return fmt.Sprint(minutes, " min")
	case minutes < 48*60:
		return two(minutes/60, "h", minutes%60, "min")
	}
	return two(seconds/timespec.Day, "days", seconds%timespec.Day/timespec.Hour, "h")
}

func date(instant int64) string { return time.Unix(instant, 0).Format(time.DateOnly) }

// span is the flags that choose the time that a report covers.
type span struct{ since, until string }

func (s *span) declare(command *cobra.Command, usualSince string) {
	command.Flags().StringVar(&s.since, "since", usualSince, "from this `time`, such as yesterday, now-7days or 2027-03-01")
	command.Flags().StringVar(&s.until, "until", "now", "up to this `time`")
}

func (s *span) parse() (since, until int64, err error) {
	now := time.Now()
	if since, err = timespec.ParseInstant(s.since, now, timespec.Past); err != nil {
		return 0, 0, fmt.Errorf("--since: %w", err)
	}
	if until, err = timespec.ParseInstant(s.until, now, timespec.Past); err != nil {
		return 0, 0, fmt.Errorf("--until: %w", err)
	}
	if since >= until {
		return 0, 0, fmt.Errorf("--since, %s, is not before --until, %s", timespec.Format(since), timespec.Format(until))
	}
	return since, until, nil
}
