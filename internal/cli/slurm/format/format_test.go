package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type item struct {
	name string
	size int64
}

func testColumns() Columns[item] {
	name := func(i *item) string { return i.name }
	return Columns[item]{
		{Letter: 'n', Name: "Name,Title", Header: "NAME", Text: name},
		{Letter: 's', Name: "Size", Header: "SIZE", Number: func(i *item) int64 { return i.size }},
		{Letter: 'H', Name: "Host", Header: "HOST", Text: name, Hosts: true},
	}
}

func render(spec Spec, sort string, header bool, items ...item) (string, error) {
	layout, err := testColumns().Layout(spec)
	if err != nil {
		return "", err
	}
	order, err := testColumns().Order(sort)
	if err != nil {
		return "", err
	}
	table := NewTable(layout, order)
	for _, i := range items {
		table.Add(&i)
	}
	var out strings.Builder
	err = table.Write(&out, header)
	return out.String(), err
}

func TestLayouts(t *testing.T) {
	for _, c := range []struct {
		spec       Spec
		name, want string
	}{
		{Spec{Text: "<%6n|%.6n|%2n|%.2n|%s>"}, "abc", "<NAME  |  NAME|NA|NA|SIZE>\n<abc   |   abc|ab|ab|7>\n"},
		{Spec{Text: "%%%s%% %"}, "", "%SIZE% %\n%7% %\n"},
		{Spec{Text: "%3n|%.6n"}, "żółty", "NAM|  NAME\nżół| żółty\n"},
		{Spec{Text: "%n"}, "a\x1b[2J\nb", "NAME\na?[2J?b\n"},
		{Spec{Text: "%all"}, "x", "NAME|SIZE|HOST\nx|7|x\n"},
		{Spec{Text: "title,SIZE:.5", ByName: true}, "x", "NAME                 SIZE\nx                       7\n"},
		{Spec{Text: "Name:\x1f,Size:2;,Name:,", ByName: true}, "x", "NAME\x1fSI;NAME\nx\x1f7 ;x\n"},
	} {
		if got, err := render(c.spec, "", true, item{c.name, 7}); err != nil || got != c.want {
			t.Errorf("%q gave %q, %v; want %q", c.spec.Text, got, err, c.want)
		}
	}
}

func TestBadFormatsAreRefusedByName(t *testing.T) {
	for spec, want := range map[Spec]string{
		{Text: "%n %q"}:                     "%q",
		{Text: "%10"}:                       "%10",
		{Text: "%99999999999999999999n"}:    "too large",
		{Text: "Name,Colour", ByName: true}: "Colour",
	} {
		if _, err := render(spec, "", true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", spec.Text, err, want)
		}
	}
}

func TestHostsSortByNumber(t *testing.T) {
	got, err := render(Spec{Text: "%n"}, "H", false, item{name: "n10"}, item{name: "n[3-4]"}, item{name: "g11"}, item{name: "n2"})
	if want := "g11\nn2\nn[3-4]\nn10\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestKeysSortAsTheValuesDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(rapid.Custom(func(t *rapid.T) item {
			return item{rapid.StringOfN(rapid.RuneFrom([]rune("abé")), 0, 3, -1).Draw(t, "name"), rapid.Int64().Draw(t, "size")}
		})).Draw(t, "items")
		got, err := render(Spec{Text: "%n %s"}, "-n,+Size", false, items...)
		slices.SortFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(b.name, a.name), cmp.Compare(a.size, b.size)) })
		var want strings.Builder
		for _, i := range items {
			fmt.Fprintln(&want, i.name, i.size)
		}
		if err != nil || got != want.String() {
			t.Fatalf("got %q, %v; want %q", got, err, want.String())
		}
	})
}

func FuzzLayout(f *testing.F) {
	f.Add("%.18n %s%%", "n,-s", false)
	f.Add("Name:.5|,Size", "-Size", true)
	f.Fuzz(func(t *testing.T, text, sort string, byName bool) {
		out, err := render(Spec{text, byName}, sort, false, item{"a\nb", 1}, item{"é", 2})
		if err == nil && !strings.Contains(text, "\n") && strings.Count(out, "\n") != 2 {
			t.Errorf("two rows gave %q", out)
		}
	})
}
