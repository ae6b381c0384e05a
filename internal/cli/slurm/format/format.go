// Package format prints the tables of squeue and sinfo: it reads their -o, -O
// and --sort values against a table of columns, and lays out and sorts rows.
package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
)

const (
	// namedWidth is the width of a -O field that gives none.
	namedWidth = 20
	maxWidth   = 10_000
)

// Traits is a set of facts about a column. Each command defines its own.
type Traits uint8

// Column is one field of a row of type R. It needs Text, Number or both.
type Column[R any] struct {
	// Letter is the column's name in -o, if it has one.
	Letter byte
	// Name is its name in -O, in any case. Commas separate other spellings.
	Name   string
	Header string
	Help   string
	Traits Traits
	// Text is what a cell shows. Without it, a cell shows Number.
	Text func(*R) string
	// Number is what rows are sorted by. Without it, they are sorted by Text.
	Number func(*R) int64
	// Hosts sorts by Text as host names are sorted: n2 before n10.
	Hosts bool
}

// Fixed is a column for a thing that Quad does not have. It shows what Slurm
// shows where the thing is not used.
func Fixed[R any](letter byte, name, header, text string) Column[R] {
	return Column[R]{Letter: letter, Name: name, Header: header, Text: func(*R) string { return text }}
}

// Cell is the column's text for a row, before it is fitted to a width.
func (c *Column[R]) Cell(row *R) string {
	if c.Text == nil {
		return strconv.FormatInt(c.Number(row), 10)
	}
	return c.Text(row)
}

// Columns is all the fields of a command.
type Columns[R any] []Column[R]

func (all Columns[R]) lettered(letter byte) *Column[R] {
	for i := range all {
		if letter != 0 && all[i].Letter == letter {
			return &all[i]
		}
	}
	return nil
}

func (all Columns[R]) named(name string) *Column[R] {
	for i := range all {
		for spelling := range strings.SplitSeq(all[i].Name, ",") {
			if name != "" && strings.EqualFold(spelling, name) {
				return &all[i]
			}
		}
	}
	return nil
}

// Docs describes the columns. It needs no row.
func (all Columns[R]) Docs() []option.Doc {
	docs := make([]option.Doc, len(all))
	for i, c := range all {
		names := slurm.List(c.Name)
		if c.Letter != 0 {
			names = slices.Insert(names, 0, "%"+string(c.Letter))
		}
		if docs[i] = (option.Doc{Name: strings.Join(names, ", "), Text: c.Help}); c.Help == "" {
			docs[i].Text = fmt.Sprintf("always %q", c.Cell(nil))
		}
	}
	return docs
}

// Field is a column as a format asks for it.
type Field[R any] struct {
	*Column[R]
	// width is zero for as wide as the text.
	width  int
	right  bool
	suffix string
}

// Layout is what a line is made of.
type Layout[R any] struct {
	prefix string
	Fields []Field[R]
}

// Traits is the traits of all the layout's columns together.
func (l Layout[R]) Traits() (traits Traits) {
	for _, f := range l.Fields {
		traits |= f.Traits
	}
	return traits
}

// addText appends text that every line shows as it is.
func (l *Layout[R]) addText(text string) {
	if n := len(l.Fields); n > 0 {
		l.Fields[n-1].suffix += text
	} else {
		l.prefix += text
	}
}

// readWidth reads "[.][WIDTH]" from the start of text, and returns the rest.
func (f *Field[R]) readWidth(text string) (rest string, err error) {
	text, f.right = strings.CutPrefix(text, ".")
	rest = strings.TrimLeft(text, "0123456789")
	if digits := text[:len(text)-len(rest)]; digits != "" {
		if f.width, err = strconv.Atoi(digits); err != nil || f.width > maxWidth {
			return "", fmt.Errorf("a width of %.20s is too large; the most is %d", digits, maxWidth)
		}
	}
	return rest, nil
}

// everything shows each column that has a letter: a to z, then A to Z.
func (all Columns[R]) everything() Layout[R] {
	var layout Layout[R]
	for _, letter := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		if c := all.lettered(letter); c != nil {
			if len(layout.Fields) > 0 {
				layout.addText("|")
			}
			layout.Fields = append(layout.Fields, Field[R]{Column: c})
		}
	}
	return layout
}

// Spec is the value of -o or, with ByName, of -O. The zero Spec is neither.
type Spec struct {
	Text   string
	ByName bool
}

// Layout reads a format.
func (all Columns[R]) Layout(spec Spec) (Layout[R], error) {
	switch {
	case strings.EqualFold(spec.Text, "%all") || (spec.ByName && strings.EqualFold(spec.Text, "all")):
		return all.everything(), nil
	case spec.ByName:
		return all.parseNames(spec.Text)
	}
	return all.parseLetters(spec.Text)
}

// parseLetters reads text in which "%[.][WIDTH]LETTER" stands for a field.
func (all Columns[R]) parseLetters(text string) (layout Layout[R], err error) {
	var literal strings.Builder
	for {
		before, after, _ := strings.Cut(text, "%")
		if after == "" {
			layout.addText(literal.String() + text)
			return layout, nil
		}
		literal.WriteString(before)
		if after[0] == '%' {
			literal.WriteByte('%')
			text = after[1:]
			continue
		}
		var f Field[R]
		if text, err = f.readWidth(strings.TrimPrefix(after, "-")); err != nil {
			return layout, err
		}
		if text != "" {
			f.Column = all.lettered(text[0])
		}
		if f.Column == nil {
			return layout, fmt.Errorf("Invalid format specification: there is no field at %.12q; write fields like %%i or %%.10P, and a percent sign as %%%%", "%"+after)
		}
		layout.addText(literal.String())
		literal.Reset()
		layout.Fields, text = append(layout.Fields, f), text[1:]
	}
}

// parseNames reads a list of "NAME[:[.][WIDTH][SUFFIX]]".
func (all Columns[R]) parseNames(list string) (layout Layout[R], err error) {
	for _, item := range slurm.List(list) {
		name, shape, shaped := strings.Cut(item, ":")
		f := Field[R]{Column: all.named(strings.TrimSpace(name))}
		if f.Column == nil {
			return layout, fmt.Errorf("Invalid format specification: there is no field %.40q; --helpFormat lists them", name)
		}
		if !shaped {
			f.width = namedWidth
		} else if f.suffix, err = f.readWidth(shape); err != nil {
			return layout, err
		}
		layout.Fields = append(layout.Fields, f)
	}
	return layout, nil
}
