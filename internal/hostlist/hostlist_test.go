package hostlist

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":              "",
		"n1":            "n1",
		"n[1-3,7],g1":   "n1 n2 n3 n7 g1",
		"n[08-10]":      "n08 n09 n10",
		"n[9-10]-ib":    "n9-ib n10-ib",
		"r[1-2]n[1-2]":  "r1n1 r1n2 r2n1 r2n2",
		"b ,,a\r\nc\td": "b a c d",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("Expand(%q) = %q, %v; want %q", list, got, err, want)
		}
	}
}

func TestExpandRefuses(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-3":                         "brackets",
		"n1]":                           "brackets",
		"n[]":                           "not a number",
		"n[3-1]":                        "rising range",
		"n[a-c]":                        "not a number",
		"n[1-999999999999]":             "more than 200000",
		"a[1-1000]b[1-1000]":            "more than 200000",
		"n[1-200000],g1":                "more than 200000",
		strings.Repeat("n", 254):        "longer than",
		"n" + strings.Repeat("[1]", 20): "bracketed ranges",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%.30q): %v; want an error with %q", list, err, want)
		}
	}
}

func TestFold(t *testing.T) {
	for _, c := range []struct{ names, kept, sorted string }{
		{"", "", ""},
		{"n1", "n1", "n1"},
		{"n1 n2 n3 n7 g1", "n[1-3,7],g1", "g1,n[1-3,7]"},
		{"n10 n9 n9", "n[10,9,9]", "n[9-10]"},
		{"n09 n10 n011", "n[09-10,011]", "n[09-10,011]"},
		{"head head2", "head,head2", "head,head2"},
	} {
		names := strings.Fields(c.names)
		if kept, sorted := Fold(names), FoldSorted(names); kept != c.kept || sorted != c.sorted {
			t.Errorf("%q folds to %q and %q; want %q and %q", c.names, kept, sorted, c.kept, c.sorted)
		}
	}
}

func TestExpandUndoesFold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`(n|g|r1n)0?[0-9]{0,2}`)).Draw(t, "names")
		if got, err := Expand(Fold(names)); err != nil || !slices.Equal(got, names) {
			t.Fatalf("%q came back as %q, %v", names, got, err)
		}
	})
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"n[1-3,7],g1", "r[1-2]n[08-10]-ib", "[1]", "n[", "n[999999999999999999-1000000000000000001]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil {
			return
		}
		again, err := Expand(Fold(names))
		if err != nil || !slices.Equal(again, names) {
			t.Fatalf("%q folds to %q, which gives other names: %v", list, Fold(names), err)
		}
	})
}
