package step

import (
	"cmp"
	"slices"

	"quad/internal/job"
)

// place returns the step's shares of the rooms as they stand, or nil if it does not fit.
func (r *request) place() []*job.StepShare {
	rooms := r.pick()
	counts := r.spread(rooms)
	if counts == nil {
		return nil
	}
	gpus := r.shareGPUs(rooms, counts)
	if gpus == nil {
		return nil
	}
	shares := make([]*job.StepShare, len(rooms))
	for i, room := range rooms {
		share := &job.StepShare{Node: room.Node, Cpus: slices.Clone(room.cpus), Gpus: slices.Clone(room.gpus[:gpus[i]])}
		if r.Exact {
			share.Cpus = share.Cpus[:min(uint64(counts[i])*uint64(r.CpusPerTask), uint64(len(share.Cpus)))]
		}
		if !r.asksForGPUs() && !r.NoGpus {
			share.Gpus = room.Gpus
		}
		if share.Memory = r.memoryFor(room, uint64(len(share.Cpus)), uint64(len(share.Gpus))); share.Memory > room.memory {
			return nil
		}
		shares[i] = share
	}
	r.number(shares, counts)
	return shares
}

func (r *request) memoryFor(room *room, cpus, gpus uint64) uint64 {
	each := min(r.Memory, room.Memory+1)
	switch r.MemoryBasis {
	case job.MemoryBasis_PER_NODE:
		return each // zero is all of the job's, and holds none against other steps
	case job.MemoryBasis_PER_CPU:
		return each * cpus
	case job.MemoryBasis_PER_GPU:
		return each * gpus
	default:
		return 0
	}
}

// capacity is the most tasks that a room can take.
func (r *request) capacity(room *room) uint32 {
	free := uint32(len(room.cpus))
	if free == 0 || (!r.Exact && free < room.Cpus) || uint32(len(room.gpus)) < r.GpusPerNode || r.memoryFor(room, 1, 1) > room.memory {
		return 0
	}
	most := uint32(MaxTasksPerNode)
	if !r.Overcommit {
		most = min(most, free/r.CpusPerTask)
	}
	if r.GpusPerTask > 0 {
		most = min(most, uint32(len(room.gpus))/r.GpusPerTask)
	}
	if r.Gpus > 0 && len(room.gpus) == 0 {
		return 0
	}
	return min(most, cmp.Or(r.TasksPerNode, most))
}

// pick chooses as many rooms as the step may have: the first, or if those do not
// hold its tasks, the roomiest. They stay in the job's order.
func (r *request) pick() []*room {
	usable := slices.DeleteFunc(slices.Clone(r.rooms), func(room *room) bool { return r.capacity(room) == 0 })
	want := min(int(r.MaxNodes), len(usable))
	if r.Gpus > 0 {
		want = min(want, int(r.Gpus))
	}
	rank := func(room *room, roomiest bool) (n uint64) {
		if room.required {
			n = 1 << 60
		}
		if roomiest {
			n += uint64(len(room.gpus))*uint64(min(r.Gpus, 1))<<32 + uint64(r.capacity(room))
		}
		return n
	}
	var chosen []*room
	for _, roomiest := range [...]bool{false, true} {
		ranked := slices.Clone(usable)
		slices.SortStableFunc(ranked, func(a, b *room) int { return cmp.Compare(rank(b, roomiest), rank(a, roomiest)) })
		in, tasks, gpus := map[*room]bool{}, uint64(0), 0
		for _, room := range ranked[:want] {
			in[room], tasks, gpus = true, tasks+uint64(r.capacity(room)), gpus+len(room.gpus)
		}
		if chosen = slices.DeleteFunc(slices.Clone(usable), func(room *room) bool { return !in[room] }); tasks >= uint64(r.Tasks) && gpus >= int(r.Gpus) {
			break
		}
	}
	// Every node that the step names must be there, unless it chooses among them.
	if len(r.rooms) > 0 && slices.ContainsFunc(r.rooms, func(room *room) bool { return !room.required }) &&
		slices.ContainsFunc(r.rooms, func(room *room) bool { return room.required && r.capacity(room) == 0 }) {
		return nil
	}
	return chosen
}

// spread returns how many tasks each room gets, as evenly as they allow, or nil.
func (r *request) spread(rooms []*room) []uint32 {
	if len(rooms) == 0 || len(rooms) < int(r.MinNodes) {
		return nil
	}
	counts, limits := make([]uint32, len(rooms)), make([]uint32, len(rooms))
	var room uint64
	for i := range rooms {
		if limits[i] = r.capacity(rooms[i]); r.asJob {
			limits[i] = min(limits[i], rooms[i].Tasks)
		}
		room += uint64(limits[i])
	}
	if room < uint64(r.Tasks) {
		return nil
	}
	// Every node gets a task before any gets a whole plane.
	for left, run := r.Tasks, uint32(1); left > 0; {
		for i := range counts {
			more := min(run-counts[i]%run, limits[i]-counts[i], left)
			counts[i], left = counts[i]+more, left-more
		}
		if r.Distribution == job.StepShape_PLANE {
			run = r.PlaneSize
		}
	}
	return counts
}

// shareGPUs returns how many GPUs the step holds in each room, or nil.
func (r *request) shareGPUs(rooms []*room, tasks []uint32) []uint32 {
	counts := make([]uint32, len(rooms))
	var total uint32
	for i := range counts {
		counts[i] = max(r.GpusPerNode, r.GpusPerTask*tasks[i], min(r.Gpus, 1))
		total += counts[i]
	}
	for before := uint32(0); total < r.Gpus; {
		if total == before {
			return nil
		}
		before = total
		for i, room := range rooms {
			if total < r.Gpus && int(counts[i]) < len(room.gpus) {
				counts[i]++
				total++
			}
		}
	}
	return counts
}

// number gives out the ranks: node by node, in turn, or in turn a plane at a time.
func (r *request) number(shares []*job.StepShare, counts []uint32) {
	run := uint32(MaxTasksPerNode)
	switch r.Distribution {
	case job.StepShape_CYCLIC:
		run = 1
	case job.StepShape_PLANE:
		run = r.PlaneSize
	}
	for rank := uint32(0); rank < r.Tasks; {
		for i, share := range shares {
			for range min(run, counts[i]-uint32(len(share.Ranks))) {
				share.Ranks = append(share.Ranks, rank)
				rank++
			}
		}
	}
}
