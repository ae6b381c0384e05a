// Package limit turns the limits of workspaces, members and QOS into flat rules,
// and meters what running jobs hold against them.
package limit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"quad/internal/fairshare"
	"quad/internal/workspace"
)

// Holder is all that decides which limits a job comes under.
type Holder struct {
	workspace.Association
	QOS, PartitionQOS string
}

// scope is whose limit a rule is.
type scope int

const (
	associationTotal scope = iota
	associationEach
	qosTotal
	qosEachJob
	qosEachUser
	qosEachWorkspace
)

// measure is what a rule bounds.
type measure int

const (
	jobs measure = iota
	submitted
	resources
	runMinutes
	minutes
	// The rest bound each job alone. Minutes of workspace.Wall are a time limit.
	jobResources
	jobResourcesPerNode
	jobMinutes
	jobMinimum
)

// Rule is one limit. Time is counted in seconds, whatever the record's unit.
type Rule struct {
	// Name is the same for the rules of all the holders who share the limit.
	Name string
	// Max is infinite where another limit replaces this one: the job still counts.
	Max float64

	scope    scope
	measure  measure
	resource string
	// on is whose jobs are counted.
	on fairshare.Payer
	// factor is the usage factor of the job's QOS.
	factor float64
}

// Rules is a holder's limits.
type Rules struct {
	// Each bounds each job alone, Running the jobs that run, and Submitted those
	// that run or wait.
	Each, Running, Submitted []Rule
	// Deny says that a job that passes a limit by itself is refused.
	Deny bool
}

// Equal reports whether two holders' limits are the same.
func (r *Rules) Equal(other *Rules) bool {
	return slices.Equal(r.Each, other.Each) && slices.Equal(r.Running, other.Running) && slices.Equal(r.Submitted, other.Submitted)
}

// Book gives the rules of one tree. Any goroutine may use it.
type Book struct {
	tree  *workspace.Tree
	rules sync.Map // from Holder to *Rules
}

// NewBook returns the book of a tree. A nil Book has no rules.
func NewBook(tree *workspace.Tree) *Book { return &Book{tree: tree} }

var noRules = &Rules{}

// Rules returns a holder's limits, which must not be changed.
func (b *Book) Rules(h Holder) *Rules {
	if b == nil {
		return noRules
	}
	if b.tree.Workspace(h.Workspace) == nil {
		h.Workspace = ""
	}
	if b.tree.QOS(h.QOS) == nil {
		h.QOS = ""
	}
	rules, ok := b.rules.Load(h)
	if !ok {
		rules, _ = b.rules.LoadOrStore(h, compile(b.tree, h))
	}
	return rules.(*Rules)
}

// compiler collects a holder's rules, from the source that prevails down.
type compiler struct {
	Rules
	factor float64
	// set holds the limits on each job, user or workspace that a source has given.
	set map[replaceable]bool
}

type replaceable struct {
	byWorkspace bool
	measure     measure
	resource    string
}

func compile(tree *workspace.Tree, h Holder) *Rules {
	own, partition := tree.QOS(h.QOS), tree.QOS(h.PartitionQOS)
	c := &compiler{factor: own.Factor(), set: map[replaceable]bool{}}
	c.Deny = own.Has(workspace.QOS_DenyOnLimit) || partition.Has(workspace.QOS_DenyOnLimit)
	sources := []*workspace.QOS{partition, own}
	if own.Has(workspace.QOS_OverPartQOS) {
		slices.Reverse(sources)
	}
	for _, q := range slices.Compact(sources) {
		if q != nil {
			c.addJobLimits(qosEachJob, fairshare.Payer{QOS: q.Name}, q.PerJob)
			c.addLimits(qosEachUser, fairshare.Payer{QOS: q.Name, Association: workspace.Association{User: h.User}}, q.PerUser)
			c.addLimits(qosEachWorkspace, fairshare.Payer{QOS: q.Name, Association: workspace.Association{Workspace: h.Workspace}}, q.PerWorkspace)
			c.addLimits(qosTotal, fairshare.Payer{QOS: q.Name}, q.Total)
		}
	}
	member, terms := fairshare.Payer{Association: h.Association}, tree.Terms(h.Association)
	c.addJobLimits(associationEach, member, terms.PerJob)
	c.addLimits(associationEach, member, terms.PerUser)
	c.addLimits(associationTotal, member, tree.Member(h.Association).GetTerms().GetTotal())
	for w := range tree.Lineage(h.Workspace) {
		c.addLimits(associationTotal, fairshare.Payer{Association: workspace.Association{Workspace: w.Id}}, w.Terms.GetTotal())
	}
	return &c.Rules
}

