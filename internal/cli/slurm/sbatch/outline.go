package sbatch

import (
	"strings"
	"unicode"
)

const directiveMark = "#SBATCH"

// directive is what follows #SBATCH on one line.
type directive struct {
	line int
	text string
}

// sighting counts the lines of one kind, and keeps the number of the first.
type sighting struct{ first, count int }

func (s *sighting) add(line int) {
	if s.count++; s.first == 0 {
		s.first = line
	}
}

// outline is where a script has directives, and lines that only look like them.
type outline struct {
	directives []directive
	// Slurm passes over these two kinds of #SBATCH line.
	indented, late sighting
	// foreign is the #PBS and #BSUB lines.
	foreign sighting
	// returns is the lines that end in a carriage return.
	returns sighting
}

// newOutline reads a script. Here-documents are passed over, as they often hold
// the scripts of further jobs, and so is a binary payload.
func newOutline(text string) *outline {
	o := &outline{}
	number, inHeader := 0, true
	var terminators []string
	for line := range strings.Lines(text) {
		number++
		trimmed := strings.TrimLeftFunc(line, isBlank)
		if strings.IndexByte(line, 0) >= 0 {
			break
		}
		if len(terminators) > 0 {
			if strings.TrimSpace(line) == terminators[0] {
				terminators = terminators[1:]
			}
			continue
		}
		if strings.HasSuffix(line, "\r\n") {
			o.returns.add(number)
		}
		rest, isDirective := strings.CutPrefix(trimmed, directiveMark)
		switch {
		case isDirective && !inHeader:
			o.late.add(number)
		case isDirective && trimmed != line:
			o.indented.add(number)
		case isDirective:
			o.directives = append(o.directives, directive{number, rest})
		case isForeign(line, "#PBS") || isForeign(line, "#BSUB"):
			o.foreign.add(number)
		case trimmed != "" && trimmed[0] != '#':
			inHeader, terminators = false, hereDocuments(line)
		}
	}
	return o
}

// isBlank reports whether a character shows as nothing.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || (r > unicode.MaxASCII && unicode.Is(unicode.Cf, r))
}

func isForeign(line, mark string) bool {
	rest, marked := strings.CutPrefix(line, mark)
	return marked && strings.HasPrefix(strings.TrimSpace(rest), "-")
}

// hereDocuments returns the words that end the here-documents that a line opens.
func hereDocuments(line string) (terminators []string) {
	for {
		before, after, found := strings.Cut(line, "<<")
		if !found {
			return terminators
		}
		line = strings.TrimLeft(after, "<")
		if line != after || strings.LastIndex(before, "((") > strings.LastIndex(before, "))") {
			continue // a here-string, or a shift in arithmetic
		}
		word := strings.TrimLeft(strings.TrimPrefix(after, "-"), " \t\\'\"")
		if end := strings.IndexAny(word, " \t\r\n'\";|&<>)"); end >= 0 {
			word = word[:end]
		}
		if word != "" && !unicode.IsDigit(rune(word[0])) {
			terminators = append(terminators, word)
		}
	}
}
