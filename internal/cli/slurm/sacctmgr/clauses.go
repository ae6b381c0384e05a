package sacctmgr

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/cli/slurm/keyword"
)

// assignment is one KEY=VALUE. A name given alone has the key "Name", and
// "KEY+=a,b" is "KEY=+a,+b".
type assignment struct{ key, value string }

func parseAssignment(word string) assignment {
	key, value, found := strings.Cut(word, "=")
	if !found {
		key, value = "Name", word
	}
	name, value := strings.TrimRight(key, "+-"), keyword.Unquote(value)
	if sign := key[len(name):]; sign != "" {
		value = sign + strings.ReplaceAll(value, ",", ","+sign)
	}
	return assignment{name, value}
}

// clauses is what follows the entity in a command.
type clauses struct {
	// where selects, or in an add gives the names and the settings.
	where, set []assignment
	format     string

	withAssociations, withCoordinators, withSubaccounts bool
	tree, ownLimits, noLimits, onlyDefaults             bool
}

// shortestSwitch keeps a short name from being taken for an abbreviated switch.
const shortestSwitch = 5

func switches() keyword.Vocabulary[func(*clauses)] {
	return append(keyword.Vocabulary[func(*clauses)]{
		{Name: "WithAssociations", Help: "a line for each association of an account or user", Meaning: func(c *clauses) { c.withAssociations = true }},
		{Name: "WithCoordinators", Help: "add a column of coordinators", Meaning: func(c *clauses) { c.withCoordinators = true }},
		{Name: "WithSubAccounts", Help: "take in what lies beneath the accounts named", Meaning: func(c *clauses) { c.withSubaccounts = true }},
		{Name: "WithDeleted", Help: "adds nothing, since what is deleted is not kept", Meaning: func(*clauses) {}},
		{Name: "Tree", Help: "indent accounts under their parents", Meaning: func(c *clauses) { c.tree = true }},
		{Name: "WOPLimits,WOPInfo,WOPL,WOPI", Help: "leave out what is inherited", Meaning: func(c *clauses) { c.ownLimits = true }},
		{Name: "WOLimits", Help: "leave out the columns of limits", Meaning: func(c *clauses) { c.noLimits = true }},
		{Name: "OnlyDefaults", Help: "only each user's default association", Meaning: func(c *clauses) { c.onlyDefaults = true }},
	}, keyword.Refuse[func(*clauses)]("WithRawQOSLevel", "each QOS list is whole or inherited; use WOPLimits")...)
}

func parseClauses(words []string) (*clauses, error) {
	c := &clauses{}
	list, known := &c.where, switches()
	for _, word := range words {
		isSwitch := slices.ContainsFunc(known, func(w keyword.Word[func(*clauses)]) bool {
			return keyword.Spells(word, w.Name, strings.EqualFold) || len(word) >= shortestSwitch && keyword.Spells(word, w.Name, keyword.Abbreviates)
		})
		switch a := parseAssignment(word); {
		case strings.EqualFold(word, "where"):
			list = &c.where
		case strings.EqualFold(word, "set"):
			list = &c.set
		case isSwitch:
			turnOn, err := known.Find(word, "word")
			if err != nil {
				return nil, err
			}
			turnOn(c)
		case len(a.key) > 1 && keyword.Abbreviates(a.key, "format"):
			c.format += "," + a.value
		case list == &c.set && !strings.Contains(word, "="):
			return nil, fmt.Errorf("%.40q is not KEY=VALUE; put quotation marks round a value with spaces", word)
		default:
			*list = append(*list, a)
		}
	}
	return c, nil
}

// extract splits off the values of the keys that abbreviate one of some spellings.
func extract(all []assignment, spellings string) (values []string, rest []assignment) {
	for _, a := range all {
		if keyword.Spells(a.key, spellings, keyword.Abbreviates) {
			values = append(values, slurm.List(a.value)...)
		} else {
			rest = append(rest, a)
		}
	}
	return values, rest
}

// sift keeps the rows that meet a condition on each field that has any. Any
// field may have one, which a row meets if its cell lists one of the values. The
// key Name stands for the field named.
func sift[R any](rows []R, fields grid.Fields[R], name string, where []assignment) ([]R, error) {
	wanted := map[*grid.Field[R]]map[string]bool{}
	for _, a := range where {
		if keyword.Abbreviates(a.key, "Names") {
			a.key = name
		}
		f := fields.Find(a.key)
		if f == nil {
			return nil, fmt.Errorf(`Unknown condition: %.40q; "sacctmgr help" lists the keys, and changes go after "set"`, a.key)
		}
		if wanted[f] == nil {
			wanted[f] = map[string]bool{}
		}
		for _, value := range entries(a.value) {
			wanted[f][value] = true
		}
	}
	return slices.DeleteFunc(rows, func(row R) bool {
		for f, values := range wanted {
			if !slices.ContainsFunc(entries(f.Value(row)), func(entry string) bool { return values[entry] }) {
				return true
			}
		}
		return false
	}), nil
}

// entries splits a list for comparison. An empty list has one empty entry.
func entries(list string) []string {
	return strings.Split(strings.ToLower(strings.Trim(list, ",")), ",")
}
