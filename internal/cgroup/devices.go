package cgroup

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HidesDevices reports whether groups here can be denied devices, which takes root.
func (p Parent) HidesDevices() bool {
	if len(p) == 0 || p.Version() == 1 {
		return os.Geteuid() == 0 && slices.ContainsFunc(p, controlsDevices)
	}
	program, err := loadFilter(nil)
	return err == nil && unix.Close(program) == nil
}

func controlsDevices(dir string) bool { return has(dir, "devices.deny") }

// deny keeps a new group from some character devices.
func (g *Group) deny(devices []uint64) error {
	if len(devices) == 0 {
		return nil
	}
	if g.version == 2 {
		return attachFilter(g.claims[0], devices)
	}
	i := slices.IndexFunc(g.path, controlsDevices)
	if i < 0 {
		return errors.New("the devices controller is not mounted")
	}
	for _, device := range devices {
		if err := set(g.path[i], "devices.deny", fmt.Sprintf("c %d:%d rwm", unix.Major(device), unix.Minor(device))); err != nil {
			return err
		}
	}
	return nil
}

// instruction is one of eBPF's, on a little-endian machine.
type instruction struct {
	operation uint8
	// registers has the source in its high half, and the destination in its low.
	registers uint8
	offset    int16
	immediate int32
}

// filter is a program that refuses those character devices, and allows all
// else. Register 1 points to three words: access and kind, major, and minor.
func filter(devices []uint64) []instruction {
	const result, request, kind, major, minor = 0, 1, 2, 3, 4
	load := func(register uint8, offset int16) instruction {
		return instruction{unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, request<<4 | register, offset, 0}
	}
	skipUnless := func(register uint8, value uint32, count int16) instruction {
		return instruction{unix.BPF_JMP | unix.BPF_JNE | unix.BPF_K, register, count, int32(value)}
	}
	answer := func(allowed int32) instruction {
		return instruction{unix.BPF_ALU64 | unix.BPF_MOV | unix.BPF_K, result, 0, allowed}
	}
	exit := instruction{operation: unix.BPF_JMP | unix.BPF_EXIT}
	program := []instruction{load(kind, 0), {unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, kind, 0, 0xffff}, load(major, 4), load(minor, 8)}
	for _, device := range devices {
		program = append(program,
			skipUnless(kind, unix.BPF_DEVCG_DEV_CHAR, 4), skipUnless(major, unix.Major(device), 3), skipUnless(minor, unix.Minor(device), 2),
			answer(0), exit)
	}
	return append(program, answer(1), exit)
}

func loadFilter(devices []uint64) (int, error) {
	program := filter(devices)
	request := struct {
		kind, length  uint32
		code, license unsafe.Pointer
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)), unsafe.Pointer(&program[0]), unsafe.Pointer(new(byte))}
	for {
		// A signal, such as the Go runtime's own, interrupts the verifier.
		if fd, err := bpf(unix.BPF_PROG_LOAD, &request); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// attachFilter adds a filter to those above the group. It lasts as long as the group.
func attachFilter(group int, devices []uint64) error {
	program, err := loadFilter(devices)
	if err != nil {
		return fmt.Errorf("load the device filter: %w", err)
	}
	defer unix.Close(program)
	request := struct{ group, program, kind, flags uint32 }{uint32(group), uint32(program), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}
	if _, err := bpf(unix.BPF_PROG_ATTACH, &request); err != nil {
		return fmt.Errorf("attach the device filter: %w", err)
	}
	return nil
}

func bpf[Request any](command uintptr, request *Request) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(request)), unsafe.Sizeof(*request))
	runtime.KeepAlive(request)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}
