package sbatch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// script is the text that a job runs.
type script struct {
	// name is what messages call it.
	name string
	// path is the file that it was found in, if any.
	path string
	// jobName is the job's name unless an option gives one.
	jobName string
	text    []byte
}

func wrapScript(command string) *script {
	return &script{name: "--wrap", jobName: "wrap", text: []byte("#!/bin/sh\n# This script was created by sbatch --wrap.\n\n" + command + "\n")}
}

func readStdin(p *cli.Process) (*script, error) {
	s := &script{name: "standard input", jobName: "sbatch"}
	text, err := submit.Read(p.Stdin, "the script", job.MaxScriptBytes)
	if err != nil {
		return nil, err
	}
	return s, s.setText(text)
}

// readFile reads the named script. A name that is not found as it stands is
// looked for in the job's folder, and then, if it has no "/", along PATH.
func readFile(p *cli.Process, name, workDir string) (*script, error) {
	s := &script{name: name, path: name, jobName: filepath.Base(name)}
	text, err := submit.ReadFile(name, job.MaxScriptBytes)
	if errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(name) {
		folders := []string{workDir}
		if !strings.Contains(name, "/") {
			folders = append(folders, filepath.SplitList(p.Getenv("PATH"))...)
		}
		for _, folder := range folders {
			path := filepath.Join(folder, name)
			if _, missing := os.Stat(path); missing == nil {
				s.path = path
				text, err = submit.ReadFile(path, job.MaxScriptBytes)
				break
			}
		}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("Unable to open file %.200s: %w", name, failed.Err)
	} else if err != nil {
		return nil, err
	}
	return s, s.setText(text)
}

// setText vets a script, and undoes what a Windows editor adds. Only the first
// line is evidence of that: a script with a clean one is kept byte for byte, as
// it may carry a binary payload.
func (s *script) setText(text []byte) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if bytes.HasSuffix(firstLine(text), []byte("\r")) {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	switch first := firstLine(text); {
	case len(bytes.TrimSpace(text)) == 0:
		return fmt.Errorf("%s is empty; give a script, or a command with --wrap", s.name)
	case bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0:
		return fmt.Errorf("%s is UTF-16 or binary, which no shell can run; save it as UTF-8", s.name)
	case bytes.IndexByte(first, '\r') >= 0:
		return fmt.Errorf("%s ends its lines with carriage returns, which no shell can run; save it with Unix (LF) line ends", s.name)
	case !bytes.HasPrefix(first, []byte("#!")):
		return fmt.Errorf("%s does not look like a batch script; its very first line must name an interpreter, such as #!/bin/bash", s.name)
	}
	s.text = text
	return nil
}

func firstLine(text []byte) []byte {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return line
}

// at names a line of the script in a message.
func (s *script) at(line int) string { return fmt.Sprintf("%s, line %d", s.name, line) }
