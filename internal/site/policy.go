package site

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/workspace"
)

// maxWeight keeps the sum of six weights within a priority's 32 bits.
const maxWeight = 500_000_000

// readPolicy reads the table [policy] into the settings.
func readPolicy(t *table, s *Settings) {
	weight := number[uint32](0, maxWeight)
	s.Policy = sched.Policy{
		Order: optional(t, "order", sched.FairShare, order),
		Weights: sched.Weights{
			Age:         optional(t, "age_weight", 0, weight),
			Association: optional(t, "association_weight", 0, weight),
			FairShare:   optional(t, "fair_share_weight", 0, weight),
			JobSize:     optional(t, "job_size_weight", 0, weight),
			Partition:   optional(t, "partition_weight", 0, weight),
			QOS:         optional(t, "qos_weight", 0, weight),
		},
		MaxAge:     optional(t, "max_age", sched.DefaultMaxAge, atLeast(1, duration)),
		HalfLife:   optional(t, "half_life", sched.DefaultHalfLife, halfLife),
		CalcPeriod: optional(t, "calc_period", sched.DefaultCalcPeriod, atLeast(1, duration)),
		Depth:      int(optional(t, "backfill_depth", 0, number[uint32](1, sched.MaxDepth))),
		Promise:    optional(t, "promise", sched.DefaultPromise, atLeast(1, duration)),
		Enforce:    optional(t, "enforce", sched.Enforcement{Limits: true}, enforcement),
		Zone:       time.Local,
	}
	s.NodeCostPerYear = optional(t, "node_cost_per_year", 0, amount)
	t.close()

	for _, key := range t.known {
		switch _, given := t.values[key]; {
		case !given:
		case s.Policy.Order == sched.Easy && (isWeight(key) || key == "backfill_depth"):
			t.fail(key, `order = "easy" takes no %s; leave it out, or set order = "fairshare"`, key)
		case isWeight(key) && s.Policy.Weights == (sched.Weights{}):
			t.fail(key, `every weight is zero; for first in, first out, leave them out and set order = "easy"`)
		}
	}
}

func isWeight(key string) bool { return strings.HasSuffix(key, "_weight") }

func order(raw any) (sched.Order, error) {
	text, _ := raw.(string)
	o := sched.Order(strings.ToLower(text))
	if o != sched.FairShare && o != sched.Easy && o != sched.Responsive {
		return "", errors.New(`it must be "fairshare", "easy" or "responsive"`)
	}
	return o, nil
}

// halfLife reads "never" as the negative time that sched takes for it.
func halfLife(raw any) (int64, error) {
	if text, ok := raw.(string); ok && strings.EqualFold(text, "never") {
		return -1, nil
	}
	seconds, err := atLeast(1, duration)(raw)
	if err != nil {
		err = fmt.Errorf(`%w, or "never"`, err)
	}
	return seconds, err
}

func enforcement(raw any) (sched.Enforcement, error) {
	var e sched.Enforcement
	words, err := listOf(word)(raw)
	for _, w := range words {
		switch strings.ToLower(w) {
		case "associations":
			e.Associations = true
		case "limits":
			e.Limits = true
		case "qos":
			e.QOS = true
		default:
			err = fmt.Errorf(`%.80q cannot be enforced; list any of "associations", "limits" and "qos"`, w)
		}
	}
	return e, err
}

// maxAmount is far above any price or billing weight, and far below overflow.
const maxAmount = 1e12

// amount reads a number that need not be whole.
func amount(raw any) (float64, error) {
	n, ok := raw.(float64)
	if whole, isWhole := raw.(int64); isWhole {
		n, ok = float64(whole), true
	}
	if !ok || math.IsNaN(n) || n < 0 || n > maxAmount {
		return 0, fmt.Errorf("it must be a number from 0 to %.0f, without quotes", maxAmount)
	}
	return n, nil
}

// licenseList reads entries such as "matlab:10", or "matlab" for one.
func licenseList(raw any) ([]*workspace.License, error) {
	entries, err := listOf(word)(raw)
	if err != nil {
		return nil, errors.New(`it must be a list of names and counts, such as ["matlab:10"]`)
	}
	var licenses []*workspace.License
	seen := map[string]bool{}
	for _, entry := range entries {
		title, digits, counted := strings.Cut(entry, ":")
		if !counted {
			digits = "1"
		}
		count, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || CheckName(title) != nil {
			return nil, fmt.Errorf(`%.80q is not a name and a count; write it like "matlab:10"`, entry)
		}
		if seen[title] {
			return nil, fmt.Errorf("%s is listed twice; keep one", title)
		}
		seen[title] = true
		licenses = append(licenses, &workspace.License{Name: title, Count: uint32(count)})
	}
	return licenses, nil
}

func preemptMode(raw any) (node.Partition_PreemptMode, error) {
	text, _ := raw.(string)
	mode, known := node.Partition_PreemptMode_value[strings.ToUpper(text)]
	if !known {
		return 0, errors.New(`it must be "off", "requeue" or "cancel"`)
	}
	return node.Partition_PreemptMode(mode), nil
}

// mibPerGiB converts the weight of memory, which the file gives for each GiB.
const mibPerGiB = 1024

func billingWeights(raw any) (map[string]float64, error) {
	given, err := typed[map[string]any](`a table such as {cpu = 1, mem = 0.25, "gres/gpu" = 8}`)(raw)
	weights := map[string]float64{}
	for _, tres := range slices.Sorted(maps.Keys(given)) {
		if !workspace.IsTRES(tres) || tres == workspace.Billing {
			return nil, fmt.Errorf(`%.80q cannot be billed; use cpu, mem, node, "gres/gpu", "gres/gpu:TYPE" or "license/NAME"`, tres)
		}
		if weights[tres], err = amount(given[tres]); err != nil {
			return nil, fmt.Errorf("%.80s: %w", tres, err)
		}
		if tres == workspace.Memory {
			weights[tres] /= mibPerGiB
		}
	}
	return weights, err
}
