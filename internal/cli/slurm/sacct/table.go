package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"quad/internal/cli"
	"quad/internal/cli/slurm"
)

const (
	defaultFormat = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	briefFormat   = "JobID,State,ExitCode"
	longFormat    = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize," +
		"MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages," +
		"MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode," +
		"AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy," +
		"MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite," +
		"ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask," +
		"TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot," +
		"TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"

	maxWidth   = 10_000
	maxColumns = 1_000
	// bufferSize is how much output is gathered for one write.
	bufferSize = 64 << 10
)

// style is how the cells of a line are set apart.
type style int

const (
	aligned style = iota
	separated
	terminated
)

// format is the list of fields that the options and SACCT_FORMAT ask for.
func (l *listing) format() string {
	formats := l.formats
	if l.brief {
		formats = append(formats, briefFormat)
	}
	if l.long {
		formats = append(formats, longFormat)
	}
	return cmp.Or(strings.Join(formats, ","), l.p.Getenv("SACCT_FORMAT"), defaultFormat)
}

// parseFormat reads a list of FIELD[%WIDTH], where a field may be abbreviated,
// or ALL.
func parseFormat(format string, known []field) ([]field, error) {
	var columns []field
	for _, item := range slurm.List(format) {
		name, widthText, hasWidth := strings.Cut(strings.TrimSpace(item), "%")
		width, err := strconv.Atoi(widthText)
		if hasWidth && (err != nil || width < -maxWidth || width > maxWidth) {
			return nil, fmt.Errorf("%.40q has no valid width; write it like JobName%%30 or JobName%%-30, up to %d", item, maxWidth)
		}
		found, err := lookup(known, name)
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			if hasWidth {
				f.width = width
			}
			columns = append(columns, f)
		}
		if len(columns) > maxColumns {
			return nil, fmt.Errorf("the format has over %d fields; name each once", maxColumns)
		}
	}
	if len(columns) == 0 {
		return nil, errors.New("the format names no field; see --helpformat")
	}
	return columns, nil
}

func lookup(known []field, name string) ([]field, error) {
	if strings.EqualFold(name, "all") {
		return alphabetical(known), nil
	}
	at := slices.IndexFunc(known, func(f field) bool { return strings.EqualFold(f.name, name) })
	if at < 0 && name != "" {
		at = slices.IndexFunc(known, func(f field) bool { return len(f.name) > len(name) && strings.EqualFold(f.name[:len(name)], name) })
	}
	if at >= 0 {
		return known[at : at+1], nil
	}
	remedy := "see --helpformat"
	for _, former := range formerFields {
		if strings.EqualFold(former.name, name) {
			remedy = "Slurm dropped it, so use " + former.now
		}
	}
	return nil, fmt.Errorf("Invalid field requested: %.40q; %s", name, remedy)
}

func alphabetical(list []field) []field {
	return slices.SortedFunc(slices.Values(list), func(a, b field) int {
		return strings.Compare(strings.ToLower(a.name), strings.ToLower(b.name))
	})
}

// table gathers lines of text.
type table struct {
	columns   []field
	style     style
	delimiter string
	text      []byte
}

// printTable prints the rows that eachRow hands over, once the request has the
// parts that the format needs.
func (l *listing) printTable(format string, known []field, eachRow func(func(*row) error) error) error {
	columns, err := parseFormat(format, known)
	if err != nil {
		return err
	}
	parts := l.request.Parts
	for _, c := range columns {
		parts.Shape = parts.Shape || c.traits&needsShape != 0
		parts.Launch = parts.Launch || c.traits&needsLaunch != 0
		parts.Details = parts.Details || c.traits&needsDetails != 0
	}
	t := &table{columns: columns, style: l.style, delimiter: "|"}
	if l.delimiter != nil {
		t.delimiter = *l.delimiter
	}
	flush := func() error {
		_, err := l.p.Stdout.Write(t.text)
		t.text = t.text[:0]
		return err
	}
	if !l.noHeader {
		t.addHeading()
	}
	err = eachRow(func(r *row) error {
		if t.addRow(r); len(t.text) < bufferSize {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

func (t *table) addHeading() {
	for i, c := range t.columns {
		t.addCell(i, c.name, instant)
	}
	if t.style == aligned {
		for i, c := range t.columns {
			t.addCell(i, strings.Repeat("-", cmp.Or(max(c.width, -c.width), len(c.name))), instant)
		}
	}
}

func (t *table) addRow(r *row) {
	for i := range t.columns {
		c := &t.columns[i]
		t.addCell(i, cli.Printable(c.cell(r)), c.traits)
	}
}

// addCell adds the text of column i, and after the last column ends the line.
func (t *table) addCell(i int, text string, fit traits) {
	last := i == len(t.columns)-1
	if t.style == aligned {
		t.text = append(appendAligned(t.text, text, t.columns[i].width, fit), ' ')
	} else if t.text = append(t.text, text...); !last || t.style == terminated {
		t.text = append(t.text, t.delimiter...)
	}
	if last {
		t.text = append(t.text, '\n')
	}
}

// appendAligned pads or cuts text to a width. Zero leaves it as it is.
func appendAligned(line []byte, text string, width int, fit traits) []byte {
	size := max(width, -width)
	spare := size - utf8.RuneCountInString(text)
	switch {
	case size == 0 || (spare < 0 && fit&figure != 0):
		return append(line, text...)
	case spare < 0 && fit&instant != 0:
		return append(line, firstRunes(text, size)...)
	case spare < 0:
		return append(append(line, firstRunes(text, size-1)...), '+')
	case width < 0:
		return appendSpaces(append(line, text...), spare)
	}
	return append(appendSpaces(line, spare), text...)
}

func firstRunes(text string, n int) string {
	for at := range text {
		if n == 0 {
			return text[:at]
		}
		n--
	}
	return text
}

func appendSpaces(line []byte, n int) []byte {
	const spaces = "                                "
	for ; n > len(spaces); n -= len(spaces) {
		line = append(line, spaces...)
	}
	return append(line, spaces[:n]...)
}
