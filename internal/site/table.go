package site

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// table is a TOML table that is being read. Reading a key is what makes it
// known, so each is named once. The tables of a file share its first fault,
// and once there is one, every read yields its fallback.
type table struct {
	path   string // such as "node.2.", and empty at the top
	values map[string]any
	known  []string
	first  *fault
}

// fault is what is wrong with the key at a path, such as "node.2.cpus".
type fault struct {
	path string
	err  error
}

func (t *table) failed() bool { return t.first.err != nil }

// fail records a fault in a key, or in the table itself if key is empty.
func (t *table) fail(key, format string, args ...any) {
	if !t.failed() {
		*t.first = fault{t.path + key, fmt.Errorf(format, args...)}
	}
}

func (t *table) child(path string, values map[string]any) *table {
	return &table{path: t.path + path + ".", values: values, first: t.first}
}

// optional returns the value of a key, or the fallback if it is absent.
func optional[T any](t *table, key string, fallback T, read reader[T]) T {
	t.known = append(t.known, key)
	raw, present := t.values[key]
	if !present || t.failed() {
		return fallback
	}
	value, err := read(raw)
	if err != nil {
		t.fail(key, "%s: %w", key, err)
		return fallback
	}
	return value
}

// table returns the table written as [key], which may be absent.
func (t *table) table(key string) *table {
	return t.child(key, optional(t, key, nil, typed[map[string]any]("a table that starts with ["+key+"]")))
}

// tables returns the tables written as [[key]].
func (t *table) tables(key string) []*table {
	want := "tables that each start with [[" + key + "]]"
	var tables []*table
	for i, raw := range optional(t, key, nil, typed[[]any](want)) {
		values, err := typed[map[string]any](want)(raw)
		if err != nil {
			t.fail(key, "%s: %w", key, err)
		}
		tables = append(tables, t.child(key+"."+strconv.Itoa(i), values))
	}
	return tables
}

// close refuses the keys that were never read.
func (t *table) close() {
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if slices.Contains(t.known, key) {
			continue
		}
		where := "at the top of the file"
		if section, _, nested := strings.Cut(t.path, "."); nested {
			where = "in the table " + section
		}
		hint := "the settings there are " + strings.Join(t.known, ", ")
		if near := nearest(key, t.known); near != "" {
			hint = fmt.Sprintf("did you mean %q?", near)
		}
		t.fail(key, "there is no setting %.60q %s; %s", key, where, hint)
		return
	}
}

// nearest returns the candidate that word is most likely a slip for, if any.
func nearest(word string, candidates []string) string {
	best, least := "", min(len(word)/3+2, 5)
	for _, candidate := range candidates {
		if len(word) >= len(candidate)+least {
			continue
		}
		if d := editDistance(strings.ToLower(word), candidate); d < least {
			best, least = candidate, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
