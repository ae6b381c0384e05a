package gpu

import (
	"slices"
	"strconv"
	"strings"

	"quad/internal/node"
)

// match finds the device behind each of a node's GPUs, as an index into
// Devices, or -1. It goes by UUID, then by type, and then, unless the node
// declares more than the machine has, by order.
func (inv Inventory) match(declared []*node.GPU) []int {
	matched := slices.Repeat([]int{-1}, len(declared))
	for _, same := range []func(want, have *node.GPU) bool{
		func(want, have *node.GPU) bool { return want.Uuid == have.Uuid },
		func(want, have *node.GPU) bool { return want.Type == have.Type },
		func(_, _ *node.GPU) bool { return len(declared) <= len(inv.Devices) },
	} {
		for i, want := range declared {
			for d, device := range inv.Devices {
				if matched[i] < 0 && len(device.Files) > 0 && same(want, device.GPU) && !slices.Contains(matched, d) {
					matched[i] = d
				}
			}
		}
	}
	return matched
}

// Access says what a job may see, given indexes into its node's GPUs, and
// whether the node can keep it from the other devices.
func (inv Inventory) Access(declared []*node.GPU, given []uint32, confined bool) *Access {
	if len(inv.files) == 0 {
		return nil
	}
	access := &Access{}
	if confined {
		access.Denied = slices.Clone(inv.files)
	}
	if len(given) == 0 {
		return access
	}
	matched, numbered := inv.match(declared), confined
	for d, device := range inv.Devices {
		index := slices.Index(matched, d)
		if index < 0 || !slices.Contains(given, uint32(index)) {
			continue
		}
		access.Gpus = append(access.Gpus, &Visible{Index: uint32(index), Uuid: device.Uuid, Name: device.Uuid})
		access.Denied = slices.DeleteFunc(access.Denied, func(file uint64) bool { return slices.Contains(device.Files, file) })
		numbered = numbered && device.slice == whole
	}
	for position, visible := range access.Gpus {
		if numbered {
			visible.Name = strconv.Itoa(position)
		}
	}
	return access
}

// Environment corrects an environment that lists some of the job's GPUs by the
// node's numbers, so that CUDA finds those and no others. It edits env in place.
// Where the GPUs are only counted, it changes nothing.
func (a *Access) Environment(env []string, given []uint32) []string {
	if a == nil {
		return env
	}
	var names []string
	for _, visible := range a.Gpus {
		if slices.Contains(given, visible.Index) {
			names = append(names, visible.Name)
		}
	}
	if len(names) == 0 && len(given) > 0 {
		return env
	}
	env = slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER" || name == "ROCR_VISIBLE_DEVICES" || name == "GPU_DEVICE_ORDINAL"
	})
	// The order matters to a task that has some of its job's cards.
	return append(env, "CUDA_VISIBLE_DEVICES="+strings.Join(names, ","), "CUDA_DEVICE_ORDER=PCI_BUS_ID")
}
