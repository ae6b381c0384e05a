package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/timespec"
	"quad/internal/why"
	"quad/internal/workspace"
)

// rank is a job's place in the order, as a job of one queue.
type rank struct {
	tier int64
	// score is the job's priority, less the points for age that every job gains
	// as the clock runs. So time alone moves no job past another.
	score      float64
	family, id job.ID
	// choice is twice the place of the queue among the job's own.
	choice int
}

// The ranks before and after every job's.
var (
	firstRank = rank{tier: math.MaxInt64}
	lastRank  = rank{tier: math.MinInt64}
)

func (a rank) before(b rank) bool {
	switch {
	case a.tier != b.tier:
		return a.tier > b.tier
	case a.score != b.score:
		return a.score > b.score
	case a.family != b.family:
		return a.family < b.family
	case a.id != b.id:
		return a.id < b.id
	}
	return a.choice < b.choice
}

func (a rank) compare(b rank) int {
	switch {
	case a.before(b):
		return -1
	case b.before(a):
		return 1
	}
	return 0
}

// next returns a rank between a job's and any that follows it.
func (a rank) next() rank {
	a.choice++
	return a
}

// charter is the policy and the records, worked out. It never changes.
type charter struct {
	Policy
	cfg  Config
	tree *workspace.Tree
	// limits is nil unless they are enforced.
	limits *limit.Book

	// accounts says that the site keeps any, and personal that it matters whose
	// a job is. Otherwise all jobs share one line.
	accounts, personal bool
	// periodic says that recalculate has work to do.
	periodic bool
	// gambles says that plans may rest on predictions, as no guarantee could suffer.
	gambles bool
	// banded says that priorities show the tier, as no weights have been chosen.
	banded bool
	// ageRate is the points that a job gains each second.
	ageRate float64
	// The values at which factors are 1.
	topQOS, topAssociation, topPartition, cpus float64
}

func newCharter(cfg Config) *charter {
	tree := cfg.Tree
	cfg.Usage, cfg.Model = nil, nil
	c := &charter{Policy: cfg.Policy, cfg: cfg, tree: tree, banded: cfg.Policy.Weights == Weights{}}
	c.Order, c.Zone = cmp.Or(c.Order, FairShare), cmp.Or(c.Zone, time.UTC)
	c.MaxAge, c.HalfLife = cmp.Or(c.MaxAge, DefaultMaxAge), cmp.Or(c.HalfLife, DefaultHalfLife)
	c.CalcPeriod, c.Promise, c.Depth = cmp.Or(c.CalcPeriod, DefaultCalcPeriod), cmp.Or(c.Promise, DefaultPromise), max(c.Depth, 1)

	c.accounts = c.Enforce.Associations || len(tree.Condos) > 0 ||
		!(&workspace.Records{Workspaces: tree.Workspaces, Users: tree.Users, Qos: tree.Qos}).EqualVT(initialTree.Records)
	c.personal = c.accounts || c.Order == Responsive
	c.gambles = c.Order == Responsive && len(tree.Condos)+len(tree.Reservations) == 0
	c.periodic = c.accounts || len(tree.Reservations) > 0 || c.Weights.Age > 0
	if c.Enforce.Limits && c.accounts {
		c.limits = limit.NewBook(tree)
	}
	if c.banded && c.accounts {
		c.Weights = DefaultWeights
	}
	switch c.Order {
	case Easy:
		c.Weights, c.Depth = Weights{}, 1
	case Responsive:
		c.Weights.Age = 0
	}
	c.ageRate = float64(c.Weights.Age) / float64(c.MaxAge)
	c.findTops()
	return c
}

func (c *charter) findTops() {
	c.topQOS, c.topAssociation, c.topPartition, c.cpus = 1, 1, 1, 0
	for _, q := range c.tree.Qos {
		c.topQOS = max(c.topQOS, float64(q.Priority))
	}
	for _, w := range c.tree.Workspaces {
		c.topAssociation = max(c.topAssociation, float64(w.Terms.GetPriority()))
		for _, m := range w.Members {
			c.topAssociation = max(c.topAssociation, float64(m.Terms.GetPriority()))
		}
	}
	for _, p := range c.cfg.Partitions {
		c.topPartition = max(c.topPartition, float64(p.PriorityFactor))
	}
	for _, n := range c.cfg.Nodes {
		c.cpus += float64(n.Hardware.GetCpus())
	}
}

// limitFor returns the time limit that a job has in a partition, and whether
// that is long enough for it.
func (c *charter) limitFor(p *partition, spec *job.Spec) (limit int64, ok bool) {
	asked, most := cmp.Or(spec.TimeLimit, timespec.Unlimited), p.maxTime()
	if asked > most && c.tree.QOS(spec.Qos).Has(workspace.QOS_PartitionTimeLimit) {
		return asked, true
	}
	return min(asked, most), cmp.Or(spec.Shape.GetTimeMin(), asked) <= most
}

// eligibleSince is when a job began to wait for the scheduler.
func eligibleSince(j *job.Job) int64 { return cmp.Or(j.EligibleAt, j.SubmittedAt) }

