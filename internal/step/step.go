// Package step lays a step's tasks out over its job's allocation. It is pure.
package step

import (
	"cmp"
	"slices"

	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/resource"
)

// MaxTasksPerNode is the most tasks that one step may have on one node.
const MaxTasksPerNode = 4096

// Place returns a step's shape with what it inherits filled in, and its shares.
// It refuses with NeverFits if the job could never hold the step, and with Busy
// if its running steps are in the way.
func Place(j *job.Job, running []*job.Step, asked *job.StepShape, gpuType func(node string, index uint32) string) (*job.StepShape, []*job.StepShare, error) {
	r, err := newRequest(j, cmp.Or(asked.CloneVT(), &job.StepShape{}), gpuType)
	if err != nil {
		return nil, nil, err
	}
	shares := r.place()
	if shares == nil {
		return nil, nil, r.neverFits(j)
	}
	if !r.Overlap && len(running) > 0 {
		r.subtract(running)
		if shares = r.place(); shares == nil {
			return nil, nil, refusal.New(refusal.Code_Busy, "Requested nodes are busy: other steps of job %s hold what this one needs", j.Label()).
				WithHint("to run steps side by side, give each --exact, or give this one --overlap")
		}
	}
	return r.StepShape, shares, nil
}

// request is a step's shape, and the nodes that it may use.
type request struct {
	*job.StepShape
	rooms []*room
	// asJob means that each node has the tasks that the job was laid out for.
	asJob bool
}

// room is what a job has left on one node.
type room struct {
	*job.Share
	required bool
	cpus     []uint32
	memory   uint64
	// gpus are those of the type asked for.
	gpus []uint32
}

func newRequest(j *job.Job, shape *job.StepShape, gpuType func(string, uint32) string) (*request, error) {
	r := &request{StepShape: shape}
	if err := r.chooseRooms(j, gpuType); err != nil {
		return nil, err
	}
	if r.MaxNodes == 0 {
		r.MaxNodes = r.MinNodes
	}
	if r.External {
		r.Overlap, r.Overcommit = true, true
	} else {
		r.inherit(j)
	}
	r.CpusPerTask, r.PlaneSize = max(r.CpusPerTask, 1), max(r.PlaneSize, 1)
	nodes := cmp.Or(min(r.MaxNodes, uint32(len(r.rooms))), r.MinNodes, uint32(len(r.rooms)))
	if r.Tasks == 0 {
		r.Tasks = uint32(min(uint64(nodes)*uint64(max(r.TasksPerNode, 1)), 1<<31))
	}
	if r.MinNodes == 0 {
		// Like its job, it spreads over all the nodes, unless it has too few tasks.
		r.MaxNodes = min(nodes, r.Tasks)
		if r.TasksPerNode > 0 {
			r.MaxNodes = min(r.MaxNodes, (r.Tasks-1)/r.TasksPerNode+1)
		}
		if r.MinNodes = 1; len(r.rooms) > 0 && r.rooms[len(r.rooms)-1].required {
			r.MinNodes = r.MaxNodes
		}
	}
	r.MinNodes, r.MaxNodes = min(r.MinNodes, r.Tasks), min(r.MaxNodes, r.Tasks)
	return r, nil
}

// inherit takes from the job what the step does not say.
func (r *request) inherit(j *job.Job) {
	from := j.Spec.Shape
	r.Overcommit = r.Overcommit || from.Overcommit
	r.CpusPerTask = cmp.Or(r.CpusPerTask, from.CpusPerTask)
	r.Exact = r.Exact || r.CpusPerTask > 0
	if !r.asksForGPUs() && !r.NoGpus {
		r.GpusPerTask = from.GpusPerTask
	}
	if r.Tasks > 0 || r.TasksPerNode > 0 {
		return
	}
	wholeJob := len(r.rooms) == len(j.Allocation.Shares) && (r.MinNodes == 0 || int(r.MaxNodes) >= len(r.rooms))
	switch {
	case wholeJob && r.CpusPerTask == from.CpusPerTask:
		r.Tasks, r.asJob = j.Allocation.Tasks(), true
	case from.TasksPerNode > 0:
		r.TasksPerNode = from.TasksPerNode
	case from.Tasks > 0:
		r.Tasks = from.Tasks
	}
}

