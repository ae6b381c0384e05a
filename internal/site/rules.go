package site

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"quad/internal/resource"
	"quad/internal/timespec"
)

// rule says what one key of slurm.conf becomes.
type rule struct {
	// slurm lists the key's spellings.
	slurm string
	// key is the setting. It is empty when only the values that describe what
	// Quad always does are carried over.
	key     string
	convert conversion
}

// conversion turns Slurm's value into TOML, or into "" to leave the default.
type conversion func(value string) (string, error)

// errNoEquivalent marks a value that is left out, wholly or in part. What
// comes with it is the part that is kept.
var errNoEquivalent = errors.New("no equivalent")

// Settings are written in the order of their rules.
var (
	clusterRules = []rule{
		{"ClusterName", "cluster", lowerText},
		{"SlurmdTimeout", "node_timeout", secondsOrNever},
		{"Licenses", "licenses", list},
		{"GresTypes", "", oneOf("gpu")},
		{"EnforcePartLimits", "", oneOf("all")},
	}
	jobRules = []rule{
		{"DefMemPerCPU", "default_memory_per_cpu", megabytes},
		{"KillWait", "kill_wait", seconds},
		{"MaxArraySize", "max_array_size", count},
		{"MaxJobCount", "max_jobs", count},
		{"MinJobAge", "keep_listed", secondsOrNever},
		{"FirstJobId", "first_id", count},
		{"JobRequeue", "requeue", yesNo},
	}
	// inheritedRules are for the cluster's keys that Quad sets on each partition.
	inheritedRules = []rule{
		{"DefMemPerNode", "default_memory_per_node", megabytes},
		{"MaxMemPerNode", "max_memory_per_node", megabytes},
		{"MaxMemPerCPU", "max_memory_per_cpu", megabytes},
		{"SelectType", "exclusive", selectType},
		{"PreemptType", "preempt_by_tier", preemptType},
		{"PreemptMode", "preempt_mode", preemption},
	}
	nodeRules = []rule{
		{"NodeName", "names", text},
		{"CPUs Procs", "cpus", countLimit},
		{"Boards", "boards", countLimit},
		{"SocketsPerBoard", "sockets_per_board", countLimit},
		{"Sockets", "sockets", countLimit},
		{"CoresPerSocket", "cores_per_socket", countLimit},
		{"ThreadsPerCore", "threads_per_core", countLimit},
		{"RealMemory", "memory", megabytes},
		{"TmpDisk", "tmp_disk", megabytes},
		{"Gres", "gpus", gres},
		{"Features Feature", "features", list},
		{"Weight", "weight", count},
		{"State", "", oneOf("unknown", "idle")},
	}
	nodeSetRules = []rule{
		{"NodeSet", "name", verbatim},
		{"Nodes", "nodes", verbatim},
		{"Feature", "feature", verbatim},
	}
	partitionRules = []rule{
		{"PartitionName", "name", text},
		{"Nodes", "nodes", verbatim}, // quoted once its node sets are resolved
		{"Default", "default", yesNo},
		{"State", "state", lowerText},
		{"Hidden", "hidden", yesNo},
		{"PriorityTier", "tier", count},
		{"Priority", "priority", count},
		{"MaxTime", "max_time", minutesLimit},
		{"DefaultTime", "default_time", minutesLimit},
		{"MinNodes", "min_nodes", countLimit},
		{"MaxNodes", "max_nodes", countLimit},
		{"MaxCPUsPerNode", "max_cpus_per_node", countLimit},
		{"MaxMemPerNode", "max_memory_per_node", megabytes},
		{"MaxMemPerCPU", "max_memory_per_cpu", megabytes},
		{"DefMemPerCPU", "default_memory_per_cpu", megabytes},
		{"DefMemPerNode", "default_memory_per_node", megabytes},
		{"OverSubscribe Shared", "exclusive", overSubscribe},
		{"AllowGroups", "allow_groups", listOrAll},
		{"AllowAccounts", "allow_accounts", listOrAll},
		{"DenyAccounts", "deny_accounts", list},
		{"AllowQos", "allow_qos", listOrAll},
		{"DenyQos", "deny_qos", list},
		{"QOS", "qos", lowerText},
		{"PreemptMode", "preempt_mode", preemption},
		{"GraceTime", "grace_time", seconds},
		{"PriorityJobFactor", "priority_factor", countLimit},
		{"TRESBillingWeights", "billing_weights", billing},
	}
)

