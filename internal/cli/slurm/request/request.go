// Package request turns the options that ask for an allocation into a job
// request. It holds those that any submitting command takes; the options that
// only make sense for a script belong to sbatch.
//
// Apply each source of options in turn, the weakest first, and call NextSource
// between them. Then call Finish.
package request

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/submit"
	"quad/internal/job"
	"quad/internal/resource"
)

// Request is a submission in the making.
type Request struct {
	Submit *api.SubmitRequest
	// These four are parts of Submit.
	Spec    *job.Spec
	Shape   *job.Shape
	Launch  *job.Launch
	Details *job.Details

	// Clusters is the list that -M gave.
	Clusters string
	// Limits is the resource limits to pass on.
	Limits submit.Limits
	// Variables is NAME=value entries for the job's environment, which carry
	// options to its steps. Of two with one name, the later counts.
	Variables []string
	// Distribution and PlaneSize are how a step deals out its tasks.
	Distribution job.StepShape_Distribution
	PlaneSize    uint32

	source       int
	memory, cpus rivals

	gres, gpus, gpusPerNode, gpusPerSocket, gpusPerTask GPUs

	tasksPerCore uint32
	useMinNodes  bool
	// threadsHint is what --hint asks for, where no option gives a number.
	threadsHint uint32
}

// New returns a request for nothing in particular.
func New() *Request {
	spec := &job.Spec{Shape: &job.Shape{}, Launch: &job.Launch{}, Details: &job.Details{}}
	return &Request{
		Submit: &api.SubmitRequest{Spec: spec},
		Spec:   spec, Shape: spec.Shape, Launch: spec.Launch, Details: spec.Details,
		Limits: submit.DefaultLimits,
	}
}

// NextSource makes the options that follow outrank those so far.
func (r *Request) NextSource() { r.source++ }

// rivals tracks options of which a job can have only one. One from a stronger
// source replaces another, and two from the same source are a mistake.
type rivals struct {
	source        int
	chosen, rival string
}

func (c *rivals) choose(source int, name string) {
	if source != c.source {
		*c = rivals{source: source}
	}
	if name != c.chosen {
		c.chosen, c.rival = name, c.chosen
	}
}

func (c *rivals) check() error {
	if c.rival == "" {
		return nil
	}
	return fmt.Errorf("%s and %s are mutually exclusive; keep one of them", c.rival, c.chosen)
}

// Finish checks the options against one another, and settles what depends on
// several. It returns warnings for the user.
func (r *Request) Finish() (warnings []string, err error) {
	if err := cmp.Or(r.memory.check(), r.cpus.check(), r.settleGPUs()); err != nil {
		return nil, err
	}
	shape := r.Shape
	if shape.Tasks > 0 && shape.Tasks < shape.MinNodes {
		warnings = append(warnings, fmt.Sprintf("can't run %d processes on %d nodes, setting nnodes to %[1]d", shape.Tasks, shape.MinNodes))
		shape.MinNodes, shape.MaxNodes = shape.Tasks, shape.Tasks
	}
	// A count of tasks or GPUs already gets the fewest nodes that hold it.
	if r.useMinNodes && shape.Tasks == 0 && shape.Gpus == 0 {
		shape.MaxNodes = shape.MinNodes
	}
	if r.tasksPerCore == 1 && shape.CpusPerTask <= 1 {
		r.threadsHint = 1
	}
	shape.ThreadsPerCore = cmp.Or(shape.ThreadsPerCore, r.threadsHint)
	return warnings, nil
}

func (r *Request) settleGPUs() error {
	shape := r.Shape
	for _, gpus := range [...]GPUs{r.gres, r.gpus, r.gpusPerNode, r.gpusPerSocket, r.gpusPerTask} {
		if shape.GpuType = cmp.Or(shape.GpuType, gpus.Type); gpus.Type != "" && gpus.Type != shape.GpuType {
			return fmt.Errorf("the options ask for both %.40q and %.40q GPUs; name one type, or none for any", shape.GpuType, gpus.Type)
		}
	}
	onSockets := min(uint64(r.gpusPerSocket.Count)*uint64(shape.SocketsPerNode), MaxCount)
	shape.Gpus, shape.GpusPerTask = r.gpus.Count, r.gpusPerTask.Count
	shape.GpusPerNode = max(r.gres.Count, r.gpusPerNode.Count, uint32(onSockets))
	if shape.GpuMemory > 0 && shape.Gpus == 0 && shape.GpusPerNode == 0 && shape.GpusPerTask == 0 {
		shape.GpusPerNode = 1
	}
	switch {
	case r.gpusPerSocket.Count > 0 && shape.SocketsPerNode == 0:
		return errors.New("--gpus-per-socket needs --sockets-per-node; add it, or use --gpus-per-node")
	case shape.TasksPerGpu > 0 && shape.GpusPerTask > 0:
		return errors.New("--ntasks-per-gpu and --gpus-per-task are mutually exclusive; keep one of them")
	}
	return nil
}

