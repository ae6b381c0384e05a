package sbatch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/clitest"
	"quad/internal/job"
	"quad/internal/refusal"
)

// cluster is a controller that keeps the last submission, and calls it job 7.
type cluster struct {
	*clitest.Controller
	got *api.SubmitRequest
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Controller: clitest.Start(t)}
	t.Chdir(t.TempDir())
	clitest.Handle(c.Controller, api.Submit, func(q *api.SubmitRequest) (*api.SubmitReply, error) {
		if slices.Contains(q.Spec.Partitions, "nowhere") {
			return nil, refusal.New(refusal.Code_UnknownPartition, "no such partition")
		}
		c.got = q
		return &api.SubmitReply{
			Id: 7, Cluster: "test", ExpectedStart: 1,
			ExpectedAllocation: &job.Allocation{Partition: "debug", Shares: []*job.Share{{Node: "n1", Cpus: 2}}},
		}, nil
	})
	clitest.Handle(c.Controller, api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) { return &api.Cluster{Name: "test"}, nil })
	clitest.HandleStream(c.Controller, api.WatchJob, func(_ *api.JobRequest, send func(*job.Progress) error) error {
		return send(&job.Progress{Total: 1, Ended: 1, ExitStatus: 42})
	})
	return c
}

// submit runs sbatch with the script on standard input.
func (c *cluster) submit(script, env, args string) clitest.Outcome {
	c.got = nil
	return clitest.Run(clitest.WithInput(Command, script), strings.Fields(env), strings.Fields(args)...)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

const plain = "#!/bin/sh\ntrue\n"

func TestWhatIsPrinted(t *testing.T) {
	c := newCluster(t)
	for _, want := range []struct {
		env, args, stdout, stderr string
		status                    int
	}{
		{stdout: "Submitted batch job 7\n"},
		{args: "--parsable", stdout: "7\n"},
		{args: "--parsable -M test", stdout: "7;test\n"},
		{env: "SLURM_CLUSTERS=all", stdout: "Submitted batch job 7 on cluster test\n"},
		{args: "-Q --switches=1"},
		{args: "--parsable --switches=1", stdout: "7\n", stderr: "--switches has no effect"},
		{env: "SBATCH_QOS=low", args: "-Qv", stderr: "--qos=low (from the environment)"},
		{args: "-Q -N2 -n1", stderr: "setting nnodes to 1"},
		{args: "--parsable --wait", stdout: "7\n", status: 42},
		{args: "--test-only", stderr: "using 2 processors on nodes n1 in partition debug"},
		{args: "-M other", stderr: `no cluster "other"`, status: 1},
		{args: "-p nowhere", stderr: "sbatch: error: Batch job submission failed: no such partition\n", status: 1},
		{env: "SLURM_EXIT_ERROR=99", args: "--mem=lots", stderr: "not a size", status: 99},
		{args: "--wrap=true job.sh", stderr: "--wrap takes no script", status: 1},
		{args: "-n1 : -n2 job.sh", stderr: "heterogeneous", status: 1},
		{args: "missing.sh", stderr: "Unable to open file missing.sh: no such file", status: 1},
		{args: ".", stderr: "is a directory", status: 1},
		{args: "/dev/zero", stderr: "over the limit", status: 1},
		{args: "-a 1-4%x", stderr: "at once", status: 1},
		{args: "-o logs/", stderr: "is a folder", status: 1},
		{args: "--export=NONE,A", stderr: "cannot be combined", status: 1},
	} {
		got := c.submit(plain, want.env, want.args)
		if got.Stdout != want.stdout || got.Status != want.status || !strings.Contains(got.Stderr, want.stderr) || (want.stderr == "" && got.Stderr != "") {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestCommandLineBeatsVariablesBeatDirectives(t *testing.T) {
	c := newCluster(t)
	const script = "#!/bin/sh\n#SBATCH -J first\n#SBATCH -J script -t 10 --mem-per-cpu=1G\n"
	for _, step := range []struct{ env, args, want string }{
		{"", "", "script 600 PER_CPU 1024"},
		{"SBATCH_JOB_NAME=variable SBATCH_MEM_PER_NODE=2G", "", "variable 600 PER_NODE 2048"},
		{"SBATCH_JOB_NAME=variable SBATCH_MEM_PER_NODE=2G", "-J line -t 25 --mem-per-gpu=5", "line 1500 PER_GPU 5"},
	} {
		if result := c.submit(script, step.env, step.args); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		spec := c.got.Spec
		if got := fmt.Sprint(spec.Name, " ", spec.TimeLimit, spec.Shape.MemoryBasis, spec.Shape.Memory); got != step.want {
			t.Errorf("with %q and %q got %q; want %q", step.env, step.args, got, step.want)
		}
	}
}

func TestScriptsAreFoundAndNamed(t *testing.T) {
	c := newCluster(t)
	write(t, "run/near.sh", plain)
	write(t, "bin/far.sh", plain)
	for args, want := range map[string]string{
		"":                            "sbatch||[]|",
		"--wrap=true":                 "wrap||[]|",
		"run/near.sh a --job-name=no": "near.sh|/run/near.sh|[a --job-name=no]|",
		"-D run near.sh":              "near.sh|/run/near.sh|[]|/run",
		"far.sh":                      "far.sh|/bin/far.sh|[]|",
	} {
		if result := c.submit(plain, "PATH=/nowhere:bin", args); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		l := c.got.Spec.Launch
		if got := strings.ReplaceAll(fmt.Sprintf("%s|%s|%v|%s", c.got.Spec.Name, l.Command, c.got.Spec.Arguments, l.WorkDir), l.SubmitDir, ""); got != want {
			t.Errorf("%q gives %q; want %q", args, got, want)
		}
	}
}

func TestArrays(t *testing.T) {
	c := newCluster(t)
	for value, want := range map[string]string{"3": "3 0", "0-40:4%3": "0-40:4 3", "[1-8]%2": "1-8 2", "[1-8%2]": "1-8 2"} {
		if result := c.submit(plain, "", "-a "+value); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		if got := fmt.Sprint(c.got.Tasks.Text(), " ", c.got.Spec.Array.Throttle); got != want {
			t.Errorf("%q gives %q; want %q", value, got, want)
		}
	}
}

func TestExport(t *testing.T) {
	c := newCluster(t)
	write(t, "variables", "X=1\x00Y=a,b\x00")
	for args, want := range map[string]string{
		"":                        "A=1 B=2 SLURM_X=3 ",
		"--export=ALL":            "A=1 B=2 SLURM_X=3 ",
		"--get-user-env=10L":      "A=1 B=2 SLURM_X=3 login",
		"--export=B=9,ALL":        "A=1 SLURM_X=3 B=9 SLURM_EXPORT_ENV=B=9,ALL ",
		"--export=NONE":           "SLURM_X=3 SLURM_EXPORT_ENV=NONE login",
		"--export=NIL":            "SLURM_X=3 SLURM_EXPORT_ENV=NIL ",
		"--export=A,Z,C='x,y'":    "SLURM_X=3 A=1 C='x,y' SLURM_EXPORT_ENV=A,Z,C='x,y' login",
		"--export-file=variables": "SLURM_X=3 X=1 Y=a,b ",
		"-m block -m cyclic":      "A=1 B=2 SLURM_X=3 SLURM_DISTRIBUTION=cyclic ",
	} {
		if result := c.submit(plain, "A=1 B=2 SLURM_X=3", args); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		got := strings.ReplaceAll(string(c.got.Environment), "\x00", " ")
		if c.got.Spec.Launch.LoginEnvironment {
			got += "login"
		}
		if got != want {
			t.Errorf("%q gives %q; want %q", args, got, want)
		}
	}
}

func TestEachOptionIsDeclaredOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, o := range options() {
		for _, name := range append([]string{o.Long, o.Env, strings.Trim(string(o.Short), "\x00")}, o.Aliases...) {
			if name != "" && seen[name] {
				t.Errorf("%s is declared twice", name)
			}
			seen[name] = true
		}
		if (o.Set != nil) != (o.Help != "") || (o.Set != nil) == (o.Note+o.Refuse != "") {
			t.Errorf("--%s must have help and be honoured, or else have a note or a refusal", o.Long)
		}
	}
}

func BenchmarkPrepare(b *testing.B) {
	const script = "#!/bin/bash\n#SBATCH -J fit -c 4 --mem=2G\n#SBATCH --time=1:00:00\ntrue\n"
	env := os.Environ()
	for b.Loop() {
		if _, err := prepare(&cli.Process{Args: []string{"--parsable"}, Env: env, Stdin: strings.NewReader(script)}); err != nil {
			b.Fatal(err)
		}
	}
}