func (r *request) asksForGPUs() bool { return r.Gpus > 0 || r.GpusPerNode > 0 || r.GpusPerTask > 0 }

// chooseRooms keeps the job's nodes that the step's lists allow.
func (r *request) chooseRooms(j *job.Job, gpuType func(string, uint32) string) error {
	required, err1 := nameSet(r.RequiredNodes)
	excluded, err2 := nameSet(r.ExcludedNodes)
	if err := cmp.Or(err1, err2); err != nil {
		return refusal.New(refusal.Code_Invalid, "%v", err)
	}
	// A list names all the nodes, unless more are asked for than it has.
	onlyListed := len(required) > 0 && int(r.MinNodes) <= len(required)
	for i, share := range j.Allocation.Shares {
		listed := required[share.Node]
		if excluded[share.Node] || uint32(i) < r.GetRelative() || (onlyListed && !listed) {
			continue
		}
		delete(required, share.Node)
		room := &room{Share: share, required: listed, memory: share.Memory, cpus: make([]uint32, share.Cpus)}
		for cpu := range room.cpus {
			room.cpus[cpu] = uint32(cpu)
		}
		room.gpus = slices.DeleteFunc(slices.Clone(share.Gpus), func(gpu uint32) bool { return r.GpuType != "" && gpuType(share.Node, gpu) != r.GpuType })
		r.rooms = append(r.rooms, room)
	}
	if len(required) > 0 {
		return refusal.New(refusal.Code_NeverFits, "Requested node configuration is not available: the step asks for %.80s, and job %s has %s",
			r.RequiredNodes, j.Label(), j.Allocation.NodeList())
	}
	return nil
}

func nameSet(list string) (map[string]bool, error) {
	names, err := hostlist.Expand(list)
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

// subtract takes from the rooms what other steps hold.
func (r *request) subtract(running []*job.Step) {
	rooms := make(map[string]*room, len(r.rooms))
	for _, room := range r.rooms {
		rooms[room.Node] = room
	}
	for _, s := range running {
		holdsGPUs := (&request{StepShape: s.Shape}).asksForGPUs()
		for _, share := range s.Shares {
			room := rooms[share.Node]
			if room == nil || share.Closed || s.Shape.Overlap {
				continue
			}
			room.cpus, room.memory = without(room.cpus, share.Cpus), room.memory-min(share.Memory, room.memory)
			if holdsGPUs {
				room.gpus = without(room.gpus, share.Gpus)
			}
		}
	}
}

func without(all, taken []uint32) []uint32 {
	return slices.DeleteFunc(all, func(n uint32) bool { return slices.Contains(taken, n) })
}

func (r *request) neverFits(j *job.Job) error {
	has := j.Totals()
	hint := "ask for less, or for a larger job"
	phrase := "Requested node configuration is not available"
	if uint64(r.Tasks)*uint64(r.CpusPerTask) > uint64(has.Cpus) && !r.Overcommit {
		phrase, hint = "More processors requested than permitted", "ask for fewer tasks, for a larger job, or for --overcommit"
	}
	asks := ""
	if r.MemoryBasis != job.MemoryBasis_MEMORY_UNSET {
		asks += ", with memory"
	}
	if r.asksForGPUs() {
		asks += ", with GPUs"
	}
	return refusal.New(refusal.Code_NeverFits, "%s: the step asks for %d tasks of %d CPUs on %d or more nodes%s, and job %s has %d CPUs, %s of memory and %d GPUs on %s",
		phrase, r.Tasks, r.CpusPerTask, r.MinNodes, asks, j.Label(), has.Cpus, resource.FormatMemory(has.Memory), has.Gpus, j.Allocation.NodeList()).WithHint("%s", hint)
}
