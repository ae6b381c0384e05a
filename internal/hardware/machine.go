package hardware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"time"

	"quad/internal/cgroup"
	"quad/internal/gpu"
	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/pin"
)

// gpuSampling is the pause between readings of the GPUs that jobs hold.
const gpuSampling = 5 * time.Second

// Machine gives jobs the real CPUs and GPUs behind their shares. Only Watch may
// be called at the same time as another method.
type Machine struct {
	// Hardware is what was detected.
	Hardware *node.Hardware

	log          *slog.Logger
	cpus         *pin.Pool
	gpus         gpu.Inventory
	meter        *gpu.Meter
	hidesDevices bool
	grants       map[runKey]*Grant
}

type runKey struct {
	job     job.ID
	attempt uint32
}

func keyOf(run *job.Run) runKey { return runKey{run.Job, run.Attempt} }

func (k runKey) String() string { return fmt.Sprintf("%d.%d", k.job, k.attempt) }

// Open detects the machine for an agent with that spool folder and those
// cgroups, which may be none.
func Open(spool string, cgroups cgroup.Parent, log *slog.Logger) *Machine {
	smi := &gpu.SMI{}
	found, err := survey(smi)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		log.Warn("no GPUs were detected", "cause", err)
	}
	return &Machine{
		Hardware: found.hardware, log: log, cpus: pin.NewPool(found.cpus), gpus: found.gpus,
		meter:        gpu.NewMeter(smi, found.gpus, filepath.Join(spool, "gpu-use.json")),
		hidesDevices: len(found.gpus.Devices) > 0 && cgroups.HidesDevices(),
		grants:       map[runKey]*Grant{},
	}
}

// Grant holds hardware for a run's share of a node that is scheduled as
// declared. Previous is the last grant of the shepherd that will run it, if any.
// Asking again for the same run gives the same answer.
func (m *Machine) Grant(run *job.Run, declared *node.Hardware, share *job.Share, previous *Grant) *Grant {
	if grant := m.grants[keyOf(run)]; grant != nil {
		return grant
	}
	m.cpus.Declare(declared.GetCpus(), declared.GetThreadsPerCore())
	grant := &Grant{
		Cpus: m.cpus.Take(int(share.GetCpus()), previous.GetCpus()),
		Gpus: m.gpus.Access(declared.GetGpus(), share.GetGpus(), m.hidesDevices),
	}
	m.record(keyOf(run), grant)
	return grant
}

// Adopt holds what an earlier agent granted to a run that is still running.
func (m *Machine) Adopt(run *job.Run, grant *Grant) {
	if grant != nil && m.grants[keyOf(run)] == nil {
		m.cpus.Hold(grant.Cpus)
		m.record(keyOf(run), grant)
	}
}

func (m *Machine) record(key runKey, grant *Grant) {
	m.grants[key] = grant
	if len(grant.Gpus.GetGpus()) > 0 {
		m.meter.Begin(key.String(), grant.Gpus, time.Now())
	}
}

// Release takes back whatever a run holds, and adds its use of GPUs to its result.
func (m *Machine) Release(run *job.Run, result *job.Result) {
	key := keyOf(run)
	m.cpus.Release(m.grants[key].GetCpus())
	delete(m.grants, key)
	if len(m.gpus.Devices) == 0 {
		return
	}
	if use := m.meter.Use(key.String()); use != (gpu.Use{}) && result != nil {
		if result.Usage == nil {
			result.Usage = &job.Usage{}
		}
		result.Usage.GpuBusyMicros, result.Usage.GpuPeakBytes = uint64(use.Busy.Microseconds()), use.Peak
	}
	m.meter.End(key.String())
}

// Watch measures the jobs' use of GPUs until ctx is cancelled.
func (m *Machine) Watch(ctx context.Context) {
	for failing := false; len(m.gpus.Devices) > 0; {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(gpuSampling):
			err := m.meter.Sample(ctx, now)
			if err != nil && !failing && ctx.Err() == nil {
				m.log.Warn("the use of GPUs is not being measured", "cause", err)
			}
			failing = err != nil
		}
	}
}

// Close leaves the node's CPUs to the machine's other agents.
func (m *Machine) Close() { m.cpus.Close() }

// Limits is the confinement of a job that has this grant, which may be nil.
func (g *Grant) Limits(memory, processes uint64) cgroup.Limits {
	return cgroup.Limits{Memory: memory, Processes: processes, CPUs: pin.SetOf(g.GetCpus()), Denied: g.GetGpus().GetDenied()}
}
