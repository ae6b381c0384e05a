// Package gpu finds a machine's NVIDIA cards and MIG slices, says what a job may
// see of them, and measures how much each job uses them.
package gpu

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/node"
)

// Device is a whole card, or one MIG slice of a card.
type Device struct {
	*node.GPU
	// Files are the character devices that using it takes, as dev_t. A GPU that
	// has none is only counted.
	Files []uint64

	// card is the UUID of its card, and slice its index there, or whole.
	card  string
	slice int
}

const whole = -1

// Inventory is what a machine has.
type Inventory struct {
	// Devices are in PCI order. A card in MIG mode is there only as its slices.
	Devices []Device
	// files are those of every card and slice, a card with no slices included.
	files []uint64
}

// Discover asks nvidia-smi, and the driver's files in a machine's file system.
// The error is exec.ErrNotFound on a machine without nvidia-smi.
func Discover(ctx context.Context, smi *SMI, root fs.FS) (Inventory, error) {
	cards, err := smi.query(ctx)
	if err != nil {
		return Inventory{}, err
	}
	var names map[sliceKey]sliceName
	if slices.ContainsFunc(cards, card.sliced) {
		listing, err := smi.run(ctx, "-L")
		if err != nil {
			return Inventory{}, err
		}
		names = parseListing(string(listing))
	}
	var found Inventory
	for _, c := range cards {
		files := deviceFile(root, "dev/nvidia"+c.Minor)
		found.files = append(found.files, files...)
		if !c.sliced() {
			described := &node.GPU{Type: typeOf(c.Product), Model: c.Product, Uuid: c.UUID, Memory: c.Memory.Total.number()}
			found.Devices = append(found.Devices, Device{described, files, c.UUID, whole})
			continue
		}
		for _, s := range c.Slices {
			name, listed := names[sliceKey{c.UUID, s.Index}]
			if !listed {
				return Inventory{}, fmt.Errorf("nvidia-smi -L does not list MIG device %d of %s", s.Index, c.UUID)
			}
			instance := fmt.Sprintf("proc/driver/nvidia/capabilities/gpu%s/mig/gi%d/", c.Minor, s.Instance)
			own := slices.Concat(files, capability(root, instance+"access"), capability(root, fmt.Sprintf("%sci%d/access", instance, s.Compute)))
			described := &node.GPU{Type: name.profile, Model: c.Product + " MIG " + name.profile, Uuid: name.uuid, Memory: s.Memory.Total.number()}
			found.Devices, found.files = append(found.Devices, Device{described, own, c.UUID, s.Index}), append(found.files, own...)
		}
	}
	slices.Sort(found.files)
	found.files = slices.Compact(found.files)
	return found, nil
}

// deviceFile returns the number of a character device, or nothing.
func deviceFile(root fs.FS, path string) []uint64 {
	info, err := fs.Stat(root, path)
	if err != nil || info.Mode()&fs.ModeCharDevice == 0 {
		return nil
	}
	return []uint64{info.Sys().(*syscall.Stat_t).Rdev}
}

// capability returns the number of the device in /dev/nvidia-caps that stands
// for one of the driver's capabilities. The file itself is made on first use.
func capability(root fs.FS, path string) []uint64 {
	access, _ := fs.ReadFile(root, path)
	drivers, _ := fs.ReadFile(root, "proc/devices")
	before, _, loaded := strings.Cut(string(drivers), " nvidia-caps\n")
	var major, minor uint32
	if _, err := fmt.Sscanf(string(access), "DeviceFileMinor: %d", &minor); err != nil || !loaded {
		return nil
	}
	_, _ = fmt.Sscan(before[strings.LastIndexByte(before, '\n')+1:], &major)
	return []uint64{unix.Mkdev(major, minor)}
}

// typeOf shortens a product name to what people write in --gres: its first
// word with a digit, so "NVIDIA A100-SXM4-80GB" is "a100".
func typeOf(product string) string {
	words := strings.FieldsFunc(strings.ToLower(product), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	words = slices.DeleteFunc(words, func(word string) bool { return word == "nvidia" })
	model := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	switch {
	case model < 0:
		return cmp.Or(strings.Join(words, "_"), "nvidia")
	case strings.Trim(words[model], "0123456789") != "":
		return words[model]
	case model > 0:
		return words[model-1] + words[model] // a bare number would read as a count
	}
	return "gpu" + words[model]
}
