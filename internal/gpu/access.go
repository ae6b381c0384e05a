package gpu

import (
	"slices"
	"strconv"
	"strings"

	"quad/internal/node"
)

// Access says what a job may see, given indexes into its node's GPUs, and
// whether the node can keep it from the other devices. One of the node's GPUs
// is the device that has its UUID.
func (inv Inventory) Access(declared []*node.GPU, given []uint32, confined bool) *Access {
	if len(inv.files) == 0 {
		return nil
	}
	access := &Access{}
	if confined {
		access.Denied = slices.Clone(inv.files)
	}
	numbered := confined
	for _, device := range inv.Devices {
		index := slices.IndexFunc(declared, func(g *node.GPU) bool { return g.Uuid == device.Uuid })
		if index < 0 || len(device.Files) == 0 || !slices.Contains(given, uint32(index)) {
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
