package sched

import (
	"maps"
	"math"
	"slices"

	"quad/internal/fairshare"
	"quad/internal/job"
	"quad/internal/limit"
	"quad/internal/refusal"
	"quad/internal/workspace"
)

// accounting is who has used what, and what their running jobs hold.
type accounting struct {
	ledger *fairshare.Ledger
	// chargedUntil is how far the usage that the ledger began with covers running jobs.
	chargedUntil  int64
	standings     *fairshare.Factors
	statement     *fairshare.Statement
	recalculateAt int64

	meter *limit.Meter
	// accountsOf holds the accounts by user ID.
	accountsOf map[uint32][]*account
	// pressed holds the gauges that have held a job back, with the lines that
	// have set some jobs or all aside until they fall.
	pressed map[*limit.Gauge][]*line

	// submitted counts the jobs that have not ended, and submittedUnder sums them by rule.
	submitted      map[limit.Holder]int
	submittedUnder map[string]int
}

func newAccounting(ledger *fairshare.Ledger, usage *workspace.Usage, now int64) accounting {
	ledger.Restore(usage, now)
	return accounting{
		ledger: ledger, chargedUntil: usage.GetAsOf(), standings: &fairshare.Factors{}, statement: ledger.Statement(now),
		meter: limit.NewMeter(ledger), accountsOf: map[uint32][]*account{}, pressed: map[*limit.Gauge][]*line{},
		submitted: map[limit.Holder]int{}, submittedUnder: map[string]int{},
	}
}

// account is the jobs that have the same user, workspace, QOS and limits.
type account struct {
	limit.Holder
	grant
	rules *limit.Rules
	// gauges has one for each of rules.Running.
	gauges []*limit.Gauge
	condos []*condo

	lines   []*line
	charges int
}

// grant is what the records say of an account, besides its limits.
type grant struct {
	// invalid is why its jobs may not start at all, if they may not.
	invalid job.Reason
	// payer is the member who is charged, or else the nearest workspace.
	payer       workspace.Association
	qos         string // empty if it does not exist
	usageFactor float64
	// unplanned says that its jobs hold no plans, and overtime that they may
	// pass a partition's time limit.
	unplanned, overtime bool
}

func (c *charter) grantOf(h limit.Holder) grant {
	q := c.tree.QOS(h.QOS)
	g := grant{
		invalid: c.invalidity(h), payer: h.Association, qos: q.GetName(), usageFactor: q.Factor(),
		unplanned: q.Has(workspace.QOS_NoReserve), overtime: q.Has(workspace.QOS_PartitionTimeLimit),
	}
	if c.tree.Member(g.payer) == nil {
		g.payer.User = ""
	}
	if c.tree.Workspace(g.payer.Workspace) == nil {
		g.payer.Workspace = workspace.Root
	}
	return g
}

// invalidity says whether a job's membership or QOS has gone since it was admitted.
func (c *charter) invalidity(h limit.Holder) job.Reason {
	switch {
	case !c.accounts:
	case c.Enforce.Associations && c.tree.Member(h.Association) == nil:
		return job.Reason_InvalidAccount
	case c.Enforce.QOS && c.tree.QOS(h.QOS) == nil:
		return job.Reason_InvalidQOS
	}
	return job.Reason_None
}

// accountOf returns the account of a job in a partition, which may be nil.
func (s *Scheduler) accountOf(spec *job.Spec, p *partition) *account {
	var h limit.Holder
	var uid uint32
	if s.personal {
		h, uid = holderOf(spec, p), spec.Uid
	}
	for _, a := range s.accountsOf[uid] {
		if a.Holder == h {
			return a
		}
	}
	a := &account{Holder: h, grant: s.grantOf(h), rules: s.limits.Rules(h), condos: s.condosOf(h.Association)}
	a.gauges = s.meter.Bind(a.rules, s.now)
	s.accountsOf[uid] = append(s.accountsOf[uid], a)
	return a
}

// charge is what a job counts for while it runs.
type charge struct {
	account *account
	demand  *limit.Demand
	due     int64
}

// bill starts to count a running job as from an instant, or with a sign of -1 stops.
func (s *Scheduler) bill(c *charge, sign int, from int64) {
	a := c.account
	if s.accounts {
		for resource, amount := range c.demand.All() {
			if amount *= float64(sign); resource != workspace.Wall {
				amount *= a.usageFactor
			}
			s.ledger.Charge(fairshare.Payer{Association: a.payer}, resource, amount, from, s.now)
			for _, qos := range slices.Compact([]string{a.qos, a.PartitionQOS}) {
				if qos != "" {
					s.ledger.Charge(fairshare.Payer{QOS: qos}, resource, amount, from, s.now)
				}
			}
		}
	}
	s.count(c, sign, from)
}

// count puts a charge on its gauges, or with a sign of -1 takes it off.
func (s *Scheduler) count(c *charge, sign int, from int64) {
	a := c.account
	a.charges += sign
	for i, g := range a.gauges {
		if s.meter.Add(g, &a.rules.Running[i], c.demand, sign, from, c.due, s.now); sign < 0 {
			s.ease(g)
		}
	}
}

// press notes that a gauge has held a job back.
func (s *Scheduler) press(g *limit.Gauge) {
	if _, ok := s.pressed[g]; !ok {
		s.pressed[g] = nil
	}
}

// ease follows a gauge's falling.
func (s *Scheduler) ease(g *limit.Gauge) {
	sleepers, ok := s.pressed[g]
	if !ok {
		return
	}
	delete(s.pressed, g)
	for _, n := range sleepers {
		n.classes.fill()
		if n.siftedAt = -1; n.sleepsOn == g {
			n.wake()
		}
	}
	for _, o := range s.pools {
		for _, q := range o.queues {
			q.reconsider()
		}
	}
}

