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
	"quad/internal/home"
	"quad/internal/job"
)

// export is what --export asks for. The zero value passes on everything.
type export struct {
	// text is the option's value, unless that was ALL.
	text string
	// only leaves behind the submitter's variables that are not named.
	only bool
	// login starts the job from the user's login environment.
	login bool
	// items holds NAME and NAME=VALUE.
	items []string
}

func parseExport(value string) (export, error) {
	items, err := splitExport(value)
	if err != nil {
		return export{}, err
	}
	e := export{text: value, only: true, login: true}
	for _, item := range items {
		switch word := strings.ToUpper(item); {
		case word == "ALL" && len(items) == 1:
			return export{}, nil
		case word == "ALL":
			e.only, e.login = false, false
		case (word == "NONE" || word == "NIL") && len(items) > 1:
			return export{}, fmt.Errorf("%s cannot be combined with variables; a list without ALL passes on only those that it names", word)
		case word == "NONE" || word == "NIL":
			e.login = word == "NONE"
		case item[0] == '=':
			return export{}, fmt.Errorf("%.40q has no name; write it like NAME=VALUE", item)
		default:
			e.items = append(e.items, item)
		}
	}
	return e, nil
}

// splitExport cuts a list at the commas that are outside quotes. As in Slurm,
// the quotes stay in the value.
func splitExport(list string) ([]string, error) {
	var quote rune
	items := strings.FieldsFunc(list, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return r == ',' && quote == 0
	})
	switch {
	case quote != 0:
		return nil, fmt.Errorf("a %c in %.80q is never closed; close it, or export the variable before you submit", quote, list)
	case len(items) == 0:
		return nil, errors.New("the list is empty; use ALL, NONE or NAME[=VALUE],...")
	}
	return items, nil
}

// environment packs the variables that the job starts with.
func (s *settings) environment(p *cli.Process) ([]byte, error) {
	inherited := p.Env
	var overrides []string
	if s.exportFile != "" {
		var err error
		if overrides, err = readExportFile(s.exportFile); err != nil {
			return nil, fmt.Errorf("--export-file: %w", err)
		}
	}
	if s.export.only || s.exportFile != "" {
		inherited = slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
			return !strings.HasPrefix(entry, "SLURM_") && !strings.HasPrefix(entry, home.Variable+"=")
		})
	}
	for _, item := range s.export.items {
		if strings.Contains(item, "=") {
			overrides = append(overrides, item)
		} else if value, set := p.LookupEnv(item); set {
			overrides = append(overrides, item+"="+value)
		}
	}
	if s.export.text != "" {
		overrides = append(overrides, "SLURM_EXPORT_ENV="+s.export.text)
	}
	return submit.Environment(inherited, append(overrides, s.Variables...)...)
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
