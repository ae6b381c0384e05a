package sbatch

import (
	"slices"
	"strings"
	"testing"
)

func TestDirectiveForms(t *testing.T) {
	c := newCluster(t)
	for lines, name := range map[string]string{
		"#SBATCH --job-name space":              "space",
		"#SBATCH-Jjoined":                       "joined",
		"#SBATCH\t--job\ttabs  ":                "tabs",
		"#SBATCH -p debug -J several -c3":       "several",
		"#SBATCH -J a # don't use -J “b”":       "a",
		"#SBATCH -J mid#word":                   "mid",
		`#SBATCH -J "run #4"' it'\'s`:           "run #4 it's",
		"#SBATCH -J $WHO":                       "$WHO",
		"#SBATCH -J Zoë’s–fit":                  "Zoë’s–fit",
		"#SBATCH --mail-user= -J empty":         "empty",
		"#SBATCH\n\n  # note\n \n#SBATCH -J on": "on",
		"##SBATCH -J a\n# SBATCH -J b":          "sbatch",
		"#PBS is the old system":                "sbatch",
		"#PBS -N a\n#SBATCH --ignore-pbs":       "sbatch",

		"sbatch <<-'EOF'\n#SBATCH -J inner\n#PBS -N inner\n\tEOF": "sbatch",
	} {
		if got := c.submit("#!/bin/bash\n"+lines+"\ntrue\n", "", ""); got.Status != 0 || got.Stderr != "" {
			t.Errorf("%q: %s", lines, got.Stderr)
		} else if c.got.Spec.Name != name {
			t.Errorf("%q names the job %q; want %q", lines, c.got.Spec.Name, name)
		}
	}
}

func TestIgnoredLinesAreReported(t *testing.T) {
	c := newCluster(t)
	for lines, want := range map[string]string{
		"  #SBATCH -J no":                         "line 2: an indented #SBATCH",
		"\u00a0#SBATCH -J no":                     "line 2: an indented #SBATCH",
		"set -e\n#SBATCH -J no\n#SBATCH --bad":    "line 3 (and 1 more): an #SBATCH after the first command",
		"cat <<A <<\"B\"\nA\nB\n#SBATCH -J no":    "line 5: an #SBATCH after",
		"cat <<<x; ((y = 1 << n))\n#SBATCH -J no": "line 3: an #SBATCH after",
		"#BSUB -J no\n#SBATCH -t 5":               "line 2: a #PBS or #BSUB directive is ignored",
		"#SBATCH -o $HOME/log":                    "line 2: directives do not expand",
		"#SBATCH -t 5\r":                          "line 2: a Windows line end",
	} {
		got := c.submit("#!/bin/bash\n"+lines+"\n", "", "")
		if got.Status != 0 || c.got.Spec.Name != "sbatch" || !strings.Contains(got.Stderr, "sbatch: warning: standard input, "+want) {
			t.Errorf("%q gives %+v; want the warning %q", lines, got, want)
		}
	}
}

func TestBadDirectivesAreRefusedWithTheFix(t *testing.T) {
	c := newCluster(t)
	for lines, want := range map[string]string{
		"#SBATCH –-mem=6G":              "type it as --mem=6G",
		"#SBATCH --mem–per–cpu=6G":      "type a hyphen",
		"#SBATCH --array=1–5":           "type a hyphen",
		"#SBATCH \x96-mem=6G":           "not UTF-8",
		"#SBATCH -J “fit one”":          "curly quote",
		"#SBATCH\u00a0--mem=6G":         "no-break",
		"#SBATCH --mem = 6G":            "write it as --mem=6G",
		"#SBATCH --job-name =fit":       "write it as --job-name=fit",
		"#SBATCH --mem= 6G":             "write it as --mem=6G",
		"#SBATCH -J = fit":              "write it as -J fit",
		`#SBATCH -J "open`:              "never closed",
		"#SBATCH -J two words":          `"words" is not an option`,
		"#SBATCH --nice 5":              `join it with "="`,
		"#SBATCH -A\n#SBATCH -t5":       "-A needs a value",
		"#SBATCH -c $N":                 "do not expand variables",
		"#SBATCH --no-such-option":      "unrecognized option",
		"#SBATCH --workdir=/x":          "use --chdir",
		"#SBATCH --wrap=true":           "cannot be in one",
		"#SBATCH hetjob":                "heterogeneous",
		"#PBS -l walltime=1:00:00\nfit": "use --ignore-pbs",
	} {
		got := c.submit("#!/bin/bash\n"+lines+"\n", "", "")
		if got.Status != 1 || c.got != nil || !strings.Contains(got.Stderr, "line 2: ") || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q gives %+v; want a refusal of line 2 with %q", lines, got, want)
		}
	}
}

func TestStoredScript(t *testing.T) {
	c := newCluster(t)
	const clean = "#!/bin/sh\n#SBATCH -J fit\ntrue\n"
	const payload = clean + "exit\n\x1f\x8b\x00\r\n#SBATCH\xff"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for text, want := range map[string]string{windows: clean, "\uFEFF" + clean: clean, "\uFEFF" + windows: clean, payload: payload} {
		if got := c.submit(text, "", ""); got.Stderr != "" {
			t.Errorf("%q: %s", text, got.Stderr)
		} else if string(c.got.Script) != want || c.got.Spec.Name != "fit" {
			t.Errorf("%q is stored as %q, named %q", text, c.got.Script, c.got.Spec.Name)
		}
	}
	for text, want := range map[string]string{
		"":                          "is empty",
		"true\n":                    "#!/bin/bash",
		"\n" + clean:                "very first line",
		"\xff\xfe#\x00!\x00":        "UTF-16",
		"#!/bin/sh\rtrue\r":         "carriage returns",
		"#!/bin/sh\r\r\ntrue\r\r\n": "carriage returns",

		"#!/bin/sh\n" + strings.Repeat("#SBATCH -H\n", maxDirectives+1): "over the limit",
	} {
		if got := c.submit(text, "", ""); got.Status != 1 || c.got != nil || !strings.Contains(got.Stderr, want) {
			t.Errorf("%.40q gives %+v; want a refusal with %q", text, got, want)
		}
	}
}

// The words of any directive come back the same when each is quoted.
func FuzzDirectives(f *testing.F) {
	for _, seed := range []string{"#SBATCH -J 'a b' \"\" x\\#y # z\ncat <<EOF\n#SBATCH\nEOF\n", "#SBATCH --mem = 6G\r\n"} {
		f.Add(seed)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	table := options()
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range newOutline(text).directives {
			if _, err := d.scan(table); err != nil {
				continue
			}
			words, _ := splitWords(d.text)
			var quoted strings.Builder
			for _, word := range words {
				quoted.WriteString(` "` + escape.Replace(word) + `"`)
			}
			if again, err := splitWords(quoted.String()); err != nil || !slices.Equal(again, words) {
				t.Fatalf("%q is %q, and then %q, %v", d.text, words, again, err)
			}
		}
	})
}