// recalculate lets the order and the limits on minutes follow usage.
func (s *Scheduler) recalculate() {
	s.recalculateAt, s.statement = (s.now/s.CalcPeriod+1)*s.CalcPeriod, s.ledger.Statement(s.now)
	if s.Weights.FairShare > 0 {
		s.standings = s.ledger.Factors(s.now)
	}
	for _, o := range s.pools {
		for _, q := range o.queues {
			q.mostPoints = math.Inf(-1) // until its lines are given theirs
		}
	}
	s.dropAccounts(func(a *account) bool {
		a.lines = slices.DeleteFunc(a.lines, func(n *line) bool { return n.size == 0 })
		for _, n := range a.lines {
			n.setPoints(s.linePoints(n))
		}
		return len(a.lines) == 0 && a.charges == 0
	})
	for _, g := range s.meter.Tick(s.now) {
		s.ease(g)
	}
	if len(s.occurrences) > 0 { // a plan does not see room appear on the near side of a reservation
		for _, o := range s.pools {
			o.dropPlans()
		}
	}
	s.standing = nil
}

func (s *Scheduler) dropAccounts(unwanted func(*account) bool) {
	for uid, accounts := range s.accountsOf { // in any order, as each is judged alone
		s.accountsOf[uid] = slices.DeleteFunc(accounts, func(a *account) bool {
			drop := unwanted(a)
			if drop {
				s.meter.Unbind(a.gauges)
			}
			return drop
		})
	}
	maps.DeleteFunc(s.accountsOf, func(_ uint32, accounts []*account) bool { return len(accounts) == 0 })
}

// staleAccounts returns the accounts of which the records now say something else.
func (s *Scheduler) staleAccounts() map[*account]bool {
	stale := map[*account]bool{}
	for _, accounts := range s.accountsOf {
		for _, a := range accounts {
			if a.grant != s.grantOf(a.Holder) || !a.rules.Equal(s.limits.Rules(a.Holder)) || !slices.Equal(a.condos, s.condosOf(a.Association)) {
				stale[a] = true
			}
		}
	}
	return stale
}

// replaceAccounts moves running jobs off accounts that have none waiting.
func (s *Scheduler) replaceAccounts(stale map[*account]bool) {
	var moved []*runner
	for _, r := range s.running {
		if stale[r.charge.account] {
			s.bill(&r.charge, -1, s.now)
			moved = append(moved, r)
		}
	}
	s.dropAccounts(func(a *account) bool { return stale[a] })
	for _, r := range moved {
		r.charge.account = s.accountOf(r.job.Spec, s.partitionNamed[r.job.Allocation.Partition])
		s.bill(&r.charge, 1, s.now)
	}
	s.meter.Reload(s.now)
	s.recountSubmitted()
}

// Usage returns what has been used up to the present, at a cost that grows with
// the number of members. Store it now and then.
func (s *Scheduler) Usage() *workspace.Usage { return s.ledger.Statement(s.now).Usage() }

// SetUsage replaces the usage, as when an administrator resets some of it.
func (s *Scheduler) SetUsage(usage *workspace.Usage) {
	s.ledger.Restore(usage, s.now)
	s.meter.Reload(s.now)
	s.recalculate()
}

// submitterOf returns the holder whose limits on submitted jobs a spec comes under.
func (s *site) submitterOf(spec *job.Spec) limit.Holder {
	if len(spec.Partitions) == 0 {
		return holderOf(spec, nil)
	}
	return holderOf(spec, s.partitionNamed[spec.Partitions[0]])
}

// Track follows every job that has not ended, eligible or not, for the limits on
// submitted jobs. Old is nil for a new record, and j for one that has gone.
func (s *Scheduler) Track(old, j *job.Job) {
	if old != nil && j != nil && old.Spec == j.Spec {
		s.submit(s.submitterOf(j.Spec), j.Count()-old.Count())
		return
	}
	if old != nil {
		s.submit(s.submitterOf(old.Spec), -old.Count())
	}
	if j != nil {
		s.submit(s.submitterOf(j.Spec), j.Count())
	}
}

func (s *Scheduler) submit(h limit.Holder, jobs int) {
	if jobs == 0 {
		return
	}
	if s.submitted[h] += jobs; s.submitted[h] == 0 {
		delete(s.submitted, h)
	}
	for _, r := range s.limits.Rules(h).Submitted {
		s.submittedUnder[r.Name] += jobs
	}
}

func (s *Scheduler) recountSubmitted() {
	counts := s.submitted
	s.submitted, s.submittedUnder = map[limit.Holder]int{}, map[string]int{}
	for h, jobs := range counts {
		s.submit(h, jobs)
	}
}

// AdmitCount refuses so many more jobs of an admitted spec if they would pass a
// limit on submitted jobs. Old is the spec that they leave, or nil if they are new.
func (s *Scheduler) AdmitCount(old, spec *job.Spec, count int) error {
	var counted []limit.Rule
	if old != nil {
		counted = s.limits.Rules(s.submitterOf(old)).Submitted
	}
	for _, r := range s.limits.Rules(s.submitterOf(spec)).Submitted {
		used := float64(s.submittedUnder[r.Name])
		if !r.Allows(used, float64(count)) && !slices.ContainsFunc(counted, func(c limit.Rule) bool { return c.Name == r.Name }) {
			return overLimit(refusal.Code_QueueFull, &r, used, float64(count)).WithHint("submit fewer, or again when some have ended")
		}
	}
	return nil
}

func overLimit(code refusal.Code, r *limit.Rule, used, take float64) *refusal.Refusal {
	return refusal.New(code, "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits): %s: %s",
		r.Reason(), r.Describe(used, take))
}
