package job

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// noTask is what %a stands for outside an array. The number is Slurm's.
const noTask = 4294967294

// maxPadding is the most digits that a number in a file name is padded to.
const maxPadding = 10

// Stdin is the absolute path of the script's input. The job needs its Launch.
func (j *Job) Stdin() string { return j.path(cmp.Or(j.Spec.Launch.Stdin, os.DevNull)) }

// Stdout is the absolute path of the script's log. The job needs its Launch.
func (j *Job) Stdout() string {
	if j.ArrayId != 0 {
		return j.path(cmp.Or(j.Spec.Launch.Stdout, "slurm-%A_%a.out"))
	}
	return j.path(cmp.Or(j.Spec.Launch.Stdout, "slurm-%j.out"))
}

// Stderr is the absolute path of the script's error file, which is Stdout unless
// the job names another. The job needs its Launch.
func (j *Job) Stderr() string {
	if j.Spec.Launch.Stderr == "" {
		return j.Stdout()
	}
	return j.path(j.Spec.Launch.Stderr)
}

func (j *Job) path(pattern string) string {
	name := ExpandPattern(pattern, j.PatternField)
	if filepath.IsAbs(name) {
		return name
	}
	// Not filepath.Join, whose cleaning gives ".." another meaning after a link.
	return strings.TrimSuffix(j.Spec.Launch.WorkDir, "/") + "/" + strings.TrimPrefix(name, "./")
}

// PatternField gives the text of one "%" field of a file name, for the script.
func (j *Job) PatternField(letter byte) (text string, ok bool) {
	task := uint64(noTask)
	if j.IsTask() {
		task = uint64(j.ArrayTask)
	}
	switch letter {
	case 'j', 'J':
		return strconv.FormatUint(j.Id, 10), true
	case 'A':
		return strconv.FormatUint(j.Family(), 10), true
	case 'a':
		return strconv.FormatUint(task, 10), true
	case 'b':
		return strconv.FormatUint(task%10, 10), true
	case 'r':
		return strconv.FormatUint(uint64(j.Attempt), 10), true
	case 'n', 't':
		return "0", true
	case 's':
		return "batch", true
	case 'N':
		return j.Allocation.Head(), j.Allocation != nil
	case 'u':
		return j.Spec.User, true
	case 'x':
		return j.Spec.Name, true
	}
	return "", false
}

// ExpandPattern replaces the "%" fields of a file name. A width, as in "%4a",
// pads a number with zeros, and a field that is not known stays as written. A
// backslash anywhere turns expansion off, and is dropped.
func ExpandPattern(pattern string, field func(letter byte) (string, bool)) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	var name strings.Builder
	for {
		before, after, found := strings.Cut(pattern, "%")
		rest := strings.TrimLeft(after, "0123456789")
		if !found || rest == "" {
			return name.String() + pattern
		}
		name.WriteString(before)
		digits := after[:len(after)-len(rest)]
		text, known := field(rest[0])
		switch {
		case after[0] == '%':
			text = "%"
		case !known:
			text = "%" + digits + rest[:1]
		case !strings.ContainsRune("Nux", rune(rest[0])) && text != "batch":
			width, _ := strconv.Atoi(digits) // none is zero, and too many the maximum
			text = strings.Repeat("0", max(min(width, maxPadding)-len(text), 0)) + text
		}
		name.WriteString(text)
		pattern = rest[1:]
	}
}
