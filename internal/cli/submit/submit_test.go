package submit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"quad/internal/cli"
	"quad/internal/job"
)

// Go raises the open-file limit as it starts, so the test needs a new process.
func TestCaptureSeesTheShellsSettings(t *testing.T) {
	if os.Getenv("CAPTURE") != "" {
		launch := &job.Launch{WorkDir: "run"}
		if err := Capture(&cli.Process{}, launch, 1<<unix.RLIMIT_NOFILE); err != nil {
			t.Fatal(err)
		}
		fmt.Printf("%o %d %d %s\n", launch.GetUmask(), len(launch.Limits), launch.Limits[0].Soft, launch.WorkDir)
		return
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	child := exec.Command("sh", "-c", `umask 027; ulimit -S -n 123; CAPTURE=1 exec "$0" -test.run="$1"`, os.Args[0], t.Name())
	child.Dir = dir
	out, err := child.CombinedOutput()
	if want := "27 1 123 " + dir + "/run\n"; err != nil || !strings.HasPrefix(string(out), want) {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestParseLimits(t *testing.T) {
	for list, want := range map[string]Limits{
		"ALL": AllLimits, "none": 0, "stack,RLIMIT_MEMLOCK": 1<<unix.RLIMIT_STACK | 1<<unix.RLIMIT_MEMLOCK,
	} {
		if got, err := ParseLimits(list); err != nil || got != want {
			t.Errorf("ParseLimits(%q) = %b, %v; want %b", list, got, err, want)
		}
	}
	for _, list := range []string{"", "STACK,", "HEAP"} {
		if _, err := ParseLimits(list); err == nil {
			t.Errorf("ParseLimits(%q) gave no error", list)
		}
	}
}

func TestAbsolute(t *testing.T) {
	for path, want := range map[string]string{"": "/a", ".": "/a", "./b/": "/a/b", "/c": "/c", "link/../b": "/a/link/../b"} {
		if got := Absolute("/a", path); got != want {
			t.Errorf("Absolute(/a, %q) = %q; want %q", path, got, want)
		}
	}
}

func TestEnvironment(t *testing.T) {
	got, err := Environment([]string{"A=1", "junk", "B=x\ny", "C="}, "A=2", "D=1", "A=3")
	if want := "B=x\ny\x00C=\x00D=1\x00A=3\x00"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	_, err = Environment([]string{"A=1", "HUGE=" + strings.Repeat("x", job.MaxEnvironmentBytes)})
	if err == nil || !strings.Contains(err.Error(), "HUGE") {
		t.Errorf("got %v; want an error that names HUGE", err)
	}
}

func TestReadStopsAtTheLimit(t *testing.T) {
	if _, err := ReadFile("/dev/zero", 100); err == nil || !strings.Contains(err.Error(), "limit of 100 bytes") {
		t.Errorf("an endless file gave %v", err)
	}
	if data, err := Read(strings.NewReader("abc"), "it", 3); err != nil || string(data) != "abc" {
		t.Errorf("a stream at the limit gave %q, %v", data, err)
	}
}
