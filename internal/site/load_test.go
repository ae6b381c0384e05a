package site

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/node"
	"quad/internal/sched"
)

const example = `cluster = "campus"
admins = ["ada"]
node_timeout = "90s"

[jobs]
default_memory_per_cpu = "500M"
kill_wait = "2s"
requeue = false

[[node]]
names = "n[1-2]"
cpus = 8
memory = "16G"
features = ["intel", "ib"]

[[node]]
names = "g1"
sockets = 2
cores_per_socket = 4
threads_per_core = 2
gpus = ["a100:2", "l40"]
weight = 10

[[partition]]
name = "general"
nodes = "n[1-2],n1"
default = true
max_time = "12:00:00"
default_time = "1h"

[[partition]]
name = "all"
tier = 2
max_time = "unlimited"
default_memory_per_node = "1G"
preempt_mode = "requeue"
billing_weights = {cpu = 1, mem = 0.25}

[policy]
order = "responsive"
half_life = "14d"
qos_weight = 10
enforce = ["qos"]
`

func mustParse(t *testing.T, text string) *Settings {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestParse(t *testing.T) {
	plain := &node.Hardware{Cpus: 8, Sockets: 8, CoresPerSocket: 1, ThreadsPerCore: 1, Memory: 16384}
	want := &Settings{
		Cluster: "campus", Admins: []string{"ada"}, NodeTimeout: 90,
		Jobs:    Jobs{DefaultMemoryPerCPU: 500, KillWait: 2, MaxArraySize: 1_000_001, MaxJobs: 5_000_000, KeepListed: 300, FirstID: 1},
		Hooks:   Hooks{OnNodes: &api.Hooks{HealthInterval: 300, Timeout: 300}},
		Network: mustParse(t, "").Network,
		Policy: sched.Policy{
			Order: sched.Responsive, Weights: sched.Weights{QOS: 10}, MaxAge: 604800, HalfLife: 1209600, CalcPeriod: 300, Promise: 43200,
			Enforce: sched.Enforcement{QOS: true}, Zone: time.Local,
		},
		Nodes: []*node.Node{
			{Name: "n1", Hardware: plain, Features: []string{"intel", "ib"}, Weight: 1, Partitions: []string{"general", "all"}},
			{Name: "n2", Hardware: plain, Features: []string{"intel", "ib"}, Weight: 1, Partitions: []string{"general", "all"}},
			{Name: "g1", Weight: 10, Partitions: []string{"all"}, Hardware: &node.Hardware{
				Cpus: 16, Sockets: 2, CoresPerSocket: 4, ThreadsPerCore: 2, Gpus: []*node.GPU{{Type: "a100"}, {Type: "a100"}, {Type: "l40"}},
			}},
		},
		Partitions: []*node.Partition{
			{Name: "general", Nodes: []string{"n1", "n2"}, Default: true, Tier: 1, MaxTime: 43200, DefaultTime: 3600, DefaultMemoryPerCpu: 500},
			{
				Name: "all", Nodes: []string{"n1", "n2", "g1"}, AllNodes: true, Tier: 2, DefaultMemoryPerNode: 1024,
				PreemptMode: node.Partition_REQUEUE, BillingWeights: map[string]float64{"cpu": 1, "mem": 0.25 / 1024},
			},
		},
	}
	for form, text := range map[string]string{
		"plain":   example,
		"windows": "\uFEFF" + strings.ReplaceAll(example, "\n", "\r\n"),
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", form, got, want)
		}
	}
}

func TestMissingFileMeansThisMachine(t *testing.T) {
	s, err := Load(filepath.Join(t.TempDir(), "quad.toml"))
	if err != nil {
		t.Fatal(err)
	}
	if len(s.Nodes) != 1 || s.Nodes[0].Name != machineName() || !s.Nodes[0].Hardware.EqualVT(&node.Hardware{}) {
		t.Errorf("nodes are %+v, want this machine with nothing declared", s.Nodes)
	}
	if p := s.Partitions[0]; len(s.Partitions) != 1 || p.Name != "main" || !p.Default || !slices.Equal(p.Nodes, []string{machineName()}) {
		t.Errorf("partitions are %+v, want main alone", s.Partitions)
	}
}

func TestUnreadableFileIsNotTakenForMissing(t *testing.T) {
	dir := t.TempDir()
	dangling, huge := filepath.Join(dir, "dangling"), filepath.Join(dir, "huge")
	if err := errors.Join(os.Symlink("nowhere", dangling), os.WriteFile(huge, make([]byte, MaxFileBytes+1), 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{dir: "is a directory", dangling: "no such file", huge: "more than 4 MiB"} {
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%s) = %v, want %q", path, err, want)
		}
	}
}

