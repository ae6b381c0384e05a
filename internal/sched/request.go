package sched

import (
	"cmp"
	"math"

	"quad/internal/job"
	"quad/internal/timeline"
)

// maxOvercommit is the most tasks that share CPUs on one node.
const maxOvercommit = 512

// unbounded is above any count, and safe to multiply by one.
const unbounded = math.MaxInt32

// request is a shape worked out for one partition. It never changes.
type request struct {
	*selection
	shape *job.Shape

	minNodes, maxNodes int64
	// In all; zero where the figure for each node decides.
	tasks, gpus int64
	// On each node.
	minTasks, maxTasks, minGPUs, minCPUs int64

	cpusPerTask, cpusPerGPU  int64
	gpusPerTask, tasksPerGPU int64
	// memory is counted per basis. Zero is all that a node has.
	memory int64
	basis  job.MemoryBasis

	exclusive bool
	// required must all be used. A job too small for its --nodelist instead
	// chooses among the listed nodes, as does one that needs no others.
	required   []*machine
	onlyListed bool
	// least is no more than the job takes of any node.
	least vacancy
}

func newRequest(sel *selection, shape *job.Shape) *request {
	r := &request{
		selection: sel, shape: shape,
		tasks: int64(shape.Tasks), gpus: int64(shape.Gpus),
		minTasks: 1, maxTasks: cmp.Or(int64(shape.TasksPerNode), unbounded),
		minGPUs: int64(shape.GpusPerNode), minCPUs: int64(max(shape.MinCpusPerNode, 1)),
		cpusPerTask: int64(max(shape.CpusPerTask, 1)), cpusPerGPU: int64(shape.CpusPerGpu),
		gpusPerTask: int64(shape.GpusPerTask), tasksPerGPU: int64(shape.TasksPerGpu),
		memory: int64(shape.Memory), basis: shape.MemoryBasis,
		exclusive: shape.Sharing == job.Sharing_EXCLUSIVE || sel.partition.Exclusive,
	}
	r.countTasks()
	r.countNodes()
	r.payForMemory()
	r.raiseFloors()
	return r
}

// countTasks works out the tasks that a shape implies without stating them.
func (r *request) countTasks() {
	switch {
	case r.tasks > 0:
	case r.shape.TasksPerNode > 0:
		r.minTasks = r.maxTasks
	case r.tasksPerGPU > 0:
		r.tasks, r.minTasks = r.gpus*r.tasksPerGPU, max(r.minGPUs*r.tasksPerGPU, 1)
	case r.gpusPerTask > 0:
		r.tasks, r.minTasks = r.gpus/r.gpusPerTask, max(r.minGPUs/r.gpusPerTask, 1)
	}
	if r.tasks > 0 && r.shape.Tasks == 0 {
		r.tasks = max(r.tasks, int64(r.shape.MinNodes)) // only stated tasks lower the number of nodes
	}
}

// countNodes works out the range of nodes, which is empty if nothing can do.
func (r *request) countNodes() {
	shape, listed := r.shape, int64(len(r.listed))
	r.minNodes = int64(max(shape.MinNodes, 1))
	r.maxNodes = int64(cmp.Or(shape.MaxNodes, shape.MinNodes))
	if r.maxNodes == 0 {
		r.maxNodes = max(cmp.Or(r.tasks, r.gpus), listed, 1)
		if shape.Tasks > 0 && shape.TasksPerNode > 0 {
			r.maxNodes = max(divideUp(r.tasks, r.maxTasks), listed)
		}
	}
	if r.tasks > 0 { // no node goes without a task
		r.minNodes, r.maxNodes = min(r.minNodes, r.tasks), min(r.maxNodes, r.tasks)
	}
	if r.gpus > 0 { // or without a GPU
		if r.minGPUs == 0 && r.gpusPerTask == 0 {
			r.maxNodes = min(r.maxNodes, r.gpus)
		}
		r.minGPUs = max(r.minGPUs, 1)
	}
	if listed <= r.maxNodes {
		r.required, r.minNodes = r.listed, max(r.minNodes, listed)
	}
	r.onlyListed = listed >= r.maxNodes
	r.minNodes = max(r.minNodes, int64(r.partition.MinNodes))
	r.maxNodes = min(r.maxNodes, cmp.Or(int64(r.partition.MaxNodes), unbounded))
}

