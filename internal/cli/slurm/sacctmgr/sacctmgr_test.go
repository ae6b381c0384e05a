package sacctmgr

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/workspace"
)

func typed(line string) clitest.Outcome {
	args, _ := keyword.SplitLine(line)
	return clitest.Run(Command, nil, args...)
}

// site starts a controller with the tree of a Slurm site.
func site(t *testing.T) {
	clitest.Start(t).KeepRecords(workspace.Initial(), 0)
	must(t, "-i load testdata/slurm.cfg")
}

func must(t *testing.T, line string) string {
	t.Helper()
	got := typed(line)
	if got.Status != 0 {
		t.Fatalf("%s gave %+v", line, got)
	}
	return got.Stdout
}

func saved(t *testing.T) (path, text string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "saved.cfg")
	must(t, "dump test file="+path)
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, string(data)
}

func TestChanges(t *testing.T) {
	for _, test := range []struct{ change, show, want string }{
		{"", "assoc account=science format=grptres,maxwall", "cpu=80,gres/gpu:a100=2,mem=100G|10:00:00\n"},
		{"", "account science format=descr", "natural science: bob's\n"},
		{"", "users withassoc format=account,share,qos where user=ada cluster=test", "lasers|parent|brief,normal\noptics|1|brief,normal\n"},
		{"", "assoc tree account=science withsubaccounts user= format=account", " science\n  lasers\n  optics\n"},
		{"", "user bob withcoord", "bob|lasers|None|optics\n"},
		{"MOD ACC science SET grptres=CPU=-1 grpnodes=3", "assoc account=science format=grptres", "gres/gpu:a100=2,mem=100G,node=3\n"},
		{"modify account science set qos-=brief qos+=normal", "assoc account=optics user=ada format=qos", "normal\n"},
		{"modify user set maxjobs=0 where name=ada account=optics", "assoc user=ada format=maxjobs", "4\n0\n"},
		{"modify qos brief set flags+=nodecay maxsubmit=5 maxwall=0:30", "qos brief format=flags,maxsubmitpu,maxwall", "DenyOnLimit,NoDecay|5|00:01:00\n"},
		{"add user eve defaultaccount=Optics", "user eve withassoc format=defaultaccount,account", "optics|optics\n"},
		{"delete account science", "user format=user", "root\n"},
		{"delete qos brief", "assoc account=optics user= format=qos", "normal\n"},
	} {
		t.Run(test.change+" "+test.show, func(t *testing.T) {
			if site(t); test.change != "" {
				must(t, "-i "+test.change)
			}
			if got := must(t, "-nP show "+test.show); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	site(t)
	_, before := saved(t)
	for line, want := range map[string]string{
		"add account optics":                       "Nothing new added",
		"delete user nobody":                       "Nothing deleted",
		"delete user":                              "name what to delete",
		"delete account root":                      "cannot be deleted",
		"delete user ada account=lasers":           "default account",
		"add account x cluster=other":              `no cluster "other"`,
		"add account x grptres=energy=5":           "RESOURCE=AMOUNT",
		"add user x account=optics partition=gpu":  "holds in every partition",
		"modify account science set parent=optics": "beneath itself",
		"modify user ada maxjobs=3":                `after "set"`,
		"modify qos brief set preempt=normal":      "goes by partition",
		"-r add account x":                         "--readonly",
	} {
		if got := typed("-i " + line); got.Status != 1 || !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("%s gave %+v, want a failure with %q", line, got, want)
		}
	}
	if _, after := saved(t); after != before {
		t.Errorf("the records became:\n%s", after)
	}
}

func TestOnlyYesCommits(t *testing.T) {
	site(t)
	got := clitest.Run(clitest.WithInput(Command, "add account no\nn\nadd account yes\ny\nshow account yes,no format=account\n"), nil, "-nP")
	if !strings.HasSuffix(got.Stdout, "(N/y): yes\n") || !strings.Contains(got.Stdout, "Changes Discarded") {
		t.Errorf("got %+v", got)
	}
}

func TestChangesAtOnceAreAllKept(t *testing.T) {
	site(t)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() { typed(fmt.Sprintf("-i add account a%d org=new", i)) })
	}
	if group.Wait(); strings.Count(must(t, "-nP show account org=new"), "\n") != 8 {
		t.Error("a change was lost")
	}
}

func TestADumpLoadsAsItWas(t *testing.T) {
	site(t)
	path, want := saved(t)
	must(t, "-i add account extra")
	must(t, "-i load clean file="+path)
	if _, got := saved(t); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestLoadNamesEveryBadLineAndAppliesNone(t *testing.T) {
	site(t)
	path := filepath.Join(t.TempDir(), "bad.cfg")
	if err := os.WriteFile(path, []byte("\ufeffAccount - 'good'\r\nParent - 'nowhere'\r\nUser - 'x':MaxJobs=many\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := typed("-i load " + path)
	if strings.Contains(got.Stderr, "line 1") || !strings.Contains(got.Stderr, "line 2") || !strings.Contains(got.Stderr, "line 3") || must(t, "-nP show account good") != "" {
		t.Errorf("got %+v", got)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("QOS - q:MaxWall=1:30:00\nAccount - 'a':QOS+='q':GrpTRES=gres/gpu:x=1\nParent - a\nUser - \"u\":Coordinator=a")
	f.Fuzz(func(t *testing.T, text string) {
		reload := func(text string) (string, bool) {
			records := &api.Records{Records: workspace.Initial(), Cluster: "test"}
			if (&loader{draft: newDraft(records, &api.ChangeRecordsRequest{})}).load("file", text, false) != nil {
				return "", false
			}
			v, err := newView(records, &clauses{})
			if err != nil {
				return "", false
			}
			return string(v.dump()), true
		}
		if first, loaded := reload(text); loaded {
			if _, loaded = reload(first); !loaded {
				t.Errorf("this dump does not load:\n%s", first)
			}
		}
	})
}
