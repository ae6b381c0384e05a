package format

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"
	"unicode/utf8"

	"quad/internal/cli"
	"quad/internal/cli/slurm"
)

// A table's lines are kept in blocks, so that it grows without being copied.
const (
	firstBlock = 4 << 10
	fullBlock  = 64 << 10
)

// Table collects the lines of a listing. It keeps no row, so the caller may
// change or drop each one once it is added.
type Table[R any] struct {
	layout  Layout[R]
	order   Order[R]
	lines   []line
	block   []byte
	scratch []byte
}

// line is a row's sort key followed by its text.
type line struct {
	data             []byte
	keySize, arrival int32
}

// NewTable returns an empty table.
func NewTable[R any](layout Layout[R], order Order[R]) *Table[R] {
	return &Table[R]{layout: layout, order: order, block: make([]byte, 0, firstBlock)}
}

// Add lays out one row.
func (t *Table[R]) Add(row *R) {
	data := t.order.appendKey(t.scratch[:0], row)
	keySize := len(data)
	data = append(data, t.layout.prefix...)
	for i := range t.layout.Fields {
		f := &t.layout.Fields[i]
		data = f.appendCell(data, cli.Printable(f.Cell(row)))
	}
	data = append(data, '\n')
	t.scratch = data

	if len(data) > cap(t.block)-len(t.block) {
		t.block = make([]byte, 0, max(fullBlock, len(data)))
	}
	start := len(t.block)
	t.block = append(t.block, data...)
	t.lines = append(t.lines, line{t.block[start:], int32(keySize), int32(len(t.lines))})
}

// Write prints the lines in order; those that sort alike stay as they came.
func (t *Table[R]) Write(w io.Writer, header bool) error {
	slices.SortFunc(t.lines, func(a, b line) int {
		return cmp.Or(bytes.Compare(a.data[:a.keySize], b.data[:b.keySize]), int(a.arrival-b.arrival))
	})
	out := bufio.NewWriterSize(w, cap(t.block))
	if header {
		text := []byte(t.layout.prefix)
		for _, f := range t.layout.Fields {
			text = f.appendCell(text, f.Header)
		}
		_, _ = out.Write(append(text, '\n')) // Flush reports any failure
	}
	for _, l := range t.lines {
		_, _ = out.Write(l.data[l.keySize:])
	}
	return out.Flush()
}

// appendCell cuts or pads text to the field's width in characters.
func (f *Field[R]) appendCell(data []byte, text string) []byte {
	padding := 0
	if f.width > 0 {
		padding = f.width - utf8.RuneCountInString(text)
	}
	for ; padding < 0; padding++ {
		_, size := utf8.DecodeLastRuneInString(text)
		text = text[:len(text)-size]
	}
	if f.right {
		data = append(slurm.AppendSpaces(data, padding), text...)
	} else {
		data = slurm.AppendSpaces(append(data, text...), padding)
	}
	return append(data, f.suffix...)
}
