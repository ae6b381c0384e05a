package feature

import (
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	features := []string{"amd", "ib"}
	for text, want := range map[string][]bool{
		"":                    {true},
		"amd":                 {true},
		"amd,intel":           {false},
		"( intel | amd ) &ib": {true},
		"amd|intel&gpu":       {false},
		"intel&gpu|ib":        {true},
		"ib&[intel|(amd&ib)]": {false, true},
	} {
		c, err := Parse(text)
		var got []bool
		for choice := range c.Choices() {
			got = append(got, c.Match(features, choice))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"a&":                     "lacks a feature",
		"()":                     "lacks a feature",
		"(a":                     "lacks a closing",
		"a)":                     "before",
		"a b":                    "before",
		"[a*2&b*1]":              `"*"`,
		"[a&b]":                  "joins choices",
		"[a|b]&[c|d]":            "more than one pair",
		strings.Repeat("(", 100): "nests",
		"[" + strings.Repeat("a|", MaxChoices) + "a]": "choices",
		strings.Repeat("a", MaxBytes+1):               "bytes long",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("ib&[intel|(amd,x)]")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(text)
		for choice := range c.Choices() {
			if err == nil && !c.Match(c.Names(), choice) {
				t.Errorf("a node with every feature in %q does not match", text)
			}
		}
	})
}
