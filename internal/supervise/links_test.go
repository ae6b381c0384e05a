package supervise

import (
	"os"
	"path/filepath"
	"testing"
)

func writeProgram(t *testing.T, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(name), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLinksGoBesideQuadUnlessSlurmIsThere(t *testing.T) {
	for _, slurmIn := range []string{"nowhere", "beside", "before", "after"} {
		t.Run(slurmIn, func(t *testing.T) {
			dirs := map[string]string{"nowhere": t.TempDir(), "beside": t.TempDir(), "before": t.TempDir(), "after": t.TempDir()}
			spare := filepath.Join(t.TempDir(), "bin")
			t.Setenv("PATH", dirs["before"]+":"+dirs["beside"]+":"+dirs["after"])
			links := Links{Program: writeProgram(t, dirs["beside"], "quad"), Names: []string{"sbatch", "squeue"}}
			slurms := writeProgram(t, dirs[slurmIn], "squeue")

			want := spare
			if slurmIn == "nowhere" {
				want = dirs["beside"]
			}
			for range 2 {
				if got, err := links.Install(spare); got != want || err != nil || !links.complete(want) {
					t.Fatalf("Install = %s, %v; want all the links in %s", got, err, want)
				}
			}
			if text, _ := os.ReadFile(slurms); string(text) != "squeue" {
				t.Error("Slurm's squeue was replaced")
			}
			if _, err := os.Lstat(filepath.Join(dirs["beside"], "sbatch")); (err == nil) != (want != spare) || links.OnPath() != (want != spare) {
				t.Errorf("beside quad, sbatch gives %v, and OnPath is %v", err, links.OnPath())
			}
		})
	}
}

func TestSpareLinksFollowAMovedQuad(t *testing.T) {
	slurm, spare := t.TempDir(), t.TempDir()
	writeProgram(t, slurm, "sbatch")
	t.Setenv("PATH", spare+":"+slurm)
	for range 2 {
		links := Links{Program: writeProgram(t, t.TempDir(), "quad"), Names: []string{"sbatch"}}
		if _, err := links.Install(spare); err != nil || !links.OnPath() {
			t.Fatalf("Install gives %v, and OnPath is %v", err, links.OnPath())
		}
	}
}
