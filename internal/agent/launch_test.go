package agent_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"quad/internal/account"
	"quad/internal/job"
)

func TestExitStatusAndUsageAreReported(t *testing.T) {
	eachIsolation(t, func(r *rig) {
		failed, killed := r.job("exit 3"), r.job("kill -9 $$")
		r.launch(failed, killed)
		if usage := r.wantEnd(failed, job.Result_EXITED, 3, 0).Usage; usage.PeakBytes == 0 {
			r.Errorf("usage is %v", usage)
		}
		r.wantEnd(killed, job.Result_EXITED, 0, 9)
	})
}

func TestScriptStartsClean(t *testing.T) {
	r := newRig(t, false)
	j := r.job(`echo "$1|$2"; pwd; umask; ulimit -S -n; grep SigIgn /proc/$$/status; echo $(ls /proc/self/fd); cat; echo "$QUAD_HOME" >&2`)
	how := j.Spec.Launch
	j.Spec.Arguments, how.Umask, how.Stdin = []string{"a b", ""}, new(uint32(0o027)), "input"
	how.Limits = []*job.Limit{{Resource: syscall.RLIMIT_NOFILE, Soft: 200}}
	check(os.WriteFile(r.path("input"), []byte("given\n"), 0o644))
	want := strings.Join([]string{"a b|", r.work, "0027", "200", "SigIgn:\t0000000000000000", "0 1 2 3", "given", string(r.home), ""}, "\n")
	if got := r.run(j); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if got := r.run(r.job("ulimit -S -n")); got == "200\n" {
		t.Error("the next job inherited the limit")
	}
}

func TestSmallAddressSpaceLimitSparesTheShepherd(t *testing.T) {
	r := newRig(t, false)
	for i := range 20 {
		j := r.job("ulimit -S -v")
		j.Spec.Launch.Limits = []*job.Limit{{Resource: syscall.RLIMIT_AS, Soft: 100 << 20}}
		j.Spec.Launch.Environment = r.blob("A=" + strings.Repeat("x", 5000*i) + "\x00")
		if got := r.run(j); got != "102400\n" {
			t.Fatalf("got %q", got)
		}
	}
}

func TestLogIsTruncatedOrAppended(t *testing.T) {
	r := newRig(t, false)
	for _, c := range []struct {
		mode    job.OpenMode
		attempt uint32
		want    string
	}{
		{job.OpenMode_OPEN_DEFAULT, 0, "x\n"},
		{job.OpenMode_OPEN_DEFAULT, 1, "x\nx\n"},
		{job.OpenMode_APPEND, 0, "x\nx\nx\n"},
		{job.OpenMode_TRUNCATE, 1, "x\n"},
	} {
		j := r.job("echo x")
		j.Attempt, j.Spec.Launch.OpenMode, j.Spec.Launch.Stdout = c.attempt, c.mode, "new/folder/out"
		r.run(j)
		if got := r.read("new/folder/out"); got != c.want {
			t.Errorf("%v, attempt %d: got %q", c.mode, c.attempt, got)
		}
	}
}

func TestLaunchFailureGivesItsCause(t *testing.T) {
	r := newRig(t, false)
	for cause, spoil := range map[string]func(*job.Spec){
		"cannot write the log":  func(s *job.Spec) { s.Launch.Stdout = "/dev/null/log" },
		"working directory":     func(s *job.Spec) { s.Launch.WorkDir += "/missing" },
		"cannot read the input": func(s *job.Spec) { s.Launch.Stdin = "missing" },
		`"/no/such/shell"`:      func(s *job.Spec) { s.Launch.Script = r.blob("#!/no/such/shell -e\n") },
		"user":                  func(s *job.Spec) { s.Uid = 4_000_000_001 },
	} {
		j := r.job("touch ran")
		spoil(j.Spec)
		r.launch(j)
		r.wantText(r.wantEnd(j, job.Result_LAUNCH_FAILED, 0, 0).Message, cause)
		if strings.Contains(cause, "shell") {
			r.wantText(r.read("log"), cause)
		}
	}
	if exists(r.path("ran")) {
		t.Error("a script ran")
	}
}

