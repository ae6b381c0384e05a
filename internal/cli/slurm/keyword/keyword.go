// Package keyword reads the languages of scontrol, sacctmgr and sreport: words
// in any letter case that may be abbreviated, given as arguments or a line at a
// time on standard input.
package keyword

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli/option"
)

// Word is a command, a thing to act on, or a key. It has a meaning of type T,
// or is refused.
type Word[T any] struct {
	// Name is its spellings, separated by commas.
	Name string
	// Args says what follows it.
	Args string
	// Help says what it does or, if Refused, why it is not supported.
	Help    string
	Refused bool
	Meaning T
}

// Vocabulary is the words that may stand in one place.
type Vocabulary[T any] []Word[T]

// Refuse returns entries for the words, which spaces separate, with one reason.
func Refuse[T any](names, why string) Vocabulary[T] {
	var words Vocabulary[T]
	for name := range strings.FieldsSeq(names) {
		words = append(words, Word[T]{Name: name, Help: why, Refused: true})
	}
	return words
}

// Title is the first of some spellings.
func Title(spellings string) string {
	title, _, _ := strings.Cut(spellings, ",")
	return title
}

// Abbreviates reports whether word is the start of name, in any case.
func Abbreviates(word, name string) bool {
	return word != "" && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}

// Spells reports whether word matches one of some spellings.
func Spells(word, spellings string, matches func(word, name string) bool) bool {
	for name := range strings.SplitSeq(spellings, ",") {
		if matches(word, name) {
			return true
		}
	}
	return false
}

// Find looks up a word in any case, whole or abbreviated. An abbreviation of
// several words means the one that begins the others, if there is one.
func (v Vocabulary[T]) Find(word, kind string) (meaning T, err error) {
	var candidates Vocabulary[T]
	if at := slices.IndexFunc(v, func(w Word[T]) bool { return Spells(word, w.Name, strings.EqualFold) }); at >= 0 {
		candidates = v[at : at+1]
	} else {
		candidates = slices.DeleteFunc(slices.Clone(v), func(w Word[T]) bool { return !Spells(word, w.Name, Abbreviates) })
	}
	if len(candidates) == 0 {
		return meaning, fmt.Errorf(`invalid %s %.40q; the command "help" lists them`, kind, word)
	}
	first := candidates[0]
	if first.Refused {
		return meaning, fmt.Errorf("%s is not supported: %s", Title(first.Name), first.Help)
	}
	for _, other := range candidates {
		if !other.Refused && !Abbreviates(Title(first.Name), Title(other.Name)) {
			return meaning, fmt.Errorf("%s is ambiguous; it could be %s or %s", word, Title(first.Name), Title(other.Name))
		}
	}
	return first.Meaning, nil
}

// Docs describes every word.
func (v Vocabulary[T]) Docs() []option.Doc {
	docs := make([]option.Doc, len(v))
	for i, w := range v {
		if docs[i] = (option.Doc{Name: strings.TrimSpace(Title(w.Name) + " " + w.Args), Text: w.Help}); w.Refused {
			docs[i].Support = option.Refused
		}
	}
	return docs
}
