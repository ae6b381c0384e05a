package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quad/internal/timespec"
)

// kindNames holds each kind's word, at the kind's number.
var kindNames = [...]string{"afterany", "after", "afterok", "afternotok", "aftercorr", "singleton"}

// ParseDependencies reads a list such as "afterok:12:13_2,singleton". With "?"
// in place of "," one condition is enough. Empty text gives an empty list.
func ParseDependencies(text string) (*Dependencies, error) {
	deps := &Dependencies{Any: strings.Contains(text, "?")}
	if deps.Any && strings.Contains(text, ",") {
		return nil, fmt.Errorf(`the dependency %.80q mixes "," (all of) and "?" (any of); use one of them`, text)
	}
	kind := Condition_AFTER_ANY
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '?' }) {
		word, targets, _ := strings.Cut(item, ":")
		if at := slices.Index(kindNames[:], strings.ToLower(word)); at >= 0 {
			kind = Condition_Kind(at)
		} else if item[0] >= '0' && item[0] <= '9' {
			targets = item // a bare ID continues the list before it
		} else {
			return nil, fmt.Errorf("%.40q is no kind of dependency; use one of %s", word, strings.Join(kindNames[:], ", "))
		}
		if kind == Condition_SINGLETON {
			if targets != "" {
				return nil, fmt.Errorf("the dependency %.80q gives singleton a job ID, which it does not take", text)
			}
			deps.List, kind = append(deps.List, &Condition{Kind: kind}), Condition_AFTER_ANY
			continue
		}
		for target := range strings.SplitSeq(targets, ":") {
			c, err := parseCondition(kind, target)
			if err != nil {
				return nil, fmt.Errorf("in the dependency %.80q: %w", item, err)
			}
			deps.List = append(deps.List, c)
		}
	}
	return deps, nil
}

func parseCondition(kind Condition_Kind, target string) (*Condition, error) {
	target, minutes, delayed := strings.Cut(target, "+")
	ref, err := ParseRef(target)
	if err != nil {
		return nil, err
	}
	c := &Condition{Kind: kind, Job: ref.Id}
	if n := ref.Tasks.Len(); n == 1 {
		c.Task = new(ref.Tasks.First())
	} else if n > 1 {
		return nil, fmt.Errorf("%.40q names several tasks; name each one, or the whole array", target)
	}
	if delayed {
		n, err := strconv.ParseUint(minutes, 10, 24)
		if err != nil || kind != Condition_AFTER {
			return nil, fmt.Errorf("%.40q is not a delay; only after:ID+MINUTES takes one", "+"+minutes)
		}
		c.Delay = int64(n) * timespec.Minute
	}
	return c, nil
}

// Text writes the dependencies that remain, each with its standing, as in
// "afterok:12(unfulfilled)". It is empty for none.
func (d *Dependencies) Text() string {
	items := make([]string, len(d.GetList()))
	for i, c := range d.GetList() {
		if items[i] = c.Text() + "(unfulfilled)"; c.Failed {
			items[i] = c.Text() + "(failed)"
		}
	}
	if d.GetAny() {
		return strings.Join(items, "?")
	}
	return strings.Join(items, ",")
}

// Text writes the condition as ParseDependencies reads it.
func (c *Condition) Text() string {
	text := kindNames[c.Kind]
	if c.Kind != Condition_SINGLETON {
		text += fmt.Sprintf(":%d", c.Job)
	}
	if c.Task != nil {
		text += fmt.Sprintf("_%d", *c.Task)
	}
	if c.Delay > 0 {
		text += fmt.Sprintf("+%d", c.Delay/timespec.Minute)
	}
	return text
}
