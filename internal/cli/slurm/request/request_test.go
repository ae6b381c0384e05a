package request

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"quad/internal/cli/option"
	"quad/internal/job"
)

// build applies command lines, which " < " separates, the weakest first.
func build(lines string) (*Request, error) {
	r := New()
	for line := range strings.SplitSeq(lines, " < ") {
		uses, _, err := Options.Scan(strings.Fields(line), option.Mixed)
		if err == nil {
			_, err = option.Apply(r, uses)
		}
		if err != nil {
			return nil, err
		}
		r.NextSource()
	}
	_, err := r.Finish()
	return r, err
}

func TestShapes(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("hosts", []byte("# mine\r\nn3\r\nn[1-2],n3\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]*job.Shape{
		"":                                   {},
		"-N2-4 -n8 -c2 --tasks-per-node=4":   {MinNodes: 2, MaxNodes: 4, Tasks: 8, CpusPerTask: 2, TasksPerNode: 4},
		"-N1k":                               {MinNodes: 1024, MaxNodes: 1024},
		"-N4 -n2":                            {MinNodes: 2, MaxNodes: 2, Tasks: 2},
		"-N2-4 --use-min-nodes":              {MinNodes: 2, MaxNodes: 2},
		"--gpu-memory=20G":                   {GpuMemory: 20480, GpusPerNode: 1},
		"--gpu-memory=20G -G2":               {GpuMemory: 20480, Gpus: 2},
		"--mem=0":                            {MemoryBasis: job.MemoryBasis_PER_NODE},
		"--mem=1G --mem=2G":                  {MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 2048},
		"--mem-per-cpu=1G < --mem=2G":        {MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 2048},
		"--mem=1 --mem-per-cpu=1 < --mem=2":  {MemoryBasis: job.MemoryBasis_PER_NODE, Memory: 2},
		"-c4 < --cpus-per-gpu=2 -G1":         {CpusPerGpu: 2, Gpus: 1},
		"--gres=gpu":                         {GpusPerNode: 1},
		"--gres=gpu:V100:2":                  {GpusPerNode: 2, GpuType: "V100"},
		"--gres=gres/gpu:2080ti":             {GpusPerNode: 1, GpuType: "2080ti"},
		"--gres=gpu:a100:0":                  {},
		"--gres=gpu:a100:2 < --gres=none":    {},
		"-G a100:4 --gpus-per-task=1":        {Gpus: 4, GpusPerTask: 1, GpuType: "a100"},
		"--gpus-per-socket=2 -B 2:*":         {GpusPerNode: 4, SocketsPerNode: 2},
		"--tres-per-task=cpu=4,gres/gpu:x=2": {CpusPerTask: 4, GpusPerTask: 2, GpuType: "x"},
		"--exclusive=user":                   {Sharing: job.Sharing_SAME_USER},
		"--exclusive < -s":                   {},
		"--hint=nomultithread":               {ThreadsPerCore: 1},
		"-B 1-2:4:2 --hint=compute_bound":    {SocketsPerNode: 1, CoresPerSocket: 4, ThreadsPerCore: 2},
		"-w n4,n1,n4 -x ./hosts":             {RequiredNodes: "n[1,4]", ExcludedNodes: "n[1-3]"},
		"-F hosts":                           {RequiredNodes: "n[1-3]"},
		"-L a:2,b@db":                        {Licenses: []*job.License{{Name: "a", Count: 2}, {Name: "b@db", Count: 1}}},
		"-t 60 --time-min=10 --tmp=1G":       {TimeMin: 600, TmpDisk: 1024},
	} {
		if r, err := build(line); err != nil {
			t.Errorf("%s: %v", line, err)
		} else if !r.Shape.EqualVT(want) {
			t.Errorf("%s gives %+v; want %+v", line, r.Shape, want)
		}
	}
}

func TestOtherFields(t *testing.T) {
	mail := func(r *Request) string { return fmt.Sprint(r.Details.MailEvents) }
	nice := func(r *Request) string { return fmt.Sprint(r.Spec.Nice) }
	variables := func(r *Request) string { return strings.Join(r.Variables, " ") }
	warning := func(r *Request) string {
		return fmt.Sprint(r.Launch.Warning.Signal, r.Launch.Warning.Before, r.Launch.Warning.Scope)
	}
	for _, c := range []struct {
		line  string
		field func(*Request) string
		want  string
	}{
		{"--mail-type=fail,END --mail-type=end,Begin", mail, "[MAIL_BEGIN MAIL_END MAIL_FAIL]"},
		{"--mail-type=ALL < --mail-type=NONE", mail, "[]"},
		{"--nice", nice, "100"},
		{"--nice=-5", nice, "-5"},
		{"--signal=B:USR1@90", warning, "10 90 BATCH_SHELL"},
		{"--signal=15", warning, "15 60 STEPS"},
		{"-m plane=2", variables, "SLURM_DISTRIBUTION=plane SLURM_DIST_PLANESIZE=2"},
		{"-m block:fcyclic,NoPack", variables, "SLURM_DISTRIBUTION=block:fcyclic,NoPack"},
		{"--gpu-bind=verbose,map_gpu:0,1*2", variables, "SLURM_GPU_BIND=verbose,map_gpu:0,1*2"},
	} {
		if r, err := build(c.line); err != nil {
			t.Errorf("%s: %v", c.line, err)
		} else if got := c.field(r); got != c.want {
			t.Errorf("%s gives %q; want %q", c.line, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"--mem=1G --mem-per-cpu=1G < -n1":      "--mem and --mem-per-cpu are mutually exclusive",
		"-c2 --cpus-per-gpu=2":                 "mutually exclusive",
		"--ntasks-per-gpu=1 --gpus-per-task=1": "mutually exclusive",
		"-n zero":                              `-n: "zero" is not a whole number`,
		"-c0":                                  "from 1 to",
		"-n 4294967295m":                       "from 1 to",
		"-N 4-2":                               "write it as 2-4",
		"-N 1,2":                               "not supported",
		"--gres=fpga:1":                        `"fpga" is not a resource`,
		"--gres=gpu:":                          "not a number of GPUs",
		"--gres=gpu:-1":                        "not a number of GPUs",
		"--gres=gpu:a:1,gpu:b:1":               "several kinds",
		"--gres=gpu:a:1 -G b:1":                "both",
		"--gpus-per-socket=1":                  "needs --sockets-per-node",
		"--exclusive=mcs":                      "not supported",
		"--mail-type=sometimes":                "not a mail event",
		"--signal=X:USR1":                      "not a warning",
		"--signal=USR1@70000":                  "0 to 65535",
		"-m arbitrary":                         "not a supported distribution",
		"--cpu-bind=cores,3":                   "not a binding",
		"--no-kill":                            "cannot outlive",
		"--container=/x":                       "--container is not supported",
		"-F /dev/null":                         "names no nodes",
		"-J " + strings.Repeat("x", 5000):      "over the limit",
		"-d " + strings.Repeat("1,", 10001):    "over the limit",
	} {
		if _, err := build(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: %v; want an error with %q", line, err, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"2-4k", "gpu:a100:2", "a:2,b", "end,ALL", "B:usr1@90", "v,map_cpu:1,2", "cpu=2,gres/gpu=1", "*:cyclic"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, o := range Options {
			if o.Set == nil || o.Long == "nodefile" || (o.Arg == "NODES" && strings.Contains(value, "/")) {
				continue // which would read files
			}
			r := New()
			if o.Set(r, value) != nil {
				continue
			}
			_, _ = r.Finish()
			if s := r.Shape; s.MinNodes > s.MaxNodes || max(s.MaxNodes, s.Tasks, s.CpusPerTask, s.Gpus, s.GpusPerNode, s.GpusPerTask) > MaxCount {
				t.Fatalf("--%s=%q gives %+v", o.Long, value, s)
			}
		}
	})
}

func FuzzParseExport(f *testing.F) {
	for _, seed := range []string{"ALL", "A,B='x,y',all", "NIL", ",=,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		e, err := ParseExport(value)
		if err != nil {
			return
		}
		for _, item := range e.items {
			if item == "" || item[0] == '=' || !strings.Contains(value, item) {
				t.Fatalf("%q gives the item %q", value, item)
			}
		}
	})
}
