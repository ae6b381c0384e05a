package limit

import (
	"iter"
	"slices"
	"strings"

	"quad/internal/workspace"
)

// Demand is the trackable resources that one job takes.
type Demand struct {
	CPUs, Memory, Nodes, GPUs, Billing float64
	// named holds its GPUs by type, and its licences.
	named []named
}

type named struct {
	resource string
	amount   float64
}

// Add counts GPUs of a type, or a licence, by the resource's name.
func (d *Demand) Add(resource string, amount float64) {
	for i := range d.named {
		if d.named[i].resource == resource {
			d.named[i].amount += amount
			return
		}
	}
	d.named = append(d.named, named{resource, amount})
}

// ForgetGPUTypes leaves the job's GPUs counted only in GPUs.
func (d *Demand) ForgetGPUTypes() {
	d.named = slices.DeleteFunc(d.named, func(n named) bool { return strings.HasPrefix(n.resource, workspace.GPUPrefix) })
}

// Bill sets Billing to the weighted sum of the rest. With no weights, it is the CPUs.
func (d *Demand) Bill(weights map[string]float64) {
	if len(weights) == 0 {
		d.Billing = d.CPUs
		return
	}
	var sum float64
	d.Billing = 0
	for resource, amount := range d.All() {
		sum += weights[resource] * amount
	}
	d.Billing = sum
}

// Of returns how much of a resource the job takes. Every job takes 1 of workspace.Wall.
func (d *Demand) Of(resource string) float64 {
	switch resource {
	case workspace.CPU:
		return d.CPUs
	case workspace.Memory:
		return d.Memory
	case workspace.Node:
		return d.Nodes
	case workspace.GPU:
		return d.GPUs
	case workspace.Billing:
		return d.Billing
	case workspace.Wall:
		return 1
	}
	for _, n := range d.named {
		if n.resource == resource {
			return n.amount
		}
	}
	return 0
}

var unnamed = [...]string{workspace.CPU, workspace.Memory, workspace.Node, workspace.GPU, workspace.Billing, workspace.Wall}

// All yields each resource that the job takes any of.
func (d *Demand) All() iter.Seq2[string, float64] {
	return func(yield func(string, float64) bool) {
		for _, resource := range unnamed {
			if amount := d.Of(resource); amount > 0 && !yield(resource, amount) {
				return
			}
		}
		for _, n := range d.named {
			if !yield(n.resource, n.amount) {
				return
			}
		}
	}
}
