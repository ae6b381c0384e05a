// Package feature reads and evaluates constraints: expressions over the
// features of nodes, such as "(intel|amd)&ib".
//
// "&" and "," mean both, and "|" either. They bind equally, from left to right.
// "[a|b]" also means either, but the same one on every node of a job.
package feature

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Limits on one constraint.
const (
	MaxBytes   = 4096
	MaxDepth   = 16
	MaxChoices = 32
)

const punctuation = "&,|()[]*"

// Constraint is a parsed expression. The zero value matches every node.
type Constraint struct {
	terms   []term
	names   []string
	choices int
}

// term is an operand, with the operator that joins it to those before it.
type term struct {
	or bool
	// One of the rest is set.
	name    string
	group   []term
	choices []term
}

// Parse reads a constraint. Empty text matches every node.
func Parse(text string) (Constraint, error) {
	if len(text) > MaxBytes {
		return Constraint{}, fmt.Errorf("the constraint is %d bytes long, and the most is %d", len(text), MaxBytes)
	}
	p := parser{rest: strings.TrimSpace(text)}
	if p.rest == "" {
		return Constraint{}, nil
	}
	var err error
	if p.terms, err = p.list(0, ""); err != nil {
		return Constraint{}, fmt.Errorf("the constraint %.80q %w", text, err)
	}
	return p.Constraint, nil
}

type parser struct {
	Constraint
	rest      string
	bracketed bool
}

// take passes over token, if that comes next.
func (p *parser) take(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

// list reads terms up to closer, or to the end of the text if that is empty.
func (p *parser) list(depth int, closer string) ([]term, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("nests more than %d deep", MaxDepth)
	}
	var terms []term
	for or := false; ; {
		t, err := p.term(depth)
		if err != nil {
			return nil, err
		}
		t.or = or
		terms = append(terms, t)
		switch {
		case p.take("|"):
			or = true
		case p.take("&") || p.take(","):
			or = false
		case p.take("*"):
			return nil, errors.New(`counts nodes with "*", which is not supported; name the nodes with --nodelist`)
		case closer == "" && p.rest == "", closer != "" && p.take(closer):
			return terms, nil
		case p.rest == "":
			return nil, fmt.Errorf("lacks a closing %q", closer)
		default:
			return nil, fmt.Errorf(`needs "&" or "|" before %.20q`, p.rest)
		}
	}
}

func (p *parser) term(depth int) (term, error) {
	if p.take("(") {
		group, err := p.list(depth+1, ")")
		return term{group: group}, err
	}
	if p.take("[") {
		return p.brackets(depth)
	}
	length := strings.IndexAny(p.rest+" ", punctuation+" \t")
	if length == 0 {
		return term{}, errors.New("lacks a feature beside an operator or bracket")
	}
	name := p.rest[:length]
	p.rest, p.names = p.rest[length:], append(p.names, name)
	return term{name: name}, nil
}

func (p *parser) brackets(depth int) (term, error) {
	if p.bracketed {
		return term{}, errors.New("has more than one pair of square brackets; use parentheses for the others")
	}
	p.bracketed = true
	choices, err := p.list(depth+1, "]")
	switch {
	case err != nil:
		return term{}, err
	case len(choices) > MaxChoices:
		return term{}, fmt.Errorf("has more than %d choices in square brackets", MaxChoices)
	case slices.ContainsFunc(choices[1:], func(t term) bool { return !t.or }):
		return term{}, errors.New(`joins choices in square brackets with "&"; write them like [(a&b)|c]`)
	}
	p.choices = len(choices)
	return term{choices: choices}, nil
}

// Names lists the features that the constraint mentions.
func (c Constraint) Names() []string { return c.names }

// Choices is the number of ways to meet the constraint: one, unless it has
// square brackets. All the nodes of a job must match by the same choice.
func (c Constraint) Choices() int { return max(c.choices, 1) }

// Match reports whether a node with these features meets the constraint, by a
// choice below Choices.
func (c Constraint) Match(features []string, choice int) bool {
	return matchAll(c.terms, features, choice)
}

func matchAll(terms []term, features []string, choice int) bool {
	met := true
	for _, t := range terms {
		if met != t.or { // otherwise the term cannot change the outcome
			met = t.match(features, choice)
		}
	}
	return met
}

func (t term) match(features []string, choice int) bool {
	switch {
	case t.group != nil:
		return matchAll(t.group, features, choice)
	case t.choices != nil:
		return t.choices[choice].match(features, choice)
	}
	return slices.Contains(features, t.name)
}
