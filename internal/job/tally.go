package job

// Tally remembers how a job ended, or how each ended task of an array did, in
// two bytes a task. The zero value is empty.
type Tally struct {
	// outcomes has, at each task's index, zero if it has not ended, and else its
	// exit status plus one.
	outcomes []uint16
	// statuses counts the tasks by their exit status.
	statuses map[uint32]uint32
	// IsArray is false for a single job, whose outcome stands at index zero.
	IsArray bool
	// LastStart is when the last of them started, or was cancelled.
	LastStart int64
}

const maxStatus = 255

// Add records an ended job or its ended tasks.
func (t *Tally) Add(j *Job) {
	if t.statuses == nil {
		t.statuses = map[uint32]uint32{}
	}
	t.IsArray = j.ArrayId != 0
	if j.StartedAt != 0 {
		t.LastStart = max(t.LastStart, j.StartedAt)
	} else {
		t.LastStart = max(t.LastStart, j.EndedAt)
	}
	status := min(j.ExitStatus(), maxStatus)
	t.statuses[status] += uint32(j.Count())
	tasks := j.Tasks()
	if short := int(tasks.Last()) + 1 - len(t.outcomes); short > 0 {
		t.outcomes = append(t.outcomes, make([]uint16, short)...)
	}
	for index := range tasks.All() {
		t.outcomes[index] = uint16(status) + 1
	}
}

// Remove forgets a task that is to run again.
func (t *Tally) Remove(index uint32) {
	if status, ended := t.Status(index); ended {
		t.outcomes[index] = 0
		t.statuses[status]--
	}
}

// Status is one task's exit status, if it has ended.
func (t *Tally) Status(index uint32) (status uint32, ended bool) {
	if int(index) >= len(t.outcomes) || t.outcomes[index] == 0 {
		return 0, false
	}
	return uint32(t.outcomes[index]) - 1, true
}

// Progress sums up those of the tasks that have ended; nil means all.
func (t *Tally) Progress(tasks *Indexes) *Progress {
	p := &Progress{}
	add := func(status, count uint32) {
		p.Total += count
		p.Ended += count
		if status != 0 && count > 0 {
			p.Failed += count
			p.ExitStatus = max(p.ExitStatus, status)
		}
	}
	if tasks == nil {
		for status, count := range t.statuses {
			add(status, count)
		}
	}
	for index := range tasks.All() {
		if status, ended := t.Status(index); ended && t.IsArray {
			add(status, 1)
		}
	}
	return p
}

// Tasks is the array indexes that the record stands for; outside an array, zero.
func (j *Job) Tasks() *Indexes {
	if j.WaitingTasks != nil {
		return j.WaitingTasks
	}
	return Index(j.ArrayTask)
}
