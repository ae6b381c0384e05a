package scontrol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli/option"
)

// keyword is a word of scontrol's language: a command, a thing to show, or a
// key to update. It has a meaning of type T, or is refused.
type keyword[T any] struct {
	// name is its spellings, separated by commas.
	name string
	// args says what follows it.
	args string
	// help says what it does or, if refused, why it is not supported.
	help    string
	refused bool
	meaning T
}

type vocabulary[T any] []keyword[T]

// refuse returns entries for the words, which spaces separate, with one reason.
func refuse[T any](names, why string) vocabulary[T] {
	var words vocabulary[T]
	for name := range strings.FieldsSeq(names) {
		words = append(words, keyword[T]{name: name, help: why, refused: true})
	}
	return words
}

func (k *keyword[T]) title() string {
	title, _, _ := strings.Cut(k.name, ",")
	return title
}

// abbreviates reports whether word is the start of name, in any case.
func abbreviates(word, name string) bool {
	return word != "" && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}

// find looks up a word in any case, whole or abbreviated. An abbreviation of
// several words means the one that begins the others, if there is one.
func (v vocabulary[T]) find(word, kind string) (meaning T, err error) {
	var candidates vocabulary[T]
	for _, k := range v {
		spellings := strings.Split(k.name, ",")
		if slices.ContainsFunc(spellings, func(s string) bool { return strings.EqualFold(s, word) }) {
			candidates = vocabulary[T]{k}
			break
		}
		if slices.ContainsFunc(spellings, func(s string) bool { return abbreviates(word, s) }) {
			candidates = append(candidates, k)
		}
	}
	if len(candidates) == 0 {
		return meaning, fmt.Errorf(`invalid %s %.40q; "scontrol help" lists them`, kind, word)
	}
	first := candidates[0]
	if first.refused {
		return meaning, fmt.Errorf("%s is not supported: %s", first.title(), first.help)
	}
	for _, other := range candidates {
		if !other.refused && !abbreviates(first.title(), other.title()) {
			return meaning, fmt.Errorf("%s is ambiguous; it could be %s or %s", word, first.title(), other.title())
		}
	}
	return first.meaning, nil
}

func (v vocabulary[T]) docs() []option.Doc {
	docs := make([]option.Doc, len(v))
	for i, k := range v {
		if docs[i] = (option.Doc{Name: strings.TrimSpace(k.title() + " " + k.args), Text: k.help}); k.refused {
			docs[i].Support = option.Refused
		}
	}
	return docs
}

// splitLine cuts a typed command into words. Quotes keep a word together.
func splitLine(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote byte
	begun := false
	for _, c := range []byte(line + " ") {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, begun = c, true
		case quote != 0 || (c != ' ' && c != '\t'):
			word.WriteByte(c)
			begun = true
		case begun:
			words, begun = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, errors.New("a quotation mark is not closed")
	}
	return words, nil
}