// payForMemory adds the CPUs that keep a job within its partition's memory per CPU.
func (r *request) payForMemory() {
	limit := int64(r.partition.MaxMemoryPerCpu)
	if limit > 0 && r.memory == 0 {
		r.exclusive = true // all of a node's memory costs all of its CPUs
	}
	if limit == 0 || r.memory <= limit {
		return
	}
	cpus := min(divideUp(r.memory, limit), unbounded)
	switch r.basis {
	case job.MemoryBasis_PER_CPU:
		r.cpusPerTask, r.cpusPerGPU, r.minCPUs = r.cpusPerTask*cpus, r.cpusPerGPU*cpus, r.minCPUs*cpus
		r.memory = divideUp(r.memory, cpus)
	case job.MemoryBasis_PER_GPU:
		r.cpusPerGPU = max(r.cpusPerGPU, cpus)
	default:
		r.minCPUs = max(r.minCPUs, cpus)
	}
}

// raiseFloors works out what each node must take because the others cannot, so
// that searches pass over the nodes that would be of no use.
func (r *request) raiseFloors() {
	var most offer
	for _, k := range r.partition.kinds {
		o := r.bestOffer(k)
		most.tasks, most.gpus = max(most.tasks, o.tasks), max(most.gpus, o.gpus)
	}
	if most.tasks == 0 || r.minNodes > r.maxNodes {
		r.maxNodes = 0
		return
	}
	r.minTasks = max(r.minTasks, r.tasks-(r.maxNodes-1)*most.tasks)
	r.minGPUs = max(r.minGPUs, r.gpus-(r.maxNodes-1)*most.gpus)
	if r.minTasks > most.tasks || r.minGPUs > most.gpus {
		r.maxNodes = 0
		return
	}
	r.least.gpus = r.gpusFor(r.minTasks)
	r.least.cpus = r.cpusFor(r.minTasks, r.least.gpus)
	r.least.memory = r.memoryFor(r.least.cpus, r.least.gpus)
}

// possible is false when no set of nodes could do, though true promises nothing.
func (r *request) possible() bool { return r.minNodes <= r.maxNodes }

// gpusFor is the fewest GPUs that a node with so many tasks needs.
func (r *request) gpusFor(tasks int64) int64 {
	gpus := max(r.minGPUs, tasks*r.gpusPerTask)
	if r.tasksPerGPU > 0 {
		gpus = max(gpus, divideUp(tasks, r.tasksPerGPU))
	}
	return gpus
}

// cpusFor is the CPUs that the job uses on a node with so many tasks and GPUs.
func (r *request) cpusFor(tasks, gpus int64) int64 {
	if r.shape.Overcommit {
		tasks = 1
	}
	return max(tasks*r.cpusPerTask, gpus*r.cpusPerGPU, r.minCPUs)
}

// memoryFor is the memory that goes with so many CPUs and GPUs.
func (r *request) memoryFor(cpus, gpus int64) int64 {
	switch r.basis {
	case job.MemoryBasis_PER_CPU:
		return r.memory * cpus
	case job.MemoryBasis_PER_GPU:
		return r.memory * gpus
	}
	return r.memory
}

// mostMemory is what one job may have of a node's memory.
func (r *request) mostMemory(capacity int64) int64 {
	if limit := int64(r.partition.MaxMemoryPerNode); limit > 0 {
		return min(capacity, limit)
	}
	return capacity
}

// threadsOn is how many threads of each core the job uses.
func (r *request) threadsOn(k *kind) int64 {
	return min(cmp.Or(int64(r.shape.ThreadsPerCore), k.threads), k.threads)
}

// allows reports whether the job may use a machine at all.
func (r *request) allows(m *machine) bool {
	return r.kinds[m.kind.id] && !includes(r.excluded, m) && (!r.onlyListed || includes(r.listed, m))
}

// offer is the most of a job that one node can take. It is zero for nothing.
type offer struct {
	machine     *machine
	tasks, gpus int64
	free        timeline.Amount
	// strands says that the job would leave a free GPU with too few CPUs or too little memory.
	strands bool
}

// A free GPU counts as stranded with less than one part in strandedShare of its
// even share of the node's CPUs or memory.
const strandedShare = 4

// offerOn returns what a machine can take when it has so much free.
func (r *request) offerOn(m *machine, free timeline.Amount) offer {
	if !r.allows(m) {
		return offer{}
	}
	o := r.fit(m.kind, m.capacity, free)
	if o.tasks == 0 {
		return offer{}
	}
	o.machine, o.free = m, free
	if free.GPUs.Len() > 0 {
		tasks := min(o.tasks, max(r.tasks-r.minNodes+1, r.minTasks))
		gpus := min(o.gpus, max(r.gpusFor(tasks), r.gpus))
		left, idle := free.Minus(r.amountOn(portion{o, tasks, gpus})), free.GPUs.Len()-gpus
		all := strandedShare * m.capacity.GPUs.Len()
		o.strands = idle > 0 && (r.exclusive || left.CPUs < idle || left.CPUs*all < idle*m.capacity.CPUs || left.Memory*all < idle*m.capacity.Memory)
	}
	return o
}

