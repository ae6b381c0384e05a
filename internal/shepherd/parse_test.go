package shepherd

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"quad/internal/job"
)

// What a shepherd does is tested through its agent, in package agent.

func FuzzLedger(f *testing.F) {
	f.Add(uint64(12), []byte("the tail of a longer ledger"))
	f.Fuzz(func(t *testing.T, id uint64, tail []byte) {
		ledger := &Ledger{Running: &job.Run{Job: id}, TempDir: "/tmp/x"}
		encoded, err := encodeLedger(nil, ledger)
		if err != nil {
			t.Fatal(err)
		}
		if got := decodeLedger(append(encoded, tail...)); !got.EqualVT(ledger) {
			t.Errorf("read back as %v", got)
		}
		if got := decodeLedger(encoded[:id%uint64(len(encoded))]); !got.Empty() {
			t.Errorf("a torn ledger was read as %v", got)
		}
		if decodeLedger(tail) == nil {
			t.Error("no ledger")
		}
	})
}

func FuzzStatIgnoresTheName(f *testing.F) {
	f.Add([]byte("a) Z 1 (b"))
	stat := procFile(os.Getpid(), "stat")
	rest := stat[bytes.LastIndexByte(stat, ')'):]
	f.Fuzz(func(t *testing.T, name []byte) {
		if got := parseStat(append([]byte("7 ("+string(name)), rest...)); !got.alive || got.parent == 0 && os.Getppid() != 0 || got.resident == 0 {
			t.Errorf("read as %+v", got)
		}
	})
}

func TestInterpreter(t *testing.T) {
	for script, want := range map[string]string{
		"#!/bin/sh\necho": "/bin/sh", "#! /usr/bin/env\tperl\n": "/usr/bin/env", "#!/bin/bash": "/bin/bash", "#!\n": "",
	} {
		if got := interpreter([]byte(script)); got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}

func TestEachFamilyFindsAChild(t *testing.T) {
	child := exec.Command("sleep", "1000")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	want := []int{os.Getpid(), child.Process.Pid}
	for _, children := range []family{currentFamily(), scannedFamily()} {
		if got := children.lineage([]int{os.Getpid()}); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func FuzzPrologKeepsTheEnvironmentWellFormed(f *testing.F) {
	f.Add("export A=1\nunset B\nprint hello\nexport C\nunset D=4\nexport =\n")
	f.Fuzz(func(t *testing.T, printed string) {
		env, _ := applyProlog([]string{"A=0", "B=2"}, printed)
		seen := map[string]bool{}
		for _, entry := range env {
			name, _, set := strings.Cut(entry, "=")
			if !set || seen[name] {
				t.Fatalf("the environment became %q", env)
			}
			seen[name] = true
		}
	})
}
