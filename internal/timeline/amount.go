package timeline

import "math/bits"

// MaxGPUs is the most GPUs of one node that can be told apart.
const MaxGPUs = 64

// GPUSet is some of a node's GPUs: bit i stands for the one with index i.
type GPUSet uint64

// GPUsOf returns the set of those indexes that are below MaxGPUs.
func GPUsOf(indexes ...uint32) GPUSet {
	var set GPUSet
	for _, i := range indexes {
		set |= 1 << i
	}
	return set
}

// Len is the number of GPUs.
func (s GPUSet) Len() int64 { return int64(bits.OnesCount64(uint64(s))) }

// First returns the n GPUs with the lowest indexes, or all if there are fewer.
func (s GPUSet) First(n int64) GPUSet {
	rest := s
	for ; n > 0 && rest != 0; n-- {
		rest &= rest - 1
	}
	return s &^ rest
}

// Indexes lists the GPUs in ascending order.
func (s GPUSet) Indexes() []uint32 {
	var indexes []uint32
	for ; s != 0; s &= s - 1 {
		indexes = append(indexes, uint32(bits.TrailingZeros64(uint64(s))))
	}
	return indexes
}

// Amount is some of one node's resources. What is free on a node that holds
// more than it has is negative.
type Amount struct {
	CPUs   int64
	Memory int64
	GPUs   GPUSet
}

// Plus returns a and b together.
func (a Amount) Plus(b Amount) Amount {
	return Amount{a.CPUs + b.CPUs, a.Memory + b.Memory, a.GPUs | b.GPUs}
}

// Minus returns what is left of a without b.
func (a Amount) Minus(b Amount) Amount {
	return Amount{a.CPUs - b.CPUs, a.Memory - b.Memory, a.GPUs &^ b.GPUs}
}

// Covers reports whether a includes all of b.
func (a Amount) Covers(b Amount) bool {
	return a.CPUs >= b.CPUs && a.Memory >= b.Memory && b.GPUs&^a.GPUs == 0
}

// envelope returns the least amount that covers both a and b.
func (a Amount) envelope(b Amount) Amount {
	return Amount{max(a.CPUs, b.CPUs), max(a.Memory, b.Memory), a.GPUs | b.GPUs}
}
