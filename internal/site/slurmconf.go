package site

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// maxIncludes bounds the files read for one slurm.conf.
const maxIncludes = 1000

// origin is the place in a slurm.conf that something came from.
type origin struct {
	file string
	line int
}

func (o origin) errorf(format string, args ...any) error {
	return &Error{File: o.file, Line: o.line, Err: fmt.Errorf(format, args...)}
}

// pair is one Key=Value of a slurm.conf.
type pair struct {
	key, value string
	origin
}

// confReader reads a slurm.conf, and the files that it includes, into lines of pairs.
type confReader struct {
	lines   [][]pair
	cluster string // what %c stands for in an Include
	open    []os.FileInfo
	files   int
	bytes   int
}

// include reads one file. An error that is not an *Error is about the file as a whole.
func (r *confReader) include(path string) error {
	text, err := readFile(path, MaxFileBytes-r.bytes)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.open, func(outer os.FileInfo) bool { return os.SameFile(outer, info) }) {
		return errors.New("it includes itself; break the loop")
	}
	if r.files++; r.files > maxIncludes {
		return fmt.Errorf("more than %d files are included; join some", maxIncludes)
	}
	r.bytes += len(text)
	r.open = append(r.open, info)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return r.read(path, string(bytes.TrimPrefix(text, byteOrderMark)))
}

// read joins continued lines, and handles each whole line.
func (r *confReader) read(path, text string) error {
	var whole strings.Builder
	at, number := origin{path, 1}, 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		line, continues := strings.CutSuffix(strings.TrimRightFunc(stripComment(line), unicode.IsSpace), `\`)
		whole.WriteString(line)
		if continues {
			continue
		}
		if err := r.handle(whole.String(), at); err != nil {
			return err
		}
		whole.Reset()
		at.line = number + 1
	}
	return r.handle(whole.String(), at)
}

// stripComment cuts a line at the first "#" that is neither quoted nor escaped.
func stripComment(line string) string {
	quoted := false
	for i := range len(line) {
		if line[i] == '"' {
			quoted = !quoted
		} else if line[i] == '#' && !quoted && (i == 0 || line[i-1] != '\\') {
			line = line[:i]
			break
		}
	}
	return strings.ReplaceAll(line, `\#`, "#")
}

func (r *confReader) handle(line string, at origin) error {
	line = strings.TrimSpace(line)
	if first, rest := cutWord(line); strings.EqualFold(first, "include") {
		return r.follow(strings.Trim(rest, `"`), at)
	}
	var pairs []pair
	for line != "" {
		p, rest, err := cutPair(line)
		if err != nil {
			return at.errorf("%w", err)
		}
		if strings.EqualFold(p.key, "ClusterName") {
			r.cluster = strings.ToLower(p.value)
		}
		p.origin, line = at, rest
		pairs = append(pairs, p)
	}
	if pairs != nil {
		r.lines = append(r.lines, pairs)
	}
	return nil
}

func (r *confReader) follow(path string, at origin) error {
	if path == "" {
		return at.errorf("Include names no file; add its path")
	}
	if strings.Contains(path, "%c") && (r.cluster == "" || len(r.cluster) > maxName) {
		return at.errorf("Include uses %%c, which needs a ClusterName above it")
	}
	path = strings.ReplaceAll(path, "%c", r.cluster)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(at.file), path)
	}
	err := r.include(path)
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	return at.errorf("Include %.200s: %w", path, err)
}

// cutWord splits text at its first run of white space.
func cutWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimLeftFunc(text[end:], unicode.IsSpace)
}

// cutPair takes a Key=Value from the front of a line.
func cutPair(line string) (p pair, rest string, err error) {
	key, after, found := strings.Cut(line, "=")
	p.key = strings.TrimSpace(key)
	odd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_'
	}
	if !found || p.key == "" || strings.ContainsFunc(p.key, odd) {
		stray, _ := cutWord(line)
		return p, "", fmt.Errorf(`%.60q is not Key=Value; in this UTF-8 file, a comment starts with "#", and a value with spaces goes in straight double quotes`, stray)
	}
	value := strings.TrimLeftFunc(after, unicode.IsSpace)
	if quoted, ok := strings.CutPrefix(value, `"`); ok {
		if p.value, rest, ok = strings.Cut(quoted, `"`); !ok {
			return p, "", fmt.Errorf("the value of %.60s has no closing quote; add one", p.key)
		}
		return p, strings.TrimLeftFunc(rest, unicode.IsSpace), nil
	}
	word, rest := cutWord(value)
	if value != after && strings.Contains(word, "=") { // as in "Nodes= Default=YES"
		return p, value, nil
	}
	p.value = word
	return p, rest, nil
}
