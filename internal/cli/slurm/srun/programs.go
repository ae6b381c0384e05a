package srun

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"quad/internal/cli/submit"
	"quad/internal/job"
)

// program is one line of a --multi-prog file.
type program struct {
	line int
	// ranks is nil for "*", which stands for every rank that no other line names.
	ranks []rankRange
	words []word
}

type rankRange struct{ first, last uint32 }

// word is an argument in pieces. Those that were quoted are left as they are.
type word []piece

type piece struct {
	text   string
	quoted bool
}

func readPrograms(path string) ([]program, error) {
	text, err := submit.ReadFile(path, job.MaxSpecBytes)
	if err != nil {
		return nil, err
	}
	return parsePrograms(string(text))
}

// parsePrograms reads lines of "RANKS PROGRAM [ARGUMENT...]".
func parsePrograms(text string) (programs []program, _ error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	var joined strings.Builder
	for i, line := range strings.Split(text+"\n", "\n") {
		line, continues := strings.CutSuffix(line, `\`)
		if joined.WriteString(line); continues {
			continue
		}
		line = strings.TrimSpace(joined.String())
		if joined.Reset(); line == "" || line[0] == '#' {
			continue
		}
		p, err := parseProgram(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		p.line = i + 1
		programs = append(programs, p)
	}
	if len(programs) == 0 {
		return nil, errors.New(`it names no program; write lines such as "0-3 ./worker %t"`)
	}
	return programs, nil
}

func parseProgram(line string) (p program, err error) {
	end := strings.IndexFunc(line, unicode.IsSpace)
	if end < 0 {
		return p, fmt.Errorf(`%.40q is not ranks and a program; write it like "0-3 ./worker"`, line)
	}
	if line[:end] != "*" {
		if p.ranks, err = parseRanks(line[:end]); err != nil {
			return p, err
		}
	}
	p.words, err = splitWords(line[end:])
	return p, err
}

func parseRanks(list string) (ranks []rankRange, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		low, high, isRange := strings.Cut(item, "-")
		if !isRange {
			high = low
		}
		first, err1 := strconv.ParseUint(low, 10, 31)
		last, err2 := strconv.ParseUint(high, 10, 31)
		if err1 != nil || err2 != nil || last < first {
			return nil, fmt.Errorf("%.40q is not a rank or a rising range; write ranks like 0,2-5, or * for the rest", item)
		}
		ranks = append(ranks, rankRange{uint32(first), uint32(last)})
	}
	return ranks, nil
}

// splitWords cuts a line at white space that is neither in single quotes nor after a backslash.
func splitWords(line string) (words []word, _ error) {
	for line = strings.TrimLeft(line, space); line != ""; line = strings.TrimLeft(line, space) {
		var w word
		for line != "" && !strings.Contains(space, line[:1]) {
			switch end := plainLength(line); {
			case end > 0:
				w, line = append(w, piece{text: line[:end]}), line[end:]
			case line[0] == '\\':
				end = min(2, len(line))
				w, line = append(w, piece{line[1:end], true}), line[end:]
			default:
				text, rest, closed := strings.Cut(line[1:], "'")
				if !closed {
					return nil, errors.New("a ' is never closed; close it, or put a backslash before it")
				}
				w, line = append(w, piece{text, true}), rest
			}
		}
		words = append(words, w)
	}
	return words, nil
}

// assign returns the command of each rank, with the extra arguments after it.
func assign(programs []program, tasks uint32, extra []string) ([][]string, error) {
	commands := make([][]string, tasks)
	for _, p := range programs {
		ranges, offset := p.ranks, 0
		if ranges == nil {
			ranges = []rankRange{{0, tasks - 1}}
		}
		for _, r := range ranges {
			if r.last >= tasks {
				return nil, fmt.Errorf("line %d names rank %d, and the step has %d tasks; ask for more with --ntasks", p.line, r.last, tasks)
			}
			for rank := r.first; rank <= r.last; rank++ {
				if commands[rank] == nil {
					commands[rank] = append(p.command(rank, offset), extra...)
					offset++
				} else if p.ranks != nil {
					return nil, fmt.Errorf("line %d names rank %d, which has a program already; name each rank once, and put * last", p.line, rank)
				}
			}
		}
	}
	if rank := slices.IndexFunc(commands, func(command []string) bool { return command == nil }); rank >= 0 {
		return nil, fmt.Errorf("rank %d of %d has no program; add a line for it, or a last one for *", rank, tasks)
	}
	return commands, nil
}

func (p *program) command(rank uint32, offset int) []string {
	fields := strings.NewReplacer("%t", strconv.Itoa(int(rank)), "%o", strconv.Itoa(offset))
	command := make([]string, len(p.words))
	for i, w := range p.words {
		var text strings.Builder
		for _, piece := range w {
			if piece.quoted {
				text.WriteString(piece.text)
			} else {
				text.WriteString(fields.Replace(piece.text))
			}
		}
		command[i] = text.String()
	}
	return command
}

// namedTasks is how many tasks it takes to have every rank that the lines name.
func namedTasks(programs []program) (tasks uint32) {
	for _, p := range programs {
		for _, r := range p.ranks {
			tasks = max(tasks, r.last+1)
		}
	}
	return tasks
}

const space = " \t\r\v\f"

// plainLength is how much of a line comes before any space, quote or backslash.
func plainLength(line string) int {
	if end := strings.IndexAny(line, space+`'\`); end >= 0 {
		return end
	}
	return len(line)
}
