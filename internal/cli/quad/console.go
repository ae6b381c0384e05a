package quad

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"quad/internal/cli"
)

// console is the process, and how one subcommand was asked to answer.
type console struct {
	*cli.Process
	json, csv bool
}

// colour is a terminal's code for one. Every code has two digits, so that cells
// of different colours take the same room in a table.
type colour string

const (
	plain  colour = "39"
	bold   colour = "01"
	faint  colour = "02"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// isTerminal reports whether w is a terminal that takes control sequences.
func (c *console) isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && c.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))
}

// painter returns a function that colours text bound for w, if w should have colour.
func (c *console) painter(w io.Writer) func(colour, string) string {
	if c.Getenv("NO_COLOR") != "" || !c.isTerminal(w) {
		return func(_ colour, text string) string { return text }
	}
	return func(code colour, text string) string { return "\x1b[" + string(code) + "m" + text + "\x1b[0m" }
}

// say tells the user something, on standard error.
func (c *console) say(code colour, format string, args ...any) {
	fmt.Fprintln(c.Stderr, c.painter(c.Stderr)(code, "quad: "+cli.Printable(fmt.Sprintf(format, args...))))
}

func writeJSON[Document any](c *console, document Document) error {
	encoder := json.NewEncoder(c.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// table lines up columns on standard output. The second column has colour.
type table struct {
	out   *bufio.Writer
	cells *tabwriter.Writer
	paint func(colour, string) string
}

func (c *console) newTable(heading ...string) *table {
	t := &table{out: bufio.NewWriter(c.Stdout), paint: c.painter(c.Stdout)}
	t.cells = tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	t.add(plain, heading...)
	return t
}

func (t *table) add(code colour, cells ...string) {
	for i, cell := range cells {
		if cells[i] = cli.Printable(cell); cell == "" {
			cells[i] = "-"
		}
	}
	cells[1] = t.paint(code, cells[1])
	fmt.Fprintln(t.cells, strings.Join(cells, "\t"))
}

func (t *table) flush() error {
	if err := t.cells.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

// shorten cuts a long ID or name, which would push the rest of its line off the screen.
func shorten(text string) string {
	const most = 32
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// count writes "1 job" or "2 jobs".
func count[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