func TestFaultsNameTheLineAndTheFix(t *testing.T) {
	for _, c := range []struct {
		old, new string
		line     int
		want     string
	}{
		{`cluster =`, `clutser =`, 1, `did you mean "cluster"?`},
		{`"campus"`, `campus`, 1, "settings are TOML"},
		{`["ada"]`, `"ada"`, 2, "a list in brackets"},
		{`["ada"]`, `["ada,bob"]`, 2, "not one name"},
		{`"90s"`, `90`, 3, "a length of time in quotes"},
		{`"90s"`, `"1:30"`, 3, "clear units"},
		{`cluster =`, strings.Repeat("a.", maxKeyParts) + "a =", 0, "far more keys"},
		{`cluster =`, "cluster\u00a0=", 1, `cluster\u00a0=`},
		{`[jobs]`, `[job]`, 5, `did you mean "jobs"?`},
		{`[jobs]`, `[[jobs]]`, 5, "starts with [jobs]"},
		{`"500M"`, `"500"`, 6, "has no unit"},
		{`requeue = false`, `colour = false`, 8, "the settings there are default_memory_per_cpu, "},
		{`names = "n[1-2]"`, ``, 10, "names no node"},
		{`names = "n[1-2]"`, `names = "../n1"`, 11, "cannot be a name"},
		{`names = "n[1-2]"`, `names = "n[1-9999999]"`, 11, "more than 200000"},
		{`cpus = 8`, `CPUs = 8`, 12, `did you mean "cpus"?`},
		{`cpus = 8`, `cpus = -8`, 12, "from 1 to 65535"},
		{`cpus = 8`, "cpus = 8\ncpus = 4", 13, "already defined"},
		{`"intel"`, `"a|b"`, 14, "--constraint"},
		{`names = "g1"`, `names = "n2"`, 17, "n2 is declared twice"},
		{`weight = 10`, `cpus = 12`, 22, "is 16 CPUs, not 12"},
		{`"a100:2"`, `"a100:two"`, 21, "a type and a count"},
		{`"a100:2"`, `"a100:2000"`, 21, "at most 64"},
		{`"n[1-2],n1"`, `"n[1-3]"`, 26, `"n3", which is not declared`},
		{`"1h"`, `"1d"`, 29, "over the maximum of 12:00:00"},
		{`name = "all"`, `name = "general"`, 32, "declared twice"},
		{`tier = 2`, `default = true`, 33, "both the default"},
		{`tier = 2`, `state = "open"`, 33, `"up", "down"`},
		{`tier = 2`, `default_memory_per_cpu = "1G"`, 35, "keep one"},
		{`"requeue"`, `"suspend"`, 36, `"off", "requeue" or "cancel"`},
		{`mem = 0.25`, `memory = 0.25`, 37, `"memory" cannot be billed`},
		{`mem = 0.25`, `mem = nan`, 37, "a number from 0"},
		{`"responsive"`, `"fifo"`, 40, `"fairshare", "easy" or "responsive"`},
		{`"14d"`, `"0s"`, 41, `or "never"`},
		{`qos_weight = 10`, `qos_weight = 0`, 42, "every weight is zero"},
		{`"responsive"`, `"easy"`, 42, "takes no qos_weight"},
		{`["qos"]`, `["wckeys"]`, 43, "cannot be enforced"},
		{`admins = ["ada"]`, `licenses = ["matlab:ten"]`, 2, "a name and a count"},
		{`admins = ["ada"]`, `licenses = ["a:1", "a"]`, 2, "listed twice"},
	} {
		_, err := Parse([]byte(strings.Replace(example, c.old, c.new, 1)))
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != c.line || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want line %d and %q", c.new, err, c.line, c.want)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]int64{
		"0s": 0, "30s": 30, "90m": 5400, "1h30m": 5400, "1.5h": 5400, "2d": 172800, "1d12h": 129600, "00:30:00": 1800, "2-00:00:00": 172800,
	} {
		if got, err := duration(text); err != nil || got != want {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "30:00", "1-12", "-5m", "500ms", "d", "1d-1h", "99999d", "unlimited"} {
		if got, err := duration(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestTopology(t *testing.T) {
	for declared, want := range map[string][4]uint32{
		"":                                 {},
		"cpus = 8":                         {8, 8, 1, 1},
		"cpus = 8\nsockets = 2":            {8, 2, 4, 1},
		"cpus = 8\nthreads_per_core = 2":   {8, 4, 1, 2},
		"sockets = 2\ncores_per_socket= 3": {6, 2, 3, 1},
		"cpus = 6\nsockets = 2\ncores_per_socket = 3\nthreads_per_core = 2": {6, 2, 3, 2},
	} {
		h := mustParse(t, "[[node]]\nnames = 'n'\n"+declared).Nodes[0].Hardware
		if got := [4]uint32{h.Cpus, h.Sockets, h.CoresPerSocket, h.ThreadsPerCore}; got != want {
			t.Errorf("%q gives %v, want %v", declared, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(example))
	f.Add([]byte(`node = [{names = "a", gpus = ["2"]}]` + "\njobs.kill_wait = '1d'"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse(text)
		if err != nil {
			return
		}
		if len(s.Nodes) == 0 || len(s.Partitions) == 0 {
			t.Fatalf("accepted %d nodes in %d partitions", len(s.Nodes), len(s.Partitions))
		}
		for _, n := range s.Nodes {
			if !filepath.IsLocal(n.Name) || filepath.Base(n.Name) != n.Name {
				t.Fatalf("accepted the node name %q", n.Name)
			}
		}
	})
}

func TestManualsExampleIsValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(manual), "```toml\n")
	text, _, _ = strings.Cut(text, "```")
	if s := mustParse(t, text); len(s.Nodes) != 5 || len(s.Partitions) != 2 {
		t.Errorf("the example has %d nodes and %d partitions", len(s.Nodes), len(s.Partitions))
	}
}
