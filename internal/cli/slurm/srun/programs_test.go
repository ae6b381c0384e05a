package srun

import (
	"fmt"
	"strings"
	"testing"
)

func commandsOf(text string, tasks uint32, extra ...string) (string, error) {
	programs, err := parsePrograms(text)
	if err != nil {
		return "", err
	}
	commands, err := assign(programs, tasks, extra)
	return fmt.Sprintf("%q", commands), err
}

func TestPrograms(t *testing.T) {
	for text, want := range map[string]string{
		"0-2 a":                            `[["a" "x"] ["a" "x"] ["a" "x"]]`,
		"# note\n\n1 a\n*\tb %t:%o":        `[["b" "0:0" "x"] ["a" "x"] ["b" "2:1" "x"]]`,
		"2,0-1 a%o":                        `[["a1" "x"] ["a2" "x"] ["a0" "x"]]`,
		`* a '%t b'%t c\ d ''`:             `[["a" "%t b0" "c d" "" "x"] ["a" "%t b1" "c d" "" "x"] ["a" "%t b2" "c d" "" "x"]]`,
		"\ufeff0,1 a\r\n 2 b \\\r\n é\r\n": `[["a" "x"] ["a" "x"] ["b" "é" "x"]]`,
	} {
		if got, err := commandsOf(text, 3, "x"); err != nil || got != want {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestBadPrograms(t *testing.T) {
	for text, want := range map[string]string{
		"# only":            "names no program",
		"0 a\n1":            "line 2",
		"2-1 a":             "rising range",
		"#!/bin/sh\necho a": "not a rank",
		"* a 'b":            "never closed",
		"0-2000000000 a":    "the step has 3 tasks",
		"0-1 a":             "rank 2 of 3 has no program",
		"* a\n1 b":          "put * last",
	} {
		if _, err := commandsOf(text, 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzPrograms(f *testing.F) {
	for _, seed := range []string{"0,2-3 a 'b c' %t\n* d\\ e \\\n f", "0 \\", "* '"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		programs, err := parsePrograms(text)
		if err != nil {
			return
		}
		commands, _ := assign(programs, 4, nil)
		for rank, command := range commands {
			if len(command) == 0 {
				t.Fatalf("%q leaves rank %d without a program", text, rank)
			}
		}
	})
}
