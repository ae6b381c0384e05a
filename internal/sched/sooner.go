package sched

import (
	"cmp"
	"slices"
	"strconv"

	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
	"quad/internal/why"
)

const (
	// adviceWork bounds the jobs and nodes that all the forecasts behind one
	// answer may set up and play through. Advice that is not found by then is not given.
	adviceWork = 1_500_000
	// narrowings is how often the search for the smallest sacrifice halves its range.
	narrowings = 10
)

// adviser finds the changes that would start a job sooner, by forecasting each.
type adviser struct {
	// judge admits each changed request.
	judge           *Scheduler
	cfg             Config
	running, others []*job.Job
	job             *job.Job
	work            int
}

// newAdviser leaves out the jobs that are too far back for a forecast to reach.
func newAdviser(s *Scheduler, cfg Config, running, others []*job.Job, j *job.Job) *adviser {
	if len(others) > MaxForecastStarts {
		type ranked struct {
			job  *job.Job
			rank rank
		}
		list := make([]ranked, 0, len(others))
		for _, other := range others {
			if w := s.queued[other.Id]; w != nil && len(w.spots) > 0 {
				at := w.spots[0]
				list = append(list, ranked{other, at.lane.rankOf(at.ticket)})
			}
		}
		slices.SortFunc(list, func(a, b ranked) int { return a.rank.compare(b.rank) })
		others = nil
		for _, r := range list[:min(len(list), 2*MaxForecastStarts)] {
			others = append(others, r.job)
		}
	}
	return &adviser{judge: s, cfg: cfg, running: running, others: others, job: j}
}

// estimate forecasts the job's start if it had another spec.
func (a *adviser) estimate(spec *job.Spec) Estimate { return a.estimateBy(spec, never) }

// estimateBy is estimate, but gives up once an instant has passed.
func (a *adviser) estimateBy(spec *job.Spec, latest int64) Estimate {
	j := new(*a.job)
	j.Spec = spec
	f := newForecast(a.cfg, a.running, append(slices.Clip(a.others), j), a.judge.now)
	f.playUntil(func() bool { return f.started[j.Id] > 0 || f.now > latest })
	a.work += len(a.running) + len(a.others) + len(a.cfg.Nodes) + 10*f.starts + f.work
	return f.estimates[j.Id]
}

// try returns the advice to make a change if that starts the job by an instant, or nil.
func (a *adviser) try(options string, change func(*job.Spec), latest int64) *why.Advice {
	spec := new(*a.job.Spec)
	spec.Shape = cmp.Or(spec.Shape.CloneVT(), &job.Shape{})
	change(spec)
	if _, err := a.judge.Admit(spec); err != nil || a.work > adviceWork {
		return nil
	}
	if at := a.estimateBy(spec, latest).At; at != 0 && at <= latest {
		return &why.Advice{Options: options, TimeLimit: spec.TimeLimit, Partitions: spec.Partitions, Shape: spec.Shape, Start: at}
	}
	return nil
}

// advise returns the changes that beat the expected start, which is zero if unknown.
func (a *adviser) advise(expected int64) []*why.Advice {
	if expected == a.judge.now {
		return nil
	}
	latest := cmp.Or(expected, never) - 1
	var advice []*why.Advice
	for _, k := range knobsOf(a.job.Spec) {
		advice = append(advice, a.turn(k, latest))
	}
	for _, p := range a.judge.partitions[:min(len(a.judge.partitions), maxAlternatives)] {
		if !p.Hidden && len(p.AllowGroups) == 0 && !slices.Contains(a.job.Spec.Partitions, p.Name) {
			advice = append(advice, a.try("--partition="+p.Name, func(spec *job.Spec) { spec.Partitions = []string{p.Name} }, latest))
		}
	}
	advice = slices.DeleteFunc(advice, func(found *why.Advice) bool { return found == nil })
	slices.SortStableFunc(advice, func(a, b *why.Advice) int { return cmp.Compare(a.Start, b.Start) })
	return advice
}

// knob is a figure of a request that a user could turn down, in whole steps.
type knob struct {
	// steps is one fewer than would cover what was asked for.
	steps int64
	// floor is the least worth suggesting to a job that can start as it is.
	floor   int64
	options func(steps int64) string
	set     func(spec *job.Spec, steps int64)
}

// turn returns the highest setting that starts the job as soon as the lowest does.
func (a *adviser) turn(k knob, latest int64) *why.Advice {
	at := func(steps, latest int64) *why.Advice {
		return a.try(k.options(steps), func(spec *job.Spec) { k.set(spec, steps) }, latest)
	}
	low, high := max(k.floor, 1), k.steps
	if latest == never-1 {
		low = 1
	}
	if low > high {
		return nil
	}
	best := at(low, latest)
	for i := 0; best != nil && low < high && i < narrowings; i++ {
		middle := (low + high + 1) / 2
		if found := at(middle, best.Start); found != nil {
			best, low = found, middle
		} else {
			high = middle - 1
		}
	}
	return best
}

// longestAdvised is where advice starts for a job with no time limit.
const longestAdvised = 14 * 24 * 3600

func knobsOf(spec *job.Spec) []knob {
	// The step is the finest that the narrowings can tell apart.
	limit, step := min(cmp.Or(spec.TimeLimit, timespec.Unlimited), longestAdvised), int64(timespec.Minute)
	for _, coarser := range []int64{5, 30} {
		if limit/step > 1<<narrowings {
			step = coarser * timespec.Minute
		}
	}
	knobs := []knob{{
		steps: (limit - 1) / step, floor: min(limit/16, 3600) / step,
		options: func(n int64) string { return "--time=" + timespec.Long(n*step) },
		set:     func(s *job.Spec, n int64) { s.TimeLimit = n * step },
	}}
	shape := cmp.Or(spec.Shape, &job.Shape{})
	if memory, unit := int64(shape.Memory), int64(100); memory > 0 {
		if memory >= 8<<10 {
			unit = 1 << 10
		}
		knobs = append(knobs, knob{
			steps: (memory - 1) / unit, floor: memory / 4 / unit,
			options: func(n int64) string { return memoryOption(shape) + "=" + resource.FormatMemory(uint64(n*unit)) },
			set:     func(s *job.Spec, n int64) { s.Shape.Memory = uint64(n * unit) },
		})
	}
	for _, c := range counts[:scalingCounts] {
		asked := int64(*c.in(shape))
		knobs = append(knobs, knob{
			steps: asked - 1, floor: asked / 4,
			options: func(n int64) string { return c.option + "=" + strconv.FormatInt(n, 10) },
			set: func(s *job.Spec, n int64) {
				if *c.in(s.Shape) = uint32(n); c.in(s.Shape) == &s.Shape.MinNodes {
					s.Shape.MaxNodes = uint32(n)
				}
			},
		})
	}
	if shape.Sharing == job.Sharing_EXCLUSIVE {
		knobs = append(knobs, knob{
			steps: 1, options: func(int64) string { return "no --exclusive" },
			set: func(s *job.Spec, _ int64) { s.Shape.Sharing = job.Sharing_SHARED },
		})
	}
	return knobs
}
