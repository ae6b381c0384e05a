package job

import (
	"strings"
	"testing"
)

func loggingTo(pattern string) *Job {
	return &Job{
		Id: 15, ArrayId: 12, ArrayTask: 7,
		Spec:       &Spec{Name: "42", User: "ada", Launch: &Launch{WorkDir: "/home/ada", Stdout: pattern}},
		Allocation: &Allocation{Shares: []*Share{{Node: "n2"}}},
	}
}

func TestLogNames(t *testing.T) {
	for pattern, want := range map[string]string{
		"":                   "/home/ada/slurm-12_7.out",
		"./%x.%u.%N.%j.%J":   "/home/ada/42.ada.n2.15.15",
		"/logs/%A_%4a":       "/logs/12_0007",
		"../%5x":             "/home/ada/../42",
		"%99999999999999j":   "/home/ada/0000000015",
		"100%%j":             "/home/ada/100%j",
		"%q-%3q-%4":          "/home/ada/%q-%3q-%4",
		`\%j`:                "/home/ada/%j",
		"%s-%n-%t-%b-%r.50%": "/home/ada/batch-0-0-7-0.50%",
	} {
		if j := loggingTo(pattern); j.Stdout() != want || j.Stderr() != want {
			t.Errorf("%q names %q and %q; want %q", pattern, j.Stdout(), j.Stderr(), want)
		}
	}
}

func FuzzExpandPattern(f *testing.F) {
	for _, seed := range []string{"%x-%4a.out", "%%%", `a\%j`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, `\`, "")
		field := loggingTo("").PatternField
		if name := ExpandPattern(text, field); len(name) > maxPadding*len(text) {
			t.Fatalf("%q grew to %q", text, name)
		}
		if name := ExpandPattern(strings.ReplaceAll(text, "%", "%%"), field); name != text {
			t.Fatalf("%q, escaped, came back as %q", text, name)
		}
	})
}