func (c *compiler) addLimits(s scope, on fairshare.Payer, l *workspace.Limits) {
	if l == nil {
		return
	}
	r := Rule{scope: s, on: on}
	if l.Jobs != nil {
		c.add(r, jobs, "", float64(*l.Jobs))
	}
	if l.SubmittedJobs != nil {
		c.add(r, submitted, "", float64(*l.SubmittedJobs))
	}
	c.addEach(r, resources, l.Tres, 1)
	c.addEach(r, runMinutes, l.TresRunMinutes, 60)
	c.addEach(r, minutes, l.TresMinutes, 60)
	if l.Wall != nil {
		c.add(r, minutes, workspace.Wall, float64(*l.Wall))
	}
}

func (c *compiler) addJobLimits(s scope, on fairshare.Payer, l *workspace.JobLimits) {
	if l == nil {
		return
	}
	r := Rule{scope: s, on: on}
	if l.Wall != nil {
		c.add(r, jobMinutes, workspace.Wall, float64(*l.Wall))
	}
	c.addEach(r, jobResources, l.Tres, 1)
	c.addEach(r, jobResourcesPerNode, l.TresPerNode, 1)
	c.addEach(r, jobMinutes, l.TresMinutes, 60)
	c.addEach(r, jobMinimum, l.MinTres, 1)
}

func (c *compiler) addEach(r Rule, m measure, limits map[string]uint64, unit float64) {
	for _, resource := range slices.Sorted(maps.Keys(limits)) {
		c.add(r, m, resource, float64(limits[resource])*unit)
	}
}

func (c *compiler) add(r Rule, m measure, resource string, most float64) {
	r.measure, r.resource, r.Max, r.factor = m, resource, most, 1
	r.Name = fmt.Sprintf("%d %d %s %s %s %s", r.scope, m, resource, r.on.QOS, r.on.Workspace, r.on.User)
	if m == minutes && resource != workspace.Wall {
		r.factor = c.factor
	}
	key := replaceable{r.scope == qosEachWorkspace, m, resource}
	replaced := false
	if r.scope != qosTotal && r.scope != associationTotal {
		replaced, c.set[key] = c.set[key], true
	}
	if replaced {
		r.Max = math.Inf(1)
	}
	switch {
	case m == submitted:
		c.Submitted = append(c.Submitted, r)
	case m < jobResources:
		c.Running = append(c.Running, r)
	case !replaced:
		c.Each = append(c.Each, r)
	}
}

// amount is what a job counts for, before any time is reckoned with.
func (r *Rule) amount(d *Demand) float64 {
	if r.resource == "" {
		return 1
	}
	return d.Of(r.resource) * r.factor
}

func (r *Rule) timed() bool {
	return r.measure == runMinutes || r.measure == minutes || r.measure == jobMinutes
}

// Take is what a job with a time limit counts for under the rule.
func (r *Rule) Take(d *Demand, seconds int64) float64 {
	switch {
	case r.timed():
		return r.amount(d) * float64(seconds)
	case r.measure == jobResourcesPerNode:
		return math.Ceil(r.amount(d) / max(d.Nodes, 1))
	}
	return r.amount(d)
}

// rounding is how far a sum of fractional billing may be off.
const rounding = 1e-6

// Allows reports whether a job that takes so much may join those that have.
func (r *Rule) Allows(used, take float64) bool {
	if r.measure == jobMinimum {
		return take >= r.Max
	}
	return take == 0 || used+take <= r.Max+rounding
}

// Broken returns the first rule that a job breaks all by itself, or nil.
func (r *Rules) Broken(d *Demand, seconds int64) *Rule {
	for _, list := range [...][]Rule{r.Each, r.Running} {
		for i := range list {
			if rule := &list[i]; !rule.Allows(0, rule.Take(d, seconds)) {
				return rule
			}
		}
	}
	return nil
}

// MaxWall is the longest time limit that a job may have.
func (r *Rules) MaxWall() int64 {
	for _, rule := range r.Each {
		if rule.resource == workspace.Wall {
			return int64(min(rule.Max, math.MaxInt32))
		}
	}
	return math.MaxInt64
}