func (r *Request) setMemory(name string, basis job.MemoryBasis, value string) (err error) {
	r.memory.choose(r.source, name)
	r.Shape.MemoryBasis = basis
	if r.Shape.Memory, err = resource.ParseMemory(value); err == nil && r.Shape.Memory == 0 {
		r.Shape.MemoryBasis = job.MemoryBasis_PER_NODE // zero of anything means all of the node's
	}
	return err
}

func (r *Request) passGPUs(variable string, field *GPUs, value string) (err error) {
	r.pass(variable, value)
	*field, err = ParseGPUs(value)
	return err
}

func (r *Request) setGPUMemory(value string) (err error) {
	if r.Shape.GpuMemory, err = resource.ParseMemory(value); err == nil && r.Shape.GpuMemory == 0 {
		err = errors.New("the size must be above zero, such as 20G; leave the option out for any GPU")
	}
	return err
}

func (r *Request) setCPUsPerTask(value string) error {
	r.cpus.choose(r.source, "--cpus-per-task")
	r.Shape.CpusPerGpu = 0
	return setCount(&r.Shape.CpusPerTask, value)
}

func (r *Request) setCPUsPerGPU(value string) error {
	r.cpus.choose(r.source, "--cpus-per-gpu")
	r.Shape.CpusPerTask = 0
	return setCount(&r.Shape.CpusPerGpu, value)
}

// setPerTask reads a list such as "cpu=4,gres/gpu:a100=1".
func (r *Request) setPerTask(list string) error {
	for _, item := range slurm.List(list) {
		var err error
		switch item = strings.Replace(item, "=", ":", 1); {
		case strings.HasPrefix(item, "cpu:"):
			err = r.setCPUsPerTask(item[len("cpu:"):])
		case strings.HasPrefix(item, "gres"):
			r.gpusPerTask, err = ParseGres(item)
		default:
			err = fmt.Errorf("%.40q cannot be had for each task; use cpu=COUNT or gres/gpu[:TYPE]=COUNT", item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setNodeInfo reads "SOCKETS[:CORES[:THREADS]]". Each is a minimum, or "*".
func (r *Request) setNodeInfo(value string) error {
	fields := []*uint32{&r.Shape.SocketsPerNode, &r.Shape.CoresPerSocket, &r.Shape.ThreadsPerCore}
	for i, part := range strings.SplitN(value, ":", len(fields)) {
		if least, _, _ := strings.Cut(part, "-"); least != "*" {
			if err := setCount(fields[i], least); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Request) setExclusive(value string) error {
	switch strings.ToLower(value) {
	case "", "exclusive":
		r.Shape.Sharing = job.Sharing_EXCLUSIVE
	case "user":
		r.Shape.Sharing = job.Sharing_SAME_USER
	case "oversubscribe":
		r.Shape.Sharing = job.Sharing_SHARED
	default:
		return fmt.Errorf("%.40q is not supported; use --exclusive alone, or --exclusive=user", value)
	}
	return nil
}

func (r *Request) setNice(value string) error {
	const most = math.MaxInt32 - 2
	n, err := strconv.ParseInt(cmp.Or(value, "100"), 10, 32)
	if err != nil || n < -most || n > most {
		return fmt.Errorf("%.40q is not a whole number from -%d to %[2]d", value, most)
	}
	r.Spec.Nice = int32(n)
	return nil
}

func (r *Request) setDependencies(value string) (err error) {
	r.pass("SLURM_JOB_DEPENDENCY", value)
	if r.Submit.Dependencies, err = job.ParseDependencies(value); err != nil {
		return err
	}
	if n := len(r.Submit.Dependencies.List); n > job.MaxDependencies {
		return fmt.Errorf("%d dependencies are over the limit of %d; depend on an array, or on a job that waits for the others", n, job.MaxDependencies)
	}
	return nil
}

// SetOpenMode reads what happens to an output file that exists.
func (r *Request) SetOpenMode(value string) error {
	switch strings.ToLower(value) {
	case "append", "a":
		r.Launch.OpenMode = job.OpenMode_APPEND
	case "truncate", "trunc", "t":
		r.Launch.OpenMode = job.OpenMode_TRUNCATE
	default:
		return fmt.Errorf("%.40q is neither append nor truncate", value)
	}
	r.pass("SLURM_OPEN_MODE", strings.ToLower(value[:1]))
	return nil
}
