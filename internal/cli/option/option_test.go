package option

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// log is the settings of a command that records what is set.
type log []string

func record(name string) func(*log, string) error {
	return func(l *log, value string) error {
		if value == "bad" {
			return errors.New("it is bad")
		}
		*l = append(*l, name+"="+value)
		return nil
	}
}

func sampleTable() Table[log] {
	return Table[log]{
		{Long: "mem", Arg: "SIZE", Env: "MEM", Help: "memory", Set: record("mem")},
		{Long: "mem-per-cpu", Aliases: []string{"ram"}, Arg: "SIZE", Set: record("per-cpu")},
		{Long: "nodes", Short: 'N', Arg: "N", Help: "nodes", Set: record("nodes")},
		{Long: "nice", Short: 'k', Arg: "N", Optional: true, Env: "NICE", Help: "be nice", Set: record("nice")},
		{Long: "hold", Short: 'H', Env: "HOLD", Set: record("hold")},
		{Long: "boot", Refuse: "ask an administrator"},
		{Long: "power", Arg: "FLAGS", Note: "power is not managed"},
	}
}

func parse(line string, order Order) string {
	var l log
	var notes []string
	uses, operands, err := sampleTable().Scan(strings.Fields(line), order)
	if err == nil {
		notes, err = Apply(&l, uses)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(l, operands, notes)
}

func TestCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"--mem=1 --mem 2 --mem=": "[mem=1 mem=2 mem=] [] []",
		"--mem-p=1 --ra 2":       "[per-cpu=1 per-cpu=2] [] []",
		"-N2 -N 3 -HN4":          "[nodes=2 nodes=3 hold= nodes=4] [] []",
		"--nice 5 --nice=6 -k7":  "[nice= nice=6 nice=7] [5] []",
		"a -H - -- -N2":          "[hold=] [a - -N2] []",
		"--mem --hold":           "[mem=--hold] [] []",
		"--power=x":              "[] [] [--power has no effect: power is not managed]",
		"--boot":                 "error: --boot is not supported: ask an administrator",
		"-N bad":                 "error: -N: it is bad",
		"--mem":                  "error: --mem needs a value: SIZE",
		"--hold=yes":             "error: --hold takes no value",
		"--n=1":                  "error: option --n is ambiguous; it could be --nodes, --nice",
		"--=1":                   `error: unrecognized option "--"; see --help`,
		"-Hz":                    `error: unrecognized option "-z"; see --help`,
		"–-mem=6G":               `error: "–-mem=6G" begins with a pasted dash, not a hyphen; type it as --mem=6G`,
		"−N2":                    `error: "−N2" begins with a pasted dash, not a hyphen; type it as -N2`,
	} {
		if got := parse(line, Mixed); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestOptionsFirstLeavesTheRestAlone(t *testing.T) {
	if got, want := parse("-H job.sh --unknown –x", OptionsFirst), "[hold=] [job.sh --unknown –x] []"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestVariables(t *testing.T) {
	for _, c := range []struct {
		env  map[string]string
		want string
	}{
		{nil, "[]"},
		{map[string]string{"MEM": "4G", "NICE": "5", "HOLD": "1"}, "[mem=4G nice=5 hold=]"},
		{map[string]string{"MEM": "", "NICE": "", "HOLD": ""}, "[nice= hold=]"},
		{map[string]string{"HOLD": "No"}, "[]"},
	} {
		var l log
		uses := sampleTable().FromEnv(func(name string) (string, bool) { value, set := c.env[name]; return value, set })
		if _, err := Apply(&l, uses); err != nil || fmt.Sprint(l) != c.want {
			t.Errorf("%v gives %v, %v; want %s", c.env, l, err, c.want)
		}
	}
}

func TestEmbeddedOptionsSetTheirPart(t *testing.T) {
	type command struct{ shared log }
	table := Embed(nil, sampleTable(), func(c *command) *log { return &c.shared })
	if got, want := fmt.Sprint(table.Docs()), fmt.Sprint(sampleTable().Docs()); got != want {
		t.Errorf("the docs are %s; want %s", got, want)
	}
	uses, _, err := table.Scan([]string{"--ram=1", "-H"}, Mixed)
	if err != nil {
		t.Fatal(err)
	}
	var c command
	if _, err := Apply(&c, uses); err != nil || fmt.Sprint(c.shared) != "[per-cpu=1 hold=]" {
		t.Errorf("the part is %v, %v", c.shared, err)
	}
}

func TestHelpListsOnlyWhatIsHonoured(t *testing.T) {
	var help strings.Builder
	WriteHelp(&help, sampleTable().Docs())
	want := "--mem=SIZE memory --mem-per-cpu=SIZE -N, --nodes=N nodes -k, --nice[=N] be nice -H, --hold"
	if got := strings.Join(strings.Fields(help.String()), " "); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

// Whatever is accepted means the same when it is spelt out in full.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{"-HN4 a --mem-p 3 -- -x", "--nice=5 -k", "–mem", "-\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		spell := func(args []string) ([]string, error) {
			uses, operands, err := sampleTable().Scan(args, Mixed)
			var full []string
			for _, use := range uses {
				if full = append(full, "--"+use.Long); use.Arg != "" {
					full[len(full)-1] += "=" + use.Value
				}
			}
			return append(append(full, "--"), operands...), err
		}
		full, err := spell(strings.Split(line, " "))
		if err != nil {
			return
		}
		if again, err := spell(full); err != nil || fmt.Sprint(again) != fmt.Sprint(full) {
			t.Fatalf("%q is %q, and then %q, %v", line, full, again, err)
		}
	})
}
