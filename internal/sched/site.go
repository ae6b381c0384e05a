package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"quad/internal/node"
	"quad/internal/timeline"
	"quad/internal/timespec"
)

// site is the nodes and partitions, arranged for searching. Its own fields
// never change, and nor do those of its parts that come before a blank line:
// a Standing reads them from other goroutines.
type site struct {
	machines       []*machine
	machineNamed   map[string]*machine
	licenses       []*machine
	kinds          []*kind
	partitions     []*partition
	partitionNamed map[string]*partition
	pools          []*pool
	features       map[string]bool
	tiers          []uint32 // ascending
}

// machine is a node, or a licence.
type machine struct {
	name     string
	order    int // in the site
	slot     int // in the pool
	capacity timeline.Amount
	kind     *kind
	pool     *pool
	// uplink is its switch.
	uplink string
	// license says that it stands for a licence.
	license bool

	up bool
	// vacancy is its entry in kind.vacant; zero when it can take nothing now.
	vacancy vacancy
	// private counts the bookings that keep other users off it.
	private int
	// yielding counts its jobs that may be preempted.
	yielding int
	// reservedUntil is the end of the last reservation booked on it.
	reservedUntil int64
	// equivalent says that it is hardware that owners are entitled to. It is
	// claimed by condo, and runs so many entitled jobs.
	equivalent bool
	condo      *condo
	entitled   int
}

// kind is the machines that differ only in memory, which varies a little even
// among nodes bought together. A request is matched against each kind once.
type kind struct {
	id                            int
	weight                        uint32
	cpus, sockets, cores, threads int64
	tmpDisk                       uint64
	gpus                          map[string]timeline.GPUSet // by type; all of them under ""
	gpuTypes                      []string
	gpuSizes                      []gpuSize // ascending
	features                      []string
	partitions                    []*partition
	machines                      []*machine
	mostMemory                    int64

	up     []*machine // in order
	vacant *btree.BTreeG[vacancy]
	// roomy counts, for each number of CPUs, the vacancies that have more.
	roomy [mostRoomy]int32
	// hosts holds the machines with jobs that may be preempted.
	hosts *btree.BTreeG[*machine]
}

// mostRoomy is the most free CPUs that a kind tells apart when it counts vacancies.
const mostRoomy = 64

// gpuSize is a kind's GPUs that have the same memory.
type gpuSize struct {
	memory uint64
	set    timeline.GPUSet
}

// vacancy is what a machine has free now. Vacancies sort fullest first.
type vacancy struct {
	gpus, cpus, memory int64
	order              int
	machine            *machine
}

func (a vacancy) before(b vacancy) bool {
	if a.gpus != b.gpus {
		return a.gpus < b.gpus
	}
	return a.cpus < b.cpus || a.cpus == b.cpus && a.order < b.order
}

// partition is a queue over some kinds of machine.
type partition struct {
	*node.Partition
	index int
	kinds []*kind
	pool  *pool
	// cpus is those of all its nodes.
	cpus int64

	// queues holds its own, and then those of its condos and reservations.
	queues []*queue
	// yielding counts its running jobs that may be preempted.
	yielding int
}

func newSite(cfg Config) *site {
	s := &site{machineNamed: map[string]*machine{}, partitionNamed: map[string]*partition{}, features: map[string]bool{}}
	memberships := map[string][]int{}
	for i, record := range cfg.Partitions {
		p := &partition{Partition: record, index: i}
		s.partitions, s.partitionNamed[p.Name], s.tiers = append(s.partitions, p), p, append(s.tiers, p.Tier)
		for _, name := range p.Nodes {
			memberships[name] = append(memberships[name], i)
		}
	}
	slices.Sort(s.tiers)
	s.tiers = slices.Compact(s.tiers)

	kindOf := map[string]*kind{}
	for i, n := range cfg.Nodes {
		h, member := cmp.Or(n.Hardware, &node.Hardware{}), slices.Compact(memberships[n.Name])
		gpus := gpusByType(h)
		key := fmt.Sprint(n.Weight, h.Cpus, h.Sockets, h.CoresPerSocket, h.ThreadsPerCore, h.TmpDisk, gpus, gpusBySize(h), n.Features, member)
		if kindOf[key] == nil {
			kindOf[key] = s.addKind(n, gpus, member)
		}
		k := kindOf[key]
		m := &machine{name: n.Name, order: i, kind: k, uplink: n.Switch}
		m.capacity = timeline.Amount{CPUs: k.cpus, Memory: int64(h.Memory), GPUs: gpus[""]}
		m.setUp(n.Available())
		k.machines, k.mostMemory = append(k.machines, m), max(k.mostMemory, m.capacity.Memory)
		s.machines, s.machineNamed[m.name] = append(s.machines, m), m
		for _, p := range m.kind.partitions {
			p.cpus += m.capacity.CPUs
		}
	}
	s.addLicenses(cfg.Tree.Licenses)
	s.pools = newPools(s)
	return s
}

