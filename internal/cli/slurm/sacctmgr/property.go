package sacctmgr

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/resource"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// label is how a property is named and shown.
type label struct {
	// name is its spellings, of which a dump uses the first.
	name    string
	heading string
	width   int
	help    string
}

// property is one setting of a T. The one entry serves format=, where, set,
// dump and load.
type property[T any] struct {
	label
	get func(*T) string
	set func(*T, string) error
	// dump gives its value in a file. It is nil for one that files leave out.
	dump func(*T) string
	// lacking means that Quad has no such setting, and help says why.
	lacking bool
}

// fields makes columns of properties, which are empty in a row that has no T.
func fields[T, R any](properties []property[T], of func(R) *T) grid.Fields[R] {
	list := make(grid.Fields[R], len(properties))
	for i, p := range properties {
		list[i] = grid.Field[R]{Name: p.name, Heading: p.heading, Width: p.width, Value: func(row R) string {
			if subject := of(row); subject != nil {
				return p.get(subject)
			}
			return ""
		}}
	}
	return list
}

func keys[T any](properties []property[T]) keyword.Vocabulary[func(*T, string) error] {
	words := make(keyword.Vocabulary[func(*T, string) error], len(properties))
	for i, p := range properties {
		words[i] = keyword.Word[func(*T, string) error]{Name: p.name, Help: p.help, Refused: p.lacking, Meaning: p.set}
	}
	return words
}

// setters is keys for making changes, where a lacking property judges the value.
func setters[T, Whole any](properties []property[T], part func(Whole) *T) keyword.Vocabulary[func(Whole, string) error] {
	words := make(keyword.Vocabulary[func(Whole, string) error], len(properties))
	for i, p := range properties {
		words[i].Name, words[i].Meaning = p.name, func(whole Whole, value string) error { return p.set(part(whole), value) }
	}
	return words
}

func apply[Whole any](keys keyword.Vocabulary[func(Whole, string) error], whole Whole, assignments []assignment) error {
	for _, a := range assignments {
		set, err := keys.Find(a.key, "key")
		if err != nil {
			return err
		}
		if err := set(whole, a.value); err != nil {
			return fmt.Errorf("%s: %w", a.key, err)
		}
	}
	return nil
}

// made returns a part of a record, which it makes if there is none.
func made[T any](part **T) *T {
	if *part == nil {
		*part = new(T)
	}
	return *part
}

// clears reports whether a value takes a setting away.
func clears(value string) bool {
	return value == "" || value == "-1" || strings.EqualFold(value, "unlimited") || strings.EqualFold(value, "infinite")
}

// lacking is a setting of Slurm's that Quad has only one value for.
func lacking[T any](l label, always string) property[T] {
	return property[T]{label: l, lacking: true, get: func(*T) string { return always }, set: func(_ *T, value string) error {
		if clears(value) || value == "0" || strings.EqualFold(value, always) {
			return nil
		}
		return fmt.Errorf("not supported: %s", l.help)
	}}
}

func parseCount(value string) (*uint32, error) {
	if clears(value) {
		return nil, nil
	}
	n, err := strconv.ParseUint(value, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not a whole number up to %d, or -1 for none", value, uint32(math.MaxUint32))
	}
	return new(uint32(n)), nil
}

func count[T any](l label, field func(*T) **uint32) property[T] {
	get := func(t *T) string {
		if n := *field(t); n != nil {
			return fmt.Sprint(*n)
		}
		return ""
	}
	return property[T]{label: l, get: get, dump: get, set: func(t *T, value string) (err error) { *field(t), err = parseCount(value); return err }}
}

func wall[T any](l label, field func(*T) **int64) property[T] {
	as := func(format func(seconds int64) string) func(*T) string {
		return func(t *T) string {
			if seconds := *field(t); seconds != nil {
				return format(*seconds)
			}
			return ""
		}
	}
	minutes := func(seconds int64) string { return fmt.Sprint(seconds / timespec.Minute) }
	return property[T]{label: l, get: as(timespec.Long), dump: as(minutes), set: func(t *T, value string) error {
		if *field(t) = nil; clears(value) {
			return nil
		}
		seconds, err := timespec.ParseDuration(value)
		if seconds = (seconds + timespec.Minute - 1) / timespec.Minute * timespec.Minute; seconds < timespec.Unlimited {
			*field(t) = &seconds
		}
		return err
	}}
}

