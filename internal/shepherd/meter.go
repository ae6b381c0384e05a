package shepherd

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
)

const (
	// firstSample is how old a run is when it is first measured, and firstReport
	// when the controller is first told.
	firstSample = 100 * time.Millisecond
	firstReport = 500 * time.Millisecond
	// The longest pause between samples. Without a cgroup they are what enforces
	// the memory limit.
	confinedSampling   = 5 * time.Second
	unconfinedSampling = time.Second
)

// meter is what a run has used.
type meter struct {
	// usage counts the processes that have been reaped.
	usage job.Usage
	// largest is the peak of the largest process, and sampled that of the whole
	// script or of the largest task.
	largest, sampled uint64
	sampleAt         time.Time
	// oomKills counts the processes that the shepherd killed, when they had oomPeak.
	oomKills, oomPeak uint64
}

// charge adds what a reaped process used, with the children that it reaped.
func (m *meter) charge(used *unix.Rusage) {
	const blockBytes = 512
	m.usage.UserMicros += uint64(used.Utime.Nano() / 1000)
	m.usage.SystemMicros += uint64(used.Stime.Nano() / 1000)
	m.usage.ReadBytes += uint64(used.Inblock) * blockBytes
	m.usage.WrittenBytes += uint64(used.Oublock) * blockBytes
	m.largest = max(m.largest, uint64(used.Maxrss)<<10)
}

// sample measures the run, often at first and then less so.
func (s *shepherd) sample(now time.Time) {
	r := s.run
	age, longest := now.Sub(r.clockStart), confinedSampling
	if r.group == nil {
		longest = unconfinedSampling
	}
	if r.sampleAt = now.Add(min(max(age/2, firstSample), longest)); r.Hold {
		r.limitSteps(0)
		return
	}
	usage, sizes, total := r.usage, map[int]uint64{}, uint64(0)
	for _, pid := range s.processes() {
		stat := statOf(pid)
		if r.group == nil {
			stat.resident = proportional(pid)
		}
		usage.UserMicros, usage.SystemMicros = usage.UserMicros+stat.userMicros, usage.SystemMicros+stat.systemMicros
		sizes[pid], total = stat.resident, total+stat.resident
	}
	if r.group != nil {
		// The sum counts shared pages more than once, and the cgroup counts the steps.
		total = min(total, r.group.Resident())
	} else {
		r.limitSteps(total)
		r.limitMemory(sizes, total)
		r.leader.say(&Update{Resident: total})
	}
	if r.step != nil && len(r.step.tasks) > 1 {
		total = min(total, r.step.largestTask(sizes))
	}
	r.sampled = max(r.sampled, total)
	if usage.PeakBytes = r.sampled; age >= firstReport {
		s.tell(&Update{Sample: &api.Sample{Run: s.ledger.Running, Usage: &usage}})
	}
}

// limitMemory does as the kernel would in a cgroup: it kills the largest
// processes, which usually spares the shell that started them.
func (r *run) limitMemory(sizes map[int]uint64, total uint64) {
	limit := r.memoryLimit()
	if limit == 0 || total <= limit {
		return
	}
	r.oomPeak = max(r.oomPeak, total)
	pids := slices.SortedFunc(maps.Keys(sizes), func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	for ; total > limit; pids = pids[1:] {
		signalAll(pids[:1], unix.SIGKILL)
		total -= sizes[pids[0]]
		r.oomKills++
	}
}

// limitSteps ends the largest step of a job that has no cgroup, if only together
// with the others and the script is it over the limit.
func (r *run) limitSteps(total uint64) {
	if len(r.tethers) == 0 {
		return
	}
	own, limit := total, r.memoryLimit()
	for _, tether := range r.tethers {
		total += tether.resident
	}
	largest := slices.MaxFunc(r.tethers, func(a, b *peer) int { return cmp.Compare(a.resident, b.resident) })
	if limit > 0 && total > limit && max(own, largest.resident) <= limit {
		largest.resident = 0
		largest.say(&Lead{Stop: r.outOfMemory(1, total)})
	}
}

// largestTask is the memory of the task that has the most, with its descendants.
func (st *step) largestTask(sizes map[int]uint64) (largest uint64) {
	children := currentFamily()
	for pid := range st.byPID {
		var size uint64
		for _, member := range children.lineage([]int{pid}) {
			size += sizes[member]
		}
		largest = max(largest, size)
	}
	return largest
}
