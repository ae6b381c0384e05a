package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func record(number, submitted, runtime, given, asked, limit, user int) string {
	return fmt.Sprintf("%d %d 0 %d %d 1.5 -1 %d %d -1 1 %d 1 -1 -1 -1 -1 -1\n", number, submitted, runtime, given, asked, limit, user)
}

var swf = "; MaxProcs: 8\n" + record(2, 5, 70, 4, -1, 60, -1) + record(1, 5, 10, 4, 2, 60, 7) + record(3, 6, 0, 1, 1, 60, 7) + record(4, 7, 9, 1, 1, -1, 7)

func TestSWFIsCleanedAndOrdered(t *testing.T) {
	for name, text := range map[string]string{"plain": swf, "windows": "\uFEFF" + strings.ReplaceAll(swf, "\n", "\r\n\r\n")} {
		w, err := ReadSWF(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want := []Job{{Number: 1, SubmittedAt: 5, Runtime: 10, Limit: 60, CPUs: 2, User: "user7"}, {Number: 2, SubmittedAt: 5, Runtime: 60, Limit: 60, CPUs: 4}}
		if !slices.Equal(w.Jobs, want) || w.CPUs != 8 || w.DescribeLeftOut("") != "1 had no time limit; 1 never ran, or ran for under a second" {
			t.Errorf("%s: got %+v", name, w)
		}
	}
}

const sacct = `JobID|User|Partition|Submit|Elapsed|Timelimit|AllocTRES
7|ada|gpu|2026-03-04T05:06:07|01:00:00|1-00:00:00|billing=8,cpu=8,gres/gpu=2,mem=16G,node=2
7.batch|||2026-03-04T05:06:07|01:00:00||cpu=4,mem=8G,node=1
8|ada|gpu|2026-03-04T05:06:08|00:00:00|Partition_Limit|
`

func TestSacctAsPrintedOrAsSaved(t *testing.T) {
	want := []Job{{
		SubmittedAt: time.Date(2026, 3, 4, 5, 6, 7, 0, time.Local).Unix(), Runtime: 3600, Limit: 86400,
		CPUs: 8, Nodes: 2, GPUs: 2, Memory: 16384, User: "ada", Partition: "gpu",
	}}
	for name, text := range map[string]string{
		"-P":          sacct,
		"-p":          strings.ReplaceAll(sacct, "\n", "|\n"),
		"joined":      sacct + strings.SplitAfter(sacct, "\n")[0],
		"titled":      "\uFEFFJobs of March\r\n\r\n" + strings.ReplaceAll(sacct, "\n", "\r\n"),
		"semicolons":  strings.NewReplacer("|", ";", "T05", " 05").Replace(sacct) + ";;;;;;\n",
		"quoted, csv": `"` + strings.NewReplacer("|", `","`, "\n", "\"\n\"").Replace(sacct) + `"`,
	} {
		if w, err := ReadSacct(strings.NewReader(text)); err != nil || !slices.Equal(w.Jobs, want) {
			t.Errorf("%s: got %+v, %v", name, w, err)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(sacct, "2026-03-04T05:06:07", "03/04/2026 05:06", 1): "line 2: Submit",
		strings.Replace(sacct, "|ada|", "|a|da|", 1):                         "line 2: it has 8 fields",
		strings.Replace(sacct, "Timelimit", "Limit", 1):                      "no column Timelimit",
		strings.ReplaceAll(sacct, "\n", "\r"):                                "carriage return",
		swf:                                                                  "no header",
	} {
		if _, err := ReadSacct(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ReadSWF(strings.NewReader(sacct)); err == nil || !strings.Contains(err.Error(), "line 1") {
		t.Errorf("sacct's output as SWF: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(swf)
	f.Add(sacct)
	f.Fuzz(func(t *testing.T, text string) {
		w, err := ReadSWF(strings.NewReader(text))
		if err != nil {
			w, err = ReadSacct(strings.NewReader(text))
		}
		if err == nil && slices.ContainsFunc(w.Jobs, func(j Job) bool { return j.Runtime <= 0 || j.Runtime > j.Limit || j.CPUs == 0 || j.SubmittedAt < 0 }) {
			t.Errorf("a job cannot be replayed: %+v", w.Jobs)
		}
	})
}
