package site

import (
	"strings"
	"testing"
)

func TestNetworkSaysWhichNodesAreLocal(t *testing.T) {
	for text, want := range map[string][2]bool{
		``:                                  {true, true},
		`address = "head"`:                  {true, true},
		`listen = ":1"`:                     {true, false},
		`local_nodes = "other[1-2]"`:        {false, true},
		"listen = \":1\"\nlocal_nodes = ''": {false, false},
	} {
		s, err := Parse([]byte("[network]\n" + text))
		if err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{s.Network.IsLocal(HostName()), s.Network.IsLocal("other1")}; got != want {
			t.Errorf("%s: this machine and other1 are local: %v, want %v", text, got, want)
		}
	}
}

var addresses = map[string]string{
	"head": "head:7817", "head.example.edu:99": "head.example.edu:99", "10.0.0.1": "10.0.0.1:7817",
	"fd00::1": "[fd00::1]:7817", "[fd00::1]:99": "[fd00::1]:99",
	"": "", ":7817": "", "0.0.0.0:1": "", "head:0": "", "head:65536": "", "head:ssh": "", "https://head": "", "a b": "", "7817": "",
}

func TestParseAddress(t *testing.T) {
	for text, want := range addresses {
		if got, err := ParseAddress(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q is read as %q, %v; want %q", text, got, err, want)
		}
	}
	if _, err := Parse([]byte("[network]\nlisten = 7817")); err == nil || !strings.Contains(err.Error(), `:2: listen`) {
		t.Errorf("a bare port gives %v", err)
	}
}

func FuzzParseAddress(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseAddress(text); err == nil {
			if again, err := ParseAddress(address); again != address {
				t.Errorf("%q is read as %q, and that as %q, %v", text, address, again, err)
			}
		}
	})
}
