package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/timespec"
)

// request is the part of the selection that the controller makes.
func (s *settings) request(root bool) (*api.ListJobsRequest, error) {
	if s.script && len(s.filter.Jobs) == 0 {
		return nil, errors.New("--batch-script needs the jobs named, as in: sacct -B -j 12")
	}
	since, until, err := s.window()
	if err != nil {
		return nil, err
	}
	f := &s.filter
	if s.allUsers {
		f.Users = nil
	}
	f.Mine = !root && !s.allUsers && len(f.Users)+len(f.Jobs)+len(f.Nodes) == 0
	return &api.ListJobsRequest{
		Filter: f, Scope: api.ListJobsRequest_HISTORY, Since: since, Until: until,
		AllAttempts: s.duplicates, Parts: &api.Parts{Shape: len(s.features) > 0},
	}, nil
}

// window fills in the ends of the time window that were not given. They depend
// on whether jobs or states were named. Zero means no bound.
func (s *settings) window() (since, until int64, err error) {
	since, until = s.since, s.until
	named, byState := len(s.filter.Jobs) > 0, len(s.filter.States) > 0
	switch {
	case s.sinceGiven:
		if byState && until == 0 {
			until = max(since, 1)
		}
	case named:
	case byState:
		since = s.now.Unix()
	default:
		year, month, day := s.now.Date()
		since = time.Date(year, month, day, 0, 0, 0, 0, s.now.Location()).Unix()
	}
	if end := cmp.Or(until, s.now.Unix()); since > end {
		return 0, 0, fmt.Errorf("the start time %s is after the end time %s; give both --starttime and --endtime",
			timespec.Format(since), timespec.Format(end))
	}
	return since, until, nil
}

// keeps is the part of the selection that the controller has no filter for.
func (s *settings) keeps(j *job.Job) bool {
	if s.nodes != nil && !s.nodes.has(int64(j.Totals().GetNodes())) {
		return false
	}
	if s.cpus != nil && !s.cpus.has(int64(j.Totals().GetCpus())) {
		return false
	}
	if s.limitMin != 0 || s.limitMax != 0 {
		if limits := (span{s.limitMin, cmp.Or(s.limitMax, s.limitMin)}); !limits.has(j.TimeLimit()) {
			return false
		}
	}
	if len(s.reasons) > 0 && !slices.Contains(s.reasons, j.Reason) {
		return false
	}
	for _, feature := range s.features {
		asked := strings.FieldsFunc(j.Spec.Shape.GetConstraint(), func(r rune) bool { return strings.ContainsRune("&|,()[]* ", r) })
		if !slices.Contains(asked, feature) {
			return false
		}
	}
	return true
}

// span is a range of counts that includes both its ends.
type span struct{ low, high int64 }

func (s *span) has(n int64) bool { return s.low <= n && n <= s.high }

func parseSpan(text string) (*span, error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	} else if high == "" {
		high = strconv.Itoa(math.MaxInt32)
	}
	first, err1 := strconv.ParseUint(low, 10, 32)
	last, err2 := strconv.ParseUint(high, 10, 32)
	if err1 != nil || err2 != nil || first > last {
		return nil, fmt.Errorf("%.40q is not a count or a rising range; write it like 4 or 2-8", text)
	}
	return &span{int64(first), int64(last)}, nil
}

// addJobs reads a list of JOB[.STEP].
func (s *settings) addJobs(list string) error {
	if err := s.steps.Add(list); err != nil {
		return err
	}
	if len(s.steps.Jobs) == len(s.filter.Jobs) {
		return errors.New("no job is named; write a list like 12,13_4,14.batch")
	}
	s.filter.Jobs = s.steps.Jobs
	return nil
}
