// Package hindsight explains a job that has started: what is happening to it or
// why it ended, and what its measured usage says to request next time.
package hindsight

import (
	"fmt"
	"syscall"

	"quad/internal/hostlist"
	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// Findings says how an attempt that is not waiting stands, and then what it used.
func Findings(j *job.Job, now int64) []string {
	findings := []string{Fate(j, now)}
	if j.Allocation == nil {
		return findings
	}
	if j.Spec.Kind == job.Kind_BATCH && j.State != job.State_COMPLETED && j.State.Ended() {
		findings = append(findings, "its errors went to "+j.Stderr())
	}
	if wait := j.StartedAt - j.EligibleAt; j.EligibleAt != 0 && wait >= timespec.Minute {
		findings = append(findings, fmt.Sprintf("it waited %s for its turn", timespec.Short(wait)))
	}
	m := measure(j, now)
	if m.usage == nil {
		return findings
	}
	if m.elapsed > 0 {
		findings = append(findings, fmt.Sprintf("it kept %.1f CPUs busy, on average, of the %d that it had", m.busyCPUs(), m.held.Cpus))
	}
	if m.peak > 0 {
		findings = append(findings, fmt.Sprintf("its memory peaked at %s of the %s that it had on a node", resource.FormatBytes(m.peak), resource.FormatMemory(m.memory)))
	}
	if m.gpusMeasured() {
		findings = append(findings, fmt.Sprintf("it kept %.1f of its %d GPUs busy, and used up to %s of their memory",
			m.busyGPUs(), m.held.Gpus, resource.FormatBytes(m.usage.GpuPeakBytes)))
	}
	return findings
}

// Fate says what is happening to an attempt that is not waiting, or why it ended.
func Fate(j *job.Job, now int64) string {
	ran, nodes := timespec.Short(j.Elapsed(now)), j.Allocation.NodeList()
	switch j.State {
	case job.State_RUNNING:
		if due := j.DueAt(now); due != 0 {
			return fmt.Sprintf("it has run on %s for %s, and reaches its time limit at %s", nodes, ran, timespec.Format(due))
		}
		return fmt.Sprintf("it has run on %s for %s, and has no time limit", nodes, ran)
	case job.State_SUSPENDED:
		return fmt.Sprintf("an administrator suspended it at %s, after %s; that time does not count toward its limit", timespec.Format(j.SuspendedAt), ran)
	case job.State_COMPLETING:
		return fmt.Sprintf("it is ending%s, and waits for word from %s that its processes are gone", aside(j), openNodes(j))
	case job.State_COMPLETED:
		return fmt.Sprintf("it completed after %s on %s", ran, nodes)
	case job.State_TIMEOUT:
		return fmt.Sprintf("it was stopped at its time limit of %s", timespec.Short(j.TimeLimit()))
	case job.State_OUT_OF_MEMORY:
		return fmt.Sprintf("it ran out of memory after %s%s", ran, aside(j))
	case job.State_FAILED:
		return failure(j, ran)
	}
	if j.Allocation == nil {
		return "it ended before it could start" + aside(j)
	}
	return fmt.Sprintf("it was stopped after %s%s", ran, aside(j))
}

func aside(j *job.Job) string {
	if text := j.Explanation(); text != "" {
		return " (" + text + ")"
	}
	return ""
}

func openNodes(j *job.Job) string {
	var open []string
	closed := j.ClosedShares
	for i, share := range j.Allocation.Shares {
		if len(closed) > 0 && int(closed[0]) == i {
			closed = closed[1:]
		} else {
			open = append(open, share.Node)
		}
	}
	return hostlist.Fold(open)
}

// A shell exits with these when it cannot run a command, and with signalled plus
// the number of the signal that killed one.
const (
	notExecutable = 126
	notFound      = 127
	signalled     = 128
)

func failure(j *job.Job, ran string) string {
	status := j.Result.GetExitCode()
	exited := fmt.Sprintf("it exited with status %d after %s", status, ran)
	switch {
	case j.Reason == job.Reason_JobLaunchFailure:
		return "it could not be started" + aside(j)
	case j.Result.GetSignal() != 0:
		return fmt.Sprintf("it was killed by %s after %s", signalText(j.Result.Signal), ran)
	case status == notExecutable:
		return exited + ", as a shell does when a program may not be executed"
	case status == notFound:
		return exited + ", as a shell does when a command is not found"
	case status > signalled && status <= signalled+job.MaxSignal:
		return exited + ", as a shell does when a command is killed by " + signalText(status-signalled)
	}
	return exited + aside(j)
}

func signalText(number uint32) string {
	return fmt.Sprintf("signal %d (%s)", number, syscall.Signal(number))
}

// measures is what an attempt had, and what it was seen to use.
type measures struct {
	held    *job.Totals
	usage   *job.Usage
	elapsed int64
	// peak, in bytes, is the most that it can have used on one node at once, and
	// memory the most that it had on one.
	peak, memory uint64
	// cpus and tasks are the most that it had on one node.
	cpus, tasks uint32
}

func measure(j *job.Job, now int64) measures {
	m := measures{held: j.Totals(), usage: j.Usage().Plus(j.Sample), elapsed: j.Elapsed(now)}
	for _, share := range j.Allocation.Shares {
		m.memory, m.cpus, m.tasks = max(m.memory, share.Memory), max(m.cpus, share.Cpus), max(m.tasks, share.Tasks)
	}
	// A step's peak is that of its largest task.
	ofTasks := j.StepResults.GetUsage().GetPeakBytes() * uint64(max(m.tasks, 1))
	ofScript := j.Result.GetUsage().Plus(j.Sample).GetPeakBytes()
	m.peak = max(min(ofScript+ofTasks, m.memory<<20), m.usage.GetPeakBytes())
	return m
}

func (m measures) busyCPUs() float64 {
	return float64(m.usage.UserMicros+m.usage.SystemMicros) / 1e6 / float64(m.elapsed)
}

func (m measures) busyGPUs() float64 {
	return float64(m.usage.GpuBusyMicros) / 1e6 / float64(m.elapsed)
}

// gpusMeasured tells idle GPUs from those that a node cannot watch.
func (m measures) gpusMeasured() bool {
	return m.held.Gpus > 0 && m.elapsed > 0 && m.usage.GpuBusyMicros+m.usage.GpuPeakBytes > 0
}
