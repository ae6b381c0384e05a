package keyword

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"quad/internal/cli"
	"quad/internal/cli/option"
)

// ErrQuit is the error with which a command ends a conversation.
var ErrQuit = errors.New("quit")

// Converse carries out the words or, given none, each of the lines of standard
// input, and fails if any line did. A command may read on in lines for an answer.
func Converse(p *cli.Process, words []string, lines *bufio.Scanner, execute func(words []string) error) (failure error) {
	if len(words) > 0 {
		if err := execute(words); !errors.Is(err, ErrQuit) {
			return err
		}
		return nil
	}
	file, isFile := p.Stdin.(*os.File)
	prompts := isFile && term.IsTerminal(int(file.Fd()))
	for {
		if prompts {
			fmt.Fprintf(p.Stdout, "%s: ", p.Name)
		}
		if !lines.Scan() {
			break
		}
		words, err := SplitLine(lines.Text())
		if len(words) > 0 {
			err = execute(words)
		}
		if errors.Is(err, ErrQuit) {
			break
		}
		if p.Status(err) != 0 {
			failure = cli.Exit(1)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read a command of at most %d bytes: %w", bufio.MaxScanTokenSize, err)
	}
	return failure
}

// WriteHelp is the command "help".
func WriteHelp(p *cli.Process, usage string, sections []cli.Section) {
	fmt.Fprintln(p.Stdout, usage)
	for _, section := range sections {
		fmt.Fprintf(p.Stdout, "\n%s:\n", section.Title)
		option.WriteHelp(p.Stdout, section.Entries)
	}
}

// Unquote takes off the quotation marks round a value, if it has them.
func Unquote(value string) string {
	if n := len(value); n > 1 && (value[0] == '"' || value[0] == '\'') && value[n-1] == value[0] {
		return value[1 : n-1]
	}
	return value
}

// SplitLine cuts a typed command into words. Quotes keep a word together.
func SplitLine(line string) ([]string, error) {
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
