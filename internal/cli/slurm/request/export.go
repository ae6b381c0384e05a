package request

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli"
	"quad/internal/home"
)

// Export is what --export asks for. The zero value passes on everything.
type Export struct {
	// text is the option's value, unless that was ALL.
	text string
	// Only leaves behind the submitter's variables that are not named.
	Only bool
	// Login starts a script from the user's login environment.
	Login bool
	// items holds NAME and NAME=VALUE.
	items []string
}

// ParseExport reads ALL, NONE, NIL or "[ALL,]NAME[=VALUE],...".
func ParseExport(value string) (Export, error) {
	items, err := splitExport(value)
	if err != nil {
		return Export{}, err
	}
	e := Export{text: value, Only: true, Login: true}
	for _, item := range items {
		switch word := strings.ToUpper(item); {
		case word == "ALL" && len(items) == 1:
			return Export{}, nil
		case word == "ALL":
			e.Only, e.Login = false, false
		case (word == "NONE" || word == "NIL") && len(items) > 1:
			return Export{}, fmt.Errorf("%s cannot be combined with variables; a list without ALL passes on only those that it names", word)
		case word == "NONE" || word == "NIL":
			e.Login = word == "NONE"
		case item[0] == '=':
			return Export{}, fmt.Errorf("%.40q has no name; write it like NAME=VALUE", item)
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

// Select returns the process's variables that are passed on, and the entries
// that outrank them.
func (e Export) Select(p *cli.Process) (inherited, overrides []string) {
	if inherited = p.Env; e.Only {
		inherited = slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
			return !strings.HasPrefix(entry, "SLURM_") && !strings.HasPrefix(entry, home.Variable+"=")
		})
	}
	for _, item := range e.items {
		if strings.Contains(item, "=") {
			overrides = append(overrides, item)
		} else if value, set := p.LookupEnv(item); set {
			overrides = append(overrides, item+"="+value)
		}
	}
	if e.text != "" {
		overrides = append(overrides, "SLURM_EXPORT_ENV="+e.text)
	}
	return inherited, overrides
}