func TestJobRunsAndOpensFilesAsItsOwner(t *testing.T) {
	nobody, err := account.NewDirectory().User("nobody")
	if os.Getuid() != 0 || err != nil {
		t.Skip("needs root, and the user nobody")
	}
	r := newRig(t, false)
	own := func(commands string) *job.Job {
		j := r.job(commands)
		j.Spec.Uid, j.Spec.Gid, j.Spec.User = nobody.UID, nobody.GID, nobody.Name
		return j
	}
	refused := own("true")
	r.launch(refused)
	r.wantText(r.wantEnd(refused, job.Result_LAUNCH_FAILED, 0, 0).Message, "permission denied")

	check(os.Chmod(r.work, 0o777))
	if got := r.run(own(`id -un; id -G | wc -w; stat -c '%U %a' log "$0" "$TMPDIR"`)); got != "nobody\n1\nnobody 644\nnobody 500\nnobody 700\n" {
		t.Errorf("got:\n%s", got)
	}
}

func TestNextJobSeesNothingOfTheLast(t *testing.T) {
	r := newRig(t, false)
	const commands = `ls "$TMPDIR"; mkdir "$TMPDIR/d"; touch "$TMPDIR/d/f"; chmod 500 "$TMPDIR/d"; echo "$TMPDIR" >tmp
chmod 700 "$0"; echo 'echo tampered' >>"$0"; exit`
	for range 3 {
		if got := r.run(r.job("grep -c tampered $0; " + commands)); got != "2\n" {
			t.Errorf("got %q", got)
		}
		if dir := r.line("tmp"); exists(dir) {
			t.Errorf("%s was left", dir)
		}
	}
}

func TestOwnTempDirIsKeptIfItWorks(t *testing.T) {
	r := newRig(t, false)
	for dir, kept := range map[string]bool{r.work: true, r.path("missing"): false} {
		j := r.job(`echo "$TMPDIR"`)
		j.Spec.Launch.Environment = r.blob("TMPDIR=" + dir + "\x00")
		if got := r.run(j); (got == dir+"\n") != kept {
			t.Errorf("for %s, TMPDIR is %q", dir, got)
		}
	}
}

func TestLoginEnvironmentLiesBeneathTheStoredOne(t *testing.T) {
	r := newRig(t, false)
	user := must(account.NewDirectory().UserByID(uint32(os.Getuid())))
	j := r.job("env")
	j.Spec.Launch.LoginEnvironment, j.Spec.Launch.Environment = true, r.blob("A=1\x00LOGNAME=mine\x00")
	r.wantText("\n"+r.run(j), "\nA=1\n", "\nLOGNAME=mine\n", "\nUSER="+user.Name+"\n", "\nHOME=/", "\nPATH=")
}

func TestManyLongJobsAllStart(t *testing.T) {
	r := newRig(t, false)
	jobs := make([]*job.Job, 40)
	for i := range jobs {
		jobs[i] = r.job("printf x >>started; exec sleep 1000")
	}
	r.launch(jobs...)
	r.eventually("all have started", func() bool { return len(r.read("started")) == len(jobs) })
	for _, j := range jobs {
		r.cancel(j)
	}
	for _, j := range jobs {
		r.wantEnd(j, job.Result_STOPPED, 0, 15)
	}
	r.eventually("spare shepherds have retired", func() bool { return len(r.shepherds()) <= 4 })
}

func TestShepherdLinksNoNetworkCode(t *testing.T) {
	for dependency := range strings.FieldsSeq(string(must(exec.Command("go", "list", "-deps", "quad/cmd/quad-shepherd").Output()))) {
		if dependency == "net" || dependency == "os/user" {
			t.Errorf("quad-shepherd links %s", dependency)
		}
	}
}

func TestJobDoesNotRunAsAnotherAccountWithItsOwnersUID(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	r := newRig(t, false)
	j := r.job("true")
	j.Spec.User = "ada"
	r.launch(j)
	r.wantText(r.wantEnd(j, job.Result_LAUNCH_FAILED, 0, 0).Message, "UID 0 is root there, and not ada")
}
