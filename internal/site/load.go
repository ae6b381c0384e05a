package site

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"quad/internal/timespec"
)

// MaxFileBytes is the most that a settings file may hold, or a slurm.conf
// together with the files that it includes.
const MaxFileBytes = 4 << 20

// maxArraySize and maxFirstID keep job IDs within what tools can hold.
const (
	maxArraySize = 4_000_001
	maxFirstID   = math.MaxInt32
)

var (
	byteOrderMark = []byte("\uFEFF")
	errTooLarge   = fmt.Errorf("there is more than %d MiB of it; check that this is the right file, and name nodes in ranges such as n[1-500]", MaxFileBytes>>20)
)

// Error is a fault in a file. It says what is wrong, and how to put it right.
type Error struct {
	File string
	// Line counts from one, and is zero for a fault of the whole file.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Load reads a settings file. A missing file is the same as an empty one: a
// single node, named after this machine, in a single partition.
func Load(path string) (*Settings, error) {
	text, err := readFile(path, MaxFileBytes)
	if _, statErr := os.Lstat(path); err != nil && !errors.Is(statErr, fs.ErrNotExist) {
		return nil, &Error{File: path, Err: err}
	}
	return parse(path, text)
}

// Parse reads the text of a settings file.
func Parse(text []byte) (*Settings, error) { return parse("settings", text) }

// readFile returns a file's content, unless there is more than limit bytes.
// Its errors leave the path to the caller.
func readFile(path string, limit int) ([]byte, error) {
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, int64(limit)+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read it: %w", pathErr.Err)
	}
	if len(text) > limit {
		return nil, errTooLarge
	}
	return text, err
}

func parse(file string, text []byte) (*Settings, error) {
	text = bytes.TrimPrefix(text, byteOrderMark)
	if tooManyKeys(text) {
		return nil, &Error{File: file, Err: errors.New("it has far more keys than there are settings; check that this is the right file")}
	}
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		return nil, syntaxError(file, text, err)
	}
	top := &table{values: values, first: new(fault)}
	settings := readSettings(top)
	if top.failed() {
		return nil, &Error{File: file, Line: lineOf(text, top.first.path), Err: top.first.err}
	}
	return settings, nil
}

// syntaxError quotes the line in ASCII, which shows up a pasted quote, dash or space.
func syntaxError(file string, text []byte, err error) error {
	syntax, placed := errors.AsType[*toml.DecodeError](err)
	if !placed {
		return &Error{File: file, Err: err}
	}
	number, _ := syntax.Position()
	line := bytes.SplitN(text, []byte("\n"), number+1)[number-1]
	return &Error{File: file, Line: number, Err: fmt.Errorf(`%.200s, in %+.80q; settings are TOML in UTF-8, with lines such as memory = "16G"`,
		strings.TrimPrefix(err.Error(), "toml: "), bytes.TrimSpace(line))}
}

func readSettings(top *table) *Settings {
	s := &Settings{
		Cluster:     optional(top, "cluster", "quad", name),
		Admins:      optional(top, "admins", nil, listOf(word)),
		NodeTimeout: optional(top, "node_timeout", 5*timespec.Minute, atLeast(1, duration)),
		Licenses:    optional(top, "licenses", nil, licenseList),
		Jobs:        readJobs(top.table("jobs")),
		Hooks:       readHooks(top.table("hooks")),
		Mail:        readMail(top.table("mail")),
		Webhooks:    readWebhooks(top.tables("webhook")),
		Network:     readNetwork(top.table("network")),
	}
	readPolicy(top.table("policy"), s)
	nodes, partitions := top.tables("node"), top.tables("partition")
	top.close()

	l := newLayout(s)
	for _, t := range nodes {
		l.addNodes(t)
	}
	if len(nodes) == 0 {
		l.addNodes(top.child("node", map[string]any{"names": machineName()}))
	}
	if len(partitions) == 0 {
		partitions = append(partitions, top.child("partition", map[string]any{"name": "main"}))
	}
	for _, t := range partitions {
		l.addPartition(t, len(partitions) == 1)
	}
	return s
}

func readJobs(t *table) Jobs {
	defer t.close()
	return Jobs{
		DefaultMemoryPerCPU: optional(t, "default_memory_per_cpu", 0, size),
		KillWait:            optional(t, "kill_wait", 30, duration),
		MaxArraySize:        optional(t, "max_array_size", 1_000_001, number[uint32](0, maxArraySize)),
		MaxJobs:             optional(t, "max_jobs", 5_000_000, number[uint64](1, math.MaxUint32)),
		KeepListed:          optional(t, "keep_listed", 5*timespec.Minute, duration),
		FirstID:             optional(t, "first_id", 1, number[uint64](1, maxFirstID)),
		Requeue:             optional(t, "requeue", true, boolean),
	}
}

// machineName is this machine's short host name, if that can name a node.
func machineName() string {
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	if CheckName(short) != nil {
		return "localhost"
	}
	return short
}