// text is kept in lower case, as Slurm keeps it.
func text[T any](l label, field func(*T) *string) property[T] {
	const maxBytes = 1024
	get := func(t *T) string { return *field(t) }
	return property[T]{label: l, get: get, dump: quoted(get), set: func(t *T, value string) error {
		if len(value) > maxBytes || strings.ContainsFunc(value, unicode.IsControl) || strings.Contains(value, "':") {
			return fmt.Errorf("%.40q would not survive a dump; give one line of up to %d bytes, with no ': in it", value, maxBytes)
		}
		if !strings.EqualFold(*field(t), value) {
			*field(t) = strings.ToLower(value)
		}
		return nil
	}}
}

func quoted[T any](get func(*T) string) func(*T) string {
	return func(t *T) string {
		if value := get(t); value != "" {
			return "'" + value + "'"
		}
		return ""
	}
}

func setAmount(amounts *map[string]uint64, name, value string) (err error) {
	if clears(value) {
		delete(*amounts, name)
		return nil
	}
	if *amounts == nil {
		*amounts = map[string]uint64{}
	}
	if name == workspace.Memory {
		(*amounts)[name], err = resource.ParseMemory(value)
	} else if (*amounts)[name], err = strconv.ParseUint(value, 10, 63); err != nil {
		return fmt.Errorf("%.40q is not an amount of %.40s; give a whole number, or -1 for no limit", value, name)
	}
	return err
}

// amounts is a limit on each of some resources. Setting it leaves those that
// the value does not name as they were.
func amounts[T any](l label, field func(*T) *map[string]uint64) property[T] {
	get := func(t *T) string { return slurm.Amounts(*field(t)) }
	return property[T]{label: l, get: get, dump: get, set: func(t *T, list string) error {
		if clears(list) {
			*field(t) = nil
			return nil
		}
		for _, item := range slurm.List(list) {
			name, value, _ := strings.Cut(item, "=")
			kind, _, _ := strings.Cut(name, "/")
			name = strings.ToLower(kind) + name[len(kind):]
			if value == "" || !workspace.IsTRES(name) {
				return fmt.Errorf(`%.40q is not RESOURCE=AMOUNT, such as cpu=16, mem=8G or gres/gpu=2; "sacctmgr show tres" lists the resources`, item)
			}
			if err := setAmount(field(t), name, value); err != nil {
				return err
			}
		}
		return nil
	}}
}

// amount is an older name for one resource of a list of amounts.
func amount[T any](spellings string, width int, name string, field func(*T) *map[string]uint64) property[T] {
	return property[T]{
		label: label{name: spellings, width: width, help: "the same limit for " + name + " alone"},
		set:   func(t *T, value string) error { return setAmount(field(t), name, value) },
		get: func(t *T) string {
			if n, limited := (*field(t))[name]; limited {
				return fmt.Sprint(n)
			}
			return ""
		},
	}
}

// amend returns a sorted list after a value that replaces it, or whose entries
// each have a sign and are added or taken away.
func amend[E cmp.Ordered](list []E, value string, parse func(string) (E, error)) ([]E, error) {
	if list = slices.Clone(list); !isRelative(value) {
		list = nil
	}
	if clears(value) {
		return nil, nil
	}
	for _, item := range slurm.List(value) {
		entry, err := parse(strings.TrimLeft(item, "+-"))
		if err != nil {
			return nil, err
		}
		if list = slices.DeleteFunc(list, func(e E) bool { return e == entry }); item[0] != '-' {
			list = append(list, entry)
		}
	}
	slices.Sort(list)
	return list, nil
}

func isRelative(value string) bool { return !clears(value) && (value[0] == '+' || value[0] == '-') }