func (c *charter) sizeFactor(spec *job.Spec) float64 {
	return (float64(spec.Totals.GetCpus())/max(c.cpus, 1) + float64(spec.Totals.GetNodes())/float64(max(len(c.cfg.Nodes), 1))) / 2
}

func (c *charter) partitionFactor(p *partition) float64 {
	return float64(max(p.PriorityFactor, 1)) / c.topPartition
}

func (c *charter) qosFactor(h limit.Holder) float64 {
	return float64(c.tree.QOS(h.QOS).GetPriority()) / c.topQOS
}

func (c *charter) associationFactor(a workspace.Association) float64 {
	if c.Weights.Association == 0 {
		return 0
	}
	return float64(c.tree.Terms(a).GetPriority()) / c.topAssociation
}

// ownPoints is the part of a score that differs among the jobs of a line.
func (c *charter) ownPoints(j *job.Job) float64 {
	switch {
	case j.Spec.Priority > 0:
		return float64(j.Spec.Priority)
	case c.Order == Easy:
		return 0
	}
	return float64(c.Weights.JobSize)*c.sizeFactor(j.Spec) - float64(j.Spec.Nice) - c.ageRate*float64(eligibleSince(j))
}

// linePoints is the part of a score that the jobs of a line share.
func (s *Scheduler) linePoints(n *line) float64 {
	p, h, w := n.queue.partition, n.account.Holder, s.Weights
	switch {
	case n.queue.condo != nil:
		return 0
	case n.fixed:
		return -s.ageRate * float64(s.now)
	}
	return s.band(s.site, p) + float64(w.Partition)*s.partitionFactor(p) + float64(w.QOS)*s.qosFactor(h) +
		float64(w.Association)*s.associationFactor(h.Association) + float64(w.FairShare)*s.standings.Of(h.Association)
}

// tierBand is the range of priorities that one tier spans, with nice 0 halfway.
const tierBand = 2_000_000

// band is what a partition's tier adds to priorities, so that they follow the order.
func (c *charter) band(s *site, p *partition) float64 {
	if !c.banded {
		return 0
	}
	band := min(tierBand, math.MaxUint32/int64(len(s.tiers)+1))
	return float64(int64(slices.Index(s.tiers, p.Tier))*band + band/2)
}

// Weights returns the weights in force.
func (st *Standing) Weights() Weights { return st.charter.Weights }

// Factors returns a waiting job's priority in each of its partitions.
func (st *Standing) Factors(j *job.Job) []*why.Factors {
	var all []*why.Factors
	for _, name := range j.Spec.Partitions {
		if p := st.site.partitionNamed[name]; p != nil {
			terms, f := st.terms(j, p), &why.Factors{Partition: name}
			f.Age, f.Association, f.FairShare, f.JobSize, f.PartitionTerm, f.Qos = &terms[0], &terms[1], &terms[2], &terms[3], &terms[4], &terms[5]
			f.Priority, f.Site, f.Nice = st.sum(j, p, &terms)
			all = append(all, f)
		}
	}
	return all
}

// Priority returns a positive number that, within a tier, never rises along the
// order. Jobs with the same one go by age.
func (st *Standing) Priority(j *job.Job) uint32 {
	highest := uint32(1)
	for _, name := range j.Spec.Partitions {
		if p := st.site.partitionNamed[name]; p != nil {
			terms := st.terms(j, p)
			priority, _, _ := st.sum(j, p, &terms)
			highest = max(highest, priority)
		}
	}
	return highest
}

// terms returns the weighted factors, in the order of why.Factors.
func (st *Standing) terms(j *job.Job, p *partition) [6]why.Term {
	c, w, h := st.charter, st.charter.Weights, holderOf(j.Spec, p)
	if j.Spec.Priority > 0 || w == (Weights{}) {
		return [6]why.Term{}
	}
	var age float64
	if j.EligibleAt != 0 {
		age = float64(max(st.now-j.EligibleAt, 0)) / float64(c.MaxAge)
	}
	return [...]why.Term{
		{Factor: age, Weight: w.Age},
		{Factor: c.associationFactor(h.Association), Weight: w.Association},
		{Factor: st.standings.Of(h.Association), Weight: w.FairShare},
		{Factor: c.sizeFactor(j.Spec), Weight: w.JobSize},
		{Factor: c.partitionFactor(p), Weight: w.Partition},
		{Factor: c.qosFactor(h), Weight: w.QOS},
	}
}

func (st *Standing) sum(j *job.Job, p *partition, terms *[6]why.Term) (priority uint32, site int64, nice int32) {
	if fixed := j.Spec.Priority; fixed > 0 {
		return fixed, int64(fixed), 0
	}
	site = int64(st.charter.band(st.site, p))
	if st.charter.Order == Responsive && j.State == job.State_PENDING {
		site += int64(st.model.Judge(predictionOf(j), p.cpus, st.now).Boost)
	}
	if st.charter.Order != Easy {
		nice = j.Spec.Nice
	}
	points := float64(site - int64(nice))
	for i := range terms {
		points += terms[i].Points()
	}
	return uint32(min(max(points, 1), math.MaxUint32)), site, nice
}
