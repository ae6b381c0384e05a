package cli

import (
	"strings"
	"unicode"
)

// Printable replaces each control character with "?", so that what one user
// wrote cannot steer another's terminal or forge a line of output.
func Printable(text string) string {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' {
			return strings.Map(printable, text)
		}
	}
	return text
}

func printable(r rune) rune {
	if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
		return '?'
	}
	return r
}
