package request

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"quad/internal/cli/slurm"
	"quad/internal/cli/submit"
	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/timespec"
)

// MaxCount is the most nodes, tasks, CPUs, GPUs or licences that one option
// can ask for.
const MaxCount = 1 << 24

// ParseCount reads a count of at least one. A final "k" or "m" multiplies it by
// 1,024 or 1,048,576.
func ParseCount(text string) (uint32, error) { return parseCount(text, 1) }

func parseCount(text string, least uint64) (uint32, error) {
	digits, shift := strings.ToLower(text), 0
	if rest, ok := strings.CutSuffix(digits, "k"); ok {
		digits, shift = rest, 10
	} else if rest, ok := strings.CutSuffix(digits, "m"); ok {
		digits, shift = rest, 20
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(digits, "+"), 10, 32)
	if n <<= shift; err != nil || n < least || n > MaxCount {
		return 0, fmt.Errorf("%.40q is not a whole number from %d to %d", text, least, MaxCount)
	}
	return uint32(n), nil
}

// ParseNodes reads a node count, "4", or a range of them, "2-4".
func ParseNodes(text string) (least, most uint32, err error) {
	if strings.ContainsAny(text, ",:") {
		return 0, 0, fmt.Errorf("a list of node counts such as %.40q is not supported; give one count, or a range such as 2-4", text)
	}
	low, high, isRange := strings.Cut(text, "-")
	if least, err = ParseCount(low); err != nil || !isRange {
		return least, least, err
	}
	if most, err = ParseCount(high); err == nil && most < least {
		err = fmt.Errorf("the range %.40q falls; write it as %d-%d", text, most, least)
	}
	return least, most, err
}

// GPUs is a number of GPUs, of one type or, when Type is empty, of any.
type GPUs struct {
	Type  string
	Count uint32
}

// ParseGPUs reads "[TYPE:]COUNT", as --gpus takes it. A type alone means one.
func ParseGPUs(text string) (GPUs, error) {
	if strings.Contains(text, ",") {
		return GPUs{}, fmt.Errorf("%.40q asks for several kinds of GPU, which is not supported; name one type, or none for any", text)
	}
	kind, number, typed := strings.Cut(text, ":")
	if !typed {
		// A type may begin with a digit, as "2080ti" does, but holds a letter.
		if !strings.ContainsFunc(text, unicode.IsLetter) {
			kind, number = "", text
		} else {
			number = "1"
		}
	}
	count, err := parseCount(number, 0)
	if err != nil {
		return GPUs{}, fmt.Errorf("%.40q is not a number of GPUs; write it like 2 or a100:2", text)
	}
	if count == 0 {
		return GPUs{}, nil
	}
	return GPUs{kind, count}, nil
}

// ParseGres reads the GPUs for each node from "gpu[:TYPE][:COUNT]", or "none".
func ParseGres(list string) (GPUs, error) {
	var gpus GPUs
	for _, item := range slurm.List(list) {
		name, amount, counted := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(item, "gres/"), "gres:"), ":")
		switch {
		case strings.EqualFold(item, "none"):
			continue
		case name != "gpu":
			return GPUs{}, fmt.Errorf("%.40q is not a resource here; GPUs are the only kind, written like gpu:2 or gpu:a100:2", name)
		case gpus.Count > 0:
			return GPUs{}, fmt.Errorf("%.40q asks for several kinds of GPU, which is not supported; name one type, or none for any", list)
		case !counted:
			amount = "1"
		}
		var err error
		if gpus, err = ParseGPUs(amount); err != nil {
			return GPUs{}, err
		}
	}
	return gpus, nil
}

// ParseLicenses reads a list such as "matlab:2,ansys@db".
func ParseLicenses(list string) ([]*job.License, error) {
	if strings.Contains(list, "|") {
		return nil, fmt.Errorf("a choice of licences such as %.40q is not supported; name those that the job needs, with commas", list)
	}
	var licenses []*job.License
	for _, item := range slurm.List(list) {
		name, number, counted := strings.Cut(item, ":")
		if !counted {
			number = "1"
		}
		count, err := ParseCount(number)
		if err != nil || name == "" {
			return nil, fmt.Errorf("%.40q is not a licence; write it like matlab or matlab:2", item)
		}
		licenses = append(licenses, &job.License{Name: name, Count: count})
	}
	return licenses, nil
}

