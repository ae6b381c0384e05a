package notify

import (
	"testing"
	"time"

	"quad/internal/cluster"
	"quad/internal/cluster/simtest"
)

func TestEachMarkOfTheTimeLimitIsToldOnce(t *testing.T) {
	c := simtest.New(t, "n1 cpus=1")
	id := c.Submit("user1", "-t 100 --mail-type=TIME_LIMIT_50,TIME_LIMIT_90")
	watched := watchlist{}
	watched.note(cluster.Event{Kind: cluster.JobStarted, Job: c.Jobs(id)[0]})
	for _, step := range []struct {
		minutes time.Duration
		want    string
	}{{49, ""}, {1, "has used 50% of its time limit"}, {35, ""}, {5, "has used 90% of its time limit"}, {5, ""}, {5, ""}} {
		c.Advance(step.minutes * time.Minute)
		got := ""
		for _, n := range watched.due(c.Core.View(), c.Now) {
			got += n.news
		}
		if got != step.want {
			t.Errorf("after %d s: got %q, want %q", c.Now-simtest.Epoch, got, step.want)
		}
	}
	if len(watched) != 0 {
		t.Error("the ended job is still watched")
	}
}

func TestRecipients(t *testing.T) {
	for given, want := range map[string]int{
		"user1": 1, "a@example.org, b": 2, "a@example.org\r\nRCPT TO:<b@example.org>": 0, "A <a@example.org>": 0, "a,b,c,d,e,f,g,h,i,j,k": 0,
	} {
		if to, err := recipients(given, "", "quad@example.edu"); len(to) != want || (err == nil) != (want > 0) {
			t.Errorf("%q: got %q, %v; want %d addresses", given, to, err, want)
		}
	}
}

func TestOneUsersFloodStopsOnlyTheirMail(t *testing.T) {
	var p postage
	now := time.Unix(simtest.Epoch, 0)
	if !p.spend(1, lettersPerHour, now) || p.spend(1, 1, now) || !p.spend(2, 1, now) || !p.spend(1, 1, now.Add(time.Hour)) {
		t.Error("the limit is not for each user and each hour")
	}
}
