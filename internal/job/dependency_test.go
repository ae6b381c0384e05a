package job

import (
	"strings"
	"testing"
)

func plainText(d *Dependencies) string { return strings.ReplaceAll(d.Text(), "(unfulfilled)", "") }

func TestParseDependencies(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "",
		"12":                     "afterany:12",
		"afterok:12:13_2":        "afterok:12,afterok:13_2",
		"afterok:12,13":          "afterok:12,afterok:13",
		"AfterOK:1?afternotok:2": "afterok:1?afternotok:2",
		"after:12+30,singleton":  "after:12+30,singleton",
		"singleton,7":            "singleton,afterany:7",
		"aftercorr:12_*":         "aftercorr:12",
	} {
		if deps, err := ParseDependencies(text); err != nil || plainText(deps) != want {
			t.Errorf("ParseDependencies(%q) = %q, %v; want %q", text, plainText(deps), err, want)
		}
	}
	for _, text := range []string{
		"afterok", "afterok:", "afterok:1:", "afterok:first", "whenever:1", "afterok:1,afterok:2?afterok:3",
		"singleton:1", "afterok:1+5", "after:1+soon", "afterok:1_[1-2]",
	} {
		if deps, err := ParseDependencies(text); err == nil {
			t.Errorf("ParseDependencies(%q) = %q; want an error", text, plainText(deps))
		}
	}
}

func FuzzParseDependencies(f *testing.F) {
	for _, seed := range []string{"afterok:12:13_2,singleton", "after:1+5?2", ",,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		deps, err := ParseDependencies(text)
		if err != nil {
			return
		}
		if again, err := ParseDependencies(plainText(deps)); err != nil || plainText(again) != plainText(deps) {
			t.Fatalf("%q is written as %q, which does not read back: %v", text, plainText(deps), err)
		}
	})
}