func gpusByType(h *node.Hardware) map[string]timeline.GPUSet {
	sets := map[string]timeline.GPUSet{}
	for i, gpu := range h.Gpus {
		sets[""] |= timeline.GPUsOf(uint32(i))
		sets[gpu.Type] |= timeline.GPUsOf(uint32(i))
	}
	return sets
}

func gpusBySize(h *node.Hardware) []gpuSize {
	sets := map[uint64]timeline.GPUSet{}
	for i, gpu := range h.GetGpus() {
		sets[gpu.Memory] |= timeline.GPUsOf(uint32(i))
	}
	var sizes []gpuSize
	for _, memory := range slices.Sorted(maps.Keys(sets)) {
		sizes = append(sizes, gpuSize{memory, sets[memory]})
	}
	return sizes
}

func (s *site) addKind(n *node.Node, gpus map[string]timeline.GPUSet, partitions []int) *kind {
	h := n.Hardware
	k := &kind{
		id: len(s.kinds), weight: n.Weight, features: n.Features, gpus: gpus, tmpDisk: h.GetTmpDisk(),
		cpus: int64(h.GetCpus()), sockets: int64(max(h.GetSockets(), 1)), threads: int64(max(h.GetThreadsPerCore(), 1)),
		gpuTypes: slices.DeleteFunc(slices.Sorted(maps.Keys(gpus)), func(model string) bool { return model == "" }), gpuSizes: gpusBySize(h),
		vacant: newTree(vacancy.before), hosts: newTree(func(a, b *machine) bool { return a.order < b.order }),
	}
	k.cores = cmp.Or(int64(h.GetCoresPerSocket()), k.cpus/k.sockets/k.threads)
	if k.cpus <= k.sockets*k.cores {
		k.threads = 1 // the site counts cores as CPUs
	}
	for _, i := range partitions {
		p := s.partitions[i]
		k.partitions, p.kinds = append(k.partitions, p), append(p.kinds, k)
	}
	for _, name := range n.Features {
		s.features[name] = true
	}
	s.kinds = append(s.kinds, k)
	return k
}

func byOrder(a, b *machine) int { return a.order - b.order }

func (m *machine) setUp(up bool) {
	m.up = up
	at, found := slices.BinarySearchFunc(m.kind.up, m, byOrder)
	if up && !found {
		m.kind.up = slices.Insert(m.kind.up, at, m)
	} else if !up && found {
		m.kind.up = slices.Delete(m.kind.up, at, at+1)
	}
}

// idle is what no running job holds.
func (m *machine) idle() timeline.Amount {
	held, _ := m.pool.line.Held(m.slot)
	return m.capacity.Minus(held)
}

// relist brings the machine's entry in its kind's index up to date.
func (m *machine) relist() {
	var v vacancy
	if free := m.idle(); m.up && free.CPUs > 0 && free.Memory > 0 {
		v = vacancy{free.GPUs.Len(), free.CPUs, free.Memory, m.order, m}
	}
	if v == m.vacancy {
		return
	}
	for cpus := m.vacancy.cpus; cpus < min(v.cpus, mostRoomy); cpus++ {
		m.kind.roomy[cpus]++
	}
	for cpus := v.cpus; cpus < min(m.vacancy.cpus, mostRoomy); cpus++ {
		m.kind.roomy[cpus]--
	}
	if m.vacant() {
		m.kind.vacant.Delete(m.vacancy)
	}
	if m.vacancy = v; m.vacant() {
		m.kind.vacant.Set(v)
	}
}

func (m *machine) vacant() bool { return m.vacancy.machine != nil }

// starts reports whether the partition starts jobs.
func (p *partition) starts() bool {
	return p.State == node.Partition_UP || p.State == node.Partition_DRAIN
}

func (p *partition) maxTime() int64 { return cmp.Or(p.MaxTime, timespec.Unlimited) }
