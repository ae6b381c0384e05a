package grid

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func known() Fields[string] {
	same := func(row string) string { return row }
	return Fields[string]{
		{Name: "Names", Width: 4, Value: same},
		{Name: "Name,Title", Heading: "Called", Width: -6, Value: same},
		{Name: "Count", Width: 3, Fit: Whole, Value: same},
		{Name: "Gone", Help: "use Count"},
	}
}

func TestTables(t *testing.T) {
	for _, test := range []struct {
		format string
		style  Style
		want   string
	}{
		{"nam,NAME,c", Style{}, "Name Called Cou \n---- ------ --- \nab?+ ab?de  ab?de \n"},
		{"title%2", Style{NoHeader: true}, "a+ \n"},
		{"all", Style{Parsable: true}, "Count|Called|Names\nab?de|ab?de|ab?de\n"},
		{"count,", Style{Parsable: true, Terminated: true, Delimiter: new(";")}, "Count;\nab?de;\n"},
		{"gone", Style{}, `Invalid field requested: "gone"; use Count`},
		{"other", Style{}, `Invalid field requested: "other"; see help`},
		{",", Style{}, "the format names no field; see help"},
	} {
		var got strings.Builder
		columns, err := known().Select(test.format, "see help")
		if err == nil {
			err = Print(&got, columns, test.style, []string{"ab\x1bde"})
		}
		if err != nil {
			got.WriteString(err.Error())
		}
		if got.String() != test.want {
			t.Errorf("%s gives %q, want %q", test.format, got.String(), test.want)
		}
	}
}

func TestTextFillsItsColumnExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, width := rapid.String().Draw(t, "text"), rapid.IntRange(1, 80).Draw(t, "width")
		for _, signed := range []int{width, -width} {
			if cell := appendAligned(nil, text, signed, Marked); utf8.RuneCount(cell) != width || !utf8.Valid(cell) {
				t.Fatalf("%q at %d is %q", text, signed, cell)
			}
		}
	})
}

func FuzzSelect(f *testing.F) {
	f.Add("name%-20,ALL")
	f.Fuzz(func(t *testing.T, text string) {
		if columns, err := known().Select(text, ""); err == nil && (len(columns) == 0 || len(columns) > maxColumns) {
			t.Errorf("%q gives %d columns", text, len(columns))
		}
	})
}
