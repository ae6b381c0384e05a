package sbatch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/submit"
	"quad/internal/job"
)

// environment packs the variables that the job starts with.
func (s *settings) environment(p *cli.Process) (_ []byte, err error) {
	var filed []string
	if s.exportFile != "" {
		if filed, err = readExportFile(s.exportFile); err != nil {
			return nil, fmt.Errorf("--export-file: %w", err)
		}
		s.export.Only = true
	}
	inherited, overrides := s.export.Select(p)
	return submit.Environment(inherited, slices.Concat(filed, overrides, s.Variables)...)
}

// readExportFile reads the entries of a file, or of an open file descriptor.
func readExportFile(name string) ([]string, error) {
	var data []byte
	fd, err := strconv.ParseUint(name, 10, 20)
	switch {
	case err != nil:
		data, err = submit.ReadFile(name, job.MaxEnvironmentBytes)
	case fd <= 2:
		err = errors.New("the standard streams cannot hold the variables; use a file, or a descriptor from 3 up")
	default:
		file := os.NewFile(uintptr(fd), "descriptor "+name)
		defer file.Close()
		data, err = submit.Read(file, file.Name(), job.MaxEnvironmentBytes)
	}
	if err != nil {
		return nil, err
	}
	entries := strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
	for _, entry := range entries {
		if strings.IndexByte(entry, '=') <= 0 {
			return nil, fmt.Errorf("%.40q is not NAME=VALUE; write the file as \"env -0\" does", entry)
		}
	}
	return entries, nil
}
