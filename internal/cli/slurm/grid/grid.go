// Package grid prints the tables of the accounting commands (sacct, sstat,
// sacctmgr, sshare and sreport): columns chosen as NAME%WIDTH, which are lined
// up under a rule or set apart by a delimiter.
package grid

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
)

const (
	maxWidth   = 10_000
	maxColumns = 1_000
)

// Fit is what becomes of text that is too wide for its column.
type Fit uint8

// Text is Marked where it is cut with a "+", Cut without one, or kept Whole.
const (
	Marked Fit = iota
	Cut
	Whole
)

// Field is one thing that a column can show of a row of type R.
type Field[R any] struct {
	// Name is its spellings, separated by commas.
	Name string
	// Heading is needed only if it is not the first spelling.
	Heading string
	// Width is the default; a negative one aligns left.
	Width int
	Fit   Fit
	// Help says what it shows or, for a field without a Value, what to ask for instead.
	Help  string
	Value func(R) string
}

func (f *Field[R]) heading() string { return cmp.Or(f.Heading, keyword.Title(f.Name)) }

// Fields is what a command can show, or the columns of one table.
type Fields[R any] []Field[R]

// Select reads a list of FIELD[%WIDTH], or ALL. The remedy tells the user where
// the fields are listed.
func (known Fields[R]) Select(format, remedy string) (Fields[R], error) {
	var columns Fields[R]
	for _, item := range slurm.List(format) {
		name, widthText, hasWidth := strings.Cut(strings.TrimSpace(item), "%")
		width, err := strconv.Atoi(widthText)
		if hasWidth && (err != nil || width < -maxWidth || width > maxWidth) {
			return nil, fmt.Errorf("%.40q has no valid width; write it like Account%%30 or Account%%-30, up to %d", item, maxWidth)
		}
		var found Fields[R]
		switch f := known.Find(name); {
		case strings.EqualFold(name, "all"):
			found = known.alphabetical()
		case f == nil:
			return nil, fmt.Errorf("Invalid field requested: %.40q; %s", name, remedy)
		case f.Value == nil:
			return nil, fmt.Errorf("Invalid field requested: %.40q; %s", name, f.Help)
		default:
			found = Fields[R]{*f}
		}
		for _, f := range found {
			if hasWidth {
				f.Width = width
			}
			columns = append(columns, f)
		}
		if len(columns) > maxColumns {
			return nil, fmt.Errorf("the format has over %d fields; name each once", maxColumns)
		}
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("the format names no field; %s", remedy)
	}
	return columns, nil
}

// Find returns the field of a name in any case, or else the first whose name it
// begins, or else nil.
func (known Fields[R]) Find(name string) *Field[R] {
	for _, matches := range []func(string, string) bool{strings.EqualFold, keyword.Abbreviates} {
		for i := range known {
			if keyword.Spells(name, known[i].Name, matches) {
				return &known[i]
			}
		}
	}
	return nil
}

// alphabetical leaves out the fields that are refused.
func (known Fields[R]) alphabetical() Fields[R] {
	shown := slices.DeleteFunc(slices.Clone(known), func(f Field[R]) bool { return f.Value == nil })
	slices.SortFunc(shown, func(a, b Field[R]) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return shown
}

// Docs describes the fields.
func (known Fields[R]) Docs() []option.Doc {
	docs := make([]option.Doc, len(known))
	for i, f := range known {
		if docs[i] = (option.Doc{Name: keyword.Title(f.Name), Text: f.Help}); f.Value == nil {
			docs[i].Support = option.Refused
		}
	}
	return docs
}
