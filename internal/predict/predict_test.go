package predict

import "testing"

const (
	hour = 3600
	cpus = 1000
)

func TestUserWhoseJobsEndSoonIsFavoured(t *testing.T) {
	var m Model
	quick, slow := Job{User: 1, Width: 100, Limit: 10 * hour}, Job{User: 2, Width: 100, Limit: 10 * hour}
	before := m.Snapshot()
	m.Learn(quick, 600)
	m.Learn(slow, 9*hour)
	if m.Judge(quick, cpus, 0).Boost <= m.Judge(slow, cpus, 0).Boost {
		t.Error("the history made no difference")
	}
	if before.Judge(quick, cpus, 0) != before.Judge(slow, cpus, 0) {
		t.Error("a snapshot learned what came after it")
	}
}

func TestOverdueJobGoesBeforeAllButExpressJobs(t *testing.T) {
	var m Model
	wide := Job{Width: cpus, Limit: 100 * hour}
	now := m.Judge(wide, cpus, 0).ReviewAt
	if now != mostPatience+1 || m.Judge(wide, cpus, now-1).Overdue {
		t.Fatalf("it falls due at %d", now)
	}
	late := m.Judge(wide, cpus, now)
	small, tiny := m.Judge(Job{Width: 10, Limit: hour, Since: now}, cpus, now), m.Judge(Job{Width: 1, Limit: 60, Since: now}, cpus, now)
	if !late.Overdue || late.Boost <= small.Boost || late.Boost >= tiny.Boost {
		t.Errorf("overdue %+v, small %+v, express %+v", late, small, tiny)
	}
}

func TestSiteOfShortJobsIsLessPatient(t *testing.T) {
	var m Model
	m.Learn(Job{Width: 1, Limit: hour}, 60)
	if at := m.Judge(Job{Width: cpus, Limit: 60}, cpus, 0).ReviewAt; at != 3*hour+1 {
		t.Errorf("it falls due at %d", at)
	}
}
