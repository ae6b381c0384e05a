package request

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/job"
)

// The options in this file say how a job's steps lay out and bind their tasks.
// They are checked here, and reach the steps as variables.

func (r *Request) pass(name, value string) { r.Variables = append(r.Variables, name+"="+value) }

// Variable returns the value that the options gave one of the request's Variables.
func (r *Request) Variable(name string) string {
	for _, entry := range slices.Backward(r.Variables) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// The words of each kind of binding. One that ends in ":" takes a value.
const (
	cpuBindings    = "q quiet v verbose no none rank rank_ldom sockets cores threads ldoms map_cpu: mask_cpu: map_ldom: mask_ldom:"
	memoryBindings = "q quiet v verbose no none p prefer rank local sort nosort map_mem: mask_mem:"
	gpuBindings    = "verbose none closest single: per_task: map_gpu: mask_gpu:"
)

func (r *Request) passBinding(variable, words, value string) error {
	r.pass(variable, value)
	return checkBinding(words, value)
}

// checkBinding vets a list such as "verbose,map_cpu:0,4,0x8*2".
func checkBinding(words, value string) error {
	known := strings.Fields(words)
	inList := false
	for item := range strings.SplitSeq(strings.ToLower(value), ",") {
		word, number, hasValue := strings.Cut(strings.Replace(item, "=", ":", 1), ":")
		switch {
		case hasValue && slices.Contains(known, word+":") && isMask(number):
			inList = true
		case !hasValue && slices.Contains(known, word):
			inList = false
		case !inList || !isMask(item):
			return fmt.Errorf("%.40q is not a binding; use %s", item, strings.ReplaceAll(strings.Join(known, ", "), ":", ":N"))
		}
	}
	return nil
}

func isMask(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdefx*") == "" }

func (r *Request) setResourceBinding(value string) error {
	binding, ok := strings.CutPrefix(value, "gres/gpu:")
	if !ok {
		return fmt.Errorf("%.40q does not bind GPUs, the only resource that can be bound; write it like gres/gpu:closest", value)
	}
	r.pass("SLURM_TRES_BIND", value)
	return checkBinding(gpuBindings, binding)
}

func (r *Request) setHint(value string) error {
	switch value {
	case "nomultithread", "compute_bound", "memory_bound":
		r.threadsHint = 1
	case "multithread":
		r.threadsHint = 0
	default:
		return fmt.Errorf("%.40q is not a hint; use nomultithread, multithread, compute_bound or memory_bound", value)
	}
	r.pass("SLURM_HINT", value)
	return nil
}

// setDistribution reads "NODES[:SOCKETS[:CORES]][,Pack|NoPack]" or "plane=SIZE".
func (r *Request) setDistribution(value string) (err error) {
	lower := strings.ToLower(value)
	if size, ok := strings.CutPrefix(lower, "plane="); ok {
		r.pass("SLURM_DISTRIBUTION", "plane")
		r.pass("SLURM_DIST_PLANESIZE", size)
		r.Distribution = job.StepShape_PLANE
		r.PlaneSize, err = ParseCount(size)
		return err
	}
	for item := range strings.SplitSeq(lower, ",") {
		if item == "pack" || item == "nopack" {
			continue
		}
		for level, method := range strings.SplitN(item, ":", 3) {
			if !slices.Contains([]string{"*", "block", "cyclic"}, method) && (method != "fcyclic" || level == 0) {
				return fmt.Errorf("%.40q is not a supported distribution; use block, cyclic or plane=SIZE, or a pair such as block:cyclic", value)
			}
		}
	}
	if r.Distribution = job.StepShape_BLOCK; strings.HasPrefix(lower, "cyclic") {
		r.Distribution = job.StepShape_CYCLIC
	}
	r.pass("SLURM_DISTRIBUTION", value)
	return nil
}
