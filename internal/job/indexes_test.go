package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseIndexes(t *testing.T) {
	for text, want := range map[string]string{
		"5": "5", "0-3": "0-3", "[1-8]": "1-8", "1-10:4": "1-9:4", "3,1,2,9": "1-3,9", "1-5,3-8,4": "1-8",
		"0-4:2,1": "0-2,4", "0-3999999,4000000": "0-4000000",
	} {
		if set, err := ParseIndexes(text); err != nil || set.Text() != want {
			t.Errorf("ParseIndexes(%q) = %q, %v; want %q", text, set.Text(), err, want)
		}
	}
	overlapping := strings.Repeat("0-4000000:2,", 20) + "1"
	for _, text := range []string{"", "[]", "[1", "5-1", "a-b", "1,", "-1", "1-5:0", "4000001", "1 2", overlapping} {
		if set, err := ParseIndexes(text); err == nil {
			t.Errorf("ParseIndexes(%.30q) = %.30q; want an error", text, set.Text())
		}
	}
}

func TestIndexesAgreeWithAPlainSet(t *testing.T) {
	draw := func(t *rapid.T) (*Indexes, map[uint32]bool) {
		var items []string
		plain := map[uint32]bool{}
		for range rapid.IntRange(1, 4).Draw(t, "ranges") {
			first, step := rapid.Uint32Range(0, 30).Draw(t, "first"), rapid.Uint32Range(1, 3).Draw(t, "step")
			last := rapid.Uint32Range(first, 40).Draw(t, "last")
			items = append(items, fmt.Sprintf("%d-%d:%d", first, last, step))
			for i := first; i <= last; i += step {
				plain[i] = true
			}
		}
		set, err := ParseIndexes(strings.Join(items, ","))
		if err != nil {
			t.Fatal(err)
		}
		return set, plain
	}
	rapid.Check(t, func(t *rapid.T) {
		check := func(what string, set *Indexes, plain map[uint32]bool) {
			want := slices.Sorted(maps.Keys(plain))
			if !slices.Equal(slices.Collect(set.All()), want) || set.Len() != len(want) || (set != nil && !set.Valid()) {
				t.Fatalf("%s is %q; want %v", what, set.Text(), want)
			}
		}
		set, plain := draw(t)
		check("the set", set, plain)

		gone := rapid.Uint32Range(0, 40).Draw(t, "gone")
		delete(plain, gone)
		set = set.Without(gone)
		check("the rest", set, plain)

		other, otherPlain := draw(t)
		maps.DeleteFunc(plain, func(i uint32, _ bool) bool { return !otherPlain[i] })
		check("the intersection", set.Intersect(other), plain)
	})
}

func TestParseRefs(t *testing.T) {
	for list, want := range map[string]string{
		"12": "12", "12_3": "12_3", "12_*": "12", "12_[3-5,9],13 14": "12_[3-5,9] 13 14", "12_[4-9%2]": "12_[4-9]", "12_4-9": "12_[4-9]",
	} {
		refs, err := ParseRefs(list)
		var labels []string
		for _, ref := range refs {
			labels = append(labels, ref.Label())
		}
		if got := strings.Join(labels, " "); err != nil || got != want {
			t.Errorf("ParseRefs(%q) = %q, %v; want %q", list, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "banana", "12_", "12_x", "12.0", "12_[3", "12_3]", "12_[1%2,5x]"} {
		if ref, err := ParseRef(text); err == nil {
			t.Errorf("ParseRef(%q) = %s; want an error", text, ref.Label())
		}
	}
}

func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"12", "12_*", "12_[0-20:4,7%2]", "1_5,3-4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseRef(text)
		if err != nil {
			return
		}
		if ref.Tasks != nil && !ref.Tasks.Valid() {
			t.Fatalf("%q gives the invalid set %q", text, ref.Tasks.Text())
		}
		if again, err := ParseRef(ref.Label()); err != nil || again.Label() != ref.Label() {
			t.Fatalf("%q is written as %q, which does not read back: %v", text, ref.Label(), err)
		}
	})
}
