package grid

import (
	"cmp"
	"io"
	"strings"
	"unicode/utf8"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
)

// bufferSize is how much output is gathered for one write.
const bufferSize = 64 << 10

// Style is how a table is laid out. The zero Style lines up columns under headings.
type Style struct {
	NoHeader bool
	// Parsable cuts and pads nothing, and puts the delimiter between cells. With
	// Terminated, it follows the last cell too.
	Parsable, Terminated bool
	// Delimiter is "|" if nil.
	Delimiter *string
}

// Options returns the options that set a Style.
func Options() option.Table[Style] {
	return option.Table[Style]{
		{Long: "noheader", Short: 'n', Help: "no heading", Set: func(s *Style, _ string) error { s.NoHeader = true; return nil }},
		{Long: "parsable", Short: 'p', Help: `end each field with "|", and cut nothing`,
			Set: func(s *Style, _ string) error { s.Parsable, s.Terminated = true, true; return nil }},
		{Long: "parsable2", Short: 'P', Help: `separate fields with "|", and cut nothing`,
			Set: func(s *Style, _ string) error { s.Parsable, s.Terminated = true, false; return nil }},
	}
}

// Table prints rows as they come, in large writes.
type Table[R any] struct {
	out       io.Writer
	columns   Fields[R]
	style     Style
	delimiter string
	text      []byte
}

// NewTable begins a table with its headings. Nothing is written until there are
// many rows, or Flush is called.
func NewTable[R any](out io.Writer, columns Fields[R], style Style) *Table[R] {
	t := &Table[R]{out: out, columns: columns, style: style, delimiter: "|"}
	if style.Delimiter != nil {
		t.delimiter = *style.Delimiter
	}
	if style.NoHeader {
		return t
	}
	for i, c := range columns {
		t.addCell(i, c.heading(), Cut)
	}
	if !style.Parsable {
		for i, c := range columns {
			t.addCell(i, strings.Repeat("-", cmp.Or(max(c.Width, -c.Width), len(c.heading()))), Cut)
		}
	}
	return t
}

// Print prints a whole table.
func Print[R any](out io.Writer, columns Fields[R], style Style, rows []R) error {
	t := NewTable(out, columns, style)
	for _, row := range rows {
		if err := t.Add(row); err != nil {
			return err
		}
	}
	return t.Flush()
}

// Add lays out one row, and keeps no reference to it.
func (t *Table[R]) Add(row R) error {
	for i := range t.columns {
		c := &t.columns[i]
		t.addCell(i, cli.Printable(c.Value(row)), c.Fit)
	}
	if len(t.text) < bufferSize {
		return nil
	}
	return t.Flush()
}

// Flush writes the lines gathered so far.
func (t *Table[R]) Flush() error {
	_, err := t.out.Write(t.text)
	t.text = t.text[:0]
	return err
}

// addCell adds the text of column i, and after the last column ends the line.
func (t *Table[R]) addCell(i int, text string, fit Fit) {
	last := i == len(t.columns)-1
	if !t.style.Parsable {
		t.text = append(appendAligned(t.text, text, t.columns[i].Width, fit), ' ')
	} else if t.text = append(t.text, text...); !last || t.style.Terminated {
		t.text = append(t.text, t.delimiter...)
	}
	if last {
		t.text = append(t.text, '\n')
	}
}

// appendAligned pads or cuts text to a width. Zero leaves it as it is.
func appendAligned(line []byte, text string, width int, fit Fit) []byte {
	size := max(width, -width)
	spare := size - utf8.RuneCountInString(text)
	switch {
	case size == 0 || (spare < 0 && fit == Whole):
		return append(line, text...)
	case spare < 0 && fit == Cut:
		return append(line, firstRunes(text, size)...)
	case spare < 0:
		return append(append(line, firstRunes(text, size-1)...), '+')
	case width < 0:
		return slurm.AppendSpaces(append(line, text...), spare)
	}
	return append(slurm.AppendSpaces(line, spare), text...)
}

func firstRunes(text string, n int) string {
	for at := range text {
		if n == 0 {
			return text[:at]
		}
		n--
	}
	return text
}