// ParseMailEvents reads a list such as "END,fail", and returns each event once,
// in order. "NONE" drops those before it.
func ParseMailEvents(list string) ([]job.MailEvent, error) { return addMailEvents(nil, list) }

func addMailEvents(events []job.MailEvent, list string) ([]job.MailEvent, error) {
	for _, name := range slurm.List(strings.ToUpper(list)) {
		switch number, known := job.MailEvent_value["MAIL_"+name]; {
		case known:
			events = append(events, job.MailEvent(number))
		case name == "ALL":
			events = append(events, job.MailEvent_MAIL_BEGIN, job.MailEvent_MAIL_END, job.MailEvent_MAIL_FAIL,
				job.MailEvent_MAIL_REQUEUE, job.MailEvent_MAIL_INVALID_DEPEND)
		case name == "NONE":
			events = nil
		case name != "STAGE_OUT": // which never happens without burst buffers
			return nil, fmt.Errorf("%.40q is not a mail event; use NONE, ALL, BEGIN, END, FAIL, REQUEUE, "+
				"INVALID_DEPEND, ARRAY_TASKS, TIME_LIMIT or TIME_LIMIT_90, _80 or _50", name)
		}
	}
	slices.Sort(events)
	return slices.Compact(events), nil
}

// ParseWarning reads "[B:]SIGNAL[@SECONDS]". "R:" is taken too: it concerns
// only a kind of reservation that Quad does not have.
func ParseWarning(text string) (*job.Warning, error) {
	warning := &job.Warning{Before: timespec.Minute}
	if flags, rest, flagged := strings.Cut(strings.ToUpper(text), ":"); flagged {
		if flags == "" || strings.Trim(flags, "BR") != "" {
			return nil, fmt.Errorf("%.40q is not a warning; write it like USR1@90, or B:USR1@90 for the script itself", text)
		}
		if text = rest; strings.Contains(flags, "B") {
			warning.Scope = job.SignalScope_BATCH_SHELL
		}
	}
	name, seconds, timed := strings.Cut(text, "@")
	if timed {
		n, err := strconv.ParseUint(seconds, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a number of seconds from 0 to 65535", seconds)
		}
		warning.Before = int64(n)
	}
	var err error
	warning.Signal, err = job.ParseSignal(name)
	return warning, err
}

// ParseHosts returns the names in a host list, sorted and each once. A value
// with a "/" is the path of a file that holds the list.
func ParseHosts(value string) ([]string, error) {
	if strings.Contains(value, "/") {
		return readHosts(value)
	}
	return expandHosts(value)
}

func readHosts(path string) ([]string, error) {
	text, err := submit.ReadFile(path, job.MaxSpecBytes)
	if err != nil {
		return nil, err
	}
	var list []string
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		line, _, _ = strings.Cut(line, "#")
		list = append(list, line)
	}
	names, err := expandHosts(strings.Join(list, ","))
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s names no nodes", path)
	}
	return names, err
}

func expandHosts(list string) ([]string, error) {
	names, err := hostlist.Expand(list)
	slices.SortFunc(names, hostlist.Compare)
	return slices.Compact(names), err
}

// SetText stores a name, comment or file name that is within the limit.
func SetText(field *string, value string) error {
	if len(value) > job.MaxTextBytes {
		return fmt.Errorf("the value is %d bytes, over the limit of %d; shorten it", len(value), job.MaxTextBytes)
	}
	*field = value
	return nil
}

// Switch turns an option without a value on.
func Switch(field *bool) error {
	*field = true
	return nil
}

func setCount(field *uint32, value string) (err error) {
	*field, err = ParseCount(value)
	return err
}

func setHosts(field *string, value string, parse func(string) ([]string, error)) error {
	names, err := parse(value)
	*field = hostlist.Fold(names)
	return err
}

func setFuture(field *int64, value string) (err error) {
	*field, err = timespec.ParseInstant(value, time.Now(), timespec.Future)
	return err
}
