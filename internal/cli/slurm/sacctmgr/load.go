package sacctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"quad/internal/cli/slurm"
	"quad/internal/workspace"
)

const (
	maxFileBytes = 64 << 20
	// maxComplaints is how many bad lines are reported.
	maxComplaints = 20
)

// entry is one line of a dump.
type entry struct {
	line int
	// kind is in lower case.
	kind, name string
	settings   []assignment
}

func load(s *session, args []string) error {
	var path, cluster string
	clean := false
	for _, word := range args {
		switch key, value, _ := strings.Cut(word, "="); {
		case strings.EqualFold(word, "clean"):
			clean = true
		case strings.EqualFold(key, "cluster"):
			cluster = value
		case path != "":
			return fmt.Errorf("unexpected %.40q; load takes one file, cluster=NAME and clean", word)
		case strings.EqualFold(key, "file"):
			path = value
		default:
			path = word
		}
	}
	if path == "" {
		return errors.New("name the file to load, as in: load accounts.cfg")
	}
	text, err := readFile(path)
	if err != nil {
		return err
	}
	return s.change("Nothing new added.", func(d *draft) error {
		if err := slurm.CheckClusters(cluster, d.source.Cluster); err != nil {
			return err
		}
		l := &loader{draft: d, anyCluster: cluster != ""}
		return l.load(path, text, clean)
	})
}

func readFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is over %d bytes; split it, and load each part", path, maxFileBytes)
	}
	return string(text), err
}

// parseEntry reads "KIND - NAME:KEY=VALUE:...". A colon is part of a value when
// it is quoted, comes before a GPU's type, or comes within a time.
func parseEntry(line string) (e entry, err error) {
	kind, rest, found := strings.Cut(line, "-")
	if !found {
		return e, fmt.Errorf("%.40q is not KIND - 'NAME':KEY=VALUE:...", line)
	}
	e.kind = strings.ToLower(strings.TrimSpace(kind))
	if e.name, rest, err = cutValue(rest); err != nil {
		return e, err
	}
	for strings.TrimSpace(rest) != "" {
		key, after, found := strings.Cut(rest, "=")
		if !found {
			return e, fmt.Errorf("%.40q is not KEY=VALUE", rest)
		}
		var value string
		if value, rest, err = cutValue(after); err != nil {
			return e, err
		}
		a := parseAssignment(strings.TrimSpace(key) + `="` + value + `"`)
		e.settings = append(e.settings, a)
	}
	return e, nil
}

// cutValue splits off a name or a value, and the colon that ends it.
func cutValue(text string) (value, rest string, err error) {
	if text = strings.TrimSpace(text); text != "" && (text[0] == '\'' || text[0] == '"') {
		value, rest, closed := strings.Cut(text[1:], text[:1]+":")
		if !closed {
			value, closed = strings.CutSuffix(value, text[:1])
		}
		if !closed {
			return "", "", fmt.Errorf("the quotation mark of %.40q is not closed", text)
		}
		return value, rest, nil
	}
	for i := range len(text) {
		beforeDigit := i+1 < len(text) && text[i+1] >= '0' && text[i+1] <= '9'
		if text[i] == ':' && !beforeDigit && !strings.HasSuffix(text[:i], workspace.GPU) {
			return strings.TrimSpace(text[:i]), text[i+1:], nil
		}
	}
	return text, "", nil
}

// loader applies the entries of one file in turn.
type loader struct {
	*draft
	// anyCluster lets the file be another cluster's.
	anyCluster bool
	parent     *workspace.Workspace
	// coordinators wait for the end, when all the accounts exist.
	coordinators []entry
	counts       map[string]int
}

func (l *loader) load(path, text string, clean bool) error {
	before := l.accounts
	if clean {
		initial := workspace.Initial()
		l.Workspaces, l.Users = initial.Workspaces, initial.Users
		l.index()
	}
	l.parent, l.counts = l.accounts[workspace.Root], map[string]int{}
	var complaints []error
	complain := func(line int, err error) {
		if err != nil {
			complaints = append(complaints, fmt.Errorf("%s, line %d: %w", path, line, err))
		}
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		e, err := parseEntry(line)
		if e.line = number; err == nil {
			err = l.apply(e)
		}
		if complain(number, err); len(complaints) == maxComplaints {
			break
		}
	}
	if len(complaints) == 0 {
		for _, e := range l.coordinators {
			complain(e.line, l.applyCoordinator(e))
		}
	}
	if len(complaints) > 0 {
		return errors.Join(append(complaints[:min(len(complaints), maxComplaints)], errors.New("nothing was loaded"))...)
	}
	if len(l.counts) == 0 {
		return fmt.Errorf(`%s has no entries; "sacctmgr dump" writes such a file`, path)
	}
	l.tell("Loading "+path, "accounts: %d, user associations: %d, QOS: %d", l.counts["account"], l.counts["user"], l.counts["qos"])
	l.keepKinds(before)
	return nil
}

// keepKinds gives back to each account what a file does not say of it, and tells
// of those that a clean load drops.
func (l *loader) keepKinds(before map[string]*workspace.Workspace) {
	var dropped []string
	for name, old := range before {
		if w := l.accounts[name]; w != nil {
			w.Kind = old.Kind
		} else {
			dropped = append(dropped, name)
		}
	}
	slices.Sort(dropped)
	for _, name := range dropped {
		l.tell("Deleting accounts...", "%s", name)
	}
}

func (l *loader) apply(e entry) (err error) {
	l.counts[e.kind]++
	switch name := strings.ToLower(e.name); e.kind {
	case "cluster", "machine":
		if !l.anyCluster && !strings.EqualFold(name, l.source.Cluster) {
			return fmt.Errorf("the file is of the cluster %.40q; to load it into this one, add cluster=%s", e.name, l.source.Cluster)
		}
		return apply(l.clusterKeys, &row{account: l.accounts[workspace.Root]}, e.settings)
	case "qos":
		return l.putQOS(name, e.settings)
	case "parent":
		parent, err := l.account(name)
		l.parent = cmp.Or(parent, l.parent)
		return err
	case "account", "project":
		return l.putAccount(name, append(e.settings, assignment{"Parent", l.parent.Id}))
	case "user":
		l.coordinators = append(l.coordinators, e)
		_, settings := extract(e.settings, "Coordinator")
		_, err = l.putMember(l.parent, e.name, settings)
		return err
	}
	return fmt.Errorf("%.40q is no kind of line; use Cluster, QOS, Parent, Account or User", e.kind)
}

func (l *loader) applyCoordinator(user entry) error {
	accounts, _ := extract(user.settings, "Coordinator")
	for _, account := range accounts {
		w, err := l.account(account)
		if err != nil {
			return err
		}
		l.putCoordinator(w, user.name)
	}
	return nil
}
