package site

import (
	"errors"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"quad/internal/timespec"
	"quad/internal/workspace"
)

var (
	policyRules = []rule{
		{"PriorityType", "order", priorityType},
		{"PriorityWeightAge", "age_weight", count},
		{"PriorityWeightAssoc", "association_weight", count},
		{"PriorityWeightFairshare", "fair_share_weight", count},
		{"PriorityWeightJobSize", "job_size_weight", count},
		{"PriorityWeightPartition", "partition_weight", count},
		{"PriorityWeightQOS", "qos_weight", count},
		{"PriorityMaxAge", "max_age", minutesOr("")},
		{"PriorityDecayHalfLife", "half_life", minutesOr(`"never"`)},
		{"PriorityCalcPeriod", "calc_period", minutesOr("")},
		{"AccountingStorageEnforce", "enforce", enforced},
		{"SchedulerType", "", oneOf("sched/backfill")},
	}
	hookRules = []rule{
		{"Prolog", "prolog", program},
		{"Epilog", "epilog", program},
		{"HealthCheckProgram", "health_check", program},
		{"HealthCheckInterval", "health_interval", secondsOrNever},
		{"PrologEpilogTimeout", "timeout", secondsOrNever},
	}
)

func priorityType(value string) (string, error) {
	if isAny(value, "priority/basic") {
		return `"easy"`, nil
	}
	return oneOf("priority/multifactor")(value)
}

// minutesOr converts a length of time, and zero into what stands for it, if anything does.
func minutesOr(zero string) conversion {
	return func(value string) (string, error) {
		length, err := timespec.ParseDuration(value)
		switch {
		case err != nil:
			return "", err
		case length > 0 && length < timespec.Unlimited:
			return text(timespec.Long(length))
		case zero == "":
			return "", errNoEquivalent
		}
		return zero, nil
	}
}

// enforced converts AccountingStorageEnforce, in which each word implies "associations".
func enforced(value string) (string, error) {
	var words []string
	var dropped error
	for word := range strings.SplitSeq(value, ",") {
		switch word = strings.ToLower(strings.TrimSpace(word)); word {
		case "", "0", "none":
		case "associations", "1":
			words = append(words, "associations")
		case "limits", "safe", "2":
			words = append(words, "associations", "limits")
		case "qos":
			words = append(words, "associations", "qos")
		case "all":
			words, dropped = append(words, "associations", "limits", "qos"), errNoEquivalent // for wckeys
		default:
			dropped = errNoEquivalent
		}
	}
	if words == nil {
		return "[]", dropped
	}
	slices.Sort(words)
	return `["` + strings.Join(slices.Compact(words), `", "`) + `"]`, dropped
}

// program converts the path of one program. Slurm also takes a pattern for several.
func program(value string) (string, error) {
	if value == "" {
		return "", nil
	}
	if !filepath.IsAbs(value) || strings.ContainsAny(value, "*?[") {
		return "", errNoEquivalent
	}
	return text(value)
}

func preemptType(value string) (string, error) {
	if isAny(value, "preempt/partition_prio") {
		return "true", nil
	}
	return oneOf("preempt/none")(value)
}

func preemption(value string) (string, error) {
	if isAny(value, "off", "requeue", "cancel") {
		return lowerText(value)
	}
	return `"off"`, errNoEquivalent
}

// billing converts TRESBillingWeights, such as "CPU=1.0,Mem=0.25G,GRES/gpu=2".
func billing(value string) (string, error) {
	var kept []string
	var dropped error
	seen := map[string]bool{}
	for item := range strings.SplitSeq(value, ",") {
		tres, weight, _ := strings.Cut(strings.TrimSpace(item), "=")
		kind, rest, named := strings.Cut(tres, "/")
		if tres = strings.ToLower(kind); named {
			tres += "/" + rest
		}
		if tres == "" {
			continue
		}
		scale := 1.0
		if tres == workspace.Memory {
			unit := strings.TrimLeft(weight, "0123456789.")
			power := slices.Index([]string{"K", "M", "G", "T", "P"}, strings.ToUpper(unit))
			if scale = mibPerGiB; power >= 0 {
				weight, scale = strings.TrimSuffix(weight, unit), math.Pow(mibPerGiB, float64(2-power))
			}
		}
		n, err := strconv.ParseFloat(weight, 64)
		if err != nil || !(n >= 0 && n*scale <= maxAmount) || seen[tres] {
			return "", errors.New(`it must give each resource one number, as in "CPU=1.0,Mem=0.25G"`)
		}
		seen[tres] = true
		if key, err := text(tres); err == nil && workspace.IsTRES(tres) {
			kept = append(kept, key+" = "+strconv.FormatFloat(n*scale, 'f', -1, 64))
		} else {
			dropped = errNoEquivalent
		}
	}
	if kept == nil {
		return "", dropped
	}
	return "{" + strings.Join(kept, ", ") + "}", dropped
}

// settleWeights leaves out weights that count for nothing: under first in, first
// out, which is also what they amount to if all are zero.
func (im *importer) settleWeights() {
	weights := slices.DeleteFunc(slices.Sorted(maps.Keys(im.policy)), func(key string) bool { return !isWeight(key) })
	if im.policy["order"].value == "" && slices.ContainsFunc(weights, func(key string) bool { return im.policy[key].value != "0" }) {
		return
	}
	for _, key := range weights {
		if e := im.policy[key]; e.value != "0" {
			im.omitValue(e.from, "priority/basic has no weights")
		}
		im.policy["order"] = entry{value: `"easy"`}
		delete(im.policy, key)
	}
}

// settlePreemption keeps a partition's mode only where Slurm would preempt by tier.
func (im *importer) settlePreemption(e entries) {
	byTier, mode := e["preempt_by_tier"].value != "", e["preempt_mode"]
	if mode.value == `"off"` || !byTier {
		delete(e, "preempt_mode")
	}
	if mode.value != `"off"` && mode.value != "" && !byTier {
		im.omitValue(mode.from, "it needs PreemptType=preempt/partition_prio")
	}
}