// bestOffer returns no less than any machine of a kind can take.
func (r *request) bestOffer(k *kind) offer {
	if !r.kinds[k.id] {
		return offer{}
	}
	whole := timeline.Amount{CPUs: k.cpus, Memory: k.mostMemory, GPUs: k.gpus[""]}
	return r.fit(k, whole, whole)
}

// fit inverts gpusFor, cpusFor and memoryFor: it finds the most tasks and GPUs
// that stay within what is free.
func (r *request) fit(k *kind, capacity, free timeline.Amount) offer {
	shape := r.shape
	if free.CPUs <= 0 || free.Memory <= 0 || r.exclusive && free != capacity ||
		k.tmpDisk < shape.TmpDisk || k.sockets < int64(shape.SocketsPerNode) || k.cores < int64(shape.CoresPerSocket) {
		return offer{}
	}
	cpus, gpus, memory := free.CPUs, (free.GPUs & r.selection.gpus[k.id]).Len(), r.mostMemory(free.Memory)
	if limit := int64(r.partition.MaxCpusPerNode); limit > 0 {
		cpus = min(cpus, limit)
	}
	if threads := r.threadsOn(k); threads < k.threads {
		cpus = cpus / k.threads * threads
	}
	switch {
	case r.memory == 0:
		if memory < r.mostMemory(capacity.Memory) {
			return offer{}
		}
	case r.basis == job.MemoryBasis_PER_CPU:
		cpus = min(cpus, memory/r.memory)
	case r.basis == job.MemoryBasis_PER_GPU:
		gpus = min(gpus, memory/r.memory)
	case memory < r.memory:
		return offer{}
	}
	if r.cpusPerGPU > 0 {
		gpus = min(gpus, cpus/r.cpusPerGPU)
	}

	tasks := cpus / r.cpusPerTask
	if shape.Overcommit && tasks > 0 {
		tasks = max(maxOvercommit, k.cpus)
	}
	if r.gpusPerTask > 0 {
		tasks = min(tasks, gpus/r.gpusPerTask)
	}
	if r.tasksPerGPU > 0 {
		tasks = min(tasks, gpus*r.tasksPerGPU)
	}
	if shape.TasksPerSocket > 0 {
		tasks = min(tasks, int64(shape.TasksPerSocket)*k.sockets)
	}
	if tasks = min(tasks, r.maxTasks); tasks < r.minTasks || gpus < r.minGPUs || cpus < r.minCPUs {
		return offer{}
	}
	// More than the job can use would only make one offer seem better than another.
	return offer{tasks: min(tasks, max(r.tasks, r.minTasks)), gpus: min(gpus, max(r.gpus, r.minGPUs))}
}

// portion is the part of a job that goes on an offer's node.
type portion struct {
	on          offer
	tasks, gpus int64
}

// amountOn returns what a portion takes of its node.
func (r *request) amountOn(p portion) timeline.Amount {
	m := p.on.machine
	cpus := r.cpusFor(p.tasks, p.gpus)
	a := timeline.Amount{CPUs: cpus}
	if threads := r.threadsOn(m.kind); threads < m.kind.threads {
		a.CPUs = divideUp(cpus, threads) * m.kind.threads
	}
	if r.exclusive {
		a, cpus = m.capacity, m.capacity.CPUs
	} else if p.gpus > 0 {
		a.GPUs = r.pickGPUs(m, p.on.free.GPUs&r.selection.gpus[m.kind.id], p.gpus)
	}
	a.Memory = r.mostMemory(m.capacity.Memory)
	if r.memory > 0 {
		a.Memory = min(a.Memory, r.memoryFor(cpus, a.GPUs.Len()))
	}
	if limit := int64(r.partition.MaxMemoryPerCpu); limit > 0 {
		a.Memory = min(a.Memory, limit*cpus)
	}
	return a
}

// pickGPUs takes so many of a machine's usable GPUs: the smallest, if the job
// names a size. A plan takes those that are busy now, which leaves the idle ones
// to backfill.
func (r *request) pickGPUs(m *machine, usable timeline.GPUSet, count int64) (picked timeline.GPUSet) {
	take := func(from timeline.GPUSet) {
		picked |= (from &^ m.idle().GPUs &^ picked).First(count - picked.Len())
		picked |= (from &^ picked).First(count - picked.Len())
	}
	if r.shape.GpuMemory > 0 {
		for _, size := range m.kind.gpuSizes {
			take(usable & size.set)
		}
	}
	take(usable)
	return picked
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
