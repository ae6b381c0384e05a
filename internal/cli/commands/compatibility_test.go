package commands

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/version"
)

const pagePath = "../../../docs/compatibility.md"

var update = flag.Bool("update", false, "rewrite docs/compatibility.md")

func TestCompatibilityPage(t *testing.T) {
	want := page()
	if *update {
		if err := os.WriteFile(pagePath, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(pagePath); err != nil {
		t.Fatal(err)
	} else if !bytes.Equal(got, want) {
		t.Error("docs/compatibility.md is stale; run: go test ./internal/cli/commands -update")
	}
}

func TestEveryRefusalAndHintSaysWhy(t *testing.T) {
	for _, command := range Slurm() {
		for _, section := range command.Reference() {
			for _, entry := range section.Entries {
				if entry.Name == "" || entry.Support != option.Honoured && entry.Text == "" {
					t.Errorf("%s, %s: %+v lacks a name or a reason", command.Name, section.Title, entry)
				}
			}
		}
	}
}

func page() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, `# Compatibility with Slurm

<!-- Generated from the commands' own tables by "make generate". -->

Quad's commands answer as those of Slurm %s. Each option and field below is one of:

- **Honoured**: it works.
- **Hint**: it cannot change a job's result, so it is accepted with a note on standard error.
- **Refused**: the command fails, and says what to do instead.

Anything that is not listed is refused as unknown.

| Command | Honoured | Hints | Refused |
|---|--:|--:|--:|
`, version.Slurm)
	for _, command := range Slurm() {
		counts := map[option.Support]int{}
		for _, section := range command.Reference() {
			for _, entry := range section.Entries {
				counts[entry.Support]++
			}
		}
		fmt.Fprintf(&b, "| [`%s`](#%[1]s) | %d | %d | %d |\n", command.Name, counts[option.Honoured], counts[option.Hint], counts[option.Refused])
	}
	for _, command := range Slurm() {
		fmt.Fprintf(&b, "\n## %s\n\n%s.\n", command.Name, command.Summary)
		for _, section := range command.Reference() {
			writeSection(&b, section)
		}
	}
	return b.Bytes()
}

func writeSection(b *bytes.Buffer, section cli.Section) {
	support := map[option.Support]string{option.Honoured: "Honoured", option.Hint: "Hint", option.Refused: "**Refused**"}
	prose := strings.NewReplacer("<", "&lt;", "*", `\*`)
	hasVariables := slices.ContainsFunc(section.Entries, func(entry option.Doc) bool { return entry.Env != "" })
	row := func(name, variable, support, text string) {
		if hasVariables {
			name += " | " + variable
		}
		fmt.Fprintf(b, "| %s | %s | %s |\n", name, support, text)
	}
	fmt.Fprintf(b, "\n### %s\n\n", section.Title)
	row("Name", "Variable", "Support", "Notes")
	row("---", "---", "---", "---")
	for _, entry := range section.Entries {
		row(code(entry.Name), code(entry.Env), support[entry.Support], cell(prose.Replace(entry.Text)))
	}
}

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + cell(text) + "`"
}
