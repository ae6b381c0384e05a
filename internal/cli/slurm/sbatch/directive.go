package sbatch

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
)

// scan reads a directive's options. Slurm joins all of a script's directives, so
// that one without its value swallows the next; here each line stands alone.
func (d directive) scan(table option.Table[settings]) ([]option.Use[settings], error) {
	words, err := splitWords(d.text)
	if err != nil {
		return nil, err
	}
	if err := checkEquals(words); err != nil {
		return nil, err
	}
	uses, strays, err := table.Scan(words, option.OptionsFirst)
	switch {
	case err != nil:
		return nil, err
	case len(strays) == 0:
		return uses, nil
	case strings.EqualFold(strays[0], "hetjob") || strings.EqualFold(strays[0], "packjob") || strays[0] == ":":
		return nil, errors.New(request.NoHeterogeneousJobs)
	case len(uses) > 0 && uses[len(uses)-1].Optional && uses[len(uses)-1].Value == "":
		return nil, fmt.Errorf(`%.40q is not an option; to give --%s a value, join it with "="`, strays[0], uses[len(uses)-1].Long)
	}
	return nil, fmt.Errorf(`%.40q is not an option; begin an option with "-", quote a value that holds spaces, and put "#" before a comment`, strays[0])
}

// splitWords cuts a directive at white space. Quotes and backslashes keep a word
// together, "#" begins a comment, and nothing is expanded.
func splitWords(text string) (words []string, err error) {
	var word []byte // nil between words
	var quote rune
	escaped := false
	for text = strings.TrimRight(text, "\r\n"); text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		text = text[size:]
		switch {
		case escaped:
			word, escaped = append(word, char...), false
		case r == '\\':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word = append(word, char...)
		case r == '"' || r == '\'':
			if quote = r; word == nil {
				word = []byte{}
			}
		case r == '#':
			text = ""
		case r <= unicode.MaxASCII && unicode.IsSpace(r):
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		default:
			if err := checkPasted(r, size, word); err != nil {
				return nil, err
			}
			word = append(word, char...)
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf(`a %c is never closed; close it, or put \ before it`, quote)
	}
	if word != nil {
		words = append(words, string(word))
	}
	return words, nil
}

// checkPasted refuses an unquoted character that a word processor or a web page
// has put in place of a plain one. The word is what comes before it.
func checkPasted(r rune, size int, word []byte) error {
	switch startsValue := len(word) == 0 || word[len(word)-1] == '='; {
	case r <= unicode.MaxASCII:
	case r == utf8.RuneError && size == 1:
		return errors.New("the line is not UTF-8; retype any dash, quote or space that was pasted, and save the script as UTF-8")
	case isBlank(r):
		return fmt.Errorf("the line holds a no-break or invisible space (%U); delete it, and type a plain space if one belongs there", r)
	case strings.ContainsRune("“”„‘", r) || (r == '’' && startsValue):
		return fmt.Errorf(`%c is a curly quote; type a straight one (") in its place`, r)
	}
	return nil
}

// checkEquals refuses "--mem = 4G", "--mem =4G" and "--mem= 4G".
func checkEquals(words []string) error {
	for i := 1; i < len(words); i++ {
		name, value, attached := strings.Cut(words[i-1], "=")
		next := words[i]
		if !strings.HasPrefix(name, "-") || value != "" {
			continue
		}
		if next == "=" && i+1 < len(words) {
			next += words[i+1]
		}
		if strings.HasPrefix(next, "=") || (attached && !strings.HasPrefix(next, "-")) {
			joint := " "
			if strings.HasPrefix(name, "--") {
				joint = "="
			}
			return fmt.Errorf(`there is a space beside "="; write it as %.40s%s%.40s`, name, joint, strings.TrimPrefix(next, "="))
		}
	}
	return nil
}

// explain adds to a directive's error the likely cause that its text shows.
func (d directive) explain(err error) error {
	text, _, _ := strings.Cut(d.text, "#")
	if at := strings.IndexAny(text, "‐‑‒–—―−"); at >= 0 && !strings.Contains(err.Error(), "pasted") {
		dash, _ := utf8.DecodeRuneInString(text[at:])
		return fmt.Errorf("%w\nthe %c on that line is a pasted dash; type a hyphen (-) in its place", err, dash)
	}
	if strings.Contains(text, "$") {
		return fmt.Errorf("%w\ndirectives do not expand variables; give the option on the command line", err)
	}
	return err
}