// rivals are the settings of which Slurm has one at a time.
var rivals = map[string]string{
	"default_memory_per_cpu": "default_memory_per_node", "default_memory_per_node": "default_memory_per_cpu",
	"max_memory_per_cpu": "max_memory_per_node", "max_memory_per_node": "max_memory_per_cpu",
	"sockets": "sockets_per_board", "sockets_per_board": "sockets",
	"tier": "priority", "priority": "tier",
}

func findRule(rules []rule, key string) (rule, bool) {
	for _, r := range rules {
		for spelling := range strings.FieldsSeq(r.slurm) {
			if strings.EqualFold(spelling, key) {
				return r, true
			}
		}
	}
	return rule{}, false
}

func isAny(value string, words ...string) bool { return slices.Contains(words, strings.ToLower(value)) }

func unlimited(value string) bool { return isAny(value, "unlimited", "infinite", "-1", "0") }

func oneOf(words ...string) conversion {
	return func(value string) (string, error) {
		if isAny(value, words...) {
			return "", nil
		}
		return "", errNoEquivalent
	}
}

func verbatim(value string) (string, error) { return value, nil }

// text quotes a value. Go's quoting is TOML's for all printable text.
func text(value string) (string, error) {
	if strings.ContainsFunc(value, func(r rune) bool { return r == '\uFFFD' || !strconv.IsPrint(r) }) {
		return "", errors.New("it holds a character that cannot be printed; retype it")
	}
	return strconv.Quote(value), nil
}

func lowerText(value string) (string, error) { return text(strings.ToLower(value)) }

func list(value string) (string, error) {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			quoted, err := text(item)
			if err != nil {
				return "", err
			}
			items = append(items, quoted)
		}
	}
	if items == nil {
		return "", nil
	}
	return "[" + strings.Join(items, ", ") + "]", nil
}

func listOrAll(value string) (string, error) {
	if isAny(value, "all") {
		return "", nil
	}
	return list(value)
}

func yesNo(value string) (string, error) {
	yes := isAny(value, "yes", "true", "1")
	if !yes && !isAny(value, "no", "false", "0") {
		return "", errors.New("it must be YES or NO")
	}
	return strconv.FormatBool(yes), nil
}

// count reads a whole number, in which a final "k" stands for 1,024.
func count(value string) (string, error) {
	digits, kilo := strings.CutSuffix(strings.ToLower(value), "k")
	n, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return "", errors.New("it must be a whole number below 4294967296, in plain digits")
	}
	if kilo {
		n *= 1024
	}
	return strconv.FormatUint(n, 10), nil
}

func countLimit(value string) (string, error) {
	if unlimited(value) {
		return "", nil
	}
	return count(value)
}

func seconds(value string) (string, error) {
	n, err := count(value)
	return `"` + n + `s"`, err
}

func secondsOrNever(value string) (string, error) {
	if unlimited(value) {
		return "", errNoEquivalent
	}
	return seconds(value)
}

func minutesLimit(value string) (string, error) {
	if isAny(value, "none") {
		return "", nil
	}
	limit, err := timespec.ParseLimit(value)
	if err != nil || limit == timespec.Unlimited {
		return "", err
	}
	return text(timespec.Long(limit))
}

func megabytes(value string) (string, error) {
	if unlimited(value) {
		return "", nil
	}
	mib, err := resource.ParseMemory(value)
	if err != nil || strings.ContainsAny(value, ".kK") { // "16.000" may mean thousands, and Slurm's K multiplies
		return "", errors.New("it must be a whole number of megabytes, in plain digits")
	}
	return text(resource.FormatMemory(mib))
}

// gres keeps the GPUs of a list such as "gpu:a100:2(S:0,1),mps:200".
func gres(value string) (string, error) {
	var gpus []string
	var dropped error
	inside := false
	for _, item := range strings.FieldsFunc(value, func(r rune) bool {
		inside = r == '(' || inside && r != ')'
		return r == ',' && !inside
	}) {
		item, _, _ = strings.Cut(strings.TrimSpace(item), "(")
		kind, rest, more := strings.Cut(item, ":")
		switch {
		case !isAny(kind, "gpu") || strings.Contains(rest, "no_consume"):
			dropped = errNoEquivalent
		case !more:
			gpus = append(gpus, "1")
		case rest != "0" && !strings.HasSuffix(rest, ":0"):
			gpus = append(gpus, rest)
		}
	}
	kept, err := list(strings.Join(gpus, ","))
	if err != nil {
		return "", err
	}
	return kept, dropped
}

func selectType(value string) (string, error) {
	if isAny(value, "select/linear") {
		return "true", nil
	}
	return oneOf("select/cons_tres", "select/cons_res")(value)
}

func overSubscribe(value string) (string, error) {
	if isAny(value, "exclusive") {
		return "true", nil
	}
	return oneOf("no")(value)
}
