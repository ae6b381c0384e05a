package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/local/bin/sbatch job.sh": "sbatch job.sh",
		"quad squeue -h":               "squeue -h",
		"scancel sbatch":               "scancel sbatch",
		"quad run -- sbatch":           "quad run -- sbatch",
		"quad-0.1":                     "quad",
	} {
		command, args := choose(strings.Fields(line))
		if got := strings.Join(append([]string{command.Name}, args...), " "); got != want {
			t.Errorf("%q runs %q, want %q", line, got, want)
		}
	}
}

// Every command pays for initialising every package that is linked.
func TestNothingSlowToStartIsLinked(t *testing.T) {
	forbidden := []string{
		"net", "net/http", "os/user", "regexp", "crypto/tls", "database/sql",
		"github.com/pelletier/go-toml/v2", "modernc.org/sqlite", "connectrpc.com/connect",
	}
	// These come with cobra, which cannot be had without them.
	allowed := []string{"github.com/spf13/pflag -> net", "github.com/spf13/cobra -> regexp"}

	listing, err := exec.Command("go", "list", "-deps", "-f", `{{$p := .ImportPath}}{{range .Imports}}{{$p}} -> {{.}}{{"\n"}}{{end}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for edge := range strings.SplitSeq(strings.TrimSpace(string(listing)), "\n") {
		_, imported, _ := strings.Cut(edge, " -> ")
		if slices.Contains(forbidden, imported) && !slices.Contains(allowed, edge) {
			t.Errorf("%s: move what needs it to quadd", edge)
		}
	}
}
