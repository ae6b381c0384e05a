package quad

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"quad/internal/cli"
)

// prose gathers paragraphs for standard output. On a terminal they are wrapped.
type prose struct {
	strings.Builder
	paint func(colour, string) string
	// width is zero for lines of any length.
	width int
}

func (c *console) newProse() *prose {
	const widest = 100
	p := &prose{paint: c.painter(c.Stdout)}
	if file, ok := c.Stdout.(*os.File); ok {
		width, _, _ := term.GetSize(int(file.Fd()))
		p.width = min(width, widest)
	}
	return p
}

func (p *prose) heading(text string) { fmt.Fprintf(p, "\n%s\n", p.paint(bold, text)) }

// paragraph hangs text under what leads it.
func (p *prose) paragraph(lead string, code colour, text string) {
	indent := utf8.RuneCountInString(lead)
	line, length := "", indent
	for word := range strings.SplitSeq(cli.Printable(text), " ") {
		size := utf8.RuneCountInString(word)
		if p.width > 0 && line != "" && length+size > p.width {
			fmt.Fprintln(p, lead+p.paint(code, strings.TrimSuffix(line, " ")))
			lead, line, length = strings.Repeat(" ", indent), "", indent
		}
		line, length = line+word+" ", length+size+1
	}
	fmt.Fprintln(p, lead+p.paint(code, strings.TrimSuffix(line, " ")))
}

func (p *prose) bullet(text string) { p.paragraph("  • ", plain, sentence(text)) }

// command is never wrapped, so that it can be copied.
func (p *prose) command(text string) { fmt.Fprintln(p, "      "+p.paint(green, cli.Printable(text))) }

func (p *prose) flush(c *console) error {
	_, err := fmt.Fprint(c.Stdout, p.String())
	return err
}

// sentence gives text a capital and a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:] + "."
}

func ordinal(n uint64) string {
	if n%100/10 != 1 && n%10 >= 1 && n%10 <= 3 {
		return whole(float64(n)) + []string{"st", "nd", "rd"}[n%10-1]
	}
	return whole(float64(n)) + "th"
}
