package workload

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/resource"
	"quad/internal/timespec"
)

// SacctCommand prints what ReadSacct reads.
const SacctCommand = "sacct -aXP -S 2026-01-01 -o JobID,User,Account,Partition,Submit,Eligible,Elapsed,Timelimit,AllocTRES"

// titleLines is how many lines may stand above the header.
const titleLines = 20

// sacctTable reads the rows beneath a header.
type sacctTable struct {
	separator rune
	// columns has each one's place, by its name in lower case.
	columns map[string]int
	width   int
	row     []string
	err     error
}

// ReadSacct reads the output of "sacct -P" or "-p", with its header, as it is
// printed or as a spreadsheet saves it. Rows of steps are passed over.
func ReadSacct(r io.Reader) (*Workload, error) {
	w := newWorkload()
	var t *sacctTable
	above := 0
	err := eachLine(r, func(line string) (err error) {
		if t == nil {
			if t, err = sacctHeader(line); t == nil && err == nil {
				if above++; above > titleLines {
					return errNoHeader
				}
			}
			return err
		}
		if t.row, err = t.split(line); err != nil || strings.Join(t.row, "") == "" {
			return err
		}
		if len(t.row) != t.width {
			return fmt.Errorf("it has %d fields, and the header %d; leave out any field that can hold %q, such as JobName", len(t.row), t.width, t.separator)
		}
		isStep := strings.Contains(t.text("jobid", "jobidraw"), ".") && t.text("timelimit", "timelimitraw") == ""
		if isStep || strings.EqualFold(t.text("submit"), "submit") {
			return nil // a step, or the header again where outputs were joined
		}
		j := t.job(uint64(len(w.Jobs)))
		return cmp.Or(t.err, w.add(j))
	})
	if err == nil && t == nil {
		err = errNoHeader
	}
	if err != nil {
		return nil, err
	}
	return w.finish()
}

var errNoHeader = errors.New("there is no header with a Submit column; make the file with: " + SacctCommand)

// sacctHeader returns nil if the line is no header.
func sacctHeader(line string) (*sacctTable, error) {
	for _, separator := range "|\t;," {
		t := &sacctTable{separator: separator, columns: map[string]int{}}
		names, err := t.split(strings.ToLower(line))
		if err != nil || len(names) < 2 || !slices.Contains(names, "submit") {
			continue
		}
		for i, name := range names {
			t.columns[name] = i
		}
		t.width = len(names)
		for _, oneOf := range [][]string{{"Elapsed", "ElapsedRaw"}, {"Timelimit", "TimelimitRaw"}, {"AllocTRES", "AllocCPUS", "NCPUS", "ReqCPUS", "ReqTRES"}} {
			if !slices.ContainsFunc(oneOf, func(name string) bool { return slices.Contains(names, strings.ToLower(name)) }) {
				return nil, fmt.Errorf("the header has no column %s; make the file with: %s", strings.Join(oneOf, " or "), SacctCommand)
			}
		}
		return t, nil
	}
	return nil, nil
}

func (t *sacctTable) split(line string) (fields []string, err error) {
	if t.separator == '|' && !strings.HasPrefix(line, `"`) {
		fields = strings.Split(line, "|") // sacct quotes nothing
	} else {
		reader := csv.NewReader(strings.NewReader(line))
		reader.Comma, reader.LazyQuotes = t.separator, true
		fields, err = reader.Read()
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	return fields, err
}

// text is the value of the first of these columns that has one.
func (t *sacctTable) text(names ...string) string {
	for _, name := range names {
		if i, there := t.columns[name]; there && t.row[i] != "" {
			return t.row[i]
		}
	}
	return ""
}

// value parses a field, noting the first fault. An empty one, or one of sacct's
// words for none, is zero.
func value[T int64 | uint64](t *sacctTable, name, text string, parse func(string) (T, error)) T {
	if slices.Contains([]string{"", "unknown", "none", "partition_limit", "invalid"}, strings.ToLower(text)) {
		return 0
	}
	n, err := parse(text)
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("%s: %w", name, err)
	}
	return n
}

func count(text string) (uint64, error) {
	scale := uint64(1)
	if digits, thousands := strings.CutSuffix(text, "K"); thousands {
		text, scale = digits, 1024
	}
	n, err := strconv.ParseFloat(text, 64) // a spreadsheet may write 8 as 8.0
	if err != nil || n != math.Trunc(n) || n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("%.40q is not a count", text)
	}
	return min(uint64(n)*scale, timespec.Unlimited), nil
}

func instant(text string) (int64, error) {
	// A date with slashes and the year last is left out: it could be read two ways.
	for _, layout := range []string{
		timespec.Layout, time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04",
		"2006/1/2 15:04:05", "2.1.2006 15:04:05", "2 Jan 2006 15:04:05",
	} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(text), time.Local); err == nil {
			return t.Unix(), nil
		}
	}
	if seconds, err := strconv.ParseUint(text, 10, 33); err == nil && seconds > 1e8 {
		return int64(seconds), nil
	}
	return 0, fmt.Errorf("%.40q is not a time such as 2026-03-04T05:06:07; unset SLURM_TIME_FORMAT, and keep a spreadsheet from rewriting dates", text)
}

func (t *sacctTable) job(number uint64) Job {
	tres := map[string]string{}
	for item := range strings.SplitSeq(t.text("alloctres", "reqtres"), ",") {
		name, amount, _ := strings.Cut(item, "=")
		tres[strings.ToLower(name)] = amount
	}
	limit := value(t, "Timelimit", t.text("timelimit", "timelimitraw"), timespec.ParseDuration) // a bare number is minutes
	return Job{
		Number:      number,
		SubmittedAt: cmp.Or(value(t, "Eligible", t.text("eligible"), instant), value(t, "Submit", t.text("submit"), instant), -1),
		Runtime:     cmp.Or(int64(value(t, "ElapsedRaw", t.text("elapsedraw"), count)), value(t, "Elapsed", t.text("elapsed"), timespec.ParseDuration)),
		Limit:       limit,
		CPUs:        uint32(value(t, "CPUs", cmp.Or(tres["cpu"], t.text("alloccpus", "ncpus", "reqcpus")), count)),
		Nodes:       uint32(value(t, "nodes", cmp.Or(tres["node"], t.text("nnodes", "allocnodes")), count)),
		GPUs:        uint32(value(t, "GPUs", tres["gres/gpu"], count)),
		Memory:      value(t, "memory", tres["mem"], resource.ParseMemory),
		User:        strings.Clone(t.text("user", "uid")), Account: strings.Clone(t.text("account")), Partition: strings.Clone(t.text("partition")),
	}
}
